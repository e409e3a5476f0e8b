"""Scores for `fit` and `evaluate`, which take them by name.

Each is `metric(targets, outputs, sample_weight=None) -> float`, and so may a user's own be.
Where a cross-entropy follows a linear layer, metrics get the probabilities of its logits.

Args:
    targets: In the shape of `outputs`, or class indices without its last axis. They count as
        several labels a row unless every row of them sums to 1.
    outputs: (rows, outputs), or (rows, ..., classes) for a class at each step or pixel. The two
        accuracies and `f1` also take integers, as `predict_classes` returns them.
    sample_weight: A weight for each row, or for each target. What has the weight 0 is left out,
        and only such a target may be missing.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from brisknet._base import _checks
from brisknet._base._types import Array, Data
from brisknet._data import _arrays, _scored
from brisknet._data._labels import classes_of, is_multilabel, rows_sum_to_one

__all__ = [
    "MetricsLike",
    "accuracy",
    "auc",
    "balanced_accuracy",
    "f1",
    "log_loss",
    "mae",
    "mse",
    "r2",
    "rmse",
]

Metric: TypeAlias = Callable[..., float]
MetricsLike: TypeAlias = str | Metric | Sequence[str | Metric] | Mapping[str, str | Metric]


def _public(formula: Metric) -> Metric:
    """Let a formula on arrays take data as users hold it."""

    @functools.wraps(formula)
    def metric(targets: Data, outputs: Data, sample_weight: Data = None) -> float:
        arrays = _scored.read(targets, outputs, sample_weight)
        return formula(*(_scored.by_position(*arrays) if metric in OF_CLASSES else arrays))

    return metric


def _paired(targets: Array, outputs: Array) -> tuple[Array, Array]:
    """Return both as (rows, outputs), but class indices as (rows,). Nothing may broadcast."""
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


def _terms(
    targets: Array, outputs: Array, weights: Array | None
) -> tuple[Array, Array, Array] | None:
    """If the targets of a row differ in weight, return the columns of all three that have any."""
    if weights is None or weights.ndim < 2:
        return None
    weights = weights.reshape(len(weights), -1)
    if weights.shape[1] == 1:
        return None
    targets, outputs = _paired(targets, outputs)
    if weights.shape != targets.shape:
        raise ValueError(
            "metric: sample_weight must have one weight a row or the shape of targets, "
            f"{targets.shape}."
        )
    if (weights == weights[:, :1]).all():
        return None
    counts, used = weights > 0, weights.any(axis=0)
    targets, outputs = np.where(counts, targets, 0), np.where(counts, outputs, 0)
    return targets[:, used], outputs[:, used], weights[:, used]


def _each_output(targets: Array, outputs: Array, weights: Array) -> Iterator[tuple[Array, ...]]:
    """Yield the rows that count in each column."""
    for column, rows in enumerate(weights.T > 0):
        yield targets[rows, column], outputs[rows, column], weights[rows, column]


def _weighed(
    targets: Array, outputs: Array, weights: Array | None
) -> tuple[Array, Array, Array | None]:
    """Leave out the rows of weight 0, since 0 times an error that overflows is NaN.

    Where the targets of a row differ in weight, each becomes a row of its own.
    """
    if (terms := _terms(targets, outputs, weights)) is not None:
        targets, outputs, weights = (array.reshape(-1, 1) for array in terms)
    if weights is not None and np.ndim(weights) > 1:
        weights = np.reshape(weights, (len(weights), -1))[:, 0].astype(np.float64)
    if weights is None or np.all(weights):
        return targets, outputs, weights
    weights = _arrays.as_sample_weight("metric: sample_weight", weights, len(targets))
    if not weights.any():
        raise ValueError("metric: every row's weight is zero. Give some a positive weight.")
    if len(outputs) != len(targets):  # which `_paired` reports
        return targets, outputs, weights
    return targets[weights > 0], outputs[weights > 0], weights[weights > 0]


def _class_pair(
    targets: Array, outputs: Array, *, takes_classes: bool = True
) -> tuple[Array, Array]:
    """As `_paired`, for a metric of classes. Predicted classes come back as (rows,)."""
    targets, outputs = _paired(targets, outputs)
    if _arrays.first_nan_row(outputs) is not None:
        raise ValueError("metric: outputs holds NaN, which names no class. Scale the inputs.")
    are_classes = takes_classes and outputs.shape[1] == 1 and outputs.dtype.kind in "iu"
    if are_classes and _are_indices(targets, np.inf):
        targets, outputs = targets[:, 0], outputs[:, 0]
    if targets.ndim == 2 and (targets.min() < 0 or targets.max() > 1):
        raise ValueError(
            "metric: a classifier has each output's targets from 0 to 1, not from "
            f"{targets.min():g} to {targets.max():g}. Recode labels as 0 and 1, give each class an "
            "output, or score a regression with 'mae' or 'r2'."
        )
    return targets, outputs


def _matches(targets: Array, outputs: Array, several_labels: bool) -> Array:
    """For a `_class_pair`: whether each row's class is right, or else each of its labels."""
    if several_labels:
        return np.asarray((targets >= 0.5) == (outputs >= 0.5))
    return np.asarray(classes_of(targets) == classes_of(outputs))


def _hits(
    targets: Array, outputs: Array, several_labels: bool | None = None
) -> tuple[Array | None, Array]:
    """Return each row's true class, or None for several labels a row, and its share of hits."""
    targets, outputs = _class_pair(targets, outputs)
    if is_multilabel(targets) if several_labels is None else several_labels:
        return None, _matches(targets, outputs, True).sum(axis=1) / targets.shape[1]
    classes = classes_of(targets)
    return classes, _matches(classes, outputs, False)


def _plain_accuracy(targets: Array, outputs: Array) -> float:
    """`accuracy` for a `_class_pair` without weights."""
    matches = _matches(targets, outputs, is_multilabel(targets))
    return int(np.count_nonzero(matches)) / matches.size


@_public
def accuracy(targets: Array, outputs: Array, sample_weight: Array | None = None) -> float:
    """The share of rows whose class is right; with several labels a row, the share of labels."""
    targets, outputs, sample_weight = _weighed(targets, outputs, sample_weight)
    if sample_weight is None:
        return _plain_accuracy(*_class_pair(targets, outputs))
    return float(np.average(_hits(targets, outputs)[1], weights=sample_weight))


@_public
def balanced_accuracy(targets: Array, outputs: Array, sample_weight: Array | None = None) -> float:
    """The mean of the accuracies within each class that occurs."""
    if _terms(targets, outputs, sample_weight) is not None:
        _one_class_a_row(None)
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


@_public
def f1(targets: Array, outputs: Array, sample_weight: Array | None = None) -> float:
    """2 * hits / (true rows + predicted rows) of a class, or 0 if it has neither.

    Of two classes, it scores class 1. Of more, it is the mean over those that occur or are
    predicted, and with several labels a row, the mean over all labels. scikit-learn calls such a
    mean "macro".
    """
    if (terms := _terms(targets, outputs, sample_weight)) is not None:
        return float(np.mean([f1(*own) for own in _each_output(*terms)]))
    targets, outputs, sample_weight = _weighed(targets, outputs, sample_weight)
    targets, outputs = _class_pair(targets, outputs)
    several_labels = is_multilabel(targets)
    return _mean_f1(_f1_counts(targets, outputs, sample_weight, several_labels), several_labels)


def _f1_counts(
    targets: Array, outputs: Array, weights: Array | None, several_labels: bool
) -> Array:
    """Return (2, classes): the weight of the hits, and of the true plus the predicted rows."""
    weights = np.ones(len(targets)) if weights is None else np.asarray(weights, np.float64)
    if several_labels:
        true, predicted = targets >= 0.5, outputs >= 0.5
        return np.array([weights @ (true & predicted), weights @ true + weights @ predicted])
    true, predicted = classes_of(targets), classes_of(outputs)
    count = max(2, outputs[0].size, true.max() + 1, predicted.max() + 1)
    totals = np.bincount(true, weights, count) + np.bincount(predicted, weights, count)
    return np.array([np.bincount(true, weights * (true == predicted), count), totals])


def _mean_f1(counts: Array, several_labels: bool) -> float:
    hits, totals = counts
    scores = 2 * hits / np.where(totals > 0, totals, 1)
    if several_labels:
        return float(scores.mean())
    return float(scores[1] if len(scores) == 2 else scores[totals > 0].mean())


@_public
def auc(targets: Array, outputs: Array, sample_weight: Array | None = None) -> float:
    """The area under the ROC curve: the chance that a row of a class outscores one outside it.

    A tie counts half. With more than two classes, or several labels a row, it is the mean over
    those that some rows have and others lack, each against the rest.
    """
    if (terms := _terms(targets, outputs, sample_weight)) is not None:
        mixed = [own for own in _each_output(*terms) if own[0].min() < 0.5 <= own[0].max()]
        return _mean_area([auc(*own) for own in mixed])
    targets, outputs, sample_weight = _weighed(targets, outputs, sample_weight)
    targets, outputs = _class_pair(targets, outputs, takes_classes=False)
    weights = np.ones(len(targets)) if sample_weight is None else np.asarray(sample_weight)
    width = outputs.shape[1]
    classes = None if width == 1 or is_multilabel(targets) else classes_of(targets)
    areas = []
    for column in [1] if classes is not None and width == 2 else range(width):
        is_inside = targets[:, column] >= 0.5 if classes is None else classes == column
        if is_inside.any() and not is_inside.all():
            areas.append(_area(is_inside, outputs[:, column], weights))
    return _mean_area(areas)


def _mean_area(areas: Sequence[float]) -> float:
    if not areas:
        raise ValueError(
            "auc: every row has the same class, so there is nothing to rank. Score rows of two or "
            "more classes."
        )
    return float(np.mean(areas))


def _area(is_inside: Array, scores: Array, weights: Array) -> float:
    _, ranks = np.unique(scores, return_inverse=True)
    inside = np.bincount(ranks, weights * is_inside)
    outside = np.bincount(ranks, weights * ~is_inside)
    beaten = outside.cumsum() - outside / 2
    return float((inside * beaten).sum() / (inside.sum() * outside.sum()))


@_public
def log_loss(targets: Array, outputs: Array, sample_weight: Array | None = None) -> float:
    """The mean of -sum(y * log(p)) over the rows, without a penalty, class weights or smoothing.

    Where the outputs are not one distribution a row, as after a sigmoid, it is the mean of
    -y * log(p) - (1 - y) * log(1 - p) over rows and outputs. As in scikit-learn, p is kept at least
    its type's epsilon from 0 and 1.
    """
    targets, outputs, sample_weight = _weighed(targets, outputs, sample_weight)
    targets, outputs = _class_pair(targets, outputs, takes_classes=False)
    is_categorical = not is_multilabel(targets) and _are_distributions(outputs)
    return float(np.average(_log_losses(targets, outputs, is_categorical), weights=sample_weight))


def _are_distributions(outputs: Array) -> bool:
    return outputs.shape[1] > 1 and rows_sum_to_one(outputs)


def _log_losses(targets: Array, outputs: Array, is_categorical: bool) -> Array:
    if outputs.min() < 0 or outputs.max() > 1:
        raise ValueError(
            f"log_loss: the outputs run from {outputs.min():g} to {outputs.max():g}, so they are "
            "not probabilities. End the network with 'softmax' or 'sigmoid', or give it a "
            "cross-entropy as its loss."
        )
    least = float(np.finfo(outputs.dtype if outputs.dtype.kind == "f" else np.float64).eps)
    if is_categorical and targets.ndim == 1:
        chances = outputs[np.arange(len(outputs)), classes_of(targets)].astype(np.float64)
        return np.asarray(-np.log(chances.clip(least, 1 - least)))
    y, p = _columns(targets, outputs)
    p = p.clip(least, 1 - least)
    if is_categorical:
        return np.asarray(-(y * np.log(p)).sum(axis=1))
    return np.asarray(-(y * np.log(p) + (1 - y) * np.log1p(-p)).mean(axis=1))


def _columns(targets: Array, outputs: Array) -> tuple[Array, Array]:
    """Return both as float64 (rows, outputs), with class indices one-hot."""
    targets, outputs = _paired(targets, outputs)
    if targets.ndim == 1:
        targets = targets[:, None] == np.arange(outputs.shape[1])
    return targets.astype(np.float64, copy=False), outputs.astype(np.float64, copy=False)


@_public
def mse(targets: Array, outputs: Array, sample_weight: Array | None = None) -> float:
    """The mean of (output - target)**2 over rows and outputs."""
    targets, outputs, sample_weight = _weighed(targets, outputs, sample_weight)
    errors = np.subtract(*_columns(targets, outputs))
    return float(np.average(errors**2, axis=0, weights=sample_weight).mean())


@_public
def rmse(targets: Array, outputs: Array, sample_weight: Array | None = None) -> float:
    """The square root of `mse`."""
    return float(np.sqrt(mse(targets, outputs, sample_weight)))


@_public
def mae(targets: Array, outputs: Array, sample_weight: Array | None = None) -> float:
    """The mean of |output - target| over rows and outputs."""
    targets, outputs, sample_weight = _weighed(targets, outputs, sample_weight)
    errors = np.subtract(*_columns(targets, outputs))
    return float(np.average(np.abs(errors), axis=0, weights=sample_weight).mean())


@_public
def r2(targets: Array, outputs: Array, sample_weight: Array | None = None) -> float:
    """1 - mse / variance, averaged over outputs. A constant target scores 1 if met, else 0."""
    terms = _terms(targets, outputs, sample_weight)
    targets, outputs, sample_weight = terms or _weighed(targets, outputs, sample_weight)
    targets, outputs = _columns(targets, outputs)
    error = np.average((targets - outputs) ** 2, axis=0, weights=sample_weight)
    first = np.take_along_axis(targets, terms[2].argmax(axis=0)[None], 0) if terms else targets[0]
    shifted = targets - first  # so that a constant's variance is exactly 0
    centred = shifted - np.average(shifted, axis=0, weights=sample_weight)
    variance = np.average(centred**2, axis=0, weights=sample_weight)
    return _explained(error, variance)


def _explained(error: Array, variance: Array) -> float:
    unexplained = np.divide(error, variance, out=np.sign(error, dtype=float), where=variance > 0)
    return float(1 - unexplained.mean())


SCORES = {metric.__name__: metric for metric in (accuracy, balanced_accuracy, f1, auc, r2)}
ERRORS = {metric.__name__: metric for metric in (log_loss, mse, rmse, mae)}
BY_NAME = SCORES | ERRORS
OF_CLASSES = (accuracy, balanced_accuracy, f1, auc, log_loss)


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
