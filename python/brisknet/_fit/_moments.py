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
        self.weight = np.zeros(columns)
        self.mean = np.zeros(columns)
        self.squares = np.zeros(columns)

    def add(self, values: Array, weights: Array) -> None:
        """Take in rows, with weights of (rows, 1) or for each value. `values` is overwritten."""
        weight = weights.sum(axis=0)
        # einsum rather than a BLAS product, whose bits may depend on its thread count.
        mean = np.einsum("rc,rc->c", weights, values) / np.where(weight > 0, weight, 1)
        values -= mean
        gap, share = mean - self.mean, weight / np.where(weight > 0, self.weight + weight, 1)
        self.squares += np.einsum("rc,rc,rc->c", weights, values, values)
        self.squares += gap**2 * self.weight * share
        self.mean += gap * share
        self.weight += weight

    @property
    def deviation(self) -> Array:
        return np.sqrt(self.squares / self.weight)


class Moments:
    """Measures values as they were given, and tells their spread from their rounding."""

    def __init__(self, columns: int, is_weighted: bool) -> None:
        # Values are relative to each column's first, so a constant has a variance of exactly 0.
        self._origin = np.zeros(columns)
        self._weighted = _Variance(columns)
        self._plain = _Variance(columns) if is_weighted else self._weighted
        self._squared_weights = np.zeros(columns)
        self._low, self._high = np.zeros(columns), np.zeros(columns)
        self._epsilon = float(np.finfo(np.float64).eps)
        self._fits_float32 = np.ones(columns, bool)
        self._short_values = np.zeros(columns)  # how many end in ten zero bits

    def add(self, block: Array, weights: Array) -> None:
        """Take in some rows, with a weight for each or for each value. Those of 0 do not count."""
        values = block.astype(np.float64, order="C").reshape(-1, len(self._origin))
        if weights.ndim == 1:
            weights = np.repeat(weights, len(values) // len(block))
        weights = weights.astype(np.float64, copy=False).reshape(len(values), -1)
        counts = weights > 0
        if self.is_empty.any():
            firsts = np.take_along_axis(values, counts.argmax(axis=0)[None], 0)[0]
            self._origin = np.where(self.is_empty & counts.any(axis=0), firsts, self._origin)
        if not counts.all():
            values = np.where(counts, values, self._origin)
        self._low = np.minimum(self._low, values.min(axis=0) - self._origin)
        self._high = np.maximum(self._high, values.max(axis=0) - self._origin)
        self._note_precision(block.dtype, values, counts)
        values -= self._origin
        if self._plain is not self._weighted:
            self._plain.add(values.copy(), counts.astype(np.float64))
        self._weighted.add(values, weights)
        self._squared_weights += (weights**2).sum(axis=0)

    def _note_precision(self, dtype: np.dtype[Any], values: Array, counts: Array) -> None:
        if dtype.kind != "f":
            self._fits_float32[:] = False
        elif dtype.itemsize < 8:
            self._epsilon = max(self._epsilon, float(np.finfo(dtype).eps))
        elif (narrow := self._is_within(_FLOAT32_EPSILON)).any():
            with np.errstate(over="ignore"):
                fits = values[:, narrow].astype(np.float32) == values[:, narrow]
            self._fits_float32[narrow] &= fits.all(axis=0)
            is_short = values[:, narrow].view(np.uint64) % 1024 == 0
            is_short &= np.broadcast_to(counts, values.shape)[:, narrow]
            self._short_values[narrow] += is_short.sum(axis=0)

    def _is_within(self, epsilon: float | Array) -> Array:
        return np.asarray(self._high - self._low <= _ROUNDING_RANGE * epsilon * abs(self._origin))

    @property
    def is_empty(self) -> Array:
        """Whether each column has had no value yet."""
        return np.asarray(self._weighted.weight == 0)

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
        effective_rows = self._weighted.weight**2 / np.maximum(self._squared_weights, 1e-300)
        are_few = effective_rows <= np.maximum(self._plain.weight / 10, 2)
        return np.where(are_few & (weighted < plain / 10), plain, weighted)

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
