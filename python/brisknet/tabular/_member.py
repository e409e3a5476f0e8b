"""The training of one member of an ensemble, which may happen on another machine."""

import math
import time
from typing import NamedTuple

import numpy as np

from brisknet._base._best import Best
from brisknet._base._types import Array
from brisknet.callbacks import Callback, Run
from brisknet.losses import LossLike
from brisknet.network import Network
from brisknet.tabular._encoding.encoder import Layout
from brisknet.tabular._recipe import FALL, Plan, Recipe
from brisknet.tabular._validation import Split

_CHECKS = 30  # of the validation loss, in one run
_MOST_FLATTERED = 250  # held-out rows; more of them gain nothing from a choice among the checks

Part = tuple[Array, Array, Array | None]


class Task(NamedTuple):
    """What the members of one ensemble learn."""

    recipe: Recipe
    layout: Layout
    outputs: int
    loss: LossLike


class Check(NamedTuple):
    """The averaged weights' result on the held-out rows, after some share of the run."""

    progress: float
    loss: float
    logits: Array | None  # kept only for few rows


class Trained(NamedTuple):
    network: Network
    logits: Array  # for the held-out rows
    checks: list[Check]


class Job(NamedTuple):
    """What is particular to one member.

    Attributes:
        until: Without held-out rows, the share of the run after which the weights are kept.
    """

    member: int
    split: Split
    seed: int
    until: float = 1.0


class _WeightAverage(Callback):
    """Follows a moving average of the weights, and ends with the best of those averages.

    Under a time limit it also shortens the schedule, since a rate that never falls ends badly.
    """

    def __init__(
        self, plan: Plan, validation: Part, recipe: Recipe, until: float, seconds: float | None
    ) -> None:
        self._plan, self._validation, self._recipe = plan, validation, recipe
        self._until, self._records = until, len(validation[0]) <= _MOST_FLATTERED
        self.checks: list[Check] = []
        self._seconds, self._start = seconds, time.perf_counter()
        self._average: list[Array] = []
        self._best, self._checked = Best(), 0

    def on_epoch_end(self, run: Run) -> None:
        done = run.epoch + 1
        if self._seconds is not None and not run.stopped:
            possible = done * self._seconds / (time.perf_counter() - self._start)
            self._plan = self._plan._replace(epochs=max(int(min(possible, run.epochs)), done))
            run.network.learning_rate = self._plan.schedule()
            if self._plan.epochs == done < run.epochs:
                run.stop("time_limit")
        left = self._plan.epochs - done
        if run.stopped or left % max(self._plan.epochs // _CHECKS, 1) == 0:
            elapsed = (done - self._checked) / self._plan.epochs
            step = -math.expm1(-elapsed / self._recipe.memory)
            # A falling rate smooths the weights itself, and an average would only lag behind.
            self._check(run, max(step, 1 - left / self._plan.epochs / FALL))
            self._checked = done

    def _check(self, run: Run, step: float) -> None:
        network, progress = run.network, (run.epoch + 1) / self._plan.epochs
        present = network.get_weights()
        pairs = zip(self._average or present, present, strict=True)
        self._average = [old + step * (new - old) for old, new in pairs]
        if not len(held_out := self._validation[0]):
            self._best.weights = self._average
            if progress >= self._until:
                run.stop()
            return
        network.set_weights(self._average)
        loss = network.evaluate(*self._validation)["loss"]
        self.checks.append(
            Check(progress, loss, network.logits(held_out) if self._records else None)
        )
        network.set_weights(present)
        self._best.record(loss)
        if loss <= self._best.cost * self._recipe.tolerance:
            self._best.weights = self._average

    def on_fit_end(self, run: Run) -> None:
        if self._best.weights:
            run.network.set_weights(self._best.weights)


def train(
    task: Task,
    precision: str,
    X: Array,
    y: Array,
    weights: Array | None,
    job: Job,
    seconds: float | None,
    threads: int,
    callbacks: list[Callback],
) -> Trained:
    def part(rows: Array) -> Part:
        return X[rows], y[rows], None if weights is None else weights[rows]

    (inputs, targets, row_weights), validation = map(part, job.split)
    plan = task.recipe.plan(len(inputs))
    average = _WeightAverage(plan, validation, task.recipe, job.until, seconds)
    network = task.recipe.network(
        job.member, task.layout, task.outputs, task.loss, precision, job.seed
    )
    network.learning_rate = plan.schedule()
    network._model.engine.limit_threads(threads)
    network.fit(
        inputs,
        targets,
        plan.epochs,
        plan.batch_size,
        sample_weight=row_weights,
        progress=False,
        callbacks=[*callbacks, average],
        time_limit=seconds,
    )
    logits = network.logits(validation[0]) if len(validation[0]) else np.empty((0, task.outputs))
    network.optimizer = "sgd"  # frees the moments, the schedule and the training buffers
    return Trained(network, logits, average.checks)
