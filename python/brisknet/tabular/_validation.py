"""Decides which rows each member trains on, and which rows validate it."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from brisknet._base._types import Array

MOST_SPLITS = 500  # a model file holds 1,000 networks, and a regressor has two for each split
_LEAST_HELD_OUT = 20  # rows; the extremes of fewer span less than a 90% interval


class Split(NamedTuple):
    """The numbers of the rows that train a member, and of those that it holds out."""

    train: Array
    held_out: Array


class Validation(NamedTuple):
    """The splits of one fit.

    Attributes:
        units: For each row, a number that it shares with the rows that must stay with it.
        members: The networks to train. They take the splits in turn.
        refits: So many others then train on all rows.
    """

    splits: list[Split]
    units: Array
    members: int
    refits: int = 0

    def repeated(self, members: int) -> "Validation":
        """Give every split as many members as this number allows, and at least one."""
        return self._replace(members=len(self.splits) * max(members // len(self.splits), 1))

    def split_of(self, member: int) -> Split:
        return self.splits[member % len(self.splits)]

    def holders(self) -> Array:
        """Return, for each row, the number of members that hold it out."""
        held = [self.split_of(member).held_out for member in range(self.members)]
        return np.bincount(np.concatenate(held), minlength=len(self.units))

    def among_held_out(self, targets: Array, random: np.random.RandomState) -> "Validation":
        """Return folds of the held-out rows alone, for networks that learn from their errors."""
        held = np.flatnonzero(self.holders())
        folds = np.empty(len(self.units), np.intp)
        for index, split in enumerate(self.splits):
            folds[split.held_out] = index
        if np.ptp(folds[held]):
            return _from_folds(folds[held], self.units[held])
        # One validation set is dealt out afresh, row by row if it is all one unit.
        units = self.units[held] if np.ptp(self.units[held]) else held
        return deal(units, targets[held], max(self.members, 2), random)


def _from_folds(folds: Array, units: Array) -> Validation:
    splits = [Split(*map(np.flatnonzero, (folds != f, folds == f))) for f in np.unique(folds)]
    return Validation(splits, units, len(splits))


def deal(units: Array, targets: Array, folds: int, random: np.random.RandomState) -> Validation:
    """Deal the units out to at most so many folds in order of target, which stratifies them."""
    _, places, sizes = np.unique(units, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise ValueError("fit: all rows are in one group. Validation needs at least two groups.")
    means = np.bincount(places, targets[:, 0] / sizes[places])
    dealt = np.empty(len(sizes), np.intp)
    dealt[np.lexsort((random.rand(len(sizes)), means))] = np.arange(len(sizes)) % folds
    return _from_folds(dealt[places], units)


def _require_enough(what: str, held_out: int, rows: int) -> None:
    """Refuse to validate on a handful of rows, unless the table has hardly more."""
    if held_out < (least := max(min(_LEAST_HELD_OUT, rows // 2), 2)):
        raise ValueError(
            f"fit: {what} gives {held_out} row{'s' * (held_out != 1)} to validate on, but "
            f"stopping, calibration and intervals need at least {least}. Hold out more, or leave "
            f"out {what} to validate on folds of all rows."
        )


def with_rows(units: Array, training_rows: int, members: int) -> Validation:
    """All members train on the first rows, and the user's validation rows follow those."""
    _require_enough("X_val", len(units) - training_rows, len(units))
    split = Split(*np.split(np.arange(len(units)), [training_rows]))
    return Validation([split], units, members)


def ask_splitter(cv: Any, X: Any, targets: Array, groups: Array | None) -> list[Split]:
    """Return the splits of a scikit-learn splitter, or of a list of pairs of rows."""
    y = targets[:, 0] if targets.shape[1] == 1 else targets
    pairs = itertools.islice(check_cv(cv).split(X, y, groups), MOST_SPLITS + 1)
    rows = np.arange(len(targets))
    try:
        splits = [Split(rows[np.asarray(train)], rows[np.asarray(test)]) for train, test in pairs]
    except IndexError as error:
        raise ValueError(f"fit: cv must give the numbers of X's rows: {error}") from None
    if len(splits) > MOST_SPLITS:
        raise ValueError(
            f"fit: cv gives more than {MOST_SPLITS} splits, and each needs a network of its own. "
            "Use fewer, as with KFold or GroupKFold."
        )
    if any(np.isin(split.held_out, split.train).any() for split in splits):
        raise ValueError("fit: a split of cv validates on rows that it trains on. Keep them apart.")
    return splits


def with_splits(splits: list[Split], used: Array, units: Array, members: int) -> Validation:
    """Follow the user's splits of all rows, of which only the `used` ones count."""
    splits = [Split(*(np.flatnonzero(np.isin(used, rows)) for rows in split)) for split in splits]
    splits = [split for split in splits if len(split.train) and len(split.held_out)]
    if not splits:
        raise ValueError("fit: cv must give rows to train on, and rows to validate on.")
    held_out = np.unique(np.concatenate([split.held_out for split in splits]))
    _require_enough("cv", len(held_out), len(used))
    # Splits in time never train on the latest rows, which matter most to a forecast.
    if len(np.unique(np.concatenate([split.train for split in splits]))) < len(used):
        return Validation(splits, units, len(splits), refits=members)
    return Validation(splits, units, len(splits)).repeated(members)
