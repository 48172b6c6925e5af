"""Putting a trained MTFE-Net into a bundle, behind the same gate and self-test as an embedder."""

import numpy as np

from edge_calibration.report import RoughnessReport
from edge_export.graphs import as_run, to_onnx, weights_digest
from edge_export.models import store_graphs
from edge_export.onnx_files import pack_onnx
from edge_export.precisions import Precisions
from edge_export.roughness.checkpoint import TrainedGrader
from edge_galleries.arrays import pack
from edge_galleries.manifest import Grading, Model, Precision
from edge_galleries.writer import Writer
from edge_runtime.engines.choice import choose
from edge_runtime.engines.probes import Probes
from edge_runtime.roughness.gating import WindowExam
from edge_runtime.roughness.windows import OUTPUTS, network_inputs, run_windows
from edge_runtime.sampling import spread

GRADER = "grader"  # Its name among a bundle's models.


def export_grader(
    writer: Writer, trained: TrainedGrader, precision: Precision | None, insist: bool
) -> tuple[Model, Grading, RoughnessReport]:
    """Unless told to `insist` on the precision, it falls back to FP32."""
    inputs, side = [network_inputs(window) for window in trained.windows], trained.settings.window

    def build() -> list[bytes]:
        graphs, weights = pack_onnx([to_onnx(trained.network, inputs[0], OUTPUTS)])
        return [
            weights,
            *graphs,
            Probes.record(spread(inputs, 3), as_run(trained.network, OUTPUTS), OUTPUTS).to_bytes(),
        ]

    bare = Model("MTFE-Net", "windows", (), (), ((side, side),), (), ())
    fp32 = choose(writer, store_graphs(writer, bare, (weights_digest(trained.network), side), build))
    seen = {"hashes": np.array(trained.hashes), "parts": np.array(trained.groups, str)}
    checks = pack({"windows": trained.windows, **run_windows(fp32, inputs), **seen})
    grading = Grading(GRADER, trained.settings, writer.put("arrays", "npz", checks))
    model, variants = Precisions(writer, fp32, WindowExam(writer, grading), [inputs[::2]]).add(precision, insist)
    return model, grading, RoughnessReport(trained.card, variants, trained.notes)
