"""Comparisons, the choices that they make, and rounding. A truth value is computed as 0 or 1."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from brisknet import layers
from brisknet._io._import.arithmetic import (
    HUGE,
    add,
    apply,
    fold,
    mask,
    multiply,
    rescale,
    spread,
    subtract,
    unary,
)
from brisknet._io._import.tensors import Constant, Tensor, Traced, as_tensor, is_traced


def _or_folded(function: Callable[..., Any], rule: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Return a rule that leaves constants to NumPy's function, which keeps their types."""

    def choose(*operands: Any) -> Tensor:
        tensors = list(map(as_tensor, operands))
        return rule(*tensors) if is_traced(*tensors) else fold(function, *tensors)

    return choose


def _is_positive(x: Tensor) -> Tensor:
    return unary("step", x)


def _is_nonzero(x: Tensor) -> Tensor:
    return _is_positive(unary("abs", x))


logical_not = _or_folded(np.logical_not, lambda x: rescale(x, -1, 1))
logical_and = _or_folded(np.logical_and, multiply)
logical_or = _or_folded(np.logical_or, lambda a, b: _is_positive(add(a, b)))
greater = _or_folded(np.greater, lambda a, b: _is_positive(subtract(a, b)))
less = _or_folded(np.less, lambda a, b: greater(b, a))
greater_equal = _or_folded(np.greater_equal, lambda a, b: logical_not(less(a, b)))
less_equal = _or_folded(np.less_equal, lambda a, b: logical_not(greater(a, b)))
not_equal = _or_folded(np.not_equal, lambda a, b: _is_nonzero(subtract(a, b)))
equal = _or_folded(np.equal, lambda a, b: logical_not(not_equal(a, b)))
is_nan = _or_folded(np.isnan, lambda x: logical_not(greater(unary("abs", x), -1)))
sign = _or_folded(np.sign, lambda x: subtract(greater(x, 0), less(x, 0)))
ceil = _or_folded(np.ceil, lambda x: multiply(unary("floor", multiply(x, -1)), -1))
truncate = _or_folded(np.trunc, lambda x: multiply(sign(x), unary("floor", unary("abs", x))))


def where(condition: Tensor, a: Any, b: Any) -> Tensor:
    a, b = as_tensor(a), as_tensor(b)
    if isinstance(condition, Traced):
        return add(mask(a, condition), mask(b, logical_not(condition)))
    if not is_traced(a, b):
        return fold(np.where, condition, a, b)
    is_first = condition.array.astype(bool)
    return add(
        *(
            multiply(x, chosen)
            if is_traced(x)
            else fold(np.where, *map(as_tensor, (chosen, x, 0.0)))
            for x, chosen in [(a, is_first), (b, ~is_first)]
        )
    )


def _extreme(is_maximum: bool, a: Tensor, b: Tensor) -> Tensor:
    a, b = (b, a) if isinstance(a, Constant) else (a, b)
    if isinstance(b, Constant) and b.array.min() == b.array.max():
        bound = b.array.flat[0]
        return clip(spread(a, b), *([bound] if is_maximum else [None, bound]))
    # a + relu(b - a) would lose a small b to the rounding of a large a.
    return where(less(a, b) if is_maximum else greater(a, b), b, a)


maximum = _or_folded(np.maximum, functools.partial(_extreme, True))
minimum = _or_folded(np.minimum, functools.partial(_extreme, False))


def clip(x: Tensor, low: Any = None, high: Any = None) -> Tensor:
    bounds = [as_tensor(-HUGE if low is None else low), as_tensor(HUGE if high is None else high)]
    if any(isinstance(bound, Traced) or bound.array.size > 1 for bound in bounds):
        x = x if low is None else maximum(x, low)
        return x if high is None else minimum(x, high)
    least, most = (min(max(bound.array.item(), -HUGE), HUGE) for bound in bounds)
    if isinstance(x, Traced) and least == 0 and most in (6, HUGE):
        return unary("relu6" if most == 6 else "relu", x)
    return apply(x, layers.Clip(least, most), lambda a: np.clip(a, least, most).astype(a.dtype))


def cast(x: Tensor, dtype: Any) -> Tensor:
    """Return the values that another of NumPy's types would hold."""
    dtype = np.dtype(dtype)
    if isinstance(x, Constant):
        return Constant(x.array.astype(dtype), x.learns, x.origin)
    if dtype.kind == "b":
        return _is_nonzero(x)
    if dtype.kind in "iu" and not x.node.is_whole:
        # All of the node, so that a look-up can still tell which column of an input it reads.
        whole = truncate(Traced(x.node, x.node.index()))
        assert isinstance(whole, Traced)
        whole.node.is_whole = True
        return Traced(whole.node, x.array)
    if dtype.kind not in "iu" and dtype not in (np.float32, np.float64):
        raise ValueError(f"a computed value cannot be cast to {dtype}")
    return x
