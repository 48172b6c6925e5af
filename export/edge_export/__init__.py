"""All that needs torch: checkpoints, training, ONNX and quantisation. Start with `export.export_bundle`."""

import edge_runtime  # noqa: F401 (It turns the libraries' telemetry off, which must come before they are imported.)
