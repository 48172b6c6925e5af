"""One camera, as line.yaml or --camera describes it. docs/cameras.md explains each key."""

from typing import Annotated, Literal

import msgspec

_Positive = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
_Level = Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]
_Side = Annotated[int, msgspec.Meta(ge=16, le=1_000_000)]
# As tuple[_Positive, _Positive] in a union, it would crash msgspec.
_Pair = Annotated[tuple[_Positive, ...], msgspec.Meta(min_length=2, max_length=2)]
_Text = Annotated[str, msgspec.Meta(min_length=1, max_length=4096)]


class CameraSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A control that is None is left as the camera has it."""

    source: _Text | Annotated[int, msgspec.Meta(ge=0)]
    name: _Text | None = None

    width: _Side | None = None
    height: _Side | None = None
    fps: _Positive | None = None
    pixel_format: _Text | None = None
    exposure_us: _Positive | None = None
    gain: _Level | None = None
    # Kelvin for a USB camera, and the red and blue ratios for a GenICam one.
    white_balance: _Positive | _Pair | None = None
    focus: _Level | None = None

    trigger_line: _Text | None = None  # A GenICam camera's input, such as Line1.
    features: dict[str, bool | int | float | str] = {}  # Any other GenICam features, set in this order.

    delay_ms: Annotated[float, msgspec.Meta(ge=0, le=60_000)] = 0  # From exposure to arrival, which no stream states.
    timeout_s: Annotated[float, msgspec.Meta(gt=0, le=86_400)] | None = None  # The silence after which it is lost.
    frozen_s: Annotated[float, msgspec.Meta(ge=0, le=1e9)] | None = None  # Of identical frames. 0 turns the check off.
    backlog: Literal["resume", "skip", "all"] = "resume"  # What a watched folder does with the files there at start.

    def __repr__(self) -> str:
        return f"CameraSettings(name={self.name!r}, ...)"  # The source may hold a password.
