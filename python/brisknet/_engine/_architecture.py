"""The shapes that flow through a list of layers, and the arrays that the layers own."""

import functools
import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from brisknet._base import _checks, _native
from brisknet._base._types import Shape
from brisknet.layers._base import Layer, ShapeError, TrainableLayer
from brisknet.layers._window import CHANNELS_FIRST_REMEDY


class Tensor(NamedTuple):
    """One array of `Network.get_weights`."""

    layer: int | None  # None for the scale of the targets
    name: str
    shape: Shape
    is_parameter: bool  # as opposed to a statistic, which has no gradient
    trainable: bool


def check_layers(layers: Any) -> tuple[Layer, ...]:
    if not isinstance(layers, (list, tuple)):
        raise TypeError(f"Network: layers must be a list of layers, not {layers!r}.")
    if not layers:
        raise ValueError("Network: layers is empty. Pass at least one, such as Dense(1).")
    for index, layer in enumerate(layers):
        if not isinstance(layer, Layer):
            raise TypeError(
                f"Network: layer {index} is {layer!r}, not a layer. "
                'Pass instances such as Dense(8), Flatten() or Activation("relu").'
            )
    return tuple(layers)


def check_input_shape(shape: Any) -> Shape:
    extents = shape if isinstance(shape, (tuple, list)) else [shape]
    if not 1 <= len(extents) <= 3:
        raise ValueError(
            "Network: input_shape is one example's, without the rows: (features,), "
            f"(length, channels) or (height, width, channels), not {shape}."
        )
    return tuple(_checks.integer("Network: each axis of input_shape", n) for n in extents)


def _is_channels_first(shape: Shape, layer: Layer) -> bool:
    """Whether this is plainly a grey, RGB or RGBA picture. Less telling shapes could be meant."""
    if len(shape) != 3 or shape[0] not in (1, 3, 4) or min(shape[1:]) <= 20:
        return False
    size = getattr(layer, "kernel_size", None) or getattr(layer, "size", None)
    # A window of height 1 over a single row is a signal that is held as an image.
    return not (shape[0] == 1 and isinstance(size, tuple) and size[0] == 1 < size[1])


class Architecture:
    """Checks that layers fit together.

    Attributes:
        shapes: Each layer's input shape, then the output's.
        tensors: The arrays of `Network.get_weights`, in order.
    """

    def __init__(self, layers: Sequence[Layer], input_shape: Shape, scale_targets: bool) -> None:
        self.layers = layers
        self.shapes = [self._with_channel_axis(input_shape)]
        self.tensors: list[Tensor] = []
        for index, layer in enumerate(layers):
            shape = self.shapes[-1]
            try:
                self.shapes.append(layer.output_shape(shape))
            except ShapeError as error:
                raise ValueError(
                    f"Network: {self.describe(index)} got an input of shape {shape}, but {error}"
                ) from None
            trainable = isinstance(layer, TrainableLayer) and layer.trainable
            for name, extents in layer.parameter_shapes(shape).items():
                self.tensors.append(Tensor(index, name, extents, True, trainable))
            for name, extents in layer.statistic_shapes(shape).items():
                self.tensors.append(Tensor(index, name, extents, False, False))
        if (largest := max(map(math.prod, self.shapes))) > _checks.LARGEST_SIZE:
            raise ValueError(
                f"Network: one example would take {largest:,} values in a layer, and the limit is "
                f"{_checks.LARGEST_SIZE:,}. Use smaller inputs or fewer filters."
            )
        self.outputs = math.prod(self.shapes[-1])
        if scale_targets:
            for name in ("mean", "deviation"):
                self.tensors.append(Tensor(None, name, (self.outputs,), False, False))

    def _with_channel_axis(self, shape: Shape) -> Shape:
        """Give grey images and plain signals their channel, if the first layer to care needs it."""
        for index, layer in enumerate(self.layers):
            if layer.spatial_axes is None:
                continue
            if layer.spatial_axes == 2 and _is_channels_first(shape, layer):
                raise ValueError(
                    f"Network: {self.describe(index)} takes (height, width, channels), such as "
                    f"{(*shape[1:], shape[0])}, but input_shape {shape} is channels-first; "
                    f"{CHANNELS_FIRST_REMEDY}"
                )
            return (*shape, 1) if len(shape) == layer.spatial_axes else shape
        return shape

    def describe(self, layer: int | None) -> str:
        if layer is None:
            return "the target scale"
        return f"layer {layer} ({type(self.layers[layer]).__name__})"

    def index(self, operation: str, layer: Any) -> int:
        """Check a user's layer index, which may count from the end."""
        count = len(self.layers)
        return _checks.integer(f"{operation}: the layer's index", layer, -count, count - 1) % count

    def build(self, precision: str, seed: int) -> "_native.core.Network":
        height, width, channels = (1, 1, *self.shapes[0])[-3:]
        layers = [layer._build(self.shapes[index]) for index, layer in enumerate(self.layers)]
        if precision == "bfloat16" and not _native.core.bfloat16:
            _warn_of_missing_bfloat16()
        try:
            return _native.core.Network((height, width, channels), layers, precision, seed)
        except MemoryError:
            count = sum(math.prod(tensor.shape) for tensor in self.tensors)
            raise MemoryError(
                f"Network: {count:,} weights do not fit in memory. Use smaller layers."
            ) from None

    def table(self) -> str:
        """List each layer's output shape and number of weights."""
        counts = [0] * len(self.layers)
        trainable = 0
        for tensor in self.tensors:
            if tensor.layer is not None:
                counts[tensor.layer] += math.prod(tensor.shape)
                trainable += math.prod(tensor.shape) * tensor.trainable
        rows = [("", "Layer", "Output", "Weights"), ("", "Input", str(self.shapes[0]), "")]
        for index, layer in enumerate(self.layers):
            rows.append(
                (str(index), repr(layer), str(self.shapes[index + 1]), f"{counts[index]:,}")
            )
        total = f"{sum(counts):,} weights, {trainable:,} trainable"
        return f"{format_table(rows, '><<>')}\n{total}"


def format_table(rows: Sequence[Sequence[str]], alignments: str) -> str:
    """Lay out text in columns, each aligned by one character of `alignments`: < or >."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    line = "  ".join(f"{{:{side}{width}}}" for side, width in zip(alignments, widths, strict=True))
    return "\n".join(line.format(*row).rstrip() for row in rows)


@functools.cache
def _warn_of_missing_bfloat16() -> None:
    warnings.warn(
        'precision="bfloat16" needs the AVX-512 BF16 instructions, which are not available here, '
        "so the network computes in float32.",
        RuntimeWarning,
        stacklevel=2,
    )
