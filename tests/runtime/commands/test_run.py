import os
import pty
import subprocess
import sys
from pathlib import Path

import cv2
import pytest

from support import LABELS, command, piece, results, save


def test_the_default_bundle_and_a_folder_give_json_lines_in_order(demo):
    done = command("edge-run", "new-photos", "--top-k", 2, cwd=demo)
    lines = results(done)
    assert done.returncode == 0
    assert [line["source"] for line in lines] == sorted(str(p.relative_to(demo)) for p in demo.glob("new-photos/*"))
    assert [line["top_k"][0]["label"] for line in lines[:-1]] == [label for label in LABELS for _ in range(4)]
    assert lines[-1]["status"] == "unknown"
    assert set(lines[0]) == {"source", "status", "top_k", "confidence", "novelty", "bundle", "latency_ms"}
    assert len(lines[0]["top_k"]) == 2


def test_bad_images_do_not_stop_the_run(demo, tmp_path):
    whole = save(tmp_path / "c.JPG", piece("grass", 14)).read_bytes()
    (tmp_path / "a.jpg").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "b.png").touch()
    (tmp_path / "Thumbs.db").write_bytes(b"x")
    (tmp_path / "list.csv").write_text("\ufeffMy photos;\r\nPath;Label\r\n.\\c.JPG;x\r\n;\r\ngone.png;x\r\n")
    done = command("edge-run", "--bundle", demo / "bundle", tmp_path, tmp_path / "list.csv")
    lines = results(done)
    assert done.returncode == 1
    assert [line.get("top_k", [{}])[0].get("label") for line in lines] == [None, None, "grass", "grass", None]
    assert [line["status"] for line in lines].count("not_inspected") == 3
    assert "truncated" in lines[0]["reason"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "--camera"),
        (["--bundle", "nowhere", "new-photos"], "no bundle at nowhere"),
        (["nothing"], "nothing does not exist"),
        (["--engine", "steam", "new-photos"], "no engine 'steam'"),
        (["--camera", "summary.txt.avi"], "neither a camera's device number nor a video file"),
        (["--camera", "63"], "Cannot open camera 63"),
        (["--serve", "new-photos"], "but not both"),
        (["--recipe", "oak", "new-photos"], "needs --config"),
        (["--config", "line.yaml"], "line.yaml does not exist"),
        (["--explain", "--pictures", "summary.txt", "new-photos"], "summary.txt"),
    ],
)
def test_a_mistake_is_one_sentence_and_status_2(demo, arguments, cause):
    done = command("edge-run", *arguments, cwd=demo)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr.splitlines()[-1]


@pytest.fixture
def video(tmp_path):
    path = tmp_path / "line.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 25, (128, 128))
    for label in LABELS:
        for number in range(12, 16):
            writer.write(piece(label, number, (1, 1, 1)))
    writer.release()
    return path


def test_a_video_gives_a_result_for_every_frame(demo, video):
    done = command("edge-run", "--camera", video, cwd=demo)
    assert done.returncode == 0
    assert [(line["frame"], line["top_k"][0]["label"]) for line in results(done)] == [
        (n, LABELS[n // 4]) for n in range(12)
    ]
    assert len(results(command("edge-run", "--camera", video, "--frames", 5, cwd=demo))) == 5


def test_a_video_that_is_cut_short_says_so(demo, video):
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    done = command("edge-run", "--camera", video, cwd=demo)
    assert done.returncode == 1
    assert "cut short" in results(done)[-1]["reason"]


def test_a_terminal_gets_a_table_in_which_a_name_stays_text(demo, tmp_path):
    save(tmp_path / "\x1b[2J.png", piece("brick", 13))
    reader, terminal = pty.openpty()
    program = Path(sys.executable).with_name("edge-run")
    subprocess.run([program, "--bundle", demo / "bundle", "."], stdout=terminal, cwd=tmp_path, check=True)
    header, row = os.read(reader, 4096).decode().splitlines()
    assert header.split()[:3] == ["source", "status", "label"]
    assert row.split()[:3] == ["\\x1b[2J.png", "ok", "brick"]


def test_explain_writes_json_and_a_picture(demo, tmp_path):
    done = command("edge-run", "--bundle", demo / "bundle", "--explain", demo / "new-photos/grass-30.png", cwd=tmp_path)
    explanation = results(done)[0]["explain"]
    assert set(explanation["branches"]) == {"single_scale", "multi_scale", "global"}
    assert explanation["patches"][0]["label"] == "grass"
    assert cv2.imread(str(tmp_path / explanation["picture"])) is not None


def test_check_lists_every_engine_and_its_self_test(demo):
    done = command("edge-run", "--check", cwd=demo)
    assert done.returncode == 0
    assert all(f"Engine {name}: " in done.stdout for name in ("tensorrt", "cuda", "openvino", "onnxruntime"))
    assert "onnxruntime fp32 passed its self-test: cosine 1.00000" in done.stdout
