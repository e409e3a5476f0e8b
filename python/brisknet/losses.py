"""A loss is an object, a name for its defaults ("huber", "quantile", "tweedie") or one of these.

    "mse"      (a - y)**2, for the output a and the target y
    "mae"      |a - y|
    "poisson"  y * log(y / a) - y + a, which is half the deviance, after "exp" or "softplus"

The two cross-entropies sum over the outputs and average over the rows. The others average over
both.

A Python function `loss(outputs, targets) -> (mean value, gradient with respect to outputs)` is a
loss too. It is called once a batch; with weights, also with `sample_weight=`.
`targets` has the dtype of `outputs`, and a y of one axis always arrives as a column, (rows, 1).
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from brisknet._base import _checks
from brisknet._base._types import Array

__all__ = ["BinaryCrossEntropy", "CrossEntropy", "Huber", "Loss", "LossLike", "Quantile", "Tweedie"]


class Loss(_checks.Settings):
    """The base of the loss classes."""

    name: ClassVar[str]

    @property
    def parameters(self) -> tuple[float, ...]:
        """The loss's one setting, given once or for each output."""
        (value,) = vars(self).values()
        return value if isinstance(value, tuple) else (value,)


LossLike: TypeAlias = str | Loss | Callable[..., tuple[float, Array]]


class Huber(Loss):
    """With r = output - target: r**2 / 2 where |r| <= delta, else delta * (|r| - delta / 2).

    Args:
        delta: The error at which the square gives way to a straight line.
    """

    name = "huber"

    delta: float = 1.0

    def __post_init__(self) -> None:
        self._check("delta", _checks.real, above=0)


def _quantiles(what: str, value: Any) -> float | tuple[float, ...]:
    if np.ndim(value) == 0:
        return _checks.real(what, value, above=0, below=1)
    return tuple(_checks.real(what, q, above=0, below=1) for q in value)


class Quantile(Loss):
    """The pinball loss. With r = target - output: max(q * r, (q - 1) * r).

    Args:
        q: The quantile to predict, or one for each output. Then one column of targets serves all.
    """

    name = "quantile"

    q: float | Sequence[float] = 0.5

    def __post_init__(self) -> None:
        self._check("q", _quantiles)


class Tweedie(Loss):
    """Half the Tweedie deviance, for amounts that are often exactly zero, such as claims.

    With the output a of an "exp" layer and p = power:
    y**(2 - p) / ((1 - p) * (2 - p)) - y * a**(1 - p) / (1 - p) + a**(2 - p) / (2 - p).

    Args:
        power: The variance grows as the mean to this power, between 1 (Poisson) and 2 (gamma).
    """

    name = "tweedie"

    power: float = 1.5

    def __post_init__(self) -> None:
        self._check("power", _checks.real, above=1, below=2)


class CrossEntropy(Loss):
    """-sum(y * log(a)) over the K outputs of a softmax layer. Its name is "cross_entropy".

    After a linear layer it takes the outputs for logits. Targets are class indices or
    probabilities. With a softmax at each step or pixel, it averages over those.

    Args:
        label_smoothing: With a value of e, y becomes y * (1 - e) + e / K.
    """

    name = "cross_entropy"

    label_smoothing: float = 0.0

    def __post_init__(self) -> None:
        self._check("label_smoothing", _checks.real, at_least=0, below=1)


class BinaryCrossEntropy(Loss):
    """-sum(y * log(a) + (1 - y) * log(1 - a)) over a sigmoid layer's outputs.

    Its name is "binary_cross_entropy". After a linear layer it takes the outputs for logits.
    Targets are one probability per output, or class indices for one-vs-all.

    Args:
        label_smoothing: With a value of e, y becomes y * (1 - e) + e / 2.
    """

    name = "binary_cross_entropy"

    label_smoothing: float = 0.0

    def __post_init__(self) -> None:
        self._check("label_smoothing", _checks.real, at_least=0, below=1)
