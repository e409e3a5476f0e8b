"""Networks that each leave out one fold of the rows, and are trained side by side."""

import math
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import joblib
import numpy as np

from brisknet._base import _native
from brisknet._base._types import Array
from brisknet._fit._progress import Progress
from brisknet.callbacks import Callback, Run
from brisknet.network import Network
from brisknet.tabular import _member
from brisknet.tabular._member import Job, Task, Trained
from brisknet.tabular._validation import Split, Validation

# One core trains a member for several epochs on this many rows a second, with so many columns.
_ROWS_A_SECOND, _USUAL_COLUMNS = 25_000, 20
_LEAST_SAMPLE = 2000
_BAR_TOTAL = 1 - 1e-9  # since a sum of shares may round to just below 1
_BAR_FORMAT = "{l_bar}{bar}| {elapsed}<{remaining}"


class Rows(NamedTuple):
    """An ensemble's training data."""

    X: Array
    y: Array
    weights: Array | None
    validation: Validation
    random: np.random.RandomState

    def weights_of(self, rows: Array) -> Array:
        return np.ones(len(rows)) if self.weights is None else self.weights[rows]


class Fitted(NamedTuple):
    """An ensemble, and each row's mean logits from the members that held it out, or NaN.

    Attributes:
        final: From their final weights, which were chosen to suit those rows.
        out_of_fold: From weights in whose choice the rows had no say.
    """

    members: list[Network]
    final: Array
    out_of_fold: Array

    @property
    def held_out(self) -> Array:
        return np.flatnonzero(~np.isnan(self.out_of_fold[:, 0]))


def mean_logits(members: Sequence[Network], X: Array) -> Array:
    total: Array = members[0].logits(X).astype(np.float64)
    for member in members[1:]:
        total += member.logits(X)
    return total / len(members)


def _best_check(member: Trained, judges: Sequence[Trained], tolerance: float) -> _member.Check:
    """Return the member's last check at which the judges' joint loss was near its best."""
    progress = [check.progress for check in member.checks]
    losses = np.zeros(len(progress))
    for judge in judges:
        curve = np.array([check[:2] for check in judge.checks])
        losses += len(judge.logits) * np.interp(progress, *curve.T)
    return member.checks[int(np.flatnonzero(losses <= losses.min() * tolerance)[-1])]


def _unflattered(trained: list[Trained], splits: int, tolerance: float) -> Iterator[Array]:
    """Yield each member's logits from the point of its run that the other splits would choose."""
    for index, member in enumerate(trained):
        judges = [own for at, own in enumerate(trained) if (at - index) % splits and own.checks]
        recorded = (
            _best_check(member, judges, tolerance).logits if judges and member.checks else None
        )
        yield member.logits if recorded is None else recorded


def _by_row(logits: Iterable[Array], validation: Validation, outputs: int) -> Array:
    total = np.zeros((len(validation.units), outputs))
    for index, own in enumerate(logits):
        total[validation.split_of(index).held_out] += own
    holders = validation.holders()[:, None]
    return np.divide(total, holders, out=np.full_like(total, np.nan), where=holders > 0)


class _Link(Callback):
    """Ties a member that trains in this process to the bar, and to Ctrl-C."""

    def __init__(self, bar: Progress, share: float, cancelled: threading.Event) -> None:
        self._bar, self._share, self._cancelled = bar, share, cancelled

    def on_epoch_end(self, run: Run) -> None:
        self._bar.advance(self._share / run.epochs)
        if self._cancelled.is_set():
            run.stop()

    def on_fit_end(self, run: Run) -> None:
        self._bar.advance(self._share * (1 - (run.epoch + 1) / run.epochs))


class Workshop:
    """Trains the ensembles of one `fit`, within its time limit and under its progress bar."""

    def __init__(
        self, precision: str, n_jobs: int | None, time_limit: float | None, progress: bool | None
    ) -> None:
        self._deadline = None if time_limit is None else time.perf_counter() + time_limit
        self._bar = Progress(_BAR_TOTAL, progress, bar_format=_BAR_FORMAT)
        self._cancelled = threading.Event()
        self._precision, self._time_limit, self._share_left = precision, time_limit, 1.0
        backend, _ = joblib.parallel.get_active_backend(prefer="threads")
        # Asked apart, since a preference for threads turns "not configured" into 1.
        _, configured = joblib.parallel.get_active_backend()
        self._is_local = getattr(backend, "supports_sharedmem", False)
        self._streams = getattr(backend, "supports_return_generator", False)
        default = _native.get_num_threads() if self._is_local else -1
        self._n_jobs = n_jobs or configured or default
        self._workers = max(backend.effective_n_jobs(self._n_jobs), 1)  # a cluster may have none

    def __enter__(self) -> "Workshop":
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
        validation = rows.validation
        seeds = rows.random.randint(2**31, size=validation.members + validation.refits).tolist()
        share /= len(seeds)
        jobs = [Job(m, validation.split_of(m), seeds[m]) for m in range(validation.members)]
        trained = self._run(task, rows, jobs, share)
        final = _by_row((member.logits for member in trained), validation, task.outputs)
        unflattered = _unflattered(trained, len(validation.splits), task.recipe.tolerance)
        out_of_fold = _by_row(unflattered, validation, task.outputs)
        if validation.refits:
            judges, until = [member for member in trained if member.checks], 1.0
            if judges:
                until = _best_check(judges[-1], judges, task.recipe.tolerance).progress
            whole = Split(np.arange(len(rows.X)), np.arange(0))
            jobs = [Job(m, whole, seed, until) for m, seed in enumerate(seeds[len(jobs) :])]
            trained = self._run(task, rows, jobs, share)
        return Fitted([member.network for member in trained], final, out_of_fold)

    def _run(self, task: Task, rows: Rows, jobs: list[Job], share_each: float) -> list[Trained]:
        count, workers, share = len(jobs), self._workers, share_each * len(jobs)
        seconds = None
        if self._deadline is not None:
            left = (self._deadline - time.perf_counter()) * min(share / self._share_left, 1)
            seconds = max(left / math.ceil(count / workers), 1e-3)
        self._share_left -= share
        links = [_Link(self._bar, share_each, self._cancelled)] if self._is_local else []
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
                self._bar.advance(share_each)
        return trained
