"""The mean and spread of columns, measured a block of rows at a time."""

from typing import Any

import numpy as np

from brisknet._base._types import Array

_FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
# In units of the last place: a sum of some hundred terms is off by a few, and seldom by more.
_ROUNDING_DEVIATION, _ROUNDING_RANGE = 4, 32


class _Variance:
    """A weighted mean and variance, merged block by block (Chan et al.)."""

    def __init__(self, columns: int) -> None:
        self.weight = 0.0
        self.mean = np.zeros(columns)
        self.squares = np.zeros(columns)

    def add(self, values: Array, weights: Array) -> None:
        """Take in some rows. `values` is overwritten."""
        weight = weights.sum()
        # einsum rather than a BLAS product, whose bits may depend on its thread count.
        mean = np.einsum("r,rc->c", weights, values) / weight
        values -= mean
        gap, share = mean - self.mean, weight / (self.weight + weight)
        self.squares += np.einsum("r,rc,rc->c", weights, values, values)
        self.squares += gap**2 * self.weight * share
        self.mean += gap * share
        self.weight += weight

    @property
    def deviation(self) -> Array:
        return np.sqrt(self.squares / self.weight)


class Moments:
    """Measures values as they were given, and tells their spread from their rounding."""

    def __init__(self, columns: int, is_weighted: bool) -> None:
        # Values are taken relative to the first row, so a constant has a variance of exactly 0.
        self._origin = np.zeros(columns)
        self._weighted = _Variance(columns)
        self._plain = _Variance(columns) if is_weighted else self._weighted
        self._squared_weights = 0.0
        self._low, self._high = np.zeros(columns), np.zeros(columns)
        self._epsilon = float(np.finfo(np.float64).eps)
        self._fits_float32 = np.ones(columns, bool)
        self._short_values = np.zeros(columns)  # how many end in ten zero bits

    def add(self, block: Array, weights: Array) -> None:
        values = block.astype(np.float64, order="C").reshape(-1, len(self._origin))
        weights = np.repeat(weights, len(values) // len(block))
        if not self._weighted.weight:
            self._origin = values[0].copy()
        self._low = np.minimum(self._low, values.min(axis=0) - self._origin)
        self._high = np.maximum(self._high, values.max(axis=0) - self._origin)
        self._note_precision(block.dtype, values)
        values -= self._origin
        if self._plain is not self._weighted:
            self._plain.add(values.copy(), np.ones(len(values)))
        self._weighted.add(values, weights)
        self._squared_weights += float((weights**2).sum())

    def _note_precision(self, dtype: np.dtype[Any], values: Array) -> None:
        if dtype.kind != "f":
            self._fits_float32[:] = False
        elif dtype.itemsize < 8:
            self._epsilon = max(self._epsilon, float(np.finfo(dtype).eps))
        elif (narrow := self._is_within(_FLOAT32_EPSILON)).any():
            with np.errstate(over="ignore"):
                fits = values[:, narrow].astype(np.float32) == values[:, narrow]
            self._fits_float32[narrow] &= fits.all(axis=0)
            self._short_values[narrow] += (values[:, narrow].view(np.uint64) % 1024 == 0).sum(0)

    def _is_within(self, epsilon: float | Array) -> Array:
        return np.asarray(self._high - self._low <= _ROUNDING_RANGE * epsilon * abs(self._origin))

    @property
    def is_empty(self) -> bool:
        return not self._weighted.weight

    @property
    def mean(self) -> Array:
        return self._origin + self._weighted.mean

    @property
    def is_constant(self) -> Array:
        """Whether each column varies by no more than the rounding of the type that made it."""
        deviation = self._plain.deviation
        # A float64 column may hold float32 results, or sums of them, which leave the last bits 0.
        # So do whole seconds since 1970, but those do not fit float32, and differ by 1 or more.
        is_sum = (self._short_values > self._plain.weight / 2) & (deviation < 0.01)
        epsilon = np.maximum(self._epsilon, _FLOAT32_EPSILON * (self._fits_float32 | is_sum))
        is_rounding = deviation <= _ROUNDING_DEVIATION * epsilon * abs(self._origin)
        return np.asarray(is_rounding & self._is_within(epsilon))

    @property
    def deviation(self) -> Array:
        """The weighted deviation, unless a few heavy rows hide the spread of all the others."""
        weighted, plain = self._weighted.deviation, self._plain.deviation
        effective_rows = self._weighted.weight**2 / max(self._squared_weights, 1e-300)
        if effective_rows > max(self._plain.weight / 10, 2):
            return weighted
        return np.where(weighted < plain / 10, plain, weighted)

    def scale(self, centre: bool, smallest: float) -> list[Array]:
        """Return [mean, deviation], or without `centre`, [0, root mean square]."""
        mean, deviation = self.mean, self.deviation
        if centre:  # the rounding of a huge constant may exceed 1, and must not be passed on
            deviation = np.where(self.is_constant, np.maximum(self._high - self._low, 1), deviation)
        else:
            mean, deviation = np.zeros_like(mean), np.hypot(mean, deviation)
        return [mean, np.where(deviation < smallest, 1.0, deviation)]

    def first_lost_column(self, steps: float) -> int | None:
        """Find a column that varies, but whose deviation is under so many steps of float32."""
        with np.errstate(over="ignore", invalid="ignore"):
            step = np.spacing(np.abs(self.mean).astype(np.float32))
        is_lost = ~self.is_constant & (self._high - self._low < 8 * steps * step)
        is_lost &= (self.deviation < steps * step) & (self.mean != 0)
        return int(is_lost.argmax()) if is_lost.any() else None
