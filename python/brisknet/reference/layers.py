"""Layers: what happens between one activation and the next.

`forward(x)` gives Z. `backward(x, delta)` takes δ = dL/dZ, and returns dL/dx and the gradient of
each of the layer's weights. Neither keeps anything, so each can be read on its own.
"""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from .activations import Activation, Array, linear
from .randomness import dropout_mask, row_keys


class Mode(NamedTuple):
    """Whether a pass is a training step, and what decides a layer's random draws in it."""

    training: bool
    seed: int = 0
    step: int = 0
    layer: int = 0

    def keys(self, rows: int) -> list[int]:
        return row_keys(self.seed, self.step, self.layer, rows)


@dataclass
class Layer:
    """The base of all layers. By itself it passes x on, to apply an activation and no more."""

    _: KW_ONLY
    activation: Activation = linear
    trainable: bool = True
    rate_factor: float = 1.0
    bias_rate_factor: float | None = None
    decay_factor: float = 1.0

    has_matrix: ClassVar[bool] = False  # the first of its weights is one that l2 covers
    learned: ClassVar[int] = 0  # how many of its weights follow gradients; the rest are statistics

    @property
    def weights(self) -> list[Array]:
        """The layer's own arrays, which training changes in place."""
        return []

    def forward(self, x: Array, mode: Mode) -> Array:
        return x

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        return delta, []

    def observe(self, x: Array) -> None:
        """Update any running statistics from the input of a training step."""

    def rate_factor_of(self, index: int) -> float:
        """Return what multiplies the learning rate of `weights[index]`. The bias comes second."""
        if index == 1 and self.bias_rate_factor is not None:
            return self.bias_rate_factor
        return self.rate_factor


@dataclass
class Dense(Layer):
    """Z = x @ W + b, with W of shape (inputs, units)."""

    W: Array
    b: Array

    has_matrix = True
    learned = 2

    @property
    def weights(self) -> list[Array]:
        return [self.W, self.b]

    def forward(self, x: Array, mode: Mode) -> Array:
        return x @ self.W + self.b

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        return delta @ self.W.T, [x.T @ delta, delta.sum(axis=0)]


class Flatten(Layer):
    """Make each example one row of values."""

    def forward(self, x: Array, mode: Mode) -> Array:
        return x.reshape(len(x), -1)

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        return delta.reshape(x.shape), []


@dataclass
class Rescale(Layer):
    """Z = x * scale + offset, with fixed numbers."""

    scale: float
    offset: float = 0.0

    def forward(self, x: Array, mode: Mode) -> Array:
        return x * self.scale + self.offset

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        return delta * self.scale, []


@dataclass
class Standardize(Layer):
    """Z = (x - mean) / deviation, with statistics that training leaves alone."""

    mean: Array
    deviation: Array

    @property
    def weights(self) -> list[Array]:
        return [self.mean, self.deviation]

    def forward(self, x: Array, mode: Mode) -> Array:
        return (x - self.mean) / self.deviation

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        return delta / self.deviation, [np.zeros_like(weights) for weights in self.weights]


@dataclass
class Dropout(Layer):
    """In training, zero a share `rate` of the values, and scale the rest to keep the mean."""

    rate: float

    def forward(self, x: Array, mode: Mode) -> Array:
        if not mode.training:
            return x
        kept = dropout_mask(mode.keys(len(x)), x[0].size, self.rate).reshape(x.shape)
        return x * kept / (1 - self.rate)

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        return self.forward(delta, mode), []


def all_but_last(x: Array) -> tuple[int, ...]:
    return tuple(range(x.ndim - 1))


def _normalize(x: Array, axes: tuple[int, ...], epsilon: float) -> tuple[Array, Array]:
    """Return x at mean 0 and variance 1 over `axes`, and the deviation it was divided by."""
    deviation = np.sqrt(x.var(axis=axes, keepdims=True) + epsilon)
    return (x - x.mean(axis=axes, keepdims=True)) / deviation, deviation


def _through_statistics(d_unit: Array, unit: Array, axes: tuple[int, ...]) -> Array:
    """Moving one x also moves the mean and the variance, which undoes these two parts of it."""
    through_mean = d_unit.mean(axis=axes, keepdims=True)
    through_variance = unit * np.mean(d_unit * unit, axis=axes, keepdims=True)
    return np.asarray(d_unit - through_mean - through_variance)


@dataclass
class LayerNorm(Layer):
    """Z = gain * (x - mean) / sqrt(variance + epsilon) + bias, over the last axis."""

    gain: Array
    bias: Array
    epsilon: float = 1e-5

    learned = 2

    @property
    def weights(self) -> list[Array]:
        return [self.gain, self.bias]

    def forward(self, x: Array, mode: Mode) -> Array:
        unit, _ = _normalize(x, (-1,), self.epsilon)
        return self.gain * unit + self.bias

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        unit, deviation = _normalize(x, (-1,), self.epsilon)
        d_x = _through_statistics(delta * self.gain, unit, (-1,)) / deviation
        return d_x, [np.sum(delta * unit, axis=all_but_last(x)), delta.sum(axis=all_but_last(x))]


@dataclass
class BatchNorm(Layer):
    """As LayerNorm, but each channel is normalised over the batch.

    The running `mean` and `variance` stand in for the batch's outside training, when the layer is
    frozen, and when the batch has only one value per channel.
    """

    gain: Array
    bias: Array
    mean: Array
    variance: Array
    momentum: float = 0.1
    epsilon: float = 1e-5

    learned = 2

    @property
    def weights(self) -> list[Array]:
        return [self.gain, self.bias, self.mean, self.variance]

    def forward(self, x: Array, mode: Mode) -> Array:
        unit, _ = self._normalize(x, mode)
        return self.gain * unit + self.bias

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        unit, deviation = self._normalize(x, mode)
        axes = all_but_last(x)
        d_unit = delta * self.gain
        if mode.training and self._follows_batch(x):
            d_unit = _through_statistics(d_unit, unit, axes)
        d_statistics = [np.zeros_like(self.mean), np.zeros_like(self.variance)]
        return d_unit / deviation, [np.sum(delta * unit, axes), delta.sum(axes), *d_statistics]

    def observe(self, x: Array) -> None:
        if self._follows_batch(x):
            self.mean += self.momentum * (x.mean(axis=all_but_last(x)) - self.mean)
            self.variance += self.momentum * (x.var(axis=all_but_last(x), ddof=1) - self.variance)

    def _follows_batch(self, x: Array) -> bool:
        return self.trainable and x.size > len(self.gain)

    def _normalize(self, x: Array, mode: Mode) -> tuple[Array, Array]:
        if mode.training and self._follows_batch(x):
            return _normalize(x, all_but_last(x), self.epsilon)
        deviation = np.sqrt(self.variance + self.epsilon)
        return (x - self.mean) / deviation, deviation
