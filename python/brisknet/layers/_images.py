"""Layers for images, (height, width, channels), and for signals, (length, channels)."""

from typing import ClassVar

from brisknet._base import _checks
from brisknet.layers._base import ActivationLike, Layer
from brisknet.layers._weighted import ProductLayer
from brisknet.layers._window import Padding1D, Padding2D, Pair, padding_1d, padding_2d, pair

__all__ = [
    "AvgPool1D",
    "AvgPool2D",
    "Conv1D",
    "Conv2D",
    "GlobalAvgPool1D",
    "GlobalAvgPool2D",
    "GlobalMaxPool1D",
    "MaxPool1D",
    "MaxPool2D",
    "RandomFlip",
    "RandomShift",
]


class SpatialLayer(Layer):
    """A layer that needs `spatial_axes` axes before the channels."""

    spatial_axes: ClassVar[int] = 2

    def _check_window(self, *sizes: str) -> None:
        is_image = self.spatial_axes == 2
        for name in sizes:
            self._check(name, pair if is_image else _checks.integer)
        self._check("padding", padding_2d if is_image else padding_1d)


class Convolution(SpatialLayer, ProductLayer):
    """The base of `Conv1D` and `Conv2D`."""

    filters: int
    kernel_size: int | Pair
    stride: int | Pair = 1
    padding: Padding2D = "valid"
    activation: ActivationLike = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("filters", _checks.integer)
        self._check_window("kernel_size", "stride")


class Conv2D(Convolution):
    """A convolution: Z[y, x, f] = sum(A_prev[y*s + i, x*s + j, c] * W[i, j, c, f]) + b[f].

    It maps (height, width, channels) to (new height, new width, filters), where a new extent is
    (padded extent - kernel) // stride + 1. W is (kernel height, kernel width, channels, filters).

    Args:
        filters: The number of output channels.
        kernel_size, stride: An integer, or (vertical, horizontal).
        padding: "valid" for none; "same" for ceil(extent / stride) outputs, with the odd cell at
            the end; or the zeros to add: n, (vertical, horizontal), ((top, bottom), (left, right)).
        activation, and all keywords: As for `Dense`.
    """

    operation = "conv_2d"


class Conv1D(Convolution):
    """`Conv2D` for signals: it maps (length, channels) to (new length, filters).

    W is (kernel_size, channels, filters). `padding` is "valid", "same", n or (before, after).
    """

    operation = "conv_1d"
    spatial_axes = 1

    kernel_size: int
    stride: int = 1
    padding: Padding1D = "valid"


class Pooling(SpatialLayer):
    """The base of the pooling layers."""

    takes_maximum: ClassVar[bool] = False

    size: int | Pair = 2
    stride: int | Pair | None = None
    padding: Padding2D = "valid"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_window("size", *([] if self.stride is None else ["stride"]))


class MaxPool2D(Pooling):
    """Keeps the largest value of each window and channel. A tie goes to the first.

    Args:
        size: The window: an integer, or (height, width).
        stride: Defaults to `size`.
        padding: As for `Conv2D`. Padding never wins the maximum.
    """

    operation = "max_pool_2d"
    takes_maximum = True


class AvgPool2D(Pooling):
    """Averages each window and channel; padding counts as zeros. Arguments as for `MaxPool2D`."""

    operation = "avg_pool_2d"


class MaxPool1D(Pooling):
    """`MaxPool2D` for signals: it maps (length, channels) to (new length, channels)."""

    operation = "max_pool_1d"
    spatial_axes = 1
    takes_maximum = True


class AvgPool1D(Pooling):
    """`AvgPool2D` for signals: it maps (length, channels) to (new length, channels)."""

    operation = "avg_pool_1d"
    spatial_axes = 1


class GlobalPooling(SpatialLayer):
    """The base of `GlobalAvgPool1D` and `GlobalAvgPool2D`."""


class GlobalAvgPool2D(GlobalPooling):
    """Averages each channel over the image: (height, width, channels) to (channels,)."""

    operation = "global_avg_pool_2d"


class GlobalAvgPool1D(GlobalPooling):
    """Averages each channel over the signal: (length, channels) to (channels,)."""

    operation = "global_avg_pool_1d"
    spatial_axes = 1


class GlobalMaxPool1D(GlobalPooling):
    """Keeps each channel's largest value: (length, channels) to (channels,)."""

    operation = "global_max_pool_1d"
    spatial_axes = 1


class RandomFlip(SpatialLayer):
    """In training, mirrors each image with probability 1/2 in each chosen direction."""

    operation = "random_flip"
    moves_values = True

    horizontal: bool = True
    vertical: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("horizontal", _checks.flag)
        self._check("vertical", _checks.flag)

    @property
    def is_random(self) -> bool:
        return self.horizontal or self.vertical


class RandomShift(Layer):
    """In training, moves each image by a whole number of pixels and shifts zeros in.

    A signal of (length, channels) is moved in time.

    Args:
        pixels: The largest shift either way: an integer, or for images (vertical, horizontal).
    """

    operation = "random_shift"
    moves_values = True

    pixels: int | Pair

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("pixels", pair, 0)

    @property
    def is_random(self) -> bool:
        return self.pixels != (0, 0)
