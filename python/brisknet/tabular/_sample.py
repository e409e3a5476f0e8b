"""Prepares the arguments of `fit` for training: which rows count, their matrix and their splits."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from brisknet._base._types import Array
from brisknet.tabular import _validation
from brisknet.tabular._copies import find_originals
from brisknet.tabular._cross_fitting import CrossFitter
from brisknet.tabular._encoding.column import Column
from brisknet.tabular._encoding.encoder import Encoder
from brisknet.tabular._encoding.learning import check_kinds, learn_columns
from brisknet.tabular._ensemble_trainer import Rows
from brisknet.tabular._member import View
from brisknet.tabular._reading.doubts import Doubts
from brisknet.tabular._reading.table import Table
from brisknet.tabular._screening import screen
from brisknet.tabular._validation import Split, Validation

_RESERVED = 0.2  # the share of a sample that its strata may claim in equal parts
_ENOUGH_GAPS = 20  # rows, from which the members learn what a missing text means

# Turns targets into standardised numbers of (rows, signals), on the scale of so many first rows.
Signals = Callable[[Array, int], Array]


class Labelled(NamedTuple):
    """A table with its targets as numbers of (rows, targets), and its rows' weights."""

    table: Table
    truth: Array
    weights: Array

    def take(self, rows: Array) -> "Labelled":
        return Labelled(self.table.take(rows), self.truth[rows], self.weights[rows])


class Design(NamedTuple):
    """How the user wants a fit validated. At most one of `splits` and `rows` is given.

    With `refits`, further members train on all rows, as the splits have found best.
    """

    members: int
    folds: int
    groups: Array | None
    splits: list[Split] | None
    rows: Labelled | None
    refits: bool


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

    encoder: Encoder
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


def learn_encoder(
    data: Labelled, column_kinds: Any, signals: Signals | None, doubts: Doubts
) -> Encoder:
    table, used = data.table, np.flatnonzero(data.weights)
    kinds = check_kinds(column_kinds, table.names)
    wanted = [at for at, name in enumerate(table.names) if kinds.get(name) != "ignore"]
    originals = np.unique(_originals(data, used, wanted))
    own = None if signals is None else signals(data.truth[used[originals]], len(originals))
    return Encoder(learn_columns(table, kinds, used, originals, own, doubts), table.has_names)


def prepare(
    data: Labelled,
    size: int,
    encoder: Encoder,
    design: Design,
    to_signals: Signals,
    random: np.random.RandomState,
) -> Sample:
    """Encode and split `data`, which was drawn from `size` rows."""
    used, unused = np.flatnonzero(data.weights), np.flatnonzero(data.weights == 0)
    places, weightless_places = (np.asarray(data.table.row_numbers)[own] for own in (used, unused))
    parts = {"fit": data.take(used)}
    # Copies may differ in what the networks never see, such as a key.
    seen = [at for at, column in enumerate(encoder.columns) if column.kind != "ignore"]
    originals = _originals(data, used, seen)
    units = originals if design.groups is None else design.groups[places]

    if (own := design.rows) is not None:
        kept, size = np.flatnonzero(own.weights), own.table.rows
        parts["fit's X_val"], unused = own.take(kept), unused[:0]
        places = np.concatenate([np.full(len(used), -1), kept])
        units, originals = np.append(units, kept + len(used)), np.arange(len(places))
        validation = _validation.with_rows(originals, len(used), design.members)
    elif design.splits is not None:
        validation = _validation.with_splits(design.splits, places, units, design.members)
    else:
        validation = _validation.deal(units, data.truth[used], design.folds, random)
        validation = validation.repeated(design.members if design.folds < design.members else 1)
    if design.refits and design.rows is None:
        validation = validation._replace(refits=design.members)

    truth = np.concatenate([part.truth for part in parts.values()])
    weights = np.concatenate([part.weights for part in parts.values()])
    weights = weights / weights.max()
    weights /= weights.mean()
    tables = {owner: part.table for owner, part in parts.items()}
    encoder, X, views = _encode(
        encoder, tables, to_signals(truth, len(used)), weights, units, validation, random
    )
    rows = Rows(X, truth, weights if np.ptp(weights) else None, validation, views, random)
    weightless = encoder.encode(data.table.take(unused), "fit") if len(unused) else X[:0]
    copies = np.bincount(originals)[originals]
    return Sample(encoder, rows, len(used), copies, places, size, weightless, weightless_places)


def _encode(
    encoder: Encoder,
    tables: dict[str, Table],
    signals: Array,
    weights: Array,
    units: Array,
    validation: Validation,
    random: np.random.RandomState,
) -> tuple[Encoder, Array, list[View]]:
    """Add all that depends on the targets: the screening of columns, and the statistics."""
    blocks = (block for owner, table in tables.items() for block in encoder.blocks(table, owner))
    matrices, read = map(list, zip(*((block.X, block.read) for block in blocks), strict=True))
    X = np.concatenate(matrices)
    del matrices
    training_rows = tables["fit"].rows
    whole = Split(np.arange(training_rows), np.arange(0))
    splits = validation.splits + [whole] * bool(validation.refits)
    fitter = CrossFitter(encoder.used, read, signals, weights, units, training_rows)

    columns, owners = list(encoder.columns), encoder.owners[:, 0]
    has_statistics = [c.name in read[0].levels or c.name in read[0].texts for c in columns]
    is_plain = ~np.array(has_statistics)[owners]
    chosen = screen(X[:, is_plain], owners[is_plain], encoder.layout.numbers, signals, splits)
    if chosen is not None:
        chosen = [np.append(own, np.flatnonzero(has_statistics)) for own in chosen]
        is_kept = np.isin(owners, np.concatenate(chosen))
        X = X[:, is_kept]
        for at in np.unique(owners[~is_kept]):
            columns[at] = Column(columns[at].name, columns[at].missing, "no sign of use")

    encoder = Encoder(columns, encoder.has_names, fitter.statistics())
    gaps = [encoder.gap(c) for c in encoder.used if c.kind == "text" and c.missing < _ENOUGH_GAPS]
    views = [View(split, fitter.features(split.train, random), gaps=gaps) for split in splits]
    if chosen is not None:
        shown = (np.isin(encoder.owners[:, 0], own) for own in chosen)
        views = [view._replace(is_shown=own) for view, own in zip(views, shown, strict=True)]
    if not encoder.statistics:
        return encoder, X, views
    statistics = np.array(views[-1].statistics)
    for (_, held_out), own, *_ in views:
        statistics[held_out] = np.asarray(own)[held_out]
    before, codes = np.split(X, [X.shape[1] - len(encoder.layout.levels)], axis=1)
    return encoder, np.hstack([before, statistics, codes]), views
