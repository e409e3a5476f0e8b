"""Layers for images, (height, width, channels), and for signals, (length, channels)."""

from dataclasses import field
from typing import ClassVar

from brisknet._base import _checks
from brisknet.layers._base import ATTRIBUTE, ActivationLike, Layer
from brisknet.layers._weighted import ProductLayer
from brisknet.layers._window import Padding1D, Padding2D, Pair, padding_1d, padding_2d, pair

__all__ = [
    "AvgPool1D",
    "AvgPool2D",
    "Conv1D",
    "Conv2D",
    "Conv2DTranspose",
    "GlobalAvgPool1D",
    "GlobalAvgPool2D",
    "GlobalMaxPool1D",
    "GlobalMaxPool2D",
    "MaxPool1D",
    "MaxPool2D",
    "UpSampling2D",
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
    groups: int = field(default=1, kw_only=True, metadata=ATTRIBUTE)
    dilation: int | Pair = field(default=1, kw_only=True, metadata=ATTRIBUTE)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("filters", _checks.integer)
        self._check("groups", _checks.integer)
        self._check_window("kernel_size", "stride", "dilation")


class Conv2D(Convolution):
    """A convolution: Z[y, x, f] = sum(A_prev[y*s + i*d, x*s + j*d, c] * W[i, j, c, f]) + b[f].

    It maps (height, width, channels) to (new height, new width, filters). With the stride s and
    the dilation d, a new extent is (padded extent - (kernel - 1) * d - 1) // s + 1.
    W is (kernel height, kernel width, channels / groups, filters).

    Args:
        filters: The number of output channels.
        kernel_size, stride: An integer, or (vertical, horizontal).
        padding: "valid" for none; "same" for ceil(extent / stride) outputs, with the odd cell at
            the end; or the zeros to add: n, (vertical, horizontal), ((top, bottom), (left, right)).
        groups: Divides the channels and the filters into so many runs, and each run of filters
            reads only its own run of channels. As many groups as channels make it depthwise.
        dilation: The distance between the window's cells: an integer, or (vertical, horizontal).
        activation, and all other keywords: As for `Dense`.
    """

    operation = "conv_2d"


class Conv1D(Convolution):
    """`Conv2D` for signals: Z[t, f] = sum(A_prev[t*s + i*d, c] * W[i, c, f]) + b[f].

    It maps (length, channels) to (new length, filters). W is (kernel_size, channels / groups,
    filters).

    Args:
        kernel_size, stride, dilation: The window's length, its step s and its cells' distance d.
        padding: "valid", "same", n, (before, after) or "causal", which puts (kernel_size - 1) * d
            zeros before the signal, so that no output depends on a later step.
        filters, groups, activation: As for `Conv2D`.
    """

    operation = "conv_1d"
    spatial_axes = 1

    kernel_size: int
    stride: int = 1
    padding: Padding1D = "valid"
    dilation: int = field(default=1, kw_only=True, metadata=ATTRIBUTE)


class Conv2DTranspose(SpatialLayer, ProductLayer):
    """The transpose of a `Conv2D`, which enlarges images: each pixel spreads over a window.

    Z[y*s + i, x*s + j, f] sums A_prev[y, x, c] * W[i, j, f, c], and b[f] is added, where s is the
    stride. It maps (height, width, channels) to (new height, new width, filters), and a new extent
    is (extent - 1) * s + kernel - padding + output_padding.
    W is (kernel height, kernel width, filters, channels), as for the `Conv2D` that maps back.

    Args:
        filters: The number of output channels.
        kernel_size, stride: An integer, or (vertical, horizontal).
        padding: What to crop from the output, in the forms that `Conv2D` takes. "same" gives
            extent * stride outputs.
        output_padding: So many more rows and columns at the end, fewer than the stride.
        activation, and all other keywords: As for `Dense`.
    """

    operation = "conv_2d_transpose"

    filters: int
    kernel_size: int | Pair
    stride: int | Pair = 1
    padding: Padding2D = "valid"
    activation: ActivationLike = None
    output_padding: int | Pair = field(default=0, kw_only=True, metadata=ATTRIBUTE)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("filters", _checks.integer)
        self._check("output_padding", pair, 0)
        self._check_window("kernel_size", "stride")


class UpSampling2D(SpatialLayer):
    """Repeats each pixel: Z[y, x, c] = A_prev[y // size, x // size, c].

    It maps (height, width, channels) to (height * size, width * size, channels).

    Args:
        size: An integer, or (vertical, horizontal).
    """

    operation = "up_sampling_2d"

    size: int | Pair = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("size", pair)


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
    """Keeps each window's largest value: Z[y, x, c] = max(A_prev[y*s + i, x*s + j, c]).

    It maps (height, width, channels) to (new height, new width, channels), with extents as for a
    `Conv2D` of the stride s. A tie goes to the first.

    Args:
        size: The window: an integer, or (height, width).
        stride: Defaults to `size`.
        padding: As for `Conv2D`. Padding never wins the maximum.
    """

    operation = "max_pool_2d"
    takes_maximum = True


class AvgPool2D(Pooling):
    """Averages each window: Z[y, x, c] = mean(A_prev[y*s + i, x*s + j, c]).

    Args:
        size, stride, padding: As for `MaxPool2D`, whose shapes it has. Padding counts as zeros.
    """

    operation = "avg_pool_2d"


class MaxPool1D(Pooling):
    """`MaxPool2D` for signals: Z[t, c] = max(A_prev[t*stride + i, c]).

    It maps (length, channels) to (new length, channels).

    Args:
        size: The window's length.
        stride: The step between windows. It defaults to `size`.
        padding: As for `Conv1D`.
    """

    operation = "max_pool_1d"
    spatial_axes = 1
    takes_maximum = True


class AvgPool1D(Pooling):
    """`AvgPool2D` for signals: Z[t, c] = mean(A_prev[t*stride + i, c]).

    Args:
        size, stride, padding: As for `MaxPool1D`, whose shapes it has. Padding counts as zeros.
    """

    operation = "avg_pool_1d"
    spatial_axes = 1


class GlobalPooling(SpatialLayer):
    """The base of the layers that pool all positions."""

    takes_maximum: ClassVar[bool] = False


class GlobalAvgPool2D(GlobalPooling):
    """Averages each channel over the image: (height, width, channels) to (channels,)."""

    operation = "global_avg_pool_2d"


class GlobalMaxPool2D(GlobalPooling):
    """Keeps each channel's largest value: Z[c] = max(A_prev[y, x, c]). A tie goes to the first.

    It maps (height, width, channels) to (channels,).
    """

    operation = "global_max_pool_2d"
    takes_maximum = True


class GlobalAvgPool1D(GlobalPooling):
    """Averages each channel over the signal: (length, channels) to (channels,)."""

    operation = "global_avg_pool_1d"
    spatial_axes = 1


class GlobalMaxPool1D(GlobalPooling):
    """Keeps each channel's largest value: (length, channels) to (channels,)."""

    operation = "global_max_pool_1d"
    spatial_axes = 1
    takes_maximum = True
