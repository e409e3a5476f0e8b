"""Dropout and augmentation. PyTorch takes the reference's random draws."""

import numpy as np

from brisknet import (
    Activation,
    ChannelDropout,
    Conv1D,
    Conv2D,
    Dense,
    Dropout,
    Mixup,
    RandomAffine,
    RandomErase,
    RandomFlip,
    RandomShift,
)
from parity.problem import (
    Case,
    images,
)
from parity.pytorch import F, torch
from parity.twins import layer_twin


def _mixed_branch(x):
    h = Dense(9, "tanh")(x)
    return {"mixed": Dense(2)(Activation("tanh")(Mixup(0.4)(h))), "plain": Dense(3, "softmax")(h)}


CASES = PATHS = {
    "dropout": Case(
        6, [Dropout(0.1), Dense(37, "relu"), Dropout(0.5), Dense(16), Dropout(0), Dense(2)]
    ),
    "dropout on images": images(
        (5, 6, 3), Dropout(0.2), Conv2D(5, 2), Dropout(0.3), Conv2D(16, 2), Dropout(0.4)
    ),
    "augmentation": images((6, 7, 3), RandomFlip(), RandomShift(2), Conv2D(4, 3)),
    "inner augmentation": images(
        (6, 7, 1),
        Conv2D(5, 2),
        RandomFlip(False, True),
        RandomShift((1, 7)),
        RandomFlip(True, True),
    ),
    "shifted signals": images((9, 2), RandomShift(2), Conv1D(5, 2), RandomShift(11)),
    "channel dropout": images((4, 5, 3), ChannelDropout(0.3), Conv2D(19, 2), ChannelDropout(0.5)),
    "erasing": images((6, 7, 1), RandomErase(), Conv2D(3, 2), RandomErase(1, 0.3, 1, 9)),
    "warps": images(
        (6, 7, 1),
        RandomAffine(20, 0.2, 1.5),
        Conv2D(3, 2),
        RandomAffine(180),
        Conv2D(5, 2),
        RandomAffine(scale=0.9, pixels=6),
    ),
    "mixup": images((4, 5, 2), Conv2D(3, 2), Mixup(1.0), rows=20, weighted=True),
    "mixup for one output": Case(4, _mixed_branch, rows=40),
    "mixup with one output weighted": Case(4, _mixed_branch, rows=40, weighted="mixed"),
}


def _noise(layer, x, mode, values):
    return torch.tensor(layer_twin(layer, {}).forward(values.reshape(x.shape), mode.draws))


def _dropout(layer, x, w, mode):
    if not mode.training:
        return x
    return x * (_noise(layer, x, mode, np.ones(x.numel())) != 0) / (1 - layer.rate)


def _motion(layer, x, w, mode):
    """Move the values' numbers, counted from 1, and then fetch by number."""
    return F.pad(x.flatten(), (1, 0))[_noise(layer, x, mode, np.arange(x.numel()) + 1)]


def _warp(layer, x, w, mode):
    if not mode.training:
        return x
    y, across = torch.tensor(layer_twin(layer, {}).sources(x, mode.draws))
    grid = torch.stack([(2 * across + 1) / x.shape[2], (2 * y + 1) / x.shape[1]], -1) - 1
    return F.grid_sample(x.movedim(-1, 1), grid, align_corners=False).movedim(1, -1)


def _mixup(layer, x, w, mode):
    twin = layer_twin(layer, {})
    return torch.lerp(x[twin.partners(len(x), mode.draws)], x, twin.own_share(mode.draws))


TORCH = {
    "channel_dropout": _dropout,
    "mixup": _mixup,
    "random_affine": _warp,
    "random_erase": _motion,
    "dropout": _dropout,
    "random_flip": _motion,
    "random_shift": _motion,
}
