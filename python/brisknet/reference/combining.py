"""Layers that join values or take a part of one."""

from dataclasses import dataclass

import numpy as np

from .activations import Array
from .layers import Layer, Mode


class Join(Layer):
    """A layer of several inputs and no weights. `join` and `split` are its two passes."""

    def join(self, inputs: list[Array]) -> Array:
        raise NotImplementedError

    def split(self, inputs: list[Array], delta: Array) -> list[Array]:
        """Take δ = dL/dZ, and return dL/dx for each input."""
        raise NotImplementedError


def _aligned(inputs: list[Array]) -> list[Array]:
    """Add axes of length 1 after the rows, so that NumPy broadcasts example with example."""
    axes = max(x.ndim for x in inputs)
    return [np.expand_dims(x, tuple(range(1, 1 + axes - x.ndim))) for x in inputs]


def _collected(inputs: list[Array], slopes: list[Array]) -> list[Array]:
    """A value that was repeated along an axis collects the slopes of all its copies."""
    collected = []
    for x, aligned, slope in zip(inputs, _aligned(inputs), slopes, strict=True):
        repeated = tuple(axis for axis, extent in enumerate(aligned.shape) if extent == 1)
        collected.append(slope.sum(axis=repeated).reshape(x.shape))
    return collected


class Add(Join, twin_of="add"):
    """Z = a + b."""

    def join(self, inputs: list[Array]) -> Array:
        a, b = _aligned(inputs)
        return a + b

    def split(self, inputs: list[Array], delta: Array) -> list[Array]:
        return _collected(inputs, [delta, delta])


class Subtract(Join, twin_of="subtract"):
    """Z = a - b."""

    def join(self, inputs: list[Array]) -> Array:
        a, b = _aligned(inputs)
        return a - b

    def split(self, inputs: list[Array], delta: Array) -> list[Array]:
        return _collected(inputs, [delta, -delta])


class Multiply(Join, twin_of="multiply"):
    """Z = a * b."""

    def join(self, inputs: list[Array]) -> Array:
        a, b = _aligned(inputs)
        return a * b

    def split(self, inputs: list[Array], delta: Array) -> list[Array]:
        a, b = _aligned(inputs)
        return _collected(inputs, [delta * b, delta * a])


class Concatenate(Join, twin_of="concatenate"):
    """The inputs side by side on the last axis."""

    def join(self, inputs: list[Array]) -> Array:
        return np.concatenate(inputs, axis=-1)

    def split(self, inputs: list[Array], delta: Array) -> list[Array]:
        ends = np.cumsum([x.shape[-1] for x in inputs])
        return np.split(delta, ends[:-1], axis=-1)


@dataclass
class ChannelSlice(Layer, twin_of="channel_slice"):
    """Z = x[..., start:stop]."""

    start: int
    stop: int

    def forward(self, x: Array, mode: Mode) -> Array:
        return x[..., self.start : self.stop]

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        d_x = np.zeros_like(x)
        d_x[..., self.start : self.stop] = delta
        return d_x, []
