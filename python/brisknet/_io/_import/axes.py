"""Operators that work along axes: joining, assignment, padding, reductions and softmax."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from brisknet import layers
from brisknet._base._types import Array
from brisknet._io._import.arithmetic import add, multiply, rescale, subtract, unary
from brisknet._io._import.selection import equal, greater, logical_not, where
from brisknet._io._import.tensors import (
    Constant,
    Lines,
    Node,
    Tensor,
    Traced,
    call,
    compact,
    in_order,
    move,
    on_channels,
    pick,
    require_size,
)

_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "max": np.max,
    "mean": np.mean,
    "min": np.min,
    "norm": lambda array, axes, keepdims: np.sqrt(np.sum(array**2.0, axes, keepdims=keepdims)),
    "sum": np.sum,
}


def traced(x: Tensor) -> Traced:
    if not isinstance(x, Traced):
        raise ValueError("it is applied to a constant. Export the model with constants folded")
    return x


def beside(constant: Tensor, x: Traced, axes: Sequence[int]) -> Traced:
    """Give a constant a node. It has the shape of `x` on all but some axes, and so its rows."""
    if isinstance(constant, Traced):
        return constant
    for axis in axes:
        x = Traced(x.node, x.array.take([0], axis))
    starts = Traced(x.node, x.array - x.array % x.node.size)
    return traced(add(multiply(starts, 0), constant))


def _are_channels(x: Traced, axis: int) -> bool:
    if x.shape[axis] == 1:
        return bool(x.node.shape[-1] == 1)
    step = x.array.take(1, axis).flat[0] - x.array.flat[0]
    return bool(step == 1 and x.shape[axis] <= x.node.shape[-1])


def _flat(x: Traced) -> Node:
    return pick(x.node, np.arange(x.node.size))


def _renumbered(x: Traced, node: Node, start: int) -> Array:
    """Return the numbers of a tensor's elements where its node is a flat part of another."""
    rows, places = np.divmod(x.array, x.node.size)
    return np.asarray(rows * node.size + start + places)


def _end_to_end(parts: Sequence[Traced]) -> list[Traced]:
    """Return the same tensors, all on one flat node."""
    parts = list(map(compact, parts))
    node = call(layers.Concatenate(), *map(_flat, parts))
    starts = np.cumsum([0, *(x.node.size for x in parts)]).tolist()
    return [
        Traced(node, _renumbered(x, node, start)) for x, start in zip(parts, starts, strict=False)
    ]


def concatenate(tensors: Sequence[Tensor], axis: int) -> Tensor:
    require_size([sum(x.array.size for x in tensors)])
    tensors = [x for x in tensors if x.array.size] or tensors
    first = next((x for x in tensors if isinstance(x, Traced)), None)
    if first is None:
        return Constant(np.concatenate([x.array for x in tensors], axis))
    parts = [beside(x, first, [axis]) for x in tensors]
    joined = np.concatenate([x.array for x in parts], axis)
    if all(x.node is first.node for x in parts):
        return Traced(first.node, joined)
    given = [x for x in tensors if isinstance(x, Traced)]
    if guide := next((x for x in given if _are_channels(x, axis)), None):
        lines = Lines(guide, [axis])
        nodes = [pick(x.node, lines.places(x).reshape(*lines.shape, -1)) for x in parts]
        return lines.restore(call(layers.Concatenate(), *nodes))
    # On any other axis, the parts are laid end to end as they lie.
    parts = _end_to_end(parts)
    return Traced(parts[0].node, np.concatenate([x.array for x in parts], axis))


def _first_of_each_row(shape: Sequence[int], is_written: Array, written: Traced) -> Traced:
    """Find the axis of a constant that some assigned values take for the rows."""
    node = written.node
    for axis, extent in enumerate(shape):
        rows = np.broadcast_to(np.indices(shape, np.int32, sparse=True)[axis], shape)
        if extent == node.rows and np.array_equal(rows[is_written], written.array // node.size):
            return Traced(node, rows * node.size)
    raise ValueError("it mixes the rows of a batch, or treats them differently")


def assign(x: Tensor, sources: Array, values: Tensor) -> Tensor:
    """Return `x` with `values.flat[sources]` in its place, wherever `sources` is not negative."""
    is_written = sources >= 0
    if not is_written.any():
        return x
    if is_written.all() or isinstance(values, Constant):
        everywhere = move(values, np.take, sources)
        return everywhere if is_written.all() else where(Constant(is_written), everywhere, x)
    written = traced(move(values, np.take, sources[is_written]))
    if isinstance(x, Constant):
        x = beside(x, _first_of_each_row(x.shape, is_written, written), [])
    old, new = _end_to_end([x, written])
    numbers = old.array.copy()
    numbers[is_written] = new.array
    return Traced(old.node, numbers)


def pad(x: Tensor, widths: Array, mode: str, value: float = 0.0) -> Tensor:
    """Pad by (before, after) for each axis, in one of NumPy's modes. A negative width crops."""
    cuts = zip(np.maximum(-widths, 0), x.shape, strict=True)
    kept = tuple(slice(before, extent - after) for (before, after), extent in cuts)
    x, widths = move(x, lambda array: array[kept]), np.maximum(widths, 0)
    require_size(
        [extent + sum(map(int, pair)) for extent, pair in zip(x.shape, widths, strict=True)]
    )
    if mode != "constant" or not widths.any():
        return move(x, np.pad, widths, mode)
    if isinstance(x, Constant):
        return Constant(np.pad(x.array, widths, constant_values=value))
    x = compact(x)
    filler = call(layers.Rescale(0, value), pick(x.node, np.zeros(1, int)))
    node = call(layers.Concatenate(), _flat(x), filler)
    numbers = np.pad(_renumbered(x, node, 0), widths, "edge")
    is_inside = np.pad(np.ones(x.shape, bool), widths)
    numbers = np.where(is_inside, numbers, (numbers // node.size + 1) * node.size - 1)
    return Traced(node, numbers, (x, widths) if value == 0 else None)


def _pooled(x: Traced, axes: Sequence[int], takes_maximum: bool) -> Traced:
    lines, node = Lines(x, axes), x.node
    places = np.sort(lines.places(x).reshape(lines.count, -1), axis=1)
    spans_positions = node.shape[-1] == lines.count and in_order(places.T, node.size)
    layer: layers.Layer
    if spans_positions and len(node.shape) == 3:
        layer = layers.GlobalMaxPool2D() if takes_maximum else layers.GlobalAvgPool2D()
    elif takes_maximum or (len(node.shape) > 1 and in_order(places.T, node.size)):
        layer = layers.GlobalMaxPool1D() if takes_maximum else layers.GlobalAvgPool1D()
        node = pick(node, places.T)
    else:
        shares = np.full((places.shape[1], 1), 1 / places.shape[1])
        layer = layers.Dense(1, weights=[shares], bias=False, trainable=False)
        node = pick(node, places.reshape(*lines.shape, -1))
    return lines.restore(call(layer, node), (1,) * len(axes))


def reduce(kind: str, x: Tensor, axes: Sequence[int], keep_axes: bool) -> Tensor:
    """Take one of `_REDUCTIONS` over some axes, or with none over all."""
    axes = tuple(axes) or tuple(range(len(x.shape)))
    if isinstance(x, Constant):
        return Constant(np.asarray(_REDUCTIONS[kind](x.array, axes, keepdims=keep_axes)))
    if kind == "norm":
        return unary("sqrt", reduce("sum", multiply(x, x), axes, keep_axes))
    if kind == "min":
        return multiply(reduce("max", multiply(x, -1), axes, keep_axes), -1)
    count = math.prod(x.shape[axis] for axis in axes)
    result: Tensor = _pooled(x, axes, kind == "max") if count > 1 else x
    if kind == "sum":
        result = multiply(result, Constant(np.array(count), learns=False))
    return result if keep_axes else move(result, np.squeeze, axes)


def position_of(kind: str, x: Tensor, axis: int, keep_axis: bool, last: bool = False) -> Tensor:
    """Return the index of the first "max" or "min" along an axis, or of the last."""
    count, extreme = x.shape[axis], reduce(kind, x, [axis], True)
    falls_short = greater(extreme, x) if kind == "max" else greater(x, extreme)
    ranks = np.arange(count) if last else np.arange(count)[::-1]
    ranks = ranks.reshape(-1, *[1] * (len(x.shape) - 1 - axis % len(x.shape)))
    best = reduce("max", multiply(logical_not(falls_short), ranks), [axis], keep_axis)
    index = best if last else rescale(best, -1, count - 1)
    if isinstance(index, Constant):
        return Constant(index.array.astype(np.int64))
    index.node.is_whole, index.node.choices = True, count
    return index


def gather(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Return the elements at `indices` along one axis, and at their own places along the others."""
    key: list[Any] = list(np.indices(indices.shape, sparse=True))
    if isinstance(indices, Constant):
        key[axis] = indices.array
        return move(x, lambda array: array[tuple(key)])
    if indices.node.choices != x.shape[axis] or indices.shape[axis] != 1:
        raise ValueError("its indices must be constants, or an argmax or argmin along its axis")
    positions: Array = np.indices(x.shape, sparse=True)[axis]
    return reduce("sum", where(equal(indices, positions), x, 0), [axis], True)


def log_sum_exp(x: Tensor, axes: Sequence[int], keep_axes: bool) -> Tensor:
    most = reduce("max", x, axes, True)
    rest = unary("log", reduce("sum", unary("exp", subtract(x, most)), axes, True))
    return reduce("sum", add(most, rest), axes, keep_axes)


def softmax(x: Tensor, axis: int, logarithm: bool = False) -> Tensor:
    layer = layers.Function("log_softmax") if logarithm else layers.Activation("softmax")
    if isinstance(x, Constant):
        logarithms = subtract(x, log_sum_exp(x, [axis], True))
        return logarithms if logarithm else unary("exp", logarithms)
    return on_channels(x, axis, lambda order: layer)
