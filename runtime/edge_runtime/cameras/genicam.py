"""GigE Vision and USB3 Vision cameras."""

import contextlib
import ctypes
import time

import numpy as np

from edge_runtime.cameras.aravis import Aravis
from edge_runtime.cameras.driver import CameraError, Grab
from edge_runtime.cameras.features import Features
from edge_runtime.cameras.messages import Idle, Lost
from edge_runtime.cameras.pixel_formats import layout_of
from edge_runtime.cameras.settings import CameraSettings

EMULATED = "Fake_1"  # Aravis's own, which needs no network.
_BUFFER_BYTES, _LEAST_BUFFERS, _MOST_BUFFERS = 128_000_000, 4, 64
_IDLE_US = 250_000
_MOST_AGE_S = 10  # Of a buffer's stamp, which is on the wall clock. Beyond it, the clock was set.
_LAST_SHORT_ID = 65_535  # GigE Vision 1 counts from 1 to this, and round again.
_MOST_LOST = 10_000  # A larger step is a counter that was reset.


def frames_between(last_id: int, frame_id: int) -> int:
    step = frame_id - last_id
    if step < 0 and last_id <= _LAST_SHORT_ID:
        step += _LAST_SHORT_ID
    return step - 1 if 0 < step <= _MOST_LOST else 0


class GenICam:
    noisy = True

    def __init__(self, address: str, settings: CameraSettings) -> None:
        self._aravis = aravis = Aravis()
        self._triggered = bool(settings.trigger_line)
        self._buffer: int | None = None
        self._last_id: int | None = None
        self._incomplete, self._held, self._arrived = 0, False, 0.0
        with contextlib.ExitStack() as stack:
            self._camera = camera = _find(aravis, address.strip())
            stack.callback(aravis.release, camera)
            self._features = Features(aravis, camera)
            self._features.apply(settings)
            self.controls = self._features.controls
            self._layout = layout_of(self._features.get("PixelFormat"))
            self._exposure_s = 0.0
            with contextlib.suppress(CameraError):
                self._exposure_s = aravis.camera_get_exposure_time(camera) / 1e6
            size = aravis.camera_get_payload(camera)
            self._stream = aravis.camera_create_stream(camera, None, None)
            stack.callback(aravis.release, self._stream)
            if aravis.camera_is_gv_device(camera):
                aravis.use_large_socket_buffer(self._stream, min(max(2 * size, 1 << 20), 1 << 26))
            for _ in range(min(max(_BUFFER_BYTES // max(size, 1), _LEAST_BUFFERS), _MOST_BUFFERS)):
                aravis.stream_push_buffer(self._stream, aravis.buffer_new_allocate(size))
            aravis.camera_start_acquisition(camera)
            self._opened = stack.pop_all()

    def grab(self) -> Grab | Lost | Idle:
        if not self._held:
            self._return_buffer()
            while not (buffer := self._aravis.stream_timeout_pop_buffer(self._stream, _IDLE_US)):
                if self._triggered:
                    self._check_armed()
                    return Idle()
            self._buffer = buffer
            if self._aravis.buffer_get_status(buffer):  # Its id may be missing too, so it is only counted.
                self._incomplete += 1
                return Lost("packets are missing; check the cable and the network's load", self._taken())
            if lost := self._count_lost(self._aravis.buffer_get_frame_id(buffer)):
                self._held = True
                return Lost("the camera took it, and it never arrived", self._taken(), lost)
        self._held = False
        return Grab(self._taken())

    def pixels(self) -> tuple[np.ndarray, int | None]:
        aravis, size, padding = self._aravis, ctypes.c_size_t(), ctypes.c_int()
        start = aravis.buffer_get_data(self._buffer, size)
        aravis.buffer_get_image_padding(self._buffer, padding, ctypes.c_int())
        sides = aravis.buffer_get_image_width(self._buffer), aravis.buffer_get_image_height(self._buffer)
        pixels = self._layout.decode(np.ctypeslib.as_array(start, (size.value,)), *sides, padding.value)
        return pixels, self._layout.bits if self._layout.bits > 8 else None

    def close(self) -> None:
        with self._opened, contextlib.suppress(CameraError):
            self._return_buffer()
            self._aravis.camera_stop_acquisition(self._camera)

    def _taken(self) -> float:
        """The stamp is of the first packet. A frame that lost that packet has the stamp of the buffer's last use."""
        age = (time.time_ns() - self._aravis.buffer_get_system_timestamp(self._buffer)) / 1e9
        self._arrived = max(self._arrived, time.monotonic() - (age if 0 < age < _MOST_AGE_S else 0))
        return self._arrived - self._exposure_s

    def _return_buffer(self) -> None:
        if self._buffer:
            self._aravis.stream_push_buffer(self._stream, self._buffer)
            self._buffer = None

    def _count_lost(self, frame_id: int) -> int:
        missing = 0 if self._last_id is None else frames_between(self._last_id, frame_id) - self._incomplete
        self._last_id, self._incomplete = frame_id, 0
        return max(missing, 0)

    def _check_armed(self) -> None:
        """Silence is normal here, so ask. A camera that has restarted answers too, but sends us nothing."""
        aravis, camera = self._aravis, self._camera
        is_ours = not aravis.camera_is_gv_device(camera) or aravis.gv_device_is_controller(
            aravis.camera_get_device(camera)
        )
        if self._features.get("TriggerMode") != "On" or not is_ours:
            raise CameraError("it has restarted, or another program has taken it")


def _find(aravis: Aravis, address: str) -> int:
    if address == EMULATED:
        aravis.enable_interface("Fake")
        aravis.disable_interface("GigEVision")
        aravis.disable_interface("USB3Vision")
    if not address:
        aravis.update_device_list()
        found = [aravis.get_device_id(index) for index in range(aravis.get_n_devices())]
        if len(found) != 1:  # Which one answers first is chance, and they look at different things.
            raise CameraError(f"name one of {', '.join(sorted(found))}" if found else "no GenICam camera was found")
        address = found[0]
    camera = aravis.camera_new(address)
    if aravis.camera_is_gv_device(camera) and not aravis.gv_device_is_controller(aravis.camera_get_device(camera)):
        aravis.release(camera)
        raise CameraError("another program is using it")
    return camera
