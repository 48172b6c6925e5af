from pathlib import Path

import numpy as np
import pytest

from edge_calibration.roughness.grades import ISO
from edge_export.roughness.scale import choose_scale, order_by_contrast
from edge_galleries.errors import InputError
from edge_runtime.inputs.listing import Photo, list_photos
from edge_runtime.roughness.truth import true_grades


def table(tmp_path, *rows, header="path,label,ra,group"):
    (tmp_path / "t.csv").write_text("\n".join([header, *(f"{n}.png,{row}" for n, row in enumerate(rows))]))
    return list_photos(tmp_path / "t.csv", labelled=False)


def graded_as(photos, option=None):
    scale = choose_scale(photos, option)
    return [(*scale.grades.names, None)[each] for each in true_grades(photos, scale.grades, scale.by_label)[0]]


def folders(*labels):
    return [Photo(Path(label), label, label) for label in labels]


def test_ra_alone_gives_iso_grades_and_a_part_lends_its_ra(tmp_path):
    photos = table(tmp_path, '"0,8",a', "32 µin,b", "0.81,c", "-,c", ",d", "60,e", "-,e", "1,e", header="path,Ra,group")
    assert graded_as(photos) == ["N6", "N6", "N7", "N7", None, "over N12", None, "N7"]


@pytest.mark.parametrize("option", ["0.4,0.8,1.6", "0,4; 0,8; 1,6", "0.4 µm, 0.8 µm, 1.6 µm"])
def test_limits_go_before_labels_that_name_materials(tmp_path, option):
    photos = table(tmp_path, "steel,0.4", "steel,0.5", "brass,2")
    assert graded_as(photos, option) == ["up to 0.4", "0.4 to 0.8", "over 1.6"]


def test_labels_are_ordered_by_ra_with_limits_between_them(tmp_path):
    photos = table(tmp_path, "a,4", "a,-", "b,0.25", "c,1", ",1.1")
    grades = choose_scale(photos, None).grades
    assert (grades.names, grades.limits, graded_as(photos)[-1]) == (("b", "c", "a"), (0.5, 2), "c")


def test_stated_limits_are_never_replaced(tmp_path):
    assert choose_scale(table(tmp_path, "N5,0.3", "n6,0.7", "N7,0.79", "N8,3"), None).grades == ISO
    photos = table(tmp_path, "0.4,0.3", "0.8,0.5", "1.6,0.9")
    assert choose_scale(photos, "0.4,0.8,1.6").grades.limits == (0.4, 0.8, 1.6)


@pytest.mark.parametrize("header", ["path,Mean Ra (µin),x", "path,ra,Unit"])
def test_inch_values_meet_metric_limits_as_iso_pairs_them(tmp_path, header):
    photos = table(tmp_path, "16,µin", "32,µin", "64,µin", header=header)
    assert graded_as(photos, "0.4,0.8,1.6") == ["up to 0.4", "0.4 to 0.8", "over 1.6"]


def test_columns_that_may_hold_ra_are_not_passed_over(tmp_path):
    with pytest.raises(InputError, match="'ra 1' or 'ra 2'"):
        choose_scale(table(tmp_path, "a,1,1", "b,2,2", header="path,label,Ra 1,Ra 2"), None)


@pytest.mark.parametrize(
    ("labels", "option", "order"),
    [
        (("N10", "N9", "N6"), None, ("N6", "N9", "N10")),
        (("Ra 12.5", "Ra_3,2", "0.8"), None, ("0.8", "Ra_3,2", "Ra 12.5")),
        (("coarse", "fine"), "Fine, coarse", ("fine", "coarse")),
        (("80", "120", "400"), "400,120,80", ("400", "120", "80")),
    ],
)
def test_folders_whose_order_is_stated(labels, option, order):
    scale = choose_scale(folders(*labels), option)
    assert (scale.grades.names, scale.ordered) == (order, True)


def test_other_folders_are_ordered_by_contrast_only_where_that_is_clear():
    assert not choose_scale(folders("80", "120", "400"), None).ordered
    labels = np.repeat([0, 1], 4)
    assert order_by_contrast(("a", "b"), labels, np.array([5, 6, 7, 8, 1, 2, 3, 4])).grades.names == ("b", "a")
    with pytest.raises(InputError, match="--grades a,b"):
        order_by_contrast(("a", "b"), labels, np.array([1, 3, 5, 7, 2, 4, 6, 8]))


@pytest.mark.parametrize(
    ("rows", "option", "cause"),
    [
        (("a,1", "b,rough"), None, r"t\.csv, row 3: 'rough' is not an Ra"),
        (("a,1", "a,4", "b,1.1", "b,4.1"), None, "labels are not roughness grades"),
        (("a,1", "b,2"), "b,a", "disagrees with the measured Ra"),
        (("a,1", "b,2"), "0.8,0.4", "must rise"),
        (("a,1", "b,2"), "0,4,0,8", "--grades takes"),
        (("a,1", "b,2"), "1,6", "one limit or two"),
        (("N5,16", "N6,32"), None, "Ra 16 µm is not N5"),
        (("a,1", "b,2"), "0.4,nan", "--grades takes"),
        (("a,-", "b,"), "0.4,0.8", "No photo has an Ra"),
    ],
)
def test_refusals(tmp_path, rows, option, cause):
    with pytest.raises(InputError, match=cause):
        choose_scale(table(tmp_path, *rows), option)
