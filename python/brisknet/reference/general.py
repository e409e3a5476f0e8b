"""Layers without weights from which imported models build what has no layer of its own."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .activations import (
    Activation,
    Array,
    _normal_density,
    _normal_distribution,
    elementwise,
    log_softmax,
)
from .combining import Join, _aligned, _collected
from .layers import Layer, Mode


def _log_softmax_backward(x: Array, delta: Array) -> Array:
    return np.asarray(delta - np.exp(log_softmax(x)) * delta.sum(axis=-1, keepdims=True))


FUNCTIONS = {
    "abs": elementwise(np.abs, np.sign),
    "floor": elementwise(np.floor, np.zeros_like),
    "log": elementwise(np.log, np.reciprocal),
    "log_softmax": Activation(log_softmax, _log_softmax_backward),
    "normal_cdf": elementwise(_normal_distribution, _normal_density),
    "reciprocal": elementwise(np.reciprocal, lambda x: -1 / x**2),
    "round": elementwise(np.rint, np.zeros_like),
    "sin": elementwise(np.sin, np.cos),
    "sqrt": elementwise(np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "step": elementwise(lambda x: np.where(x > 0, 1.0, 0.0), np.zeros_like),
}


@dataclass
class Take(Layer, twin_of="take"):
    """Z[i, j, ...] = x.flat[a[i] + b[j] + ...] for the lists a, b, ... of `offsets`."""

    shape: Sequence[int]
    offsets: Sequence[Sequence[int]]

    @property
    def places(self) -> NDArray[np.int64]:
        sums = functools.reduce(np.add.outer, map(np.array, self.offsets))
        return np.asarray(sums, np.int64).reshape(self.shape)

    def forward(self, x: Array, mode: Mode) -> Array:
        return np.asarray(x.reshape(len(x), -1)[:, self.places])

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        d_x = np.zeros((len(x), x[0].size))
        for sums, row in zip(d_x, delta, strict=True):
            np.add.at(sums, self.places, row)  # a value that was taken twice collects both slopes
        return d_x.reshape(x.shape), []


class MatMul(Join, twin_of="mat_mul"):
    """Z = a @ b."""

    def join(self, inputs: list[Array]) -> Array:
        a, b = inputs
        return np.asarray(a @ b)

    def split(self, inputs: list[Array], delta: Array) -> list[Array]:
        a, b = inputs
        return [delta @ b.swapaxes(-1, -2), a.swapaxes(-1, -2) @ delta]


class Mask(Join, twin_of="mask"):
    """Z = a where b > 0, and 0 elsewhere."""

    def join(self, inputs: list[Array]) -> Array:
        a, b = _aligned(inputs)
        return np.where(b > 0, a, 0.0)

    def split(self, inputs: list[Array], delta: Array) -> list[Array]:
        _, b = _aligned(inputs)
        return _collected(inputs, [np.where(b > 0, delta, 0.0), np.zeros_like(delta)])


@dataclass
class Function(Layer, twin_of="function"):
    """Z = f(x), for one of `FUNCTIONS`."""

    function: str

    def forward(self, x: Array, mode: Mode) -> Array:
        return FUNCTIONS[self.function].forward(x)

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        return FUNCTIONS[self.function].backward(x, delta), []


@dataclass
class Clip(Layer, twin_of="clip"):
    """Z = min(max(x, low), high)."""

    low: float
    high: float

    def forward(self, x: Array, mode: Mode) -> Array:
        return np.clip(x, self.low, self.high)

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        return delta * ((x > self.low) & (x < self.high)), []
