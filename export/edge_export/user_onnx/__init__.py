"""Users' own ONNX embedders."""
