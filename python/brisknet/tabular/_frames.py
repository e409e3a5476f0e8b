"""Takes a table from any library apart into columns of numbers, moments or text."""

import copy
import datetime
import decimal
import numbers
import unicodedata
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from brisknet._base._types import Array, Data
from brisknet._data import _arrays

Form = Literal["number", "boolean", "date", "duration", "text"]
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_MOST_EXACT = 2**53  # beyond it, float64 merges neighbouring whole numbers


class Cells(NamedTuple):
    """One column, whichever library held it.

    Attributes:
        values: float64, with NaN where missing. Dates are seconds since 1970 in UTC, and
            durations are seconds. For text, integer positions in `words`, with -1 where missing.
        words: The distinct texts, sorted, without surrounding spaces.
        is_categorical: Whether its type declared it to be categories.
        first_row: Where it begins in the user's table, for messages.
    """

    form: Form
    values: Array
    words: Sequence[str] = ()
    is_categorical: bool = False
    first_row: int = 0

    @property
    def missing(self) -> Array:
        return self.values < 0 if self.form == "text" else np.isnan(self.values)

    def take(self, rows: Array) -> "Cells":
        taken = self._replace(values=self.values[rows])
        if self.form != "text":
            return taken
        return _text(taken.look_up(self.words, ""))._replace(is_categorical=self.is_categorical)

    def look_up(self, by_word: Iterable[Any], where_missing: Any) -> Array:
        """Return, for each row of text, the entry that belongs to its word."""
        table = np.array([*by_word, where_missing], object if where_missing == "" else None)
        return table[self.values]

    def as_text(self) -> "Cells":
        if self.form == "text":
            return self
        distinct, positions = np.unique(self.values, return_inverse=True)
        spell = str if self.form != "boolean" else lambda word: str(word == "1")
        words = ["" if np.isnan(value) else spell(_spell(value)) for value in distinct]
        return _text(np.array(words, object)[positions])


def _spell(value: Any) -> str:
    """Give 3 and 3.0 the same spelling, since a gap turns a column of integers into floats."""
    if isinstance(value, (float, np.floating)):
        return repr(float(value) + 0.0).removesuffix(".0")
    return unicodedata.normalize("NFKC", str(value)).strip()


def _text(texts: Iterable[str]) -> Cells:
    texts = list(texts)
    words = sorted(set(texts) - {""})
    position = {word: index for index, word in enumerate(words)} | {"": -1}
    return Cells("text", np.fromiter(map(position.get, texts), np.intp, len(texts)), words)


def seconds(moment: datetime.date) -> float:
    """Return the time since 1970. A moment without a zone counts as UTC."""
    if not isinstance(moment, datetime.datetime):
        moment = datetime.datetime.combine(moment, datetime.time())
    return (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH).total_seconds()


def since_midnight(time: datetime.time) -> float:
    return seconds(datetime.datetime.combine(_EPOCH, time))


def is_missing(value: Any) -> bool:
    # Only pandas' NA has no truth value, and only NaN and NaT differ from themselves.
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


_REAL = (numbers.Real, decimal.Decimal, np.bool_)


def _is_long_integer(value: Any) -> bool:
    """Such numbers travel as text, since they may be codes, whose every digit counts."""
    return isinstance(value, numbers.Integral) and abs(int(value)) > _MOST_EXACT


def _from_objects(name: Hashable, values: Sequence[Any]) -> Cells:
    for kind in set(map(type, values)):
        if issubclass(kind, (bytes, complex, dict, list, set, tuple, np.ndarray)):
            raise TypeError(
                f"Column {name!r} holds a {kind.__name__}, but each argument must be a string, a "
                "date or a real number. Split the column into such, or drop it."
            )
    distinct = {value: index for index, value in enumerate(dict.fromkeys(values))}
    cells = _from_distinct(name, [None if is_missing(value) else value for value in distinct])
    rows = np.fromiter(map(distinct.__getitem__, values), np.intp, len(values))
    return cells._replace(values=cells.values[rows])


def _from_distinct(name: Hashable, values: list[Any]) -> Cells:
    values = [getattr(value, "start_time", value) for value in values]  # of pandas' periods
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))

    def all_are(*wanted: Any) -> bool:
        return all(issubclass(kind, wanted) for kind in kinds)

    def converted(form: Form, convert: Any) -> Cells:
        return Cells(form, np.array([np.nan if v is None else convert(v) for v in values], float))

    if kinds and all_are(np.datetime64, np.timedelta64):
        return _from_array(name, np.array(values, np.array(present).dtype))
    if all_are(*_REAL) and not any(map(_is_long_integer, present)):
        return converted("boolean" if kinds and all_are(bool, np.bool_) else "number", float)
    if all_are(datetime.date):
        return converted("date", seconds)
    if all_are(datetime.timedelta):
        return converted("duration", datetime.timedelta.total_seconds)
    if all_are(datetime.time):
        return converted("duration", since_midnight)
    return _text("" if value is None else _spell(value) for value in values)


def _ends(column: Any) -> tuple[Any, Any]:
    return column.min(), column.max()


def _from_array(name: Hashable, values: Array) -> Cells:
    kind = values.dtype.kind
    if kind in "bf" or (kind in "iu" and not any(map(_is_long_integer, _ends(values)))):
        return Cells("boolean" if kind == "b" else "number", values.astype(np.float64))
    if kind in "mM":
        zero = np.datetime64(0, "s") if kind == "M" else np.timedelta64(0, "s")
        form: Form = "date" if kind == "M" else "duration"
        return Cells(form, (values - zero) / np.timedelta64(1, "s"))
    return _from_objects(name, values.tolist())


def _from_series(name: Hashable, series: Any) -> Cells:
    dtype = series.dtype
    if isinstance(dtype, nw.Datetime) and dtype.time_zone is not None:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if isinstance(dtype, (nw.Int128, nw.UInt128)):  # which NumPy lacks
        series = series.cast(nw.Float64)
    is_plain = dtype.is_numeric() or isinstance(dtype, (nw.Boolean, nw.Datetime, nw.Duration))
    if dtype.is_integer() and series.null_count():  # for which NumPy's form is floats
        is_plain = not any(map(_is_long_integer, _ends(series)))
    cells = _from_array(name, series.to_numpy()) if is_plain else None
    cells = cells or _from_objects(name, series.to_list())
    return cells._replace(is_categorical=isinstance(dtype, (nw.Categorical, nw.Enum)))


class Table:
    """A user's X. Columns are converted only when asked for, so unused ones may hold anything.

    Attributes:
        names: A frame's column labels, or an array's column numbers.
        has_names: Whether it is a frame.
    """

    def __init__(self, X: Data) -> None:
        X = _arrays.from_tensor(X)
        self._frame = nw.from_native(X, pass_through=True)
        if isinstance(self._frame, nw.LazyFrame):
            raise TypeError("X is a lazy frame. Pass X.collect().")
        self.has_names = isinstance(self._frame, nw.DataFrame)
        if self.has_names:
            self._labels = list(self._frame.columns)
            self.names: list[str | int] = list(map(_plain_name, self._labels))
            if 0 in self._frame.shape:
                raise ValueError(f"X has shape {self._frame.shape}. It needs rows and columns.")
        else:
            _arrays.refuse_masked("X", X)
            # Left to itself, NumPy would turn the numbers of a list that also has text into text.
            X = np.array(X, object) if isinstance(X, (list, tuple)) else X
            self._frame = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
            self.names = list(range(self._frame.shape[1]))
        self.rows: int = self._frame.shape[0]
        self.first_row = 0

    def blocks(self, rows: int) -> Iterator["Table"]:
        """Yield the table in parts of at most so many rows."""
        for first in range(0, self.rows, rows):
            block = copy.copy(self)
            block._frame = self._frame[first : first + rows] if rows < self.rows else self._frame
            block.rows, block.first_row = min(rows, self.rows - first), first
            yield block

    def column(self, position: int, name: Hashable) -> Cells:
        """Return a column, which messages will call `name`."""
        if self.has_names:
            cells = _from_series(name, self._frame.get_column(self._labels[position]))
        else:
            cells = _from_array(name, self._frame[:, position])
        return cells._replace(first_row=self.first_row)


def _plain_name(label: Any) -> str | int:
    return int(label) if isinstance(label, numbers.Integral) else str(label)
