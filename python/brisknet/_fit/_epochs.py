"""The one loop over epochs of gradient descent. Each part of an epoch is one native call."""

import math
from collections.abc import Iterable
from functools import partial
from itertools import islice
from time import perf_counter
from typing import Any

from brisknet._base import _native
from brisknet._engine._engine import Engine, Feed
from brisknet._engine._errors import DivergenceError
from brisknet._engine._objective import Objective


class EpochLoop:
    """A subclass supplies the rows, the learning rates and what follows each epoch.

    Attributes:
        shuffle: Whether the engine draws the order of each part's rows.
        parts: How many feeds make an epoch.
        deadline: The `time.perf_counter()` after which no further step is begun.
    """

    engine: Engine
    objective: Objective
    rule: "_native.core.Optimizer"
    batch_size: int
    shuffle = False
    parts = 1
    deadline = math.inf

    def feeds(self) -> Iterable[Feed]:
        """Return the parts of the next epoch."""
        raise NotImplementedError

    def rates(self, steps: int) -> Any:
        """Return one float for the next `steps` steps, or an array with a rate for each."""
        raise NotImplementedError

    def end_epoch(self, loss: float, rows: int, rate: float, is_whole: bool) -> bool:
        """Take an epoch's mean loss, its rows and its last rate. Return whether to go on."""
        raise NotImplementedError

    def divergence(self, moment: str) -> DivergenceError:
        raise NotImplementedError

    def descend(self, epochs: int, parts_done: int = 0, steps_done: int = 0) -> bool:
        """Train, and return whether all `epochs` passed without a request to stop.

        The first epoch leaves out `parts_done` parts, and `steps_done` steps of the next one.
        """
        engine, batch_size = self.engine, self.batch_size
        train = partial(engine.train, self.objective, self.rule)
        for epoch in range(epochs):
            total, seen, rate, is_whole = 0.0, 0, 0.0, True
            feeds = islice(self.feeds(), parts_done, None) if parts_done else self.feeds()
            for feed in feeds:
                size = feed.examples.size
                left = size - steps_done * batch_size
                rates = self.rates(-(-left // batch_size))
                seconds = max(self.deadline - perf_counter(), 0.0)
                try:
                    loss, rows = train(
                        feed, min(batch_size, size), rates, self.shuffle, seconds, steps_done > 0
                    )
                except engine.core.DivergenceError:
                    raise self.divergence(f"in epoch {epoch + 1}") from None
                parts_done, steps_done = parts_done + 1, 0
                total, seen = total + loss * rows, seen + rows
                rate = rates if type(rates) is float else float(rates[(rows - 1) // batch_size])
                if rows < left or (not seconds and parts_done < self.parts):
                    is_whole = False
                    break
            parts_done = 0
            if not self.end_epoch(total / seen, seen, rate, is_whole):
                return False
        return True
