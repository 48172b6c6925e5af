"""Puts the driver in simulated_cuda.c in place of NVIDIA's. It shows that our calls are in order, and no more."""

import ctypes
import gc
import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

from edge_runtime.engines import cuda_driver

SHAPE = (1, 4, 6, 3)


def compile_library(source, library, *options):
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("needs Linux and a C compiler")
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library, *options], input=source, text=True, check=True
    )


def library_without_code(needed_by, library):
    """Defines the NVIDIA functions that a binary imports, so that it loads where they are not installed."""
    imports = subprocess.run(["nm", "-Du", needed_by], capture_output=True, text=True, check=True).stdout.split()
    ours = [name for name in imports if "@" not in name and name.startswith(("cu", "create", "get", "init"))]
    compile_library("".join(f"long {name}() {{ return 0; }}" for name in ours), library)


def simulated_gpu(tmp_path, monkeypatch):
    """A fixture. CUDA_INCLUDE names another CUDA version's headers."""
    include = os.environ.get("CUDA_INCLUDE") or next(
        file.locate().parent for file in metadata.files("nvidia-cuda-runtime") if file.name == "cuda.h"
    )
    library = str(tmp_path / "simulated_cuda.so")
    compile_library(Path(__file__).with_suffix(".c").read_text(), library, f"-I{include}", "-Wl,-Bsymbolic")
    monkeypatch.setattr(cuda_driver, "LIBRARY", library)
    monkeypatch.setenv("SURFACE_EDGE_CACHE", str(tmp_path / "cache"))
    cuda_driver.driver.cache_clear()
    yield ctypes.CDLL(library)
    gc.collect()
    cuda_driver.driver.cache_clear()


def counter(gpu, name):
    return ctypes.c_int.in_dll(gpu, name)


def frame(seed):
    return {"image": np.random.default_rng(seed).integers(0, 256, SHAPE, np.uint8)}
