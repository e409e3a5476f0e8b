"""Layers for rows of a table: embeddings of some columns, and a learned factor for each."""

from collections.abc import Sequence
from typing import Any

from brisknet._base import _checks
from brisknet.layers._base import ActivationLike
from brisknet.layers._weighted import TrainableLayer

__all__ = ["Blend", "CategoryEmbedding", "PeriodicEmbedding", "PiecewiseEmbedding", "Scale"]

_LARGEST_EMBEDDING = 4096
_MOST_LEVELS = 2**24  # float32 holds every code below this


def _levels(what: str, value: Any) -> tuple[int, ...]:
    counts = value if isinstance(value, (list, tuple)) else [value]
    if not counts:
        raise ValueError(f"{what} is empty. Give the number of levels of each column of codes.")
    return tuple(_checks.integer(what, count, 1, _MOST_LEVELS) for count in counts)


class CategoryEmbedding(TrainableLayer):
    """Replaces the last columns, which hold category codes, by a learned vector for each level.

    With K columns of codes, it maps (N + K,) to (N + K * size,): the first N columns pass
    unchanged, and code c of column k becomes the row c + sum(levels[:k]) of W. W is
    (sum(levels), size), and starts uniform with a deviation of 0.1.

    A whole number other than 0, 1, ..., levels - 1, such as -1 for a missing or unseen category,
    gives zeros. The codes must reach the layer as they were given, so put it before any layer that
    scales or drops values.

    Args:
        levels: The number of levels of each column of codes.
        size: The length of each vector.
    """

    operation = "category_embedding"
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


class PiecewiseEmbedding(NumberEmbedding):
    """Gives each of some numeric columns a few learned piecewise-linear functions of itself.

    A dense layer sees a number only through one weight, which makes steps and thresholds slow to
    learn. With this layer before it, it also sees, for each embedded value x of column c,

        f[j](x) = sum(clip(terms * (x + 1) - 2k - 1, -1, 1) * W[k, j, c] for k in range(terms))

    Term k is a ramp across the k-th of `terms` equal parts of [-1, 1], so scale the columns into
    that range first. It maps (N,) to (N + columns * size,): the input unchanged, then f[j] of
    column c at N + j * columns + c. W is (terms, size, columns) and starts at zero.

    Args:
        columns: How many neighbouring columns to embed.
        size: The number of functions of each.
        terms: The number of pieces.
        start: The first of the columns.
    """

    operation = "piecewise_embedding"


class PeriodicEmbedding(NumberEmbedding):
    """Gives each of some standardised columns a few learned sums of waves of itself.

    For each embedded value x of column c, it appends

        f[j](x) = sum(cos(2 pi (frequency[k, c] * x + phase[k, c])) * W[k, j, c] for k in terms)

    The shapes are as for `PiecewiseEmbedding`. The weights are W, (terms, size, columns), then
    phase and frequency, each (terms, columns). All start uniform, the phases over a whole turn.

    Args:
        columns, size, start: As for `PiecewiseEmbedding`.
        terms: The number of waves.
        frequency_scale: The deviation of the starting frequencies. Raise it for a target that
            changes quickly with a column.
    """

    operation = "periodic_embedding"

    frequency_scale: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("frequency_scale", _checks.real, above=0, at_most=1e6)


class Scale(TrainableLayer):
    """Z = x * W, with a learned factor for each feature or channel, which starts at 1.

    It maps (..., channels) to the same shape, and W is (channels,). Put it first in a network
    that trains with weight decay or `l2`: the factors of inputs that do not help shrink to zero,
    which selects features softly.

    Args:
        activation: As for `Dense`.
    """

    operation = "scale"

    activation: ActivationLike = None


class Blend(TrainableLayer):
    """An activation whose strength each unit learns: Z = x + share * (f(x) - x).

    It maps (..., channels) to the same shape. The weight `share` is (channels,) and starts at 1,
    where Z is f(x); at 0 the unit is linear. Use it in place of an activation, after a linear
    layer: `[Dense(64), Blend("mish")]`.

    Args:
        function: The name of f: "elu", "gelu", "mish", "selu", "silu", "softplus" or "tanh".
    """

    operation = "blend"

    function: str

    def __post_init__(self) -> None:
        super().__post_init__()
        smooth = ("elu", "gelu", "mish", "selu", "silu", "softplus", "tanh")
        self._check("function", _checks.choice, smooth)
