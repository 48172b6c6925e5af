import pytest
import torch
from skimage import data

from edge_export.checkpoints import load_embedder
from edge_export.graphs import TorchSource
from edge_export.modules import Pooled
from edge_export.sources import load_source
from edge_export.tokens import merge_surplus


@pytest.fixture(scope="module")
def dino():
    return load_embedder()


@pytest.mark.parametrize(("rows", "columns", "tokens"), [(12, 16, 192), (14, 14, 192), (10, 18, 181), (9, 7, 64)])
@torch.no_grad()
def test_surplus_tokens_are_merged_and_every_vector_stays_in_its_place(dino, rows, columns, tokens):
    module, seen = Pooled(dino, (14 * rows, 14 * columns)), []
    image = torch.tensor(data.coffee()[None, : 14 * rows, : 14 * columns].copy())
    before = module(image)
    merge_surplus(module.backbone)
    module.backbone.blocks.register_forward_pre_hook(lambda _, given: seen.append(given[0].shape[1]))
    whole, windows, cells = (torch.cosine_similarity(*each, dim=-1) for each in zip(before, module(image), strict=True))
    assert seen == [tokens]
    assert whole.min() > 0.99
    assert windows.min() > 0.97
    assert cells[0, : rows - 1].mean() > 0.99


def test_only_the_default_embedder_is_changed_and_not_where_it_finds_defects(dino):
    default, named = load_source(), TorchSource(dino)
    assert default.fingerprint != named.fingerprint
    assert default.with_cells().fingerprint == named.with_cells().fingerprint
