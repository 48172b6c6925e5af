import hashlib

import numpy as np

from edge_export.training.photos import TrainingPhotos, read_photos
from edge_export.training.runs import open_run
from edge_runtime.gallery.intake import Intake
from edge_runtime.inputs.listing import list_photos


def test_an_epoch_gives_classes_equal_shares_and_spreads_them_over_photos():
    labels = np.repeat([0, 1, 2, 0], [2, 10, 48, 5])
    photos = TrainingPhotos(None, [], (), labels, np.arange(60), np.arange(60, 65))
    batches = photos.batches(8, np.random.default_rng(0))
    assert [len(batch) for batch in batches] == [8] * 4 + [7] * 4
    counts = np.bincount(np.concatenate(batches), minlength=65)
    assert counts[:12].tolist() == [10] * 2 + [2] * 10
    assert (counts[12:60].sum(), counts[12:60].max(), counts[60:].sum()) == (20, 1, 0)


def test_parts_stay_whole_and_the_val_and_test_splits_are_untouched(photos, tmp_path):
    rows, splits = ["path,label,group,split"], ["train"] * 12 + ["val", "val", "test"]
    for path in sorted(photos.glob("*/*.png")):
        label, number = path.parent.name, int(path.stem)
        rows.append(f"{path},{label},{label}{number // 2},{splits[number]}")
    (tmp_path / "photos.csv").write_text("\n".join([*rows, rows[1]]))
    with open_run(tmp_path / "model.pt", "embedder") as run:
        split = read_photos(run, Intake(list_photos(tmp_path / "photos.csv")), [(32, 40)], None)
        assert split.canvas(0).pixels.shape == (32, 40, 3)
    training, choosing = ([split.stored[row] for row in each] for each in (split.training, split.choosing))
    assert [photo.split for photo in training + choosing] == ["train"] * 36
    assert not {photo.group for photo in training} & {photo.group for photo in choosing}
    assert {photo.label for photo in choosing} == {"across", "down", "slanted"}
    assert split.trained_on == {hashlib.sha256((photos / photo.name).read_bytes()).hexdigest() for photo in training}
