"""The calls that we make into Aravis, the vendor-neutral library for GigE Vision and USB3 Vision.

Its Python binding has to be compiled against GObject's headers, and copies every frame. This needs only the library.
"""

import ctypes
import ctypes.util
import functools
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_double, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

from edge_galleries.errors import InputError
from edge_runtime.cameras.driver import CameraError


class _GError(ctypes.Structure):
    _fields_ = (("domain", c_uint), ("code", c_int), ("message", c_char_p))


_ERROR, _OBJECT, _INT_OUT = POINTER(POINTER(_GError)), c_void_p, POINTER(c_int)
# The result's type and then the arguments', without the prefix arv_.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "enable_interface": (None, c_char_p),
    "disable_interface": (None, c_char_p),
    "update_device_list": (None,),
    "get_n_devices": (c_uint,),
    "get_device_id": (c_char_p, c_uint),
    "camera_new": (_OBJECT, c_char_p, _ERROR),
    "camera_get_device": (_OBJECT, _OBJECT),
    "camera_is_gv_device": (c_int, _OBJECT),
    "camera_is_feature_available": (c_int, _OBJECT, c_char_p, _ERROR),
    "camera_set_exposure_time": (None, _OBJECT, c_double, _ERROR),
    "camera_get_exposure_time": (c_double, _OBJECT, _ERROR),
    "camera_set_gain": (None, _OBJECT, c_double, _ERROR),
    "camera_get_gain": (c_double, _OBJECT, _ERROR),
    "camera_set_frame_rate": (None, _OBJECT, c_double, _ERROR),
    "camera_get_frame_rate": (c_double, _OBJECT, _ERROR),
    "camera_set_trigger": (None, _OBJECT, c_char_p, _ERROR),
    "camera_clear_triggers": (None, _OBJECT, _ERROR),
    "camera_get_payload": (c_uint, _OBJECT, _ERROR),
    "camera_create_stream": (_OBJECT, _OBJECT, c_void_p, c_void_p, _ERROR),
    "camera_start_acquisition": (None, _OBJECT, _ERROR),
    "camera_stop_acquisition": (None, _OBJECT, _ERROR),
    "device_get_feature": (_OBJECT, _OBJECT, c_char_p),
    "gv_device_is_controller": (c_int, _OBJECT),
    "gc_feature_node_set_value_from_string": (None, _OBJECT, c_char_p, _ERROR),
    "gc_feature_node_get_value_as_string": (c_char_p, _OBJECT, _ERROR),
    "stream_push_buffer": (None, _OBJECT, _OBJECT),
    "stream_timeout_pop_buffer": (_OBJECT, _OBJECT, c_uint64),
    "buffer_new_allocate": (_OBJECT, c_size_t),
    "buffer_get_status": (c_int, _OBJECT),
    "buffer_get_frame_id": (c_uint64, _OBJECT),
    "buffer_get_system_timestamp": (c_uint64, _OBJECT),
    "buffer_get_data": (POINTER(ctypes.c_uint8), _OBJECT, POINTER(c_size_t)),
    "buffer_get_image_width": (c_int, _OBJECT),
    "buffer_get_image_height": (c_int, _OBJECT),
    "buffer_get_image_padding": (None, _OBJECT, _INT_OUT, _INT_OUT),
}


@functools.cache
def library_path() -> str:
    if path := ctypes.util.find_library("aravis-0.8"):
        return path
    raise InputError("A GenICam camera needs Aravis 0.8. On Debian and Ubuntu, run: sudo apt install libaravis-0.8-0")


class Aravis:
    """`aravis.camera_new("id")` calls arv_camera_new. Text is converted both ways, and a GError is raised."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL(library_path())

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = getattr(self.library, f"arv_{name}")
        function.restype, *types = SIGNATURES[name]
        function.argtypes = types

        def call(*arguments: object) -> Any:
            error = POINTER(_GError)()
            values = [each.encode() if isinstance(each, str) else each for each in arguments]
            result = function(*values, *([ctypes.byref(error)] if _ERROR in types else []))
            if error:
                message = error.contents.message.decode(errors="replace")
                self.library.g_error_free(error)
                raise CameraError(message)
            return result.decode(errors="replace") if isinstance(result, bytes) else result

        setattr(self, name, call)
        return call

    def release(self, instance: int) -> None:
        self.library.g_object_unref(c_void_p(instance))

    def use_large_socket_buffer(self, stream: int, size: int) -> None:
        """The system's default holds a few milliseconds of GigE, and any longer pause would lose packets."""
        self.library.g_object_set(c_void_p(stream), b"socket-buffer-size", c_int(size), None)
