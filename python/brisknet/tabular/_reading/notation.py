"""How a column writes its values as text, and the words that mean the same in any column."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from brisknet._base._types import Array
from brisknet.tabular._reading.cells import Cells

_GAPS = {"", ".", "?", "na", "n/a", "n.a.", "<na>", "nan", "nat", "none", "null", "#n/a", "#na"}
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y"), 1.0) | dict.fromkeys(
    ("false", "f", "no", "n"), 0.0
)


def is_gap(word: str) -> bool:
    """Whether files write this for a missing value. Spreadsheets also write errors: #DIV/0!."""
    is_error = word.startswith("#") and word.endswith(("!", "?"))
    return is_error or word.casefold().strip("-\N{EN DASH}\N{EM DASH}") in _GAPS


def has_digits(word: str) -> bool:
    return any(map(str.isdigit, word))


def plain_number(word: str) -> float | None:
    """Read a number as programs write it."""
    try:
        return float(word) if word.isascii() and "_" not in word and not is_gap(word) else None
    except ValueError:
        return None


def truth(word: str) -> float | None:
    """Return 1 for any spelling of yes, and 0 for any of no."""
    value = _TRUTHS.get(word.casefold(), plain_number(word))
    return value if value in (0, 1) else None


@dataclass(frozen=True)
class Notation:
    """What training found out about a column's text. The fields go into the model file."""

    kind: ClassVar[str]

    @classmethod
    def resembles(cls, word: str) -> bool:
        """Whether some notation of this kind can read the word."""
        return cls().parse(word) is not None

    @classmethod
    def learn(cls, cells: Cells, pattern: str | None = None) -> Self:
        """Return the notation of these cells, or raise `AmbiguityError`.

        Args:
            pattern: The user's entry in `column_kinds`, if any.
        """
        return cls()

    def parse(self, word: str) -> float | None:
        """Return the word's value, or None if it has none in this notation."""
        raise NotImplementedError

    def qualifier(self, word: str) -> str:
        """Return what a readable word says beyond its value, such as the "<" of a limit."""
        return ""

    def is_gap(self, word: str) -> bool:
        return is_gap(word)

    def read(self, cells: Cells) -> tuple[Array, list[str]]:
        """Return each row's value or NaN, and the words that are neither values nor gaps."""
        if cells.form != "text":
            return cells.values, []
        values = cells.look_up(
            (np.nan if v is None else v for v in map(self.parse, cells.words)), np.nan
        )
        return values, self._strays(cells, values)

    def _strays(self, cells: Cells, values: Array) -> list[str]:
        unread = np.unique(cells.values[np.isnan(values) & ~cells.missing])
        return [cells.words[index] for index in unread if not self.is_gap(cells.words[index])]

    def describe(self) -> list[str]:
        """Return phrases for the report."""
        return []


@dataclass(frozen=True)
class BooleanNotation(Notation):
    kind = "boolean"

    def parse(self, word: str) -> float | None:
        return truth(word)
