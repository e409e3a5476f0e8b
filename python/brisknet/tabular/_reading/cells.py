"""One column of numbers, moments or text, in a form that no longer depends on its library."""

import datetime
import decimal
import numbers
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from brisknet._base._types import Array

Form = Literal["number", "boolean", "date", "duration", "text"]

_EPOCH = datetime.datetime(1970, 1, 1)
_MOST_EXACT = 2**53  # beyond it, float64 merges neighbouring whole numbers
_REAL = (numbers.Real, decimal.Decimal, np.bool_)


class Cells(NamedTuple):
    """One column.

    Attributes:
        values: float64, with NaN where missing. Dates are the seconds since 1970 that their own
            clock shows, and durations are seconds. For text, integer positions in `words`, with
            -1 where missing.
        words: The distinct texts, sorted, without surrounding spaces.
        is_categorical: Whether its type declared it to be categories.
        utc_offsets: For dates, the seconds by which each is ahead of UTC; NaN without a zone.
        zone: The name of the dates' time zone, if they share one.
        row_numbers: Where its rows stand in the user's table, for messages.
        spellings: The texts that `spell` has changed, as they were written.
    """

    form: Form
    values: Array
    words: Sequence[str] = ()
    is_categorical: bool = False
    utc_offsets: Array | None = None
    zone: str = ""
    row_numbers: range | Array | None = None
    spellings: Sequence[str] = ()

    @property
    def missing(self) -> Array:
        return self.values < 0 if self.form == "text" else np.isnan(self.values)

    def row_number(self, row: int) -> int:
        return row if self.row_numbers is None else int(self.row_numbers[row])

    def word_counts(self) -> Array:
        """Return the number of rows that hold each word."""
        return np.bincount(self.values + 1, minlength=len(self.words) + 1)[1:]

    def take(self, rows: Array) -> "Cells":
        """Return some rows, given in rising order, with only the words that they hold."""
        if len(rows) == len(self.values):
            return self
        taken = self._gather(rows)._replace(
            row_numbers=rows if self.row_numbers is None else np.asarray(self.row_numbers)[rows]
        )
        if self.form != "text":
            return taken
        kept = np.flatnonzero(taken.word_counts())
        positions = np.where(taken.missing, -1, kept.searchsorted(taken.values))
        return taken._replace(
            values=positions, words=[self.words[index] for index in kept.tolist()]
        )

    def _gather(self, rows: Array) -> "Cells":
        offsets = None if self.utc_offsets is None else self.utc_offsets[rows]
        return self._replace(values=self.values[rows], utc_offsets=offsets)

    def look_up(self, by_word: Iterable[Any], where_missing: Any) -> Array:
        """Return, for each row of text, the entry that belongs to its word."""
        return np.array([*by_word, where_missing])[self.values]

    def as_text(self) -> "Cells":
        if self.form == "text":
            return self
        # As a label, a moment must be spelled alike in every zone.
        offsets = 0 if self.utc_offsets is None else np.nan_to_num(self.utc_offsets)
        distinct, positions = np.unique(self.values - offsets, return_inverse=True)
        convert = bool if self.form == "boolean" else float
        words = ["" if np.isnan(value) else spell(convert(value)) for value in distinct]
        return _from_texts(words)._gather(positions)


def clock_seconds(moment: datetime.date) -> float:
    """Return the time since 1970 that the moment's own clock shows."""
    if not isinstance(moment, datetime.datetime):
        moment = datetime.datetime.combine(moment, datetime.time())
    return (moment.replace(tzinfo=None) - _EPOCH).total_seconds()


def utc_offset(moment: datetime.date) -> float:
    offset = moment.utcoffset() if isinstance(moment, datetime.datetime) else None
    return np.nan if offset is None else offset.total_seconds()


def since_midnight(time: datetime.time) -> float:
    moment = datetime.datetime.combine(_EPOCH, time)
    return clock_seconds(moment) - float(np.nan_to_num(utc_offset(moment)))


def is_missing(value: Any) -> bool:
    # Only pandas' NA has no truth value, and only NaN and NaT differ from themselves.
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def from_series(name: Hashable, series: Any) -> Cells:
    """Convert a narwhals series, which messages will call `name`."""
    dtype = series.dtype
    if isinstance(dtype, nw.Datetime) and dtype.time_zone is not None:
        local, utc = (
            from_array(name, moments.dt.replace_time_zone(None).to_numpy()).values
            for moments in (series, series.dt.convert_time_zone("UTC"))
        )
        return Cells("date", local, utc_offsets=np.rint(local - utc), zone=dtype.time_zone)
    if isinstance(dtype, (nw.Int128, nw.UInt128)):  # which NumPy lacks
        series = series.cast(nw.Float64)
    is_plain = dtype.is_numeric() or isinstance(dtype, (nw.Boolean, nw.Datetime, nw.Duration))
    if dtype.is_integer() and series.null_count():  # for which NumPy's form is floats
        is_plain = not _has_long_integers(series)
    if is_plain:
        return from_array(name, series.to_numpy())
    cells = _from_objects(name, series.to_list())
    return cells._replace(is_categorical=isinstance(dtype, (nw.Categorical, nw.Enum)))


def from_array(name: Hashable, values: Array) -> Cells:
    """Convert an array of one axis, which messages will call `name`."""
    kind = values.dtype.kind
    if kind in "bf" or (kind in "iu" and not _has_long_integers(values)):
        return Cells("boolean" if kind == "b" else "number", values.astype(np.float64))
    if kind in "mM":
        zero = np.datetime64(0, "s") if kind == "M" else np.timedelta64(0, "s")
        form: Form = "date" if kind == "M" else "duration"
        return Cells(form, (values - zero) / np.timedelta64(1, "s"))
    return _from_objects(name, values.tolist())


def _is_long_integer(value: Any) -> bool:
    """Such numbers travel as text, since they may be codes, whose every digit counts."""
    return isinstance(value, numbers.Integral) and abs(int(value)) > _MOST_EXACT


def _has_long_integers(column: Any) -> bool:
    return _is_long_integer(column.min()) or _is_long_integer(column.max())


def _from_objects(name: Hashable, values: Sequence[Any]) -> Cells:
    for kind in set(map(type, values)):
        if issubclass(kind, (bytes, complex, dict, list, set, tuple, np.ndarray)):
            raise TypeError(
                f"Column {name!r} holds a {kind.__name__}, but each argument must be a string, a "
                "date or a real number. Split the column into such, or drop it."
            )
    distinct = {value: index for index, value in enumerate(dict.fromkeys(values))}
    cells = _from_distinct(name, [None if is_missing(value) else value for value in distinct])
    return cells._gather(np.fromiter(map(distinct.__getitem__, values), np.intp, len(values)))


def _from_distinct(name: Hashable, values: list[Any]) -> Cells:
    values = [getattr(value, "start_time", value) for value in values]  # of pandas' periods
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))

    def all_are(*wanted: Any) -> bool:
        return all(issubclass(kind, wanted) for kind in kinds)

    def each(convert: Callable[[Any], float]) -> Array:
        return np.array([np.nan if value is None else convert(value) for value in values], float)

    if kinds and all_are(np.datetime64, np.timedelta64):
        return from_array(name, np.array(values, np.array(present).dtype))
    if all_are(*_REAL) and not any(map(_is_long_integer, present)):
        return Cells("boolean" if kinds and all_are(bool, np.bool_) else "number", each(float))
    if all_are(datetime.date):
        zones = {str(getattr(value, "tzinfo", None) or "") for value in present}
        zone = zones.pop() if len(zones) == 1 else ""
        return Cells("date", each(clock_seconds), utc_offsets=each(utc_offset), zone=zone)
    if all_are(datetime.timedelta):
        # Each value's own method, since the base class's gives 0 for some of pandas' Timedeltas.
        return Cells("duration", each(lambda duration: duration.total_seconds()))
    if all_are(datetime.time):
        return Cells("duration", each(since_midnight))
    texts = ["" if value is None else spell(value) for value in values]
    pairs = zip(values, texts, strict=True)
    changed = sorted(
        str(value) for value, text in pairs if isinstance(value, str) and value != text
    )
    return _from_texts(texts)._replace(spellings=changed)


def spell(value: Any) -> str:
    """Give 3 and 3.0 the same spelling, since a gap turns a column of integers into floats."""
    if isinstance(value, (float, np.floating)):
        return repr(float(value) + 0.0).removesuffix(".0")
    return unicodedata.normalize("NFKC", str(value)).strip()


def _from_texts(texts: Sequence[str]) -> Cells:
    words = sorted(set(texts) - {""})
    position = {word: index for index, word in enumerate(words)} | {"": -1}
    return Cells("text", np.fromiter(map(position.get, texts), np.intp, len(texts)), words)
