"""A fast path for a few records, for which the cost of a table lies in NumPy's calls.

It gives the same matrix as `Encoder`, to float32's rounding.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from brisknet._base._types import Array, Data
from brisknet.tabular._encoding.encoder import Encoder
from brisknet.tabular._encoding.statistics import KEY_BASE
from brisknet.tabular._encoding.values import CODE, Writer, usual_values, writer
from brisknet.tabular._reading.table import Name

_MOST_RECORDS = 8


def _as_records(X: Data) -> Any:
    """Return a list of a few dicts, or None if X is anything else."""
    if type(X) is dict:
        return [X]
    if type(X) is list:
        return X if 0 < len(X) <= _MOST_RECORDS and set(map(type, X)) == {dict} else None
    if (pandas := sys.modules.get("pandas")) and type(X) is pandas.DataFrame:
        if len(X) != 1 or not X.columns.is_unique:
            return None
        return [dict(zip(X.columns.tolist(), X.to_numpy(object)[0].tolist(), strict=True))]
    frame = nw.from_native(X, pass_through=True)
    return frame.rows(named=True) if isinstance(frame, nw.DataFrame) and len(frame) == 1 else None


class _Pair(NamedTuple):
    """A statistic of two columns: their writers' positions, and a row of features for each key."""

    first: int
    second: int
    places: dict[int, int]
    features: Array  # whose last row is for an unknown key


class _Tables(NamedTuple):
    """All that the encoding of a record looks up.

    Attributes:
        writers: For each column, its name, a look-up of its usual values, and its writer.
        order: Where each of the matrix's features is among all that is written of a row.
    """

    writers: list[tuple[Name, Callable[[Any], bytes | None], Writer]]
    pairs: list[_Pair]
    order: Array


def _make_tables(encoder: Encoder) -> _Tables:
    names, pairs = [column.name for column in encoder.used], []
    writers: list[Any] = []
    order, written = np.empty(encoder.layout.width, np.intp), 0
    for column in encoder.used:
        alone, slots = encoder.alone(column)
        write = writer(alone)
        usual = {value: write(value) for value in usual_values(column)}
        writers.append((column.name, usual.get, write))
        order[slots] = written + np.arange(len(slots))
        written += alone.layout.width + 1  # a code follows the features
    for own in encoder.statistics:
        if len(own.names) == 2 and own.keys is not None:
            places = {key: place for place, key in enumerate(own.keys.tolist())}
            features = np.pad(own.values, ((0, 1), (0, 0))).astype(np.float32)
            first, second = map(names.index, own.names)
            pairs.append(_Pair(first, second, places, features))
            order[encoder.slots(*own.names)] = written + np.arange(features.shape[1])
            written += features.shape[1]
    return _Tables(writers, pairs, order[None])


class RecordEncoder:
    """Its tables are made on first use, and are left out of a pickle."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self._applies = encoder, bool(encoder.has_names and encoder.used)

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordEncoder, (self._encoder,)

    @functools.cached_property
    def _tables(self) -> _Tables:
        return _make_tables(self._encoder)

    def _row(self, record: dict[Any, Any]) -> Array:
        writers, pairs, order = self._tables
        parts = [usual(record[name]) or write(record[name]) for name, usual, write in writers]
        if pairs:
            codes = [CODE.unpack_from(part, -CODE.size)[0] for part in parts]
            for first, second, places, features in pairs:
                place = places.get(codes[first] * KEY_BASE + codes[second], -1)
                parts.append(features[place].tobytes())
        return np.frombuffer(b"".join(parts), np.float32)[order]

    def encode(self, X: Data) -> Array | None:
        """Return the matrix, or None to leave X to `Encoder`, which also words any error."""
        try:
            if not self._applies or (records := _as_records(X)) is None:
                return None
            if len(records) == 1:
                return self._row(records[0])
            return np.concatenate(list(map(self._row, records)))
        except (KeyError, TypeError, ValueError):
            return None
