"""Products, normalisations and look-ups."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from brisknet import layers
from brisknet._base._types import Array
from brisknet._io._import.arithmetic import add, multiply, power, rescale
from brisknet._io._import.axes import beside, reduce, traced
from brisknet._io._import.tensors import (
    Constant,
    Lines,
    Node,
    Tensor,
    Traced,
    call,
    fixed,
    in_order,
    move,
    on_channels,
    pick,
    require_channels_last,
    require_size,
    reshape,
)


def learns(*weights: Tensor | None) -> bool:
    """Whether to train a layer: unless the source has frozen all of its weights."""
    return {getattr(each, "learns", None) for each in weights if each is not None} != {False}


def origin_of(weights: Tensor | None) -> object:
    return weights.origin if isinstance(weights, Constant) else None


def product_options(W: Array, source: Tensor, bias: Tensor | None) -> dict[str, Any]:
    """Return the keywords that give a dense or convolution layer its weights."""
    weights = [W] if bias is None else [W, fixed(bias)]
    return {"weights": weights, "bias": bias is not None, "trainable": learns(source, bias)}


def swapped(x: Tensor) -> Tensor:
    return move(x, np.swapaxes, -1, -2)


def dense(x: Tensor, W: Tensor, bias: Tensor | None = None, axis: int = -1) -> Tensor:
    """Return x @ W + bias, where W is a matrix."""
    if isinstance(x, Constant) or isinstance(W, Traced):
        return matmul(x, W) if bias is None else add(matmul(x, W), bias)
    inputs, units = W.shape
    if x.shape[axis] != inputs:
        raise ValueError(f"it got the shape {x.shape}, but its weights take {inputs} values")
    if bias is not None and (isinstance(bias, Traced) or bias.shape != (units,)):
        return add(dense(x, W, None, axis), bias)

    def make(order: Array) -> layers.Layer:
        return layers.Dense(units, **product_options(W.array[order], W, bias))

    return on_channels(x, axis, make, W.origin)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """Return a @ b, as NumPy means it."""
    if len(b.shape) == 1:
        return move(matmul(a, reshape(b, (-1, 1))), np.squeeze, -1)
    if len(a.shape) == 1:
        return move(matmul(reshape(a, (1, -1)), b), np.squeeze, -2)
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*stack, a.shape[-2], b.shape[-1])
    require_size(shape)
    if isinstance(a, Constant) and isinstance(b, Constant):
        require_size([math.prod(shape) * a.shape[-1] // 64])  # which bounds the time
        return Constant(a.array @ b.array)
    if isinstance(a, Constant):
        return swapped(matmul(swapped(b), swapped(a)))
    if isinstance(b, Constant) and math.prod(b.shape[:-2]) == 1:
        return reshape(dense(a, reshape(b, b.shape[-2:])), shape)
    if isinstance(b, Constant) and np.diff(a.array // a.node.size, axis=-2).any():
        # The batch's rows are the matrices' rows, so make each of those a matrix.
        product = matmul(move(a, np.expand_dims, -2), move(b, np.expand_dims, -3))
        return reshape(product, shape)
    a, b = (move(x, np.broadcast_to, (*stack, *x.shape[-2:])) for x in (a, b))
    operands = traced(a), beside(b, traced(a), [-2, -1])
    lines = Lines(operands[0], [-2, -1])
    nodes = [pick(x.node, lines.places(x)[0 if lines.count == 1 else ...]) for x in operands]
    return lines.restore(call(layers.MatMul(), *nodes), shape[-2:])


def einsum(equation: str, operands: Sequence[Tensor]) -> Tensor:
    """Return a sum of products of two tensors, as one product of matrices."""
    terms = re.fullmatch(r"(\w+),(\w+)->(\w*)", equation.replace(" ", ""))
    letters = [letter for term in terms.groups() for letter in set(term)] if terms else []
    if not terms or len(letters) < len("".join(terms.groups())) or 1 in Counter(letters).values():
        raise ValueError(f"{equation!r} is no product of two operands with explicit axes")
    (first, second, result), (a, b) = terms.groups(), operands
    extents = dict(zip(first + second, a.shape + b.shape, strict=True))
    stacked = [axis for axis in result if axis in first and axis in second]
    summed = [axis for axis in first if axis not in result]
    left, right = ([x for x in term if x not in stacked + summed] for term in (first, second))

    def matrices(x: Tensor, term: str, rows: list[str], columns: list[str]) -> Tensor:
        x = move(x, np.transpose, [term.index(axis) for axis in stacked + rows + columns])
        return reshape(x, (*x.shape[: len(stacked)], math.prod(extents[i] for i in rows), -1))

    product = matmul(matrices(a, first, left, summed), matrices(b, second, summed, right))
    order = stacked + left + right
    product = reshape(product, [extents[axis] for axis in order])
    return move(product, np.transpose, [order.index(axis) for axis in result])


def _vectors(size: int, gain: Tensor | None, bias: Tensor | None, *others: Tensor) -> list[Array]:
    arrays = [
        np.ones(size) if gain is None else fixed(gain),
        np.zeros(size) if bias is None else fixed(bias),
        *map(fixed, others),
    ]
    return [array.reshape(size) for array in arrays]


def batch_norm(
    x: Tensor, gain: Tensor | None, bias: Tensor | None, *statistics: Tensor, **settings: float
) -> Tensor:
    """Normalise axis 1 with a running mean and variance."""
    if len(x.shape) > 2:
        require_channels_last(traced(x))
    arrays = _vectors(x.shape[1], gain, bias, *statistics)
    options: dict[str, Any] = {"trainable": learns(gain, bias), **settings}

    def make(order: Array) -> layers.Layer:
        return layers.BatchNorm(weights=[array[order] for array in arrays], **options)

    return on_channels(traced(x), 1, make, origin_of(statistics[0]))


def layer_norm(
    x: Tensor, axis: int, gain: Tensor | None, bias: Tensor | None, epsilon: float
) -> Tensor:
    """Normalise over all axes from one on."""
    flat = reshape(x, (*x.shape[:axis], -1))
    arrays, trainable = _vectors(flat.shape[-1], gain, bias), learns(gain, bias)

    def make(order: Array) -> layers.Layer:
        return layers.LayerNorm(epsilon, weights=[a[order] for a in arrays], trainable=trainable)

    return reshape(on_channels(traced(flat), -1, make, origin_of(gain)), x.shape)


def rms_norm(x: Tensor, axis: int, gain: Tensor | None, epsilon: float) -> Tensor:
    """Divide by the root mean square over all axes from one on."""
    squares = reduce("mean", multiply(x, x), range(len(x.shape))[axis:], True)
    normalised = multiply(x, power(add(squares, epsilon), -0.5))
    return normalised if gain is None else multiply(normalised, gain)


def local_response_norm(
    x: Tensor, before: int, size: int, alpha: float, beta: float, offset: float
) -> Tensor:
    """Return x / (offset + alpha * the mean square of some neighbouring channels) ** beta."""
    require_size([x.shape[1]] * 2)
    neighbours, channels = np.ogrid[: x.shape[1], : x.shape[1]]
    band = (neighbours >= channels - before) & (neighbours < channels - before + size)
    means = dense(multiply(x, x), Constant(band / size, learns=False), axis=1)
    return multiply(x, power(rescale(means, alpha, offset), -beta))


def group_norm(
    x: Tensor, groups: int, gain: Tensor | None, bias: Tensor | None, epsilon: float
) -> Tensor:
    grouped = reshape(x, (x.shape[0], groups, -1))
    ones = Constant(np.ones(grouped.shape[-1]), learns=False)
    x = reshape(layer_norm(grouped, -1, ones, None, epsilon), x.shape)
    if gain is not None:
        factors, trainable = fixed(gain).reshape(x.shape[1]), learns(gain)

        def make(order: Array) -> layers.Layer:
            return layers.Scale(weights=[factors[order]], trainable=trainable)

        x = on_channels(traced(x), 1, make, origin_of(gain))
    return x if bias is None else add(x, reshape(bias, (-1, *[1] * (len(x.shape) - 2))))


def _evaluate(node: Node, known: dict[Node, Array], values: Array) -> Array:
    """Follow a node's element-wise functions back, and compute it from `values` at their start."""
    if node not in known:
        operands = (_evaluate(each, known, values) for each in node.inputs)
        known[node] = values if node.function is None else node.function(*operands)
    return known[node]


def _without_guards(tokens: Traced, count: int) -> Traced:
    """Skip what leaves every valid token as it is, such as a cast, a clamp or a wrap from the end.

    The layer refuses all other values, so it never looks up another row than the source.
    """
    if tokens.node.function is None:
        return tokens
    valid = np.arange(count, dtype=np.float64)
    known: dict[Node, Array] = {}
    is_same = np.array_equal(_evaluate(tokens.node, known, valid), valid)
    start, *others = (node for node in known if node.function is None)
    is_own = not others and start.shape == tokens.node.shape
    return Traced(start, tokens.array) if is_same and is_own else tokens


def embedding(tokens: Traced, table: Tensor) -> Tensor:
    """Return table[tokens]."""
    vectors = fixed(table).reshape(table.shape[0], -1)
    tokens = _without_guards(tokens, len(vectors))
    lines, node = Lines(tokens, []), tokens.node
    places = lines.places(tokens)
    if node.inputs or len(node.shape) > 1 or not (places.size == 1 or in_order(places, node.size)):
        raise ValueError("it must look up a whole input of (steps,), or one column of it")
    node.tokens = min(len(vectors), node.tokens or len(vectors))
    options: dict[str, Any] = {"weights": [vectors], "trainable": learns(table)}
    kind = layers.Embedding if places.size == node.size else layers.CategoryEmbedding
    node = call(kind(*vectors.shape, **options), pick(node, places), origin=origin_of(table))
    found = Lines(Traced(tokens.node, tokens.array[..., None]), [-1]).restore(node)
    return reshape(found, (*tokens.shape, *table.shape[1:]))
