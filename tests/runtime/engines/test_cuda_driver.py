import subprocess
import sys

import numpy as np
import pytest

from edge_runtime.engines import cuda_driver
from edge_runtime.engines import gpu as presence
from edge_runtime.engines.contract import EngineError
from edge_runtime.engines.cuda import Cuda
from edge_runtime.engines.cuda_stream import Stream
from edge_runtime.engines.tensor_rt import TensorRt
from runtime.engines.simulated_cuda import counter, simulated_gpu

gpu = pytest.fixture(simulated_gpu, name="gpu")

BOARD, SLOT = "firmware/devicetree/base", "bus/pci/devices/0000:01:00.0"
JETSON = "NVIDIA Jetson Orin Nano Developer Kit"


def test_a_working_driver_names_the_gpu(gpu):
    assert presence.gpu_name() == "Orin"


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({}, None),
        ({f"{BOARD}/compatible": "nvidia,p3768\0nvidia,tegra234\0", f"{BOARD}/model": f"{JETSON}\0"}, JETSON),
        ({f"{BOARD}/compatible": "brcm,bcm2712\0", f"{BOARD}/model": "Raspberry Pi 5\0"}, None),
        ({f"{SLOT}/vendor": "0x10de\n", f"{SLOT}/class": "0x030200\n"}, "NVIDIA GPU at PCI 0000:01:00.0"),
        ({f"{SLOT}/vendor": "0x10de\n", f"{SLOT}/class": "0x060400\n"}, None),  # NVIDIA's, but a bridge.
        ({f"{SLOT}/vendor": "0x8086\n", f"{SLOT}/class": "0x030000\n"}, None),
    ],
)
def test_a_gpu_that_the_driver_cannot_reach_is_still_found(gpu, tmp_path, monkeypatch, files, name):
    counter(gpu, "no_device").value = 1
    monkeypatch.setattr(presence, "_SYS", tmp_path)
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    assert presence.gpu_name() == name


@pytest.mark.parametrize("engine", [TensorRt, Cuda])
def test_a_driver_without_a_gpu_says_how_to_mend_it(gpu, engine):
    counter(gpu, "no_device").value = 1
    with pytest.raises(EngineError, match=r"error 100: no device.*--gpus all"):
        engine.describe()


def test_without_a_driver_no_heavy_library_is_imported(tmp_path):
    script = f"""
import sys
from edge_runtime.engines import contract, cuda, cuda_driver, tensor_rt
cuda_driver.LIBRARY = {str(tmp_path / cuda_driver.LIBRARY)!r}
for engine in cuda.Cuda, tensor_rt.TensorRt:
    try:
        engine.describe()
    except contract.EngineError as error:
        print("install a current NVIDIA driver" in str(error))
print(sys.modules.keys() & {{"onnxruntime", "tensorrt", "torch"}})
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["True", "True", "set()"]


@pytest.mark.parametrize(
    ("shape", "reason"),
    [((-1, 3), "need fixed shapes"), (("batch", 3), "need fixed shapes"), ((2**32 + 1,), "out of memory")],
)
def test_a_tensor_that_cannot_be_allocated_is_refused(gpu, shape, reason):
    with pytest.raises(EngineError, match=reason):
        Stream().allocate("image", shape, np.uint8, is_input=True)
