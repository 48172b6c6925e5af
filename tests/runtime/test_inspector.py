import shutil
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data

from edge_runtime import InputError, Inspector
from support import LABELS, piece, save, scores


@pytest.mark.parametrize("label", LABELS)
def test_new_pieces_get_their_label(inspector, label):
    for number in range(12, 16):
        result = inspector.inspect(piece(label, number))
        assert result.top_k[0].label == label
        assert result.confidence > 0.7
        assert scores(result).sum() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("frame", [data.text(), data.coffee()[..., ::-1]])
def test_a_strange_surface_is_unknown_and_still_ranked(inspector, frame):
    result = inspector.inspect(frame)
    assert (result.status, len(result.top_k)) == ("unknown", 3)
    assert result.novelty > 1
    assert result.confidence < 0.5


def turned_with_exif(path, grey):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(grey)).save(path, exif=exif)


FORMS = {
    "rgb.BMP": lambda path, grey: Image.fromarray(grey).convert("RGB").save(path),
    "rgba.png": lambda path, grey: Image.fromarray(grey).convert("RGBA").save(path),
    "palette.png": lambda path, grey: Image.fromarray(grey).convert("P").save(path),
    "木目 é.webp": lambda path, grey: Image.fromarray(grey).save(path, lossless=True),
    "turned.png": turned_with_exif,
    **{
        f"{bits}-bit.tif": lambda path, grey, bits=bits: save(path, np.uint16(np.round(grey / 255 * (2**bits - 1))))
        for bits in (10, 12, 16)
    },
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_of_a_photo_gives_the_clean_answer(inspector, tmp_path, name):
    grey = piece("gravel", 13)[:100]
    FORMS[name](tmp_path / name, grey)
    (result,) = inspector.inspect_all(tmp_path / name)
    assert result.top_k == inspector.inspect(grey).top_k


@pytest.mark.parametrize("size", [(32, 32), (2000, 2000), (3000, 4500)])
def test_any_size_is_inspected(inspector, size):
    result = inspector.inspect(cv2.resize(piece("brick", 13), size[::-1], interpolation=cv2.INTER_AREA))
    assert result.top_k[0].label == "brick"


def test_a_line_scan_strip_is_tiled(inspector):
    result = inspector.inspect(data.grass()[384:])
    assert (result.status, result.top_k[0].label) == ("ok", "grass")


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (None, "None"),
        (np.zeros((64, 64), np.float32), "float32"),
        (np.zeros((4, 4), np.uint8), "too small"),
        ("no.png", "does not exist"),
    ],
)
def test_a_bad_frame_is_not_inspected(inspector, frame, cause):
    fields = inspector.inspect(frame).to_dict()
    assert fields["status"] == "not_inspected"
    assert cause in fields["reason"]
    assert "top_k" not in fields


def test_threads_may_share_an_inspector(inspector):
    frames = [piece(label, number) for label in LABELS for number in range(12, 16)]
    with ThreadPoolExecutor(4) as pool:
        together = [result.top_k for result in pool.map(inspector.inspect, frames)]
    assert together == [inspector.inspect(frame).top_k for frame in frames]


def test_an_explanation_adds_up_and_points_at_the_right_patch(demo, tmp_path):
    inspector = Inspector(demo / "bundle", precision="fp32", pictures=tmp_path / "why")
    result = inspector.inspect(demo / "photos/grass/grass-12.png")
    explanation = result.explain
    assert sum(branch.weight for branch in explanation.branches.values()) == pytest.approx(1)
    assert inspector.bundle.manifest.recognition.settings.colour.weight == 0  # A grey gallery.
    fused = sum(branch.weight * scores(branch) for branch in explanation.branches.values())
    assert fused == pytest.approx(scores(result), abs=1e-5)
    assert {patch.scale for patch in explanation.patches} == {224, 160, 96}
    for patch in explanation.patches:
        assert (patch.source, patch.source_box) == ("grass/grass-12.png", patch.box)
    assert cv2.imread(explanation.picture).std() > 20


def test_a_damaged_bundle_is_refused_by_name(demo, tmp_path):
    bundle = shutil.copytree(demo / "bundle", tmp_path / "bundle")
    victim = next((bundle / "vectors").iterdir())
    victim.write_bytes(victim.read_bytes()[:-1])
    with pytest.raises(InputError, match=f"damaged: vectors/{victim.name}"):
        Inspector(bundle)


def test_it_runs_where_no_cache_can_be_written(demo, inspector, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SURFACE_EDGE_CACHE", str(tmp_path / "file"))
    frame = piece("brick", 14)
    assert Inspector(demo / "bundle", engine="onnxruntime", precision="fp32").inspect(frame).top_k[0].label == "brick"


@pytest.mark.parametrize("label", LABELS)
def test_a_wide_frame_of_a_square_gallery_is_known(inspector, label):
    result = inspector.inspect(getattr(data, label)()[384:, :228])
    assert (result.status, result.top_k[0].label) == ("ok", label)
