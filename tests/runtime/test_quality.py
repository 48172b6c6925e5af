from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from edge_runtime import Inspector
from edge_runtime.canvas import Canvas
from edge_runtime.quality import Quality
from support import piece, save, write_gallery

SPOILED = {
    "black": lambda frame: frame // 20,
    "saturated": lambda frame: cv2.convertScaleAbs(frame, alpha=6),
    "blurred": lambda frame: cv2.GaussianBlur(frame, (0, 0), 5),
}


@pytest.mark.parametrize("fault", SPOILED)
def test_a_spoiled_frame_is_not_inspected(inspector, fault):
    result = inspector.inspect(SPOILED[fault](piece("gravel", 13)))
    assert (result.status, result.top_k, fault in result.reason) == ("not_inspected", [], True)


def test_one_photo_with_the_lens_cap_on_does_not_excuse_black_frames():
    black, dim = (Canvas.of(piece("gravel", 0) // divisor, [(128, 128)]) for divisor in (100, 2))
    photos = [
        SimpleNamespace(label="oak", exposure=level, sharpness=level / 4, size=dim.size, layout=dim.layout)
        for level in (1, 110, 120, 130, 140)
    ]
    assert "black" in Quality(photos).fault(black, "oak")
    assert Quality(photos).fault(dim, "oak") is None


def test_dark_bright_and_smooth_materials_still_work(export, tmp_path):
    def plain(level, seed):
        return np.random.default_rng(seed).normal(level, 0.7, (128, 128)).round().clip(0, 255).astype(np.uint8)

    materials = {"rubber": 6, "paper": 250}
    write_gallery(tmp_path / "photos", gravel=5)
    for label, level in materials.items():
        for number in range(5):
            save(tmp_path / f"photos/{label}/{number}.png", plain(level, number))
    export(tmp_path / "photos", tmp_path / "bundle")
    inspector = Inspector(tmp_path / "bundle")
    for label, level in materials.items():
        result = inspector.inspect(plain(level, 9))
        assert (result.status, result.top_k[0].label) == ("ok", label)
    assert [inspector.inspect(np.full((128, 128), level, np.uint8)).status for level in (0, 255)] == [
        "not_inspected"
    ] * 2
