"""Layers for rows of a table: embeddings of some columns, and a learned factor for each."""

from collections.abc import Sequence
from typing import Any

from brisknet._base import _checks, _native
from brisknet._base._types import Shape
from brisknet.layers._base import ActivationLike, ShapeError, TrainableLayer

_LARGEST_EMBEDDING = 4096
_MOST_LEVELS = 2**24  # float32 holds every code below this


def _levels(what: str, value: Any) -> tuple[int, ...]:
    counts = value if isinstance(value, (list, tuple)) else [value]
    if not counts:
        raise ValueError(f"{what} is empty. Give the number of levels of each column of codes.")
    return tuple(_checks.integer(what, count, 1, _MOST_LEVELS) for count in counts)


def _require_columns(shape: Shape, count: int) -> None:
    if len(shape) != 1 or shape[0] < count:
        raise ShapeError(f"it takes a flat input of at least {count} columns.")


class CategoryEmbedding(TrainableLayer):
    """Replaces the last columns, which hold category codes, by a learned vector for each level.

    The columns before them pass unchanged. A value other than 0, 1, ..., levels - 1, such as -1
    for a missing or unseen category, gives zeros. W is (sum(levels), size), with the columns'
    tables one below the other, and starts uniform with a deviation of 0.1.

    Args:
        levels: The number of levels of each column of codes.
        size: The length of each vector.
    """

    spatial_axes = 0

    levels: int | Sequence[int]
    size: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("levels", _levels)
        self._check("size", _checks.integer, 1, _LARGEST_EMBEDDING)

    @property
    def counts(self) -> tuple[int, ...]:
        """`levels`, with one entry for each column."""
        return _levels("levels", self.levels)

    def output_shape(self, shape: Shape) -> Shape:
        _require_columns(shape, len(self.counts))
        return (shape[0] + len(self.counts) * (self.size - 1),)

    def parameter_shapes(self, shape: Shape) -> dict[str, Shape]:
        return {"W": (sum(self.counts), self.size)}

    def _operation(self, shape: Shape) -> "_native.core.Operation":
        return _native.core.Operation.category_embedding(self.counts, self.size)


class NumberEmbedding(TrainableLayer):
    """Appends `size` learned functions of each of some columns to the unchanged input.

    Function j of column c is sum(basis[k](x) * W[k, j, c] for k in range(terms)), and is
    appended at j * columns + c.
    """

    spatial_axes = 0

    columns: int
    size: int = 4
    terms: int = 16
    start: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("columns", _checks.integer)
        self._check("size", _checks.integer, 1, _LARGEST_EMBEDDING)
        self._check("terms", _checks.integer, 1, _LARGEST_EMBEDDING)
        self._check("start", _checks.integer, 0)

    def output_shape(self, shape: Shape) -> Shape:
        _require_columns(shape, self.start + self.columns)
        return (shape[0] + self.columns * self.size,)

    def parameter_shapes(self, shape: Shape) -> dict[str, Shape]:
        return {"W": (self.terms, self.size, self.columns)}


class PiecewiseEmbedding(NumberEmbedding):
    """Appends learned piecewise-linear functions of some columns, which should lie in [-1, 1].

    Term k is clip(terms * (x + 1) - 2k - 1, -1, 1): a ramp across the k-th of `terms` equal
    parts of that range. W is (terms, size, columns) and starts at zero. Function j of column c
    is appended to the unchanged input at j * columns + c.

    Args:
        columns: How many neighbouring columns to embed.
        size: The number of functions of each.
        terms: The number of pieces.
        start: The first of the columns.
    """

    def _operation(self, shape: Shape) -> "_native.core.Operation":
        return _native.core.Operation.piecewise_embedding(
            self.start, self.columns, self.terms, self.size
        )


class PeriodicEmbedding(NumberEmbedding):
    """Appends learned sums of waves of some columns, which should be standardised.

    Term k is cos(2 pi (frequency[k] * x + phase[k])). The weights are W, (terms, size, columns),
    then phase and frequency, each (terms, columns). All start uniform, the phases over a turn.

    Args:
        columns, size, terms, start: As for `PiecewiseEmbedding`.
        frequency_scale: The deviation of the starting frequencies.
    """

    frequency_scale: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("frequency_scale", _checks.real, above=0, at_most=1e6)

    def parameter_shapes(self, shape: Shape) -> dict[str, Shape]:
        waves = (self.terms, self.columns)
        return super().parameter_shapes(shape) | {"phase": waves, "frequency": waves}

    def _operation(self, shape: Shape) -> "_native.core.Operation":
        return _native.core.Operation.periodic_embedding(
            self.start, self.columns, self.terms, self.size, self.frequency_scale
        )


class Scale(TrainableLayer):
    """Z = x * W, with a learned factor for each feature or channel that starts at 1.

    Under weight decay or `l2`, it turns down the inputs that do not help.
    """

    activation: ActivationLike = None

    def parameter_shapes(self, shape: Shape) -> dict[str, Shape]:
        return {"W": shape[-1:]}

    def _operation(self, shape: Shape) -> "_native.core.Operation":
        return _native.core.Operation.scale()


class Blend(TrainableLayer):
    """An activation whose strength each unit learns: Z = x + share * (f(x) - x).

    The weight `share` is (channels,) and starts at 1.

    Args:
        function: The name of f: "elu", "gelu", "mish", "selu", "silu", "softplus" or "tanh".
    """

    function: str

    def __post_init__(self) -> None:
        super().__post_init__()
        smooth = ("elu", "gelu", "mish", "selu", "silu", "softplus", "tanh")
        self._check("function", _checks.choice, smooth)

    def parameter_shapes(self, shape: Shape) -> dict[str, Shape]:
        return {"share": shape[-1:]}

    def _operation(self, shape: Shape) -> "_native.core.Operation":
        return _native.core.Operation.blend(self.function)
