"""A Mamba block in plain torch. The library of that name needs CUDA, and does not export."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

_KERNEL = 4
_SHORTEST_STEP, _LONGEST_STEP = 0.01, 0.3


def selective_scan(x: Tensor, step: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """Equation 17 in discrete time: h = exp(step·A)·h + step·B·x, and y = C·h.

    `x` and `step` are (batch, tokens, channels), `a` is (channels, state), and `b` and `c` are (batch, tokens, state).
    The sequence is short and fixed, so the loop unrolls in an exported graph.
    """
    outputs, state = [], None
    for pushed, held, into, out in zip(*(each.unbind(1) for each in (x * step, step, b, c)), strict=True):
        fresh = pushed[..., None] * into[:, None]
        state = fresh if state is None else fresh + torch.exp(held[..., None] * a) * state
        outputs.append((state @ out[..., None])[..., 0])
    return torch.stack(outputs, dim=1)


class Mamba(nn.Module):
    """(batch, tokens, width) to the same. Each token chooses its own step, B and C: that is the selection."""

    def __init__(self, width: int, state: int) -> None:
        super().__init__()
        self.sizes = [math.ceil(width / 16), state, state]
        self.into = nn.Linear(width, 2 * width, bias=False)
        self.taps = nn.Parameter(torch.empty(_KERNEL, width).uniform_(-0.5, 0.5))
        self.select = nn.Linear(width, sum(self.sizes), bias=False)
        self.step = nn.Linear(self.sizes[0], width)
        self.log_decay = nn.Parameter(torch.arange(1.0, state + 1).log().repeat(width))
        self.skip = nn.Parameter(torch.ones(width))
        self.out = nn.Linear(width, width, bias=False)
        steps = torch.empty(width).uniform_(math.log(_SHORTEST_STEP), math.log(_LONGEST_STEP)).exp()
        self.step.bias.data = steps.expm1().log()  # The inverse of softplus.

    def forward(self, tokens: Tensor) -> Tensor:
        x, gate = self.into(tokens).chunk(2, dim=-1)
        padded, count = functional.pad(x, (0, 0, _KERNEL - 1, 0)), x.shape[1]
        x = functional.silu(torch.stack([padded[:, n : n + count] * self.taps[n] for n in range(_KERNEL)]).sum(dim=0))
        step, b, c = self.select(x).split(self.sizes, dim=-1)
        a = -self.log_decay.exp().view(x.shape[-1], -1)  # It is stored flat, so that weight decay passes it by.
        scanned = selective_scan(x, functional.softplus(self.step(step)), a, b, c)
        return self.out((scanned + self.skip * x) * functional.silu(gate))
