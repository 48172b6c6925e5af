"""From a camera's settings to its feed."""

from pathlib import Path

from edge_runtime.cameras.contract import Feed
from edge_runtime.cameras.settings import CameraSettings


def open_feed(settings: CameraSettings, *, must_open: bool, folder: Path = Path()) -> Feed:
    """The feed, not yet entered. A relative path is from `folder`.

    With `must_open`, entering raises InputError if the camera cannot be opened. Without, that is a fault like any other.
    """
    raise NotImplementedError
