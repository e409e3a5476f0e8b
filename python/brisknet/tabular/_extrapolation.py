"""How far off a prediction may be because its row lies beyond the training range.

The networks level off at the edge of what they saw, while the truth may go on changing. The best
guide to how much is how much the prediction changes over the same distance on the inner side.
"""

from collections.abc import Callable, Iterable

import numpy as np

from brisknet._base._types import Array
from brisknet.tabular._encoding.encoder import Block, Encoder
from brisknet.tabular._encoding.measure import YEAR, Measure
from brisknet.tabular._reading.times import DAY

_STEPS = np.linspace(0, 1, 5)  # several, since a change may have gone back and forth
_MARGIN = 1.25  # so that a 90% interval holds a change of twice the size
_FARTHEST = 1e6  # in training ranges

Predict = Callable[[Array], Array]


def _change(
    encoder: Encoder, at: int, X: Array, values: Array, path: Array, predict: Predict
) -> Array:
    """Return how far the predictions range while one measure takes the values of (steps, rows)."""
    column = encoder.used[at]
    assert isinstance(column, Measure)
    others = column.parts(values)[1:]

    def along(parts: Iterable[list[Array]]) -> Array:
        return np.array([predict(encoder.with_parts(X, at, own)) for own in parts])

    def with_season(dates: Array) -> list[Array]:
        return [dates, *others[:-1], column.parts(dates)[-1]]

    change: Array = np.ptp(along([step, *others] for step in path), axis=0)
    if column.kind != "date":
        return change
    # The networks also pin what happened in one week on its day of the year. So the season moves
    # too, and only as much of its effect is trusted as the neighbouring year repeats.
    knots = column.quantities[0].knots
    neighbour = path + np.sign(path[0] - values) * YEAR * DAY
    is_known = ((knots[0] <= neighbour) & (neighbour <= knots[-1])).all(axis=0)
    seasonal = along(map(with_season, path))
    if is_known.any():
        seasonal -= along(map(with_season, neighbour)) * is_known[:, None]
    return np.asarray(np.maximum(change, np.ptp(seasonal, axis=0)))


def uncertainty(encoder: Encoder, block: Block, predict: Predict, targets: int) -> Array:
    """Return a standard deviation as (rows, targets), which is 0 within the training range."""
    variance = np.zeros((len(block.X), targets))
    for at, (column, cells) in enumerate(zip(encoder.used, block.cells, strict=True)):
        if not isinstance(column, Measure) or len(knots := column.quantities[0].knots) < 2:
            continue
        values, low, high = column.values(cells), knots[0], knots[-1]
        if not len(rows := np.flatnonzero((values < low) | (values > high))):
            continue
        edges = values[rows].clip(low, high)
        with np.errstate(over="ignore"):
            excess = ((values[rows] - edges) / (high - low)).clip(-_FARTHEST, _FARTHEST)
        path = edges - _STEPS[:, None] * excess.clip(-1, 1) * (high - low)
        change = _change(encoder, at, block.X[rows], values[rows], path, predict)
        # The farther out, the more a trend may also have steepened.
        variance[rows] += (change * (1 + np.abs(excess))[:, None]) ** 2
    return _MARGIN * np.sqrt(variance)
