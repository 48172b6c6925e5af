"""Arrays in, settings out: splits, fusion, confidence, the unknown threshold, metrics and reports."""
