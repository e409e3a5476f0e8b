"""Scores for `fit` and `evaluate`, which take them by name.

Each is `metric(targets, outputs, sample_weight=None) -> float`, and so may a user's own be.
`outputs` is (rows, outputs); `targets` has that shape too, or holds class indices as (rows,).
The two accuracies also take integer `outputs`, as `predict_classes` returns them.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from brisknet._base import _checks
from brisknet._base._types import Array
from brisknet._data import _arrays
from brisknet._data._labels import classes_of, is_multilabel

__all__ = ["MetricsLike", "accuracy", "balanced_accuracy", "mae", "mse", "r2", "rmse"]

Metric: TypeAlias = Callable[..., float]
MetricsLike: TypeAlias = str | Metric | Sequence[str | Metric] | Mapping[str, str | Metric]


def _paired(targets: Array, outputs: Array) -> tuple[Array, Array]:
    """Return both as (rows, outputs), but class indices as (rows,). Nothing may broadcast."""
    targets = _arrays.as_numbers("metric: targets", targets)
    outputs = _arrays.as_numbers("metric: outputs", outputs)
    shapes = f"metric: targets has shape {targets.shape} and outputs {outputs.shape}"
    if not (targets.ndim and targets.size and targets.shape[:1] == outputs.shape[:1]):
        raise ValueError(f"{shapes}. Pass one or more rows, and as many in each.")
    targets, outputs = targets.reshape(len(targets), -1), outputs.reshape(len(outputs), -1)
    if targets.shape == outputs.shape:
        return targets, outputs
    if targets.shape[1] > 1 or not _are_indices(targets, outputs.shape[1]):
        raise ValueError(f"{shapes}. Pass a target for each output, or one class index a row.")
    return targets[:, 0], outputs


def _are_indices(values: Array, count: float) -> bool:
    is_whole = values.dtype.kind != "f" or (values == np.floor(values)).all()
    return bool(is_whole and values.min() >= 0 and values.max() < count)


def _weighed(
    targets: Array, outputs: Array, weights: Array | None
) -> tuple[Array, Array, Array | None]:
    """Leave out the rows of weight 0, since 0 times an error that overflows is NaN."""
    if weights is None or np.all(weights):
        return targets, outputs, weights
    targets = _arrays.as_numbers("metric: targets", targets)
    outputs = _arrays.as_numbers("metric: outputs", outputs)
    weights = _arrays.as_sample_weight("metric: sample_weight", weights, len(targets))
    if not weights.any():
        raise ValueError("metric: every row's weight is zero. Give some a positive weight.")
    if len(outputs) != len(targets):  # which `_paired` reports
        return targets, outputs, weights
    return targets[weights > 0], outputs[weights > 0], weights[weights > 0]


def _hits(
    targets: Array, outputs: Array, several_labels: bool | None = None
) -> tuple[Array | None, Array]:
    """Return each row's true class, or None for several labels a row, and its share of hits."""
    targets, outputs = _paired(targets, outputs)
    if _arrays.first_nan_row(outputs) is not None:
        raise ValueError("metric: outputs holds NaN, which names no class. Scale the inputs.")
    if outputs.shape[1] == 1 and outputs.dtype.kind in "iu" and _are_indices(targets, np.inf):
        targets, outputs = targets[:, 0], outputs[:, 0]
    if targets.ndim == 2 and (targets.min() < 0 or targets.max() > 1):
        raise ValueError(
            "metric: an accuracy takes each output's targets from 0 to 1, not from "
            f"{targets.min():g} to {targets.max():g}. Recode labels as 0 and 1, give each class an "
            "output, or score a regression with 'mae' or 'r2'."
        )
    if is_multilabel(targets) if several_labels is None else several_labels:
        return None, ((targets >= 0.5) == (outputs >= 0.5)).sum(axis=1) / targets.shape[1]
    classes = classes_of(targets)
    return classes, classes == classes_of(outputs)


def accuracy(targets: Array, outputs: Array, sample_weight: Array | None = None) -> float:
    """The share of rows whose class is right; with several labels a row, the share of labels."""
    targets, outputs, sample_weight = _weighed(targets, outputs, sample_weight)
    _, hits = _hits(targets, outputs)
    if sample_weight is None:
        return float(hits.sum()) / len(hits)  # on a few rows, `mean` takes several times as long
    return float(np.average(hits, weights=sample_weight))


def balanced_accuracy(targets: Array, outputs: Array, sample_weight: Array | None = None) -> float:
    """The mean of the accuracies within each class that occurs."""
    targets, outputs, sample_weight = _weighed(targets, outputs, sample_weight)
    found, hits = _hits(targets, outputs)
    classes = _one_class_a_row(found)
    totals = np.bincount(classes, sample_weight)
    right = np.bincount(classes, hits if sample_weight is None else hits * sample_weight)
    return _mean_recall(right, totals)


def _one_class_a_row(classes: Array | None) -> Array:
    if classes is None:
        raise ValueError("balanced_accuracy: each row must have one class. Use accuracy.")
    return classes


def _mean_recall(right: Array, totals: Array) -> float:
    return float(np.mean(right[totals > 0] / totals[totals > 0]))


def _columns(targets: Array, outputs: Array) -> tuple[Array, Array]:
    """Return both as float64 (rows, outputs), with class indices one-hot."""
    targets, outputs = _paired(targets, outputs)
    if targets.ndim == 1:
        targets = targets[:, None] == np.arange(outputs.shape[1])
    return targets.astype(np.float64, copy=False), outputs.astype(np.float64, copy=False)


def mse(targets: Array, outputs: Array, sample_weight: Array | None = None) -> float:
    """The mean squared error over rows and outputs."""
    targets, outputs, sample_weight = _weighed(targets, outputs, sample_weight)
    errors = np.subtract(*_columns(targets, outputs))
    return float(np.average(errors**2, axis=0, weights=sample_weight).mean())


def rmse(targets: Array, outputs: Array, sample_weight: Array | None = None) -> float:
    """The square root of `mse`."""
    return float(np.sqrt(mse(targets, outputs, sample_weight)))


def mae(targets: Array, outputs: Array, sample_weight: Array | None = None) -> float:
    """The mean absolute error over rows and outputs."""
    targets, outputs, sample_weight = _weighed(targets, outputs, sample_weight)
    errors = np.subtract(*_columns(targets, outputs))
    return float(np.average(np.abs(errors), axis=0, weights=sample_weight).mean())


def r2(targets: Array, outputs: Array, sample_weight: Array | None = None) -> float:
    """1 - mse / variance, averaged over outputs. A constant target scores 1 if met, else 0."""
    targets, outputs, sample_weight = _weighed(targets, outputs, sample_weight)
    targets, outputs = _columns(targets, outputs)
    error = np.average((targets - outputs) ** 2, axis=0, weights=sample_weight)
    shifted = targets - targets[0]  # so that a constant's variance is exactly 0
    centred = shifted - np.average(shifted, axis=0, weights=sample_weight)
    variance = np.average(centred**2, axis=0, weights=sample_weight)
    return _explained(error, variance)


def _explained(error: Array, variance: Array) -> float:
    unexplained = np.divide(error, variance, out=(error > 0).astype(float), where=variance > 0)
    return float(1 - unexplained.mean())


SCORES = {metric.__name__: metric for metric in (accuracy, balanced_accuracy, r2)}
ERRORS = {metric.__name__: metric for metric in (mse, rmse, mae)}
BY_NAME = SCORES | ERRORS


def resolve(operation: str, metrics: MetricsLike) -> dict[str, Metric]:
    """Return each metric's function under the name that it is reported by."""
    if isinstance(metrics, Mapping):
        named = list(metrics.items())
    else:
        listed: Any = metrics if isinstance(metrics, (list, tuple)) else [metrics]
        named = [(m if isinstance(m, str) else getattr(m, "__name__", "metric"), m) for m in listed]
    functions: dict[str, Metric] = {}
    for name, metric in named:
        if name in functions or name in ("loss", "learning_rate"):
            raise ValueError(
                f"{operation}: the name {name!r} is taken. Pass metrics as a dict of unique names."
            )
        what = f"{operation}: a metric, unless a function,"
        functions[name] = (
            metric if callable(metric) else BY_NAME[_checks.choice(what, metric, BY_NAME)]
        )
    return functions
