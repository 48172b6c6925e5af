from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from edge_galleries.errors import InputError
from edge_runtime.defects.pictures import close_up, draw_defect
from edge_runtime.results import Defect, SimilarDefect

GREEN = (0, 200, 0)


def square(x, y, side):
    far = side - 1
    return Defect((x, y, side, side), side**2, [(x, y), (x + far, y), (x + far, y + far), (x, y + far)])


def picture(key):
    if key == "gone":
        raise InputError("It was pruned.")
    return np.full((20, 20, 3), GREEN, np.uint8), np.pad(np.ones((4, 4), np.uint8), 8)


@pytest.mark.parametrize(("x", "y"), [(0, 0), (130, 70), (260, 160)])
@pytest.mark.parametrize("bits", [None, 12])
def test_the_outline_goes_round_the_defect_and_covers_none_of_it(x, y, bits):
    frame = np.zeros((200, 300), np.uint16 if bits else np.uint8)
    frame[y : y + 40, x : x + 40] = 4095 if bits else 255
    drawn = close_up(frame, square(x, y, 40), 60, bits)  # At its own size.
    white, line = np.argwhere(drawn[..., 0] == 255), np.argwhere((drawn[..., 2] > 200) & (drawn[..., 0] == 0))
    inner = white[(white.min(axis=1) > 1) & (white.max(axis=1) < 58)]  # The line closes along the picture's edge.
    assert len(inner) >= 38 * 38
    assert np.abs(np.r_[line.min(0) - white.min(0), line.max(0) - white.max(0)]).max() <= 4


@pytest.mark.parametrize("shape", [(16, 16), (16, 9000, 3)])
def test_a_single_pixel_and_a_whole_strip_can_be_drawn(shape):
    strip = Defect((0, 0, shape[1], 16), 9, [(0, 0), (shape[1] - 1, 15)])
    for defect in (square(15, 15, 1), strip):
        assert draw_defect(np.zeros(shape, np.uint8), defect, None).shape[2] == 3


def test_each_match_gets_a_column_even_without_its_picture_and_notes_are_bounded():
    match = SimilarDefect("a.png", "pit", 1.0, "kept", (0, 0, 4, 4), {f"{n}": "é 裂 " * 9999 for n in range(99)}, [])
    defect = replace(square(5, 5, 9), similar=[match, replace(match, id="gone"), match])
    page = draw_defect(np.zeros((40, 40), np.uint8), defect, SimpleNamespace(picture=picture))
    columns = np.array_split((page == GREEN).all(axis=2), 4, axis=1)
    assert [each.mean() > 0.1 for each in columns] == [False, True, False, True]
    assert page.shape[0] < 700
