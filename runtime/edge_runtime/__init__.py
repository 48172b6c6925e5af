"""Frames in, results out. Start with `Inspector`."""

import os

# The engines read these as they are imported, and would otherwise send usage data.
os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1", NNCF_CI="1")

from edge_galleries.errors import InputError
from edge_runtime.inspector import Inspector
from edge_runtime.results import Result

__all__ = ["InputError", "Inspector", "Result"]
