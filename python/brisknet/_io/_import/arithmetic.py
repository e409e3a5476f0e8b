"""Element-wise functions and arithmetic."""

import functools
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
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "relu": lambda x: np.maximum(x, 0),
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

# Exporters spell these activations out, each in its own way. They are known by their values.
_FAR = np.logspace(1, 38, 38)
_POINTS = np.concatenate([-_FAR, np.linspace(-9, 9, 145), _FAR])
with np.errstate(under="ignore"):
    _SPELLED_OUT = {name: _ACTIVATIONS[name](_POINTS) for name in ("silu", "gelu", "mish")}


def _element_wise(layer: layers.Layer, function: Callable[..., Array], *inputs: Node) -> Node:
    """Call a layer that computes `function`, or an activation if that completes one."""
    node = call(layer, *inputs)
    bases, values = zip(*(each.curve or (each, _POINTS) for each in inputs), strict=True)
    if len(set(bases)) == 1:
        curve = function(*values)
        for name, known in _SPELLED_OUT.items():
            if np.allclose(curve, known, 1e-6, 1e-6):
                return call(layers.Activation(name), bases[0])
        node.curve = bases[0], curve
    return node


def _apply(x: Tensor, layer: layers.Layer, function: Callable[[Array], Array]) -> Tensor:
    if isinstance(x, Constant):
        return Constant(np.asarray(function(x.array)))
    x = compact(x)
    return Traced(_element_wise(layer, function, x.node), x.array)


def unary(name: str, x: Tensor) -> Tensor:
    """Apply an element-wise activation or `Function`, by its name."""
    if name in _FUNCTIONS:
        return _apply(x, layers.Function(name), _FUNCTIONS[name])
    return _apply(x, layers.Activation(name), _ACTIVATIONS[name])


def leaky_relu(x: Tensor, slope: float) -> Tensor:
    if slope < 0:
        return add(multiply(x, slope), multiply(unary("relu", x), 1 - slope))
    layer = layers.Activation(layers.LeakyReLU(slope))
    return _apply(x, layer, lambda array: np.where(array > 0, array, slope * array))


def clip(x: Tensor, low: Any = None, high: Any = None) -> Tensor:
    bounds = [as_tensor(-HUGE if low is None else low), as_tensor(HUGE if high is None else high)]
    if any(isinstance(bound, Traced) or bound.array.size > 1 for bound in bounds):
        x = x if low is None else maximum(x, low)
        return x if high is None else minimum(x, high)
    least, most = (min(max(bound.array.item(), -HUGE), HUGE) for bound in bounds)
    if isinstance(x, Traced) and (least, most) == (0, HUGE):
        return unary("relu", x)
    return _apply(x, layers.Clip(least, most), lambda a: np.clip(a, least, most).astype(a.dtype))


def dropout(x: Tensor, rate: float) -> Tensor:
    if isinstance(x, Constant):
        return x
    x = compact(x)
    return Traced(call(layers.Dropout(rate), x.node), x.array)


def _traced(*operands: Any) -> bool:
    return any(isinstance(operand, Traced) for operand in operands)


def _rescale(x: Tensor, scale: float, offset: float) -> Tensor:
    if (scale, offset) == (1, 0):
        return x
    return _apply(x, layers.Rescale(scale, offset), lambda array: array * scale + offset)


def _spread(x: Tensor, other: Tensor) -> Traced:
    """Return `x` in the shape that broadcasting gives it, with a node to itself."""
    spread = move(x, np.broadcast_to, np.broadcast_shapes(x.shape, other.shape))
    assert isinstance(spread, Traced)
    return compact(spread)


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
        if varying.ndim == 2 or constant.array.size == values.size:
            layer = layers.PositionEmbedding(
                len(table), weights=[table], trainable=bool(constant.learns)
            )
            return Traced(call(layer, node), x.array)
    if varying.size == 1:
        return _rescale(x, 1, varying.item())
    node, values = _by_channel(node, values)
    return Traced(call(layers.Standardize(weights=[-values, np.ones_like(values)]), node), x.array)


def _scale(x: Traced, constant: Constant) -> Tensor:
    values = _for_one_example(x, constant)
    if not constant.learns and (values == values.flat[0]).all():
        return _rescale(x, values.flat[0], 0)
    node, values = _by_channel(x.node, values)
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
    is_first = a.array.size >= b.array.size
    larger, other = (_spread(a, b), b) if is_first else (_spread(b, a), a)
    places = within_rows(other.node, _beside(larger, other.array))
    nodes = [larger.node, pick(other.node, _without_repeats(places))]
    if nodes[0] is nodes[1] and function is operator.sub:
        return Constant(np.zeros(larger.shape))
    return Traced(_element_wise(layer, function, *nodes[:: 1 if is_first else -1]), larger.array)


def add(a: Any, b: Any) -> Tensor:
    a, b = as_tensor(a), as_tensor(b)
    if _traced(a) and _traced(b):
        return _combine(layers.Add(), operator.add, a, b)
    a, b = (b, a) if _traced(b) else (a, b)
    return _shift(_spread(a, b), b) if _traced(a) else fold(operator.add, a, b)


def multiply(a: Any, b: Any) -> Tensor:
    a, b = as_tensor(a), as_tensor(b)
    if _traced(a) and _traced(b):
        return _combine(layers.Multiply(), operator.mul, a, b)
    a, b = (b, a) if _traced(b) else (a, b)
    return _scale(_spread(a, b), b) if _traced(a) else fold(operator.mul, a, b)


def subtract(a: Any, b: Any) -> Tensor:
    if _traced(a) and _traced(b):
        return _combine(layers.Subtract(), operator.sub, a, b)
    if _traced(a):
        return add(a, Constant(-as_tensor(b).array.astype(np.float64), learns=False))
    return add(multiply(b, -1), a)


def divide(a: Any, b: Any) -> Tensor:
    if not _traced(a, b):
        return fold(np.true_divide, as_tensor(a), as_tensor(b))
    if _traced(b):
        return multiply(a, unary("reciprocal", b))
    return multiply(a, 1 / as_tensor(b).array.astype(np.float64))


def power(a: Any, b: Any) -> Tensor:
    a, b = as_tensor(a), as_tensor(b)
    if not _traced(a, b):
        return fold(np.power, a, b)
    if not _traced(a) and (a.array > 0).all():
        return unary("exp", multiply(b, np.log(a.array)))
    exponents = np.unique(fixed(b, "exponent"))
    if exponents.size > 1 or abs(exponents[0]) not in (0.5, *range(1, 9)):
        raise ValueError("only the exponents 0.5 and 1 to 8, and their negatives, are supported")
    x = _spread(a, b)
    product: Tensor = unary("sqrt", x) if abs(exponents[0]) == 0.5 else x
    for _ in range(int(abs(exponents[0])) - 1):
        product = multiply(product, x)
    return product if exponents[0] > 0 else unary("reciprocal", product)


def maximum(a: Any, b: Any, sign: int = 1) -> Tensor:
    """With a sign of -1, return the minimum."""
    a, b = map(as_tensor, (b, a) if _traced(b) else (a, b))
    if not _traced(a):
        return fold(np.maximum if sign > 0 else np.minimum, a, b)
    if not _traced(b) and b.array.size == 1:
        return clip(_spread(a, b), *([b] if sign > 0 else [None, b]))
    return add(a, multiply(unary("relu", multiply(subtract(b, a), sign)), sign))


def minimum(a: Any, b: Any) -> Tensor:
    return maximum(a, b, -1)


def where(condition: Tensor, a: Any, b: Any) -> Tensor:
    a, b = as_tensor(a), as_tensor(b)
    if not _traced(condition, a, b):
        return fold(np.where, condition, a, b)
    mask = fixed(condition, "condition").astype(bool)
    return add(
        *(
            multiply(x, chosen) if _traced(x) else fold(np.where, *map(as_tensor, (chosen, x, 0.0)))
            for x, chosen in [(a, mask), (b, ~mask)]
        )
    )


def erf(x: Tensor) -> Tensor:
    return _rescale(unary("normal_cdf", _rescale(x, math.sqrt(2), 0)), 2, -1)


def gelu(x: Tensor, approximate: str) -> Tensor:
    if approximate == "none":
        return unary("gelu", x)
    inner = multiply(x, _rescale(multiply(x, x), 0.044715, 1))
    return multiply(x, unary("sigmoid", _rescale(inner, math.sqrt(8 / math.pi), 0)))


def elu(x: Tensor, alpha: float) -> Tensor:
    if alpha == 1:
        return unary("elu", x)
    return add(multiply(unary("elu", x), alpha), multiply(unary("relu", x), 1 - alpha))


def hard_sigmoid(x: Tensor, slope: float = 1 / 6, offset: float = 0.5) -> Tensor:
    return clip(_rescale(x, slope, offset), 0, 1)


def prelu(x: Tensor, slopes: Tensor) -> Tensor:
    fixed(slopes, "slopes")
    assert isinstance(slopes, Constant)
    x = _spread(x, slopes)
    node, values = _by_channel(x.node, _for_one_example(x, slopes))
    layer = layers.PReLU(weights=[values], trainable=slopes.learns is not False)
    return Traced(call(layer, node), x.array)


# The functions of one tensor that PyTorch and ONNX name alike, but for capitals.
PLAIN: dict[str, Callable[[Tensor], Tensor]] = {
    **{
        name: functools.partial(unary, name)
        for name in ("exp", "log", "mish", "reciprocal", "relu", "sigmoid", "sin", "sqrt", "tanh")
    },
    "abs": lambda x: unary("abs", x),
    "cos": lambda x: unary("sin", add(x, math.pi / 2)),
    "erf": erf,
    "hardswish": lambda x: multiply(x, hard_sigmoid(x)),
    "neg": lambda x: multiply(x, -1),
    "softsign": lambda x: divide(x, add(unary("abs", x), 1)),
}
