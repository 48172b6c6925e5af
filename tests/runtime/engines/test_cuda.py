"""The CUDA engine with the real ONNX Runtime, as far as that goes without a GPU."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from edge_runtime.engines import cuda, cuda_driver
from edge_runtime.engines.contract import EngineError, installed_version
from edge_runtime.engines.gpu import gpu_name
from runtime.engines.simulated_cuda import counter, frame, library_without_code, simulated_gpu

PROVIDER = Path(onnxruntime.__file__).parent / "capi/libonnxruntime_providers_cuda.so"
pytestmark = pytest.mark.skipif(not PROVIDER.exists(), reason="needs onnxruntime-gpu on Linux")
without_a_gpu = pytest.mark.skipif(gpu_name() is not None, reason="would give a real GPU a simulated stream")
gpu = pytest.fixture(simulated_gpu, name="gpu")


@pytest.fixture
def graph(tmp_path):
    text = """<ir_version: 10, opset_import: ["" : 18]>
    halve (uint8[1, 4, 6, 3] image) => (float[1, 4, 6, 3] halved) <float half = {0.5}> {
        pixels = Cast<to = 1>(image)
        halved = Mul(pixels, half)
    }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "halve.onnx")
    return tmp_path / "halve.onnx"


@pytest.fixture
def sessions(gpu, monkeypatch):
    """Real sessions and bindings, on the processor, which is where the simulated GPU's memory is."""

    class Session(onnxruntime.InferenceSession):
        refuses_capture = False

        def __init__(self, graph, options, providers, **arguments):
            [(_, self.settings)] = providers
            if self.refuses_capture and self.settings["enable_cuda_graph"]:
                raise RuntimeError("the model has control flow nodes which can't be supported")
            super().__init__(graph, providers=["CPUExecutionProvider"], **arguments)

        def get_providers(self):
            return ["CUDAExecutionProvider"]

        def run_with_iobinding(self, binding):
            gpu.cuStreamSynchronize(ctypes.c_void_p(self.settings["user_compute_stream"]))
            super().run_with_iobinding(binding)

    def on_the_processor(bind):
        return lambda self, name, device, *rest: bind(self, name, {"cuda": "cpu"}[device], *rest)

    for name in ("bind_input", "bind_output"):
        monkeypatch.setattr(onnxruntime.IOBinding, name, on_the_processor(getattr(onnxruntime.IOBinding, name)))
    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(cuda, "_missing_libraries", lambda: None)
    monkeypatch.setattr(onnxruntime, "cuda_version", "12.8")
    return Session


@pytest.mark.parametrize("has_loop", [False, True])
def test_frames_go_through_the_bound_buffers(sessions, gpu, graph, has_loop):
    sessions.refuses_capture = has_loop
    engine = cuda.Cuda(graph, graph)
    allocations = counter(gpu, "allocations").value
    answers = [engine.run(frame(seed)) for seed in range(3)]
    for seed, answer in enumerate(answers):
        np.testing.assert_array_equal(answer["halved"], frame(seed)["image"] / 2)
    assert counter(gpu, "allocations").value == allocations
    assert engine._session.settings["enable_cuda_graph"] == (not has_loop)
    assert engine._session.settings["use_tf32"] == 0


def test_a_session_without_the_provider_is_refused(sessions, graph):
    del sessions.get_providers
    with pytest.raises(EngineError, match="CUDA provider did not start"):
        cuda.Cuda(graph, graph)


def test_a_failed_run_is_an_error(sessions, graph):
    engine = cuda.Cuda(graph, graph)
    engine._binding.clear_binding_inputs()
    with pytest.raises(EngineError, match="failed on the GPU"):
        engine.run(frame(0))


def test_the_processor_only_wheel_is_not_to_be_joined_by_the_other(gpu, monkeypatch):
    monkeypatch.setattr(cuda, "installed_version", lambda name: installed_version("not-installed"))
    with pytest.raises(EngineError, match="uninstall onnxruntime"):
        cuda.Cuda.describe()


def test_a_driver_that_is_too_old_is_named(sessions, monkeypatch):
    assert cuda.Cuda.describe().endswith("driver for CUDA 12.6)")  # Minor versions are compatible.
    monkeypatch.setattr(onnxruntime, "cuda_version", "13.0")
    with pytest.raises(EngineError, match=r"needs CUDA 13\. Update the NVIDIA driver"):
        cuda.Cuda.describe()


def test_without_the_gpu_extra_it_says_so_before_any_load(gpu, monkeypatch, capsys):
    monkeypatch.setattr(onnxruntime, "_get_nvidia_dll_paths", lambda _, cuda, cudnn: [("libabsent.so",)] * cuda)
    monkeypatch.setattr(cuda, "_missing_libraries", cuda._missing_libraries.__wrapped__)
    with pytest.raises(EngineError, match=r"libabsent\.so.*\.\[gpu\]"):
        cuda.Cuda.describe()
    assert not capsys.readouterr().out


def refusal(graph, **environment):
    """In a process of its own, because a library stays loaded."""
    script = f"""
from edge_runtime.engines import contract, cuda, cuda_driver
cuda_driver.LIBRARY = {cuda_driver.LIBRARY!r}
cuda.Cuda.describe = staticmethod(cuda._missing_libraries)  # Loads what there is, and goes on regardless.
try:
    cuda.Cuda({str(graph)!r}, None)
except contract.EngineError as error:
    print(error)
"""
    return subprocess.check_output([sys.executable, "-c", script], env=os.environ | environment, text=True)


@without_a_gpu
def test_a_provider_that_cannot_load_does_not_fall_back(gpu, graph):
    [message] = refusal(graph).splitlines()  # Nothing else may reach standard output.
    assert "fallback to CPU EP has been explicitly disabled" in message


@without_a_gpu
def test_the_real_provider_accepts_our_settings(gpu, graph, tmp_path):
    """It refuses an unknown setting before it looks for the GPU, so a complaint about the GPU is a pass."""
    library_without_code(PROVIDER, tmp_path / "libcuda.so.1")
    message = refusal(graph, LD_LIBRARY_PATH=str(tmp_path))
    if "fallback to CPU EP" in message:
        pytest.skip("needs the CUDA libraries that onnxruntime-gpu was built for")
    assert "on the GPU: CUDA failure" in message
