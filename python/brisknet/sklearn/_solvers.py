"""scikit-learn's row order, learning rates, stopping rules and reports, around the engine."""

import copy
import itertools
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from brisknet._base._types import Array
from brisknet._engine._model import DivergenceError, Feed
from brisknet._fit import _lbfgs
from brisknet.optimizers import LBFGS
from brisknet.sklearn._parameters import Parameters
from brisknet.sklearn._perceptron import Perceptron

if TYPE_CHECKING:
    from brisknet.sklearn._base import BaseMLP

_AUTO_BATCH_SIZE = 200
_RATE_CUT, _SMALLEST_RATE = 5.0, 1e-6  # of learning_rate="adaptive"
_SCIPY_LOSS_TOLERANCE = 1e7 * float(np.finfo(float).eps)


@dataclass
class Course:
    """What training remembers between calls, beyond the weights and the optimizer's state."""

    seed: int | None = None
    seeded: np.random.RandomState | None = None
    has_warm_started: bool = False
    state_at_split: Any = None
    solver: str = ""
    stale_epochs: int = 0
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


def minimize(mlp: "BaseMLP", model: Perceptron, parameters: Parameters, feed: Feed) -> None:
    """Run the solver "lbfgs"."""
    total_weight = feed.examples.size if feed.weights is None else feed.weights.sum()
    iterations = itertools.count(1)

    def shown(objective: float) -> float:
        penalty = model.engine.penalty() / total_weight
        return float((objective - penalty) * model.shown_share + penalty)

    def report(objective: float) -> bool:
        if parameters.verbose:
            print(f"Iteration {next(iterations)}, loss = {shown(objective):.8f}")
        return True

    settings = LBFGS(gradient_tolerance=parameters.tol, loss_tolerance=_SCIPY_LOSS_TOLERANCE)
    mlp._course.solver = "lbfgs"
    try:
        outcome = _lbfgs.minimize(
            model, feed, settings, parameters.max_iter, report, parameters.max_fun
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


class Descent:
    """One call of the solver "sgd" or "adam". It keeps the estimator's record of the epochs."""

    def __init__(self, mlp: "BaseMLP", model: Perceptron, parameters: Parameters, feed: Feed):
        self.mlp, self.model, self.parameters, self.feed = mlp, model, parameters, feed
        self.course = mlp._course
        self.schedule = parameters.learning_rate if parameters.solver == "sgd" else "constant"
        rows = feed.examples.size
        self.batch_size = min(parameters.batch_size or _AUTO_BATCH_SIZE, rows)
        if (parameters.batch_size or 0) > rows:
            warnings.warn(
                "Got `batch_size` less than 1 or larger than sample size. It is going to be "
                f"clipped to {rows}.",
                stacklevel=6,
            )
        self.generator = self.course.generator(parameters.random_state)
        self.shuffles = parameters.shuffle and rows > 1
        self.has_idle_rows = feed.weights is not None and not feed.weights.all()
        if feed.examples.rows is None and (self.shuffles or self.has_idle_rows):
            self.feed = _in_order(feed, np.arange(rows))
        mlp.n_iter_ = 0

    def partial_fit(self) -> None:
        if self.course.solver != self.parameters.solver or self.mlp.best_loss_ is None:
            self._begin(keep_optimizer=self.course.solver == self.parameters.solver)
        self._judge_loss(self._epoch())
        self._should_stop("Training loss")

    def fit(self, score: Callable[[], float] | None) -> None:
        mlp, stops_early = self.mlp, self.parameters.early_stopping
        self._begin(keep_optimizer=False)
        mlp.validation_scores_ = (mlp.validation_scores_ or []) if score else None
        mlp.best_validation_score_ = -math.inf if score else None
        if stops_early:
            mlp.best_loss_ = None
        self.best_weights: list[Array] = []
        try:
            for _ in range(self.parameters.max_iter):
                loss = self._epoch()
                if score:
                    self._judge_score(score())
                if not stops_early:
                    self._judge_loss(loss)
                if self._should_stop("Validation score" if stops_early else "Training loss"):
                    return
        finally:
            if self.best_weights:
                self.model.put_weights(self.best_weights)
        warnings.warn(
            f"Stochastic Optimizer: Maximum iterations ({self.parameters.max_iter}) reached and "
            "the optimization hasn't converged yet.",
            ConvergenceWarning,
            stacklevel=4,
        )

    def _begin(self, *, keep_optimizer: bool) -> None:
        """Forget the best loss and the patience spent: they may belong to other data."""
        record, course = self.mlp.__dict__, self.course
        record.setdefault("loss_curve_", [])
        record.setdefault("validation_scores_", None)
        record.setdefault("best_validation_score_", None)
        self.mlp.best_loss_, course.stale_epochs = math.inf, 0
        if not keep_optimizer:
            self.model.engine.reset_optimizer()
            course.solver, course.rate_cuts = self.parameters.solver, 0

    def _rate(self) -> float:
        rate: float = self.parameters.learning_rate_init
        if self.schedule == "adaptive":
            return rate / _RATE_CUT**self.course.rate_cuts
        if self.schedule == "invscaling" and self.model.engine.optimizer_steps:
            return rate * math.pow(self.mlp.t_ + 1, -self.parameters.power_t)
        return rate

    def _epoch(self) -> float:
        mlp, feed = self.mlp, self.feed
        if self.shuffles:
            self.generator.shuffle(feed.examples.rows)  # in place, so that the shuffles compound
        if self.has_idle_rows:
            feed = _without_idle_batches(feed, self.batch_size)
        try:
            loss, rows = self.model.train_in_order(feed, self.batch_size, self._rate())
        except self.model.core.DivergenceError:
            raise _divergence(f"in epoch {mlp.n_iter_ + 1}") from None
        mlp.n_iter_ += 1
        mlp.t_ += rows
        mlp.loss_ = loss
        mlp.loss_curve_.append(loss)
        if self.parameters.verbose:
            print(f"Iteration {mlp.n_iter_}, loss = {loss:.8f}")
        return loss

    def _judge_loss(self, loss: float) -> None:
        best = self.mlp.best_loss_
        is_stale = loss > best - self.parameters.tol
        self.course.stale_epochs = self.course.stale_epochs + 1 if is_stale else 0
        if loss < best:
            self.mlp.best_loss_ = loss

    def _judge_score(self, score: float) -> None:
        mlp, best = self.mlp, self.mlp.best_validation_score_
        if not math.isfinite(score):
            raise _divergence(f"in epoch {mlp.n_iter_}, whose validation score is {score}")
        mlp.validation_scores_.append(score)
        mlp.best_validation_score_ = max(best, score)
        if self.parameters.verbose:
            print(f"Validation score: {score:f}")
        if self.parameters.early_stopping:
            is_stale = score < best + self.parameters.tol
            self.course.stale_epochs = self.course.stale_epochs + 1 if is_stale else 0
            if score > best:
                self.best_weights = [view.copy() for view in self.model.views]

    def _should_stop(self, watched: str) -> bool:
        """Once patience has run out, stop or else lower an adaptive rate."""
        parameters, course = self.parameters, self.course
        if course.stale_epochs <= parameters.n_iter_no_change:
            return False
        stops, verdict = True, "Stopping."
        if self.schedule == "adaptive" and self._rate() <= _SMALLEST_RATE:
            verdict = "Learning rate too small. Stopping."
        elif self.schedule == "adaptive":
            course.rate_cuts, course.stale_epochs = course.rate_cuts + 1, 0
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
    rows, weights = feed.examples.rows, feed.weights
    assert rows is not None
    assert weights is not None
    is_kept = np.logical_or.reduceat(weights[rows] > 0, np.arange(0, len(rows), batch_size))
    return _in_order(feed, rows[is_kept.repeat(batch_size)[: len(rows)]])
