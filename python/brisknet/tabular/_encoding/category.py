"""A column of labels."""

import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from brisknet._base._types import Array
from brisknet.tabular._encoding.column import LEAST_COUNT, Column, Features
from brisknet.tabular._reading.cells import Cells, spell
from brisknet.tabular._reading.notation import is_gap, plain_number, truth
from brisknet.tabular._reading.table import Name

MOST_LEVELS, _MOST_RARE = 4096, 100_000
_LEAST_EMBEDDED = 10  # rows; a vector learned from fewer would memorise their targets
_MOST_ONE_HOT = 12
_LARGE_BATCH = 20  # filled rows, among which some level should be a known one


def _folded(word: str) -> str:
    return word.casefold().removesuffix(".")


def _value(word: str) -> float | str | None:
    return "" if is_gap(word) else plain_number(word)


def as_float32(word: str) -> str | None:
    """Return a fraction as float32 prints it, since that type's 0.1 is 0.10000000149011612."""
    number = plain_number(word)
    return str(np.float32(number)) if number is not None and 0 < number % 1 < 1 else None


@dataclass
class Category(Column):
    """A column whose values have no order.

    Attributes:
        levels, shares: The levels, commonest first, and their shares of the rows. The level "" is
            a missing value.
        is_numbered: Whether it arrived as numbers.
        rare: Further levels, which the networks know only by their target statistics.
        spellings: Training's other ways to write them, such as " Private", which an exported model
            cannot tidy for itself.
    """

    levels: list[str]
    shares: list[float]
    is_numbered: bool
    rare: list[str]
    spellings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not 0 < len(set(self.levels)) == len(self.levels) == len(self.shares):
            raise ValueError("a category needs distinct levels, and a share for each.")
        if not all(0 < share <= 1 for share in self.shares):
            raise ValueError("a level's share must be between 0 and 1.")

    @property
    def kind(self) -> str:
        return "category"

    @property
    def is_embedded(self) -> bool:
        return len(self.levels) > _MOST_ONE_HOT

    @property
    def category(self) -> "Category":
        return self

    @classmethod
    def learn(cls, name: Name, cells: Cells, originals: Array) -> Column:
        """Learn from the training rows. A column that tells nothing comes back as ignored.

        Args:
            originals: The rows that are no copy of another. Only they make a level common.
        """
        text = cells.as_text()
        words, missing = ["", *text.words], int(text.missing.sum())
        counts = np.bincount(text.values[originals] + 1, minlength=len(words))
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        kept = order[counts[order] >= LEAST_COUNT][:MOST_LEVELS]
        if counts.max() == len(originals):
            return Column(name, missing, "constant" if text.words else "empty")
        if not len(kept):
            return Column(name, missing, "row identifier")
        if are_many := len(kept) > _MOST_ONE_HOT:
            kept = kept[: max(np.count_nonzero(counts >= _LEAST_EMBEDDED), _MOST_ONE_HOT + 1)]
        levels, shares = [words[index] for index in kept], counts[kept] / len(originals)
        column = cls(name, missing, "", levels, shares.tolist(), cells.form == "number", [])
        # A rare spelling of a common level counts towards it.
        codes = np.array(list(map(column.code, words)))
        column.shares = (np.bincount(codes + 1, counts)[1:] / len(originals)).tolist()
        if are_many:
            others = [words[index] for index in order[codes[order] < 0][:_MOST_RARE]]
            column = replace(column, rare=others)
        column.spellings = [word for word in text.spellings if column.code(spell(word)) >= 0]
        own = sum(map(bool, column.levels + column.rare))
        rare = np.count_nonzero(codes[1:] < 0) - sum(map(bool, column.rare))
        column.note = f"{own:,} level{'s' * (own != 1)}"
        if rare:
            column.note += f", and {rare:,} too rare to learn"
        return column

    def encode(self, cells: Cells, into: Features) -> None:
        self.encode_codes(self.codes(cells), into)

    def encode_codes(self, codes: Array, into: Features) -> None:
        if self.is_embedded:
            into.levels[self.name] = codes
            into.codes.append(np.where(codes < len(self.levels), codes, -1))
        elif len(self.levels) == 2 and sum(self.shares) > 1 - 1e-9:
            into.flags.append(np.array([1, -1, self.shares[0] - self.shares[1]])[codes])
        else:  # an unknown level is the average of the known ones
            for code, share in enumerate(self.shares):
                into.flags.append(np.where(codes < 0, 0, (codes == code) - share))

    def codes(self, cells: Cells, checked: bool = True) -> Array:
        """Return each row's position among the levels and then the rare ones, or -1."""
        text = cells.as_text()
        found = list(map(self.code, text.words))
        if checked and found and max(found) < 0:
            self._check_unknown(cells)
        return text.look_up(found, self.code(""))

    @functools.cached_property
    def _indexes(self) -> list[tuple[Callable[[str], object], dict[object, int]]]:
        """Ever looser keys for a word, each with the commonest level that has each key."""
        # Readers differ: one's "01234" is another's 1234, and one's "None" another's gap.
        keys: list[Callable[[str], object]] = [str, _folded, _value]
        if self.is_numbered:
            keys.append(as_float32)
        if {0, 1} <= set(map(truth, self.levels)):  # else "F" may be female, and "N" north
            keys.append(truth)
        rarest_first = list(enumerate(self.levels + self.rare))[::-1]
        return [(key, {key(level): code for code, level in rarest_first}) for key in keys]

    def code(self, word: str) -> int:
        """Spelling may matter, as in "Aa" and "AA", so it is set aside only for an unknown word."""
        for key, codes in self._indexes:
            if (own := key(word)) is not None and own in codes:
                return codes[own]
        return -1

    def _check_unknown(self, cells: Cells) -> None:
        """Tell levels that are merely new from a column that now holds something else."""
        if cells.form == "text":
            if self.is_numbered and (odd := [w for w in cells.words if _value(w) is None]):
                raise self._changed_kind(f"text such as {odd[0]!r} in place of numbers")
        elif self.is_numbered:
            if cells.form in ("date", "duration"):
                raise self._changed_kind(f"{cells.form}s in place of numbers")
        elif any(self.levels) and all(plain_number(level) is None for level in self.levels):
            raise self._changed_kind(f"{cells.form}s in place of text")
        # Where training itself had mostly rare levels, new ones are to be expected.
        known = {
            level: share for level, share in zip(self.levels, self.shares, strict=True) if level
        }
        if np.count_nonzero(~cells.missing) >= _LARGE_BATCH and sum(known.values()) > 0.5:
            warnings.warn(
                f"Column {self.name!r} holds none of the levels that it had in training, such as "
                f"{next(iter(known))!r}, so it adds nothing to these predictions. "
                "Check its spelling.",
                UserWarning,
                stacklevel=2,
            )


def category_of(column: Column) -> Category | None:
    """Return a column as levels, if it has any. Some text has, besides its words."""
    return getattr(column, "category", None)
