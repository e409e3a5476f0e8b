"""The layers of a plain multilayer perceptron."""

from collections.abc import Sequence
from typing import Any

from brisknet._base import _checks
from brisknet.layers._base import ActivationLike, Layer
from brisknet.layers._graph import check_shape
from brisknet.layers._weighted import ProductLayer, TrainableLayer

__all__ = ["Activation", "Dense", "Dropout", "Flatten", "PReLU", "Reshape"]


class Dense(ProductLayer):
    """A fully connected layer: Z = A_prev @ W + b and A = g(Z).

    It acts on the last axis, and maps (..., inputs) to (..., units). So an image needs `Flatten`
    before it, unless each pixel is to be taken alone. W is (inputs, units); b is (units,) and
    starts at zero.

    Args:
        units: The number of outputs.
        activation: g, which is one of those that `Activation` lists. None gives a linear layer.
    """

    operation = "dense"
    spatial_axes = 0

    units: int
    activation: ActivationLike = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("units", _checks.integer)


class Activation(Layer):
    """An activation on its own: A = g(z) for the input z, whose shape it keeps.

        linear        z
        relu          max(z, 0)
        relu6         min(max(z, 0), 6)
        leaky_relu    z if z > 0, else 0.01 * z
        elu           z if z > 0, else exp(z) - 1
        selu          1.0507 * (z if z > 0, else 1.6733 * (exp(z) - 1))
        gelu          z * (1 + erf(z / sqrt(2))) / 2
        silu          z * sigmoid(z)
        mish          z * tanh(softplus(z))
        softplus      log(1 + exp(z))
        sigmoid       1 / (1 + exp(-z))
        hard_sigmoid  relu6(z + 3) / 6
        hard_swish    z * hard_sigmoid(z)
        softmax       exp(z) / sum(exp(z)), over the last axis
        tanh, exp, sin

    Args:
        activation: One of these names, a `LeakyReLU`, or None for "linear".
    """

    operation = "activation"

    activation: ActivationLike


class PReLU(TrainableLayer):
    """A leaky ReLU that learns a slope for each channel: Z = max(x, 0) + slope * min(x, 0).

    Any shape (..., channels) stays as it is. Its one array is the slopes, (channels,), which `l2`
    leaves alone.

    Args:
        slope: The starting value of every slope.
    """

    operation = "prelu"

    slope: float = 0.25

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("slope", _checks.real)


class Dropout(Layer):
    """In training, Z = x * m / (1 - rate), where each m is drawn as 0 or 1. Otherwise Z = x.

    It keeps any shape.

    Args:
        rate: The probability that a value becomes 0.
    """

    operation = "dropout"

    rate: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("rate", _checks.real, at_least=0, below=1)

    @property
    def is_random(self) -> bool:
        return self.rate > 0


class Flatten(Layer):
    """Maps (height, width, channels) to (height * width * channels,), in that order."""

    operation = "flatten"
    spatial_axes = 0


def _check_new_shape(what: str, shape: Any) -> tuple[int, ...]:
    given = shape if isinstance(shape, (tuple, list)) else [shape]
    axes = tuple(_checks.integer(f"{what}: each axis", axis, -1) for axis in given)
    if axes.count(-1) > 1:
        raise ValueError(
            f"{what} is {shape}, but only one axis may be -1. The shape leaves out the rows."
        )
    check_shape(what, tuple(map(abs, axes)))
    return axes


class Reshape(Layer):
    """Gives each example another shape. The values keep their order, with the channels last.

    Args:
        shape: Of up to three axes, with as many values as the input has. One axis may be -1, which
            stands for the length that makes it so.
    """

    operation = "reshape"
    spatial_axes = 0

    shape: int | Sequence[int]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("shape", _check_new_shape)
