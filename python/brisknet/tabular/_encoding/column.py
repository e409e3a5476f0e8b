"""What every kind of column has in common."""

from dataclasses import dataclass, field
from typing import Any

from brisknet._base._types import Array
from brisknet.tabular._reading.cells import Cells
from brisknet.tabular._reading.table import Name

LEAST_COUNT = 2  # the rows that a word needs; a word seen once can only be memorised


@dataclass
class Features:
    """The columns of the network's input, in four groups, and what target statistics start from.

    Attributes:
        levels: By column, each row's code.
        texts: By column, the vectors of the distinct texts, and each row's position among them.
    """

    ranks: list[Array] = field(default_factory=list)
    scaled: list[Array] = field(default_factory=list)
    flags: list[Array] = field(default_factory=list)
    codes: list[Array] = field(default_factory=list)
    levels: dict[Name, Array] = field(default_factory=dict)
    texts: dict[Name, tuple[Any, Array]] = field(default_factory=dict)

    @property
    def groups(self) -> tuple[list[Array], ...]:
        """In the order in which the layers take them."""
        return self.ranks, self.scaled, self.flags, self.codes

    def in_order(self) -> list[Array]:
        return [values for group in self.groups for values in group]


@dataclass
class Column:
    """A column that is ignored, and the base of the others. The fields go into the model file.

    Attributes:
        missing: The number of training rows without a value.
        note: Why it is ignored, or what else a user should know of it.
    """

    name: Name
    missing: int
    note: str

    @property
    def kind(self) -> str:
        return "ignore"

    def encode(self, cells: Cells, into: Features) -> None:
        """Append the column's features."""

    def _changed_kind(self, found: str) -> ValueError:
        return ValueError(
            f"Column {self.name!r} is read as a {self.kind}{self._aside()}, but here it holds "
            f"{found}. Convert it, or fit with another kind for it in column_kinds."
        )

    def _aside(self) -> str:
        return f" ({self.note})" if self.note else ""
