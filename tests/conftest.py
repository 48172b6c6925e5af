import logging
import os
import runpy

import pytest

from support import ROOT, SYNTHETIC, command


def pytest_configure(config):
    """Gives each parallel worker its own cores, because engines' threads spin while they wait for one another."""
    if hasattr(config, "workerinput") and hasattr(os, "sched_setaffinity"):
        number, count = int(config.workerinput["workerid"].removeprefix("gw")), config.workerinput["workercount"]
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[number::count] or cores)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keeps tests that share a slow fixture on one worker."""
    for item in items:
        shared = [name for name in ("demo", "graded") if name in item.fixturenames]
        item.add_marker(pytest.mark.xdist_group(shared[0] if shared else f"{item.path.parent.name}-{item.path.stem}"))


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SURFACE_EDGE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def library_logging():
    """A command that ran in this process has taken over our loggers, which would hide warnings from `caplog`."""
    for package in ("edge_galleries", "edge_calibration", "edge_runtime", "edge_export"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [], True
        logger.setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def demo(tmp_path_factory, shared_cache):
    """The README's demo, exported by the real command with every default. Tests must not change it."""
    folder = tmp_path_factory.mktemp("demo")
    runpy.run_path(ROOT / "examples/demo_photos.py")["write_demo"](folder)
    done = command("edge-export", "--gallery", "photos", cwd=folder)
    assert done.returncode == 0, done.stderr
    (folder / "summary.txt").write_text(done.stdout)
    return folder


@pytest.fixture(scope="session")
def graded(tmp_path_factory, shared_cache):
    """rough.pt and a bundle of it alone, made by the real commands from small synthetic photos of N5 to N8."""
    folder = tmp_path_factory.mktemp("graded")
    SYNTHETIC["write_samples"](folder / "samples", coupons=24, shape=(96, 96))
    for name, *arguments in (
        ("edge-train", "roughness", "samples/samples.csv", "--out", "rough.pt", "--epochs", 5),
        ("edge-export", "--roughness", "rough.pt"),
    ):
        done = command(name, *arguments, cwd=folder)
        assert done.returncode == 0, done.stderr
        (folder / f"{name}.txt").write_text(done.stdout)
    return folder


@pytest.fixture(scope="session")
def inspector(demo):
    from edge_runtime import Inspector

    return Inspector(demo / "bundle")


@pytest.fixture(scope="session")
def small_embedder():
    from edge_export.checkpoints import load_embedder

    return load_embedder("resnet18.a1_in1k")


@pytest.fixture(scope="session")
def export(small_embedder):
    """Exports quickly, with a small pretrained model at a low resolution and in FP32."""
    from dataclasses import replace

    from edge_export.export import export_bundle
    from edge_export.graphs import TorchSource

    source = TorchSource(replace(small_embedder, trained_side=128))
    return lambda photos, out, **options: export_bundle(source, photos, out, **{"precision": "fp32", **options})
