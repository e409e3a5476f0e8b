"""Element-wise functions and arithmetic."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from brisknet import layers
from brisknet._base._types import Array
from brisknet._io._import.tensors import (
    Constant,
    Node,
    Tensor,
    Traced,
    as_tensor,
    call,
    compact,
    fixed,
    is_traced,
    move,
    pick,
    require_size,
    within_rows,
)
from brisknet.layers._images import Convolution

# Stands for infinity, as in a mask. Sums of a few of them still fit in float32.
HUGE = 1e37

_erfc = np.vectorize(math.erfc, otypes=[float])
# What the element-wise layers compute, for constants.
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "exp": np.exp,
    "gelu": lambda x: x * _FUNCTIONS["normal_cdf"](x),
    "hard_sigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "hard_swish": lambda x: x * _ACTIVATIONS["hard_sigmoid"](x),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "selu": lambda x: np.where(x > 0, 1.0507009873554805 * x, 1.7580993408473768 * np.expm1(x)),
    "sigmoid": lambda x: np.exp(-np.logaddexp(0, -x)),
    "silu": lambda x: x * _ACTIVATIONS["sigmoid"](x),
    "softplus": lambda x: np.logaddexp(0, x),
    "tanh": np.tanh,
}
_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "abs": np.abs,
    "log": np.log,
    "normal_cdf": lambda x: _erfc(-x / math.sqrt(2)) / 2,
    "reciprocal": lambda x: 1 / x,
    "sin": np.sin,
    "sqrt": np.sqrt,
}
_JUMPING: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "round": np.rint,
    "step": lambda x: np.where(x > 0, 1.0, 0.0),
}

# Exporters spell these activations out, each in its own way. They are known by their values.
_FAR = np.logspace(1, 38, 38)
_POINTS = np.concatenate([-_FAR, np.linspace(-9, 9, 145), _FAR])
with np.errstate(under="ignore"):
    _SPELLED_OUT = {
        name: _ACTIVATIONS[name](_POINTS)
        for name in ("silu", "gelu", "mish", "hard_sigmoid", "hard_swish")
    }


def _element_wise(layer: layers.Layer, function: Callable[..., Array], *inputs: Node) -> Node:
    """Call a layer that computes `function`, or an activation if that completes one."""
    node = call(layer, *inputs)
    node.function, node.is_whole = function, function in _JUMPING.values()
    bases, values = zip(*(each.curve or (each, _POINTS) for each in inputs), strict=True)
    # Values at some points do not show what a jump does between them.
    if len(set(bases)) == 1 and not node.is_whole and not isinstance(layer, layers.Mask):
        curve = function(*values)
        for name, known in _SPELLED_OUT.items():
            if np.allclose(curve, known, 1e-6, 1e-6):
                node = call(layers.Activation(name), bases[0])
                if name != "hard_sigmoid":  # which may yet become part of a hard swish
                    return node
        node.curve = bases[0], curve
    return node


def apply(x: Tensor, layer: layers.Layer, function: Callable[[Array], Array]) -> Tensor:
    """Apply a layer that computes `function` of each element."""
    if isinstance(x, Constant):
        return Constant(np.asarray(function(x.array)))
    if x.distinct < x.node.rows * x.node.size:
        x = compact(x)
    return Traced(_element_wise(layer, function, x.node), x.array)


def unary(name: str, x: Tensor) -> Tensor:
    """Apply an element-wise activation or `Function`, by its name."""
    if name in _ACTIVATIONS:
        return apply(x, layers.Activation(name), _ACTIVATIONS[name])
    return apply(x, layers.Function(name), (_FUNCTIONS | _JUMPING)[name])


def dropout(x: Tensor, rate: float) -> Tensor:
    if isinstance(x, Constant):
        return x
    x = compact(x)
    return Traced(call(layers.Dropout(rate), x.node), x.array)


def rescale(x: Tensor, scale: float, offset: float) -> Tensor:
    if (scale, offset) == (1, 0):
        return x
    return apply(x, layers.Rescale(scale, offset), lambda array: array * scale + offset)


def spread(x: Tensor, other: Tensor) -> Traced:
    """Return `x` in the shape that broadcasting gives it, with a node to itself."""
    repeated = move(x, np.broadcast_to, np.broadcast_shapes(x.shape, other.shape))
    assert isinstance(repeated, Traced)
    return compact(repeated)


def _beside(x: Traced, array: Array) -> Array:
    """Lay out an array as the elements of `x` that it meets lie in their node."""
    laid_out = np.empty(x.array.size, array.dtype)
    laid_out[x.array] = array
    return laid_out.reshape(x.node.rows, *x.node.shape)


def _without_repeats(array: Array) -> Array:
    """Return the smallest array that broadcasts to this one."""
    for axis in range(array.ndim):
        if (array == (first := array.take([0], axis))).all():
            array = first
    while array.ndim > 1 and len(array) == 1:
        array = array[0]
    return array


def _for_one_example(x: Traced, constant: Constant) -> Array:
    values = _beside(x, np.clip(constant.array.astype(np.float64), -HUGE, HUGE))
    if not np.array_equal(values, values[[0] * len(values)], equal_nan=True):
        raise ValueError("it has other constants for each row of a batch")
    return np.asarray(values[0])


def _by_channel(node: Node, values: Array) -> tuple[Node, Array]:
    """Return a node with the same values, and a constant for each of its channels."""
    if _without_repeats(values).ndim == 1:
        return node, values.reshape(-1, node.shape[-1])[0]
    return pick(node, np.arange(node.size)), values.ravel()


def _position_table(values: Array, constant: Constant) -> Array:
    """Return the whole table whose first steps the values are, so that longer inputs fit."""
    whole = constant.origin.array.squeeze()
    is_start = whole.ndim == 2 and np.array_equal(whole[: len(values)], values)
    return whole if is_start else values


def _parameter(x: Traced, constant: Constant) -> Traced:
    """Return an array that the source trains, spread over `x`. It is the gains of some ones."""
    node = x.node
    numbers = _beside(x, np.arange(constant.array.size).reshape(constant.shape))[0]
    used, firsts, own = np.unique(numbers, return_index=True, return_inverse=True)
    # In the order in which they are met, so that gains for the channels need no moving.
    order = np.argsort(firsts)
    used, own = used[order], np.argsort(order)[own.ravel()]
    if len(node.shape) == 2 and (numbers == numbers[0]).all():  # the length may be free
        template, span = pick(node, node.index()[0, :, : len(used)]), node.shape[-1]
    else:
        template, span = pick(node, np.zeros(len(used), int)), node.size
    places = x.array // span * len(used) + own[x.array % node.size]
    layer = layers.Scale(weights=[constant.array.ravel()[used]])
    ones = call(layers.Rescale(0, 1), template)
    return Traced(call(layer, ones, origin=constant.origin), places)


def _shift(x: Traced, constant: Constant) -> Tensor:
    node, layer, values = x.node, x.node.layer, _for_one_example(x, constant)
    varying = _without_repeats(values)
    is_product = isinstance(layer, (layers.Dense, Convolution, layers.Conv2DTranspose))
    is_bias = (
        constant.shape and constant.array.size == node.shape[-1] and constant.learns is not False
    )
    if is_product and is_bias and varying.ndim == 1 and len(arrays := vars(layer)["weights"]) == 1:
        product: Any = layer
        biased = replace(product, bias=True, weights=[*arrays, _by_channel(node, values)[1]])
        return Traced(call(biased, *node.inputs, origin=node.origin), x.array)
    if values.ndim == 2 and (varying.ndim == 2 or constant.learns):
        table = _position_table(values, constant)
        if not constant.learns or constant.array.size >= values.size:
            layer = layers.PositionEmbedding(
                len(table), weights=[table], trainable=bool(constant.learns)
            )
            return Traced(call(layer, node), x.array)
    if constant.learns:
        return add(x, _parameter(x, constant))
    if varying.size == 1:
        return rescale(x, 1, varying.item())
    node, values = _by_channel(node, values)
    return Traced(call(layers.Standardize(weights=[-values, np.ones_like(values)]), node), x.array)


def _scale(x: Traced, constant: Constant) -> Tensor:
    values = _for_one_example(x, constant)
    if not constant.learns and (values == values.flat[0]).all():
        return rescale(x, values.flat[0], 0)
    node, values = _by_channel(x.node, values)
    # The layer would give each channel a factor of its own, where the source has shared ones.
    if constant.learns and constant.array.size != len(values):
        return multiply(x, _parameter(x, constant))
    return Traced(
        call(layers.Scale(weights=[values], trainable=bool(constant.learns)), node), x.array
    )


def fold(function: Callable[..., Any], *operands: Tensor) -> Constant:
    """Compute an element-wise function that only constants may pass through."""
    arrays = [fixed(operand, "operands") for operand in operands]
    require_size(np.broadcast_shapes(*(array.shape for array in arrays)))
    return Constant(np.asarray(function(*arrays)))


def _combine(layer: layers.Layer, function: Callable[..., Array], a: Tensor, b: Tensor) -> Tensor:
    assert isinstance(a, Traced)
    assert isinstance(b, Traced)
    is_first = a.distinct >= b.distinct
    larger, other = (spread(a, b), b) if is_first else (spread(b, a), a)
    places = within_rows(other.node, _beside(larger, other.array))
    nodes = [larger.node, pick(other.node, _without_repeats(places))]
    if nodes[0] is nodes[1] and function is operator.sub:
        return Constant(np.zeros(larger.shape))
    return Traced(_element_wise(layer, function, *nodes[:: 1 if is_first else -1]), larger.array)


def add(a: Any, b: Any) -> Tensor:
    a, b = as_tensor(a), as_tensor(b)
    if is_traced(a) and is_traced(b):
        return _combine(layers.Add(), operator.add, a, b)
    a, b = (b, a) if is_traced(b) else (a, b)
    return _shift(spread(a, b), b) if is_traced(a) else fold(operator.add, a, b)


def multiply(a: Any, b: Any) -> Tensor:
    a, b = as_tensor(a), as_tensor(b)
    if is_traced(a) and is_traced(b):
        return _combine(layers.Multiply(), operator.mul, a, b)
    a, b = (b, a) if is_traced(b) else (a, b)
    return _scale(spread(a, b), b) if is_traced(a) else fold(operator.mul, a, b)


def mask(x: Tensor, condition: Tensor) -> Tensor:
    """Return `x` where a condition is 1, and 0 where it is 0."""
    if isinstance(x, Constant):
        return multiply(condition, x)
    return _combine(layers.Mask(), lambda a, b: np.where(b > 0, a, 0), x, condition)


def subtract(a: Any, b: Any) -> Tensor:
    if is_traced(a) and is_traced(b):
        return _combine(layers.Subtract(), operator.sub, a, b)
    if is_traced(a):
        return add(a, Constant(-as_tensor(b).array.astype(np.float64), learns=False))
    return add(multiply(b, -1), a)


def divide(a: Any, b: Any) -> Tensor:
    if not is_traced(a, b):
        return fold(np.true_divide, as_tensor(a), as_tensor(b))
    if is_traced(b):
        return multiply(a, unary("reciprocal", b))
    return multiply(a, 1 / as_tensor(b).array.astype(np.float64))


def power(a: Any, b: Any) -> Tensor:
    a, b = as_tensor(a), as_tensor(b)
    if not is_traced(a, b):
        return fold(np.power, a, b)
    if not is_traced(a) and (a.array > 0).all():
        return unary("exp", multiply(b, np.log(a.array)))
    exponents = np.unique(fixed(b, "exponent"))
    if exponents.size > 1 or (exponents[0] % 1 == 0 and not 0 < abs(exponents[0]) <= 8):
        raise ValueError("it needs a single exponent, and a whole one must be 1 to 8 in size")
    x = spread(a, b)
    if exponents[0] % 1 and abs(exponents[0]) != 0.5:
        return unary("exp", multiply(unary("log", x), exponents[0]))
    product: Tensor = unary("sqrt", x) if abs(exponents[0]) == 0.5 else x
    for _ in range(int(abs(exponents[0])) - 1):
        product = multiply(product, x)
    return product if exponents[0] > 0 else unary("reciprocal", product)


def leaky_relu(x: Tensor, slope: float) -> Tensor:
    if slope < 0:
        return add(multiply(x, slope), multiply(unary("relu", x), 1 - slope))
    layer = layers.Activation(layers.LeakyReLU(slope))
    return apply(x, layer, lambda array: np.where(array > 0, array, slope * array))


def prelu(x: Tensor, slopes: Tensor) -> Tensor:
    fixed(slopes, "slopes")
    assert isinstance(slopes, Constant)
    x = spread(x, slopes)
    node, values = _by_channel(x.node, _for_one_example(x, slopes))
    layer = layers.PReLU(weights=[values], trainable=slopes.learns is not False)
    return Traced(call(layer, node), x.array)
