"""All of TensorRT that the engine uses, on the simulated driver. Every network halves its image.

test_tensor_rt_bindings.py holds each name and parameter here against the real bindings.
"""

import ctypes
import enum
from pathlib import Path

import numpy as np

from edge_runtime.engines import cuda_driver
from runtime.engines.simulated_cuda import SHAPE

__version__ = "10.3.0"
_calls = []
_accepted = b"plan"  # Plans that start with anything else are stale.
_capturable = True

NetworkDefinitionCreationFlag = enum.IntEnum("NetworkDefinitionCreationFlag", {"STRONGLY_TYPED": 1})
BuilderFlag = enum.Enum("BuilderFlag", ["TF32"])
TensorIOMode = enum.Enum("TensorIOMode", ["INPUT", "OUTPUT"])


def nptype(trt_type):
    return trt_type


class ILogger:
    Severity = enum.IntEnum("Severity", ["ERROR", "WARNING"])


class IBuilderConfig:
    def clear_flag(self, flag):
        _calls.append(f"no {flag.name}")


class Builder:
    def __init__(self, logger):
        pass

    def create_network(self, flags):
        _calls.append(f"network {flags}")
        return []

    def create_builder_config(self):
        return IBuilderConfig()

    def build_serialized_network(self, network, config):
        _calls.append("build")
        return _accepted + network[0]


class OnnxParser:
    num_errors = 0

    def __init__(self, network, logger):
        self._network = network

    def parse_from_file(self, model):
        self._network.append(Path(model).read_bytes())
        return True

    def get_error(self, index):
        raise IndexError(index)


class Runtime:
    def __init__(self, logger):
        self._logger = logger

    def deserialize_cuda_engine(self, serialized_engine):
        if serialized_engine.startswith(_accepted):
            return ICudaEngine()
        self._logger.log(ILogger.Severity.ERROR, "Version tag does not match.")
        return None


class ICudaEngine:
    num_io_tensors = 2

    def get_tensor_name(self, index):
        return ("image", "halved")[index]

    def get_tensor_shape(self, name):
        return SHAPE

    def get_tensor_dtype(self, name):
        return np.uint8 if name == "image" else np.float32

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if name == "image" else TensorIOMode.OUTPUT

    def create_execution_context(self):
        return IExecutionContext()


class IExecutionContext:
    def __init__(self):
        tensors = self._tensors = {}
        self._runs = 0
        self._kernel = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(
            lambda _: np.multiply(tensors["image"], 0.5, out=tensors["halved"])
        )

    def set_tensor_address(self, name, memory):
        element = ctypes.c_uint8 if name == "image" else ctypes.c_float
        self._tensors[name] = np.ctypeslib.as_array(ctypes.cast(memory, ctypes.POINTER(element)), SHAPE)
        return True

    def execute_async_v3(self, stream_handle):
        _calls.append("enqueue")
        self._runs += 1
        if self._runs == 2 and not _capturable:
            return False
        return (
            ctypes.CDLL(cuda_driver.LIBRARY).cuLaunchHostFunc(ctypes.c_void_p(stream_handle), self._kernel, None) == 0
        )
