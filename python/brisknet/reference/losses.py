"""Losses: each takes the last layer's Z, the targets and the last activation g, and returns
every row's loss and its slope along Z.

Give a loss its parameter with `functools.partial`, as in `partial(huber, delta=2.0)`.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .activations import Activation, Array, exp, log_softmax, sigmoid, softplus

Loss: TypeAlias = Callable[[Array, Array, Activation], tuple[Array, Array]]


def as_targets(y: ArrayLike, outputs: Array) -> Array:
    """Give `y` the shape of `outputs`. Against several outputs, a 1-D `y` holds class indices."""
    targets = np.asarray(y, dtype=float)
    if targets.ndim == 1 and outputs.shape[1] > 1:
        return np.where(targets[:, None] == np.arange(outputs.shape[1]), 1.0, 0.0)
    return targets.reshape(outputs.shape)


def _mean_over_outputs(value: Array, d_a: Array, z: Array, g: Activation) -> tuple[Array, Array]:
    return value.mean(axis=1), g.backward(z, d_a / z.shape[1])


def mse(z: Array, y: Array, g: Activation) -> tuple[Array, Array]:
    error = g.forward(z) - y
    return _mean_over_outputs(error**2, 2 * error, z, g)


def mae(z: Array, y: Array, g: Activation) -> tuple[Array, Array]:
    error = g.forward(z) - y
    return _mean_over_outputs(np.abs(error), np.sign(error), z, g)


def huber(z: Array, y: Array, g: Activation, delta: float = 1.0) -> tuple[Array, Array]:
    """Half the squared error up to `delta`, and a straight line beyond it."""
    error = g.forward(z) - y
    slope = np.clip(error, -delta, delta)
    return _mean_over_outputs(slope * (error - slope / 2), slope, z, g)


def quantile(z: Array, y: Array, g: Activation, q: ArrayLike = 0.5) -> tuple[Array, Array]:
    """Too low costs q a unit and too high 1 - q, so the best output is the q-th quantile."""
    error = g.forward(z) - y
    slope = (error > 0) - np.asarray(q) * (error != 0)
    return _mean_over_outputs(slope * error, slope, z, g)


def poisson(z: Array, y: Array, g: Activation) -> tuple[Array, Array]:
    """Half the deviance, y * log(y / a) - y + a, of counts y that have the mean a."""
    a = g.forward(z)
    y_log_y = y * np.log(np.where(y > 0, y, 1))
    if g is exp:  # log(a) is z, even where a underflows
        return np.mean(y_log_y - y * z - y + a, axis=1), (a - y) / z.shape[1]
    return _mean_over_outputs(y_log_y - y * np.log(a) - y + a, 1 - y / a, z, g)


def cross_entropy(
    z: Array, y: Array, g: Activation, label_smoothing: float = 0.0
) -> tuple[Array, Array]:
    """-sum(y * log(a)) after a softmax. For targets that sum to 1, the slope is just a - y."""
    y = y * (1 - label_smoothing) + label_smoothing / z.shape[1]
    log_a = log_softmax(z)
    return -np.sum(y * log_a, axis=1), np.exp(log_a) * y.sum(axis=1, keepdims=True) - y


def binary_cross_entropy(
    z: Array, y: Array, g: Activation, label_smoothing: float = 0.0
) -> tuple[Array, Array]:
    """-sum(y * log(a) + (1 - y) * log(1 - a)) after a sigmoid. Again the slope is a - y."""
    y = y * (1 - label_smoothing) + label_smoothing / 2
    value = y * softplus.forward(-z) + (1 - y) * softplus.forward(z)
    return value.sum(axis=1), sigmoid.forward(z) - y


def custom(function: Callable[[Array, Array], tuple[float, Array]]) -> Loss:
    """Adapt a function of (outputs, targets) that returns a batch's mean loss and its gradient."""

    def loss(z: Array, y: Array, g: Activation) -> tuple[Array, Array]:
        value, d_a = function(g.forward(z), y)
        return np.full(len(z), value), g.backward(z, d_a * len(z))

    return loss


LOSSES: dict[str, Callable[..., tuple[Array, Array]]] = {
    "mse": mse,
    "mae": mae,
    "huber": huber,
    "quantile": quantile,
    "poisson": poisson,
    "cross_entropy": cross_entropy,
    "binary_cross_entropy": binary_cross_entropy,
}
