"""What users stored with each released format still opens whole, and gives the same answers.

Each folder in stored/ was written by the release that brought in its format, from a tiny network with random weights
and `stripes`. Never write one again: add a folder for a new format.
"""

import json

import numpy as np
import pytest
import torch

from edge_export.checkpoints import load_embedder
from edge_export.modules import Pooled
from edge_galleries.manifest import FORMAT
from edge_runtime import Inspector
from support import ROOT, scores


def stripes(period, phase, upright):
    rows = 128 + 100 * np.sin((np.arange(32) + phase) * 2 * np.pi / period)
    image = np.tile(rows, (32, 1)).astype(np.uint8)
    return np.repeat((image if upright else image.T)[..., None], 3, axis=2)


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request):
    folder = ROOT / f"tests/stored/format-{request.param}"
    return folder, json.loads((folder / "expected.json").read_text())


def test_a_bundle_gives_the_answers_that_it_gave(stored):
    folder, expected = stored
    result = Inspector(folder / "bundle", explain=True).inspect(stripes(7, 1.5, True))
    assert scores(result) == pytest.approx(expected["scores"], abs=2e-3)
    assert (result.confidence, result.novelty) == pytest.approx((expected["confidence"], expected["novelty"]), abs=5e-3)
    assert len(result.explain.patches) == 6


def test_a_checkpoint_gives_the_embedding_that_it_gave(stored):
    folder, expected = stored
    with torch.no_grad():
        embedding = Pooled(load_embedder(str(folder / "embedder.pt")), (32, 32))(
            torch.tensor(stripes(7, 1.5, True)[None])
        )[0]
    assert embedding[0].tolist() == pytest.approx(expected["embedding"], abs=1e-4)
