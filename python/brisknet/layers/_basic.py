"""The layers of a plain multilayer perceptron."""

import math

from brisknet._base import _checks, _native
from brisknet._base._types import Shape
from brisknet.layers._base import ActivationLike, Layer, ProductLayer, ShapeError, check_activation


class Dense(ProductLayer):
    """A fully connected layer: Z = A_prev @ W + b and A = g(Z).

    It maps (inputs,) to (units,). W is (inputs, units); b is (units,) and starts at zero.

    Args:
        units: The number of outputs.
        activation: The name of g, a `LeakyReLU`, or None for a linear layer.
        initializer: How W is drawn. "auto" suits the activation that follows.
        weights, trainable, rate_factor, bias_rate_factor, decay_factor: Starting values [W, b],
            False to freeze the layer, and factors on its learning rate and weight decay.
    """

    spatial_axes = 0

    units: int
    activation: ActivationLike = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("units", _checks.integer)

    def output_shape(self, shape: Shape) -> Shape:
        if len(shape) != 1:
            raise ShapeError(
                f"it takes a flat input such as ({math.prod(shape)},). Put Flatten() before it."
            )
        return (self.units,)

    def parameter_shapes(self, shape: Shape) -> dict[str, Shape]:
        return {"W": (shape[0], self.units), "b": (self.units,)}

    def _operation(self, shape: Shape) -> "_native.core.Operation":
        return _native.core.Operation.dense(self.units)


class Activation(Layer):
    """An activation on its own: A = g(A_prev), in any shape. Softmax runs over the last axis."""

    activation: ActivationLike

    def __post_init__(self) -> None:
        self._check("activation", check_activation)

    def _operation(self, shape: Shape) -> "_native.core.Operation":
        return _native.core.Operation.identity()


class Dropout(Layer):
    """In training, zeroes each value with probability `rate` and divides the rest by 1 - rate."""

    rate: float

    def __post_init__(self) -> None:
        self._check("rate", _checks.real, at_least=0, below=1)

    @property
    def is_random(self) -> bool:
        return self.rate > 0

    def _operation(self, shape: Shape) -> "_native.core.Operation":
        return _native.core.Operation.dropout(self.rate)


class Flatten(Layer):
    """Maps (height, width, channels) to (height * width * channels,), in that order."""

    spatial_axes = 0

    def output_shape(self, shape: Shape) -> Shape:
        return (math.prod(shape),)

    def _operation(self, shape: Shape) -> "_native.core.Operation":
        return _native.core.Operation.flatten()
