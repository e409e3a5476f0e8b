"""Layers for images, (height, width, channels), and for signals, (length, channels)."""

from typing import ClassVar

from brisknet._base import _checks, _native
from brisknet._base._types import Shape
from brisknet.layers._base import ActivationLike, Layer, ProductLayer, ShapeError
from brisknet.layers._window import (
    Padding1D,
    Padding2D,
    Pair,
    Window,
    padding_1d,
    padding_2d,
    pair,
    require_axes,
)


class SpatialLayer(Layer):
    """A layer that needs `spatial_axes` axes before the channels."""

    spatial_axes: ClassVar[int] = 2

    def output_shape(self, shape: Shape) -> Shape:
        require_axes(shape, self.spatial_axes)
        return shape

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

    def window(self, shape: Shape) -> Window:
        return Window.on(shape, self.kernel_size, self.stride, self.padding)

    def output_shape(self, shape: Shape) -> Shape:
        shape = super().output_shape(shape)
        return (*self.window(shape).positions(shape), self.filters)

    def parameter_shapes(self, shape: Shape) -> dict[str, Shape]:
        size = self.window(shape).size[-self.spatial_axes :]
        return {"W": (*size, shape[-1], self.filters), "b": (self.filters,)}

    def _operation(self, shape: Shape) -> "_native.core.Operation":
        return _native.core.Operation.convolution(self.filters, *self.window(shape))


class Conv2D(Convolution):
    """A convolution: Z[y, x, f] = sum(A_prev[y*s + i, x*s + j, c] * W[i, j, c, f]) + b[f].

    It maps (height, width, channels) to (new height, new width, filters), where a new extent is
    (padded extent - kernel) // stride + 1. W is (kernel height, kernel width, channels, filters).

    Args:
        filters: The number of output channels.
        kernel_size, stride: An integer, or (vertical, horizontal).
        padding: "valid" for none; "same" for ceil(extent / stride) outputs, with the odd cell at
            the end; or the zeros to add: n, (vertical, horizontal), ((top, bottom), (left, right)).
        activation, initializer, weights, trainable, rate_factor, bias_rate_factor: As for `Dense`.
    """


class Conv1D(Convolution):
    """`Conv2D` for signals: it maps (length, channels) to (new length, filters).

    W is (kernel_size, channels, filters). `padding` is "valid", "same", n or (before, after).
    """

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
        self._check_window("size", *([] if self.stride is None else ["stride"]))

    def window(self, shape: Shape) -> Window:
        return Window.on(shape, self.size, self.stride or self.size, self.padding)

    def output_shape(self, shape: Shape) -> Shape:
        window = self.window(super().output_shape(shape))
        if any(cells >= size for cells, size in zip(window.padding, window.size * 2, strict=True)):
            raise ShapeError(
                f"a window of {self.size} could hold nothing but its padding {self.padding}. "
                "Pad by less than the window's size."
            )
        return (*window.positions(shape), shape[-1])

    def _operation(self, shape: Shape) -> "_native.core.Operation":
        operation = _native.core.Operation
        pool = operation.max_pool if self.takes_maximum else operation.average_pool
        return pool(*self.window(shape))


class MaxPool2D(Pooling):
    """Keeps the largest value of each window and channel. A tie goes to the first.

    Args:
        size: The window: an integer, or (height, width).
        stride: Defaults to `size`.
        padding: As for `Conv2D`. Padding never wins the maximum.
    """

    takes_maximum = True


class AvgPool2D(Pooling):
    """Averages each window and channel; padding counts as zeros. Arguments as for `MaxPool2D`."""


class MaxPool1D(Pooling):
    """`MaxPool2D` for signals: it maps (length, channels) to (new length, channels)."""

    spatial_axes = 1
    takes_maximum = True


class AvgPool1D(Pooling):
    """`AvgPool2D` for signals: it maps (length, channels) to (new length, channels)."""

    spatial_axes = 1


class GlobalPooling(SpatialLayer):
    """The base of `GlobalAvgPool1D` and `GlobalAvgPool2D`."""

    def output_shape(self, shape: Shape) -> Shape:
        return super().output_shape(shape)[-1:]

    def _operation(self, shape: Shape) -> "_native.core.Operation":
        height, width = (1, *shape)[-3:-1]
        return _native.core.Operation.average_pool((height, width), (1, 1), (0, 0, 0, 0))


class GlobalAvgPool2D(GlobalPooling):
    """Averages each channel over the image: (height, width, channels) to (channels,)."""


class GlobalAvgPool1D(GlobalPooling):
    """Averages each channel over the signal: (length, channels) to (channels,)."""

    spatial_axes = 1


class RandomFlip(SpatialLayer):
    """In training, mirrors each image with probability 1/2 in each chosen direction."""

    horizontal: bool = True
    vertical: bool = False

    def __post_init__(self) -> None:
        self._check("horizontal", _checks.flag)
        self._check("vertical", _checks.flag)

    @property
    def is_random(self) -> bool:
        return self.horizontal or self.vertical

    def _operation(self, shape: Shape) -> "_native.core.Operation":
        return _native.core.Operation.random_flip(self.horizontal, self.vertical)


class RandomShift(SpatialLayer):
    """In training, moves each image by a whole number of pixels and shifts zeros in.

    Args:
        pixels: The largest shift either way: an integer, or (vertical, horizontal).
    """

    pixels: int | Pair

    def __post_init__(self) -> None:
        self._check("pixels", pair, 0)

    @property
    def is_random(self) -> bool:
        return self.pixels != (0, 0)

    def _operation(self, shape: Shape) -> "_native.core.Operation":
        return _native.core.Operation.random_shift(*pair("RandomShift: pixels", self.pixels, 0))
