import json
import shutil

import cv2
import numpy as np
import pytest
from msgspec.structs import replace

from edge_runtime import Inspector
from edge_runtime.engines.contract import WrongAnswersError
from edge_runtime.engines.gate import DeviceGate
from edge_runtime.engines.network import Network
from edge_runtime.engines.onnx_runtime import OnnxRuntime
from edge_runtime.roughness.gating import WindowExam
from support import command, results, save, steel

MIDDLES = {"N5": 0.28, "N6": 0.57, "N7": 1.13, "N8": 2.26}


@pytest.fixture(scope="module")
def grading(graded):
    return Inspector(graded / "bundle")


@pytest.mark.parametrize(("grade", "ra"), MIDDLES.items())
def test_a_new_surface_gets_its_grade_and_ra_however_it_is_turned_or_lit(grading, grade, ra):
    large = steel(ra, (160, 160))
    turned = [cv2.warpAffine(large, cv2.getRotationMatrix2D((80, 80), angle, 1), (160, 160)) for angle in (0, 20, 45)]
    frames = [each[32:128, 32:128] for each in turned]
    for frame in (*frames, cv2.convertScaleAbs(frames[0], alpha=0.85)):
        found = grading.inspect(frame).roughness
        assert (found.grade, found.ra_um) == (grade, pytest.approx(ra, rel=0.25))
        assert found.ra_interval_um[0] < found.ra_um < found.ra_interval_um[1]
    assert grading.inspect(np.rot90(frames[0])).roughness == grading.inspect(frames[0]).roughness


def test_a_rough_band_is_outvoted_but_reported(grading):
    frame = steel(0.28, (384, 480))
    frame[192:288] = steel(2.26, (96, 480))
    found = grading.inspect(frame).roughness
    assert (found.grade, found.windows, found.roughest.grade, found.roughest.box[1]) == ("N5", 20, "N8", 192)
    assert found.roughest.ra_um == pytest.approx(2.26, rel=0.3)


def test_a_frame_that_is_half_rough_is_not_graded_with_confidence(grading):
    found = grading.inspect(np.hstack([steel(0.28), steel(2.26)])).roughness
    assert (found.grade in ("N5", "N8"), found.confidence < 0.75, found.roughest.grade) == (True, True, "N8")


def defocused(frame):
    noise = np.random.default_rng(0).normal(0, 1.2, frame.shape)
    return (cv2.GaussianBlur(frame, (0, 0), 2.5) + noise).round().astype(np.uint8)


SPOILED = {
    "blurred": lambda frame: cv2.GaussianBlur(frame, (0, 0), 1.5),
    "less sharp": defocused,
    "overexposed": lambda frame: cv2.convertScaleAbs(frame, alpha=1.9),
    "underexposed": lambda frame: frame // 4,
    "resolution": lambda frame: cv2.resize(frame, (48, 48), interpolation=cv2.INTER_AREA),
    "magnification": lambda frame: cv2.resize(frame, (288, 288), interpolation=cv2.INTER_CUBIC),
    "it is less sharp": lambda frame: np.full_like(frame, 130),
    "50% of the frame": lambda frame: np.hstack([frame, defocused(frame)]),
}


@pytest.mark.parametrize("reason", SPOILED)
def test_a_spoiled_frame_gets_a_reason_and_no_grade(grading, reason):
    result = grading.inspect(SPOILED[reason](steel(2.26))).to_dict()
    assert (result["status"], list(result["roughness"])) == ("not_inspected", ["reason"])
    assert reason in result["reason"]


@pytest.mark.parametrize("ra", [1.13, 2.26])
def test_no_smear_or_slight_blur_gives_a_wrong_grade(grading, ra):
    for seed in range(3):
        frame = steel(ra, seed=seed)
        smeared = [cv2.blur(frame, size) for length in (3, 5, 9, 15) for size in ((length, 1), (1, length))]
        softened = [cv2.GaussianBlur(frame, (0, 0), sigma) for sigma in (0.6, 0.9, 1.2)]
        grades = {grading.inspect(each).roughness.grade for each in (*smeared, *softened)}
        assert grades == {None, grading.inspect(frame).roughness.grade}


def test_a_glint_is_left_out_and_named(grading):
    frame = steel(0.57, (288, 288))
    frame[120:170, 120:170] = 255
    found = grading.inspect(frame).roughness
    assert (found.grade, found.unsound) == ("N6", [(96, 96, 96, 96)])
    frame[96:192, 96:192] = 0
    assert "11% of the frame is underexposed" in grading.inspect(frame).reason


def test_a_surface_far_beyond_the_samples_gets_no_grade(grading):
    assert grading.inspect(steel(0.03)).roughness.grade is None
    harsher = cv2.convertScaleAbs(steel(3), alpha=2.2, beta=-160)
    assert grading.inspect(harsher).roughness.grade is None


def test_the_command_gives_a_grade_for_any_kind_of_file(graded, tmp_path):
    grey = steel(1.13)
    save(tmp_path / "a.png", grey)
    save(tmp_path / "b.bmp", cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR))
    save(tmp_path / "c.tif", grey.astype(np.uint16) * 257)
    done = command("edge-run", tmp_path, cwd=graded)
    first, *others = results(done)
    assert (done.returncode, first["status"], first["roughness"]["grade"], "top_k" in first) == (0, "ok", "N7", False)
    assert [each["roughness"] for each in others] == [first["roughness"]] * 2
    assert "MTFE-Net" in command("edge-run", "--check", cwd=graded).stdout


def test_edge_bench_scores_grades_and_says_when_they_are_optimistic(graded, tmp_path):
    rows = [f"{save(tmp_path / f'{name}.png', steel(ra)).name},{ra},new {name}" for name, ra in MIDDLES.items()]
    (tmp_path / "new.csv").write_text("\n".join(["path,ra,group", *rows[:3], "N8.png,0.3,mislabelled"]))
    figures = json.loads(command("edge-bench", "accuracy", tmp_path / "new.csv", "--json", cwd=graded).stdout)
    rough = figures["roughness"]
    assert (rough["accuracy"], rough["optimistic"], rough["ra"]["photos"]) == (0.75, None, 4)
    assert rough["grades"]["N5"]["answers"] == {"N5": 1, "N8": 1}
    assert rough["perturbations"]["blur_3"]["no_grade"] == 1
    shutil.copy(graded / "samples/0a.png", tmp_path)
    for table, why in (("path,ra\nN5.png,0.28", "without a group"), ("path,label\n0a.png,n5", "trained on")):
        (tmp_path / "new.csv").write_text(table)
        assert why in command("edge-bench", "accuracy", tmp_path / "new.csv", "--no-perturb", cwd=graded).stdout


FAULTS = {
    "constant": lambda run, inputs: run({name: np.ones_like(each) for name, each in inputs.items()}),
    "lost texture": lambda run, inputs: run({**inputs, "texture": inputs["texture"] * 0}),
    "not a number": lambda run, inputs: {name: each * np.nan for name, each in run(inputs).items()},
    "shifted ra": lambda run, inputs: run(inputs) | {"scores": run(inputs)["scores"] + np.float32([0, 0, 0, 0, 0.1])},
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_self_test_and_the_gate_each_refuse_a_broken_engine(grading, fault, monkeypatch):
    class Broken(OnnxRuntime):
        describe = classmethod(lambda _: fault)

        def run(self, inputs):
            return FAULTS[fault](super().run, inputs)

    bundle, model = grading.bundle, grading.grader.network.model
    with pytest.raises(WrongAnswersError, match="self-test"):
        Network(bundle, model, model.variants[0], Broken).load(0)
    monkeypatch.setattr("edge_runtime.engines.probes.Probes.error", lambda *_: 0.0)
    gate = DeviceGate(bundle, WindowExam(bundle, bundle.manifest.roughness))
    variant = replace(model.variants[0], precision="fp16")
    gate(Network(bundle, model, variant, OnnxRuntime))
    with pytest.raises(WrongAnswersError):
        gate(Network(bundle, model, variant, Broken))
