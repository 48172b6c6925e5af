import time

import pytest


@pytest.fixture
def until():
    """Reads a feed up to the first frame with pixels, or without."""

    def read(feed, pixels=True):
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            frame = feed.read(0.1)
            if frame and (frame.pixels is not None) == pixels:
                return frame
        pytest.fail(f"No such frame came. The fault is: {feed.fault}")

    return read
