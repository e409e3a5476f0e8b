"""Losses: each takes an output's Z, the targets and its activation g, and returns
every row's loss and its slope along Z.

Give a loss its parameter with `functools.partial`, as in `partial(huber, delta=2.0)`. Where each
target has a weight of its own, those come as `w`, in the shape of Z.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .activations import Activation, Array, exp, linear, log_softmax, sigmoid, softplus

Loss: TypeAlias = Callable[..., tuple[Array, Array]]
Weight: TypeAlias = Array | float


def as_targets(y: ArrayLike, z: Array, loss: Loss) -> Array:
    """Give `y` the shape of `z`. One target for many outputs, of a row or of a step, is a
    classifier's class index; for any other loss, it serves each output."""
    targets, outputs = np.asarray(y, dtype=float).reshape(len(z), -1), z[0].size
    classifies = getattr(loss, "func", loss) in (cross_entropy, binary_cross_entropy)
    served = outputs // targets.shape[1]
    if classifies and served > 1:
        return np.where(targets[..., None] == np.arange(served), 1.0, 0.0).reshape(z.shape)
    return targets.repeat(served, axis=1).reshape(z.shape)


def as_weights(weights: ArrayLike, z: Array) -> Array:
    """Give weights the shape of `z`. One for a step or a pixel serves each of its channels."""
    flat = np.asarray(weights, dtype=float).reshape(len(z), -1)
    return flat.repeat(z[0].size // flat.shape[1], axis=1).reshape(z.shape)


def _sum_over_outputs(value: Array) -> Array:
    return np.asarray(value.reshape(len(value), -1).sum(axis=1))


def _mean_over_outputs(
    value: Array, d_a: Array, z: Array, g: Activation, w: Weight
) -> tuple[Array, Array]:
    return _sum_over_outputs(w * value) / z[0].size, g.backward(z, w * d_a / z[0].size)


def mse(z: Array, y: Array, g: Activation, *, w: Weight = 1.0) -> tuple[Array, Array]:
    error = g.forward(z) - y
    return _mean_over_outputs(error**2, 2 * error, z, g, w)


def mae(z: Array, y: Array, g: Activation, *, w: Weight = 1.0) -> tuple[Array, Array]:
    error = g.forward(z) - y
    return _mean_over_outputs(np.abs(error), np.sign(error), z, g, w)


def huber(
    z: Array, y: Array, g: Activation, delta: float = 1.0, *, w: Weight = 1.0
) -> tuple[Array, Array]:
    """Half the squared error up to `delta`, and a straight line beyond it."""
    error = g.forward(z) - y
    slope = np.clip(error, -delta, delta)
    return _mean_over_outputs(slope * (error - slope / 2), slope, z, g, w)


def quantile(
    z: Array, y: Array, g: Activation, q: ArrayLike = 0.5, *, w: Weight = 1.0
) -> tuple[Array, Array]:
    """Too low costs q a unit and too high 1 - q, so the best output is the q-th quantile."""
    error = g.forward(z) - y
    slope = (error > 0) - np.asarray(q) * (error != 0)
    return _mean_over_outputs(slope * error, slope, z, g, w)


def poisson(z: Array, y: Array, g: Activation, *, w: Weight = 1.0) -> tuple[Array, Array]:
    """Half the deviance, y * log(y / a) - y + a, of counts y that have the mean a."""
    a = g.forward(z)
    y_log_y = y * np.log(np.where(y > 0, y, 1))
    if g is exp:  # log(a) is z, even where a underflows
        return _mean_over_outputs(y_log_y - y * z - y + a, a - y, z, linear, w)
    return _mean_over_outputs(y_log_y - y * np.log(a) - y + a, 1 - y / a, z, g, w)


def tweedie(
    z: Array, y: Array, g: Activation, power: float = 1.5, *, w: Weight = 1.0
) -> tuple[Array, Array]:
    """Half the deviance of amounts y that have the mean a = exp(z) and the variance a**power."""
    rising, falling = np.exp((2 - power) * z), y * np.exp((1 - power) * z)
    value = rising / (2 - power) + falling / (power - 1)
    least = y ** (2 - power) / ((2 - power) * (power - 1))
    return _mean_over_outputs(value - least, rising - falling, z, linear, w)


def cross_entropy(
    z: Array, y: Array, g: Activation, label_smoothing: float = 0.0, *, w: Weight = 1.0
) -> tuple[Array, Array]:
    """-sum(y * log(a)) where a is the softmax of z, whether g is that or z holds logits.

    For targets that sum to 1, the slope is just a - y. With a softmax at each step or pixel, a
    row's loss is their mean.
    """
    y = w * (y * (1 - label_smoothing) + label_smoothing / z.shape[-1])
    log_a, positions = log_softmax(z), z[0].size // z.shape[-1]
    slope = np.exp(log_a) * y.sum(axis=-1, keepdims=True) - y
    return -_sum_over_outputs(y * log_a) / positions, slope / positions


def binary_cross_entropy(
    z: Array, y: Array, g: Activation, label_smoothing: float = 0.0, *, w: Weight = 1.0
) -> tuple[Array, Array]:
    """-sum(y * log(a) + (1 - y) * log(1 - a)) where a is the sigmoid of z. The slope is a - y."""
    y = y * (1 - label_smoothing) + label_smoothing / 2
    value = y * softplus.forward(-z) + (1 - y) * softplus.forward(z)
    return _sum_over_outputs(w * value), w * (sigmoid.forward(z) - y)


@dataclass
class Custom:
    """A user's loss. It takes a batch's outputs, its targets and, if rows are weighted,
    `sample_weight=`, and returns the loss of the whole batch and its slope along the outputs."""

    function: Callable[..., tuple[float, Array]]

    def of_batch(
        self, z: Array, y: ArrayLike, g: Activation, sample_weight: ArrayLike | None
    ) -> tuple[float, Array]:
        a, targets = g.forward(z), np.asarray(y, dtype=float)
        if targets.size == a.size:
            targets = targets.reshape(a.shape)
        elif targets.ndim == 1:  # such as class indices, which come as a column
            targets = targets[:, None]
        options = {} if sample_weight is None else {"sample_weight": np.asarray(sample_weight)}
        if np.ndim(options.get("sample_weight", 0)) > 1:
            options["sample_weight"] = weights = as_weights(options["sample_weight"], targets)
            targets = np.where(weights > 0, targets, 0)
        value, d_a = self.function(a, targets, **options)
        return value, g.backward(z, d_a.reshape(z.shape))


LOSSES: dict[str, Callable[..., tuple[Array, Array]]] = {
    "mse": mse,
    "mae": mae,
    "huber": huber,
    "quantile": quantile,
    "poisson": poisson,
    "tweedie": tweedie,
    "cross_entropy": cross_entropy,
    "binary_cross_entropy": binary_cross_entropy,
}
