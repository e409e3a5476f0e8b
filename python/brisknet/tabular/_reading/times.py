"""The notations of dates and durations, and the clock by which a column tells the time."""

import datetime
import itertools
import re
import zoneinfo
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from brisknet._base._types import Array
from brisknet.tabular._reading import moments
from brisknet.tabular._reading.cells import Cells, clock_seconds, since_midnight, utc_offset
from brisknet.tabular._reading.doubts import AmbiguityError
from brisknet.tabular._reading.notation import Notation

Order = Literal["", "ymd", "dmy", "mdy", "dm"]
PATTERNS: dict[str, Order] = {
    "day/month/year": "dmy",
    "month/day/year": "mdy",
    "year/month/day": "ymd",
    "day/month": "dm",
}

DAY = 86400.0
_YEAR = 365.2425 * DAY
_UNITS = {
    **dict.fromkeys(("y", "yr", "yrs", "year", "years"), _YEAR),
    **dict.fromkeys(("mo", "mos", "month", "months"), _YEAR / 12),
    **dict.fromkeys(("w", "wk", "wks", "week", "weeks"), 7 * DAY),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
}
_STOPWATCH = re.compile(r"(\d{1,9}):([0-5]\d(?:\.\d+)?)")
_LATEST_HOUR = 29
_MONTH_SPAN = 27  # days
_ZONE_STEP = 900  # seconds; zones change their offsets only at such quarters of an hour


@dataclass(frozen=True)
class DateNotation(Notation):
    """How a column writes dates. Their value is the time on the clock of training.

    A moment without a zone is taken to be on that clock. One with a zone is converted to it, unless
    training knew no zone: then its own clock counts.

    Attributes:
        order: Of the day, month and year, where they are bare numbers; "" if training had none.
            "dm" is for days without a year.
        first_year: The first of the hundred years in which a year of two digits lies.
        zone: The name of the training dates' time zone, if they had one.
        utc_offsets: Otherwise their offsets from UTC in seconds, commonest first. There may be
            several, as for summer and winter.
    """

    kind = "date"

    order: Order = ""
    first_year: int = 1969
    zone: str = ""
    utc_offsets: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.zone and not _is_known_zone(self.zone):
            raise ValueError(
                f"the time zone {self.zone!r} is unknown here. Try: pip install tzdata"
            )
        if not 1 <= self.first_year <= datetime.MAXYEAR - 100:
            raise ValueError(f"no century begins in {self.first_year}.")

    @classmethod
    def resembles(cls, word: str) -> bool:
        return any(cls(order).parse(word) is not None for order in PATTERNS.values())

    @classmethod
    def learn(cls, cells: Cells, pattern: str | None = None) -> Self:
        notation = cls(PATTERNS.get(pattern or "") or _find_order(cells))
        notation = replace(notation, first_year=notation._find_century(cells))
        if _is_known_zone(cells.zone):
            return replace(notation, zone=cells.zone)
        offsets = notation._clocks_and_offsets(cells)[1]
        distinct, counts = np.unique(offsets[~np.isnan(offsets)], return_counts=True)
        return replace(notation, utc_offsets=distinct[np.argsort(-counts, kind="stable")].tolist())

    @property
    def keeps_clocks(self) -> bool:
        """Whether `read` gives every moment as its own clock shows it."""
        return not (self.zone or self.utc_offsets or self.order == "dm")

    def _moment(self, word: str) -> datetime.datetime | None:
        return moments.moment(word, self.order, self.first_year)

    def parse(self, word: str) -> float | None:
        return None if (moment := self._moment(word)) is None else clock_seconds(moment)

    def _find_century(self, cells: Cells) -> int:
        """Keep the column's years together, and let the earliest of them be no future one."""
        years = sorted({m.year % 100 for m in map(self._moment, cells.words) if m is not None})
        if not years:
            return self.first_year
        gaps = np.diff(years, prepend=years[-1] - 100)
        this_year = datetime.date.today().year
        earliest = this_year - (this_year - years[gaps.argmax()]) % 100
        return int(earliest - gaps.max() // 2)

    def _clocks_and_offsets(self, cells: Cells) -> tuple[Array, Array]:
        if cells.form != "text":
            no_offsets = np.full(len(cells.values), np.nan)
            return cells.values, no_offsets if cells.utc_offsets is None else cells.utc_offsets
        found = list(map(self._moment, cells.words))
        clocks, offsets = (
            cells.look_up((np.nan if m is None else measure(m) for m in found), np.nan)
            for measure in (clock_seconds, utc_offset)
        )
        return clocks, offsets

    def read(self, cells: Cells) -> tuple[Array, list[str]]:
        clocks, offsets = self._clocks_and_offsets(cells)
        is_foreign = ~np.isnan(offsets) & ~np.isin(offsets, self.utc_offsets)
        if self.utc_offsets or (self.zone and self.zone != cells.zone):
            utc, clocks = (clocks - offsets)[is_foreign], clocks.copy()
            clocks[is_foreign] = utc + self._offsets_at(utc)
        if self.order == "dm":
            clocks = _without_year(clocks)
        return clocks, self._strays(cells, clocks) if cells.form == "text" else []

    def _offsets_at(self, utc: Array) -> Array:
        if not self.zone:
            return np.full(len(utc), self.utc_offsets[0])
        zone = zoneinfo.ZoneInfo(self.zone)
        steps, positions = np.unique(utc // _ZONE_STEP * _ZONE_STEP, return_inverse=True)
        epoch = datetime.datetime.fromtimestamp(0, datetime.UTC)
        local = ((epoch + datetime.timedelta(seconds=step)).astimezone(zone) for step in steps)
        return np.fromiter(map(utc_offset, local), float)[positions]

    def describe(self) -> list[str]:
        zones = [datetime.timezone(datetime.timedelta(seconds=s)) for s in self.utc_offsets[:3]]
        clock = self.zone or " or ".join(map(str, zones))
        orders = [pattern for pattern, order in PATTERNS.items() if order == self.order]
        return orders + [f"in {clock}"] * bool(clock)


def _without_year(clocks: Array) -> Array:
    """Move moments into the year that stands in where a column has none."""
    months = np.nan_to_num(clocks).astype("M8[s]").astype("M8[M]")
    moved = np.datetime64(f"{moments.NO_YEAR}-01") + (months.astype(np.int64) % 12).astype("m8[M]")
    return np.asarray(clocks + (moved.astype("M8[s]") - months) / np.timedelta64(1, "s"))


def _is_known_zone(name: str) -> bool:
    try:
        return bool(name and zoneinfo.ZoneInfo(name))
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        return False


def _lack_years(words: Sequence[str]) -> bool:
    """Whether the 23 in "23-Oct" or "Oct 23" is a day: then the column's numbers fill a month."""
    days, are_years = [], True
    for word in words:
        with_year, without = (DateNotation(order)._moment(word) for order in ("", "dm"))
        if without is None:
            continue
        if without == with_year:  # so its year is beyond doubt
            return False
        days.append(without.day)
        are_years &= with_year is not None
    return 2 * len(days) > len(words) and (not are_years or max(days) - min(days) >= _MONTH_SPAN)


def _find_order(cells: Cells) -> Order:
    """Return the order of day, month and year that reads the most words."""
    if _lack_years(cells.words):
        return "dm"
    words = [word for word in cells.words if DateNotation().parse(word) is None]
    readings = {
        order: {w: value for w in words if (value := DateNotation(order).parse(w)) is not None}
        for order in PATTERNS.values()
    }
    if not (most := max(map(len, readings.values()))):
        return ""
    spans = {o: np.ptp([*found.values()]) for o, found in readings.items() if len(found) == most}
    # "14/03/21" could be in 2014. That is rare, and taken seriously only if it brings dates closer.
    if len(spans) > 1 and spans.get("ymd", 0) > min(spans.values()):
        del spans["ymd"]
    best, *rivals = spans
    if not rivals:
        return best
    raise AmbiguityError(
        list(readings[best]),
        "which could have the day or the month first"
        if "mdy" in spans
        else "which could have the year first or last",
        {pattern: "for that order" for pattern, order in PATTERNS.items() if order in spans}
        | {"category": "for labels"},
    )


def _runs(word: str) -> list[str]:
    return [
        "".join(run).strip(" ,") for _, run in itertools.groupby(word.casefold(), str.isdecimal)
    ]


def _sum_of_units(word: str) -> float | None:
    """Read "2h 50m", "1 day, 3 hours" or "PT2H50M"."""
    runs = _runs(word.removeprefix("PT"))
    amounts, units = runs[::2], runs[1::2]
    if len(amounts) != len(units) or not set(units) <= _UNITS.keys():
        return None
    return sum(float(amount) * _UNITS[unit] for amount, unit in zip(amounts, units, strict=True))


@dataclass(frozen=True)
class DurationNotation(Notation):
    """Times of day, and durations as Python, pandas and spreadsheets write them.

    Attributes:
        in_minutes: Whether "12:30" is minutes and seconds, not hours and minutes.
    """

    kind = "duration"

    in_minutes: bool = False

    @classmethod
    def resembles(cls, word: str) -> bool:
        # "90 min" alone is a number with a unit.
        return bool(_STOPWATCH.fullmatch(word)) or (
            len(_runs(word)) > 2 and super().resembles(word)
        )

    @classmethod
    def learn(cls, cells: Cells, pattern: str | None = None) -> Self:
        # No clock shows "59:30" or "3:19.5", but timetables run a little past midnight.
        pairs = filter(None, map(_STOPWATCH.fullmatch, cells.words))
        return cls(any(int(pair[1]) > _LATEST_HOUR or "." in pair[2] for pair in pairs))

    def describe(self) -> list[str]:
        return ["minutes:seconds"] * self.in_minutes

    def parse(self, word: str) -> float | None:
        if ":" not in word:
            return _sum_of_units(word)
        if self.in_minutes and (pair := _STOPWATCH.fullmatch(word)):
            return 60 * float(pair[1]) + float(pair[2])
        days, _, clock = word.replace("days", "day").rpartition(" day")
        hours, _, rest = clock.lstrip(", +").partition(":")
        if not (hours.isdecimal() and (days or "0").removeprefix("-").isdecimal()):
            return None
        more_days, hour = divmod(int(hours), 24)
        time = moments.clock(f"{hour}:{rest}")
        if time is None:
            return None
        return (float(days or 0) + more_days) * DAY + since_midnight(time)
