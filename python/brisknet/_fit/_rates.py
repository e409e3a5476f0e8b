"""The learning rate of each step."""

import math
from typing import Any

import numpy as np

from brisknet._base import _checks
from brisknet._base._types import Array
from brisknet._engine._model import Model
from brisknet.schedules import FiniteSchedule, Schedule

# A schedule that ends on a smaller share of its peak, as OneCycle does, trains nothing afterwards.
_NEGLIGIBLE = 1e-4


def scheduled(operation: str, rate: Any, first: int, count: int) -> Array:
    if isinstance(rate, Schedule):
        return np.ascontiguousarray(rate(np.arange(first, first + count)), np.float64)
    rates = list(map(rate, range(first, first + count)))
    for step, value in enumerate(rates, first):
        # A step may take less time than the full check, so plain floats pass on sight.
        if not (isinstance(value, float) and 0 <= value < math.inf):
            what = f"{operation}: the learning rate of step {step}"
            _checks.real(what, np.asarray(value)[()], at_least=0)
    return np.array(rates, np.float64)


def refuse_ended(operation: str, rate: Any, step: int) -> None:
    has_ended = isinstance(rate, FiniteSchedule) and rate.steps is not None and step >= rate.steps
    if has_ended and rate(step) < _NEGLIGIBLE * rate.learning_rate:
        raise ValueError(
            f"{operation}: the schedule {rate} has ended: after {step} steps its rate is "
            f"{rate(step):g}, so nothing would be learnt. Assign net.learning_rate a number or a "
            "schedule with more steps, or start over with net.optimizer = net.optimizer."
        )


class Rates:
    """The rates of one fit of `steps` steps. A callback may assign another rate meanwhile."""

    def __init__(self, model: Model, steps: int) -> None:
        self._model, self._first = model, model.engine.counters.optimizer_steps
        self._end = self._first + steps
        self._spanned: tuple[Any, Any] = (None, None)  # a schedule, and it with this fit's length

    def __call__(self, count: int) -> Any:
        """Return the rates of the next `count` steps."""
        model = self._model
        rate = model.learning_rate
        if type(rate) is float:
            return rate
        first = model.engine.counters.optimizer_steps
        if isinstance(rate, FiniteSchedule) and rate.steps is None:
            start, planned_end = model.schedule_span
            if self._end != planned_end:  # else this fit finishes an interrupted one's curve
                start = self._first
            if rate is not self._spanned[0] or self._end != planned_end:
                self._spanned = rate, rate.spanning(max(self._end - start, 1))
                model.schedule_span = start, self._end
            rate, first = self._spanned[1], first - start
        return scheduled("fit", rate, first, count)
