"""Dropout and augmentation. PyTorch takes the reference's random draws."""

import numpy as np

from brisknet import (
    Conv1D,
    Conv2D,
    Dense,
    Dropout,
    RandomFlip,
    RandomShift,
)
from parity.problem import (
    Case,
    images,
)
from parity.pytorch import F, torch
from parity.twins import layer_twin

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


TORCH = {"dropout": _dropout, "random_flip": _motion, "random_shift": _motion}
