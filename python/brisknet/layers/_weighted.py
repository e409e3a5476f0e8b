"""The keywords that layers with weights have in common."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np

from brisknet._base import _checks, _native
from brisknet._base._types import Array, Data
from brisknet._data import _arrays
from brisknet.layers._base import ATTRIBUTE, Layer


def _copy_weights(what: str, arrays: Any) -> tuple[Array, ...]:
    if not isinstance(arrays, (list, tuple)):
        raise TypeError(f"{what} must be a list of arrays, such as [W, b].")
    numbers = [_arrays.as_numbers(what, array) for array in arrays]
    types = [np.promote_types(array.dtype, np.float32) for array in numbers]
    return tuple(_arrays.as_finite(what, *pair).copy() for pair in zip(numbers, types, strict=True))


class WeightedLayer(Layer):
    """A layer that has arrays, learned or measured.

    Args:
        weights: Starting values, as `Network.get_weights` lists them for this layer.
    """

    weights: Sequence[Data] | None = field(default=None, kw_only=True, repr=False, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is not None:
            self._check("weights", _copy_weights)


class TrainableLayer(WeightedLayer):
    """A layer that learns.

    Args:
        trainable: False freezes the layer.
        rate_factor: Multiplies the learning rate of this layer.
        bias_rate_factor: Replaces `rate_factor` for the bias.
        decay_factor: Multiplies `AdamW`'s weight decay in this layer.
    """

    trainable: bool = field(default=True, kw_only=True)
    rate_factor: float = field(default=1.0, kw_only=True)
    bias_rate_factor: float | None = field(default=None, kw_only=True)
    decay_factor: float = field(default=1.0, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("trainable", _checks.flag)
        self._check("rate_factor", _checks.real, at_least=0)
        self._check("decay_factor", _checks.real, at_least=0)
        if self.bias_rate_factor is not None:
            self._check("bias_rate_factor", _checks.real, at_least=0)

    def _options(self) -> dict[str, Any]:
        bias = self.rate_factor if self.bias_rate_factor is None else self.bias_rate_factor
        return super()._options() | {
            "trainable": self.trainable,
            "rate_factor": self.rate_factor,
            "bias_rate_factor": bias,
            "decay_factor": self.decay_factor,
        }


class ProductLayer(TrainableLayer):
    """A layer with a weight matrix W, which `initializer` draws and `l2` penalises.

    Args:
        initializer: How W is drawn. "auto" suits the activation that follows. With the fan-in n and
            the fan-out m, the variance is 2 / n for "he_normal" and "he_uniform",
            2 / (n + m) for "glorot_normal" and "glorot_uniform", 1 / n for "lecun_normal", and 0
            for "zeros".
        bias: False leaves out the bias b, as before a normalisation that would cancel it.
    """

    initializer: str = field(default="auto", kw_only=True)
    bias: bool = field(default=True, kw_only=True, metadata=ATTRIBUTE)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("initializer", _checks.choice, _native.core.initializers)
        self._check("bias", _checks.flag)

    def _options(self) -> dict[str, Any]:
        return super()._options() | {"initializer": self.initializer}
