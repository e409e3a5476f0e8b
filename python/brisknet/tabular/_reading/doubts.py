"""Columns that can be read in more than one way, gathered into one error."""

import contextlib
from collections.abc import Iterator, Sequence

from brisknet.tabular._reading.table import Name


class AmbiguityError(Exception):
    """Text whose meaning only the user knows.

    Attributes:
        readings: Each value of `column_kinds` that settles it, and what that value means.
    """

    def __init__(self, examples: Sequence[str], problem: str, readings: dict[str, str]) -> None:
        super().__init__(f"holds text such as {', '.join(map(repr, examples[:3]))}, {problem}.")
        self.readings = readings


class Doubts:
    """Collects the ambiguous columns of one fit, so that a user can mend all at once."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._example: dict[Name, str] = {}

    @contextlib.contextmanager
    def about_column(self, name: Name) -> Iterator[None]:
        try:
            yield
        except AmbiguityError as doubt:
            choices = ", or ".join(f"{kind!r} {effect}" for kind, effect in doubt.readings.items())
            self._lines.append(f"Column {name!r} {doubt} Its kind can be {choices}.")
            self._example[name] = next(iter(doubt.readings))

    @contextlib.contextmanager
    def about_target(self, name: str) -> Iterator[None]:
        try:
            yield
        except AmbiguityError as doubt:
            self._lines.append(f"{name} {doubt} Convert it to numbers of one unit.")

    def raise_any(self) -> None:
        if self._example:
            self._lines.append(
                f"Convert each such column, or choose its kind: column_kinds={self._example}"
            )
        if self._lines:
            raise ValueError("\n".join(self._lines))
