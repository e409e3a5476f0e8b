"""Turns a whole table into the matrix that the networks take."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from brisknet._base import _checks
from brisknet._base._types import Array
from brisknet._engine._architecture import format_table
from brisknet.network import Summary
from brisknet.tabular._columns import KINDS, Column, Features, Quantity, read_column
from brisknet.tabular._frames import Cells, Table

BLOCK_VALUES = 2**20


class Layout(NamedTuple):
    """The matrix holds `numbers` ranks, as many scaled values, then flags, then category codes."""

    width: int
    numbers: int
    levels: tuple[int, ...]


class Encoder:
    """The columns of the training table, in its order.

    The matrix takes them in the order of their names, so a frame's order does not change a model.
    """

    def __init__(self, columns: Sequence[Column], has_names: bool) -> None:
        self.columns, self.has_names = columns, has_names
        used = [pair for pair in enumerate(columns) if pair[1].kind != "ignore"]
        self._used = sorted(used, key=lambda pair: (isinstance(pair[1].name, str), pair[1].name))
        features = self._features([Cells("number", np.empty(0))] * len(used))
        levels = tuple(len(column.levels) for _, column in self._used if column.is_embedded)
        self.layout = Layout(max(sum(map(len, features)), 1), len(features.ranks), levels)

    @classmethod
    def learn(cls, table: Table, kinds: Any, rows: Array) -> "Encoder":
        """Learn from the `rows` that count. `kinds` is the user's `column_kinds`."""
        kinds = _check_kinds(kinds, table.names)
        columns = []
        for position, name in enumerate(table.names):
            if kinds.get(name) == "ignore":
                columns.append(Column(name, "ignore", note="as asked"))
                continue
            cells = table.column(position, name)
            cells = cells if len(rows) == table.rows else cells.take(rows)
            columns.append(read_column(name, cells, kinds.get(name), len(table.names) == 1))
        return cls(columns, table.has_names)

    def read(self, table: Table, owner: str) -> list[Cells]:
        """Return the columns in use: by name if both tables have names, and else by position."""
        if self.has_names and table.has_names:
            place = {name: position for position, name in enumerate(table.names)}
            if absent := [column.name for _, column in self._used if column.name not in place]:
                raise ValueError(
                    f"X lacks the column{'s' * (len(absent) > 1)} {', '.join(map(repr, absent))}, "
                    f"which {owner} was fitted with. Where values are unknown, add an empty one."
                )
            return [table.column(place[column.name], column.name) for _, column in self._used]
        if len(table.names) != len(self.columns):
            raise ValueError(
                f"X has {len(table.names)} features, but {owner} is expecting "
                f"{len(self.columns)} features as input."
            )
        return [table.column(position, column.name) for position, column in self._used]

    def blocks(self, table: Table, owner: str) -> Iterator[Array]:
        """Yield the matrix a block of rows at a time, which bounds the memory on the way."""
        width = self.layout.width
        for block in table.blocks(max(BLOCK_VALUES // width, 1)):
            # A table with no usable column gets one of zeros, from which networks learn the mean.
            columns = np.zeros((width, block.rows), np.float32)
            features = self._features(self.read(block, owner))
            for index, values in enumerate(values for group in features for values in group):
                columns[index] = values
            yield np.ascontiguousarray(columns.T)

    def encode(self, table: Table, owner: str) -> Array:
        return np.concatenate(list(self.blocks(table, owner)))

    def _features(self, cells: Sequence[Cells]) -> Features:
        features = Features([], [], [], [])
        for (_, column), own in zip(self._used, cells, strict=True):
            column.encode(own, features)
        return features

    def report(self) -> str:
        rows = [("Column", "Read as", "Missing", "")]
        rows += [(str(c.name), c.kind, f"{c.missing:,}", c.note) for c in self.columns]
        return Summary(format_table(rows, "<<><"))

    def describe(self) -> dict[str, Any]:
        return {"columns": list(map(asdict, self.columns)), "has_names": self.has_names}

    @classmethod
    def restore(cls, described: dict[str, Any]) -> "Encoder":
        columns = [
            Column(**fields | {"quantities": [Quantity(**part) for part in fields["quantities"]]})
            for fields in described["columns"]
        ]
        return cls(columns, described["has_names"])


def _check_kinds(kinds: Any, names: Sequence[str | int]) -> Mapping[str | int, str]:
    if kinds is None:
        return {}
    if not isinstance(kinds, Mapping):
        raise TypeError(
            f"column_kinds must be a dict such as {{'zip': 'category'}}, not {kinds!r}."
        )
    for name, kind in kinds.items():
        if name not in names:
            raise ValueError(f"column_kinds names {name!r}, but X has no such column.")
        _checks.choice(f"column_kinds[{name!r}]", kind, KINDS)
    return kinds
