"""A column of numbers, booleans, dates or durations."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from brisknet._base._types import Array
from brisknet.tabular._encoding.column import LEAST_COUNT, Column, Features
from brisknet.tabular._encoding.quantity import Quantity
from brisknet.tabular._reading.cells import Cells
from brisknet.tabular._reading.inference import MOST_WORDS
from brisknet.tabular._reading.notation import BooleanNotation, Notation, has_digits
from brisknet.tabular._reading.table import Name
from brisknet.tabular._reading.times import DAY

YEAR = 365.2425  # days
_TIMES = {"date", "duration"}  # which no bare number can stand for, since it has no unit


@dataclass
class Measure(Column):
    """A column whose values have an order.

    Attributes:
        quantities: For a date, one for each of its parts; otherwise one.
        words: Text that stood in place of a value in training, in lower case.
        marks: What has a flag of its own: the commoner words, limits such as "<", and rare units.
    """

    notation: Notation
    quantities: list[Quantity]
    words: list[str]
    marks: list[str]

    @property
    def kind(self) -> str:
        return self.notation.kind

    @classmethod
    def learn(cls, name: Name, cells: Cells, notation: Notation) -> Column:
        """Learn from the training rows. A column that tells nothing comes back as ignored."""
        column = cls(name, 0, "", notation, [], [], [])
        values, strays = column._read(cells)
        column.missing = int(np.isnan(values).sum())
        if column.missing == len(values):
            if strays:  # only under a kind that the user gave
                raise ValueError(
                    f"column_kinds makes column {name!r} a {notation.kind}, but none of its text, "
                    f"such as {strays[0]!r}, is one. Convert it, or make it a 'category'."
                )
            return Column(name, column.missing, "empty")
        column.words = sorted({word.casefold() for word in strays})
        column.marks = column._choose_marks(cells)
        if not (column.missing or column.marks) and values.min() == values.max():
            return Column(name, 0, "constant")
        column.quantities = list(map(Quantity.measure, column.parts(values)))
        for part in column.quantities[1:]:
            part.has_gaps = False  # the first part's flag tells of them
        column.note = column._describe(cells)
        return column

    def tolerate(self, cells: Cells) -> None:
        """Take the words in these rows, which were not learned from, for missing values."""
        self.words = sorted({*self.words, *map(str.casefold, self.notation.read(cells)[1])})

    def _marks_of(self, cells: Cells) -> list[str]:
        """Return each distinct text's mark, or ""."""
        words = set(self.words)
        return [
            word.casefold() if word.casefold() in words else self.notation.qualifier(word)
            for word in cells.words
        ]

    def _choose_marks(self, cells: Cells) -> list[str]:
        if cells.form != "text":
            return []
        rows: Counter[str] = Counter()
        for mark, count in zip(self._marks_of(cells), cells.word_counts(), strict=True):
            rows[mark] += count
        del rows[""]
        # A word that accounts for all the gaps is known by their flag.
        return [
            mark
            for mark, count in rows.most_common(MOST_WORDS)
            if count >= LEAST_COUNT and not (mark in self.words and count == self.missing)
        ]

    def _describe(self, cells: Cells) -> str:
        notes = ["from text"] * (cells.form == "text") + self.notation.describe()
        gaps = [word for word in self.words if word not in self.marks]
        for texts, role in ((self.marks, "kept apart"), (gaps, "as missing")):
            if texts:
                notes.append(
                    f"{', '.join(map(repr, texts[:3]))}{', ...' * (len(texts) > 3)} {role}"
                )
        return "; ".join(notes)

    def encode(self, cells: Cells, into: Features) -> None:
        for quantity, part in zip(self.quantities, self.parts(self.values(cells)), strict=True):
            quantity.encode(part, into)
        if self.marks:
            marks = np.full(len(cells.values), "")
            marks = cells.look_up(self._marks_of(cells), "") if cells.form == "text" else marks
            into.flags.extend(marks == mark for mark in self.marks)

    def parts(self, values: Any) -> list[Array]:
        """Return the values, and for dates their time of day, weekday and day of the year."""
        if self.kind != "date":
            return [values]
        days, time_of_day = np.divmod(values, DAY)
        return [values, time_of_day, (days + 3) % 7, np.floor(days % YEAR)]

    def values(self, cells: Cells) -> Array:
        """Return the values, however they are written, with NaN for gaps and words."""
        values, strays = self._read(cells)
        if strays and self.quantities[0].knots == [0, 1]:  # which may come as no and yes
            truths, others = BooleanNotation().read(cells)
            values, strays = (values, strays) if others else (truths, [])
        # Where training met words, another one is no sign that the column has changed.
        sorts = set(map(has_digits, self.words))
        if odd := [word for word in strays if has_digits(word) not in sorts]:
            raise self._changed_kind(f"text such as {odd[0]!r}")
        return values

    def _read(self, cells: Cells) -> tuple[Array, list[str]]:
        is_other_form = cells.form not in ("text", self.kind) and not cells.missing.all()
        if is_other_form and {cells.form, self.kind} & _TIMES:
            raise self._changed_kind(f"{cells.form}s")
        values, strays = self.notation.read(cells)
        if (infinite := np.isinf(values)).any():
            raise ValueError(
                f"Column {self.name!r} holds an infinite number in row "
                f"{cells.row_number(int(infinite.argmax()))}. Replace it with a finite one, or "
                "with NaN to have it count as missing."
            )
        if self.kind == "boolean" and not np.isin(values[~np.isnan(values)], (0, 1)).all():
            raise self._changed_kind("numbers other than 0 and 1")
        return values, strays
