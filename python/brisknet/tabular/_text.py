"""Finds the numbers, booleans, dates and durations in columns that arrived as text."""

import datetime
import re
from collections.abc import Callable, Collection, Hashable
from typing import Any

from brisknet.tabular._frames import Cells, seconds, since_midnight

# What files write for a gap. Among categories these stay levels: "None" may be a kind of garage.
_GAP = re.compile(r"-+|\.|\?|n/?a|na[nt]|none|null|#[a-z/0]+[!?]|#n/a", re.I)
_BOOLEANS = {"false": 0.0, "true": 1.0}
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)", re.I | re.ASCII)
_PADDED_CODE = re.compile(r"0\d+")
_DRESSED_NUMBER = re.compile(
    r"[-+−($€£¥'\s]*\d+([.,'\u2019\s]\d{3})*([.,]\d+)?(e[-+]?\d+)?([-%)$€£¥\s]*|\s[a-z]{1,5})", re.I
)
_DATE = re.compile(r"(\d{1,4})[-/.](\d{1,2})[-/.](\d{1,4})(?:[T ]\s*(\d.*))?", re.ASCII)
_PACKED_DATE = re.compile(r"(\d{4})(\d\d)(\d\d)T(\d{4}.*)", re.ASCII)
_SPELLED_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    r"(?:(\d\d?)[-. ]+([a-z]{3,9})|([a-z]{3,9})[. ]+(\d\d?))[-., ]+(\d{4}|\d\d)(?:,? +(\d.*))?",
    re.I,
)
_HALF_DAY = re.compile(r"(0?[1-9]|1[0-2])(:[\d:.]+) ?([ap])m", re.I)
_DURATION = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+:\d\d[\d:.]*(?: ?[ap]m)?)", re.I | re.ASCII)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE_ORDERS = ("ymd", "dmy", "mdy")

_FEW_LEVELS = 10  # so few words make good categories, whatever they look like
_MOST_STRAYS = 3  # distinct words, such as "unknown", that may stand for gaps among numbers
_NEARLY_ALL = 0.9


def _number(word: str) -> float | None:
    return float(word) if _NUMBER.fullmatch(word) else None


def value_or_folded(word: str) -> float | str:
    """Return what all spellings of this word have in common."""
    return word.casefold() if (value := _number(word)) is None else value


def _boolean(word: str) -> float | None:
    return _BOOLEANS.get(word.lower())


def _date_parts(word: str, order: str = "ymd") -> dict[str, Any] | None:
    """Return the text of "y", "m", "d" and the time "t", if the word has the look of a date."""
    if match := _DATE.fullmatch(word):
        is_version = "." in word[:3] and len(match[3]) < 4
        return None if is_version else dict(zip(order + "t", match.groups(), strict=True))
    if match := _PACKED_DATE.fullmatch(word):
        return dict(zip("ymdt", match.groups(), strict=True))
    match = _SPELLED_DATE.fullmatch(word)
    if match and (month := (match[2] or match[3])[:3].lower()) in _MONTHS:
        day = match[1] or match[4]
        return {"y": match[5], "m": _MONTHS.index(month) + 1, "d": day, "t": match[6]}
    return None


def _clock(word: str) -> datetime.time:
    if match := _HALF_DAY.fullmatch(word):
        word = f"{int(match[1]) % 12 + 12 * (match[3] in 'pP')}{match[2]}"
    word = re.sub(r" ?(UTC|GMT)$", "Z", word)
    return datetime.time.fromisoformat(re.sub(r"^(?=\d:)", "0", word))


def _duration(word: str) -> float | None:
    """Read a time of day, or a duration as Python and pandas write it."""
    if not (match := _DURATION.fullmatch(word)):
        return None
    try:
        days = datetime.timedelta(int(match[1] or 0))
        return days.total_seconds() + since_midnight(_clock(match[2]))
    except (ValueError, OverflowError):
        return None


def _date(word: str, order: str) -> float | None:
    parts = _date_parts(word, order)
    if not parts or len(parts["y"]) != 4:
        return None
    try:
        day = datetime.date(int(parts["y"]), int(parts["m"]), int(parts["d"]))
        return seconds(datetime.datetime.combine(day, _clock(parts["t"] or "00")))
    except ValueError:
        return None


def parser(kind: str, date_order: str) -> Callable[[str], float | None]:
    """Return a function that gives a word's value, or None if it is not of this kind."""
    if kind == "date":
        return lambda word: _date(word, date_order)
    return {"number": _number, "boolean": _boolean, "duration": _duration}[kind]


def strays(cells: Cells, parse: Callable[[str], float | None]) -> list[str]:
    """Return the words that neither parse nor are a usual mark of a gap."""
    return [word for word in cells.words if parse(word) is None and not _GAP.fullmatch(word)]


def _share(cells: Cells, words: Collection[str]) -> float:
    """Return the share of the filled cells that hold one of these words."""
    chosen = set(words)
    is_filled = cells.look_up((not _GAP.fullmatch(word) for word in cells.words), False)
    found = cells.look_up((word in chosen for word in cells.words), False)
    return int(found.sum()) / max(int(is_filled.sum()), 1)


def date_order(name: Hashable, cells: Cells) -> str:
    """Return the order of year, month and day that reads the most words."""
    unread = {order: len(strays(cells, parser("date", order))) for order in _DATE_ORDERS}
    best = min(unread, key=unread.__getitem__)
    if best != "ymd" and unread["dmy"] == unread["mdy"]:
        example = next(word for word in cells.words if _date(word, best) is not None)
        raise ValueError(
            f"Column {name!r} holds dates such as {example!r}, which could have the day or the "
            "month first. Convert it, as with pandas.to_datetime(column, format=...)."
        )
    return best


def _likeliest_kind(cells: Cells, words: list[str]) -> tuple[str, list[str]]:
    """Return the kind of value that the words are most like, and those that have its look."""
    for kind, has_look in (("date", _date_parts), ("duration", _DURATION.fullmatch)):
        if _share(cells, alike := list(filter(has_look, words))) > 0.5:
            return kind, alike
    return "number", list(filter(_DRESSED_NUMBER.fullmatch, words))


def guess_kind(name: Hashable, cells: Cells) -> str:
    """Return what text holds: "number", "boolean", "date", "duration" or "category"."""
    words = [word for word in cells.words if not _GAP.fullmatch(word)]
    if cells.is_categorical:  # as declared, unless text was cast wholesale with measurements in it
        is_measured = len(words) > 50 and "." in "".join(words) and not strays(cells, _number)
        return "number" if is_measured else "category"
    if words and not strays(cells, _boolean):
        return "boolean"
    if not words or any(map(_PADDED_CODE.fullmatch, words)):
        return "category"
    kind, alike = _likeliest_kind(cells, words)
    order = date_order(name, cells) if kind == "date" else ""
    odd = strays(cells, parser(kind, order))
    if not odd:
        return kind
    if len(words) <= _FEW_LEVELS:
        return "category"
    if len(odd) <= _MOST_STRAYS and not re.search(r"\d", "".join(odd)):
        return kind
    # Where every level is common, little is lost by not knowing their order.
    if _share(cells, alike) < _NEARLY_ALL or len(words) <= min(len(cells.values) / 20, 50):
        return "category"
    remedy = {
        "number": "read_csv has decimal=, thousands= and na_values=",
        "date": "pandas.to_datetime takes a format=",
        "duration": "pandas.to_timedelta reads hours:minutes:seconds",
    }[kind]
    raise ValueError(
        f"Column {name!r} looks like {kind}s, but holds text such as "
        f"{', '.join(map(repr, odd[:3]))}. Convert it ({remedy}), or pass "
        f"column_kinds={{{name!r}: 'category'}} if these are labels."
    )
