"""Run the contenders in turn on each job, and keep each one's best thread count."""

import math
import statistics
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .contenders import OURS
from .nets import Job
from .worker import Worker

Times: TypeAlias = dict[Worker, list[float]]

# Noise, or a second core's cache, may make up this much of a peer's lag.
_MARGIN = 1.5


class Timing(NamedTuple):
    seconds: float
    threads: int


@dataclass
class Result:
    job: Job
    timings: dict[str, list[Timing]]  # the median at each thread count
    failed: set[str]  # peers that raised an error

    def best(self, contender: str) -> Timing | None:
        return min(self.timings.get(contender, []), default=None)

    @property
    def fastest_peer(self) -> str | None:
        peers = [name for name in self.timings if name not in OURS]
        return min(peers, key=lambda name: min(self.timings[name]), default=None)

    def speedup(self, contender: str) -> float | None:
        """How many times as fast as the fastest peer it is, if both ran."""
        own, peer = self.best(contender), self.best(self.fastest_peer or "")
        return peer.seconds / own.seconds if own and peer else None


@contextmanager
def started(
    contenders: Sequence[str], threads: Sequence[int], avx2: bool
) -> Iterator[list[Worker]]:
    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory())
        workers = [
            stack.enter_context(closing(Worker(contender, count, avx2, folder)))
            for count in threads
            for contender in contenders
        ]
        for worker in workers:
            worker.wait_until_ready()
        yield workers


def disagreement(answers: dict[str, Any], tolerance: float) -> str | None:
    """Name a contender whose answer is not the first one's: it built another network."""
    for name, answer in answers.items():
        first, expected = next(iter(answers.items()))
        if not np.abs(answer - expected).max() <= tolerance * max(np.abs(expected).max(), 1):
            return f"{name} and {first} differ by {np.abs(answer - expected).max():.3g}"
    return None


def _fastest_peer(times: Times) -> float:
    peers = (min(own) for worker, own in times.items() if worker.contender not in OURS)
    return min(peers, default=math.inf)


def _is_hopeless(worker: Worker, times: Times) -> bool:
    """Whether a peer's times so far leave it no chance to be the fastest."""
    if worker.contender in OURS:
        return False
    if worker in times:
        return min(times[worker]) > _MARGIN * _fastest_peer(times)
    return any(
        min(own) * other.threads / worker.threads > _MARGIN * _fastest_peer(times)
        for other, own in times.items()
        if other.contender == worker.contender and other.threads == 1
    )


def _is_won(times: Times) -> bool:
    """Whether each interface of ours is further ahead than noise could explain."""
    ours: dict[str, list[float]] = {}
    for worker, own in times.items():
        if worker.contender in OURS:
            ours.setdefault(worker.contender, []).extend(own)
    return all(_MARGIN * min(own) < _fastest_peer(times) for own in ours.values())


def race(
    workers: Sequence[Worker],
    job: Job,
    repeats: int,
    seconds: float,
    only_close_calls: bool = False,
) -> Result:
    """Time `job` in `repeats` rounds. Taking turns spreads any drift of the machine over all.

    `only_close_calls` saves time where the question is who wins: a peer that is far behind is not
    tried further, and a job that is clearly won has one round. Then a peer that fails is left
    out, since random jobs find the peers' bugs too.
    """
    times: Times = {}
    answers = {}
    result = Result(job, {}, set())
    for worker in workers:
        try:
            if (only_close_calls and _is_hopeless(worker, times)) or not worker.ask("prepare", job):
                continue
            if job.task == "fit":
                worker.ask("warm_up")
            else:
                answers[worker.contender] = worker.ask("answer")
        except RuntimeError as error:
            if not only_close_calls or worker.contender in OURS:
                raise
            print(error, file=sys.stderr)
            result.failed.add(worker.contender)
        else:
            times[worker] = [worker.ask("measure", seconds)]
    if fault := disagreement(answers, 0.15 if job.int8 else 5e-2 if job.bfloat16 else 1e-3):
        raise RuntimeError(f"{fault} on {job.net}")
    for _ in range(repeats - 1):
        if only_close_calls and _is_won(times):
            break
        for worker, own in times.items():
            if not (only_close_calls and _is_hopeless(worker, times)):
                own.append(worker.ask("measure", seconds))

    for worker, own in times.items():
        timing = Timing(statistics.median(own), worker.threads)
        result.timings.setdefault(worker.contender, []).append(timing)

    figures = [
        f"{name} " + " / ".join(f"{timing.seconds * 1e6:.1f}" for timing in timings)
        for name, timings in result.timings.items()
    ]
    print(f"{job.net.name}, {job.task}, {job.rows} rows:", "; ".join(figures), file=sys.stderr)
    return result
