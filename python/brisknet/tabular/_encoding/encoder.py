"""Turns a whole table into the matrix that the networks take."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from brisknet._base._types import Array
from brisknet.tabular._encoding.category import Category
from brisknet.tabular._encoding.column import Column, Features
from brisknet.tabular._encoding.measure import Measure
from brisknet.tabular._reading.cells import Cells
from brisknet.tabular._reading.table import Table

BLOCK_VALUES = 2**20
_NO_ROWS = Cells("number", np.empty(0))


class Layout(NamedTuple):
    """The matrix holds `numbers` ranks, as many scaled values, then flags, then category codes."""

    width: int
    numbers: int
    levels: tuple[int, ...]


class Block(NamedTuple):
    """Some rows of a table: the matrix, and the cells of the columns in use."""

    X: Array
    cells: Sequence[Cells]


class Encoder:
    """The columns of the training table, in its order.

    Attributes:
        used: Those that are not ignored. They are in the order of their names, as in the matrix,
            so a frame's order does not change a model.
    """

    def __init__(self, columns: Sequence[Column], has_names: bool) -> None:
        self.columns, self.has_names = columns, has_names
        self.used = sorted(
            (column for column in columns if column.kind != "ignore"),
            key=lambda column: (isinstance(column.name, str), column.name),
        )
        features, self._starts = Features.empty(), []
        for column in self.used:
            self._starts.append(list(map(len, features)))
            column.encode(_NO_ROWS, features)
        self._group_starts = np.cumsum([0, *map(len, features[:-1])])
        levels = [len(c.levels) for c in self.used if isinstance(c, Category) and c.is_embedded]
        # Files of format 1 may have no column in use. Their networks take one of zeros.
        self.layout = Layout(max(len(features.in_order()), 1), len(features.ranks), tuple(levels))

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
        pairs = list(zip(self._positions(table, owner), self.used, strict=True))
        for part in table.blocks(max(BLOCK_VALUES // self.layout.width, 1)):
            cells = [part.column(position, column.name) for position, column in pairs]
            features = Features.empty()
            for column, own in zip(self.used, cells, strict=True):
                column.encode(own, features)
            transposed = np.zeros((self.layout.width, part.rows), np.float32)
            for index, values in enumerate(features.in_order()):
                transposed[index] = values
            yield Block(np.ascontiguousarray(transposed.T), cells)

    def encode(self, table: Table, owner: str) -> Array:
        return np.concatenate([block.X for block in self.blocks(table, owner)])

    def with_values(self, X: Array, column: Measure, values: Array) -> Array:
        """Return X with other values in one column. A date keeps its weekday, hour and season."""
        features, changed = Features.empty(), X.copy()
        column.quantities[0].encode(values, features)
        starts = self._group_starts + self._starts[self.used.index(column)]
        for start, group in zip(starts, features, strict=True):
            for index, feature in enumerate(group, start):
                changed[:, index] = feature
        return changed
