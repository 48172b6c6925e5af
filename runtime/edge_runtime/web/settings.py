"""The `serve` section of line.yaml. docs/http.md describes it."""

from typing import Annotated

import msgspec

TOKEN_VARIABLE = "SURFACE_EDGE_TOKEN"


class WebSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    host: Annotated[str, msgspec.Meta(min_length=1)] = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 8080  # 0 takes a free one.
    token: str | None = None  # Or else the environment's TOKEN_VARIABLE.
    upload_mb: Annotated[float, msgspec.Meta(gt=0, le=1500)] = 64
    teach: bool = False  # Whether the live view may add rejected frames to the gallery.

    def __repr__(self) -> str:
        return f"WebSettings(host={self.host!r}, port={self.port}, upload_mb={self.upload_mb})"
