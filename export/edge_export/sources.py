"""From CHECKPOINT, as the command line has it, to something that can be exported."""

from pathlib import Path
from typing import Any

from edge_export.checkpoints import load_embedder
from edge_export.graphs import Source, TorchSource
from edge_export.user_onnx.source import OnnxSource
from edge_galleries.errors import InputError


def load_source(checkpoint: str | None = None, **options: Any) -> Source:
    """A timm name, a torch checkpoint or an ONNX file, with the keywords of `load_embedder` or of `OnnxSource`."""
    options = {name: value for name, value in options.items() if value}
    if checkpoint and Path(checkpoint).suffix.lower() == ".onnx":
        if unfit := sorted(options.keys() - {"mean", "std", "output"}):
            option = unfit[0].replace("arch_args", "arch_arg").replace("_", "-")
            raise InputError(f"--{option} is for torch checkpoints, and an ONNX file holds its own architecture.")
        return OnnxSource(checkpoint, **options)
    if "output" in options:
        raise InputError("--output chooses among the outputs of an ONNX file. To name the bundle, use --out.")
    source = TorchSource(load_embedder(checkpoint, **options))
    source.is_default = not (checkpoint or options)
    source.published = not (checkpoint and Path(checkpoint).expanduser().exists())
    if not source.trained_on and ("head" in options or not source.published):
        source.trained_on = None  # Only edge-train records it.
    return source
