"""Learning rates that change with each step. Pass one as an optimizer's `learning_rate`.

Steps count from 0, from when the network got its optimizer, and carry on from fit to fit.
Any Python function of the step is a schedule too; it is evaluated before each epoch.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self, TypeAlias

import numpy as np

from brisknet._base import _checks
from brisknet._base._types import Array

__all__ = ["Cosine", "Exponential", "InverseTime", "OneCycle", "Rate", "Schedule", "Step"]


class Schedule(_checks.Settings):
    """The base of the schedules. Call one with a step, or an array of steps, to get the rate.

    Args:
        learning_rate: The highest rate.
    """

    learning_rate: float

    def __post_init__(self) -> None:
        self._check("learning_rate", _checks.real, above=0)

    def __call__(self, step: Any) -> Any:
        return self._rates(np.asarray(step, np.float64))[()]

    def _rates(self, step: Array) -> Any:
        raise NotImplementedError


Rate: TypeAlias = float | Schedule | Callable[[int], float]


class Step(Schedule):
    """learning_rate * factor ** (step // every).

    Args:
        every: The steps between two drops.
        factor: What each drop multiplies the rate by.
    """

    every: int
    factor: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("every", _checks.integer)
        self._check("factor", _checks.real, above=0, at_most=1)

    def _rates(self, step: Array) -> Any:
        return self.learning_rate * self.factor ** (step // self.every)


class Exponential(Schedule):
    """learning_rate * factor ** (step / every).

    Args:
        factor, every: The rate falls smoothly by this factor in so many steps.
    """

    factor: float
    every: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("factor", _checks.real, above=0, at_most=1)
        self._check("every", _checks.integer)

    def _rates(self, step: Array) -> Any:
        return self.learning_rate * self.factor ** (step / self.every)


class InverseTime(Schedule):
    """learning_rate / (1 + decay * step) ** power.

    Args:
        decay: The divisor's growth with each step.
        power: The divisor's exponent.
    """

    decay: float
    power: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("decay", _checks.real, at_least=0)
        self._check("power", _checks.real, at_least=0)

    def _rates(self, step: Array) -> Any:
        return self.learning_rate / (1 + self.decay * step) ** self.power


class FiniteSchedule(Schedule):
    """A schedule that lasts `steps` steps and then keeps its last rate.

    Without `steps` it spans each call of `fit`, from that call's first step to its last. With
    them, a fit that begins after the end is refused if the last rate is next to 0.
    """

    steps: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.steps is not None:
            self._check("steps", _checks.integer, 1, 2**63 - 1)

    def spanning(self, steps: int) -> Self:
        return replace(self, steps=steps)

    def _length(self) -> int:
        if self.steps is None:
            raise ValueError(f"{type(self).__name__}: outside fit, the schedule needs steps=.")
        return self.steps


def _half_cosine(start: float, end: float, elapsed: Array, duration: float) -> Any:
    progress = np.clip(elapsed / duration, 0, 1) if duration > 0 else np.ones_like(elapsed)
    return end + (start - end) * (1 + np.cos(np.pi * progress)) / 2


class Cosine(FiniteSchedule):
    """A linear warm-up to `learning_rate`, then half a cosine down to `final_rate`.

    With the share s of the fall behind it, the rate is
    final_rate + (learning_rate - final_rate) * (1 + cos(pi * s)) / 2.

    Args:
        steps: The whole length, with the warm-up. None spans each call of `fit`.
        warmup_steps: During these, the rate is learning_rate * (step + 1) / warmup_steps.
        final_rate: The rate from step `steps` on.
    """

    warmup_steps: int = 0
    final_rate: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("warmup_steps", _checks.integer, 0, self.steps or _checks.LARGEST_SIZE)
        self._check("final_rate", _checks.real, at_least=0, at_most=self.learning_rate)

    def spanning(self, steps: int) -> Self:
        if steps < self.warmup_steps:
            raise ValueError(
                f"Cosine: the fit takes {steps} steps, but its warm-up {self.warmup_steps}. Lower "
                "warmup_steps, train longer, or give the whole run's length as steps=."
            )
        return super().spanning(steps)

    def _rates(self, step: Array) -> Any:
        warmup = self.warmup_steps
        rise = self.learning_rate * (step + 1) / max(warmup, 1)
        fall = _half_cosine(
            self.learning_rate, self.final_rate, step - warmup, self._length() - warmup
        )
        return np.where(step < warmup, rise, fall)


class OneCycle(FiniteSchedule):
    """Half a cosine up to `learning_rate` and half a cosine down: PyTorch's OneCycleLR rates.

    Args:
        steps: The whole length. None spans each call of `fit`.
        warmup_fraction: The share of the steps that rise.
        start_divisor: The first rate is learning_rate / start_divisor.
        final_divisor: The last rate is the first / final_divisor.
    """

    warmup_fraction: float = 0.3
    start_divisor: float = 25.0
    final_divisor: float = 1e4

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("warmup_fraction", _checks.real, at_least=0, below=1)
        self._check("start_divisor", _checks.real, at_least=1)
        self._check("final_divisor", _checks.real, above=0)

    def _rates(self, step: Array) -> Any:
        first = self.learning_rate / self.start_divisor
        peak, last = self.warmup_fraction * self._length() - 1, self._length() - 1
        rise = _half_cosine(first, self.learning_rate, step, peak)
        fall = _half_cosine(
            self.learning_rate, first / self.final_divisor, step - peak, last - peak
        )
        return np.where(step <= peak, rise, fall)
