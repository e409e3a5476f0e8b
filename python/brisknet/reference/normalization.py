"""Layers that bring values to mean 0 and variance 1, and then apply a learned gain and bias."""

from dataclasses import dataclass

import numpy as np

from .activations import Array
from .layers import Layer, Mode, all_but_last


def _normalize(x: Array, axes: tuple[int, ...], epsilon: float) -> tuple[Array, Array]:
    """Return x at mean 0 and variance 1 over `axes`, and the deviation it was divided by."""
    deviation = np.sqrt(x.var(axis=axes, keepdims=True) + epsilon)
    return (x - x.mean(axis=axes, keepdims=True)) / deviation, deviation


def _through_statistics(d_unit: Array, unit: Array, axes: tuple[int, ...]) -> Array:
    """Moving one x also moves the mean and the variance, which undoes this much of `d_unit`."""
    through_mean = d_unit.mean(axis=axes, keepdims=True)
    through_variance = unit * np.mean(d_unit * unit, axis=axes, keepdims=True)
    return np.asarray(through_mean + through_variance)


@dataclass
class LayerNorm(Layer, twin_of="layer_norm"):
    """Z = gain * (x - mean) / sqrt(variance + epsilon) + bias, over the last axis."""

    gain: Array
    bias: Array
    epsilon: float = 1e-5

    @property
    def weights(self) -> list[Array]:
        return [self.gain, self.bias]

    def forward(self, x: Array, mode: Mode) -> Array:
        unit, _ = _normalize(x, (-1,), self.epsilon)
        return self.gain * unit + self.bias

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        unit, deviation = _normalize(x, (-1,), self.epsilon)
        d_unit = delta * self.gain
        d_x = (d_unit - _through_statistics(d_unit, unit, (-1,))) / deviation
        return d_x, [np.sum(delta * unit, axis=all_but_last(x)), delta.sum(axis=all_but_last(x))]


@dataclass
class BatchNorm(Layer, twin_of="batch_norm"):
    """As LayerNorm, but each channel is normalised over the batch.

    The running `mean` and `variance` stand in for the batch's outside training, and when the layer
    is frozen. A batch of one value per channel is blended into them, and normalised with those.
    """

    gain: Array
    bias: Array
    mean: Array
    variance: Array
    momentum: float = 0.1
    epsilon: float = 1e-5

    statistics = 2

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
        if mode.training and self.trainable:
            share = 1 if x.size > len(self.gain) else self._share()
            d_unit = d_unit - share * _through_statistics(d_unit, unit, axes)
        d_statistics = [np.zeros_like(self.mean), np.zeros_like(self.variance)]
        return d_unit / deviation, [np.sum(delta * unit, axes), delta.sum(axes), *d_statistics]

    def observe(self, x: Array) -> None:
        if self.trainable:
            self.mean[:], self.variance[:] = self._blended(x)

    def _share(self) -> Array:
        """The batch's share. Statistics of 0 and 1 were never measured, so it replaces them."""
        unmeasured = (self.mean == 0) & (self.variance == 1)
        return np.where(unmeasured & (self.momentum > 0), 1.0, self.momentum)

    def _blended(self, x: Array) -> tuple[Array, Array]:
        """Return the running mean and variance with this batch taken in."""
        share, mean = self._share(), x.mean(axis=all_but_last(x))
        if x.size > len(self.gain):
            variance = x.var(axis=all_but_last(x), ddof=1)
        else:  # one value has no variance, so its distance from the running mean stands in
            variance = (1 - share) * (mean - self.mean) ** 2
        kept = 1 - share
        return kept * self.mean + share * mean, kept * self.variance + share * variance

    def _normalize(self, x: Array, mode: Mode) -> tuple[Array, Array]:
        follows_batch = mode.training and self.trainable
        if follows_batch and x.size > len(self.gain):
            return _normalize(x, all_but_last(x), self.epsilon)
        mean, variance = self._blended(x) if follows_batch else (self.mean, self.variance)
        deviation = np.sqrt(variance + self.epsilon)
        return (x - mean) / deviation, deviation
