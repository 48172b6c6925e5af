import json

import pytest
from skimage import data

from support import LABELS, command, piece, save


def test_latency_gives_every_figure(demo):
    done = command("edge-bench", "latency", "--frames", 7, "--json", cwd=demo)
    figures = json.loads(done.stdout)
    assert (done.returncode, figures["frames"]) == (0, 7)
    assert list(figures["stages_ms"]) == ["read", "resize", "embed", "recognise"]
    assert figures["fps"] == pytest.approx(1000 / figures["mean_ms"])
    assert all(figures[name] for name in ("p50_ms", "p95_ms", "p99_ms", "startup_s", "peak_memory_mb", "processor"))


def test_latency_ends_when_no_image_can_be_read(demo, tmp_path):
    (tmp_path / "a.png").touch()
    done = command("edge-bench", "latency", tmp_path, cwd=demo)
    assert done.returncode == 2
    assert "a.png is empty" in done.stderr


def test_accuracy_counts_a_wrong_label_and_keeps_foreign_classes_apart(demo, tmp_path):
    for label in LABELS:
        for number in (12, 13, 14):
            save(tmp_path / label / f"{number}.png", piece(label, number))
    save(tmp_path / "brick/wrong.png", piece("grass", 15))
    save(tmp_path / "print/1.png", data.text())
    figures = json.loads(command("edge-bench", "accuracy", tmp_path, "--json", cwd=demo).stdout)
    assert (figures["photos"], figures["top1"], figures["top5"], figures["in_gallery"]) == (10, 0.9, 1, 0)
    assert figures["macro"] == pytest.approx((3 / 4 + 2) / 3)
    assert figures["classes"]["brick"]["answers"] == {"brick": 3, "grass": 1}
    assert figures["foreign"] == {"labels": ["print"], "photos": 1, "unknown_rate": 1}
    assert len(figures["perturbations"]) == 5
    assert figures["perturbations"]["brightness_0.7"]["top1"] == 0.9


def test_accuracy_warns_of_gallery_photos(demo):
    done = command("edge-bench", "accuracy", "photos/brick", "--no-perturb", cwd=demo)
    assert "12 photo(s), or their parts, are in the gallery" in done.stderr
    assert "McNemar" in done.stdout
