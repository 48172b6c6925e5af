"""What users stored with each released format still opens whole, and gives the same answers.

Each folder in stored/ was written by the release that brought in its format, from networks with made-up weights and
`stripes`. MTFE-Net's repeat, so that they pack small. Never write a folder again: add one for a new format.
"""

import json
import tarfile

import numpy as np
import pytest
import torch

from edge_export.checkpoints import load_embedder
from edge_export.graphs import as_run
from edge_export.modules import Pooled
from edge_export.roughness.checkpoint import load_grader
from edge_galleries.manifest import FORMAT
from edge_runtime import Inspector
from edge_runtime.roughness.windows import OUTPUTS, network_inputs
from support import ROOT, scores


def stripes(period, phase, upright):
    rows = 128 + 100 * np.sin((np.arange(32) + phase) * 2 * np.pi / period)
    image = np.tile(rows, (32, 1)).astype(np.uint8)
    return np.repeat((image if upright else image.T)[..., None], 3, axis=2)


FRAME = stripes(7, 1.5, True)


SPOT = np.pad(np.ones((7, 5), np.uint8), ((9, 16), (20, 7)))
SPOTTED = np.where(SPOT[..., None], np.uint8((0, 0, 255)), FRAME)


def stored(number):
    folder = ROOT / f"tests/stored/format-{number}"
    return folder, json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_bundle_gives_the_answers_that_it_gave(number):
    folder, expected = stored(number)
    result = Inspector(folder / "bundle", explain=True).inspect(FRAME)
    assert scores(result) == pytest.approx(expected["scores"], abs=2e-3)
    assert (result.confidence, result.novelty) == pytest.approx((expected["confidence"], expected["novelty"]), abs=5e-3)
    assert len(result.explain.patches) == 6


def test_a_checkpoint_gives_the_embedding_that_it_gave():
    folder, expected = stored(1)
    with torch.no_grad():
        embedding = Pooled(load_embedder(str(folder / "embedder.pt")), (32, 32))(torch.tensor(FRAME[None]))[0]
    assert embedding[0].tolist() == pytest.approx(expected["embedding"], abs=1e-4)


def test_a_roughness_checkpoint_and_its_bundle_give_what_they_gave(tmp_path):
    folder, expected = stored(2)
    with tarfile.open(folder / "roughness.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    outputs = as_run(load_grader(tmp_path / "rough.pt").network, OUTPUTS)(network_inputs(FRAME[..., 0].copy()))
    assert outputs["scores"][0].tolist() == pytest.approx(expected["grader"], abs=1e-3)
    found, wanted = Inspector(tmp_path / "bundle").inspect(FRAME).roughness, expected["roughness"]
    assert found.grade == wanted["grade"]
    assert (found.confidence, found.ra_um) == pytest.approx((wanted["confidence"], wanted["ra_um"]), rel=0.01)


def test_a_bundle_gives_the_anomaly_and_the_matches_that_it_gave():
    folder, expected = stored(3)
    inspector = Inspector(folder / "bundle")
    found, (drawn,) = inspector.inspect(SPOTTED), inspector.inspect(SPOTTED, mask=SPOT).defects
    assert found.anomaly == pytest.approx(expected["anomaly"], rel=0.01)
    assert drawn.label == expected["defect"]["label"]
    for given, wanted in zip(drawn.similar, expected["defect"]["similar"], strict=True):
        assert (given.id, given.notes) == (wanted["id"], wanted["notes"])
        assert given.distance == pytest.approx(wanted["distance"], abs=2e-3)
    assert inspector.past.picture(drawn.similar[0].id)[1].any()


def test_a_first_stage_gives_the_answer_that_it_gave(tmp_path):
    folder, expected = stored(3)
    with tarfile.open(folder / "cascade.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    result = Inspector(tmp_path / "bundle").inspect(FRAME)
    assert result.first_stage
    assert [*scores(result), result.confidence, result.novelty] == pytest.approx(expected["first_stage"], abs=5e-3)
