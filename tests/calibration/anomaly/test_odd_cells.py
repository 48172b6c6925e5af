import numpy as np
import pytest

from edge_calibration.anomaly.bank import Bank, Banks, odd_cells, oddness
from edge_calibration.anomaly.scores import anomaly_threshold
from edge_calibration.anomaly.votes import fit_odd_votes, odd_votes
from edge_calibration.features import Features
from edge_galleries.arrays import unit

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


@pytest.mark.parametrize(("count", "rate"), [(10, 0.02), (200, 0.02), (200, 0.1)])
def test_the_threshold_gives_about_the_stated_false_alarms(count, rate):
    random = np.random.default_rng(0)
    levels = 0.03 * np.exp(0.2 * random.standard_normal((300, count + 200)))
    passed = np.mean([each[count:] > anomaly_threshold(each[:count], rate, 0) for each in levels])
    assert passed == pytest.approx(rate, rel=0.3)
