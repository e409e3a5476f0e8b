"""The rules for ONNX's operators that only move values."""

import math
from typing import Any

import numpy as np

from brisknet._io._import import axes, weighted
from brisknet._io._import.onnx_rules import RULES, Operator, numbers, rule
from brisknet._io._import.tensors import (
    Constant,
    Tensor,
    Traced,
    fixed,
    move,
    require_channels_last,
    require_size,
    reshape,
    transpose,
    unsqueeze,
)

RULES.update(
    Identity=lambda op, x: x,
    Flatten=lambda op, x: reshape(x, (math.prod(x.shape[: op.get("axis", 1)]), -1)),
    Unsqueeze=lambda op, x, given=None: unsqueeze(x, op.get("axes", None, given)),
    Concat=lambda op, *parts: axes.concatenate(parts, op.attributes["axis"]),
)


@rule("Dropout")
def _dropout(op: Operator, x: Tensor, rate: Any = None, training: Any = None) -> Any:
    if training is not None and fixed(training, "mode").any():
        raise ValueError("it is in training mode. Export the model in evaluation mode")
    return x, Constant(np.broadcast_to(True, x.shape))


@rule("Transpose")
def _transpose(op: Operator, x: Tensor) -> Tensor:
    return transpose(x, op.get("perm", range(len(x.shape))[::-1]))


@rule("Reshape")
def _reshape(op: Operator, x: Tensor, shape: Tensor) -> Tensor:
    extents = enumerate(numbers(shape, "shape"))
    return reshape(x, [n if n or op.get("allowzero") else x.shape[i] for i, n in extents])


@rule("Squeeze")
def _squeeze(op: Operator, x: Tensor, given: Tensor | None = None) -> Tensor:
    return move(x, np.squeeze, tuple(op.get("axes", (), given)) or None)


@rule("Expand")
def _expand(op: Operator, x: Tensor, shape: Tensor) -> Tensor:
    return move(x, np.broadcast_to, np.broadcast_shapes(x.shape, numbers(shape, "shape")))


@rule("Tile")
def _tile(op: Operator, x: Tensor, repeats: Tensor) -> Tensor:
    counts = numbers(repeats, "repeats")
    require_size([*x.shape, *counts])
    return move(x, np.tile, counts)


@rule("Slice")
def _slice(op: Operator, x: Tensor, *given: Tensor | None) -> Tensor:
    names = "starts", "ends", "axes", "steps"
    starts, ends, chosen, steps = map(op.get, names, [None] * 4, [*given, *[None] * 4])
    key = [slice(None)] * len(x.shape)
    for i, axis in enumerate(chosen or range(len(starts))):
        key[axis] = slice(starts[i], ends[i], steps[i] if steps else 1)
    return move(x, lambda array: array[tuple(key)])


@rule("Split")
def _split(op: Operator, x: Tensor, given: Tensor | None = None) -> list[Tensor]:
    axis, count = op.get("axis", 0), op.output_count
    sizes = op.get("split", [-(-x.shape[axis] // count)] * count, given)
    parts = np.split(x.array, np.cumsum(sizes[: count - 1], dtype=int), axis)
    return [move(x, lambda _, part: part, part) for part in parts]


@rule("Gather")
def _gather(op: Operator, x: Tensor, indices: Tensor) -> Tensor:
    axis = op.get("axis", 0)
    require_size([x.array.size // x.shape[axis], *indices.shape])
    if isinstance(indices, Traced):
        op.require(axis=0)
        return weighted.embedding(indices, x)
    return move(x, np.take, indices.array, axis)


@rule("GatherElements")
def _gather_elements(op: Operator, x: Tensor, indices: Tensor) -> Tensor:
    return axes.gather(x, indices, op.get("axis", 0))


def _addressed(x: Tensor, indices: Tensor) -> tuple[Any, ...]:
    """Turn indices whose last axis addresses the first axes of `x` into NumPy's key."""
    key = tuple(np.moveaxis(fixed(indices, "indices"), -1, 0))
    require_size([*indices.shape[:-1], *x.shape[len(key) :]])
    return key


@rule("GatherND")
def _gather_nd(op: Operator, x: Tensor, indices: Tensor) -> Tensor:
    op.require(batch_dims=0)
    return move(x, lambda array: array[_addressed(x, indices)])


@rule("ScatterND")
def _scatter_nd(op: Operator, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    op.require(reduction="none")
    sources = np.full(x.shape, -1)
    sources[_addressed(x, indices)] = np.arange(updates.array.size).reshape(updates.shape)
    return axes.assign(x, sources, updates)


@rule("SpaceToDepth")
def _space_to_depth(op: Operator, x: Tensor) -> Tensor:
    size, (rows, channels, height, width) = op.attributes["blocksize"], x.shape
    require_channels_last(axes.traced(x))
    blocks = reshape(x, (rows, channels, height // size, size, width // size, size))
    return reshape(transpose(blocks, (0, 3, 5, 1, 2, 4)), (rows, -1, height // size, width // size))


@rule("DepthToSpace")
def _depth_to_space(op: Operator, x: Tensor) -> Tensor:
    size, (rows, _, height, width) = op.attributes["blocksize"], x.shape
    if op.get("mode") == "CRD":
        depth, order = (-1, size, size), (0, 1, 4, 2, 5, 3)
    else:
        depth, order = (size, size, -1), (0, 3, 4, 1, 5, 2)
    x = move(reshape(x, (rows, *depth, height, width)), np.transpose, order)
    return reshape(x, (rows, -1, height * size, width * size))


@rule("Pad")
def _pad(op: Operator, x: Tensor, pads: Any = None, value: Any = None, given: Any = None) -> Tensor:
    widths = np.zeros((len(x.shape), 2), int)
    widths[op.get("axes", slice(None), given)] = np.reshape(op.get("pads", None, pads), (2, -1)).T
    mode = op.get("mode", "constant")
    if mode not in ("constant", "edge", "reflect", "wrap"):
        raise ValueError(f"there is no mode {mode!r}")
    return axes.pad(x, widths, mode, np.ravel(op.get("value", 0.0, value)).item())
