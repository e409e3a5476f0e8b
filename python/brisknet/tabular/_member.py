"""One round of training for one member of an ensemble, which may happen on another machine."""

import copy
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from brisknet._base._types import Array
from brisknet._engine import _access
from brisknet.callbacks import Callback, Run
from brisknet.losses import LossLike
from brisknet.network import Network
from brisknet.tabular._encoding.encoder import Gap, Layout
from brisknet.tabular._recipe import Plan, Recipe, last_activation
from brisknet.tabular._validation import Split

_BLANKED, _LEAST_BLANKED = 0.04, 32  # a share of the rows, and rows


class Task(NamedTuple):
    """What the members of one ensemble learn."""

    recipe: Recipe
    layout: Layout
    outputs: int
    loss: LossLike


class View(NamedTuple):
    """The matrix as the members of one split see it.

    Attributes:
        statistics: (rows, statistics), in place of the matrix's own.
        is_shown: For each of the matrix's columns, whether screening has kept it.
        gaps: Those that the members must be shown, since the training rows lack them.
    """

    split: Split
    statistics: Array | None = None
    is_shown: Array | None = None
    gaps: Sequence[Gap] = ()

    def inputs(self, X: Array, layout: Layout, rows: Array) -> Array:
        inputs: Array = X[rows]
        if self.statistics is not None:
            end = layout.width - len(layout.levels)
            inputs[:, end - self.statistics.shape[1] : end] = self.statistics[rows]
        return inputs

    def training_set(self, X: Array, y: Array, layout: Layout, seed: int) -> tuple[Array, Array]:
        """Return the rows to train on and their inputs. Some come again, with one of the gaps."""
        rows = self.split.train
        if not self.gaps:
            return rows, self.inputs(X, layout, rows)
        count = max(int(_BLANKED * len(rows) / len(self.gaps)), min(_LEAST_BLANKED, len(rows) // 4))
        # Even steps through the sorted targets make a few rows as good a sample as can be.
        random = np.random.default_rng(seed)
        ordered = rows[np.lexsort((random.random(len(rows)), *np.atleast_2d(y[rows].T)))]
        places = (np.arange(count) + random.random((len(self.gaps), 1))) / max(count, 1)
        chosen = np.append(rows, ordered[(places * len(rows)).astype(np.intp)])
        inputs = self.inputs(X, layout, chosen)
        for own, gap in zip(np.split(inputs[len(rows) :], len(self.gaps)), self.gaps, strict=True):
            own[:, gap.slots] = gap.features
        return chosen, inputs


class Job(NamedTuple):
    """What is particular to one member. `start` is its network from the round before."""

    member: int
    view: View
    seed: int
    steps: float = 0
    start: Network | None = None


class Trained(NamedTuple):
    network: Network
    outputs: Array  # for the held-out rows, as `Ensemble` gives them


class _Pace(Callback):
    """Shortens the schedule to fit a time limit, since a rate that never falls ends badly."""

    def __init__(self, plan: Plan, seconds: float) -> None:
        self._plan, self._seconds, self._start = plan, seconds, time.perf_counter()

    def on_epoch_end(self, run: Run) -> None:
        done = run.epoch + 1
        possible = done * self._seconds / (time.perf_counter() - self._start)
        epochs = max(int(min(possible, run.epochs)), done)
        run.network.learning_rate = self._plan._replace(epochs=epochs).schedule()
        if epochs == done < run.epochs:
            run.stop("time_limit")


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
    recipe, layout, outputs, loss = task
    rows, inputs = job.view.training_set(X, y, layout, job.seed + round(job.steps))
    held_out = job.view.split.held_out
    if job.start is None:
        is_shown = job.view.is_shown
        network = recipe.network(job.member, layout, outputs, loss, is_shown, precision, job.seed)
    else:
        network = copy.deepcopy(job.start)  # which may yet prove the better one
    plan = recipe.plan(len(rows), job.steps)
    network.optimizer = recipe.optimizer(job.member, job.steps)
    network.learning_rate = plan.schedule()
    _access.limit_threads(network, threads)
    network.fit(
        inputs,
        y[rows],
        plan.epochs,
        plan.batch_size,
        sample_weight=None if weights is None else weights[rows],
        progress=False,
        callbacks=callbacks if seconds is None else [*callbacks, _Pace(plan, seconds)],
        time_limit=seconds,
    )
    del inputs
    found = np.empty((0, outputs))
    if len(held_out):
        found = network.logits(job.view.inputs(X, layout, held_out)).astype(np.float64)
    network.optimizer = "sgd"  # frees the moments, the schedule and the training buffers
    return Trained(network, np.exp(found) if last_activation(loss) == "exp" else found)
