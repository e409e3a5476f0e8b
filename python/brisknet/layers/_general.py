"""Layers without weights from which imported models build what has no layer of its own."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any

from brisknet._base import _checks
from brisknet.layers._base import Layer
from brisknet.layers._graph import check_shape

__all__ = ["Clip", "Function", "Mask", "MatMul", "Take"]

_FUNCTIONS = (
    "abs",
    "floor",
    "log",
    "log_softmax",
    "normal_cdf",
    "reciprocal",
    "round",
    "sin",
    "sqrt",
    "step",
)


def _offsets(what: str, lists: Any) -> tuple[tuple[int, ...], ...]:
    kinds: Any = list, tuple, range
    if not (isinstance(lists, kinds) and all(isinstance(part, kinds) for part in lists)):
        raise TypeError(f"{what} must be a list of lists of integers, such as [[2, 0, 1]].")
    if not (lists and all(lists)):
        raise ValueError(f"{what} must hold at least one list, and no empty one.")
    return tuple(tuple(_checks.integer(what, offset, 0) for offset in part) for part in lists)


class Take(Layer):
    """Picks, repeats or reorders values: Z[i, j, ...] = x.flat[a[i] + b[j] + ...].

    It maps any fixed shape to `shape`. For example, `Take((3, 2), [[0, 1, 2], [0, 3]])` transposes
    an example of (2, 3), and `Take(3, [[3, 4, 5]])` takes its last step.

    Args:
        shape: What Z is reshaped to.
        offsets: The lists a, b and so on. Their lengths multiply to the size of `shape`.
    """

    operation = "take"
    spatial_axes = 0

    shape: int | Sequence[int]
    offsets: Sequence[Sequence[int]] = field(repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("shape", check_shape)
        self._check("offsets", _offsets)

    def _attributes(self) -> dict[str, Any]:
        return super()._attributes() | {"counts": list(map(len, self.offsets))}


class MatMul(Layer):
    """Z = a @ b for two values of a graph.

    It maps (m, k) and (k, n) to (m, n), or (count, m, k) and (count, k, n) to (count, m, n).
    """

    operation = "mat_mul"


class Mask(Layer):
    """Z = a where b > 0, and 0 elsewhere, for two values whose shapes are broadcast as in NumPy.

    Unlike a product with 0, it also hides an infinity or a NaN. No gradient flows to b.
    """

    operation = "mask"


class Function(Layer):
    """Z = f(x) for a function that is no activation. It keeps the shape.

    Args:
        function: "abs", "log", "reciprocal", "sin", "sqrt", "normal_cdf" for the standard normal
            distribution, or "log_softmax" for x - log(sum(exp(x))) over the last axis. These
            have a slope of 0: "floor", "round" with halves going to even numbers, and "step",
            which is 1 where x > 0 and 0 elsewhere.
    """

    operation = "function"

    function: str

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("function", _checks.choice, _FUNCTIONS)


class Clip(Layer):
    """Z = min(max(x, low), high), in any shape. `Clip(0, 6)` is ReLU6.

    Args:
        low, high: The bounds, at which the slope is 0.
    """

    operation = "clip"

    low: float
    high: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("low", _checks.real)
        self._check("high", _checks.real, at_least=self.low)
