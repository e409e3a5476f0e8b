"""What all layers have in common."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any, ClassVar, TypeAlias

import numpy as np

from brisknet._base import _checks, _native
from brisknet._base._types import Array, Data, Shape
from brisknet._data import _arrays


class ShapeError(ValueError):
    """A layer cannot take its input. The message continues "<layer> got <shape>, but ..."."""


class LeakyReLU(_checks.Settings):
    """The activation g(z) = z for z > 0, and slope * z elsewhere."""

    slope: float = 0.01

    def __post_init__(self) -> None:
        self._check("slope", _checks.real, at_least=0)


ActivationLike: TypeAlias = str | LeakyReLU | None


def check_activation(what: str, value: Any) -> ActivationLike:
    if value is None or isinstance(value, LeakyReLU):
        return value
    return _checks.choice(what, value, _native.core.activations)


class Layer(_checks.Settings):
    """The base of all layers. Shapes are those of one example, without the axis of rows."""

    # How many axes come before the channels in the layer's input; None where any number may.
    spatial_axes: ClassVar[int | None] = None

    @property
    def activation_name(self) -> str:
        activation: ActivationLike = getattr(self, "activation", None)
        return "leaky_relu" if isinstance(activation, LeakyReLU) else activation or "linear"

    @property
    def is_random(self) -> bool:
        """Whether the layer draws random numbers in training."""
        return False

    def output_shape(self, shape: Shape) -> Shape:
        return shape

    def parameter_shapes(self, shape: Shape) -> dict[str, Shape]:
        """Name the arrays that gradient descent learns, in the order of `get_weights`."""
        return {}

    def statistic_shapes(self, shape: Shape) -> dict[str, Shape]:
        """Name the arrays that are measured from the data; they follow the parameters."""
        return {}

    def _operation(self, shape: Shape) -> "_native.core.Operation":
        raise NotImplementedError

    def _options(self) -> dict[str, Any]:
        activation = getattr(self, "activation", None)
        return {"slope": activation.slope} if isinstance(activation, LeakyReLU) else {}

    def _build(self, shape: Shape) -> "_native.core.Layer":
        return _native.core.Layer(self._operation(shape), self.activation_name, **self._options())


def _copy_weights(what: str, arrays: Any) -> tuple[Array, ...]:
    if not isinstance(arrays, (list, tuple)):
        raise TypeError(f"{what} must be a list of arrays, such as [W, b].")
    return tuple(_arrays.as_finite(what, array, np.float64).copy() for array in arrays)


class TrainableLayer(Layer):
    """A layer with parameters, and the keyword options that all such layers take.

    Args:
        weights: Starting values, as `Network.get_weights` lists them for this layer.
        trainable: False freezes the layer.
        rate_factor: Multiplies the learning rate of this layer.
        bias_rate_factor: Replaces `rate_factor` for the bias.
        decay_factor: Multiplies `AdamW`'s weight decay in this layer.
    """

    weights: Sequence[Data] | None = field(default=None, kw_only=True, repr=False, compare=False)
    trainable: bool = field(default=True, kw_only=True)
    rate_factor: float = field(default=1.0, kw_only=True)
    bias_rate_factor: float | None = field(default=None, kw_only=True)
    decay_factor: float = field(default=1.0, kw_only=True)

    def __post_init__(self) -> None:
        if "activation" in vars(self):
            self._check("activation", check_activation)
        self._check("trainable", _checks.flag)
        self._check("rate_factor", _checks.real, at_least=0)
        self._check("decay_factor", _checks.real, at_least=0)
        if self.bias_rate_factor is not None:
            self._check("bias_rate_factor", _checks.real, at_least=0)
        if self.weights is not None:
            self._check("weights", _copy_weights)

    def _options(self) -> dict[str, Any]:
        bias = self.rate_factor if self.bias_rate_factor is None else self.bias_rate_factor
        return super()._options() | {
            "trainable": self.trainable,
            "rate_factor": self.rate_factor,
            "bias_rate_factor": bias,
            "decay_factor": self.decay_factor,
        }


class ProductLayer(TrainableLayer):
    """A layer with a weight matrix W, which `initializer` draws and `l2` penalises."""

    initializer: str = field(default="auto", kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("initializer", _checks.choice, _native.core.initializers)

    def _options(self) -> dict[str, Any]:
        return super()._options() | {"initializer": self.initializer}
