"""All that needs torch: models, ONNX and quantisation."""
