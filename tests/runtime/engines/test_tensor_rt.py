"""The engine's own logic, on a simulated driver and TensorRT. Real builds are in tests/export."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from edge_galleries.cache import cache_folder
from edge_runtime.engines import tensor_rt, tensor_rt_plans
from edge_runtime.engines.contract import EngineError
from edge_runtime.engines.cuda_driver import Driver
from edge_runtime.engines.tensor_rt import TensorRt
from runtime.engines import simulated_tensorrt as trt
from runtime.engines.simulated_cuda import counter, frame, simulated_gpu

gpu = pytest.fixture(simulated_gpu, name="gpu")


@pytest.fixture
def load(gpu, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", trt)
    monkeypatch.setattr(trt, "_calls", [])

    def load(graph="a.onnx", weights="a.bin"):
        (tmp_path / graph).write_bytes(b"graph" * 1000)
        return TensorRt(tmp_path / graph, Path(weights))

    # These are kept for the process, and the real ones must not meet the simulated ones.
    for name in ("_logger", "runtime"):
        monkeypatch.setattr(tensor_rt_plans, name, cache(getattr(tensor_rt_plans, name).__wrapped__))
    monkeypatch.setattr(tensor_rt, "runtime", tensor_rt_plans.runtime)
    return load


def assert_answers(engine):
    """All are checked after the last run, so an answer that still lay in the pinned buffer would fail."""
    answers = [engine.run(frame(seed)) for seed in range(3)]
    for seed, answer in enumerate(answers):
        np.testing.assert_array_equal(answer["halved"], frame(seed)["image"] / 2)


def test_it_builds_a_strongly_typed_network_without_tf32(load):
    load()
    assert trt._calls[:3] == ["network 2", "no TF32", "build"]


def test_frames_replay_one_graph_and_allocate_nothing(load, gpu):
    engine = load()
    allocations = counter(gpu, "allocations").value
    assert_answers(engine)
    assert counter(gpu, "replays").value == 3
    assert trt._calls.count("enqueue") == 2  # The warm-up and the capture.
    assert counter(gpu, "allocations").value == allocations


def test_it_runs_on_a_thread_that_did_not_load_it(load):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(assert_answers, load()).result()


def test_a_network_that_cannot_be_captured_still_runs(load, gpu, monkeypatch, caplog):
    monkeypatch.setattr(trt, "_capturable", False)
    assert_answers(load())
    assert counter(gpu, "replays").value == 0
    assert "without a CUDA graph" in caplog.text


def test_a_dropped_engine_frees_everything(load, gpu):
    engine = load()
    assert counter(gpu, "alive").value > 0
    del engine
    assert counter(gpu, "alive").value == 0


@pytest.mark.parametrize("image", [np.zeros((1, 4, 6, 1), np.uint8), np.zeros((1, 4, 6, 3), bool)])
def test_an_input_that_numpy_would_convert_is_refused(load, image):
    with pytest.raises(ValueError, match=r"image must be uint8 \(1, 4, 6, 3\)"):
        load().run({"image": image})


def test_the_second_load_builds_nothing(load):
    load()
    assert_answers(load())
    assert trt._calls.count("build") == 1


@pytest.mark.parametrize("change", ["graph", "weights", "version", "gpu", "refused", "truncated", "flipped"])
def test_a_stale_or_damaged_plan_is_rebuilt_once(load, monkeypatch, change):
    load()
    [cached] = cache_folder().glob("tensorrt/*")
    files = {change: "other"} if change in ("graph", "weights") else {}
    match change:
        case "version":
            monkeypatch.setattr(trt, "__version__", "11.0.0")
        case "gpu":
            monkeypatch.setattr(Driver, "gpu_name", lambda self: "RTX 4090")
        case "refused":
            monkeypatch.setattr(trt, "_accepted", b"newer")
        case "truncated":
            cached.write_bytes(cached.read_bytes()[:2000])
        case "flipped":  # In the weights, where TensorRT itself would not notice.
            cached.write_bytes(cached.read_bytes().replace(b"graphgraph", b"graphgrapi", 1))
    assert_answers(load(**files))
    load(**files)
    assert trt._calls.count("build") == 2


def test_a_plan_that_does_not_load_is_an_error_and_is_not_kept(load, monkeypatch):
    monkeypatch.setattr(trt.Builder, "build_serialized_network", lambda *_: b"junk")
    with pytest.raises(EngineError, match="Version tag does not match"):
        load()
    assert not list(cache_folder().glob("tensorrt/*"))


def test_it_names_its_versions_and_gpu(load):
    assert TensorRt.describe() == "TensorRT 10.3.0 on Orin (compute capability 8.7, driver for CUDA 12.6)"


def test_without_tensorrt_it_says_how_to_install_it(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    with pytest.raises(EngineError, match=r"\.\[gpu\].*--system-site-packages"):
        TensorRt.describe()


def test_a_tensorrt_that_cannot_start_cuda_says_why(load, monkeypatch):
    def refuse(logger):
        logger.log(trt.ILogger.Severity.ERROR, "CUDA initialization failure with error: 35.")
        raise TypeError("pybind11::init(): factory function returned nullptr")

    monkeypatch.setattr(trt, "Runtime", refuse)
    with pytest.raises(EngineError, match=r"error: 35.*tensorrt-cu12"):
        TensorRt.describe()
