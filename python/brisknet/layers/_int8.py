"""The layers that `Network.quantize` puts in the place of dense and convolutional ones."""

from brisknet._base import _checks
from brisknet.layers._base import ActivationLike
from brisknet.layers._images import SpatialLayer
from brisknet.layers._weighted import WeightedLayer
from brisknet.layers._window import Padding2D, Pair


class Int8Layer(WeightedLayer):
    """Z = (q times W) * scale + b, where q = clip(round(x * input_scale + input_offset), 0, 127).

    The product is the original layer's, in integers. W has that layer's shape, and whole numbers
    from -127 to 127. The arrays are [scale, b, W, input_scale, input_offset]: the first two have a
    value for each unit, and the last two for each channel of x.
    """

    int8_arrays = ("W",)


class Int8Dense(Int8Layer):
    operation = "int8_dense"
    spatial_axes = 0

    units: int
    activation: ActivationLike = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("units", _checks.integer)


class Int8Conv2D(SpatialLayer, Int8Layer):
    operation = "int8_conv_2d"

    filters: int
    kernel_size: int | Pair
    stride: int | Pair
    padding: Padding2D
    dilation: int | Pair
    activation: ActivationLike = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("filters", _checks.integer)
        self._check_window("kernel_size", "stride", "dilation")


class Int8Conv1D(Int8Conv2D):
    operation = "int8_conv_1d"
    spatial_axes = 1
