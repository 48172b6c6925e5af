"""From a camera's settings to its feed. Each kind is imported only when it is used."""

import os
import re
import stat
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

import cv2

from edge_galleries.errors import InputError
from edge_runtime.cameras.contract import Feed
from edge_runtime.cameras.passwords import is_pipeline, is_url, without_passwords
from edge_runtime.cameras.settings import CameraSettings
from edge_runtime.inputs.names import as_text

GENICAM = "genicam:"
_SCHEMES = ("rtsp", "rtsps", "http", "https")
_VIDEO_SUFFIXES = (".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".ts", ".webm", ".wmv")
_NUMBERS = re.compile(r"\d+[.,][\d.,: ]+(/.*)?")  # An address with no rtsp://, or a list with no brackets.

_WATCH = {"delay_ms", "timeout_s", "frozen_s"}
_CONTROLS = {"width", "height", "fps", "pixel_format", "exposure_us", "gain", "white_balance", "focus"}


def open_feed(settings: CameraSettings, *, must_open: bool, folder: Path = Path(), saved: Sequence[Path] = ()) -> Feed:
    """The feed, not yet entered. InputError for settings that can never work. A relative path is from `folder`.

    With `must_open`, entering raises InputError if the camera cannot be opened. Without, that is a fault as any other.
    `saved` is where the caller will put images, which a watched folder would take for new ones without end.
    """
    text = str(settings.source).strip()
    path = folder / os.path.expanduser(text)  # noqa: PTH111 (Path.expanduser raises for an unknown user.)
    is_number = text.isascii() and text.isdigit()

    def supervised(driver: str, source: str, address: str = text) -> Feed:
        from edge_runtime.cameras.supervised import SupervisedFeed

        return SupervisedFeed(settings, f"edge_runtime.cameras.{driver}", address, as_text(source), must_open)

    if text.lower().startswith(GENICAM):
        _allow(settings, "a GenICam camera", _WATCH | _CONTROLS | {"trigger_line", "features"})
        _check_genicam(settings)
        return supervised("genicam:GenICam", without_passwords(text) if "@" in text else text, text[len(GENICAM) :])
    if is_url(text):
        _allow(settings, "a stream", _WATCH, " Set it on the camera's own page.")
        return supervised("captures:Stream", without_passwords(text), _checked_url(text))
    mode = _mode(path) if text and not is_number else 0
    if stat.S_ISREG(mode):
        from edge_runtime.cameras.video import VideoFeed

        _allow(settings, "a video file", set())
        return VideoFeed(path, settings.name)
    is_folder = stat.S_ISDIR(mode)
    if is_number or stat.S_ISCHR(mode) or (not mode and text.startswith("/dev/") and "/shm/" not in text):
        _allow(settings, "a USB camera", _WATCH | _CONTROLS)
        _check_usb(settings)
        return supervised("captures:Usb", f"camera {text}", text if is_number else str(path.absolute()))
    if not is_folder and is_pipeline(text):
        _allow(settings, "a GStreamer pipeline", _WATCH, " Set it in the pipeline.")
        _check_gstreamer()
        return supervised("captures:Pipeline", without_passwords(text))
    shown = without_passwords(text)
    # A share may come up after the station does, but nothing will make a video or a mistyped address appear.
    may_appear = text and not mode and shown == text and "\0" not in text and path.suffix.lower() not in _VIDEO_SUFFIXES
    if is_folder or (may_appear and not must_open and not _NUMBERS.fullmatch(text)):
        from edge_runtime.cameras.folder import FolderFeed

        _allow(settings, "a watched folder", {"timeout_s", "backlog"})
        for each in saved:
            if each.resolve().is_relative_to(path.resolve()):
                raise InputError(f"Images cannot be saved to {as_text(each)}, inside the folder that is watched.")
        return FolderFeed(path, settings, must_open)
    raise InputError(
        f"{as_text(shown) or 'An empty source'} is neither a camera's device number nor a video file, a folder, "
        f"a stream's URL, a GStreamer pipeline or {GENICAM}ID."
    )


def _mode(path: Path) -> int:
    try:
        return path.stat().st_mode
    except (OSError, ValueError):  # ValueError: a name that no file can have.
        return 0


def _allow(settings: CameraSettings, kind: str, keys: set[str], advice: str = "") -> None:
    """A key that did nothing would leave its writer sure of an exposure that was never set."""
    plain = CameraSettings(settings.source, settings.name)
    for key in settings.__struct_fields__:
        if key not in keys and getattr(settings, key) != getattr(plain, key):
            raise InputError(f"The camera setting {key} does not apply to {kind}.{advice if key in _CONTROLS else ''}")


def _checked_url(text: str) -> str:
    scheme, rest = text.split("://", 1)
    if scheme.lower() not in _SCHEMES:
        raise InputError(f"{scheme}:// streams cannot be read; use {', '.join(_SCHEMES)} or a GStreamer pipeline.")
    try:
        parts = urlsplit(text)
        # FFmpeg would take the start of such a password for a port, and send the rest to a host named as the user.
        valid = bool(parts.hostname) and parts.port != 0 and not ("@" in parts.fragment or parts.netloc.endswith(":"))
    except ValueError:
        valid = False
    if not valid:
        raise InputError(
            f"{without_passwords(text)} has no valid host and port. In a password, write / as %2F, ? as %3F, "
            "# as %23, [ as %5B and ] as %5D."
        )
    return f"{scheme.lower()}://{rest}"


def _check_usb(settings: CameraSettings) -> None:
    if isinstance(settings.white_balance, tuple):
        raise InputError("A USB camera's white_balance is one number, in kelvin.")
    if settings.pixel_format and not (settings.pixel_format.isascii() and len(settings.pixel_format) <= 4):
        raise InputError("A USB camera's pixel_format is a code of up to four letters, such as MJPG, YUYV or GREY.")


def _check_genicam(settings: CameraSettings) -> None:
    from edge_runtime.cameras import aravis, pixel_formats

    if isinstance(settings.white_balance, int | float):
        raise InputError("A GenICam camera's white_balance is its red and blue ratios, such as [1.6, 2.1].")
    if settings.fps and settings.trigger_line:
        raise InputError("A camera with a trigger_line takes a frame for each pulse, so it can have no fps.")
    if "TriggerMode" in settings.features and settings.features.get("TriggerSelector") != "LineStart":
        raise InputError("Turn a camera's frame trigger on with trigger_line, not with the feature TriggerMode.")
    if settings.pixel_format:
        pixel_formats.layout_of(settings.pixel_format)
    aravis.library_path()


def _check_gstreamer() -> None:
    if not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
        raise InputError(
            "This OpenCV was built without GStreamer, as all those from pip are, so it cannot run a pipeline. "
            "On a Jetson, use JetPack's own OpenCV, as docs/jetson.md describes."
        )
