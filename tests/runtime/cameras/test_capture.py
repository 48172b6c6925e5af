import csv
import os
import pty
import re
import select
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_galleries.errors import InputError
from edge_runtime.gallery.capture_preview import measure
from edge_runtime.gallery.capture_store import PhotoStore
from edge_runtime.inputs.images import read_image
from edge_runtime.inputs.listing import list_photos
from edge_runtime.inputs.tables import read_table
from support import command

NOISE = np.random.default_rng(0).integers(0, 4096, (32, 32, 3), np.uint16)


def test_a_video_is_kept_losslessly_and_a_second_run_adds_to_it(tmp_path):
    frames = np.random.default_rng(0).integers(0, 255, (5, 32, 32, 3), np.uint8)
    writer = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"FFV1"), 25, (32, 32))
    for frame in frames:
        writer.write(frame)
    writer.release()
    for options in (["--every", 2, "--part", "p 1", "--ra", "32 µin"], ["--frames", 1]):
        done = command("edge-gallery", "capture", "out", "--camera", "a.avi", "--label", "oak", *options, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    photos = list_photos(tmp_path / "out/photos.csv")
    assert [(photo.label, photo.group) for photo in photos] == [("oak", "p 1")] * 3 + [("oak", None)]
    assert [row.cells["ra"] for row in read_table(tmp_path / "out/photos.csv", ["path"])] == ["0.8128"] * 3 + [""]
    assert np.array_equal([read_image(photo.path) for photo in photos], frames[[0, 2, 4, 0]])
    assert {photo.path for photo in list_photos(tmp_path / "out")} == {photo.path for photo in photos}


def test_photos_are_not_saved_into_the_folder_that_is_watched(tmp_path):
    done = command("edge-gallery", "capture", tmp_path / "photos", "--camera", tmp_path, "--label", "oak")
    assert done.returncode == 2
    assert "inside the folder that is watched" in done.stderr


def test_keys_on_a_terminal_take_16_bit_photos_with_the_line_s_settings(tmp_path):
    (tmp_path / "line.yaml").write_text(
        "cameras:\n  - {name: top, source: 'genicam:Fake_1', width: 96, height: 64, pixel_format: Mono16}\n"
        "region: [8, 8, 48, 48]\n"
    )
    ours, terminal = pty.openpty()
    arguments = ["capture", "out", "--label", "oak", "--camera", "top", "--config", "line.yaml", "--preview", "p.png"]
    streams, shown = dict.fromkeys(("stdin", "stdout", "stderr"), terminal), bytearray()

    def wait_for(text):
        while text not in shown:
            assert select.select([ours], [], [], 60)[0], shown[-2000:]
            shown.extend(os.read(ours, 65536))

    program, environment = Path(sys.executable).with_name("edge-gallery"), {**os.environ, "TERM": "xterm-256color"}
    with subprocess.Popen([program, *arguments], cwd=tmp_path, env=environment, **streams) as process:
        try:
            wait_for(b"Focus")
            assert not (tmp_path / "out").exists()
            os.write(ours, b"  q")
            wait_for(b"--bit-depth")
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert "▀".encode() in shown
    images = [read_image(photo.path) for photo in list_photos(tmp_path / "out/photos.csv")]
    assert [(image.shape, image.dtype) for image in images] == [((64, 96), np.uint16)] * 2
    assert read_image(tmp_path / "p.png").ndim == 3


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(
    st.sampled_from(["..", "CON", "photos.csv", "__MACOSX", "007", "1-2", "-x"])
    | st.text("=+@/\\.,;\"'%:é木a", min_size=1, max_size=6)
)
def test_any_label_stays_text_and_stays_in_its_folder(tmp_path_factory, label):
    folder = tmp_path_factory.mktemp("photos")
    store = PhotoStore(folder, label, label)
    paths = [store.add(NOISE), store.add(NOISE)]
    assert [(each.path, each.label, each.group) for each in list_photos(store.table)] == [
        (path, label, label) for path in paths
    ]
    assert len({photo.path for photo in list_photos(folder)}) == 2
    assert paths[0].resolve().parent.parent == folder
    assert np.array_equal(read_image(paths[0]), NOISE)
    for line in store.table.read_text().splitlines()[1:]:
        assert not any(re.match(r"[=+@-]|[\d-]+$", cell) for cell in next(csv.reader([line])))


def test_a_table_that_a_spreadsheet_saved_keeps_its_form(tmp_path):
    (tmp_path / "photos.csv").write_text("Label;Path;Notes;Ra (µin)\r\nOak;a.png;x;8", "utf-8-sig")
    path = PhotoStore(tmp_path, "ash", ra_um=0.8128).add(NOISE)
    cells = read_table(tmp_path / "photos.csv", ["path"])[1].cells
    assert list(cells.values()) == ["ash", f"ash/{path.name}", "", "32"]
    for label, part, cause in (("oak", None, "'Oak'"), ("ash", "1", "no column named group"), (" ", None, "empty")):
        with pytest.raises(InputError, match=cause):
            PhotoStore(tmp_path, label, part)


def test_focus_falls_with_blur_and_not_with_light():
    sharp = cv2.resize((NOISE >> 5).astype(np.uint8) + 60, (128, 128), interpolation=cv2.INTER_NEAREST)
    focus = [measure(cv2.GaussianBlur(sharp, (0, 0), sigma)).focus for sigma in (0.3, 1, 2, 4)]
    assert focus == sorted(focus, reverse=True)
    assert measure(sharp // 2).focus == pytest.approx(measure(sharp).focus, rel=0.02)
    assert [measure(view).advice[:4] for view in (sharp, sharp // 8, cv2.add(sharp, sharp))] == ["", "dark", "too "]
