"""The engine works on the simulated TensorRT. This shows that the real bindings take the same calls.

TENSORRT_BINDINGS lists folders that each hold a tensorrt-cuNN-bindings wheel, separated as in PATH.
"""

import enum
import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from runtime.engines import simulated_tensorrt
from runtime.engines.simulated_cuda import library_without_code

FOLDERS = [Path(folder) for folder in os.environ.get("TENSORRT_BINDINGS", "").split(os.pathsep) if folder]
# In a process of its own, because two versions of the bindings cannot share one.
READ_DOCS = """
import importlib, json, operator, sys
module = importlib.import_module(sys.argv[1])
print(json.dumps({name: operator.attrgetter(name)(module).__doc__ for name in sys.argv[2:]}))
"""


def members(owner, prefix=""):
    for name, member in (owner.__members__ if isinstance(owner, enum.EnumMeta) else vars(owner)).items():
        if inspect.isclass(member) and member.__module__ == simulated_tensorrt.__name__:
            yield from members(member, f"{prefix}{name}.")
        elif prefix and (not name.startswith("_") or (name == "__init__" and member.__code__.co_argcount > 1)):
            yield prefix + name, member


def signatures(name, doc):
    """Each overload's parameters, and how many are optional, as pybind11 writes them into the docstring."""
    for parameters in re.findall(rf"{name}\((self: .*)\) ->", doc):
        yield [parameter.split(":")[0] for parameter in parameters.split(", ")], parameters.count(" = ")


@pytest.mark.parametrize("folder", [None, *FOLDERS], ids=lambda folder: folder.name if folder else "rtx")
def test_every_call_is_in_the_real_bindings(folder, tmp_path):
    environment = dict(os.environ)
    if folder:
        binary = folder / "tensorrt_bindings/tensorrt.so"
        for name in set(re.findall(rb"libnv\w+\.so\.\d+", binary.read_bytes())):
            library_without_code(binary, tmp_path / name.decode())
        environment |= {"PYTHONPATH": str(folder), "LD_LIBRARY_PATH": str(tmp_path)}
    else:
        pytest.importorskip("tensorrt_rtx_bindings")
    used = dict(members(simulated_tensorrt))
    assert {"IExecutionContext.execute_async_v3", "BuilderFlag.TF32", "ILogger.Severity.ERROR"} < used.keys()
    module = "tensorrt_bindings" if folder else "tensorrt_rtx_bindings"
    command = [sys.executable, "-c", READ_DOCS, module, "nptype", *used]
    docs = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
    for name, member in used.items():
        if inspect.isfunction(member):
            ours = list(inspect.signature(member).parameters)
            overloads = signatures(member.__name__, docs[name])
            assert any(
                real[: len(ours)] == ours and len(real) - optional <= len(ours) for real, optional in overloads
            ), name
