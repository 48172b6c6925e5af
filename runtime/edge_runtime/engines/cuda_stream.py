"""A CUDA stream with the buffers that carry one graph's inputs up to the GPU, and its outputs down."""

import contextlib
import ctypes
import logging
import math
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from edge_galleries.arrays import Arrays
from edge_runtime.engines.contract import EngineError
from edge_runtime.engines.cuda_driver import Driver, driver

log = logging.getLogger(__name__)

_STREAM_NON_BLOCKING = 1
# In the default mode, another thread that loads an engine would spoil the capture.
_CAPTURE_THREAD_LOCAL = 1

# Puts a network's work on the stream, and need not wait for it. Raises EngineError.
Enqueue = Callable[[], None]


@dataclass(frozen=True)
class _Buffer:
    host: np.ndarray  # Pinned, or the copies could be neither asynchronous nor captured.
    device: int


class Stream:
    """All that it allocates stays at one address until the stream is collected."""

    def __init__(self) -> None:
        self._driver = driver()
        self._driver.attach()
        self._owned: list[tuple[str, int]] = []
        # At exit the driver may be gone already, and frees everything anyway.
        weakref.finalize(self, _release, self._driver, self._owned).atexit = False
        self.handle = self._own("cuStreamCreate", "cuStreamDestroy_v2", _STREAM_NON_BLOCKING)
        self._inputs: dict[str, _Buffer] = {}
        self._outputs: dict[str, _Buffer] = {}
        self._replay: int | None = None

    def allocate(self, name: str, shape: Sequence[int], dtype: DTypeLike, *, is_input: bool) -> int:
        """Returns the tensor's address on the GPU."""
        if not all(isinstance(side, int) and side > 0 for side in shape):
            raise EngineError(f"The GPU engines need fixed shapes, and {name} has the shape {tuple(shape)}.")
        size = math.prod(shape) * np.dtype(dtype).itemsize
        pinned = (ctypes.c_char * size).from_address(self._own("cuMemAllocHost_v2", "cuMemFreeHost", size))
        host = np.frombuffer(memoryview(pinned), dtype).reshape(shape)
        host.fill(0)
        device = self._own("cuMemAlloc_v2", "cuMemFree_v2", size)
        (self._inputs if is_input else self._outputs)[name] = _Buffer(host, device)
        return device

    def warm_up(self, enqueue: Enqueue) -> None:
        """A library's first run allocates and chooses kernels, which a capture forbids."""
        self._round_trip(enqueue)
        self._driver.call("cuStreamSynchronize", self.handle)

    def capture(self, enqueue: Enqueue) -> None:
        """Records the copies and the network as one CUDA graph, which `run` replays from then on."""
        graph = ctypes.c_void_p()
        try:
            self._driver.call("cuStreamBeginCapture_v2", self.handle, _CAPTURE_THREAD_LOCAL)
            try:
                self._round_trip(enqueue)
            finally:
                self._driver.call("cuStreamEndCapture", self.handle, graph)
            self._replay = self._own("cuGraphInstantiateWithFlags", "cuGraphExecDestroy", graph, 0)
        except EngineError as error:
            # A network with a loop cannot always be captured. It gives the same answers without.
            log.warning("Running on the GPU without a CUDA graph, which is a little slower. %s", error)
        if graph:
            self._driver.call("cuGraphDestroy", graph)

    def run(self, inputs: Arrays, enqueue: Enqueue) -> Arrays:
        for name, buffer in self._inputs.items():
            given, host = inputs[name], buffer.host
            # numpy would broadcast and convert, and the answer would be about some other image.
            if (given.shape, given.dtype) != (host.shape, host.dtype):
                raise ValueError(f"{name} must be {host.dtype} {host.shape}, not {given.dtype} {given.shape}.")
            np.copyto(host, given)
        self._driver.attach()  # This may not be the thread that loaded the engine.
        if self._replay is None:
            self._round_trip(enqueue)
        else:
            self._driver.call("cuGraphLaunch", self._replay, self.handle)
        self._driver.call("cuStreamSynchronize", self.handle)
        return {name: buffer.host.copy() for name, buffer in self._outputs.items()}

    def _round_trip(self, enqueue: Enqueue) -> None:
        for up in self._inputs.values():
            self._driver.call("cuMemcpyHtoDAsync_v2", up.device, up.host.ctypes.data, up.host.nbytes, self.handle)
        enqueue()
        for down in self._outputs.values():
            self._driver.call("cuMemcpyDtoHAsync_v2", down.host.ctypes.data, down.device, down.host.nbytes, self.handle)

    def _own(self, create: str, destroy: str, *arguments: object) -> int:
        handle = self._driver.get(create, *arguments)
        self._owned.append((destroy, handle))
        return handle


def _release(cuda: Driver, owned: list[tuple[str, int]]) -> None:
    # After a GPU fault every call fails, and the run that met the fault has reported it.
    with contextlib.suppress(EngineError):
        cuda.attach()
        for destroy, handle in reversed(owned):
            cuda.call(destroy, handle)
