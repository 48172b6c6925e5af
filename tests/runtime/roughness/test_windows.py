import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_runtime.roughness.windows import cut_windows, window_boxes
from support import steel


@settings(derandomize=True, deadline=None)
@given(st.integers(64, 3000))
def test_windows_lie_inside_and_leave_out_no_more_than_a_thin_rim(length):
    covered = np.zeros(length, bool)
    boxes = window_boxes((64, length), 64)
    for x, y, _, _ in boxes:
        assert (y, x >= 0, x + 64 <= length) == (0, True, True)
        covered[x : x + 64] = True
    assert covered[4:-4].mean() > 0.98  # Rounding may leave one pixel between two windows.
    assert len(boxes) <= length / 64 + 1


def test_turned_and_mirrored_frames_give_the_very_same_windows():
    def windows(frame):
        return sorted(each.tobytes() for each in cut_windows(frame, (0, 0, *frame.shape[::-1]), 64)[1])

    frame = steel(1, (150, 220))
    for turns in range(4):
        for other in (np.rot90(frame, turns), np.rot90(frame, turns)[::-1]):
            assert windows(other.copy()) == windows(frame)


def test_boxes_are_in_the_frames_pixels_and_inside_the_region():
    frame = np.zeros((200, 300, 3), np.uint8)
    frame[50:114, 100:228] = 200
    boxes, windows = cut_windows(frame, (100, 50, 128, 64), 64)
    assert boxes == [(100, 50, 64, 64), (164, 50, 64, 64)]
    assert (np.array(windows) == 200).all()
