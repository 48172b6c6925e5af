"""Deliberately broken engines, against the self-test, the gate and the automatic choice."""

import logging

import numpy as np
import pytest
from msgspec.structs import replace

from edge_galleries.bundle import Bundle
from edge_galleries.cache import forget
from edge_runtime import Inspector
from edge_runtime.engines import choice
from edge_runtime.engines.contract import EngineError, WrongAnswersError
from edge_runtime.engines.gate import GATES, DeviceGate
from edge_runtime.engines.network import Network
from edge_runtime.engines.onnx_runtime import OnnxRuntime
from edge_runtime.gallery.gating import GalleryExam
from support import piece


def coarse(outputs):
    """As INT8 with ranges that are far too wide."""
    return {name: np.round(value * 6) / 6 for name, value in outputs.items()}


FAULTS = {
    "constant": lambda run, image: run({"image": np.full_like(image, 128)}),
    "swapped channels": lambda run, image: run({"image": image[..., ::-1].copy()}),
    "bad int8": lambda run, image: coarse(run({"image": image})),
    "not a number": lambda run, image: {name: value * np.nan for name, value in run({"image": image}).items()},
}


def broken(fault):
    class Broken(OnnxRuntime):
        @classmethod
        def describe(cls):
            return fault

        def run(self, inputs):
            return FAULTS[fault](super().run, inputs["image"])

    return Broken


@pytest.mark.parametrize("tolerance", [1e-4, 0.12])
@pytest.mark.parametrize("fault", FAULTS)
def test_the_self_test_refuses_a_broken_engine(inspector, fault, tolerance):
    model = inspector.surfaces.network.model
    network = Network(inspector.bundle, model, replace(model.variants[0], tolerance=tolerance), broken(fault))
    with pytest.raises(WrongAnswersError, match="failed its self-test"):
        network.load(0)


@pytest.fixture(scope="module")
def tinted(export, tmp_path_factory):
    from support import LABELS, save

    folder = tmp_path_factory.mktemp("tinted")
    for label, tint in zip(LABELS, [(0.3, 0.6, 1.4), (0.3, 1.2, 0.8), (1.4, 0.8, 0.3)], strict=True):
        for number in range(6):
            save(folder / "photos" / label / f"{number}.png", piece(label, number, tint))
    export(folder / "photos", folder / "bundle")
    return Inspector(folder / "bundle")


def gate_for(bundle):
    return DeviceGate(bundle, GalleryExam.stored(bundle, bundle.manifest.recognition))


def ungated(inspector, engine, monkeypatch):
    """A variant that the device must gate, with the self-test out of the way."""
    monkeypatch.setattr("edge_runtime.engines.probes.Probes.error", lambda *_: 0.0)
    model = inspector.surfaces.network.model
    return Network(inspector.bundle, model, replace(model.variants[0], precision="fp16", drift=None), engine)


@pytest.mark.parametrize("fault", FAULTS)
def test_the_gate_refuses_a_broken_engine(tinted, fault, monkeypatch):
    with pytest.raises(WrongAnswersError):
        gate_for(tinted.bundle)(ungated(tinted, broken(fault), monkeypatch))


def test_each_gallery_gates_a_variant_for_itself(tinted, monkeypatch):
    judged, network = [], ungated(tinted, broken("constant"), monkeypatch)
    monkeypatch.setattr(DeviceGate, "_judge", lambda *_: judged.append(1))
    for version in ("one", "two", "one"):
        gate_for(Bundle(tinted.bundle.root, replace(tinted.bundle.manifest, id=version)))(network)
    assert len(judged) == 2


def test_an_engine_that_fails_on_a_frame_gives_no_answer(tinted, monkeypatch):
    inspector = Inspector(tinted.bundle.root, engine="onnxruntime")
    monkeypatch.setattr(
        inspector.surfaces.network,
        "run",
        lambda _, inputs: FAULTS["not a number"](inspector.surfaces.network.load(0).run, inputs["image"]),
    )
    assert inspector.inspect(piece("brick", 13)).status == "not_inspected"


def test_the_gate_passes_a_sound_engine_but_not_one_that_drifts_on_this_device(tinted, monkeypatch):
    forget(GATES)  # Or the verdicts on the same graphs in FP32 would stand.
    gate = gate_for(tinted.bundle)
    gate(ungated(tinted, OnnxRuntime, monkeypatch))
    network = ungated(tinted, broken("bad int8"), monkeypatch)
    network.variant = replace(network.variant, drift=0.01)
    with pytest.raises(WrongAnswersError, match="accuracy gate on this device"):
        gate(network)


def test_auto_passes_over_a_broken_engine_and_a_named_one_never_falls_back(tinted, monkeypatch, caplog):
    monkeypatch.setattr(
        choice,
        "ENGINES",
        {"openvino": type("B", (broken("constant"),), {"name": "openvino"}), "onnxruntime": OnnxRuntime},
    )
    assert Inspector(tinted.bundle.root).surfaces.network.engine is OnnxRuntime
    assert "Not used: openvino fp32 failed its self-test" in caplog.text
    with pytest.raises(EngineError, match="openvino fp32 failed its self-test"):
        Inspector(tinted.bundle.root, engine="openvino")


def test_a_named_engine_that_is_missing_says_how_to_mend_it(tinted):
    if choice.why_missing(choice.ENGINES["tensorrt"]) is None:
        pytest.skip("TensorRT works here.")
    with pytest.raises(EngineError, match=r"GPU|[Ii]nstall"):
        Inspector(tinted.bundle.root, engine="tensorrt")


def test_an_unused_gpu_is_said_loudly(tinted, monkeypatch, caplog):
    monkeypatch.setattr(choice, "ENGINES", {"onnxruntime": OnnxRuntime})
    monkeypatch.setattr(choice, "gpu_name", lambda: "Orin")
    Inspector(tinted.bundle.root)
    assert ("edge_runtime.engines.choice", logging.WARNING) in [record[:2] for record in caplog.record_tuples]
    assert "GPU (Orin) IS NOT USED" in caplog.text


def test_the_fastest_is_chosen_and_timed_only_once(inspector, monkeypatch, tmp_path):
    monkeypatch.setenv("SURFACE_EDGE_CACHE", str(tmp_path))
    monkeypatch.setattr(Network, "milliseconds", lambda self: 1 if str(self) == "onnxruntime fp32" else 2)
    assert str(choice.choose(inspector.bundle, inspector.surfaces.network.model)) == "onnxruntime fp32"
    monkeypatch.delattr(Network, "milliseconds")
    assert str(choice.choose(inspector.bundle, inspector.surfaces.network.model)) == "onnxruntime fp32"
