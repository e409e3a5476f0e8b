"""Turns a whole table into the matrix that the networks take."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from brisknet._base._types import Array
from brisknet.tabular._encoding.category import category_of
from brisknet.tabular._encoding.column import Column, Features
from brisknet.tabular._encoding.measure import Measure
from brisknet.tabular._encoding.statistics import Statistic
from brisknet.tabular._reading.cells import Cells
from brisknet.tabular._reading.table import Name, Table, as_objects

BLOCK_VALUES = 2**20
_NO_ROWS = Cells("number", np.empty(0))


class Layout(NamedTuple):
    """The matrix holds `numbers` ranks, as many scaled values, flags, and category codes.

    The last of the flags are the target statistics.
    """

    width: int
    numbers: int
    levels: tuple[int, ...]


class Block(NamedTuple):
    """Some rows of a table: the matrix, and the cells, levels and texts of the columns in use."""

    X: Array
    cells: Sequence[Cells]
    read: Features


class Gap(NamedTuple):
    """The features of a column's missing value, and their places in the matrix."""

    slots: Array
    features: Array


class Encoder:
    """The columns of the training table, in its order.

    Attributes:
        used: Those that are not ignored. They are in the order of their names, as in the matrix,
            so a frame's order does not change a model.
        owners: (width, 2): the positions in `columns` of those that each feature comes from. The
            two differ only for the statistics of a pair.
    """

    def __init__(
        self, columns: Sequence[Column], has_names: bool, statistics: Sequence[Statistic] = ()
    ) -> None:
        self.columns, self.has_names, self.statistics = columns, has_names, statistics
        self.used = sorted(
            (column for column in columns if column.kind != "ignore"),
            key=lambda column: (isinstance(column.name, str), column.name),
        )
        place = {column.name: position for position, column in enumerate(columns)}
        features, self._starts = Features(), []
        owners: list[list[tuple[int, int]]] = [[] for _ in features.groups]

        def note_owners(names: list[Name]) -> None:
            for own, group in zip(owners, features.groups, strict=True):
                own += [(place[names[0]], place[names[-1]])] * (len(group) - len(own))

        for column in self.used:
            self._starts.append(list(map(len, features.groups)))
            column.encode(_NO_ROWS, features)
            note_owners([column.name])
        for statistic in statistics:
            statistic.check({column.name: column for column in self.used})
            statistic.encode(features)
            note_owners(statistic.names)
        self._group_starts = np.cumsum([0, *map(len, features.groups[:-1])])
        # Files of format 1 may have no column in use. Their networks take one of zeros.
        self.owners = np.array([pair for own in owners for pair in own] or [(0, 0)])
        levels = [len(own.levels) for c in self.used if (own := category_of(c)) and own.is_embedded]
        self.layout = Layout(len(self.owners), len(features.ranks), tuple(levels))

    def _positions(self, table: Table, owner: str) -> list[int]:
        """Find the columns in use: by name if both tables have names, and else by position."""
        names = table.names
        if not (self.has_names and table.has_names):
            if len(names) != len(self.columns):
                raise ValueError(
                    f"X has {len(names)} features, but {owner} is expecting "
                    f"{len(self.columns)} features as input."
                )
            names = [column.name for column in self.columns]
        place = {name: position for position, name in enumerate(names)}
        if absent := [column.name for column in self.used if column.name not in place]:
            raise ValueError(
                f"X lacks the column{'s' * (len(absent) > 1)} {', '.join(map(repr, absent))}, "
                f"which {owner} was fitted with. Where values are unknown, add an empty one."
            )
        return [place[column.name] for column in self.used]

    def blocks(self, table: Table, owner: str) -> Iterator[Block]:
        """Yield the matrix a block of rows at a time, which bounds the memory on the way."""
        positions = self._positions(table, owner)
        for part in table.blocks(max(BLOCK_VALUES // self.layout.width, 1)):
            features, cells = self._read(part, positions)
            read = Features(levels=features.levels, texts=features.texts)
            yield Block(self.matrix(features, part.rows), cells, read)

    def _read(self, table: Table, positions: list[int]) -> tuple[Features, list[Cells]]:
        features = Features()
        cells = [table.column(at, c.name) for at, c in zip(positions, self.used, strict=True)]
        for column, own in zip(self.used, cells, strict=True):
            column.encode(own, features)
        for statistic in self.statistics:
            statistic.encode(features)
        return features, cells

    def matrix(self, features: Features, rows: int) -> Array:
        transposed = np.zeros((self.layout.width, rows), np.float32)
        for index, values in enumerate(features.in_order()):
            transposed[index] = values
        return np.ascontiguousarray(transposed.T)

    def encode(self, table: Table, owner: str) -> Array:
        return np.concatenate([block.X for block in self.blocks(table, owner)])

    def starts(self, position: int) -> list[int]:
        """Return where each group of the features of `used[position]` starts in the matrix."""
        return list(map(int, self._group_starts + self._starts[position]))

    def alone(self, column: Column) -> tuple["Encoder", Array]:
        """Return an encoder of one column, and the places of its features in the matrix."""
        own = [statistic for statistic in self.statistics if statistic.names == [column.name]]
        return Encoder([column], True, own), self.slots(column.name, column.name)

    def slots(self, first: Name, second: Name) -> Array:
        """Return the places of a pair's features, or of one column's if it is named twice."""
        names = [column.name for column in self.columns]
        owners = names.index(first), names.index(second)
        return np.flatnonzero((self.owners == owners).all(axis=1))

    def gap(self, column: Column) -> Gap:
        """Return what a missing value sets. Its pairs with other columns are unknown, and so 0."""
        (alone, slots), row = self.alone(column), np.zeros(self.layout.width, np.float32)
        row[slots] = alone.encode(Table({column.name: as_objects([None])}), "fit")[0]
        position = [own.name for own in self.columns].index(column.name)
        slots = np.flatnonzero((self.owners == position).any(axis=1))
        return Gap(slots, row[slots])

    def with_parts(self, X: Array, position: int, parts: list[Array]) -> Array:
        """Return X with other values in one measure, given as `Measure.parts` gives them."""
        features, changed, column = Features(), X.copy(), self.used[position]
        assert isinstance(column, Measure)
        for quantity, part in zip(column.quantities, parts, strict=True):
            quantity.encode(part, features)
        for start, group in zip(self.starts(position), features.groups, strict=True):
            for index, feature in enumerate(group, start):
                changed[:, index] = feature
        return changed
