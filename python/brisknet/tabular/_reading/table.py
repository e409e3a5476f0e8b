"""Takes a user's X apart into columns, whichever library or container holds it."""

import copy
import numbers
import sys
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from brisknet._base._types import Array, Data
from brisknet._data import _arrays
from brisknet.tabular._reading.cells import Cells, from_array, from_series

Name = str | int


def wrap(value: Data) -> Any:
    """Return a frame or a series as narwhals' own, a tensor as an array, and the rest as it is."""
    if arrow := sys.modules.get("pyarrow"):  # narwhals knows only Arrow's chunked containers
        if isinstance(value, arrow.RecordBatch):
            value = arrow.Table.from_batches([value])
        elif isinstance(value, arrow.Array):
            value = arrow.chunked_array([value])
    return nw.from_native(_arrays.from_tensor(value), pass_through=True, allow_series=True)


def as_objects(values: Sequence[Any]) -> Array:
    """Keep each value's type, where NumPy would turn the numbers beside a text into text."""
    return np.fromiter(values, object, len(values))


def _index(value: Data) -> Any:
    if isinstance(value, Mapping) and not _arrays.is_sparse(value):
        return next((index for index in map(_index, value.values()) if index is not None), None)
    held = wrap(value)
    return nw.maybe_get_index(held) if isinstance(held, (nw.DataFrame, nw.Series)) else None


def require_same_order(X: Data, what: str, other: Data, table: str = "X") -> None:
    """Rows pair by position, so two pandas objects must not hold the same rows in other orders."""
    ours, theirs = _index(X), _index(other)
    if ours is None or theirs is None or len(ours) != len(theirs) or ours.equals(theirs):
        return
    if ours.nlevels == theirs.nlevels and ours.isin(theirs).all() and theirs.isin(ours).all():
        is_dict = isinstance(X, Mapping)
        aligned = "one DataFrame's columns" if is_dict else f"{what}.loc[{table}.index]"
        raise ValueError(
            f"{table} and {what} have the same index in different orders, so their rows may not "
            f"belong together. Pass {aligned} to pair them by index, or {what}.to_numpy() to pair "
            "them by position."
        )


class Table:
    """A user's X. Columns are converted only when asked for, so unused ones may hold anything.

    Attributes:
        names: The columns' labels, or an array's column numbers.
        has_names: Whether the columns have labels.
        row_numbers: Where its rows stand in the user's X.
    """

    def __init__(self, X: Data) -> None:
        self._held = _hold(X)
        self.has_names = not isinstance(self._held, np.ndarray)
        if isinstance(self._held, dict):
            self._labels = list(self._held)
            rows = max(map(len, self._held.values()), default=0)
        else:
            rows, width = self._held.shape
            self._labels = list(self._held.columns if self.has_names else range(width))
        if not (rows and self._labels):
            raise ValueError(f"X has shape {(rows, len(self._labels))}. It needs rows and columns.")
        self.names: list[Name] = list(map(_plain_name, self._labels))
        self.row_numbers: range | Array = range(rows)

    @property
    def rows(self) -> int:
        return len(self.row_numbers)

    def take(self, rows: slice | Array) -> "Table":
        """Return some of the rows, in rising order."""
        part = copy.copy(self)
        known = self.row_numbers
        part.row_numbers = known[rows] if isinstance(rows, slice) else np.asarray(known)[rows]
        if part.rows == self.rows:
            return self
        if isinstance(self._held, dict):
            part._held = {label: column[rows] for label, column in self._held.items()}
        else:
            part._held = self._held[rows]
        return part

    def blocks(self, rows: int) -> Iterator["Table"]:
        """Yield the table in parts of at most so many rows."""
        return (self.take(slice(first, first + rows)) for first in range(0, self.rows, rows))

    def column(self, position: int, name: Hashable) -> Cells:
        """Return a column, which messages will call `name`."""
        label = self._labels[position]
        if isinstance(self._held, nw.DataFrame):
            column = self._held.get_column(label)
        else:
            column = self._held[label] if self.has_names else self._held[:, position]
        convert = from_array if isinstance(column, np.ndarray) else from_series
        return convert(name, column)._replace(row_numbers=self.row_numbers)


def _hold(X: Data) -> Any:
    """Return a narwhals frame, a dict of columns, or an array of two axes."""
    held = wrap(X)
    if isinstance(held, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Pass X.collect().")
    if isinstance(held, nw.DataFrame):
        return held
    if isinstance(held, Mapping) and not _arrays.is_sparse(held):  # one sparse format is a dict
        is_record = all(map(is_one_value, held.values()))
        return _from_records([held]) if is_record else _from_columns(held)
    if isinstance(held, (list, tuple)) and held and all(isinstance(row, Mapping) for row in held):
        return _from_records(held)
    _arrays.refuse_masked("X", held)
    if isinstance(held, np.ndarray) and held.dtype.names:
        return _from_columns({name: held[name] for name in held.dtype.names})
    # Left to itself, NumPy would turn the numbers of a list that also has text into text.
    held = np.array(held, object) if isinstance(held, (list, tuple)) else held
    return check_array(held, dtype=None, ensure_all_finite=False, input_name="X")


def is_one_value(value: Any) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__")


def _from_records(records: Sequence[Mapping[Any, Any]]) -> dict[Any, Array]:
    labels = dict.fromkeys(label for record in records for label in record)
    return {label: as_objects([record.get(label) for record in records]) for label in labels}


def _from_columns(given: Mapping[Any, Any]) -> dict[Any, Any]:
    columns = {}
    for label, values in given.items():
        if _index(values) is not None:
            require_same_order(given, f"X[{label!r}]", values)
        column = wrap(values)
        _arrays.refuse_masked(f"Column {label!r}", column)
        if is_one_value(column) or isinstance(column, Mapping) or getattr(column, "ndim", 1) != 1:
            raise ValueError(
                f"X is a dict of columns, but {label!r} is no list of values. Give each name a "
                "list with a value for each row, or each name one value."
            )
        is_typed = isinstance(column, (nw.Series, np.ndarray))
        columns[label] = column if is_typed else as_objects(column)
    if len(set(map(len, columns.values()))) > 1:
        lengths = {label: len(column) for label, column in columns.items()}
        raise ValueError(f"X's columns differ in length: {lengths}. Give each a value a row.")
    return columns


def _plain_name(label: Any) -> Name:
    return int(label) if isinstance(label, numbers.Integral) else str(label)
