"""Recurrent layers and attention."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from brisknet import layers
from brisknet._io._import.arithmetic import HUGE, add, mask, multiply, subtract, unary
from brisknet._io._import.axes import concatenate, reduce, softmax, traced
from brisknet._io._import.selection import greater, where
from brisknet._io._import.tensors import (
    Constant,
    Deferred,
    Lines,
    Tensor,
    Traced,
    call,
    final_places,
    fixed,
    move,
    pick,
    reshape,
)
from brisknet._io._import.weighted import dense, learns, matmul, origin_of, swapped

_MOST_UNROLLED = 256  # steps, at a dozen layers each


class Cell(NamedTuple):
    """One direction of a recurrent layer, with its arrays as `layers.RNN` holds them.

    Attributes:
        kind: "lstm", "gru", or for a plain one "tanh" or "relu".
        resets_first: Whether a GRU applies its reset gate before the product with U.
    """

    kind: str
    W: Tensor
    U: Tensor
    b: Tensor | None
    c: Tensor | None
    resets_first: bool = False

    def step(self, x: Tensor, h: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        """Return the next h and cell, by plain layers."""
        p, q = dense(x, self.W, self.b), dense(h, self.U, self.c)
        if self.kind == "lstm":
            i, f, g, o = _parts(add(p, q), 4)
            i, f, o = (unary("sigmoid", gate) for gate in (i, f, o))
            cell = add(multiply(f, cell), multiply(i, unary("tanh", g)))
            return multiply(o, unary("tanh", cell)), cell
        if self.kind != "gru":
            return unary(self.kind, add(p, q)), cell
        r, z, _ = (unary("sigmoid", gate) for gate in _parts(add(p, q), 3))
        if self.resets_first:
            memory = _parts(dense(multiply(r, h), self.U, self.c), 3)[2]
        else:
            memory = multiply(r, _parts(q, 3)[2])
        n = unary("tanh", add(_parts(p, 3)[2], memory))
        return add(n, multiply(z, subtract(h, n))), cell


def _parts(x: Tensor, count: int) -> list[Tensor]:
    return [move(x, lambda array, i: np.split(array, count, -1)[i], i) for i in range(count)]


def _stack(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    return concatenate([move(x, np.expand_dims, axis) for x in tensors], axis)


def _unrolled(x: Tensor, cells: Sequence[Cell], starts: Sequence[Tensor]) -> list[Tensor]:
    if x.shape[0] > _MOST_UNROLLED:
        raise ValueError(
            f"with a starting state, a final cell or a GRU's early reset, it may have at most "
            f"{_MOST_UNROLLED} steps"
        )
    results = []
    for direction, cell in enumerate(cells):
        h, memory = (move(start, np.take, direction, 0) for start in starts)
        steps, order = [], -1 if direction else 1
        for t in range(x.shape[0])[::order]:
            h, memory = cell.step(move(x, np.take, t, 0), h, memory)
            steps.append(h)
        results.append((_stack(steps[::order]), h, memory))
    sequences, finals, memories = zip(*results, strict=True)
    return [_stack(sequences, 2), _stack(finals), _stack(memories)]


def _on_sequences(x: Traced, layer: layers.Layer, origin: object) -> Traced:
    """Apply a layer to (steps, rows, channels)."""
    lines = Lines(x, [0, 2])
    if lines.count > 1:
        raise ValueError("it must get one sequence for each row of a batch")
    node = call(layer, pick(x.node, lines.places(x)[0]), origin=origin)
    return lines.restore(node, node.shape)


def recurrent(
    x: Tensor, cells: Sequence[Cell], h: Tensor | None, memory: Tensor | None
) -> tuple[Tensor, Tensor, Deferred]:
    """Run one or two directions over (steps, rows, channels), from a state or from zeros.

    Returns:
        Every step's h as (steps, rows, directions, units), and the final h and cell, each as
        (directions, rows, units).
    """
    first, units = cells[0], cells[0].U.shape[0]
    zeros = Constant(np.zeros((len(cells), x.shape[1], units)), learns=False)
    starts = [zeros if start is None else start for start in (h, memory)]
    unrolled = functools.cache(lambda: _unrolled(x, cells, starts))
    if first.resets_first or any(isinstance(s, Traced) or s.array.any() for s in starts):
        return unrolled()[0], unrolled()[1], lambda: unrolled()[2]
    arrays = [array for cell in cells for array in (cell.W, cell.U, cell.b, cell.c)]
    no_bias = np.zeros(first.U.shape[1])
    options: dict[str, Any] = {
        "weights": [no_bias if array is None else fixed(array) for array in arrays],
        "trainable": learns(*arrays),
    }
    kind = {"lstm": layers.LSTM, "gru": layers.GRU}.get(first.kind, layers.RNN)
    if kind is layers.RNN:
        options["nonlinearity"] = first.kind
    layer = kind(units, True, len(cells) == 2, **options)
    steps = reshape(_on_sequences(traced(x), layer, origin_of(first.W)), (*x.shape[:2], -1, units))
    node = traced(steps).node
    ends = np.stack([steps.array[-1, :, 0], steps.array[0, :, -1]])[: len(cells)]
    width = node.shape[-1]
    final = Traced(pick(node, final_places(node)), ends // node.size * width + ends % width)
    return steps, final, lambda: unrolled()[2]


def is_boolean(x: Tensor) -> bool:
    return x.is_boolean if isinstance(x, Traced) else x.array.dtype == bool


def attention_weights(
    queries: Tensor, keys: Tensor, bias: Tensor | None, causal: bool, scale: float | None = None
) -> Tensor:
    """Return softmax(scale * queries @ keys.T + bias). A boolean bias is true where it allows."""
    scale = queries.shape[-1] ** -0.5 if scale is None else scale
    scores = matmul(multiply(queries, scale), swapped(keys))
    if bias is not None and is_boolean(bias):
        bias = where(bias, 0.0, -np.inf)
    if causal:
        earlier = Constant(np.tri(*scores.shape[-2:], dtype=bool))
        bias = where(earlier, 0.0 if bias is None else bias, -np.inf)
    shares = softmax(scores if bias is None else add(scores, bias), -1)
    if not isinstance(bias, Traced):
        return shares
    return mask(shares, greater(reduce("max", bias, [-1], True), -HUGE))  # zeros if no key is seen


def self_attention(x: Tensor, heads: int, causal: bool, arrays: Sequence[Tensor | None]) -> Tensor:
    """Apply `layers.SelfAttention` to (steps, rows, channels). A bias may be None."""
    weights = [fixed(array) for array in arrays if array is not None]
    layer = layers.SelfAttention(
        heads, causal, weights=weights, bias=len(weights) == 4, trainable=learns(*arrays)
    )
    return _on_sequences(traced(x), layer, origin_of(arrays[0]))
