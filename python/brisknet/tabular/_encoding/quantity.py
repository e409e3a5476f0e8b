"""Brings a series of numbers to a scale that has no unit."""

from dataclasses import dataclass

import numpy as np

from brisknet._base._types import Array
from brisknet.tabular._encoding.column import Features

_MOST_KNOTS = 129
_TIE_POWER = 0.5
FARTHEST = 1e9  # spreads from the centre, lest a square overflow


def snap(values: Array) -> Array:
    """Round away the last digits, in which one table in two units differs."""
    return np.rint(values * 2.0**20) * 2.0**-20


@dataclass
class Quantity:
    """The statistics of one series.

    Attributes:
        knots: Rising values that are spread evenly over [-1, 1], to give a number's rank. The
            first and the last are the ends of the training range.
    """

    centre: float
    spread: float
    knots: list[float]
    has_gaps: bool

    def __post_init__(self) -> None:
        if not self.knots or self.knots != sorted(set(self.knots)):
            raise ValueError("a column's knots must rise.")
        if len(self.knots) > 2 and self.spread <= 0:
            raise ValueError("a column's spread must be positive.")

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
            z = np.clip((values - self.centre) / self.spread, -FARTHEST, FARTHEST)
        into.ranks.append(snap(ranks))
        into.scaled.append(snap(z / np.hypot(1, z / 3)))  # so an outlier cannot pass 3
