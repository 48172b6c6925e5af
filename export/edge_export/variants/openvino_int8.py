"""INT8 for OpenVINO, calibrated on the gallery's own photos."""

import contextlib
import io
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

from edge_galleries.arrays import Arrays


def to_openvino_int8(graph: Path, samples: Sequence[Arrays]) -> tuple[bytes, bytes]:
    """The graph and the weights of an OpenVINO IR."""
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # NNCF has it look for CUDA, loudly.
    import nncf
    import openvino

    # After the import, which sets it. NNCF's set_log_level would also silence any handler shared with other loggers.
    logging.getLogger("nncf").setLevel(logging.ERROR)
    model = openvino.Core().read_model(graph)
    # Transformer mode leaves norms and residual sums in FP32, and smoothing moves outliers from the activations into
    # the weights. With the default settings an embedding keeps nothing of its direction.
    smoothing = nncf.AdvancedSmoothQuantParameters(matmul=0.6)
    with contextlib.redirect_stdout(io.StringIO()):  # Its own progress bars.
        quantised = nncf.quantize(
            model,
            nncf.Dataset(samples),
            subset_size=len(samples),
            model_type=nncf.ModelType.TRANSFORMER,
            target_device=nncf.TargetDevice.CPU,
            advanced_parameters=nncf.AdvancedQuantizationParameters(smooth_quant_alphas=smoothing),
        )
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "int8.xml")
        openvino.save_model(quantised, result, compress_to_fp16=False)
        return result.read_bytes(), result.with_suffix(".bin").read_bytes()
