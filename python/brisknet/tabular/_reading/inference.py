"""Decides whether a column holds numbers, booleans, dates, durations or labels."""

import numpy as np

from brisknet.tabular._reading import numbers, times
from brisknet.tabular._reading.cells import Cells
from brisknet.tabular._reading.doubts import AmbiguityError
from brisknet.tabular._reading.notation import BooleanNotation, Notation, has_digits, is_gap
from brisknet.tabular._reading.numbers import NumberNotation
from brisknet.tabular._reading.times import DateNotation, DurationNotation

# By what `column_kinds` may say: a kind, or a pattern that also settles its notation.
NOTATIONS: dict[str, type[Notation]] = {
    **{own.kind: own for own in (NumberNotation, BooleanNotation, DateNotation, DurationNotation)},
    **dict.fromkeys(numbers.PATTERNS, NumberNotation),
    **dict.fromkeys(times.PATTERNS, DateNotation),
}

MOST_WORDS = 32  # such as "Basement", that may stand among values with a meaning of their own
_FEW_LEVELS = 10  # so few words make good categories, unless all are values
_MANY_LEVELS = 50
_COMMON_LEVEL = 20  # rows
_NEARLY_ALL = 0.9
_MOST_INSPECTED = 300  # words, in the first look at a column


def infer_notation(cells: Cells) -> Notation | None:
    """Return the notation of the column's values, or None if it holds labels."""
    if cells.form != "text":
        return None if cells.is_categorical else NOTATIONS[cells.form].learn(cells)
    # Among labels, marks of gaps stay levels: "None" may be a kind of garage.
    words = [word for word in cells.words if not is_gap(word)]
    if not words or (cells.is_categorical and not _were_cast_wholesale(words)):
        return None
    if {word.casefold() for word in words} <= {"true", "false"}:
        return BooleanNotation()
    resembled = _resembled_notation(words)
    if resembled is None or (resembled is NumberNotation and numbers.are_codes(words)):
        return None

    # Where every level is common, little is lost by not knowing their order.
    are_common = len(words) <= min(len(cells.values) / _COMMON_LEVEL, _MANY_LEVELS)
    try:
        notation = resembled.learn(cells)
    except AmbiguityError:
        if resembled is NumberNotation and are_common:
            return None
        raise
    values, strays = notation.read(cells)
    if len(words) <= _FEW_LEVELS and (strays or any(map(notation.qualifier, words))):
        return None
    odd = list(filter(has_digits, strays))
    if not odd and len(strays) <= MOST_WORDS:
        return notation
    if (
        are_common
        or _are_lettered_codes(odd)
        or _share_resembling(resembled, cells, odd) < _NEARLY_ALL
    ):
        return None
    readings = {notation.kind: "to take those for words", "category": "for labels"}
    if np.isnan(values).all():
        del readings[notation.kind]
    raise AmbiguityError(odd or strays, f"but otherwise looks like {notation.kind}s", readings)


def _were_cast_wholesale(words: list[str]) -> bool:
    """Whether a categorical type more likely came from casting all text than from intent."""
    return len(words) > _MANY_LEVELS and not all(map(str.isdigit, words))


def _resembled_notation(words: list[str]) -> type[Notation] | None:
    sample = words[:: len(words) // _MOST_INSPECTED + 1]
    # Superscripts arrive as plain digits, so an area of 1990 m² looks like the month 1990m2.
    are_sizes = 2 * sum(word.casefold().endswith(("m2", "m3")) for word in sample) > len(sample)
    kinds = (NumberNotation,) if are_sizes else (DateNotation, DurationNotation, NumberNotation)
    for notation in kinds:
        if 2 * sum(has_digits(word) and notation.resembles(word) for word in sample) > len(sample):
            return notation
    return None


def _share_resembling(notation: type[Notation], cells: Cells, odd: list[str]) -> float:
    """Return the share of the filled cells that are values, or look like ones miswritten."""
    labels = {word for word in odd if word[0].isalpha()}
    is_alike = [word not in labels and notation.resembles(word) for word in cells.words]
    filled = cells.word_counts() * [not is_gap(word) for word in cells.words]
    return float(np.average(is_alike, weights=filled))


def _are_lettered_codes(words: list[str]) -> bool:
    """Whether these are like V57 and E888, which show that the 428 beside them is a code too."""
    codes = sum(word[0].isalpha() and " " not in word for word in words)
    return codes >= max(2, len(words) / 2)
