"""The layers of a plain multilayer perceptron."""

from collections.abc import Sequence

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
        activation: The name of g, a `LeakyReLU`, or None for a linear layer.
        initializer: How W is drawn. "auto" suits the activation that follows.
        bias: False leaves out b.
        weights: Starting values, [W, b].
        trainable: False freezes the layer.
        rate_factor, bias_rate_factor, decay_factor: Factors on its learning rate, on that of b
            alone, and on `AdamW`'s weight decay.
        name: By which `freeze`, `features` and `get_weights` find the layer.
    """

    operation = "dense"
    spatial_axes = 0

    units: int
    activation: ActivationLike = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("units", _checks.integer)


class Activation(Layer):
    """An activation on its own: A = g(A_prev), in any shape. Softmax runs over the last axis."""

    operation = "activation"

    activation: ActivationLike


class PReLU(TrainableLayer):
    """A leaky ReLU that learns a slope for each channel: Z = max(x, 0) + slope * min(x, 0).

    Any shape (..., channels) stays as it is. Its one array is the slopes, (channels,), which `l2`
    leaves alone.

    Args:
        slope: The starting value of every slope.
        weights, trainable, name and the factors: As for `Dense`.
    """

    operation = "prelu"

    slope: float = 0.25

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("slope", _checks.real)


class Dropout(Layer):
    """In training, zeroes each value with probability `rate` and divides the rest by 1 - rate."""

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


class Reshape(Layer):
    """Gives each example another shape. The values keep their order, with the channels last.

    Args:
        shape: Of up to three axes, with as many values as the input has.
    """

    operation = "reshape"
    spatial_axes = 0

    shape: int | Sequence[int]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("shape", check_shape)
