"""Checked training data: its selection of rows and its class weights."""

import functools
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from brisknet._base import _checks
from brisknet._base._types import Array, Data
from brisknet._data._labels import is_multilabel
from brisknet._data._sequences import Sequences

_FINGERPRINT_ROWS, _FINGERPRINT_COLUMNS = 256, 1024


class Targets(NamedTuple):
    """One output's targets for some rows of the user's data."""

    # (rows,) class indices, (rows, outputs), (rows, positions) class indices, or `Sequences`.
    values: Data
    # None, (rows,), or one for each term of the loss, as (rows, terms) or `Sequences`. A term is a
    # softmax or a class index where there are those, and else an output.
    weights: Data
    rows: Array | None = None  # None for all

    @property
    def size(self) -> int:
        return len(self.values if self.rows is None else self.rows)

    @property
    def selection(self) -> Array | slice:
        return slice(None) if self.rows is None else self.rows

    def by_position(self, channels: int) -> "Targets":
        """Return the selected rows' steps or pixels as rows, each with the weight of its own."""
        values = self.values[self.selection] if self.rows is not None else self.values
        if isinstance(values, Sequences):
            lines, counts = values.steps, values.lengths
        else:
            lines = values.reshape(-1, channels) if channels else values.reshape(-1)
            counts = np.array(len(lines) // len(values))
        if self.weights is None:
            return Targets(lines, None)
        weights = self.weights if self.rows is None else self.weights[self.rows]
        if is_by_row(weights):
            return Targets(lines, weights.repeat(counts))
        weights = weights.steps if isinstance(weights, Sequences) else weights
        shape = len(lines) if weights.size == len(lines) else lines.shape
        return Targets(lines, weights.reshape(shape))

    def loss_weights(self, class_weights: Array | None) -> Data:
        """Return each row's sample weight times its class's weight."""
        if class_weights is None:
            return self.weights
        _require_one_weight_a_row(self.weights)
        if self.values.ndim == 1:
            weights = class_weights[self.values.astype(np.intp, copy=False)]
        else:
            weights = _class_shares(self.values) @ class_weights
        return np.asarray(weights if self.weights is None else weights * self.weights)

    def class_totals(self, classes: int) -> Array:
        """Return each class's total sample weight."""
        _require_one_weight_a_row(self.weights)
        targets = self.values[self.selection]
        weights = np.ones(len(targets)) if self.weights is None else self.weights[self.selection]
        if targets.ndim == 1:
            return np.bincount(targets.astype(np.intp, copy=False), weights, classes)
        return np.asarray(weights @ _class_shares(targets))


class Examples(NamedTuple):
    """Some rows of the user's data, which is never copied to select them."""

    inputs: tuple[Data, ...]  # for each input, an array of (rows, ...), `Sequences` or CSR
    targets: tuple[Data, ...]  # for each output, as in `Targets`
    weights: tuple[Data, ...]  # likewise
    rows: Array | None = None  # None for all

    @property
    def size(self) -> int:
        return len(self.targets[0] if self.rows is None else self.rows)

    @property
    def selection(self) -> Array | slice:
        return slice(None) if self.rows is None else self.rows

    @property
    def is_weighted(self) -> bool:
        return any(weights is not None for weights in self.weights)

    def output(self, index: int) -> Targets:
        return Targets(self.targets[index], self.weights[index], self.rows)

    def row_weights(self) -> Array | None:
        """Return each row's largest weight in any output, or None if all rows count."""
        given = [largest_by_row(weights) for weights in self.weights if weights is not None]
        return functools.reduce(np.maximum, given) if len(given) == len(self.weights) else None

    def total_weight(self) -> float:
        weights = self.row_weights()
        return self.size if weights is None else float(weights[self.selection].sum())

    def with_class_weights(self, class_weights: Sequence[Array | None]) -> "Examples":
        """Multiply each output's weights by those of its classes."""
        weights = [self.output(i).loss_weights(own) for i, own in enumerate(class_weights)]
        return self._replace(weights=tuple(weights)) if weights else self

    def fingerprint(self) -> int:
        """Return a checksum of a sample of the targets, which tells one data set from another."""
        checksum = (rows := len(self.targets[0])) % 2**32
        for targets in self.targets:
            sample = targets[:: -(-rows // _FINGERPRINT_ROWS)]
            sample = sample.steps[None] if isinstance(sample, Sequences) else sample
            sample = sample.reshape(len(sample), -1)[:, :_FINGERPRINT_COLUMNS]
            checksum = zlib.crc32(sample.astype(np.float64).tobytes(), checksum)
        return checksum


def is_by_row(weights: Data) -> bool:
    return len(weights.shape) == 1


def largest_by_row(weights: Data) -> Array:
    """Return the largest of each row's weights."""
    if is_by_row(weights):
        return np.asarray(weights)
    if isinstance(weights, Sequences):
        by_step = weights.steps.reshape(len(weights.steps), -1).max(axis=1)
        firsts = np.cumsum(weights.lengths) - weights.lengths
        return np.maximum.reduceat(by_step, firsts).astype(np.float64)
    return np.asarray(weights.reshape(len(weights), -1).max(axis=1), np.float64)


def _require_one_weight_a_row(weights: Data) -> None:
    if weights is not None and not is_by_row(weights):
        raise ValueError(
            "fit: class_weight needs one class a row, but sample_weight has a weight for each "
            "label. Multiply the classes' weights into sample_weight."
        )


def without_idle_targets(targets: Array, weights: Array) -> Array:
    """Give the rows of weight 0 another row's target, so that theirs can upset no check or sum."""
    if weights.all():
        return targets
    targets = np.array(targets)
    if weights.any():
        targets[weights == 0] = targets[(weights > 0).argmax()]
    else:  # label 0, or all probability on the first class
        targets[...] = 0
        if targets.ndim > 1:
            targets[:, 0] = 1 if targets.shape[1] > 1 else 0
    return targets


def _class_shares(targets: Array) -> Array:
    """Return (rows, classes) probabilities; one sigmoid output stands for two classes."""
    if is_multilabel(targets):
        raise ValueError(
            "fit: class_weight needs one class a row, but y has several labels a row. "
            "Use sample_weight."
        )
    return np.hstack([1.0 - targets, targets]) if targets.shape[1] == 1 else targets


def class_weights(setting: Any, classes: int, parts: Iterable[Targets]) -> Array:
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
