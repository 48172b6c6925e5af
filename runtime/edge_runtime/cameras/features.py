"""Setting a GenICam camera up, and reading each value back."""

import contextlib
from collections.abc import Callable
from functools import partial

from edge_runtime.cameras.aravis import Aravis
from edge_runtime.cameras.controls import Control, Value
from edge_runtime.cameras.driver import CameraError
from edge_runtime.cameras.settings import CameraSettings


class Features:
    def __init__(self, aravis: Aravis, camera: int) -> None:
        self._aravis, self._camera = aravis, camera
        self.controls: list[Control] = []

    def get(self, name: str) -> str:
        return self._aravis.gc_feature_node_get_value_as_string(self._node(name))

    def set(self, name: str, value: Value) -> None:
        text = str(value).lower() if isinstance(value, bool) else str(value)
        self._aravis.gc_feature_node_set_value_from_string(self._node(name), text)

    def apply(self, settings: CameraSettings) -> None:
        """The format limits the size, and both limit the exposure and the rate."""
        self._prefer("AcquisitionMode", "Continuous")
        if settings.pixel_format:
            self._require("pixel_format", "PixelFormat", settings.pixel_format)
        for name, feature, side in (("width", "Width", settings.width), ("height", "Height", settings.height)):
            if side:
                self._offer(name, side, partial(self.set, feature), partial(self.get, feature))
        if not settings.trigger_line:  # Or one that was left waiting for a trigger would give nothing.
            with contextlib.suppress(CameraError):
                self._aravis.camera_clear_triggers(self._camera)
        # Aravis knows each maker's names for these.
        for name, call, auto in (
            ("exposure_us", "exposure_time", "ExposureAuto"),
            ("gain", "gain", "GainAuto"),
            ("fps", "frame_rate", None),
        ):
            if (value := getattr(settings, name)) is not None:
                if auto:
                    self._prefer(auto, "Off")
                calls = (
                    partial(getattr(self._aravis, f"camera_{verb}_{call}"), self._camera) for verb in ("set", "get")
                )
                self._offer(name, float(value), *calls)
        if isinstance(settings.white_balance, tuple):
            self._prefer("BalanceWhiteAuto", "Off")
            feature = self._first_of("BalanceRatio", "BalanceRatioAbs")
            for colour, ratio in zip(("Red", "Blue"), settings.white_balance, strict=True):
                write = partial(self._set_ratio, colour, feature)
                self._offer(f"white_balance {colour.lower()}", float(ratio), write, partial(self.get, feature))
        if settings.focus is not None:
            self._prefer("FocusAuto", "Off")
            feature = self._first_of("FocusStepper", "FocalPower", "FocusPos", "Focus")
            self._offer("focus", float(settings.focus), partial(self.set, feature), partial(self.get, feature))
        if settings.trigger_line:
            with contextlib.suppress(CameraError):  # Reading back says whether it worked.
                self._aravis.camera_set_trigger(self._camera, settings.trigger_line)
            self._require("trigger_line", "TriggerSource", settings.trigger_line)
            self._require("TriggerMode", "TriggerMode", "On")
        for feature, value in settings.features.items():
            self._require(feature, feature, value)

    def _offer(self, name: str, value: Value, write: Callable[..., None], read: Callable[..., object]) -> None:
        try:
            write(value)
            got = _like(value, str(read()))
        except CameraError:
            got = None
        self.controls.append(Control(name, value, got))

    def _require(self, name: str, feature: str, value: Value) -> None:
        """For what changes the meaning of a frame. A number may still be rounded."""
        try:
            if isinstance(value, bool) and self.get(feature) not in ("true", "false"):  # YAML's reading of On and Off.
                value = "On" if value else "Off"
            self.set(feature, value)
            control = Control(name, value, _like(value, self.get(feature)))
        except CameraError as error:
            raise CameraError(f"it refused {name} {value} ({error})") from None
        if not control.taken and isinstance(control.got, str):
            raise CameraError(f"it {control}")
        self.controls.append(control)

    def _prefer(self, feature: str, value: Value) -> None:
        with contextlib.suppress(CameraError):  # Not every camera has it.
            self.set(feature, value)

    def _set_ratio(self, colour: str, feature: str, ratio: float) -> None:
        self.set("BalanceRatioSelector", colour)
        self.set(feature, ratio)

    def _first_of(self, *names: str) -> str:
        return next((name for name in names if self._aravis.camera_is_feature_available(self._camera, name)), names[0])

    def _node(self, name: str) -> int:
        node = self._aravis.device_get_feature(self._aravis.camera_get_device(self._camera), name)
        if not node:
            raise CameraError(f"it has no feature {name}")
        return node


def _like(asked: Value, text: str) -> Value:
    """A feature's text, as the type that was asked for."""
    if isinstance(asked, bool):
        return {"true": True, "false": False}.get(text, text)
    try:
        return text if isinstance(asked, str) else float(text)
    except ValueError:
        return text
