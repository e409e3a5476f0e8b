"""The estimators' `score`.

scikit-learn's metrics take far longer over their checks than a prediction does. So data that
plainly passes them is scored here, by the same formulas, and all else goes to them.
"""

import math

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from brisknet import metrics
from brisknet._base._types import Array, Data


def _plain(y: Data, predicted: Data, weights: Data) -> Array | None:
    """Return y as an array in the shape of `predicted`, if that takes no check or conversion."""
    if weights is not None or type(predicted) is not np.ndarray:
        return None
    if hasattr(y, "iloc") and isinstance(getattr(y, "dtype", None), np.dtype):  # a pandas Series
        y = y.to_numpy()
    if type(y) is not np.ndarray:
        return None
    if predicted.ndim == 1 and y.shape == (len(predicted), 1):
        return y[:, 0]
    return y if y.shape == predicted.shape else None


def _are_labels_like(y: Array, predicted: Array) -> bool:
    kinds = {y.dtype.kind, predicted.dtype.kind}
    if y.ndim == 1 and (kinds <= set("biu") or kinds == {"U"}):
        return True
    return kinds <= set("biuf") and np.count_nonzero((y == 0) | (y == 1)) == y.size


def accuracy(y: Data, predicted: Data, weights: Data) -> float:
    """With several labels a row, a row counts only if all are right."""
    if (plain := _plain(y, predicted, weights)) is not None and _are_labels_like(plain, predicted):
        hits = plain == predicted
        return int(np.count_nonzero(hits if hits.ndim == 1 else hits.all(axis=1))) / len(hits)
    return float(accuracy_score(y, predicted, sample_weight=weights))


def _plain_r2(y: Array, predicted: Array) -> float:
    """Return NaN unless all the sums are finite."""
    y = y.astype(float)
    with np.errstate(all="ignore"):
        errors, deviations = y - predicted, y - np.add.reduce(y) / len(y)
        if y.size == len(y) and 0 < (spread := float(np.vdot(deviations, deviations))) < math.inf:
            return 1 - float(np.vdot(errors, errors)) / spread
        errors, spreads = (np.square(a).reshape(len(y), -1).sum(0) for a in (errors, deviations))
        is_finite = math.isfinite((errors + spreads).sum())
        return metrics._explained(errors, spreads) if is_finite else math.nan


def r2(y: Data, predicted: Array, weights: Data) -> float:
    plain = _plain(y, predicted, weights)
    if plain is not None and plain.dtype.kind in "fiu" and len(plain) > 1:
        score = _plain_r2(plain, predicted)
        if math.isfinite(score):
            return score
    return float(r2_score(y, predicted, sample_weight=weights))
