"""Adds up metrics over pieces of the rows, so that all outputs are never in memory at once."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from brisknet import metrics
from brisknet._base._types import Array
from brisknet._data._examples import Examples, Targets, is_by_row
from brisknet._data._labels import is_multilabel
from brisknet.metrics import Metric

Rows = TypeVar("Rows", Examples, Targets)

PIECE = 2**21  # outputs in one piece: 16 MB in float64
ACCURACIES = (metrics.accuracy, metrics.balanced_accuracy)
ADDED_UP = tuple(f for f in metrics.BY_NAME.values() if f is not metrics.auc)


def pieces(examples: Rows, outputs: int) -> Iterator[Rows]:
    step = max(PIECE // outputs, 1)
    if examples.size <= step:
        yield examples
        return
    rows = np.arange(examples.size) if examples.rows is None else examples.rows
    for start in range(0, len(rows), step):
        yield examples._replace(rows=rows[start : start + step])


class Tally:
    """Give `add` the rows of each of the `pieces` in order, then read the `scores`.

    `auc` is not a mean over rows, and a user's metric need not be. So those are called once, and
    for them alone the outputs are gathered. So they are where each target has its own weight, and
    then they take no more memory than the targets do.
    """

    def __init__(self, chosen: dict[str, Metric], examples: Targets, outputs: int) -> None:
        self._chosen, self._examples = chosen, examples
        self._outputs: Array | None = None
        self._built_in: list[Metric] = []  # those that are added up, which one piece does not need
        self._gathers = True
        self._rows = 0
        weighs_rows = examples.weights is None or is_by_row(examples.weights)
        if examples.size * outputs <= PIECE or not weighs_rows:
            return
        self._built_in = [f for f in chosen.values() if f in ADDED_UP]
        self._gathers = len(self._built_in) < len(chosen)
        self._sums: dict[str, Any] = defaultdict(float)
        self._origin: Array | None = None
        self._counts_hits = any(f in ACCURACIES for f in self._built_in)
        has_classes = any(f in metrics.OF_CLASSES for f in self._built_in)
        self._is_multilabel = has_classes and is_multilabel(examples.values)
        self._is_categorical: bool | None = None  # the first piece's outputs decide

    def add(self, rows: Array | None, outputs: Array) -> None:
        piece = self._examples._replace(rows=rows)
        if self._gathers and rows is self._examples.rows:
            self._outputs = outputs
        elif self._gathers:
            if self._outputs is None:
                self._outputs = np.empty((self._examples.size, outputs.shape[1]), outputs.dtype)
            self._outputs[self._rows : self._rows + piece.size] = outputs
            self._rows += piece.size
        if not self._built_in:
            return
        weights = np.ones(piece.size) if piece.weights is None else piece.weights[piece.selection]
        if not weights.any():
            return
        targets, outputs, kept = metrics._weighed(piece.values[piece.selection], outputs, weights)
        weights = np.asarray(kept)
        self._sums["weight"] += weights.sum()
        if self._counts_hits:
            self._add_hits(targets, outputs, weights)
        if metrics.f1 in self._built_in:
            pair = metrics._class_pair(targets, outputs)
            self._sums["f1"] += metrics._f1_counts(*pair, weights, self._is_multilabel)
        if metrics.log_loss in self._built_in:
            self._add_log_losses(*metrics._class_pair(targets, outputs), weights)
        if any(f not in metrics.OF_CLASSES for f in self._built_in):
            self._add_errors(*metrics._columns(targets, outputs), weights)

    def _add_hits(self, targets: Array, outputs: Array, weights: Array) -> None:
        classes, hits = metrics._hits(targets, outputs, self._is_multilabel)
        self._sums["hits"] += (hits * weights).sum()
        if metrics.balanced_accuracy in self._built_in:
            classes, count = metrics._one_class_a_row(classes), max(outputs.shape[1], 2)
            self._sums["class_weight"] += np.bincount(classes, weights, count)
            self._sums["class_hits"] += np.bincount(classes, hits * weights, count)

    def _add_log_losses(self, targets: Array, outputs: Array, weights: Array) -> None:
        if self._is_categorical is None:
            self._is_categorical = not self._is_multilabel and metrics._are_distributions(outputs)
        losses = metrics._log_losses(targets, outputs, self._is_categorical)
        self._sums["log_loss"] += (losses * weights).sum()

    def _add_errors(self, targets: Array, outputs: Array, weights: Array) -> None:
        if self._origin is None:
            self._origin = targets[0].copy()  # so that a constant's variance is exactly 0
        errors, shifted = np.abs(targets - outputs), targets - self._origin
        for name, values in (("error", errors), ("target", shifted)):
            self._sums[name] += np.einsum("r,rc->c", weights, values)
            self._sums[f"squared_{name}"] += np.einsum("r,rc,rc->c", weights, values, values)

    def scores(self) -> dict[str, float]:
        examples, built_in = self._examples, self._built_in
        if self._gathers:
            targets, weights = examples.values[examples.selection], examples.weights
            options = {}
            if weights is not None:
                options["sample_weight"] = np.asarray(weights[examples.selection], np.float64)
        return {
            name: self._total(f) if f in built_in else float(f(targets, self._outputs, **options))
            for name, f in self._chosen.items()
        }

    def _total(self, metric: Metric) -> float:
        means = {name: total / self._sums["weight"] for name, total in self._sums.items()}
        if metric is metrics.accuracy:
            return float(means["hits"])
        if metric is metrics.balanced_accuracy:
            return metrics._mean_recall(means["class_hits"], means["class_weight"])
        if metric is metrics.f1:
            return metrics._mean_f1(means["f1"], self._is_multilabel)
        if metric is metrics.log_loss:
            return float(means["log_loss"])
        if metric is metrics.r2:
            variance = means["squared_target"] - means["target"] ** 2
            return metrics._explained(means["squared_error"], variance)
        error = float(means["error" if metric is metrics.mae else "squared_error"].mean())
        return math.sqrt(error) if metric is metrics.rmse else error
