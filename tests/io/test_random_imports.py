"""Random chains of moves and computations come out of `from_torch` as PyTorch computes them."""

import random

import numpy as np
import pytest

import brisknet as bk
from torch_models import F, Module, torch


def _constant(*shape):
    return torch.linspace(-1, 2, int(np.prod(shape))).sin().reshape(shape)


def _convolved(x, axis, other):
    if x.ndim not in (3, 4):
        return x
    kernels = _constant(3, x.shape[1], *[2] * (x.ndim - 2))
    return (F.conv1d if x.ndim == 3 else F.conv2d)(x, kernels, padding=1).tanh()


# Each takes a batch and two of its axes, which are not the rows.
STEPS = [
    _convolved,
    lambda x, axis, other: x.transpose(axis, other),
    lambda x, axis, other: x.flatten(min(axis, other), max(axis, other)),
    lambda x, axis, other: x.narrow(axis, x.shape[axis] // 2, (x.shape[axis] + 1) // 2),
    lambda x, axis, other: x.flip(axis),
    lambda x, axis, other: x.unsqueeze(axis),
    lambda x, axis, other: torch.cat([x, x.sigmoid()], axis),
    lambda x, axis, other: torch.cat([_constant(*x.shape[1:]).expand_as(x), x, x], axis),
    lambda x, axis, other: torch.stack([x.sin(), x], axis),
    lambda x, axis, other: x.softmax(axis) * 3,
    lambda x, axis, other: x - x.mean(axis, keepdim=True) / 2,
    lambda x, axis, other: x.amax(axis, keepdim=True) * x.sum(other, keepdim=True).tanh(),
    lambda x, axis, other: x * _constant(*x.shape[axis:]) + _constant(*x.shape[other:]),
    lambda x, axis, other: x + x.roll(1, axis).relu(),
    lambda x, axis, other: F.pad(x, (1, 0)),
    lambda x, axis, other: F.linear(x, _constant(3, x.shape[-1])).tanh(),
    lambda x, axis, other: (x @ x.mT).tanh() if x.ndim > 2 else x,
    lambda x, axis, other: x.transpose(0, axis).abs().transpose(0, axis),
]


@pytest.mark.parametrize("seed", range(150))
def test_a_random_chain(seed):
    def forward(module, x):
        draws = random.Random(seed)
        x = F.conv2d(x, _constant(3, 2, 1, 1))
        for step in draws.choices(STEPS, k=6):
            x = step(x, draws.randrange(1, x.ndim), draws.randrange(1, x.ndim))
        return x.flatten(1)

    x = torch.randn(5, 2, 3, 4, generator=torch.Generator().manual_seed(seed))
    found = bk.from_torch(Module(forward), (3, 4, 2)).predict(x.movedim(1, -1))
    np.testing.assert_allclose(found, forward(None, x), 1e-4, 1e-4, strict=True)
