import cv2
import numpy as np

from edge_calibration.parts import THUMBNAIL, find_parts
from edge_calibration.splits import plan_validation
from support import piece


def parts(images, labels, stated=None):
    thumbnails = [cv2.resize(image, THUMBNAIL, interpolation=cv2.INTER_AREA) for image in images]
    return find_parts(np.array(labels), stated or [None] * len(images), thumbnails.__getitem__)


def exposed(image, gain):
    return cv2.convertScaleAbs(image, alpha=gain)


def test_one_view_under_other_exposures_is_one_part():
    one, two = piece("gravel", 0), piece("gravel", 1)
    found = parts([one, two, exposed(one, 0.5), exposed(two, 1.1), piece("gravel", 2)], [0] * 5)
    assert (found.groups.tolist(), found.inferred, found.alike) == ([0, 1, 0, 1, 2], 2, [])


def test_plain_surfaces_under_one_lamp_are_not_duplicates():
    assert parts([np.full((64, 64), 200, np.uint8)] * 3, [0] * 3).groups.tolist() == [0, 1, 2]


def test_a_class_of_one_view_is_split_by_photo_and_marked():
    found = parts([exposed(piece("brick", 0), gain) for gain in (1, 0.9, 0.8)], [0] * 3)
    assert (found.groups.tolist(), found.alike) == ([0, 1, 2], [0])


def test_stated_groups_are_kept_as_they_are():
    same = piece("brick", 0)
    assert parts([same] * 4, [0, 0, 1, 1], ["a", "b", "a", "c"]).groups.tolist() == [0, 1, 0, 2]


def test_photos_that_the_embedder_learned_are_never_asked_about():
    labels, groups = np.arange(120) % 3, np.arange(120)
    for marked in (None, groups >= 90):
        plan = plan_validation(labels, groups, marked, learned=groups < 90)
        assert sorted([*plan.queries, *plan.held_out.queries]) == list(range(90, 120))
        assert min(len(plan.queries), len(plan.held_out.queries)) >= 4


def test_photos_that_chose_the_epoch_are_never_held_out_however_the_gallery_grows():
    labels, groups = np.append(np.arange(121) % 3, [3] * 20), np.arange(141)
    plan = plan_validation(labels, groups, learned=groups < 75, tuned=(groups >= 75) & (groups < 96))
    held = plan.held_out.queries
    assert held[held < 121].tolist() == list(range(96, 121))
    assert (held >= 121).sum() == 4  # A fifth of the new class.
