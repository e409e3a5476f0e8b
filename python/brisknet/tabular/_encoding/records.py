"""A fast path for a few records, for which the cost of a table lies in NumPy's calls.

It gives the same matrix as `Encoder`. Plain numbers are encoded in Python and known levels are
looked up. Any other value goes through `Encoder`, whose answer is remembered.
"""

import bisect
import functools
import math
import struct
import sys
from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from brisknet._base._types import Array, Data
from brisknet.tabular._encoding.category import Category
from brisknet.tabular._encoding.column import Column
from brisknet.tabular._encoding.encoder import Encoder
from brisknet.tabular._encoding.measure import Measure
from brisknet.tabular._encoding.quantity import FARTHEST
from brisknet.tabular._encoding.statistics import KEY_BASE
from brisknet.tabular._reading.table import Name, Table, as_objects, is_one_value

_MOST_RECORDS = 8
_REMEMBERED = 1024  # values of each column
_PLAIN = frozenset({str, int, float, bool, type(None)})  # equal values of these mean the same
_NUMBERS = frozenset({int, float, np.float64})
_LARGEST = 2.0**53
_SNAP = 1.5 * 2.0**32  # adding this and taking it away rounds as `snap` does

# Writes a value's features into a row, and returns its level's code, if it has one.
Writer = Callable[[Any, list[float]], int]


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


def _any_value(alone: Encoder, slots: list[int]) -> Writer:
    name = alone.used[0].name

    def encode(value: Any) -> tuple[list[tuple[int, float]], int]:
        if not is_one_value(value):
            raise TypeError("not a record")
        ((X, _, read),) = alone.blocks(Table({name: as_objects([value])}), "predict")
        return list(zip(slots, X[0].tolist(), strict=True)), int(read.levels.get(name, [-1])[0])

    remembered = functools.lru_cache(_REMEMBERED, typed=True)(encode)

    def write(value: Any, row: list[float]) -> int:
        if type(value) in _PLAIN:
            pairs, code = remembered(value if value == value else None)
        else:
            pairs, code = encode(value)
        for slot, feature in pairs:
            row[slot] = feature
        return code

    return write


def _number(column: Measure, slots: list[int], otherwise: Writer) -> Writer:
    """`Quantity.encode` for one number, whose flags all stay 0."""
    quantity, (rank_slot, scaled_slot) = column.quantities[0], slots[:2]
    knots, centre, spread = quantity.knots, quantity.centre, quantity.spread
    ranks = np.linspace(-1, 1, len(knots)).tolist()
    with np.errstate(over="ignore"):
        slopes = (np.diff(ranks) / np.diff(knots)).tolist()
    # By the result of a bisection: level before the first knot, and after the last.
    pieces = [(0.0, 0.0, -1.0), *zip(slopes, knots, ranks, strict=False), (0.0, 0.0, 1.0)]
    # Beyond these, `Quantity` clips a number, or a whole one travels as text.
    low, high = (
        max(centre - FARTHEST * spread, -_LARGEST),
        min(centre + FARTHEST * spread, _LARGEST),
    )
    find, hypot, snap = bisect.bisect_right, math.hypot, _SNAP

    def write(value: Any, row: list[float]) -> int:
        if type(value) not in _NUMBERS or not low < value < high:
            return otherwise(value, row)
        value = float(value)  # Python is slower where it mixes whole numbers and floats
        z = (value - centre) / spread
        slope, knot, rank = pieces[find(knots, value)]
        row[rank_slot] = slope * (value - knot) + rank + snap - snap
        row[scaled_slot] = z / hypot(1.0, z / 3.0) + snap - snap
        return -1

    return write


def _level(column: Category, alone: Encoder, slots: list[int], otherwise: Writer) -> Writer:
    levels = column.levels + column.rare
    table = alone.encode(Table({column.name: as_objects(levels)}), "predict")
    places = {level: place for place, level in enumerate(levels)}

    def write(value: Any, row: list[float]) -> int:
        place = places.get(str(value)) if type(value) in (str, int) else None
        if place is None or not (column.is_numbered or type(value) is str):
            return otherwise(value, row)
        for slot, feature in zip(slots, table[place].tolist(), strict=True):
            row[slot] = feature
        return place

    return write


class RecordEncoder:
    """Its tables are made on first use, and are left out of a pickle."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._pack = struct.Struct(f"{encoder.layout.width}f").pack  # quicker than np.array

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordEncoder, (self._encoder,)

    def _slots(self, names: list[Name]) -> list[int]:
        order = [column.name for column in self._encoder.columns]
        owners = order.index(names[0]), order.index(names[-1])
        return list(map(int, np.flatnonzero((self._encoder.owners == owners).all(axis=1))))

    def _writer(self, column: Column) -> Writer:
        statistics = [own for own in self._encoder.statistics if own.names == [column.name]]
        alone, slots = Encoder([column], True, statistics), self._slots([column.name])
        general = _any_value(alone, slots)
        if isinstance(column, Measure) and column.kind == "number" and alone.layout.numbers:
            return _number(column, slots, general)
        if isinstance(column, Category) and column.is_embedded:
            return _level(column, alone, slots, general)
        return general

    @functools.cached_property
    def _writers(self) -> list[tuple[Name, Writer]]:
        return [(column.name, self._writer(column)) for column in self._encoder.used]

    @functools.cached_property
    def _pairs(self) -> list[tuple[int, int, slice, dict[int, int], Array]]:
        """For each statistic of two columns: where those are, its slots, and its table."""
        order, pairs = [column.name for column in self._encoder.used], []
        for own in self._encoder.statistics:
            if len(own.names) == 2 and own.keys is not None:
                slots, (first, second) = self._slots(own.names), map(order.index, own.names)
                places = {key: place for place, key in enumerate(own.keys.tolist())}
                pairs.append((first, second, slice(slots[0], slots[-1] + 1), places, own.values))
        return pairs

    def _row(self, record: dict[Any, Any]) -> bytes:
        row = [0.0] * self._encoder.layout.width
        codes = [write(record[name], row) for name, write in self._writers]
        for first, second, slots, places, values in self._pairs:
            if (place := places.get(codes[first] * KEY_BASE + codes[second])) is not None:
                row[slots] = values[place].tolist()
        return self._pack(*row)

    def encode(self, X: Data) -> Array | None:
        """Return the matrix, or None to leave X to `Encoder`, which also words any error."""
        if not (self._encoder.has_names and self._encoder.used):
            return None
        try:
            records = _as_records(X)
            if records is None:
                return None
            rows = bytearray().join(map(self._row, records))
            return np.ndarray((len(records), self._encoder.layout.width), np.float32, rows)
        except (KeyError, TypeError, ValueError):
            return None
