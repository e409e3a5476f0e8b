"""The form that both front ends feed, and the one translation of the order of axes.

A tensor of the source model is a `Constant`, or it is `Traced`: a node of the new graph, and an
array in the tensor's own shape that says where in the node's batch each element lies. A reshape,
transposition or slice only rearranges that array. A layer is added for it when a computation needs
the values in an order that they are not in, so a model's moves to and from channels-first vanish.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from brisknet import layers
from brisknet._base._types import Array, Shape
from brisknet.layers._sequences import Recurrent

LARGEST_TENSOR = 2**25
# The engine pads each line to whole vectors, so lines of fewer channels are best laid end to end.
_FEW_CHANNELS = 8
_CLOCK = itertools.count()


class MisfitError(Exception):
    """The model does not take its input with the axes in this order."""


def require_size(shape: Sequence[int]) -> None:
    """Refuse a tensor before it is allocated."""
    if math.prod(max(int(extent), 1) for extent in shape) > LARGEST_TENSOR:
        raise ValueError(
            f"a tensor of shape {tuple(map(int, shape))} is too large; the limit is "
            f"{LARGEST_TENSOR:,} values"
        )


@dataclass(eq=False)
class Node:
    """A call of a layer, or without a layer an input.

    Attributes:
        shape: One example's, with a number in the place of a free length.
        rows: The examples in the batch that is traced.
        origin: The source's array behind the weights. Calls with one origin may share a layer.
        curve: If the node is an element-wise function of an earlier one: that node, and the
            function's values at some fixed points.
        function: What the layer computes from its inputs, if it acts on each element alone.
        is_whole: Whether it is known to hold whole numbers.
        choices: If it holds positions along an axis, as an argmax does, the extent of that axis.
        tokens: For an input that is looked up in tables, the length of the shortest.
        sequence: For a recurrent layer's final state, the node that holds all its steps.
    """

    layer: layers.Layer | None
    inputs: tuple["Node", ...]
    shape: Shape
    rows: int
    origin: object = None
    curve: tuple["Node", Array] | None = None
    function: Callable[..., Array] | None = None
    is_whole: bool = False
    choices: int | None = None
    tokens: int | None = None
    sequence: "Node | None" = None
    time: int = field(default_factory=_CLOCK.__next__)
    picked: dict[object, "Node"] = field(default_factory=dict, repr=False)

    @property
    def size(self) -> int:
        return int(math.prod(self.shape))

    def index(self) -> Array:
        """Return the numbers of the batch's elements, in the batch's shape."""
        require_size((self.rows, *self.shape))
        return np.arange(self.rows * self.size, dtype=np.int32).reshape(self.rows, *self.shape)


def call(layer: layers.Layer, *inputs: Node, origin: object = None) -> Node:
    shape = layer._signature("its layer", [node.shape for node in inputs]).output
    return Node(layer, inputs, shape, inputs[0].rows, origin)


@dataclass(frozen=True, eq=False)
class Traced:
    """A tensor that depends on the input.

    Attributes:
        array: For each element, its number in `node.index()`.
        unpadded: If it is another tensor with zeros around it: that one, and the widths by axis.
        is_boolean: Whether PyTorch holds it as truth values, which a node holds as 0 and 1.
    """

    node: Node
    array: Array
    unpadded: tuple["Traced", Array] | None = None
    is_boolean: bool = False

    @property
    def shape(self) -> Shape:
        return tuple(self.array.shape)

    @functools.cached_property
    def distinct(self) -> int:
        """How many of the node's elements it holds."""
        is_held = np.zeros(self.node.rows * self.node.size, bool)
        is_held[self.array] = True
        return int(np.count_nonzero(is_held))


@dataclass(frozen=True, eq=False)
class Constant:
    """A tensor that does not depend on the input.

    Attributes:
        learns: Whether the source trains it. None where the source does not say.
        whole: The constant that it was cut or reshaped from.
    """

    array: Array
    learns: bool | None = None
    whole: "Constant | None" = None

    @property
    def shape(self) -> Shape:
        return tuple(self.array.shape)

    @property
    def origin(self) -> "Constant":
        return self.whole or self


Tensor: TypeAlias = Traced | Constant
# A result that is translated only if it is used, such as an LSTM's final cell.
Deferred: TypeAlias = Callable[[], Tensor]


def as_tensor(value: Any) -> Tensor:
    return value if isinstance(value, (Traced, Constant)) else Constant(np.asarray(value))


def fixed(x: Tensor, role: str = "weights") -> Array:
    if isinstance(x, Traced):
        raise ValueError(f"its {role} must not depend on the input")
    return x.array


def is_traced(*operands: Any) -> bool:
    return any(isinstance(operand, Traced) for operand in operands)


def move(x: Tensor, function: Callable[..., Any], *arguments: Any) -> Tensor:
    """Apply a function of arrays that only picks, repeats or reorders elements."""
    array = np.asarray(function(x.array, *arguments))
    if array.size > x.array.size:
        require_size(array.shape)
    return Traced(x.node, array) if isinstance(x, Traced) else Constant(array, x.learns, x.origin)


def _rearrange(
    x: Tensor, change: Callable[[Array], Array], of_widths: Callable[[Array], Array]
) -> Tensor:
    """Reorder axes or add some, and keep padding known so that a convolution can take it over."""
    if not (isinstance(x, Traced) and x.unpadded):
        return move(x, change)
    inner, widths = x.unpadded
    return Traced(
        x.node, change(x.array), (Traced(inner.node, change(inner.array)), of_widths(widths))
    )


def transpose(x: Tensor, order: Sequence[int]) -> Tensor:
    return _rearrange(x, lambda array: array.transpose(order), lambda widths: widths[list(order)])


def unsqueeze(x: Tensor, axes: Sequence[int]) -> Tensor:
    def with_new_axes(widths: Array) -> Array:
        longer = np.zeros((len(widths) + len(axes), 2), int)
        longer[np.delete(np.arange(len(longer)), axes)] = widths
        return longer

    return _rearrange(x, lambda array: np.expand_dims(array, axes), with_new_axes)


def reshape(x: Tensor, shape: Sequence[int]) -> Tensor:
    return move(x, np.reshape, tuple(shape))


def within_rows(node: Node, numbers: Array) -> Array:
    """Take element numbers with the rows on the first axis, and return them for one example."""
    starts = np.arange(node.rows).reshape(-1, *[1] * (numbers.ndim - 1)) * node.size
    places: Array = numbers[0]
    if len(numbers) != node.rows or places.max() >= node.size or (numbers - starts != places).any():
        raise ValueError("it mixes the rows of a batch, or treats them differently")
    return places


def in_order(places: Array, size: int) -> bool:
    return places.size == size and np.array_equal(places.ravel(), np.arange(size))


def _offsets(places: Array) -> list[list[int]]:
    """Write places as the outer sum of short lists, as those of a transposition or a slice are."""
    lists, rest, count = [], places.ravel(), 2
    while count * count <= rest.size * 64 and count < rest.size:
        if rest.size % count == 0:
            blocks = rest.reshape(-1, count)
            inner = blocks[0] - blocks[0].min()
            if ((starts := blocks - inner) == starts[:, :1]).all():
                lists.append(inner.tolist())
                rest, count = starts[:, 0], 1
        count += 1
    return [rest.tolist(), *reversed(lists)]


def take(node: Node, places: Array) -> Node:
    return call(layers.Take(places.shape, _offsets(places)), node)


def final_places(node: Node) -> Array:
    """Return where a recurrent layer's steps hold its final state."""
    assert isinstance(node.layer, Recurrent)
    channels = np.arange(node.shape[-1])
    return np.where(channels < node.layer.units, node.size - len(channels) + channels, channels)


def _picked(node: Node, places: Array) -> Node:
    channels, layer = node.shape[-1], node.layer
    if isinstance(layer, layers.Take):
        earlier = functools.reduce(np.add.outer, map(np.array, layer.offsets))
        return pick(node.inputs[0], earlier.ravel()[places])
    if in_order(places, node.size):
        if isinstance(layer, (layers.Flatten, layers.Reshape)):
            return pick(node.inputs[0], places)
        return call(layers.Flatten() if places.ndim == 1 else layers.Reshape(places.shape), node)
    if (
        isinstance(layer, Recurrent)
        and layer.return_sequences
        and np.isin(places, final_places(node)).all()
    ):
        if "final" not in node.picked:
            node.picked["final"] = call(replace(layer, return_sequences=False), *node.inputs)
            node.picked["final"].sequence, node.picked["final"].origin = node, node.origin
        return pick(node.picked["final"], places % channels)
    if isinstance(layer, layers.Concatenate):
        lines, columns = np.divmod(places, channels)
        for part in node.inputs:
            if columns.min() >= 0 and columns.max() < part.shape[-1]:
                return pick(part, lines * part.shape[-1] + columns)
            columns -= part.shape[-1]
    start = int(places.flat[0])
    stop = start + places.size * channels // node.size
    if np.array_equal(places.ravel(), node.index()[0, ..., start:stop].ravel()):
        part = call(layers.ChannelSlice(start, stop), node)
        return pick(part, np.arange(part.size).reshape(places.shape))
    return take(node, places)


def pick(node: Node, places: Array) -> Node:
    """Return a node whose example is `example.flat[places]`, by the cheapest layer that does it."""
    if places.shape == node.shape and in_order(places, node.size):
        return node
    key = places.shape, places.astype(np.int32).tobytes()
    if key not in node.picked:
        node.picked[key] = _picked(node, places)
    return node.picked[key]


class Lines:
    """Sees a tensor as lines: the parts, spanning some axes, that a computation takes one by one.

    The other axes only count the lines, whichever of them holds the rows. So the lines are taken in
    the order in which they lie, and `restore` undoes that.
    """

    def __init__(self, x: Traced, axes: Sequence[int]) -> None:
        self._axes, self._last = list(axes), list(range(-len(axes), 0))
        moved = np.moveaxis(x.array, self._axes, self._last)
        self._counts = moved.shape[: moved.ndim - len(axes)]
        self._order = np.argsort(moved.reshape(math.prod(self._counts), -1)[:, 0], kind="stable")
        self.count, uneven = divmod(len(self._order), x.node.rows)
        if uneven:
            raise ValueError("it mixes the rows of a batch, or treats them differently")
        if math.prod(x.node.shape[:-1]) == self.count > 1:
            self.shape = x.node.shape[:-1]  # in which a layer should see lines of one axis
        elif self.count == x.node.size > 1 and len(x.node.shape) < 3:
            self.shape = x.node.shape  # a grey image or a plain signal
        else:
            self.shape = (self.count,) if self.count > 1 else ()

    def places(self, x: Traced) -> Array:
        """Return (lines of one example, *line's shape), for any tensor with these other axes."""
        moved = np.moveaxis(x.array, self._axes, self._last)
        line = moved.shape[len(self._counts) :]
        lines = moved.reshape(-1, *line)[self._order]
        return within_rows(x.node, lines.reshape(x.node.rows, -1, *line))

    def restore(self, node: Node, line: Shape | None = None) -> Traced:
        """Return the tensor whose lines a node holds. By default they are its last axis."""
        line = node.shape[-1:] if line is None else line
        lines = np.empty((len(self._order), *line), np.int32)
        lines[self._order] = node.index().reshape(-1, *line)
        lines = lines.reshape((*self._counts, *line))
        return Traced(node, np.moveaxis(lines, self._last, self._axes))


def compact(x: Traced) -> Traced:
    """Return the same tensor on a node that holds each of its elements once, and no others."""
    node = x.node
    if x.array.size == node.rows * node.size == x.distinct:
        return x
    lines = Lines(x, [])
    places = lines.places(x)
    channels = np.unique(places % node.shape[-1])
    width, is_wide = len(channels), len(channels) >= _FEW_CHANNELS
    is_slice = channels[-1] - channels[0] < width  # which takes a free length too
    if places.size == width * math.prod(node.shape[:-1]) and (is_wide or is_slice):
        places = places.reshape(*node.shape[:-1], width)
    elif is_wide and places.size > width and places.size % width == 0:
        places = places.reshape(-1, width)
    return lines.restore(pick(node, places), ())


def on_channels(
    x: Traced, axis: int, make: Callable[[Array], layers.Layer], origin: object = None
) -> Traced:
    """Apply a layer that takes one axis as its channels.

    `make` gets the order in which those lie, and arranges its weights to match. This is what makes
    the flattening of a channels-first image free.
    """
    lines = Lines(x, [axis])
    places = lines.places(x)
    order = np.argsort(places[0], kind="stable")
    layer = make(order)
    node = call(layer, pick(x.node, places[:, order].reshape(*lines.shape, -1)), origin=origin)
    result = lines.restore(node)
    if isinstance(layer, layers.Dense):
        return result
    return Traced(node, result.array.take(np.argsort(order), axis))


def require_channels_last(x: Traced) -> None:
    """Object if axis 1, which a convolution takes for the channels, is an input's earlier axis."""
    node, channels = x.node, x.shape[1]
    while node.inputs and node.inputs[0].size == node.size:
        if isinstance(node.layer, layers.Take) or node.origin is not None:
            return
        node = node.inputs[0]
    if node.inputs or channels == node.shape[-1] == 1:
        return
    step = x.array.take(1, 1).flat[0] - x.array.flat[0] if channels > 1 else None
    for axis, extent in enumerate(node.shape[:-1]):
        if extent == channels and step in (None, math.prod(node.shape[axis + 1 :])):
            raise MisfitError(f"the model takes axis {axis} of {node.shape} for the channels")
