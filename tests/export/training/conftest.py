import cv2
import numpy as np
import pytest
import timm
import torch
from torch import nn

from edge_export.embedder import Architecture, TorchEmbedder


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SURFACE_EDGE_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Stripes in three directions, under tints that say nothing of the class and mislead an untrained network."""
    folder, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    y, x = np.mgrid[:48, :64]
    for label, ramp in {"across": y, "down": x, "slanted": (x + y) * 0.7}.items():
        (folder / label).mkdir()
        for number in range(15):
            stripes = 45 * np.sin(ramp * random.uniform(0.5, 0.9) + random.uniform(0, 7))
            pixels = stripes[..., None] + random.uniform(95, 160, 3) + random.normal(0, 12, (48, 64, 1))
            cv2.imwrite(str(folder / label / f"{number}.png"), pixels.clip(0, 255).astype(np.uint8))
    return folder


@pytest.fixture
def untrained():
    def make(name="test_resnet"):
        torch.manual_seed(0)
        backbone = timm.create_model(name, num_classes=0).eval()
        return TorchEmbedder(name, backbone, nn.Identity(), (0.5,) * 3, (0.25,) * 3, architecture=Architecture(name))

    return make
