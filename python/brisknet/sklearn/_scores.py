"""The estimators' `score`.

scikit-learn's metrics take far longer over their checks than a prediction does. So data that
plainly passes them is scored here, by the same formulas, and all else goes to them.
"""

import math

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from brisknet import metrics
from brisknet._base._types import Array, Data


def _is_plain(y: Data, predicted: Data, weights: Data) -> bool:
    return (
        weights is None and type(y) is type(predicted) is np.ndarray and y.shape == predicted.shape
    )


def _are_labels_like(y: Array, predicted: Array) -> bool:
    kinds = {y.dtype.kind, predicted.dtype.kind}
    if y.ndim == 1 and (kinds <= set("biu") or kinds == {"U"}):
        return True
    return kinds <= set("biuf") and np.count_nonzero((y == 0) | (y == 1)) == y.size


def accuracy(y: Data, predicted: Data, weights: Data) -> float:
    """With several labels a row, a row counts only if all are right."""
    if _is_plain(y, predicted, weights) and _are_labels_like(y, predicted):
        hits = y == predicted
        return int(np.count_nonzero(hits if y.ndim == 1 else hits.all(axis=1))) / len(y)
    return float(accuracy_score(y, predicted, sample_weight=weights))


def r2(y: Data, predicted: Array, weights: Data) -> float:
    if _is_plain(y, predicted, weights) and y.dtype.char in "fd" and len(y) > 1:
        y, columns = y.reshape(len(y), -1), predicted.reshape(len(y), -1)
        with np.errstate(all="ignore"):
            errors = np.square(y - columns).sum(axis=0)
            spreads = np.square(y - y.sum(axis=0) / len(y)).sum(axis=0)
            if math.isfinite((errors + spreads).sum()):
                return metrics._explained(errors, spreads)
    return float(r2_score(y, predicted, sample_weight=weights))
