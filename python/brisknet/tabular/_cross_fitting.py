"""Learns the target statistics, so that no row's features come from its own target.

A member's training rows are cut into parts, and each part gets the statistics of the others. Its
held-out rows get those of all its training rows. New rows get those of the whole table.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, lsqr

from brisknet._base._types import Array
from brisknet.tabular._encoding.category import category_of
from brisknet.tabular._encoding.column import Column, Features
from brisknet.tabular._encoding.quantity import snap
from brisknet.tabular._encoding.statistics import Statistic, combine
from brisknet.tabular._reading.table import Name

_PRIOR_ROWS = 3  # a level's mean is shrunk as if it had so many more rows, all average
_MOST_SIGNALS = 4  # for each level. Text, which may tell many classes apart, gets all
_MOST_PAIRS, _MOST_PAIRED = 24, 16  # pairs of columns, and the columns that they are chosen from
_RIDGE, _RIDGE_STEPS = 1.0, 12


class _Source:
    """Learns one statistic. `places` numbers the rows by their distinct values."""

    parts = 10

    def __init__(self, names: list[Name], keys: Array, signals: Array, weights: Array) -> None:
        self._names, self._signals, self._weights = names, signals, weights
        self._keys, self.places = np.unique(keys, return_inverse=True)

    def _totals(self, rows: Array) -> tuple[Array, Array]:
        """Return each value's weight in these rows, and its sum of their centred signals."""
        places, weights, size = self.places[rows], self._weights[rows], len(self._keys)
        signals = self._signals[rows]
        centred = signals - weights @ signals / max(weights.sum(), 1e-300)
        sums = [np.bincount(places, weights * signal, size) for signal in centred.T]
        return np.bincount(places, weights, size), np.column_stack(sums)

    def table(self, rows: Array, scale: float) -> Array:
        """Return each distinct value's features. The whole table has `scale` times these rows."""
        counts, sums = self._totals(rows)
        features = np.column_stack(
            [sums / (counts[:, None] + _PRIOR_ROWS), np.log1p(counts * scale) / 4]
        )
        features[self._keys < 0] = 0
        return snap(features)

    def statistic(self, rows: Array) -> Statistic:
        seen = np.isin(np.arange(len(self._keys)), self.places[rows]) & (self._keys >= 0)
        return Statistic(self._names, self._keys[seen], self.table(rows, 1)[seen].astype("f4"))


class _TextSource(_Source):
    """Ridge regression on a text's n-grams."""

    parts = 4

    def __init__(self, name: Name, read: list[Features], signals: Array, weights: Array) -> None:
        vectors, positions = zip(*(features.texts[name] for features in read), strict=True)
        starts = np.cumsum([0, *(own.shape[0] for own in vectors)])
        keys = np.concatenate([own + start for own, start in zip(positions, starts, strict=False)])
        super().__init__([name], keys, signals, weights)
        self._vectors = sparse.vstack(vectors, format="csr")[self._keys]

    def _coefficients(self, rows: Array) -> Array:
        counts, sums = self._totals(rows)
        seen = np.flatnonzero(counts)
        roots, vectors = np.sqrt(counts[seen]), self._vectors[seen]
        transposed = vectors.T
        weighted = LinearOperator(
            vectors.shape,
            lambda x: roots * (vectors @ x.astype(np.float32)),
            lambda r: transposed @ (roots * r).astype(np.float32),
            dtype=float,
        )
        goals = snap(sums[seen].T / roots)
        found = [lsqr(weighted, goal, _RIDGE**0.5, iter_lim=_RIDGE_STEPS)[0] for goal in goals]
        return np.column_stack(found).astype(np.float32)

    def table(self, rows: Array, scale: float) -> Array:
        return snap(self._vectors @ self._coefficients(rows))

    def statistic(self, rows: Array) -> Statistic:
        return Statistic(self._names, None, self._coefficients(rows))


def _pairs(codes: dict[Name, Array]) -> list[list[Name]]:
    """Choose, without the target, pairs whose combinations repeat and say more than either."""
    sizes = {name: len(np.unique(own)) for name, own in codes.items()}
    repeats = {}
    largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:_MOST_PAIRED]
    for pair in itertools.combinations(largest, 2):
        keys = combine([codes[name] for name in pair])
        counts = np.unique(keys[keys >= 0], return_counts=True)[1]
        if len(counts) > 1.1 * sizes[pair[0]] and 2 * counts[counts > 1].sum() > len(keys):
            repeats[pair] = len(counts)
    return list(map(list, sorted(repeats, key=repeats.__getitem__, reverse=True)[:_MOST_PAIRS]))


class CrossFitter:
    """The statistics of one fit.

    Args:
        read: The levels and texts of each block of the training rows, then of any validation rows.
        signals: (rows, signals): the targets as standardised numbers.
        units: For each row, a number that it shares with its copies or its group.
        training_rows: How many of the rows may be learned from.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        read: list[Features],
        signals: Array,
        weights: Array,
        units: Array,
        training_rows: int,
    ) -> None:
        self._units, self._training_rows = units, training_rows
        codes = {
            column.name: np.concatenate([features.levels[column.name] for features in read])
            for column in columns
            if (own := category_of(column)) and own.is_embedded
        }
        pairs = _pairs({name: own[:training_rows] for name, own in codes.items()})
        self._sources = [
            _Source(names, combine([codes[n] for n in names]), signals[:, :_MOST_SIGNALS], weights)
            for names in [*([name] for name in codes), *pairs]
        ]
        self._sources += [_TextSource(name, read, signals, weights) for name in read[0].texts]

    def statistics(self) -> list[Statistic]:
        """Return the tables for new rows."""
        return [source.statistic(np.arange(self._training_rows)) for source in self._sources]

    def features(self, train: Array, random: np.random.RandomState) -> Array:
        """Return every row's features, as (rows, features), for a member with these rows."""
        found = [np.empty((len(self._units), 0))]
        if self._sources:
            distinct, units = np.unique(self._units[train], return_inverse=True)
            turns = random.permutation(len(distinct))[units]
        for source in self._sources:
            values = source.table(train, self._training_rows / len(train))[source.places]
            for part in range(min(source.parts, len(distinct))):
                is_own = turns % source.parts == part
                own, others = train[is_own], train[~is_own]
                table = source.table(others, self._training_rows / max(len(others), 1))
                values[own] = table[source.places[own]]
            found.append(values)
        return np.hstack(found, dtype=np.float32)
