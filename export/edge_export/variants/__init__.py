"""Lower precisions of an FP32 graph. Each engine wants its own kind of INT8."""
