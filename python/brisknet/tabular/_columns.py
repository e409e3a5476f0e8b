"""Decides what each column is, and learns from the training rows how to encode it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from brisknet._base._types import Array
from brisknet.tabular import _text
from brisknet.tabular._frames import Cells

KINDS = ("number", "boolean", "date", "duration", "category", "ignore")

MOST_LEVELS = 4096
_MOST_ONE_HOT = 12
_LEAST_COUNT = 2  # the rows that a level needs; a level seen once can only be memorised
_MOST_KNOTS = 129
_TIE_POWER = 0.5

_ID_NAME = re.compile(
    r"(^|[\W_])((?i:id|idx|index|key|no|nr|row|rownames?|unnamed: 0)$|(?i:id)[\W_])|[a-zP]I[dD]$|^$"
)
_TIME_NAME = re.compile(r"^t$|time|day|week|month|year|hour|minute|second|step|period", re.I)
_TIMES = {"date", "duration"}  # which no bare number can stand for, since it has no unit
_DAY = 86400.0


def snap(values: Array) -> Array:
    """Round away the last digits, in which one table in two units differs."""
    return np.rint(values * 2.0**20) * 2.0**-20


class Features(NamedTuple):
    """A column's share of the network's input, in the order in which the layers take it."""

    ranks: list[Array]
    scaled: list[Array]
    flags: list[Array]
    codes: list[Array]


@dataclass
class Quantity:
    """How one series of numbers is brought to a scale that has no unit.

    Attributes:
        knots: Rising values that are spread evenly over [-1, 1], to give a number's rank.
    """

    centre: float
    spread: float
    knots: list[float]
    has_gaps: bool

    @classmethod
    def measure(cls, values: Array) -> "Quantity":
        present = values[~np.isnan(values)]
        distinct, counts = np.unique(present, return_counts=True)
        low, centre, high = np.quantile(present, [0.25, 0.5, 0.75])
        spread = high - low or distinct[-1] / 2 - distinct[0] / 2
        if len(distinct) > _MOST_KNOTS:
            # True ranks would spend most of the range on a common value, such as zero.
            ends = np.cumsum(counts**_TIE_POWER)
            chosen = ends.searchsorted(np.linspace(ends[0], ends[-1], _MOST_KNOTS))
            distinct = distinct[np.unique(chosen)]
        return cls(float(centre), float(spread), distinct.tolist(), len(present) < len(values))

    def encode(self, values: Array, into: Features) -> None:
        missing = np.isnan(values)
        values = np.where(missing, self.centre, values)
        if self.has_gaps:
            into.flags.append(missing)
        if len(self.knots) < 2:
            return
        ranks = np.interp(values, self.knots, np.linspace(-1, 1, len(self.knots)))
        if len(self.knots) == 2:
            into.flags.append(snap(np.where(missing, 0, ranks)))
            return
        with np.errstate(over="ignore"):
            z = np.clip((values - self.centre) / self.spread, -1e9, 1e9)
        into.ranks.append(snap(ranks))
        into.scaled.append(snap(z / np.hypot(1, z / 3)))  # so an outlier cannot pass 3


@dataclass
class Column:
    """How one column is read. The fields are plain data, as the model file holds them.

    Attributes:
        note: Why it is ignored, or what else a user should know of it.
        gap_words: Text that stood for a missing number or date.
        quantities: For a date, one for each of its parts; for the other kinds of value, one.
        levels, shares: A category's levels, commonest first, and their shares of the rows.
            The level "" is a missing value.
    """

    name: str | int
    kind: str
    missing: int = 0
    note: str = ""
    date_order: str = "ymd"
    gap_words: list[str] = field(default_factory=list)
    quantities: list[Quantity] = field(default_factory=list)
    levels: list[str] = field(default_factory=list)
    shares: list[float] = field(default_factory=list)
    is_numbered: bool = False  # a category that arrived as numbers

    @property
    def is_embedded(self) -> bool:
        return len(self.levels) > _MOST_ONE_HOT

    def encode(self, cells: Cells, into: Features) -> None:
        if self.kind == "category":
            self._encode_levels(cells, into)
            return
        for quantity, values in zip(self.quantities, self._parts(cells), strict=True):
            quantity.encode(values, into)

    def _parts(self, cells: Cells) -> Iterator[Array]:
        values = self.numbers(cells)
        yield values
        if self.kind == "date":
            days, time_of_day = np.divmod(values, _DAY)
            yield from (time_of_day, (days + 3) % 7, np.floor(days % 365.2425))

    def numbers(self, cells: Cells) -> Array:
        """Return the values of a number, boolean, date or duration, however they are written."""
        values = cells.values
        if cells.form == "text":
            parse = _text.parser(self.kind, self.date_order)
            if odd := [word for word in _text.strays(cells, parse) if word not in self.gap_words]:
                raise self._changed_kind(f"text such as {odd[0]!r}")
            parsed = map(parse, cells.words)
            values = cells.look_up((np.nan if v is None else v for v in parsed), np.nan)
        elif (
            cells.form != self.kind and {cells.form, self.kind} & _TIMES and not cells.missing.all()
        ):
            raise self._changed_kind(f"{cells.form}s")
        if (infinite := np.isinf(values)).any():
            row = cells.first_row + infinite.argmax()
            raise ValueError(
                f"Column {self.name!r} holds an infinite number in row {row}. "
                "Replace it with a finite one, or with NaN to have it count as missing."
            )
        if self.kind == "boolean" and not np.isin(values[~np.isnan(values)], (0, 1)).all():
            raise self._changed_kind("numbers other than 0 and 1")
        return values

    def _changed_kind(self, found: str) -> ValueError:
        return ValueError(
            f"Column {self.name!r} is read as a {self.kind}, but here it holds {found}. Convert "
            "it, or fit with another kind for it in column_kinds."
        )

    def _encode_levels(self, cells: Cells, into: Features) -> None:
        text, exact = cells.as_text(), {level: code for code, level in enumerate(self.levels)}
        # Spelling may matter, as in "Aa" and "AA", so it is set aside only for an unknown word.
        # A reader that takes codes for numbers turns "01234" into 1234.
        is_retyped = (cells.form == "number") != self.is_numbered
        gist = _text.value_or_folded if is_retyped else str.casefold
        similar = {gist(level): code for level, code in reversed(exact.items())}
        found = [exact.get(word, similar.get(gist(word), -1)) for word in text.words]
        if found and max(found) < 0:
            self._require_same_form(cells)
        codes = text.look_up(found, exact.get("", -1))
        if self.is_embedded:
            into.codes.append(codes)
        elif len(self.levels) == 2 and sum(self.shares) > 1 - 1e-9:
            into.flags.append(np.array([1, -1, self.shares[0] - self.shares[1]])[codes])
        else:  # an unknown level is the average of the known ones
            for code, share in enumerate(self.shares):
                into.flags.append(np.where(codes < 0, 0, (codes == code) - share))

    def _require_same_form(self, cells: Cells) -> None:
        """Tell levels that are merely new from a column that now holds something else."""
        parse = _text.parser("number", "")
        if cells.form == "text":
            if self.is_numbered and (odd := _text.strays(cells, parse)):
                raise self._changed_kind(f"text such as {odd[0]!r} in place of numbers")
        elif self.is_numbered and cells.form in _TIMES:
            raise self._changed_kind(f"{cells.form}s in place of numbers")
        elif all(parse(level) is None for level in self.levels):
            raise self._changed_kind(f"{cells.form}s in place of text")


def read_column(name: str | int, cells: Cells, kind: str | None, is_alone: bool) -> Column:
    """Learn a column from its training rows. Without a `kind`, work it out."""
    column = Column(name, kind or _guess_kind(name, cells))
    if column.kind == "category":
        _learn_levels(column, cells)
        return column
    if cells.form == "text":
        if column.kind == "date":
            column.date_order = _text.date_order(name, cells)
        odd = _text.strays(cells, _text.parser(column.kind, column.date_order))
        # Text with digits in it is a value in another notation, which must not be lost.
        column.gap_words = [word for word in odd if not re.search(r"\d", word)]
        gaps = f"; {', '.join(map(repr, odd[:3]))} as missing" if odd else ""
        column.note = f"from text{gaps}"
    parts = list(column._parts(cells))
    column.missing = int(np.isnan(parts[0]).sum())
    if column.missing == len(parts[0]):
        if column.gap_words:  # only under a kind that the user gave
            raise ValueError(
                f"column_kinds makes column {name!r} a {column.kind}, but none of its text, such "
                f"as {column.gap_words[0]!r}, is one. Convert it, or make it a 'category'."
            )
        return Column(name, "ignore", column.missing, "empty")
    if not column.missing and parts[0].min() == parts[0].max():
        return Column(name, "ignore", 0, "constant")
    if not (kind or is_alone) and column.kind == "number" and _is_identifier(str(name), parts[0]):
        return Column(name, "ignore", 0, "row identifier")
    column.quantities = list(map(Quantity.measure, parts))
    for part in column.quantities[1:]:
        part.has_gaps = False  # the first part's flag tells of them
    return column


def _guess_kind(name: str | int, cells: Cells) -> str:
    if cells.form == "text":
        return _text.guess_kind(name, cells)
    return "category" if cells.is_categorical else cells.form


def _is_identifier(name: str, values: Array) -> bool:
    """Whether these are distinct whole numbers that are named as a key, or count the rows."""
    values = values[~np.isnan(values)]
    rows = len(values)
    if not (values == np.floor(values)).all() or len(np.unique(values)) < rows:
        return False
    # A training split leaves holes in the count.
    counts_rows = rows >= 50 and 0 <= values.min() <= 20 and values.max() < 2 * rows
    return bool(_ID_NAME.search(name) or (counts_rows and not _TIME_NAME.search(name)))


def _learn_levels(column: Column, cells: Cells) -> None:
    text = cells.as_text()
    words, counts = ["", *text.words], np.bincount(text.values + 1, minlength=len(text.words) + 1)
    commonest = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
    kept = commonest[counts[commonest] >= _LEAST_COUNT]
    rows, column.missing = len(text.values), int(counts[0])
    if counts.max() == rows or not len(kept):
        column.kind = "ignore"
        repeated = "empty" if column.missing == rows else "constant"
        column.note = repeated if counts.max() == rows else "row identifier or free text"
        return
    column.levels = [words[index] for index in kept]
    column.shares = (counts[kept] / rows).tolist()
    column.is_numbered = cells.form == "number"
    own = np.count_nonzero(kept)
    column.note = f"{own:,} levels"
    if own < len(text.words):
        column.note += f", and {len(text.words) - own:,} too rare to learn"
