"""Checked training data: its validation split and its class weights."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from brisknet import metrics
from brisknet._base import _checks
from brisknet._base._types import Array, Data


class Examples(NamedTuple):
    """Some rows of the user's data, which is never copied to select them."""

    inputs: Data  # an array of (rows, ...) or a CSR matrix
    targets: Array  # (rows,) class indices, or (rows, outputs)
    weights: Array | None
    rows: Array | None = None  # None for all

    @property
    def size(self) -> int:
        return len(self.targets if self.rows is None else self.rows)

    @property
    def selection(self) -> Array | slice:
        return slice(None) if self.rows is None else self.rows

    def loss_weights(self, class_weights: Array | None) -> Array | None:
        """Return each row's sample weight times its class's weight."""
        if class_weights is None:
            return self.weights
        if self.targets.ndim == 1:
            weights = class_weights[self.targets.astype(np.intp, copy=False)]
        else:
            weights = _class_shares(self.targets) @ class_weights
        return np.asarray(weights if self.weights is None else weights * self.weights)

    def total_weight(self, class_weights: Array | None = None) -> float:
        weights = self.loss_weights(class_weights)
        return self.size if weights is None else float(weights[self.selection].sum())

    def class_totals(self, classes: int) -> Array:
        """Return each class's total sample weight."""
        targets = self.targets[self.selection]
        weights = np.ones(len(targets)) if self.weights is None else self.weights[self.selection]
        if targets.ndim == 1:
            return np.bincount(targets.astype(np.intp, copy=False), weights, classes)
        return np.asarray(weights @ _class_shares(targets))

    def split(self, fraction: float, stratify: bool, seed: int) -> tuple["Examples", "Examples"]:
        """Return the training and the validation rows. The same data and seed split alike."""
        total = self.size
        wanted = round(fraction * total)
        if not 2 <= wanted < total:
            raise ValueError(
                f"fit: validation_fraction={fraction:g} of {total} rows leaves {wanted} to "
                f"validate and {total - wanted} to train on, but it takes at least 2 and 1. "
                "Use more rows, another fraction, or validation_data."
            )
        classes = np.zeros(total, np.int64)
        if stratify and not metrics.is_multilabel(self.targets):
            classes = metrics.classes_of(self.targets)
        counts = np.bincount(classes)
        shuffled = np.random.default_rng(seed).permutation(total)
        by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
        ends = np.cumsum(counts) - counts + _quotas(counts, wanted)
        held_out = np.zeros(total, bool)
        held_out[by_class] = np.arange(total) < np.repeat(ends, counts)
        if not held_out.any():
            raise ValueError(
                "fit: every class has one row, so none can be held out. Pass validation_data."
            )
        training, validation = np.flatnonzero(~held_out), np.flatnonzero(held_out)
        return self._replace(rows=training), self._replace(rows=validation)


def _quotas(counts: Array, wanted: int) -> Array:
    """Share out the validation rows in proportion. Every class keeps a row to train on."""
    quotas, remainders = np.divmod(counts * wanted, counts.sum())
    # Spare rows go first to the classes that have none yet, then by the largest remainder.
    order = np.lexsort((-remainders, quotas > 0))
    order = order[quotas[order] + 1 < counts[order]]
    quotas[order[: wanted - quotas.sum()]] += 1
    return np.asarray(quotas)


def _class_shares(targets: Array) -> Array:
    """Return (rows, classes) probabilities; one sigmoid output stands for two classes."""
    if metrics.is_multilabel(targets):
        raise ValueError(
            "fit: class_weight needs one class a row, but y has several labels a row. "
            "Use sample_weight."
        )
    return np.hstack([1.0 - targets, targets]) if targets.shape[1] == 1 else targets


def class_weights(setting: Any, classes: int, parts: Iterable[Examples]) -> Array:
    """Return one weight per class from `fit`'s `class_weight`."""
    if isinstance(setting, str) and setting == "balanced":
        totals = np.sum([part.class_totals(classes) for part in parts], axis=0)
        present = totals > 0
        weights = np.ones(classes)
        weights[present] = totals.sum() / (present.sum() * totals[present])
        return weights
    if not isinstance(setting, Mapping):
        error = ValueError if isinstance(setting, str) else TypeError
        raise error(f'fit: class_weight must be "balanced" or a dict by label, not {setting!r}.')
    weights = np.ones(classes)
    for label, weight in setting.items():
        if label not in range(classes):
            raise ValueError(
                f"fit: class_weight has the key {label!r}, but labels run from 0 to {classes - 1}."
            )
        what = f"fit: class_weight[{label!r}]"
        weights[int(label)] = _checks.real(what, weight, at_least=0, below=1e38)
    return weights
