"""One contract, over every engine. A GPU engine's cases run wherever there is a GPU."""

import numpy as np
import pytest

from edge_runtime.canvas import Canvas
from edge_runtime.engines.choice import ENGINES, candidates, why_missing
from edge_runtime.engines.contract import EngineError
from edge_runtime.engines.network import Network
from support import piece


@pytest.fixture(params=ENGINES)
def networks(request, inspector):
    """The engine with each variant that it suits, FP32 first."""
    if missing := why_missing(ENGINES[request.param]):
        pytest.skip(missing)
    return candidates(inspector.bundle, inspector.surfaces.network.model, request.param)


def inputs(network, label):
    return {"image": Canvas.of(piece(label, 13), network.model.shapes).tiles()[0]}


def test_every_variant_passes_its_self_test_and_gives_the_named_outputs(networks):
    for network in networks:
        outputs = network.run(0, inputs(network, "brick"))
        shapes = {name: (array.shape, array.dtype) for name, array in outputs.items()}
        assert shapes == {
            "embedding": ((1, 384), np.float32),
            "windows": ((1, 38, 384), np.float32),
            "feature_map": ((1, 14, 14, 384), np.float32),
        }
        assert np.linalg.norm(outputs["windows"], axis=2) == pytest.approx(1, abs=1e-3)
    assert networks[0].probe_error < 1e-4


def test_outputs_belong_to_the_caller_and_to_their_own_input(networks):
    network = networks[0]
    first = network.run(0, inputs(network, "brick"))["embedding"]
    kept = first.copy()
    other = network.run(0, inputs(network, "grass"))["embedding"]
    assert (first == kept).all()
    assert (first @ other.T).item() < 0.9
    assert network.run(0, inputs(network, "brick"))["embedding"] == pytest.approx(kept, abs=1e-5)


def test_a_file_that_is_no_graph_is_an_engine_error(networks):
    from msgspec.structs import replace

    good = networks[0]
    graph = replace(good.variant.graphs[0], file=good.model.probes[0])
    with pytest.raises(EngineError):
        Network(good.store, good.model, replace(good.variant, graphs=(graph,)), good.engine).load(0)
