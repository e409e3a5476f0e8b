"""Decides what each column of the training table is."""

from collections.abc import Mapping, Sequence
from typing import Any

from brisknet._base import _checks
from brisknet._base._types import Array
from brisknet.tabular._encoding import keys
from brisknet.tabular._encoding.category import Category
from brisknet.tabular._encoding.column import Column
from brisknet.tabular._encoding.measure import Measure
from brisknet.tabular._encoding.text import Text, is_text
from brisknet.tabular._reading.cells import Cells
from brisknet.tabular._reading.doubts import Doubts
from brisknet.tabular._reading.inference import NOTATIONS, infer_notation
from brisknet.tabular._reading.table import Name, Table

KINDS = (*NOTATIONS, "category", "text", "ignore")


def check_kinds(kinds: Any, names: Sequence[Name]) -> Mapping[Name, str]:
    """Return the user's `column_kinds`."""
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


def learn_columns(
    table: Table,
    kinds: Mapping[Name, str],
    used: Array,
    originals: Array,
    signals: Array | None,
    doubts: Doubts,
) -> list[Column]:
    """Return how to read each column, or raise one error for all `doubts`.

    Args:
        used: The rows to learn from.
        originals: The positions in `used` of the rows that are no copy of another.
        signals: The targets of the `originals`, if they may show which numbers are codes.
    """
    columns = []
    for position, name in enumerate(table.names):
        if kinds.get(name) == "ignore":
            columns.append(Column(name, 0, "as asked"))
            continue
        own = table.column(position, name)
        with doubts.about_column(name):
            column = _learn_column(name, own.take(used), kinds.get(name), originals, signals)
            if isinstance(column, Measure) and len(used) < len(own.values):
                column.tolerate(own)
            columns.append(column)
    doubts.raise_any()
    if all(column.kind == "ignore" for column in columns):
        reasons = ", ".join(f"{column.name!r} ({column.note})" for column in columns[:10])
        raise ValueError(
            f"fit: there is nothing to learn from, since every column is ignored: {reasons}. Pass "
            "columns whose values vary, or give one a kind in column_kinds, such as 'number'."
        )
    return columns


def _learn_column(
    name: Name, cells: Cells, kind: str | None, originals: Array, signals: Array | None
) -> Column:
    if kind == "text":
        return Text.learn(name, cells, originals)
    if kind is not None:
        notation = None if kind == "category" else NOTATIONS[kind].learn(cells, kind)
    elif (notation := infer_notation(cells)) and notation.kind == "number":
        values = notation.read(cells)[0][originals]
        if keys.is_row_key(str(name), values):
            return Column(name, int(cells.missing.sum()), "row identifier")
        if keys.is_code(str(name), values, signals):
            notation = None
    if notation is None and kind is None and is_text(cells):
        return Text.learn(name, cells, originals)
    if notation is None:
        return Category.learn(name, cells, originals)
    return Measure.learn(name, cells, notation)
