import numpy as np
import pytest

from calibration.synthetic import gallery
from edge_calibration.recogniser import Recogniser, fit_arrays, global_scores
from edge_galleries.arrays import pack
from edge_galleries.prototypes import PrototypeBank
from edge_galleries.settings import FusionSetting, PrototypeSetting, Settings


def test_equation_12_by_hand():
    bank = PrototypeBank(np.eye(2), np.array([1, 1]))
    scores = global_scores(bank, np.array([[0.6, 0.8]]), PrototypeSetting(tau=10))
    assert scores[0] == pytest.approx([0.1192, 0.8808], abs=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        *(Settings(prototypes=PrototypeSetting(count=3, aggregation=rule)) for rule in ("max", "mean", "log-mean-exp")),
        *(Settings(fusion=FusionSetting(rule)) for rule in ("static", "reliability", "disagreement")),
    ],
)
def test_every_branch_recognises_new_photos(settings):
    queries = gallery([5] * 3, seed=1)
    answers = Recogniser.fit(gallery([8, 2, 8]), settings).recognise(queries.features)
    for scores in (answers.scores, *answers.evidence.branches.swapaxes(0, 1)):
        assert (scores.argmax(axis=1) == queries.labels).all()
        assert scores.sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_a_station_gives_frame_by_frame_what_validation_gave_in_a_batch():
    photos, queries = gallery([8] * 3, noise=1.5), gallery([3] * 3, noise=1.5, seed=1).features
    batch = Recogniser.fit(photos, Settings()).recognise(queries)
    station = Recogniser.fit(photos, Settings())
    frames = [station.recognise([query]) for query in queries]
    for name in ("scores", "confidence", "novelty"):
        np.testing.assert_allclose([getattr(each, name)[0] for each in frames], getattr(batch, name), atol=1e-4)


def test_the_same_gallery_is_fitted_to_the_same_bytes():
    settings = Settings(prototypes=PrototypeSetting(count=3))
    assert pack(fit_arrays(gallery([9, 9]), settings)) == pack(fit_arrays(gallery([9, 9]), settings))
