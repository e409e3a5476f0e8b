"""The scale on which a regressor's networks learn a target, and the values that it sets aside."""

from dataclasses import dataclass, field, replace

import numpy as np

from brisknet._base._types import Array
from brisknet.tabular._encoding.quantity import snap

_LEAST_ROWS = 20  # from fewer, the shape of a distribution cannot be told
_SKEWED = 1.0
_WIDE_RATIO = (
    8  # of the 95th to the 5th percentile; within it, errors are near enough in proportion
)
_MOST_ZEROS = 0.2  # a logarithm cannot spread out a larger share of equal values
_SHIFTS = (0, 0.01, 0.03, 0.1, 0.3, 1)  # in medians
LARGEST_EXPONENT = 700  # e to this is still finite
_ROWS_A_BAND, _MOST_BANDS = 250, 10
_WILD_GAP = 5  # in ranges of the other values
_MOST_WILD = 2  # rows at either end, or a thousandth of all; more make a pattern to be learned


def find_wild(values: Array) -> Array:
    """Mark the few values that lie far beyond all the others, as a row of totals does."""
    is_wild = np.zeros(len(values), bool)
    if len(values) < _LEAST_ROWS:
        return is_wild
    most = max(_MOST_WILD, len(values) // 1000)
    values = values / _largest(values)
    for signed in (values, -values):
        ordered = np.sort(signed)
        edges, gaps = ordered[-most - 1 : -1], np.diff(ordered[-most - 1 :])
        ranges = edges - ordered[most]
        if len(cuts := edges[(gaps > _WILD_GAP * ranges) & (ranges > 0)]):
            is_wild |= signed > cuts[0]
    return is_wild


def _largest(values: Array) -> float:
    """Return a divisor that keeps sums of powers from overflowing."""
    return float(max(np.abs(values).max(), np.finfo(float).tiny))


def _skewness(values: Array) -> float:
    centred = values / _largest(values)
    centred -= centred.mean()
    return float(np.mean(centred**3) / max(np.mean(centred**2) ** 1.5, 1e-300))


def _find_shift(values: Array) -> float | None:
    """Return the c for which log(y + c) is the most symmetric, or None if y needs no logarithm."""
    if len(values) < _LEAST_ROWS or values.min() < 0 or np.mean(values == 0) > _MOST_ZEROS:
        return None
    low, high = np.quantile(values, [0.05, 0.95])
    if high / _WIDE_RATIO < low or _skewness(values) < _SKEWED:
        return None
    shifts = (share * float(np.median(values)) for share in _SHIFTS)
    left = {c: abs(_skewness(np.log(values + c))) for c in shifts if c or values.min()}
    best = min(left, key=left.__getitem__)
    return best if left[best] < _SKEWED else None


@dataclass(frozen=True)
class TargetScale:
    """The networks learn z = (y - mean) / deviation, with log(y + shift) for a skewed y.

    Attributes:
        shift: None without a logarithm.
        is_never_negative: Whether predictions and bounds are held at zero or above.
        bands, corrections: Rising values of z, and what must be added to each so that it maps to
            the mean of y, which lies above the exponential of the mean logarithm.
    """

    mean: float
    deviation: float
    shift: float | None = None
    is_never_negative: bool = False
    bands: list[float] = field(default_factory=list)
    corrections: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.deviation < 0 or (self.shift or 0) < 0:
            raise ValueError("a target's deviation and shift cannot be negative.")
        if len(self.bands) != len(self.corrections) or self.bands != sorted(self.bands):
            raise ValueError("a target's bands must rise, and have a correction each.")

    @classmethod
    def learn(cls, values: Array) -> "TargetScale":
        shift = _find_shift(values)
        learned = values if shift is None else np.log(values + shift)
        unit = _largest(learned)
        mean, deviation = unit * np.mean(learned / unit), unit * np.std(learned / unit)
        return cls(float(mean), float(deviation), shift, bool(values.min() >= 0))

    @classmethod
    def proportional(cls, values: Array) -> "TargetScale":
        """Return the scale for networks that end in an exponential: z = y / the mean of y."""
        unit = _largest(values)
        return cls(0.0, unit * float(np.mean(values / unit)), None, True)

    def apply(self, values: Array) -> Array:
        if self.shift is not None:
            # Validation rows may lie below anything that training saw, and so have no logarithm.
            lowest = np.exp(max(self.mean - 10 * self.deviation, -LARGEST_EXPONENT))
            values = np.log(np.maximum(values + self.shift, lowest))
        return snap((values - self.mean) / (self.deviation or 1))

    def invert(self, z: Array) -> Array:
        """Return the y that belongs to z. This keeps the order, so it suits quantiles."""
        values = z * self.deviation + self.mean
        if self.shift is not None:
            values = np.exp(np.minimum(values, LARGEST_EXPONENT)) - self.shift
        return np.maximum(values, 0) if self.is_never_negative else values

    def expected(self, z: Array) -> Array:
        """Return the mean of y, given the mean of z."""
        return self.invert(z + np.interp(z, self.bands, self.corrections) if self.bands else z)

    def corrected(self, predicted: Array, z: Array, weights: Array) -> "TargetScale":
        """Learn the corrections from held-out rows: Duan's smearing estimate, band by band."""
        if self.shift is None:
            return self
        ratios = np.exp((z - predicted) * self.deviation)
        count = np.clip(len(z) // _ROWS_A_BAND, 1, _MOST_BANDS)
        bands = np.array_split(predicted.argsort(kind="stable"), count)
        factors = [np.average(ratios[rows], weights=weights[rows]) for rows in bands]
        return replace(
            self,
            bands=[float(np.median(predicted[rows])) for rows in bands],
            corrections=(np.log(factors) / self.deviation).tolist(),
        )

    def describe(self) -> list[str]:
        """Return phrases for the report."""
        is_logarithmic = self.shift is not None
        return ["on a log scale"] * is_logarithmic + ["never negative"] * self.is_never_negative
