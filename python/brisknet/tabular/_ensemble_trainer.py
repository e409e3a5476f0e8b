"""Trains an ensemble in rounds, for as long as its loss on the held-out rows keeps falling."""

import math
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import joblib
import numpy as np

from brisknet import layers
from brisknet._base import _native
from brisknet._base._types import Array
from brisknet._fit._progress import Progress
from brisknet.callbacks import Callback, Run
from brisknet.network import Network
from brisknet.tabular import _member
from brisknet.tabular._calibration import find_sharpness
from brisknet.tabular._ensemble import Ensemble
from brisknet.tabular._member import Job, Task, Trained, View
from brisknet.tabular._recipe import last_activation
from brisknet.tabular._validation import MOST_SPLITS, Validation

# One core trains a member for several epochs on this many rows a second, with so many columns.
_ROWS_A_SECOND, _USUAL_COLUMNS = 25_000, 20
_LEAST_SAMPLE = 2000
_BLEND_PICKS = 8
_NEAR_BEST = 1.03
_BAR_TOTAL = 1 - 1e-9  # since a sum of shares may round to just below 1
_BAR_FORMAT = "{l_bar}{bar}| {elapsed}<{remaining}"


class Rows(NamedTuple):
    """An ensemble's training data.

    Attributes:
        X: A held-out row's target statistics are those that its split gives it.
        views: One for each split, and then one of all rows if the members are refitted.
    """

    X: Array
    y: Array
    weights: Array | None
    validation: Validation
    views: list[View]
    random: np.random.RandomState

    def weights_of(self, rows: Array) -> Array:
        return np.ones(len(rows)) if self.weights is None else self.weights[rows]


class Fitted(NamedTuple):
    """An ensemble, and each row's mean outputs from the members that held it out, or NaN."""

    ensemble: Ensemble
    out_of_fold: Array

    @property
    def held_out(self) -> Array:
        return np.flatnonzero(~np.isnan(self.out_of_fold[:, 0]))


class _Candidate(NamedTuple):
    """The members of one recipe after some rounds, whose lengths are `rounds`."""

    task: Task
    members: list[Network]
    out_of_fold: Array
    rounds: list[float]


def _by_row(trained: Sequence[Trained], validation: Validation) -> Array:
    total = np.zeros((len(validation.units), trained[0].outputs.shape[1]))
    for index, member in enumerate(trained):
        total[validation.split_of(index).held_out] += member.outputs
    holders = validation.holders()[:, None]
    return np.divide(total, holders, out=np.full_like(total, np.nan), where=holders > 0)


def _judge(task: Task, rows: Rows) -> Callable[[Array], float]:
    """Return the function that gives the task's loss for out-of-fold outputs."""
    held, last = np.flatnonzero(rows.validation.holders()), last_activation(task.loss)
    network = Network([layers.Activation(last)], task.outputs, task.loss, precision="float64")
    y, weights = rows.y[held], rows.weights_of(held)

    def loss(outputs: Array) -> float:
        logits = np.log(outputs[held].clip(min=1e-300)) if last == "exp" else outputs[held]
        # Members grow too sure of themselves while they still improve, and calibration undoes that.
        if last == "softmax":
            logits = logits * find_sharpness(logits, y, weights)
        return float(network.evaluate(logits, y, weights)["loss"])

    return loss


def blend(outputs: Sequence[Array], loss: Callable[[Array], float]) -> Array:
    """Return a share for each, by greedy selection with replacement (Caruana et al. 2004).

    It starts from the first and all that are near the best, since chance decides among those.
    """
    losses = np.array(list(map(loss, outputs)))
    picks = (losses <= losses.min() * _NEAR_BEST).astype(float)
    picks[0] = 1
    total = np.tensordot(picks, outputs, 1)
    for _ in range(_BLEND_PICKS):
        best = int(np.argmin([loss((total + own) / (picks.sum() + 1)) for own in outputs]))
        picks[best] += 1
        total += outputs[best]
    return np.asarray(picks / picks.sum())


class _Link(Callback):
    """Ties a member that trains in this process to the bar, and to Ctrl-C."""

    def __init__(self, bar: Progress, share: float, cancelled: threading.Event) -> None:
        self._bar, self._share, self._cancelled = bar, share, cancelled

    def on_epoch_end(self, run: Run) -> None:
        self._bar.advance(self._share / run.epochs)
        if self._cancelled.is_set():
            run.stop()


class EnsembleTrainer:
    """Trains the ensembles of one `fit`, within its time limit and under its progress bar."""

    def __init__(
        self, precision: str, n_jobs: int | None, time_limit: float | None, progress: bool | None
    ) -> None:
        self._deadline = time.perf_counter() + (time_limit or math.inf)
        self._bar = Progress(_BAR_TOTAL, progress, bar_format=_BAR_FORMAT)
        self._cancelled, self._shown = threading.Event(), 0.0
        self._precision, self._time_limit, self._share_left = precision, time_limit, 1.0
        backend, _ = joblib.parallel.get_active_backend(prefer="threads")
        # Asked apart, since a preference for threads turns "not configured" into 1.
        _, configured = joblib.parallel.get_active_backend()
        self._is_local = getattr(backend, "supports_sharedmem", False)
        self._streams = getattr(backend, "supports_return_generator", False)
        default = _native.get_num_threads() if self._is_local else -1
        self._n_jobs = n_jobs or configured or default
        self._workers = max(backend.effective_n_jobs(self._n_jobs), 1)  # a cluster may have none

    def __enter__(self) -> "EnsembleTrainer":
        return self

    def __exit__(self, *exception: object) -> None:
        self._cancelled.set()
        self._bar.close()

    def affordable_rows(self, members: int, columns: int) -> int:
        """Return how many rows so many members can learn from within the time limit."""
        if self._time_limit is None:
            return sys.maxsize
        seconds = self._time_limit / math.ceil(members / self._workers)
        return max(int(seconds * _ROWS_A_SECOND * min(_USUAL_COLUMNS / columns, 1)), _LEAST_SAMPLE)

    def train(self, task: Task, rows: Rows, share: float) -> Fitted:
        """Train an ensemble. `share` is its part of the whole fit."""
        validation, loss = rows.validation, _judge(task, rows)
        end = self._now_plus(min(share / self._share_left, 1))
        self._share_left -= share
        both = validation.members + validation.refits
        # Unlike those of splits in time, the members of folds are good enough to join their refits.
        keeps_both = validation.holders().all() and both <= MOST_SPLITS
        size = both if keeps_both else max(validation.members, validation.refits)
        most = max(MOST_SPLITS // size, 1)
        recipes = task.recipe.candidates()[:most]
        # Refits repeat the chosen rounds, so they need about as much of the time again.
        part = validation.members / both
        search_end = time.perf_counter() * (1 - part) + end * part
        found: list[_Candidate] = []
        for recipe in recipes:
            began, own_task = time.perf_counter(), task._replace(recipe=recipe)
            found.append(self._grow(own_task, rows, loss, share * part / len(recipes), search_end))
            if 2 * time.perf_counter() - began > search_end:
                break
        shares = blend([own.out_of_fold for own in found], loss) if found[1:] else np.ones(1)
        kept = [(own, weight) for own, weight in zip(found, shares, strict=True) if weight]
        members, weights = [], []
        for index, (own, weight) in enumerate(kept):
            networks = own.members
            if validation.refits:
                now = time.perf_counter()
                networks = self._refit(own, rows, now + (end - now) / (len(kept) - index))
                networks = own.members + networks if keeps_both else networks
            members += networks
            weights += [weight / len(networks)] * len(networks)
        self._advance(1 - self._share_left - self._shown)
        out_of_fold = np.sum([weight * own.out_of_fold for own, weight in kept], axis=0)
        return Fitted(Ensemble(members, weights), out_of_fold)

    def _now_plus(self, share: float) -> float:
        """Return the moment at which this share of the remaining time will have passed."""
        now = time.perf_counter()
        return now + (self._deadline - now) * share

    def _advance(self, share: float) -> None:
        self._shown += share
        self._bar.advance(share)

    def _grow(
        self, task: Task, rows: Rows, loss: Callable[[Array], float], share: float, end: float
    ) -> _Candidate:
        """Train in ever longer rounds, and return the last that was near the best."""
        recipe, validation = task.recipe, rows.validation
        seeds = rows.random.randint(2**31, size=validation.members).tolist()
        jobs = [Job(m, rows.views[m % len(validation.splits)], s) for m, s in enumerate(seeds)]
        rounds, losses = recipe.rounds(), []
        for count, steps in enumerate(rounds, 1):
            began = time.perf_counter()
            jobs = [job._replace(steps=steps) for job in jobs]
            trained = self._run(task, rows, jobs, share * steps / sum(rounds), end)
            members, out_of_fold = [own.network for own in trained], _by_row(trained, validation)
            losses.append(loss(out_of_fold))
            if count == 1 or losses[-1] <= min(losses) * recipe.tolerance:
                kept = _Candidate(task, members, out_of_fold, rounds[:count])
            if recipe.has_stalled(losses) or 2 * time.perf_counter() - began > end:
                break
            jobs = [job._replace(start=own) for job, own in zip(jobs, members, strict=True)]
        return kept

    def _refit(self, candidate: _Candidate, rows: Rows, end: float) -> list[Network]:
        """Repeat the candidate's rounds with new members, on all rows."""
        seeds = rows.random.randint(2**31, size=rows.validation.refits).tolist()
        jobs = [Job(member, rows.views[-1], seed) for member, seed in enumerate(seeds)]
        for steps in candidate.rounds:
            jobs = [job._replace(steps=steps) for job in jobs]
            members = [own.network for own in self._run(candidate.task, rows, jobs, 0, end)]
            if time.perf_counter() > end:
                break
            jobs = [job._replace(start=own) for job, own in zip(jobs, members, strict=True)]
        return members

    def _run(
        self, task: Task, rows: Rows, jobs: list[Job], share: float, end: float
    ) -> list[Trained]:
        count, workers, seconds = len(jobs), self._workers, None
        if self._time_limit is not None:
            seconds = max((end - time.perf_counter()) / math.ceil(count / workers), 1e-3)
        links = [_Link(self._bar, share / count, self._cancelled)] if self._is_local else []
        threads = max(workers // count, 1) if self._is_local else 1

        parallel = joblib.Parallel(
            self._n_jobs, prefer="threads", return_as="generator" if self._streams else "list"
        )
        results = parallel(
            joblib.delayed(_member.train)(
                task, self._precision, rows.X, rows.y, rows.weights, job, seconds, threads, links
            )
            for job in jobs
        )
        trained = []
        for member in results:
            trained.append(member)
            if not links:
                self._bar.advance(share / count)
        self._shown += share
        return trained
