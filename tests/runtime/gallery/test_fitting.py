"""Refitting and loading, on made-up vectors in real files."""

import hashlib
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from msgspec.structs import replace

from edge_calibration import splits
from edge_calibration.recogniser import Recogniser
from edge_galleries.arrays import pack, unit, unpack
from edge_galleries.cache import cache_folder
from edge_galleries.manifest import Cascade, Layout, StoredPhoto
from edge_galleries.settings import FusionSetting, Screening, Settings
from edge_galleries.writer import writing
from edge_runtime.embedding import EMBEDDER
from edge_runtime.gallery import first_stage, fitting, loading
from edge_runtime.gallery.accuracy import class_accuracy
from edge_runtime.gallery.effects import worse_classes
from edge_runtime.gallery.first_stage import SMALL
from edge_runtime.gallery.fitting import divide, fit_gallery, refit_gallery
from edge_runtime.gallery.loading import load_gallery, load_recogniser
from edge_runtime.gallery.vectors import stored_features

DIM, WINDOWS = 24, 38


@pytest.fixture
def writer(tmp_path, monkeypatch):
    monkeypatch.setenv("SURFACE_EDGE_CACHE", str(tmp_path / "cache"))
    with writing(tmp_path / "bundle") as writer:
        yield writer


def photos_of(writer, pattern, shots, *, noise=0.4, tint=0.0, view=None, **fields):
    """Photos with one `view` are near-duplicates."""
    centre, photos = unit(np.random.default_rng(pattern).standard_normal(DIM)), []
    for shot in range(shots) if isinstance(shots, int) else shots:
        random = np.random.default_rng([pattern, shot, 1])
        look = centre + noise * random.standard_normal(DIM) / DIM**0.5
        vectors = unit(look + 0.1 * random.standard_normal((1, 1 + WINDOWS, DIM)) / DIM**0.5).astype(np.float16)
        pixels = (random if view is None else np.random.default_rng(view)).integers(256, size=(32, 32), dtype=np.uint8)
        photo = StoredPhoto(
            *(hashlib.sha256(vectors).hexdigest(), f"{pattern}/{shot}", str(pattern), None, None, {}, (32, 32)),
            *(Layout(0, (32, 32)), 50.0, 120.0, tuple(random.normal((tint, 0, 5), 0.01).tolist())),
            copy=writer.put("photos", "png", cv2.imencode(".png", pixels)[1].tobytes()),
            vectors={EMBEDDER: writer.put("vectors", "npz", pack({"vectors": vectors}))},
        )
        photos.append(replace(photo, **fields))
    return photos


def classes_of(writer, count, shots, **options):
    return [photo for pattern in range(count) for photo in photos_of(writer, pattern, shots, **options)]


def exported(writer, photos, rate=0.02):
    return fit_gallery(writer, photos, divide(writer, photos), rate)[0]


def answers(writer, recognition, photos):
    """None for unknown."""
    given = load_recogniser(writer, recognition).recognise([stored_features(writer, photo) for photo in photos])
    return np.where(given.unknown, None, np.array(recognition.labels)[given.scores.argmax(axis=1)]).tolist()


def test_a_new_class_is_known_and_a_removed_one_is_not(writer):
    old, new, frames = classes_of(writer, 3, 12), photos_of(writer, 7, 10), photos_of(writer, 7, range(50, 70))
    before = exported(writer, old)
    added = refit_gallery(writer, old + new, before)
    assert (added.accuracy, added.lookalikes) == (dict.fromkeys("0127", 1.0), [])
    assert answers(writer, added.recognition, frames).count("7") >= 18
    removed = refit_gallery(writer, old, added.recognition).recognition
    assert answers(writer, before, frames) == answers(writer, removed, frames) == [None] * 20


def test_nothing_of_a_removed_photo_is_left(writer):
    photos = classes_of(writer, 3, 8, noise=2)
    before = exported(writer, photos)
    ends = [
        refit_gallery(writer, photos, refit_gallery(writer, photos + extra, before).recognition).recognition
        for extra in (photos_of(writer, 1, [50]), photos_of(writer, 8, [51], label="2", tint=1))
    ]
    assert ends[0] == ends[1]


def test_a_mislabelled_photo_is_pointed_out(writer):
    photos, wrong = classes_of(writer, 3, 10), photos_of(writer, 2, [50], label="0")
    refit = refit_gallery(writer, photos + wrong, exported(writer, photos))
    assert [(each.photo, each.looks_like) for each in refit.lookalikes] == [(wrong[0], "2")]
    assert refit.accuracy["0"] == pytest.approx(10 / 11)
    assert class_accuracy(writer, refit.recognition) == [True] * 30 + [False]


def test_a_new_photo_that_is_like_no_other_is_named(writer, caplog):
    photos, odd = classes_of(writer, 3, 10), photos_of(writer, 8, 1, label="0")
    grown = refit_gallery(writer, photos + odd, exported(writer, photos)).recognition
    assert "unlike all the others: 8/0." in caplog.text
    assert answers(writer, grown, photos_of(writer, 9, 5)) == [None] * 5
    caplog.clear()
    refit_gallery(writer, photos + odd + photos_of(writer, 1, [50]), grown)
    assert not caplog.text


def test_the_accuracy_and_the_check_of_publish_count_a_first_stage(writer, monkeypatch):
    def with_small(photo, look):
        return replace(photo, vectors={**photo.vectors, SMALL: writer.put("vectors", "npz", pack({"vector": look}))})

    # The small network puts six photos of the class 0 in the class 1, and is sure of everything.
    photos = classes_of(writer, 2, 20)
    photos = [with_small(photo, np.eye(2)[int(not 6 <= row < 20)]) for row, photo in enumerate(photos)]
    eager = Screening(1.0, Settings().confidence, -np.inf, np.inf, np.inf, 1.0)
    monkeypatch.setattr(first_stage, "choose_screening", lambda *given: (eager, given[-1]))
    before = replace(exported(writer, photos), cascade=Cascade(SMALL))
    refit = refit_gallery(writer, photos, before)
    assert refit.accuracy == {"0": 0.7, "1": 1}
    (fall,) = worse_classes(writer, *(SimpleNamespace(recognition=each) for each in (before, refit.recognition)))
    assert "'0' falls from 100% to 70%" in fall


def test_a_new_tint_of_a_known_pattern_brings_colour_in(writer):
    photos, tinted = classes_of(writer, 4, 10), photos_of(writer, 0, range(50, 60), label="red", tint=0.3)
    before = exported(writer, photos)
    assert before.settings.colour.weight == 0
    assert set(refit_gallery(writer, photos + tinted, before).accuracy.values()) == {1}


def test_a_gallery_grows_from_one_photo_and_shrinks_to_it(writer):
    photos = photos_of(writer, 0, 1)
    recognition = first = exported(writer, photos)
    for more in (photos_of(writer, 0, range(1, 9)), photos_of(writer, 1, 1), photos_of(writer, 1, range(1, 9))):
        photos += more
        refit = refit_gallery(writer, photos, recognition)
        recognition = refit.recognition
        assert [refit.accuracy.get(label) for label in "01"] == {9: [None] * 2, 10: [1, None], 18: [1, 1]}[len(photos)]
    assert recognition.settings.unknown_threshold != Settings().unknown_threshold
    assert recognition.settings.confidence != Settings().confidence
    assert refit_gallery(writer, photos[:1], recognition).recognition == first


def test_settings_are_chosen_again_once_small_edits_add_up(writer):
    photos, odd = classes_of(writer, 2, 6), FusionSetting("disagreement", (1, 0, 0))
    recognition = exported(writer, photos)
    recognition, kept = replace(recognition, settings=replace(recognition.settings, fusion=odd)), []
    for shot in range(10, 50, 4):
        photos += photos_of(writer, shot // 4 % 2, range(shot, shot + 4))
        recognition = refit_gallery(writer, photos, recognition).recognition
        kept.append(recognition.settings.fusion == odd)
    assert kept == [True] * 4 + [False] * 6


def test_an_unknown_rate_of_zero_is_kept(writer):
    photos = classes_of(writer, 3, 6)
    recognition = refit_gallery(writer, photos, exported(writer, photos[:12], 0)).recognition
    assert None not in answers(writer, recognition, photos_of(writer, 9, 5))


def test_groups_are_those_of_an_export_from_the_changed_classes_alone(writer, monkeypatch):
    old = [
        *photos_of(writer, 0, 4, view=1),
        *photos_of(writer, 1, 3, view=2),
        *photos_of(writer, 1, [8, 9], group="coil"),
        *photos_of(writer, 2, 3, view=3),
    ]
    photos = [*old, *photos_of(writer, 2, [8]), *photos_of(writer, 3, [8, 9], group="coil")]
    before, parts, read, stored = exported(writer, old), divide(writer, photos).parts, set(), fitting.Canvas.stored
    monkeypatch.setattr(fitting.Canvas, "stored", lambda store, photo: read.add(photo.label) or stored(store, photo))
    gallery = load_gallery(writer, refit_gallery(writer, photos, before).recognition)
    assert (gallery.groups.tolist(), np.flatnonzero(gallery.alike).tolist()) == (parts.groups.tolist(), [0])
    assert read == {"2"}


def test_a_version_that_stored_no_accuracy_is_measured(writer):
    recognition = exported(writer, classes_of(writer, 3, 10, noise=3))
    arrays = {name: each for name, each in unpack(writer.read(recognition.arrays)).items() if name != "right"}
    older = replace(recognition, arrays=writer.put("arrays", "npz", pack(arrays)))
    assert class_accuracy(writer, older) == class_accuracy(writer, recognition)
    assert set(class_accuracy(writer, older)) == {True, False}


def test_a_large_gallery_asks_about_a_sample_and_the_new_photos(writer, monkeypatch):
    monkeypatch.setattr(splits, "_MOST_QUERIES", 16)
    photos = classes_of(writer, 4, 12)
    refit = refit_gallery(writer, photos + photos_of(writer, 1, range(50, 54)), exported(writer, photos))
    right = class_accuracy(writer, refit.recognition)
    assert (right.count(True), right[-4:], set(refit.accuracy.values())) == (16, [True] * 4, {1})


@pytest.mark.parametrize("index", ["graph", "cells"])
def test_cached_indexes_answer_as_fresh_ones_and_damaged_ones_are_rebuilt(writer, index, caplog):
    recognition = exported(writer, classes_of(writer, 3, 6, noise=2))
    recognition = replace(recognition, settings=replace(recognition.settings, index=index))
    frames = [stored_features(writer, photo) for photo in photos_of(writer, 1, range(50, 55), noise=2)]
    expected = Recogniser.fit(load_gallery(writer, recognition), recognition.settings).recognise(frames).scores

    def builds():
        caplog.clear()
        with caplog.at_level("INFO", loading.log.name):
            np.testing.assert_allclose(load_recogniser(writer, recognition).recognise(frames).scores, expected, 1e-4)
        return "Building" in caplog.text

    assert (builds(), builds()) == (True, False)
    for path in list((cache_folder() / "search").iterdir()):
        data = path.read_bytes()
        path.write_bytes(data[:200] + bytes([data[200] ^ 1]) + data[201:])
        assert (builds(), builds()) == (True, False)


def test_old_versions_do_not_fill_the_cache(writer, monkeypatch):
    monkeypatch.setattr(loading, "_KEPT_BYTES", 0)
    for shots in range(1, 6):
        load_recogniser(writer, exported(writer, photos_of(writer, 0, shots)))
    assert len(list((cache_folder() / "search").iterdir())) == 24  # What three versions with a first stage take.
