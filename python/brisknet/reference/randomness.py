"""The random numbers of training, bit for bit those of the native code.

There is no generator with a state. Each draw is a hash of the seed and of where the draw is used
(which epoch, step, call of a layer and row), so it does not matter which thread makes it, or when.
"""

import numpy as np
from numpy.typing import NDArray

_SHUFFLE_STREAM, _LAYER_STREAM = 1, 2


def derive(key: int, index: int) -> int:
    """Return output number `index` of the SplitMix64 generator that is seeded with `key`."""
    x = (key + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def below(bits: int, n: int) -> int:
    """Turn 64 random bits into one of 0, ..., n - 1."""
    return bits * n >> 64


def fraction(bits: int) -> float:
    """Turn 64 random bits into a number between 0 and 1."""
    return ((bits >> 12) + 0.5) / 2**52


def shuffled(rows: int, seed: int, epoch: int) -> list[int]:
    """Return an epoch's order of the rows, by a Fisher-Yates shuffle."""
    key = derive(derive(seed, _SHUFFLE_STREAM), epoch)
    order = list(range(rows))
    for i in range(rows - 1, 0, -1):
        j = below(derive(key, i), i + 1)
        order[i], order[j] = order[j], order[i]
    return order


def row_keys(seed: int, step: int, call: int, rows: int) -> list[int]:
    """Return 64 random bits for each row of a batch, different in every step and call."""
    key = derive(derive(derive(seed, _LAYER_STREAM), step), call)
    return [derive(key, row) for row in range(rows)]


def dropout_mask(keys: list[int], values: int, rate: float) -> NDArray[np.bool_]:
    """Return which of each row's values are kept. The hash has 32 bits so that it vectorises."""
    starts = np.array([key % 2**32 for key in keys], dtype=np.uint32)
    x = starts[:, None] + np.arange(values, dtype=np.uint32) * np.uint32(0x9E3779B9)
    x = (x ^ x >> 16) * np.uint32(0x7FEB352D)
    x = (x ^ x >> 15) * np.uint32(0x846CA68B)
    return np.asarray(x ^ x >> 16 >= int(rate * 2**32))
