"""The process that teaches one frame. It reads a line of JSON and then the pixels, and writes a line of JSON."""

import io
import json
import sys
from pathlib import Path

import numpy as np

from edge_galleries.errors import InputError
from edge_runtime.gallery.editing import teach
from edge_runtime.outputs.faults import cause


def main() -> None:
    root, label, name, bits = json.loads(sys.stdin.buffer.readline())
    try:
        change = teach(Path(root), np.load(io.BytesIO(sys.stdin.buffer.read())), label, name, bits)
    except (InputError, OSError) as error:
        print(json.dumps({"error": str(error) if isinstance(error, InputError) else f"{cause(error)}."}))
    else:
        print(json.dumps({"version": change.version, "changed": change.changed, "effect": list(change.lines())}))
