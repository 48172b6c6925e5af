import logging
from logging.handlers import BufferingHandler

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

from edge_export.variants.openvino_int8 import to_openvino_int8


def test_it_is_quiet_and_leaves_the_level_of_a_callers_log_handler(tmp_path, monkeypatch, capfd):
    pytest.importorskip("nncf")
    theirs, library = BufferingHandler(100), logging.getLogger("nncf")
    monkeypatch.setattr(library, "handlers", [*library.handlers, theirs])
    random = np.random.default_rng(0)
    model = parser.parse_model(
        '<ir_version: 9, opset_import: ["": 18]> g (float[1, 8] x) => (float[1, 8] y) { y = MatMul(x, w) }'
    )
    model.graph.initializer.append(numpy_helper.from_array(random.random((8, 8), np.float32), "w"))
    onnx.save(model, tmp_path / "graph.onnx")

    graph, _ = to_openvino_int8(tmp_path / "graph.onnx", [{"x": random.random((1, 8), np.float32)} for _ in range(3)])

    assert b"FakeQuantize" in graph
    assert theirs.level == logging.NOTSET
    assert not library.isEnabledFor(logging.WARNING)
    assert capfd.readouterr().out == ""
