"""Reads one written date or time of day, with `strptime`."""

import contextlib
import datetime
import functools
import itertools
import string
from collections.abc import Iterable

from babel.dates import get_day_names, get_month_names

# Formats for a date's fields, once single spaces part them and a month's name has become "M 3".
# So no format depends on the separators, or on the language of the process.
_DAYS = ("%Y %m %d", "%d M %m %Y", "M %m %d %Y", "%Y M %m %d", "%d M %m %y", "M %m %d %y")
_MONTHS = ("%Y %m", "%m %Y", "M %m %Y", "%Y M %m", "M %m %y", "%y M %m")
NO_YEAR = 2000  # stands in for a year that is not written, and has a 29 February
_WITHOUT_YEAR = ("%Y %d M %m", "%Y M %m %d")
_BY_ORDER = {
    "ymd": ("%y %m %d",),
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "dm": (),
    "": (),
}
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%H:%M%z", "%H:%M:%S%z", "%H:%M:%S.%f%z")

_LANGUAGES = ("en", "de", "es", "fr", "it", "nl", "pt")
_FILLERS = {"st", "nd", "rd", "th", "of", "de", "at", "t", "年", "月", "日"}
_QUARTERS = {"1": "1", "2": "4", "3": "7", "4": "10"}
_LIKELY_YEARS = range(1800, 2200)  # without a day, other numbers are more likely codes


@functools.cache
def _names() -> dict[str, str]:
    """Return what stands in a date's fields for each word that a date may hold."""
    names = dict.fromkeys(_FILLERS, "") | {"sept": "M 9", "mär": "M 3", "m": "M", "q": "Q"}
    for width in ("wide", "abbreviated"):
        names |= {day.casefold(): "" for day in get_day_names(width, locale="en").values()}
        for language in _LANGUAGES:
            months = get_month_names(width, locale=language).items()
            names |= {name.casefold().rstrip("."): f"M {number}" for number, name in months}
    return names


def _fields(text: str) -> list[str] | None:
    """Return a date's numbers and month, or None if it holds anything else."""
    fields: list[str] = []
    needs_full_year = False
    runs = itertools.groupby(text.casefold(), lambda letter: (letter.isdigit(), letter.isalpha()))
    for (is_number, is_word), letters in runs:
        run = "".join(letters)
        if is_number:
            fields.append(run)
        elif is_word and run in _names():
            fields += _names()[run].split()
            needs_full_year |= run == "m"  # "2021M3" is a month, but "M10-25" is a bolt
        elif run.strip("-/_., '"):
            return None
    if needs_full_year and 4 not in map(len, fields):
        return None
    if "Q" in fields[:-1]:
        at = fields.index("Q")
        fields[at : at + 2] = "M", _QUARTERS.get(fields[at + 1], "")
    return fields


def _is_list_or_version(text: str) -> bool:
    """Tell "1.2.3", "3,4,21" and "2021.5" from "1.2.30", "3/4/21" and "05.2021"."""
    if any(letter.isalpha() or letter in "-/" for letter in text):
        return False
    sizes = [len(part) for part in text.replace(".", " ").replace("_", " ").split()]
    is_day = len(sizes) == 3 and (4 in sizes or ("." in text and sizes[2] == 2))
    return "," in text or not (is_day or (sizes == [2, 4] and "." in text))


def _first_match(text: str, formats: Iterable[str]) -> tuple[datetime.datetime, str] | None:
    for form in formats:
        # A try is slow, so formats with other fields are passed over.
        if all(form.count(mark) == text.count(mark) for mark in (" ", "M ")):
            with contextlib.suppress(ValueError):
                return datetime.datetime.strptime(text, form), form
    return None


@functools.lru_cache(2**16)
def _day(text: str, order: str, first_year: int) -> datetime.date | None:
    if _is_list_or_version(text) or not (fields := _fields(text)):
        return None
    formats = (*_BY_ORDER[order], *_DAYS, *_MONTHS)
    if order == "dm" and (match := _first_match(f"{NO_YEAR} {' '.join(fields)}", _WITHOUT_YEAR)):
        return match[0].date()
    if list(map(len, text.split("/"))) == [2, 2]:  # as on a bank card
        formats = ("%m %y",)
    if not (match := _first_match(" ".join(fields), formats)):
        return None
    day, form = match
    if "%y" in form:
        with contextlib.suppress(ValueError):  # 29 February 1900 never was
            day = day.replace(year=first_year + (day.year - first_year) % 100)
    return day.date() if "%d" in form or day.year in _LIKELY_YEARS else None


@functools.lru_cache(2**16)
def clock(text: str) -> datetime.time | None:
    """Read a time of day, such as "6:30 PM" or "18:30:05 +01:00"."""
    text = text.partition("(")[0]  # JavaScript ends with the zone's name in brackets
    text = text.upper().replace(" ", "").replace("A.M.", "AM").replace("P.M.", "PM")
    for name in ("UTC", "GMT"):
        text = text.replace(f"{name}+", "+").replace(f"{name}-", "-").replace(name, "Z")
    half = next((half for half in ("AM", "PM") if half in text), "")  # %p needs an English locale
    if text.endswith("T"):  # such as CET. These names are not unique, so only the clock counts.
        text = text.rstrip(string.ascii_uppercase) + half
    with contextlib.suppress(ValueError):
        if not half:
            return datetime.time.fromisoformat(text)
    formats = [form.replace("%H", "%I") for form in _CLOCKS] if half else _CLOCKS
    if not (match := _first_match(text.replace(half, ""), formats)):
        return None
    return match[0].timetz().replace(hour=match[0].hour + 12 * (half == "PM"))


def moment(word: str, order: str, first_year: int) -> datetime.datetime | None:
    """Read a date, with or without a time of day.

    Args:
        order: "ymd", "dmy" or "mdy". With "", only dates that need no order are read, and with
            "dm", also days without a year, such as "23-Oct".
        first_year: The first of the hundred years in which a year of two digits lies.
    """
    with contextlib.suppress(ValueError):
        if not word.isdigit():
            return datetime.datetime.fromisoformat(word)
    before, colon, after = word.partition(":")
    if before[-5:-4] == "/" and before[-4:].isdigit():  # web servers put a colon after the year
        before, colon, after = word.replace(":", " ", 1).partition(":")
    date = before.rstrip(string.digits) if colon else word
    time_of_day = f"{before[len(date) :]}:{after}"
    if after[-5:-4] == " " and after[-4:].isdigit():  # C's ctime puts the year last
        date, time_of_day = date + after[-4:], time_of_day[:-4]
    if (day := _day(date.rstrip(" ,T"), order, first_year)) is None:
        return None
    time = clock(time_of_day) if colon else datetime.time()
    return None if time is None else datetime.datetime.combine(day, time)
