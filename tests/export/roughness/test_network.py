import numpy as np
import pytest
import torch

from edge_export.roughness.mamba import Mamba, selective_scan
from edge_export.roughness.network import STATISTICS, Heads, Parts


def test_the_scan_equals_its_closed_form():
    random = np.random.default_rng(0)
    x, step, a = random.normal(size=(6, 3)), random.uniform(0.1, 1, (6, 3)), -random.uniform(0.5, 2, (3, 4))
    b, c = random.normal(size=(2, 6, 4))
    expected = [
        [
            sum(
                c[t] @ (np.exp(a[d] * step[s + 1 : t + 1, d].sum()) * b[s]) * step[s, d] * x[s, d] for s in range(t + 1)
            )
            for d in range(3)
        ]
        for t in range(6)
    ]
    found = selective_scan(*(torch.tensor(each) for each in (x[None], step[None], a, b[None], c[None])))
    assert found[0].numpy() == pytest.approx(np.array(expected))


def test_mamba_is_causal_and_remembers_beyond_its_convolution():
    torch.manual_seed(0)
    tokens = torch.randn(1, 6, 16, requires_grad=True)
    outputs = Mamba(16, 8)(tokens)[0].sum(dim=1)
    reach = [torch.autograd.grad(each, tokens, retain_graph=True)[0][0].abs().sum(dim=1) > 0 for each in outputs]
    assert torch.stack(reach).equal(torch.ones(6, 6).tril().bool())


def test_attention_and_the_scan_see_six_tokens_and_every_weight_learns():
    heads, seen = Heads(3, Parts()), []
    for part in (heads.texture.attention, heads.texture.mamba):
        part.register_forward_hook(lambda _, inputs, __: seen.append(inputs[0].shape))
    joined, outputs = heads(torch.randn(5, STATISTICS), torch.randn(5, 71))
    outputs.square().sum().backward()
    assert (seen, joined.shape, outputs.shape) == ([(5, 6, 128)] * 2, (5, 384), (5, 3, 4))
    assert all(weights.grad.abs().sum() > 0 for weights in heads.parameters())
