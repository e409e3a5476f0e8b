"""Layers: what happens between one activation and the next.

`forward(x)` gives Z. `backward(x, delta)` takes δ = dL/dZ, and returns dL/dx and the gradient of
each of the layer's weights. Neither keeps anything, so each can be read on its own.

A class names the engine's operations that it is the twin of, and `TWINS` finds it by those names.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .activations import Activation, Array, linear
from .randomness import dropout_mask, row_keys

TWINS: dict[str, type["Layer"]] = {}


class Mode(NamedTuple):
    """Whether a pass is a training step, and what decides a layer's random draws in it."""

    training: bool
    seed: int = 0
    step: int = 0
    call: int = 0
    first_row: int = 0  # where the rows stand in their batch
    weightless: Sequence[int] = ()  # the rows to which every loss gives the weight 0

    def keys(self, rows: int) -> list[int]:
        return row_keys(self.seed, self.step, self.call, self.first_row + rows)[self.first_row :]


def all_but_last(x: Array) -> tuple[int, ...]:
    return tuple(range(x.ndim - 1))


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
    statistics: ClassVar[int] = 0  # how many of its weights, at the end, follow no gradient

    def __init_subclass__(cls, twin_of: str = "") -> None:
        """`twin_of` lists the names of operations, with spaces between them."""
        TWINS.update(dict.fromkeys(twin_of.split(), cls))

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Build the twin from a library layer's arguments and arrays, which come by name."""
        return cls(**{f.name: settings[f.name] for f in fields(cls) if f.name in settings})

    @property
    def weights(self) -> list[Array]:
        """The layer's own arrays, which training changes in place."""
        return []

    @property
    def learned(self) -> int:
        """How many of its weights follow gradients."""
        return len(self.weights) - self.statistics

    def forward(self, x: Array, mode: Mode) -> Array:
        return x

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        return delta, []

    def observe(self, x: Array) -> None:
        """Update any running statistics from the input of a training step."""

    def is_matrix(self, index: int) -> bool:
        """Whether l2 covers `weights[index]`."""
        return self.has_matrix and index == 0

    def is_bias(self, index: int) -> bool:
        return index == 1

    def rate_factor_of(self, index: int) -> float:
        """Return what multiplies the learning rate of `weights[index]`."""
        if self.is_bias(index) and self.bias_rate_factor is not None:
            return self.bias_rate_factor
        return self.rate_factor


TWINS["activation"] = Layer


@dataclass
class OneMatrix(Layer):
    """A layer whose only array is W."""

    W: Array

    has_matrix = True

    @property
    def weights(self) -> list[Array]:
        return [self.W]


@dataclass
class Product(Layer):
    """A layer that multiplies by W, and then adds b unless that is None."""

    W: Array
    b: Array | None

    has_matrix = True

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        return super().from_settings({"b": None, **settings})

    @property
    def weights(self) -> list[Array]:
        return [self.W] if self.b is None else [self.W, self.b]

    def add_bias(self, product: Array) -> Array:
        return product if self.b is None else product + self.b

    def with_bias_gradient(self, d_W: Array, delta: Array) -> list[Array]:
        return [d_W] if self.b is None else [d_W, delta.sum(axis=all_but_last(delta))]


class Dense(Product, twin_of="dense"):
    """Z = x @ W + b on the last axis, with W of shape (inputs, units)."""

    def forward(self, x: Array, mode: Mode) -> Array:
        return self.add_bias(x @ self.W)

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        inputs, units = self.W.shape
        d_W = x.reshape(-1, inputs).T @ delta.reshape(-1, units)
        return delta @ self.W.T, self.with_bias_gradient(d_W, delta)


@dataclass
class PReLU(Layer, twin_of="prelu"):
    """Z = x where that is above zero, and slope * x elsewhere, with a slope for each channel."""

    slope: Array

    @property
    def weights(self) -> list[Array]:
        return [self.slope]

    def forward(self, x: Array, mode: Mode) -> Array:
        return np.where(x > 0, x, x * self.slope)

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        d_slope = np.sum(delta * np.minimum(x, 0), axis=all_but_last(x))
        return np.where(x > 0, delta, delta * self.slope), [d_slope]


class Flatten(Layer, twin_of="flatten"):
    """Make each example one row of values."""

    def forward(self, x: Array, mode: Mode) -> Array:
        return x.reshape(len(x), -1)

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        return delta.reshape(x.shape), []


@dataclass
class Reshape(Flatten, twin_of="reshape"):
    """Give each example another shape, in which one axis may be -1."""

    shape: Sequence[int]

    def forward(self, x: Array, mode: Mode) -> Array:
        return x.reshape(len(x), *self.shape)


@dataclass
class Rescale(Layer, twin_of="rescale"):
    """Z = x * scale + offset, with fixed numbers."""

    scale: float
    offset: float = 0.0

    def forward(self, x: Array, mode: Mode) -> Array:
        return x * self.scale + self.offset

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        return delta * self.scale, []


@dataclass
class Standardize(Layer, twin_of="standardize"):
    """Z = (x - mean) / deviation, with statistics that training leaves alone."""

    mean: Array
    deviation: Array

    statistics = 2

    @property
    def weights(self) -> list[Array]:
        return [self.mean, self.deviation]

    def forward(self, x: Array, mode: Mode) -> Array:
        return (x - self.mean) / self.deviation

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        return delta / self.deviation, [np.zeros_like(weights) for weights in self.weights]


class TargetScale(Standardize, twin_of="target_scale"):
    """Z = x * deviation + mean for each value, which takes an output to its targets' units."""

    def forward(self, x: Array, mode: Mode) -> Array:
        return x * self.deviation.reshape(x.shape[1:]) + self.mean.reshape(x.shape[1:])

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        d_x = delta * self.deviation.reshape(x.shape[1:])
        return d_x, [np.zeros_like(weights) for weights in self.weights]

    def standardize(self, y: Array) -> Array:
        """Take targets the other way, to the units of x."""
        return (y.reshape(len(y), -1) - self.mean) / self.deviation


@dataclass
class Dropout(Layer, twin_of="dropout"):
    """In training, zero a share `rate` of the values, and scale the rest to keep the mean."""

    rate: float

    def forward(self, x: Array, mode: Mode) -> Array:
        if not mode.training:
            return x
        kept = dropout_mask(mode.keys(len(x)), x[0].size, self.rate).reshape(x.shape)
        return x * kept / (1 - self.rate)

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        return self.forward(delta, mode), []
