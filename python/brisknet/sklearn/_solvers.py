"""scikit-learn's row order, learning rates, stopping rules and reports, around the engine."""

import copy
import itertools
import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from brisknet._base._best import Best
from brisknet._base._types import Array
from brisknet._engine._engine import Feed
from brisknet._engine._errors import DivergenceError
from brisknet._fit import _lbfgs
from brisknet._fit._epochs import EpochLoop
from brisknet.optimizers import LBFGS
from brisknet.sklearn._parameters import Parameters
from brisknet.sklearn._perceptron import Perceptron

_AUTO_BATCH_SIZE = 200
_RATE_CUT, _SMALLEST_RATE = 5.0, 1e-6  # of learning_rate="adaptive"
_SCIPY_LOSS_TOLERANCE = 1e7 * float(np.finfo(float).eps)


@dataclass
class Memory:
    """What training remembers between calls, beyond the weights and the optimizer's state."""

    seed: int | None = None
    seeded: np.random.RandomState | None = None
    has_warm_started: bool = False
    state_at_split: Any = None
    solver: str = ""
    best: Best = field(default_factory=Best)  # of the loss, or of the negated validation score
    rate_cuts: int = 0

    def generator(self, random_state: Any) -> Any:
        """An integer's generator moves on from call to call, so that no shuffle is repeated."""
        if type(random_state) is not int:
            return check_random_state(random_state)
        if random_state != self.seed:
            self.seed, self.seeded = random_state, np.random.RandomState(random_state)
        return self.seeded

    def begin_warm_start(self) -> None:
        """scikit-learn seeds again for each. That repeats no shuffle the first time, so follow."""
        if not self.has_warm_started:
            self.seed, self.has_warm_started = None, True

    def splitting_generator(self, random_state: Any) -> Any:
        """A warm start replays the first split, or it would validate on rows that it has learnt."""
        generator = self.generator(random_state)
        if self.state_at_split is None:
            self.state_at_split = generator.get_state(legacy=False)
        else:
            generator = copy.deepcopy(generator)
            generator.set_state(self.state_at_split)
        return generator


def _divergence(moment: str) -> DivergenceError:
    return DivergenceError(
        "Solver produced non-finite parameter weights. The input data may contain large values and "
        f"need to be preprocessed. Training diverged {moment}, and earlier, finite weights were "
        "kept. Scale X and y (StandardScaler, TransformedTargetRegressor) or lower "
        "learning_rate_init."
    )


def minimize(mlp: Any, model: Perceptron, parameters: Parameters, feed: Feed) -> None:
    """Run the solver "lbfgs"."""
    total_weight = feed.prepared.total_weight()
    iterations = itertools.count(1)

    def shown(objective: float) -> float:
        penalty = model.penalty() / total_weight
        return float((objective - penalty) * model.objective.shown_share + penalty)

    def report(objective: float) -> bool:
        if parameters.verbose:
            print(f"Iteration {next(iterations)}, loss = {shown(objective):.8f}")
        return True

    settings = LBFGS(gradient_tolerance=parameters.tol, loss_tolerance=_SCIPY_LOSS_TOLERANCE)
    mlp._memory.solver = "lbfgs"
    try:
        outcome = _lbfgs.minimize(
            model, model.objective, feed, settings, parameters.max_iter, report, parameters.max_fun
        )
    except DivergenceError:
        raise _divergence("at its start") from None
    mlp.n_iter_, mlp.loss_ = outcome.iterations, shown(outcome.loss)
    if outcome.failure:
        warnings.warn(
            f"lbfgs failed to converge after {mlp.n_iter_} iteration(s): {outcome.failure}. "
            f"Scale the data, or raise max_iter={parameters.max_iter} and "
            f"max_fun={parameters.max_fun}.",
            ConvergenceWarning,
            stacklevel=4,
        )


class Descent(EpochLoop):
    """One call of the solver "sgd" or "adam". It keeps the estimator's record of the epochs."""

    score: Callable[[], float] | None = None

    def __init__(self, mlp: Any, model: Perceptron, parameters: Parameters, feed: Feed):
        self.mlp, self.engine, self.parameters, self.feed = mlp, model, parameters, feed
        self.objective, self.rule = model.objective, model.rule
        self.memory = mlp._memory
        self.schedule = parameters.learning_rate if parameters.solver == "sgd" else "constant"
        rows = feed.examples.size
        self.batch_size = min(parameters.batch_size or _AUTO_BATCH_SIZE, rows)
        if (parameters.batch_size or 0) > rows:
            warnings.warn(
                "Got `batch_size` less than 1 or larger than sample size. It is going to be "
                f"clipped to {rows}.",
                stacklevel=6,
            )
        self.generator = self.memory.generator(parameters.random_state)
        self.shuffles = parameters.shuffle and rows > 1
        (weights,) = feed.prepared.weights
        self.has_idle_rows = weights is not None and not weights.all()
        if feed.examples.rows is None and (self.shuffles or self.has_idle_rows):
            self.feed = _in_order(feed, np.arange(rows))
        mlp.n_iter_ = 0

    def partial_fit(self) -> None:
        if self.memory.solver != self.parameters.solver or self.mlp.best_loss_ is None:
            self._begin(keep_optimizer=self.memory.solver == self.parameters.solver)
        self.descend(1)

    def fit(self, score: Callable[[], float] | None) -> None:
        mlp, stops_early = self.mlp, self.parameters.early_stopping
        self._begin(keep_optimizer=False)
        mlp.validation_scores_ = (mlp.validation_scores_ or []) if score else None
        mlp.best_validation_score_ = -math.inf if score else None
        if stops_early:
            mlp.best_loss_ = None
        self.score, best = score, self.memory.best
        try:
            if not self.descend(self.parameters.max_iter):
                return
        finally:
            if best.weights:
                self.engine.put_weights(best.weights)
                best.weights = None
        warnings.warn(
            f"Stochastic Optimizer: Maximum iterations ({self.parameters.max_iter}) reached and "
            "the optimization hasn't converged yet.",
            ConvergenceWarning,
            stacklevel=4,
        )

    def _begin(self, *, keep_optimizer: bool) -> None:
        """Forget the best loss and the patience spent: they may belong to other data."""
        record, memory = self.mlp.__dict__, self.memory
        record.setdefault("loss_curve_", [])
        record.setdefault("validation_scores_", None)
        record.setdefault("best_validation_score_", None)
        self.mlp.best_loss_, memory.best = math.inf, Best()
        if not keep_optimizer:
            self.engine.reset_optimizer()
            memory.solver, memory.rate_cuts = self.parameters.solver, 0

    def _rate(self) -> float:
        rate: float = self.parameters.learning_rate_init
        if self.schedule == "adaptive":
            return float(rate / _RATE_CUT**self.memory.rate_cuts)
        if self.schedule == "invscaling" and self.engine.counters.optimizer_steps:
            return rate * math.pow(self.mlp.t_ + 1, -self.parameters.power_t)
        return rate

    def rates(self, steps: int) -> float:
        return float(self._rate())

    def feeds(self) -> Iterable[Feed]:
        if self.shuffles:  # in place, so that the shuffles compound
            self.generator.shuffle(self.feed.examples.rows)
        if self.has_idle_rows:
            return (_without_idle_batches(self.feed, self.batch_size),)
        return (self.feed,)

    def divergence(self, moment: str) -> DivergenceError:
        return _divergence(moment)

    def end_epoch(self, loss: float, rows: int, rate: float, is_whole: bool) -> bool:
        mlp, stops_early = self.mlp, self.parameters.early_stopping
        mlp.n_iter_ += 1
        mlp.t_ += rows
        mlp.loss_ = loss
        mlp.loss_curve_.append(loss)
        if self.parameters.verbose:
            print(f"Iteration {mlp.n_iter_}, loss = {loss:.8f}")
        if self.score:
            self._judge_score(self.score())
        if not stops_early:
            best = self.memory.best
            best.cost = mlp.best_loss_  # a public attribute, which a user may have set
            best.record(loss, self.parameters.tol, gains_add_up=False)
            mlp.best_loss_ = best.cost
        return not self._should_stop("Validation score" if stops_early else "Training loss")

    def _judge_score(self, score: float) -> None:
        mlp, best, tol = self.mlp, self.memory.best, self.parameters.tol
        if not math.isfinite(score):
            raise _divergence(f"in epoch {mlp.n_iter_}, whose validation score is {score}")
        mlp.validation_scores_.append(score)
        mlp.best_validation_score_ = max(mlp.best_validation_score_, score)
        if self.parameters.verbose:
            print(f"Validation score: {score:f}")
        if self.parameters.early_stopping and best.record(-score, tol, gains_add_up=False):
            best.weights = self.engine.get_weights()

    def _should_stop(self, watched: str) -> bool:
        """Once patience has run out, stop or else lower an adaptive rate."""
        parameters, memory = self.parameters, self.memory
        if memory.best.waited <= parameters.n_iter_no_change:
            return False
        stops, verdict = True, "Stopping."
        if self.schedule == "adaptive" and self._rate() <= _SMALLEST_RATE:
            verdict = "Learning rate too small. Stopping."
        elif self.schedule == "adaptive":
            memory.rate_cuts, memory.best.waited = memory.rate_cuts + 1, 0
            stops, verdict = False, f"Setting learning rate to {self._rate():f}"
        if parameters.verbose:
            print(
                f"{watched} did not improve more than tol={parameters.tol:f} for "
                f"{parameters.n_iter_no_change} consecutive epochs. {verdict}"
            )
        return stops


def _in_order(feed: Feed, rows: Array) -> Feed:
    return feed._replace(examples=feed.examples._replace(rows=rows))


def _without_idle_batches(feed: Feed, batch_size: int) -> Feed:
    """Leave out the batches that weigh nothing, on which momentum would still move the weights."""
    rows, weights = feed.examples.rows, feed.prepared.weights[0]
    assert rows is not None
    assert weights is not None
    is_kept = np.logical_or.reduceat(weights[rows] > 0, np.arange(0, len(rows), batch_size))
    return _in_order(feed, rows[is_kept.repeat(batch_size)[: len(rows)]])
