"""Finds the rows that are copies of each other, and so must not validate each other."""

from collections.abc import Iterable

import numpy as np

from brisknet._base._types import Array

# A table of so few distinct rows, so often repeated, lists settings that new rows will have too.
_FEW_DISTINCT, _OFTEN = 50, 5
_LEAST_DISTINCT = 10  # below this, too little would be left to train on
# The numbers of equal rows that chance must produce, in the features and then in the targets,
# before a repeat is put down to it.
_EQUAL_FEATURES, _EQUAL_TARGETS = 3, 0.5
_NEARLY_EQUAL = 0.1  # in deviations of the target


def _classes(columns: Iterable[Array], rows: int) -> tuple[Array, Array]:
    """Number the distinct rows. Also return each row's chance, were the columns independent."""
    classes, chance = np.zeros(rows, np.intp), np.ones(rows)
    for values in columns:
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        classes = np.unique(classes * len(counts) + codes, return_inverse=True)[1]
        chance *= counts[codes] / rows
        if classes.max() == rows - 1:
            break
    return classes, chance


def _level_near_equals(target: Array, features: Array) -> Array:
    """Give rows of equal features one target where theirs barely differ, as after rounding."""
    target = target / max(np.abs(target).max(), np.finfo(float).tiny)  # lest squares overflow
    lowest, highest = np.full((2, features.max() + 1), [[np.inf], [-np.inf]])
    np.minimum.at(lowest, features, target)
    np.maximum.at(highest, features, target)
    are_close = highest - lowest <= _NEARLY_EQUAL * target.std()
    return np.where(are_close[features], lowest[features], target)


def find_originals(columns: Iterable[Array], targets: Array) -> Array:
    """Return, for each row, the first row of which it is a copy, or else the row itself.

    Equal rows are separate observations where chance explains them, as in a table of a few
    categories. Keeping those together would hide whole levels from the member that they validate.

    Args:
        columns: Each feature, as numbers that are equal where its values are.
        targets: (rows, targets).
    """
    rows = len(targets)
    own = np.arange(rows)
    features, chance = _classes(columns, rows)
    sizes = np.bincount(features)
    is_few = len(sizes) < _LEAST_DISTINCT or len(sizes) <= min(_FEW_DISTINCT, rows / _OFTEN)
    if is_few or len(sizes) == rows:
        return own
    outcomes, outcome_chance = _classes((_level_near_equals(t, features) for t in targets.T), rows)
    _, first, whole, copies = np.unique(
        features * rows + outcomes, return_index=True, return_inverse=True, return_counts=True
    )
    targets_vary = copies[whole] < sizes[features]
    is_chance = (rows * chance >= _EQUAL_FEATURES) | (
        targets_vary & (sizes[features] * outcome_chance >= _EQUAL_TARGETS)
    )
    return np.where(is_chance, own, first[whole])
