import numpy as np
import pytest

from edge_calibration.anomaly.bank import Bank, Banks, odd_cells, oddness
from edge_calibration.anomaly.marks import find_ceilings
from edge_calibration.anomaly.scores import Oddities, anomaly_threshold
from edge_calibration.anomaly.votes import fit_odd_votes, odd_votes
from edge_calibration.features import Features
from edge_calibration.recogniser import Evidence, weigh
from edge_galleries.arrays import unit
from edge_galleries.settings import AnomalySetting, ColourSetting, Settings
from edge_runtime.anomaly.fitting import noise_level

AXES = np.eye(32)


def photo(random, flaw=None, part=0.0):
    """A hundred cells round one direction, of which two lie round `flaw`."""
    cells = AXES[0] + part + 0.05 * random.standard_normal((100, 32))
    if flaw:
        cells[random.choice(100, 2, replace=False)] += AXES[flaw]
    return Features(*np.zeros((4, 1)), cells.reshape(1, 10, 10, 32))


def test_distances_are_those_of_an_exact_search():
    random = np.random.default_rng(0)
    bank, cells = Bank.fit(unit(random.standard_normal((400, 8)))), unit(random.standard_normal((3, 5, 8)))
    exact = np.square(cells[:, :, None] - bank.centres).sum(axis=-1).min(axis=-1)
    assert bank.distances(cells) == pytest.approx(exact, abs=1e-5)


def test_two_cells_of_a_hundred_decide_the_class():
    random, good = np.random.default_rng(0), np.array([False, True, False, True])
    labels = np.array([0, 2] * 4 + [1, 3] * 15)
    known, new = ([photo(random, None if good[label] else 1 + label) for label in labels] for _ in range(2))
    banks = Banks.fit(known.__getitem__, good[labels], np.arange(len(labels)))
    weights = fit_odd_votes(odd_cells([banks.compare(*each) for each in enumerate(known)]), labels, good)
    votes = odd_votes(odd_cells([banks.whole.compare(each) for each in new]), weights)
    assert votes.argmax(axis=1).tolist() == np.where(good[labels], 1, labels).tolist()
    assert votes[:, 1] == pytest.approx(votes[:, 3])


def test_a_good_photo_never_meets_a_bank_that_holds_its_part():
    random, groups = np.random.default_rng(0), np.repeat(np.arange(8), 3)
    photos = [photo(random, part=0.5 * AXES[1 + group]) for group in groups]
    banks = Banks.fit(photos.__getitem__, np.ones(24, bool), groups)
    apart = oddness(odd_cells([banks.compare(*each) for each in enumerate(photos)]))
    assert apart.min() > 2 * oddness(odd_cells([banks.whole.compare(each) for each in photos])).max()


def test_a_shaken_photo_never_meets_a_bank_that_holds_it():
    random = np.random.default_rng(0)
    photos = [photo(random, part=AXES[1 + number]) for number in range(5)]
    # Cells of two photos are 60 degrees apart, which is a squared distance of about 1.
    banks = Banks.fit(photos.__getitem__, np.ones(5, bool), np.arange(5))
    assert noise_level(banks, np.ones(5, bool), lambda row: [photos[row]]) > 0.8


def test_a_varied_class_or_tile_is_no_mark():
    plain = np.linspace(0.2, 0.22, 60)
    levels = np.concatenate([plain[:-1], [0.9], np.where(np.arange(60) % 6, plain, 0.9), [0.8, 0.9, 1]])
    labels, files = np.repeat([0, 1, 2], [60, 60, 3]), np.concatenate([range(60), np.arange(60) // 6, range(3)])
    assert np.flatnonzero(levels > find_ceilings(levels, labels, files, 0)[labels]).tolist() == [59]


@pytest.mark.parametrize(
    ("oddest", "usual", "tint", "novelty"),
    [(3, 0.4, 0, 1), (3, 0.9, 0, 5), (3, 0.4, 4, 5), (0.9, 0.4, 0, 5)],
    ids=["a small flaw", "another material", "a flaw on a new tint", "a change that no cell shows"],
)
def test_only_a_small_flaw_on_a_good_surface_explains_its_novelty(oddest, usual, tint, novelty):
    one = np.ones((1, 1))
    oddities = Oddities(np.array([oddest]), np.array([usual]), one, one > 0)
    evidence = Evidence(np.ones((1, 3, 1)), 10 * one, one, tint * one, 0 * one, oddities)
    answers = weigh(evidence, Settings(colour=ColourSetting(0.0), anomaly=AnomalySetting()), np.array([9]))
    assert (answers.novelty[0], answers.unknown[0]) == (novelty, True)


@pytest.mark.parametrize(("count", "rate"), [(10, 0.02), (200, 0.02), (200, 0.1)])
def test_the_threshold_gives_about_the_stated_false_alarms(count, rate):
    random = np.random.default_rng(0)
    levels = 0.03 * np.exp(0.2 * random.standard_normal((300, count + 200)))
    passed = np.mean([each[count:] > anomaly_threshold(each[:count], rate, 0) for each in levels])
    assert passed == pytest.approx(rate, rel=0.3)
