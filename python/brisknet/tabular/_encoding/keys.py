"""Recognises whole numbers that name things: keys of the rows, and codes that repeat."""

import itertools

import numpy as np

from brisknet._base._types import Array

_KEYS = {"id", "pid", "uid", "uuid", "key", "rowid", "rowname", "rownames", "unnamed"}
_CODES = {"id", "code", "zip", "zipcode", "postcode"}
# These also end the names of real features, as in "price_index", so their values must count too.
_COUNTERS = {"idx", "index", "no", "nr", "num", "number", "order", "row", "serial"}
_LATEST_START = 20  # of a count of the rows; a training split leaves holes in it


def _words(name: str) -> list[str]:
    """Split "customerID" and "customer_id" alike."""
    pairs = itertools.pairwise(f" {name}")
    spaced = "".join(f" {now}" if last.islower() and now.isupper() else now for last, now in pairs)
    return "".join(letter if letter.isalpha() else " " for letter in spaced).casefold().split()


def _whole_numbers(values: Array) -> Array | None:
    values = values[~np.isnan(values)]
    return values if len(values) and (values == np.floor(values)).all() else None


def is_row_key(name: str, values: Array) -> bool:
    """Whether these are distinct whole numbers whose name says that they identify the rows."""
    words = _words(name)
    is_key = not name or words[:1] == ["id"] or not _KEYS.isdisjoint(words[-1:])
    if not (is_key or _COUNTERS.intersection(words[-1:])):
        return False
    whole = _whole_numbers(values)
    if whole is None or len(np.unique(whole)) < len(whole):
        return False
    counts_rows = 0 <= whole.min() <= _LATEST_START and whole.max() < 2 * len(whole)
    return bool(is_key or counts_rows or words in (["index"], ["idx"], ["row"]))


def is_code(name: str, values: Array) -> bool:
    """Whether these are whole numbers, named like a code, of which most occur more than once."""
    if _CODES.isdisjoint(_words(name)[-1:]) or (whole := _whole_numbers(values)) is None:
        return False
    return len(np.unique(whole)) <= len(whole) / 2
