"""The geometry of a window that slides over an image or a signal."""

from typing import Any, NamedTuple, TypeAlias

from brisknet._base import _checks
from brisknet._base._types import Shape
from brisknet.layers._base import ShapeError

Pair: TypeAlias = tuple[int, int]
Padding1D: TypeAlias = str | int | Pair
Padding2D: TypeAlias = str | int | Pair | tuple[Pair, Pair]

CHANNELS_FIRST_REMEDY = (
    "move the channels last, in input_shape and in the data: np.moveaxis(X, 1, -1)."
)


def pair(what: str, value: Any, at_least: int = 1) -> Pair:
    """Read one integer for both of two places, or one for each."""
    first, second = _two(what, value)
    return _checks.integer(what, first, at_least), _checks.integer(what, second, at_least)


def _two(what: str, value: Any) -> tuple[Any, Any]:
    if not isinstance(value, (tuple, list)):
        return value, value
    if len(value) != 2:
        raise ValueError(f"{what} must be an integer or a pair, not {value!r}.")
    return value[0], value[1]


def padding_1d(what: str, value: Any) -> str | Pair:
    if isinstance(value, str):
        return _checks.choice(what, value, ("valid", "same"))
    return pair(what, value, 0)


def padding_2d(what: str, value: Any) -> str | tuple[Pair, Pair]:
    if isinstance(value, str):
        return _checks.choice(what, value, ("valid", "same"))
    vertical, horizontal = _two(what, value)
    return pair(what, vertical, 0), pair(what, horizontal, 0)


def require_axes(shape: Shape, spatial_axes: int) -> None:
    if len(shape) == spatial_axes + 1:
        return
    wanted = "(length, channels)" if spatial_axes == 1 else "(height, width, channels)"
    if len(shape) == 1:
        remedy = "Put it before Flatten and Dense, or give input_shape those axes."
    else:
        remedy = "Use the 2D layers for images and the 1D layers for signals."
    raise ShapeError(f"it takes {wanted}. {remedy}")


class Window(NamedTuple):
    """A window on an image. A signal is an image of height 1."""

    size: Pair
    stride: Pair
    padding: tuple[int, int, int, int]  # top, left, bottom, right

    @classmethod
    def on(cls, shape: Shape, size: Any, stride: Any, padding: Any) -> "Window":
        """Place a layer's checked settings on its input's shape."""
        if len(shape) == 2:
            shape, size, stride = (1, *shape), (1, size), (1, stride)
            padding = padding if isinstance(padding, str) else ((0, 0), padding)
        if padding == "valid":
            padding = (0, 0), (0, 0)
        elif padding == "same":
            padding = map(_same_padding, shape, size, stride)
        (top, bottom), (left, right) = padding
        return cls(size, stride, (top, left, bottom, right))

    def positions(self, shape: Shape) -> Shape:
        """Return the output's shape without its channels."""
        axes = len(shape) - 1
        height, width = (1, *shape)[-3:-1]
        top, left, bottom, right = self.padding
        padded = (top + height + bottom, left + width + right)
        if padded[0] < self.size[0] or padded[1] < self.size[1]:
            remedy = 'Use a smaller window, padding="same", or less pooling and stride before it.'
            if shape[0] <= 4 < shape[-1] and shape[0] < shape[1]:
                remedy += f" If the data is channels-first, {CHANNELS_FIRST_REMEDY}"
            raise ShapeError(
                f"its window {self.size[-axes:]} is larger than the padded input "
                f"{padded[-axes:]}. {remedy}"
            )
        steps = zip(padded, self.size, self.stride, strict=True)
        return tuple((extent - size) // stride + 1 for extent, size, stride in steps)[-axes:]


def _same_padding(extent: int, size: int, stride: int) -> Pair:
    """Pad to ceil(extent / stride) positions, with the odd cell at the end."""
    positions = -(-extent // stride)
    total = max((positions - 1) * stride + size - extent, 0)
    return total // 2, total - total // 2
