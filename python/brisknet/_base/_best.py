"""Keeps the best value that training has reached, and the weights that reached it."""

import math
from dataclasses import dataclass

from brisknet._base._types import Array


@dataclass
class Best:
    """The least cost so far. Negate a score that should rise.

    Attributes:
        mark: The cost at the last gain that was large enough to renew the patience.
        waited: The epochs since that gain.
        weights: Those of the best epoch, if the owner stores them.
    """

    cost: float = math.inf
    mark: float = math.inf
    waited: int = 0
    weights: list[Array] | None = None

    def record(self, cost: float, min_delta: float = 0.0, *, gains_add_up: bool = True) -> bool:
        """Count an epoch, and return whether it is the best so far.

        With `gains_add_up`, small gains renew the patience once their sum exceeds `min_delta`.
        Without it, one epoch must beat the best by `min_delta`, as in scikit-learn.
        """
        if cost < self.mark - min_delta if gains_add_up else cost <= self.cost - min_delta:
            self.mark, self.waited = cost, 0
        else:
            self.waited += 1
        is_best = cost < self.cost
        if is_best:
            self.cost = cost
        return is_best
