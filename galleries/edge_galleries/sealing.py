"""A manifest's id, and the checks that a manifest passes when it is read."""

import hashlib
import json
from functools import lru_cache
from typing import Any

import msgspec

from edge_galleries.errors import InputError
from edge_galleries.manifest import FORMAT, Manifest


def _digest(fields: dict[str, Any]) -> str:
    """Hashes the content and not its spelling, so a copy with other line endings is the same version."""
    return hashlib.sha256(json.dumps({**fields, "id": ""}, sort_keys=True).encode()).hexdigest()


def seal(manifest: Manifest) -> Manifest:
    """Gives a manifest its id, which is the hash of all its other fields."""
    return msgspec.structs.replace(manifest, id=_digest(msgspec.to_builtins(manifest)))


class NewerFormatError(InputError):
    """The bundle may be sound, but this release cannot tell."""


@lru_cache(3)  # One command meets the same few versions a dozen times, and a large gallery's is slow to check.
def decode_manifest(data: bytes, where: str) -> Manifest:
    try:
        fields = msgspec.json.decode(data, type=dict[str, Any])
        version = fields.get("format")
        if isinstance(version, int) and version > FORMAT:
            raise NewerFormatError(
                f"The bundle {where} has the newer format {version}, and this release reads up to format {FORMAT}. "
                "Upgrade surface-edge."
            )
        manifest = msgspec.convert(fields, Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise damaged(where, f"manifest.json cannot be read ({error})") from error
    if manifest.id != _digest(fields):
        raise damaged(where, "manifest.json was changed after it was written")
    if not manifest.fits_together():
        raise damaged(where, "manifest.json names a model, shape or label that it does not hold")
    return manifest


def damaged(where: object, cause: str) -> InputError:
    return InputError(f"The bundle {where} is damaged: {cause}. Copy or export it again.")
