"""NVIDIA's driver library, called directly. It comes with the driver, so CUDA 12, CUDA 13 and Jetson need no wheel."""

import ctypes
import sys
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache
from typing import Any

from edge_runtime.engines.contract import EngineError

LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"

# The names are those that cuda.h's macros resolve to. The same names without "_v2" are older calls with other types.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "cuInit": (c_uint,),
    "cuGetErrorString": (c_int, POINTER(c_char_p)),
    "cuDriverGetVersion": (POINTER(c_int),),
    "cuDeviceGet": (POINTER(c_int), c_int),
    "cuDeviceGetName": (c_char_p, c_int, c_int),
    "cuDeviceGetAttribute": (POINTER(c_int), c_int, c_int),
    "cuDevicePrimaryCtxRetain": (POINTER(c_void_p), c_int),
    "cuCtxSetCurrent": (c_void_p,),
    "cuMemAlloc_v2": (POINTER(c_uint64), c_size_t),
    "cuMemFree_v2": (c_uint64,),
    "cuMemAllocHost_v2": (POINTER(c_void_p), c_size_t),
    "cuMemFreeHost": (c_void_p,),
    "cuMemcpyHtoDAsync_v2": (c_uint64, c_void_p, c_size_t, c_void_p),
    "cuMemcpyDtoHAsync_v2": (c_void_p, c_uint64, c_size_t, c_void_p),
    "cuStreamCreate": (POINTER(c_void_p), c_uint),
    "cuStreamDestroy_v2": (c_void_p,),
    "cuStreamSynchronize": (c_void_p,),
    "cuStreamBeginCapture_v2": (c_void_p, c_int),
    "cuStreamEndCapture": (c_void_p, POINTER(c_void_p)),
    "cuGraphInstantiateWithFlags": (POINTER(c_void_p), c_void_p, c_uint64),
    "cuGraphLaunch": (c_void_p, c_void_p),
    "cuGraphDestroy": (c_void_p,),
    "cuGraphExecDestroy": (c_void_p,),
}
_COMPUTE_CAPABILITY_MAJOR, _COMPUTE_CAPABILITY_MINOR = 75, 76


class Driver:
    """The first GPU that CUDA_VISIBLE_DEVICES leaves in view."""

    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL(LIBRARY)
            for name, types in SIGNATURES.items():
                getattr(self._library, name).argtypes = types
            self.call("cuInit", 0)
            self._device = self.get("cuDeviceGet", 0)
        except (OSError, AttributeError, EngineError) as error:
            raise EngineError(
                f"No NVIDIA GPU can be used ({str(error).rstrip('.')}). If there is one, install a current NVIDIA"
                " driver, check CUDA_VISIBLE_DEVICES, and start a container with --gpus all (on a Jetson,"
                " --runtime nvidia)."
            ) from error
        self._context: int | None = None
        version = self.get("cuDriverGetVersion")
        self.newest_cuda = version // 1000, version % 1000 // 10

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, name)(*arguments):
            text = c_char_p()
            self._library.cuGetErrorString(status, text)
            raise EngineError(f"CUDA's {name} failed with error {status}: {(text.value or b'unknown').decode()}.")

    def get(self, name: str, *arguments: object) -> int:
        """For a call that puts its answer in its first argument."""
        answer = SIGNATURES[name][0]._type_()
        self.call(name, answer, *arguments)
        return answer.value

    def attach(self) -> None:
        """Gives the calling thread the GPU's primary context, which TensorRT and ONNX Runtime use too."""
        if self._context is None:
            self._context = self.get("cuDevicePrimaryCtxRetain", self._device)
        self.call("cuCtxSetCurrent", self._context)

    def gpu_name(self) -> str:
        name = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", name, len(name), self._device)
        return name.value.decode()

    def describe(self) -> str:
        major = self.get("cuDeviceGetAttribute", _COMPUTE_CAPABILITY_MAJOR, self._device)
        minor = self.get("cuDeviceGetAttribute", _COMPUTE_CAPABILITY_MINOR, self._device)
        cuda = ".".join(map(str, self.newest_cuda))
        return f"{self.gpu_name()} (compute capability {major}.{minor}, driver for CUDA {cuda})"


@cache
def driver() -> Driver:
    """Raises EngineError where there is no driver, or no GPU."""
    return Driver()
