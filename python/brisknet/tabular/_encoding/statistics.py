"""Features that sum up the training targets of the rows that share a level or some words."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from brisknet._base._types import Array
from brisknet.tabular._encoding.category import category_of
from brisknet.tabular._encoding.column import Column, Features
from brisknet.tabular._encoding.quantity import snap
from brisknet.tabular._encoding.text import Text
from brisknet.tabular._reading.table import Name

KEY_BASE = 2**24  # above any level's code


def combine(codes: list[Array]) -> Array:
    """Return a key for each row's level, or pair of levels. It is negative if one is unknown."""
    if len(codes) == 1:
        return codes[0].astype(np.int64)
    first, second = codes
    return np.where(second < 0, -1, first.astype(np.int64) * KEY_BASE + second)


@dataclass
class Statistic:
    """A table of features. The fields go into the model file.

    Attributes:
        names: One column, or two whose levels are combined.
        keys: The rising results of `combine` that training had. For a text, None.
        values: (keys, features), or for a text the weights of its n-grams as (terms, features).
    """

    names: list[Name]
    keys: Array | None
    values: Array

    def check(self, columns: Mapping[Name, Column]) -> None:
        """Refuse a table from a file that does not go with the columns."""
        own = [columns[name] for name in self.names]
        if self.keys is None:
            rows = len(own[0].terms) if len(own) == 1 and isinstance(own[0], Text) else -1
        else:
            are_levels = len(own) in (1, 2) and all(category_of(column) for column in own)
            rise = self.keys.dtype == np.int64 and (np.diff(self.keys, prepend=-1) > 0).all()
            rows = len(self.keys) if are_levels and rise and self.keys.ndim == 1 else -1
        if self.values.ndim != 2 or not 0 < rows == len(self.values):
            raise ValueError("a target statistic does not fit its columns.")

    def encode(self, into: Features) -> None:
        """Append the features, once the columns have appended theirs."""
        if self.keys is None:
            vectors, positions = into.texts[self.names[0]]
            values = snap(vectors @ self.values)[positions]
        else:
            keys = combine([into.levels[name] for name in self.names])
            places = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
            values = np.where((self.keys[places] == keys)[:, None], self.values[places], 0)
        into.flags.extend(values.T)
