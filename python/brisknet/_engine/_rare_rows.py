"""Makes up the rows that a sample for int8 lacks, from what `Standardize` measured in training."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from brisknet._base._types import Array, Data
from brisknet._engine._model import Model
from brisknet.layers import Standardize

_LEAST_SHARE = 1e-6
_MOST_ROWS = 1024


class RareRows(NamedTuple):
    """Rows for each input, and the share of all data that each row stands for, largest first."""

    inputs: list[Array]
    shares: Array


def _missing_values(table: Array, mean: Array, deviation: Array) -> list[tuple[float, int, float]]:
    """Return (share, column, value) for each column whose range the table cannot be showing whole.

    Values of mean 0 and variance 1 have lowest * highest <= -1. So if a table only reaches z, the
    training data reached about -1 / z, in z² / (1 + z²) of its rows. Both are exact for a column of
    two values, such as a rare category's.
    """
    low, high = (table.min(axis=0) - mean) / deviation, (table.max(axis=0) - mean) / deviation
    z = np.where(-low > high, low, high)
    shares = z**2 / (1 + z**2)
    was_measured = deviation != 1  # which it is before training, and for a constant
    columns = np.flatnonzero(was_measured & (low * high > -0.99) & (shares > _LEAST_SHARE))
    return [(shares[c], int(c), mean[c] - deviation[c] / z[c]) for c in columns]


def rare_rows(model: Model, inputs: Sequence[Data], weights: Sequence[Array]) -> RareRows | None:
    """Return rows of the sample, each with one missing value put in, or None if none is known."""
    architecture = model.architecture
    if not all(isinstance(rows, np.ndarray) for rows in inputs):
        return None
    missing = []
    for layer, (source, *_), _ in architecture.operations:
        is_table = source < len(inputs) and len(architecture.shapes[source]) == 1
        if is_table and isinstance(architecture.layers[layer], Standardize):
            mean, deviation = (weights[i].astype(float) for i in architecture.positions(layer))
            table = inputs[source].reshape(-1, len(mean))
            missing += [(*found, source) for found in _missing_values(table, mean, deviation)]
    missing = sorted(missing, reverse=True)[:_MOST_ROWS]
    if not missing:
        return None
    made = [rows[np.arange(len(missing)) % len(rows)] for rows in inputs]
    for row, (_, column, value, source) in enumerate(missing):
        made[source] = np.asarray(made[source], float)
        made[source][row, column] = value
    try:
        outputs = model.engine.predict(made, model.engine.outputs)
    except ValueError:  # another layer takes that column for a code
        return None
    if not all(np.isfinite(output).all() for output in outputs):
        return None
    return RareRows(made, np.array([share for share, *_ in missing]))
