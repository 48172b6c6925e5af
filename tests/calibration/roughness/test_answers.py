import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import logistic
from sklearn.metrics import precision_recall_fscore_support

from edge_calibration.roughness.answers import (
    Graded,
    calibrate,
    grade_frame,
    range_fault,
    roughest_window,
    window_chances,
)
from edge_calibration.roughness.grades import ISO, grade_of, grades_at
from edge_calibration.roughness.scorecard import score_grades
from edge_galleries.grading import GradeCalibration, Grades

THREE = grades_at([1.0, 3.0])


def test_with_no_class_evidence_chances_are_the_mass_between_the_limits():
    found = window_chances(np.array([[0, 0, 0, 0.4]]), THREE, GradeCalibration((0, 1, 2), ra_spread=0.5))
    mass = np.diff(logistic.cdf([-np.inf, 0, np.log(3), np.inf], 0.4, 0.5 * 3**0.5 / np.pi))
    assert found[0] == pytest.approx(mass)


def test_a_grade_with_no_photos_is_given_where_ra_is_clearly_in_it():
    calibration = GradeCalibration((4, 6), ra_spread=0.1)  # N5 and N7.
    grades = [grade_frame(np.array([[0, 0, np.log(ra)]]), ISO, calibration).grade for ra in (0.41, 0.57, 1.62)]
    assert [ISO.names[grade] for grade in grades] == ["N5", "N6", "N7"]


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from([0.5, 5, 50]))
def test_ra_always_lies_in_its_grade_and_its_interval(seed, windows, size):
    scores = np.random.default_rng(seed).normal(0, size, (windows, 4)).astype(np.float32)
    found = grade_frame(scores, ISO, GradeCalibration((4, 5, 7)))
    assert grade_of(np.array([found.ra]), ISO) == [found.grade]
    assert found.interval[0] <= found.ra <= found.interval[1]
    assert 0 < found.confidence <= 1


def test_an_estimate_beyond_the_samples_is_no_answer():
    calibration = GradeCalibration((0, 1), interval=0.1, ra_range=(0.4, 3.2))
    smooth, within, rough = (range_fault(np.array([[0, 0, np.log(ra)]]), calibration) for ra in (0.3, 3.6, 4.2))
    assert ("smoother" in smooth, within, "rougher" in rough) == (True, None, True)


def test_the_roughest_window_without_ra():
    scores = np.array([[3, 0, 0, 9], [0, 1, 2, 0], [0, 0, 4, 0], [0, 5, 0, 0]], float)
    assert roughest_window(scores, Grades(("a", "b", "c")), GradeCalibration((0, 1, 2))) == 2


def test_calibration_holds_on_new_photos_although_the_network_is_overconfident():
    random = np.random.default_rng(0)
    ra = np.exp(random.uniform(-1, 2, 2000))
    guesses = np.log(ra) + random.normal(0, 0.35, len(ra))
    frames = [np.array([[*(-8 * (guess - np.array([-0.5, 0.55, 1.6])) ** 2), guess]]) for guess in guesses]
    truth = grade_of(ra, THREE)
    calibration = calibrate(frames[:400], truth[:400], ra[:400], np.arange(400), THREE, (0, 1, 2))

    def card(settings):
        answers = [grade_frame(frame, THREE, settings) for frame in frames[400:]]
        return score_grades(answers, truth[400:], ra[400:], THREE.names, 1600, None)

    assert card(calibration).ece < 0.05 < card(GradeCalibration((0, 1, 2))).ece
    assert card(calibration).ra.in_interval == pytest.approx(0.9, abs=0.04)


def test_the_scorecard_equals_scikit_learns_and_counts_no_grade_as_wrong():
    truth, given = np.random.default_rng(1).integers((0, -1), 3, (60, 2)).T
    answers = [Graded(grade, 0.5, 1.1, (1.0, 1.2)) if grade >= 0 else None for grade in given]
    card = score_grades(answers, truth, np.where(truth == 0, np.nan, 1.0), "abc", 60, None)
    expected = precision_recall_fscore_support(truth, given, labels=[0, 1, 2], average="macro")[:3]
    assert (card.precision, card.recall, card.f1) == pytest.approx(expected)
    assert (card.accuracy, card.no_grade) == ((truth == given).mean(), (given < 0).sum())
    assert (card.ra.photos, card.ra.median_relative) == (((truth > 0) & (given >= 0)).sum(), pytest.approx(0.1))
