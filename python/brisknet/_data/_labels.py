"""Reads classes from targets and outputs of (rows, columns)."""

import numpy as np

from brisknet._base._types import Array

# Loose enough for probabilities that were stored as float16 or printed with few digits.
_TOLERANCE = 0.011


def classes_of(values: Array) -> Array:
    """Return each row's class: its label, its largest column, or whether its one is >= 0.5."""
    if values.ndim == 1:
        return values.astype(np.int64, copy=False)
    if values.shape[1] == 1:
        return (values[:, 0] >= 0.5).astype(np.int64)
    return np.asarray(values.argmax(axis=1))


def rows_sum_to_one(targets: Array) -> bool:
    if abs(np.add.reduce(targets[0], dtype=np.float64) - 1) > _TOLERANCE:  # which saves a pass
        return False
    return bool(np.abs(targets.sum(axis=1, dtype=np.float64) - 1).max() <= _TOLERANCE)


def is_multilabel(targets: Array) -> bool:
    return targets.ndim == 2 and targets.shape[1] > 1 and not rows_sum_to_one(targets)
