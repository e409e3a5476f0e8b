"""Prepares the arguments of `fit` for training: which rows count, their matrix and their splits."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from brisknet._base._types import Array
from brisknet.tabular import _validation
from brisknet.tabular._copies import find_originals
from brisknet.tabular._encoding.encoder import Encoder
from brisknet.tabular._encoding.learning import check_kinds, learn_columns
from brisknet.tabular._ensemble import Rows
from brisknet.tabular._reading.doubts import Doubts
from brisknet.tabular._reading.table import Table
from brisknet.tabular._validation import Split

_RESERVED = 0.2  # the share of a sample that its strata may claim in equal parts


class Labelled(NamedTuple):
    """A table with its targets as numbers of (rows, targets), and its rows' weights."""

    table: Table
    truth: Array
    weights: Array

    def take(self, rows: Array) -> "Labelled":
        return Labelled(self.table.take(rows), self.truth[rows], self.weights[rows])


class Design(NamedTuple):
    """How the user wants a fit validated. At most one of `splits` and `rows` is given."""

    members: int
    folds: int
    groups: Array | None
    splits: list[Split] | None
    rows: Labelled | None


class Sample(NamedTuple):
    """The encoded rows that count, which are the training rows and then any validation rows.

    Attributes:
        rows: Their `y` is the targets as `Labelled` has them.
        training_rows: How many of them came from X.
        copies: For each, the number of rows that equal it, itself included.
        places: For each, its place among the `size` rows that the `oof_` attributes describe, or
            -1. Those are the validation rows if there are any, and else the rows of X.
        weightless, weightless_places: The same for the rows of weight 0, which are only predicted.
    """

    rows: Rows
    training_rows: int
    copies: Array
    places: Array
    size: int
    weightless: Array
    weightless_places: Array

    def in_place(self, out_of_fold: Array, predict: Callable[[Array], Array]) -> Array:
        """Put values for `rows` in the user's order, with NaN for rows that nothing held out."""
        values = np.full((self.size, out_of_fold.shape[1]), np.nan)
        values[self.places[self.places >= 0]] = out_of_fold[self.places >= 0]
        if len(self.weightless):
            values[self.weightless_places] = predict(self.weightless)
        return values


def draw_rows(data: Labelled, most: int, strata: Array, random: np.random.RandomState) -> Labelled:
    """Return the data, or about `most` of its rows if more than that have weight.

    A small stratum, such as a rare class, is drawn more densely, and its rows weigh that much less.
    """
    used = np.flatnonzero(data.weights)
    if not len(used):
        raise ValueError("fit: every row's weight is zero. Give some a positive weight.")
    if len(used) < 2:
        raise ValueError("fit: 1 sample is too few. Pass at least two rows of some weight.")
    if len(used) <= most:
        return data
    sizes = np.bincount(strata[used])
    least = most * _RESERVED / len(sizes)
    chances = np.clip(least / sizes[strata[used]], most / len(used), 1)
    is_drawn = random.rand(len(used)) < chances
    drawn = data.take(used[is_drawn])
    return drawn._replace(weights=drawn.weights / chances[is_drawn])


def _originals(data: Labelled, used: Array, positions: Iterable[int]) -> Array:
    table = data.table
    columns = (table.column(at, table.names[at]).values[used] for at in positions)
    return find_originals(columns, data.truth[used])


def learn_encoder(data: Labelled, column_kinds: Any, doubts: Doubts) -> Encoder:
    table, used = data.table, np.flatnonzero(data.weights)
    kinds = check_kinds(column_kinds, table.names)
    wanted = [at for at, name in enumerate(table.names) if kinds.get(name) != "ignore"]
    originals = np.unique(_originals(data, used, wanted))
    return Encoder(learn_columns(table, kinds, used, originals, doubts), table.has_names)


def prepare(
    data: Labelled, size: int, encoder: Encoder, design: Design, random: np.random.RandomState
) -> Sample:
    """Encode and split `data`, which was drawn from `size` rows."""
    X, places = encoder.encode(data.table, "fit"), np.asarray(data.table.row_numbers)
    used, unused = np.flatnonzero(data.weights), np.flatnonzero(data.weights == 0)
    weightless, weightless_places = X[unused], places[unused]
    X, places = X[used] if len(unused) else X, places[used]
    truth, weights = data.truth[used], data.weights[used]
    # Copies may differ in what the networks never see, such as a key.
    seen = [at for at, column in enumerate(encoder.columns) if column.kind != "ignore"]
    originals = _originals(data, used, seen)
    units = originals if design.groups is None else design.groups[places]

    if (own := design.rows) is not None:
        kept, size = np.flatnonzero(own.weights), own.table.rows
        X = np.concatenate([X, encoder.encode(own.table, "fit's X_val")[kept]])
        truth = np.concatenate([truth, own.truth[kept]])
        weights = np.concatenate([weights, own.weights[kept]])
        places = np.concatenate([np.full(len(used), -1), kept])
        weightless, originals = X[:0], np.arange(len(X))
        validation = _validation.with_rows(originals, len(used), design.members)
    elif design.splits is not None:
        validation = _validation.with_splits(design.splits, places, units, design.members)
    else:
        validation = _validation.deal(units, truth, design.folds, random)
        validation = validation.repeated(design.members if design.folds < design.members else 1)

    weights = weights / weights.max()
    rows = Rows(
        X, truth, None if weights.min() == 1 else weights / weights.mean(), validation, random
    )
    copies = np.bincount(originals)[originals]
    return Sample(rows, len(used), copies, places, size, weightless, weightless_places)
