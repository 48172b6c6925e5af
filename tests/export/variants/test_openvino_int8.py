import logging
from logging.handlers import BufferingHandler

import numpy as np
import pytest

from edge_export.variants.openvino_int8 import to_openvino_int8
from export.variants.small_graphs import write_graph


def test_it_is_quiet_and_leaves_the_level_of_a_callers_log_handler(tmp_path, monkeypatch, capfd):
    pytest.importorskip("nncf")
    theirs, library = BufferingHandler(100), logging.getLogger("nncf")
    monkeypatch.setattr(library, "handlers", [*library.handlers, theirs])
    random = np.random.default_rng(0)
    fp32 = write_graph(
        tmp_path, "g (float[1, 64] x) => (float[1, 64] y) { y = MatMul(x, w) }", w=random.random((64, 64))
    )

    graph, _ = to_openvino_int8(fp32, [{"x": random.random((1, 64), np.float32)} for _ in range(3)])

    assert b"FakeQuantize" in graph
    assert theirs.level == logging.NOTSET
    assert not library.isEnabledFor(logging.WARNING)
    assert capfd.readouterr().out == ""
