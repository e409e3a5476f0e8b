"""How far off a prediction may be because its row lies beyond the training range.

The networks level off at the edge of what they saw, while the truth may go on changing. The best
guide to how much is how much the prediction changes over the same distance on the inner side.
"""

from collections.abc import Callable

import numpy as np

from brisknet._base._types import Array
from brisknet.tabular._encoding.encoder import Block, Encoder
from brisknet.tabular._encoding.measure import Measure

_STEPS = np.linspace(0, 1, 5)  # several, since a change may have gone back and forth
_MARGIN = 1.25  # so that a 90% interval holds a change of twice the size
_FARTHEST = 1e6  # in training ranges


def uncertainty(
    encoder: Encoder, block: Block, predict: Callable[[Array], Array], targets: int
) -> Array:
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
        inward = -excess.clip(-1, 1) * (high - low)
        X = block.X[rows]
        path = [predict(encoder.with_values(X, at, edges + step * inward)) for step in _STEPS]
        # The farther out, the more a trend may also have steepened.
        change = np.ptp(path, axis=0) * (1 + np.abs(excess))[:, None]
        variance[rows] += change**2
    return _MARGIN * np.sqrt(variance)
