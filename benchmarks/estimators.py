"""The drop-in estimators beside scikit-learn's: whole fits, one-row calls and peak memory.

    python -m benchmarks.estimators [--only WORD ...] [--repeats N] [--threads N ...]

Both sides get the same data, parameters, seed and epochs, and each its best thread count. Every
measurement runs in a process of its own. Memory is read from /proc, so this needs Linux and glibc.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

import brisknet
import brisknet.sklearn
import sklearn
from sklearn import neural_network

from . import machine
from .report import _table
from .worker import _UNSET_VARIABLES

LIBRARIES = {"scikit-learn": neural_network, "brisknet": brisknet.sklearn}
SHORTEST_RUN = 0.1  # seconds
WORDS_PER_TEXT = 60


@dataclass(frozen=True)
class Case:
    group: str
    rows: int
    features: int
    classes: int  # 0 for regression
    epochs: int
    dtype: str
    options: dict[str, Any] = field(default_factory=dict, hash=False)
    call: str = "fit"

    def __str__(self) -> str:
        task = f"{self.classes} classes" if self.classes else "regression"
        if self.call != "fit":
            return f"`{self.call}`, {self.features} features, {task}"
        hidden = "-".join(map(str, self.options.get("hidden_layer_sizes", ())))
        unit = "iterations" if self.group == "lbfgs" else "epoch" + "s" * (self.epochs > 1)
        parts = [f"{self.rows:,} × {self.features:,}", task, hidden, f"{self.epochs} {unit}"]
        return ", ".join(filter(None, parts))


def cases() -> list[Case]:
    wide = {"hidden_layer_sizes": (512, 512)}
    lbfgs = {"solver": "lbfgs", "tol": 0}
    shapes: list[tuple[Any, ...]] = [
        ("default", 150, 4, 3, 200, {}),
        ("default", 500, 30, 2, 100, {}),
        ("default", 1_800, 64, 10, 30, {}),
        ("default", 20_000, 8, 0, 5, {}),
        ("default", 100_000, 20, 2, 2, {}),
        ("default", 100_000, 100, 0, 2, {}),
        ("early stopping", 150, 4, 0, 200, {"early_stopping": True}),
        ("early stopping", 20_000, 20, 2, 5, {"early_stopping": True}),
        ("wide", 4_000, 784, 10, 2, wide),
        ("sparse", 2_000, 50_000, 20, 1, {}),
        ("lbfgs", 150, 4, 3, 50, lbfgs),
        ("lbfgs", 2_000, 20, 0, 50, lbfgs),
        ("lbfgs", 20_000, 50, 5, 10, lbfgs),
    ]
    dtypes = ("float32", "float64")
    fits = [Case(*shape[:5], dtype, shape[5]) for shape in shapes for dtype in dtypes]
    calls = [("predict", 3), ("predict_proba", 2), ("predict", 0)]
    calls += [("partial_fit", 3), ("partial_fit", 0)]
    return fits + [
        Case("one row", 200, 20, classes, 1, dtype, call=call)
        for call, classes in calls
        for dtype in dtypes
    ]


@lru_cache(1)
def data(case: Case) -> tuple[Any, Any]:
    random = np.random.default_rng(0)
    if case.group == "sparse":
        stored = case.rows * WORDS_PER_TEXT
        words = (case.features ** random.random(stored)).astype(np.int32) - 1  # Zipf's law
        starts = np.arange(0, stored + 1, WORDS_PER_TEXT, dtype=np.int32)
        values = random.random(stored).astype(case.dtype)
        X = sparse.csr_array((values, words, starts), (case.rows, case.features))
        X.sum_duplicates()
    else:
        X = random.standard_normal((case.rows, case.features), case.dtype)
    scores = X @ random.standard_normal((case.features, case.classes or 1), case.dtype)
    if case.classes:
        return X, (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    return X, np.sin(scores[:, 0] / scores.std())


def _seconds(call: Callable[[], Any], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def measure(case: Case, library: str, threads: int) -> tuple[float, float, int]:
    """Return the seconds per call, the first call's peak of added megabytes, and its epochs."""
    warnings.simplefilter("ignore")
    threadpool_limits(threads)
    X, y = data(case)
    kind = getattr(LIBRARIES[library], "MLPClassifier" if case.classes else "MLPRegressor")
    options = {"max_iter": case.epochs, "n_iter_no_change": np.inf, "random_state": 0}
    mlp = kind(**options, **case.options)
    kind(**options | case.options | {"max_iter": 1}).fit(X[:150, :4], y[:150])  # loads the code
    if case.call != "fit":
        mlp.fit(X, y)
        X, y = X[:1], y[:1]
    method, arguments = getattr(mlp, case.call), (X, y) if case.call.endswith("fit") else (X,)

    before = machine.reset_peak_megabytes()
    seconds = _seconds(lambda: method(*arguments), 1)
    megabytes = machine.peak_megabytes() - before
    count = 1
    while seconds * count < SHORTEST_RUN:
        count = round(1.5 * SHORTEST_RUN / seconds) + 1
        seconds = _seconds(lambda: method(*arguments), count)
    return seconds, megabytes, mlp.n_iter_


def race(case: Case, threads: list[int], repeats: int) -> list[tuple[float, float]]:
    """Return each library's median seconds at its best thread count, and its megabytes there."""
    data(case)  # made once, and inherited
    runs: dict[tuple[str, int], list[tuple[float, float, int]]] = {}
    for _ in range(repeats):
        for count in threads[:1] if case.call != "fit" else threads:
            for library in LIBRARIES:
                with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
                    run = process.submit(measure, case, library, count).result()
                runs.setdefault((library, count), []).append(run)
    if {epochs for listed in runs.values() for _, _, epochs in listed} != {case.epochs}:
        raise RuntimeError(f"a fit of {case} stopped early, so the times cannot be compared")
    medians = {key: tuple(np.median(listed, axis=0)[:2]) for key, listed in runs.items()}
    return [min(v for (name, _), v in medians.items() if name == library) for library in LIBRARIES]


def _duration(seconds: float) -> str:
    value, unit = (seconds * 1e6, "µs") if seconds < 1e-3 else (seconds * 1e3, "ms")
    return f"{value:,.{int(value < 100)}f} {unit}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", default=[], help="words that a row must all hold")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, nargs="+", default=machine.thread_counts())
    arguments = parser.parse_args()

    rows, speedups = [], []
    for case in cases():
        if not all(word in f"{case.group} {case} {case.dtype}" for word in arguments.only):
            continue
        (theirs, their_peak), (ours, our_peak) = race(case, arguments.threads, arguments.repeats)
        memory = f"{their_peak:.1f} / {our_peak:.1f}" if case.call == "fit" else ""
        times = [_duration(theirs), _duration(ours), f"{theirs / ours:.1f}×"]
        rows.append([case.group, str(case), case.dtype, *times, memory])
        print(*rows[-1], sep="; ", file=sys.stderr)
        if case.group == "default":
            speedups.append(theirs / ours)

    header = ["Kind", "Case", "dtype", *LIBRARIES, "Speed-up", "Peak MB, theirs / ours"]
    print(_table(header, rows, text_columns=3), end="\n\n")
    if speedups:
        print(f"Default network: {statistics.geometric_mean(speedups):.1f}× as a geometric mean.")
    print(
        f"{machine.processor()} ({brisknet.build_info()['isa']}), scikit-learn "
        f"{sklearn.__version__}; the median of {arguments.repeats} runs at the best of "
        f"{' or '.join(map(str, arguments.threads))} threads."
    )


if __name__ == "__main__":
    if os.environ.keys() & set(_UNSET_VARIABLES):  # NumPy has read them already, so start again
        kept = {name: value for name, value in os.environ.items() if name not in _UNSET_VARIABLES}
        os.execve(sys.executable, sys.orig_argv, kept)
    main()
