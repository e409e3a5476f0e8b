"""Run the contenders in turn on each job, and keep each one's best thread count."""

import statistics
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from .contenders import OURS
from .nets import Job
from .worker import Worker


class Timing(NamedTuple):
    seconds: float
    threads: int


@dataclass
class Result:
    job: Job
    timings: dict[str, list[Timing]]  # the median at each thread count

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


def race(workers: Sequence[Worker], job: Job, repeats: int, seconds: float) -> Result:
    """Time `job` in `repeats` rounds. Taking turns spreads any drift of the machine over all."""
    able = [worker for worker in workers if worker.ask("prepare", job)]
    if job.task == "fit":
        for worker in able:
            worker.ask("warm_up")
    else:
        answers = {worker.contender: worker.ask("answer") for worker in able}
        tolerance = 0.15 if job.int8 else 5e-2 if job.bfloat16 else 1e-3
        if fault := disagreement(answers, tolerance):
            raise RuntimeError(f"{fault} on {job.net}")

    rounds = [[worker.ask("measure", seconds) for worker in able] for _ in range(repeats)]
    result = Result(job, {})
    for worker, times in zip(able, zip(*rounds, strict=True), strict=True):
        timing = Timing(statistics.median(times), worker.threads)
        result.timings.setdefault(worker.contender, []).append(timing)

    figures = [
        f"{name} " + " / ".join(f"{timing.seconds * 1e6:.1f}" for timing in timings)
        for name, timings in result.timings.items()
    ]
    print(f"{job.net.name}, {job.task}, {job.rows} rows:", "; ".join(figures), file=sys.stderr)
    return result
