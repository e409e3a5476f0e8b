"""Encodes one value of one column, in plain Python where NumPy's calls would cost more.

A writer returns the float32 features that the column's own `Encoder` would give, and then its
level's code as an int32. Whatever a writer does not know for sure, it leaves to that encoder.
"""

import bisect
import datetime
import functools
import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from brisknet._base._types import Array
from brisknet.tabular._encoding.category import Category, category_of
from brisknet.tabular._encoding.column import Column, Features
from brisknet.tabular._encoding.encoder import Encoder
from brisknet.tabular._encoding.measure import Measure
from brisknet.tabular._encoding.quantity import FARTHEST, Quantity, snap
from brisknet.tabular._encoding.text import Text
from brisknet.tabular._reading.cells import Cells, clock_seconds, is_missing, spell
from brisknet.tabular._reading.table import Table, as_objects, is_one_value
from brisknet.tabular._reading.times import DateNotation

_REMEMBERED = 1024  # values of each column
_PLAIN = frozenset({str, int, float, bool, type(None)})  # equal values of these mean the same
_NUMBERS = frozenset({int, float, np.float64})
_LARGEST = 2.0**53  # beyond it, a whole number travels as text
_SNAP = 1.5 * 2.0**32  # adding this and taking it away rounds as `snap` does

CODE = struct.Struct("i")
_NO_CODE, _OFF, _ON = CODE.pack(-1), struct.pack("f", 0), struct.pack("f", 1)

Writer = Callable[[Any], bytes]


def writer(alone: Encoder) -> Writer:
    """Return the writer for an encoder of one column."""
    (column,), write = alone.used, _any_value(alone)
    if isinstance(column, Category):
        write = _level(column, _level_table(alone), write)
    elif isinstance(column, Text):
        write = _text(column, alone, write)
    elif isinstance(column, Measure) and column.kind != "boolean":
        write = _measure(column, write)
    write = _remembering(write)
    if isinstance(column, Measure) and column.kind == "number" and alone.layout.numbers:
        flags = _OFF * (alone.layout.width - 2)
        return _number(column.quantities[0], flags + _NO_CODE, write)
    return write


def usual_values(column: Column) -> Sequence[str | float]:
    """Return values that are worth writing ahead. Where numbers are few, each is a knot."""
    if isinstance(column, Category):
        return column.levels[:_REMEMBERED]
    if isinstance(column, Measure) and column.kind == "number":
        return [knot for knot in column.quantities[0].knots if abs(knot) < _LARGEST]
    return []


def _any_value(alone: Encoder) -> Writer:
    name = alone.used[0].name

    def write(value: Any) -> bytes:
        if not is_one_value(value):
            raise TypeError("not a record")
        ((X, _, read),) = alone.blocks(Table({name: as_objects([value])}), "predict")
        return X.tobytes() + CODE.pack(read.levels.get(name, [-1])[0])

    return write


def _remembering(write: Writer) -> Writer:
    remembered = functools.lru_cache(_REMEMBERED, typed=True)(write)

    def look_up(value: Any) -> bytes:
        if type(value) in _PLAIN:
            return remembered(value if value == value else None)
        return write(value)

    return look_up


def _number(quantity: Quantity, tail: bytes, otherwise: Writer) -> Writer:
    """`Quantity.encode` for one number: its rank, its scaled value, and then `tail`."""
    knots, centre, spread = quantity.knots, quantity.centre, quantity.spread
    ranks = np.linspace(-1, 1, len(knots)).tolist()
    with np.errstate(over="ignore"):
        slopes = (np.diff(ranks) / np.diff(knots)).tolist()
    # By the result of a bisection: level before the first knot, and after the last.
    pieces = [(0.0, 0.0, -1.0), *zip(slopes, knots, ranks, strict=False), (0.0, 0.0, 1.0)]
    low = max(centre - FARTHEST * spread, -_LARGEST)
    high = min(centre + FARTHEST * spread, _LARGEST)
    find, hypot, pack, big = bisect.bisect_right, math.hypot, struct.Struct("2f").pack, _SNAP

    def write(value: Any) -> bytes:
        if type(value) not in _NUMBERS or not low < value < high:
            return otherwise(value)
        value = float(value)  # Python is slower where it mixes whole numbers and floats
        z = (value - centre) / spread
        slope, knot, rank = pieces[find(knots, value)]
        rank += slope * (value - knot)
        return pack(rank + big - big, z / hypot(1.0, z / 3.0) + big - big) + tail

    return write


def _measure(column: Measure, otherwise: Writer) -> Writer:
    """For text that the notation reads, such as "85 m²" or a date, and for Python's dates."""
    notation, words = column.notation, set(column.words)
    is_date = isinstance(notation, DateNotation)
    if isinstance(notation, DateNotation) and not notation.keeps_clocks:
        return otherwise
    # A number that is too far out has no bytes.
    parts = [(own, _number(own, b"", lambda _: b"")) for own in column.quantities]

    def write(value: Any) -> bytes:
        number, mark = None, ""
        if type(value) is str and (word := spell(value)) and word.casefold() not in words:
            number, mark = notation.parse(word), notation.qualifier(word) if column.marks else ""
        elif is_date and isinstance(value, datetime.date) and not is_missing(value):
            number = clock_seconds(value)
        if number is None or not math.isfinite(number):
            return otherwise(value)
        ranks, scaled, flags = b"", b"", b""
        for (quantity, encode), part in zip(parts, column.parts(np.float64(number)), strict=True):
            flags += _OFF * quantity.has_gaps
            if len(quantity.knots) < 2:
                continue
            if not (both := encode(part)):
                return otherwise(value)
            if len(quantity.knots) == 2:
                flags += both[:4]
            else:
                ranks, scaled = ranks + both[:4], scaled + both[4:]
        marks = (_ON if mark == own else _OFF for own in column.marks)
        return b"".join((ranks, scaled, flags, *marks, _NO_CODE))

    return write


def _level_table(alone: Encoder) -> Array:
    """Return a row for each level and then for an unknown one, as if a text had no words."""
    (column,), features = alone.used, Features()
    category = category_of(column)
    codes = np.append(np.arange(len(category.levels + category.rare) if category else 0), -1)
    if isinstance(column, Text):
        column.encode_words(Cells("text", np.full(len(codes), -1)), features)
    if category:
        category.encode_codes(codes, features)
    for statistic in alone.statistics:
        statistic.encode(features)
    return alone.matrix(features, len(codes))


def _level(column: Category, table: Array, otherwise: Writer) -> Writer:
    def write(value: Any) -> bytes:
        is_number = type(value) in _NUMBERS and abs(value) < _LARGEST
        if not (is_number or type(value) is str):
            return otherwise(value)
        code = column.code(spell(float(value) if is_number else value))
        if code < 0 and is_number != column.is_numbered:  # the column may have changed its kind
            return otherwise(value)
        return bytes(table[code].tobytes() + CODE.pack(code))

    return write


def _text(column: Text, alone: Encoder, otherwise: Writer) -> Writer:
    table, topics = _level_table(alone), len(column.centre)
    # What each term adds to each feature, and which features come from the terms.
    effects = np.zeros((len(column.terms), alone.layout.width), np.float32)
    centre, is_of_terms = np.zeros(alone.layout.width), np.arange(alone.layout.width) <= topics
    effects[:, :topics], centre[:topics] = column.topics, column.centre
    end = alone.layout.width - len(alone.layout.levels)
    for statistic in reversed(alone.statistics):
        own = slice(end - statistic.values.shape[1], end)
        if statistic.keys is None:
            effects[:, own], is_of_terms[own] = statistic.values, True
        end = own.start

    def write(value: Any) -> bytes:
        if type(value) is not str:
            return otherwise(value)
        word = spell(value)
        code = column.whole.code(word) if column.whole else -1
        row = table[code]
        if len(terms := np.array(column.known_terms(word), np.intp)):
            rarities = column.rarities[terms]
            found = rarities.dot(effects.take(terms, 0)) / math.sqrt(rarities.dot(rarities))
            row = np.where(is_of_terms, snap(found - centre), row).astype(np.float32)
        return bytes(row.tobytes() + CODE.pack(code))

    return write
