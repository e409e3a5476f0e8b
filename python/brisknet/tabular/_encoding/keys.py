"""Recognises whole numbers that name things: keys of the rows, and codes that repeat."""

import itertools

import numpy as np

from brisknet._base._types import Array

_KEYS = {"id", "pid", "uid", "uuid", "key", "rowid", "rowname", "rownames", "unnamed"}
_CODES = {"id", "code", "zip", "zipcode", "postcode", "desc", "title"}
_COUNTS = {"n", "num", "of"}  # as in "lines_of_code"
# One of these also ends the names of real features, as in "price_index" and "atomic_number".
_COUNTERS = {"idx", "index", "no", "nr", "num", "number", "order", "row", "serial", "sl", "sr"}

_SERIAL_SIZES = (1e4, 1e7)  # smaller numbers may be years or counts, and larger ones timestamps
_LEAST_SERIALS = 40
_BUNCHED = 0.25  # the median gap between neighbours over the mean; quantities have 0.5 or more
_LEAST_CODES = 20  # networks learn any pattern in fewer numbers
_CLEAR_EFFECT = 1.25  # the variance between levels over that within, beside a margin for chance
_ROUGH = 0.7  # one less the correlation of neighbouring levels' effects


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
    if not (is_key or (words and _COUNTERS.issuperset(words))):
        return False
    whole = _whole_numbers(values)
    return whole is not None and len(np.unique(whole)) == len(whole)


def is_code(name: str, values: Array, signals: Array | None) -> bool:
    """Whether these are whole numbers that repeat, and are named, spread or act as codes do."""
    if (whole := _whole_numbers(values)) is None:
        return False
    words, distinct = _words(name), np.unique(whole)
    is_named = not _CODES.isdisjoint(words[-1:]) and _COUNTS.isdisjoint(words)
    if len(distinct) > len(whole) / 2:
        return False
    if is_named or _are_issued_in_blocks(distinct):
        return True
    if signals is None or len(distinct) < _LEAST_CODES:
        return False
    return _order_tells_nothing(distinct.searchsorted(whole), signals[~np.isnan(values)])


def _order_tells_nothing(levels: Array, signals: Array) -> bool:
    """Whether the target differs between levels, and as much between neighbours as between any.

    This is von Neumann's ratio for the levels' means, each less the variance that chance gives it.
    """
    counts = np.bincount(levels)
    means = np.column_stack([np.bincount(levels, own) for own in signals.T]) / counts[:, None]
    noise = np.sum((signals - means[levels]) ** 2) / (len(levels) - len(counts))
    between = counts @ np.sum((means - signals.mean(axis=0)) ** 2, axis=1) / (len(counts) - 1)
    if between <= noise * (_CLEAR_EFFECT + 8 / len(counts) ** 0.5):
        return False
    effect = (between - noise) / (len(levels) - counts @ counts / len(levels)) * (len(counts) - 1)
    weights = 1 / (1 / counts[1:] + 1 / counts[:-1])
    steps = np.sum(np.diff(means, axis=0) ** 2, axis=1)
    return bool((weights @ steps - noise * len(steps)) / weights.sum() > 2 * _ROUGH * effect)


def _are_issued_in_blocks(distinct: Array) -> bool:
    """Whether long numbers lie in bunches with wide gaps between, where a quantity would spread."""
    distinct = distinct[distinct > 0]
    shortest, longest = _SERIAL_SIZES
    if len(distinct) < _LEAST_SERIALS or not shortest <= np.median(distinct) < longest:
        return False
    # Prices bunch too, at round figures and just below them. So do runs of days or months.
    if np.isin(distinct % 10, (0, 5, 9)).mean() > 0.5 or np.median(np.diff(distinct)) == 1:
        return False
    tail = len(distinct) // 20
    gaps = np.diff(np.log(distinct[tail:-tail]))
    return bool(np.median(gaps) < _BUNCHED * gaps.mean())
