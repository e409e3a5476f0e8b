"""Finds the few useful columns of a wide table, among which networks would learn the noise.

Each split chooses from its own training rows, so the choice does not flatter the held-out rows.
"""

import numpy as np
from scipy.stats import chi2
from sklearn.linear_model import Ridge

from brisknet._base._types import Array
from brisknet.tabular._validation import Split

_LEAST_COLUMNS, _ROWS_A_COLUMN = 30, 8  # a table with more rows for each column is not wide
_LEAST_ROWS = 20
_FALSE_PICKS = 0.3  # the number of useless features that may be expected to pass each test
_MOST_PICKS = 50


def _standardised(X: Array) -> Array:
    centred = X - X.mean(axis=0)
    return np.asarray(centred / np.linalg.norm(centred, axis=0).clip(min=1e-4))


def _pick(X: Array, signal: Array) -> Array:
    """Mark the features that tell more than chance would, alone or after those picked before."""
    X, left = _standardised(X), (signal - signal.mean()).astype(X.dtype)
    bar, rows = chi2.isf(_FALSE_PICKS / X.shape[1], 1), len(X)
    is_picked = np.zeros(X.shape[1], bool)
    for step in range(min(_MOST_PICKS, rows // 4)):
        lengths = np.einsum("ij,ij->j", X, X).clip(min=1e-3)
        explained = (left @ X) ** 2 / lengths / max(left @ left, 1e-6)
        evidence = -(rows - step - 2) * np.log1p(-explained.clip(max=1 - 1e-6))
        best = int(evidence.argmax())
        if not step:
            is_picked = evidence >= min(bar, evidence[best])
        elif evidence[best] < bar:
            break
        is_picked[best] = True
        direction = X[:, best] / np.sqrt(lengths[best])
        left -= direction * (direction @ left)
        X -= np.outer(direction, direction @ X)
    return is_picked


def _ridge_error(X: Array, signals: Array, split: Split) -> Array:
    """Return a linear model's held-out squared error, under a weak and a strong penalty."""
    errors = []
    for penalty in (0.02, 1.0):
        model = Ridge(penalty * float(X.var(axis=0).sum()), solver="lsqr", max_iter=30)
        predicted = model.fit(X[split.train], signals[split.train]).predict(X[split.held_out])
        errors.append(
            np.sum((predicted.reshape(len(predicted), -1) - signals[split.held_out]) ** 2)
        )
    return np.array(errors)


def screen(
    X: Array, owners: Array, numbers: int, signals: Array, splits: list[Split]
) -> list[Array] | None:
    """Return the columns that each split should use, or None if all of them serve better.

    Args:
        X: The features that may be set aside. The first `numbers` are ranks.
        owners: The column to which each feature belongs.
        signals: (rows, signals): the targets as standardised numbers.
    """
    columns, rows = len(np.unique(owners)), max(len(split.train) for split in splits)
    is_wide = columns >= max(_LEAST_COLUMNS, rows / _ROWS_A_COLUMN)
    if not is_wide or min(len(split.train) for split in splits) < _LEAST_ROWS:
        return None
    # Squares show the columns whose middle differs from both ends.
    bent, bent_owners = np.hstack([X, X[:, :numbers] ** 2]), np.append(owners, owners[:numbers])
    chosen, with_few, with_all = [], np.zeros(2), np.zeros(2)
    for split in splits:
        picks = [_pick(bent[split.train], signal) for signal in signals[split.train].T]
        chosen.append(np.unique(bent_owners[np.any(picks, axis=0)]))
        if len(split.held_out):
            with_few += _ridge_error(bent[:, np.isin(bent_owners, chosen[-1])], signals, split)
            with_all += _ridge_error(X, signals, split)
    # Where no line fits, as with interactions alone, nothing is known of which columns matter.
    without = sum(np.sum((signals[s.held_out] - signals[s.train].mean(0)) ** 2) for s in splits)
    return chosen if with_few.min() < min(with_all.min(), without) else None
