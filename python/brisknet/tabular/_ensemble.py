"""Networks that each leave out one fold of the rows, and are trained side by side."""

import math
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import joblib
import numpy as np

from brisknet._base import _native
from brisknet._base._types import Array
from brisknet._fit import _progress
from brisknet.callbacks import Callback, Run
from brisknet.network import Network
from brisknet.tabular import _member


class Rows(NamedTuple):
    """An ensemble's training data. `folds` holds, for each row, the member that leaves it out."""

    X: Array
    y: Array
    weights: Array | None
    folds: Array
    random: np.random.RandomState


class Fitted(NamedTuple):
    members: list[Network]
    out_of_fold: Array  # each row's logits from the member that left it out

    def for_all_rows(self, X: Array, used: Array) -> Array:
        """Return `out_of_fold` for the `used` rows of X, and the ensemble's logits elsewhere."""
        if len(used) == len(X):
            return self.out_of_fold
        logits = mean_logits(self.members, X)
        logits[used] = self.out_of_fold
        return logits

    def disagreement(self, X: Array, chosen: Array) -> Array:
        """Return, for each `chosen` row, the variance among the members that trained on it."""
        X, left_out = X[chosen], self.out_of_fold[chosen]
        total, squares = np.zeros((2, *left_out.shape))
        for member in self.members:
            gap = member.logits(X) - left_out  # zero for the member that left the row out
            total += gap
            squares += gap**2
        count = len(self.members) - 1
        return np.asarray((squares - total**2 / count) / max(count - 1, 1))


def mean_logits(members: Sequence[Network], X: Array) -> Array:
    total = members[0].logits(X).astype(np.float64)
    for member in members[1:]:
        total += member.logits(X)
    return total / len(members)


class _Bar:
    """Shows the share of the work that is done. Members' threads report to it."""

    def __init__(self, show: bool | None) -> None:
        self._lock = threading.Lock()
        self._bar: Any = None
        if show or (show is None and _progress.is_watched()):
            from tqdm.auto import tqdm

            delay = 0 if show else _progress.QUIET_SECONDS
            self._bar = tqdm(
                total=1.0, delay=delay, bar_format="{l_bar}{bar}| {elapsed}<{remaining}"
            )

    def advance(self, share: float) -> None:
        if self._bar is not None:
            with self._lock:
                self._bar.update(min(share * (1 + 1e-9), 1 - self._bar.n))  # sums round down

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


class _Link(Callback):
    """Ties a member that trains in this process to the bar, and to Ctrl-C."""

    def __init__(self, bar: _Bar, share: float, cancelled: threading.Event) -> None:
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
        self._bar, self._cancelled = _Bar(progress), threading.Event()
        self._precision, self._share_left = precision, 1.0
        backend, _ = joblib.parallel.get_active_backend(prefer="threads")
        # Asked apart, since a preference for threads turns "not configured" into 1.
        _, configured = joblib.parallel.get_active_backend()
        self._is_local = getattr(backend, "supports_sharedmem", False)
        self._streams = getattr(backend, "supports_return_generator", False)
        default = _native.get_num_threads() if self._is_local else -1
        self._n_jobs = n_jobs or configured or default
        self._workers = backend.effective_n_jobs(self._n_jobs)

    def __enter__(self) -> "Workshop":
        return self

    def __exit__(self, *exception: object) -> None:
        self._cancelled.set()
        self._bar.close()

    def train(self, task: _member.Task, rows: Rows, share: float) -> Fitted:
        """Train a member for each fold. `share` is this ensemble's part of the whole fit."""
        X, y, weights, folds, random = rows
        count = int(folds.max()) + 1
        seeds = random.randint(2**31, size=count).tolist()
        workers = max(self._workers, 1)  # a cluster may have none yet
        seconds = None
        if self._deadline is not None:
            left = (self._deadline - time.perf_counter()) * min(share / self._share_left, 1)
            seconds = max(left / math.ceil(count / workers), 1e-3)
        self._share_left -= share
        links = [_Link(self._bar, share / count, self._cancelled)] if self._is_local else []
        threads = max(workers // count, 1) if self._is_local else 1

        parallel = joblib.Parallel(
            self._n_jobs, prefer="threads", return_as="generator" if self._streams else "list"
        )
        results = parallel(
            joblib.delayed(_member.train)(
                task, self._precision, X, y, weights, folds, fold, seed, seconds, threads, links
            )
            for fold, seed in enumerate(seeds)
        )
        fitted = Fitted([], np.empty((len(X), task.outputs)))
        for fold, (member, logits) in enumerate(results):
            fitted.members.append(member)
            fitted.out_of_fold[folds == fold] = logits
            if not links:
                self._bar.advance(share / count)
        return fitted
