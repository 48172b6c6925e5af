"""Builds TensorRT's engines, which it calls plans once they are bytes, and keeps them in this machine's cache."""

import logging
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from edge_galleries.cache import Entry
from edge_runtime.engines.contract import EngineError

log = logging.getLogger(__name__)


def tensorrt() -> Any:
    try:
        import tensorrt
    except (ImportError, OSError) as error:
        raise EngineError(
            f'TensorRT cannot be loaded ({error}). In the project\'s folder, run: pip install ".[gpu]". On a Jetson it'
            " comes with JetPack: make the virtual environment with --system-site-packages."
        ) from error
    return tensorrt


def build_plan(graph: Path) -> bytes:
    """The plan computes in the types that the ONNX file states, and in no others."""
    trt, logger = tensorrt(), _logger()
    logger.errors.clear()
    builder = _start(trt.Builder)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    # From the file, and not from bytes, so that the parser finds the weights beside it.
    if not parser.parse_from_file(str(graph)):
        logger.errors[:0] = [str(parser.get_error(index)) for index in range(parser.num_errors)]
        raise failure(f"read the graph {graph.name}")
    config = builder.create_builder_config()
    # On by default, and rounds the inputs of FP32 products to 10 bits.
    config.clear_flag(trt.BuilderFlag.TF32)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise failure(f"build the graph {graph.name}")
    return bytes(plan)


def load_engine(graph: Path, *key: str) -> Any:
    """The graph's ICudaEngine. `key` names all else that a plan depends on: weights, versions and GPU."""
    entry = Entry("tensorrt", graph.name, *key)
    cached = entry.read()
    # TensorRT has the last word on whether a plan is stale: it returns None for one that it cannot use.
    engine = None if cached is None else runtime().deserialize_cuda_engine(cached["plan"].tobytes())
    if engine is None:
        log.warning("Building a TensorRT engine for this GPU. It can take minutes, and is kept for next time.")
        plan = build_plan(graph)
        engine = runtime().deserialize_cuda_engine(plan)
        if engine is None:
            raise failure("load the engine that it built")
        entry.write({"plan": np.frombuffer(plan, np.uint8)})
    return engine


def failure(action: str) -> EngineError:
    """TensorRT returns None or False, and tells only its logger why."""
    errors = _logger().errors
    reason = " ".join(errors[0].split()) if errors else "it gave no reason."
    errors.clear()
    return EngineError(f"TensorRT could not {action}: {reason}")


@cache
def runtime() -> Any:
    """Kept for good, because it must outlive its engines."""
    return _start(tensorrt().Runtime)


def _start(factory: Any) -> Any:
    try:
        return factory(_logger())
    except TypeError:  # How the bindings report that CUDA did not start.
        hint = "If the NVIDIA driver is older than TensorRT's CUDA, update it, or install tensorrt-cu12 instead."
        raise EngineError(f"{failure('start')} {hint}") from None


@cache
def _logger() -> Any:
    """TensorRT keeps the first logger that it is given. Its own writes to standard output, among the results."""
    trt = tensorrt()

    class Logger(trt.ILogger):  # type: ignore[name-defined]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.errors: list[str] = []

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                self.errors.append(message)
            if int(severity) <= int(trt.ILogger.Severity.WARNING):
                log.debug("TensorRT: %s", message)

    return Logger()
