"""Measures the promises of docs/scaling.md about time and memory, and fails if one is broken.

    python -m benchmarks.guarantees [--only WORD ...]

Each row is measured in a process of its own. It needs Linux, glibc and an otherwise idle machine.
"""

import argparse
import contextlib
import multiprocessing
import os
import signal
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize  # noqa: F401 (or the first L-BFGS would be timed importing it)

import brisknet as bk
from brisknet.sklearn import MLPRegressor
from brisknet.tabular import TabularRegressor

from . import machine
from .report import _table

FORK = multiprocessing.get_context("fork")
CORES = sorted(os.sched_getaffinity(0))
ENDLESS = 10**6  # epochs

Call = Callable[[], Any]


class Promise(NamedTuple):
    what: str
    case: str
    limit: float
    unit: str
    measure: Callable[[], float]


def table(rows: int, *shape: int) -> tuple[np.ndarray, np.ndarray]:
    X = np.random.default_rng(0).random((rows, *shape), np.float32)
    return X, X.reshape(rows, -1)[:, :4].sum(axis=1)


def dense(inputs: int, *widths: int, **options: Any) -> bk.Network:
    return bk.Network([*(bk.Dense(w, "relu") for w in widths), bk.Dense(1)], inputs, **options)


def convolutional(side: int, filters: int) -> bk.Network:
    layers = [bk.Conv2D(filters, 3, activation="relu")] * 2
    layers += [bk.BatchNorm(), bk.GlobalAvgPool2D(), bk.Dense(1)]
    return bk.Network(layers, (side, side, 3))


def seconds(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


# Ctrl-C


def long_fit(model: Any, rows: int, *shape: int, order: Any = "C", **options: Any) -> Call:
    X, y = table(rows, *shape)
    return partial(model.fit, np.asarray(X, order=order), y, **options)


def long_prediction(model: Any, rows: int, *shape: int) -> Call:
    X, y = table(200, *shape)
    if not isinstance(model, bk.Network):
        model.fit(X, y)
    return partial(model.predict, np.broadcast_to(X[0], (rows, *shape)))


def endless_mlp(**options: Any) -> MLPRegressor:
    return MLPRegressor(
        hidden_layer_sizes=(512, 512), max_iter=ENDLESS, n_iter_no_change=ENDLESS, tol=0, **options
    )


LONG_CALLS: dict[str, Callable[[], Call]] = {
    "`fit`, batches of 1": lambda: long_fit(dense(4, 8), 10**6, 4, epochs=ENDLESS, batch_size=1),
    "`fit`, one batch of 50,000": lambda: long_fit(
        dense(16, 1024, 1024), 50_000, 16, epochs=ENDLESS, batch_size=None
    ),
    "`fit`, convolutions": lambda: long_fit(convolutional(96, 64), 512, 96, 96, 3, epochs=ENDLESS),
    "`fit`, L-BFGS": lambda: long_fit(dense(16, 512, 512, optimizer="lbfgs"), 50_000, 16),
    "`fit`, 50 million rows": lambda: long_fit(dense(1, 8), 50_000_000, 1, epochs=ENDLESS),
    "`fit`, 400 MB by columns, with a split": lambda: long_fit(
        dense(50, 64), 2_000_000, 50, order="F", epochs=ENDLESS, validation_fraction=0.1
    ),
    "`predict`, dense": lambda: long_prediction(dense(16, 2048, 2048), 10**7, 16),
    "`predict`, convolutions": lambda: long_prediction(convolutional(256, 64), 10**5, 256, 256, 3),
    "`MLPRegressor.fit`": lambda: long_fit(endless_mlp(early_stopping=True), 2_000_000, 16),
    "`MLPRegressor.predict`": lambda: long_prediction(
        MLPRegressor(hidden_layer_sizes=(512, 512), max_iter=1), 10**7, 16
    ),
    "`TabularRegressor.fit`": lambda: long_fit(TabularRegressor(effort=100), 200_000, 16),
    "`TabularRegressor.predict`": lambda: long_prediction(TabularRegressor(effort=0.05), 10**6, 16),
}


def interruption(prepare: Callable[[], Call]) -> float:
    """Return the longest wait for KeyboardInterrupt, in ms, over signals at several moments.

    The kernel's timer sends them, since a Python thread would first wait for the interpreter.
    """
    call, waits = prepare(), []
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for delay in (0.01, 0.08, 0.25, 0.5, 0.9):
        due = time.perf_counter() + delay
        try:
            signal.setitimer(signal.ITIMER_REAL, delay)
            call()
        except KeyboardInterrupt:
            waits.append(time.perf_counter() - due)
        else:
            raise RuntimeError("the call swallowed the signal, or ended before it")
    return 1000 * max(waits)


# Threads


def idle_share() -> float:
    bk.set_num_threads(max(len(CORES), 2))
    dense(256, 512, 512).fit(*table(2048, 256), epochs=2, batch_size=256)
    time.sleep(0.01)
    before = time.process_time()
    time.sleep(1)
    return 100 * (time.process_time() - before)


FITS: dict[str, Callable[[], Call]] = {
    "small": lambda: long_fit(dense(32, 64, 64), 20_000, 32, epochs=12, batch_size=128),
    "wide": lambda: long_fit(dense(784, 512, 512), 4096, 784, epochs=2, batch_size=128),
    "images": lambda: long_fit(convolutional(32, 32), 1024, 32, 32, 3, epochs=2),
}


def on_threads(fit: Call, threads: int) -> float:
    bk.set_num_threads(threads)
    return seconds(fit)


def slowdown(timed: Callable[[int], float], threads: int) -> float:
    """Return the median ratio of the time on that many threads to the time on one."""
    return statistics.median(timed(threads) / timed(1) for _ in range(5))


def on_one_core(prepare: Callable[[], Call]) -> float:
    os.sched_setaffinity(0, CORES[:1])
    return slowdown(partial(on_threads, prepare()), 8)


def spin(core: int) -> None:
    os.sched_setaffinity(0, [core])
    while True:
        pass


def beside_busy_neighbours(prepare: Callable[[], Call]) -> float:
    with contextlib.ExitStack() as stack:
        for core in CORES:
            neighbour = FORK.Process(target=spin, args=(core,))
            neighbour.start()
            stack.callback(neighbour.kill)
        return slowdown(partial(on_threads, prepare()), max(len(CORES), 2))


def in_a_process_a_core(prepare: Callable[[], Call]) -> float:
    fit = prepare()

    def run_all(threads: int) -> None:
        workers = [FORK.Process(target=on_threads, args=(fit, threads)) for _ in CORES]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
            if worker.exitcode:
                raise RuntimeError("a fit failed")

    return slowdown(lambda threads: seconds(partial(run_all, threads)), max(len(CORES), 2))


CROWDS = {
    "8 threads on one core": on_one_core,
    "a busy neighbour on each core": beside_busy_neighbours,
    "a process a core, each on all cores": in_a_process_a_core,
}


def late_epochs() -> float:
    """The weights and moments of all-zero columns decay towards subnormal numbers."""
    bk.set_num_threads(1)
    X, y = table(6400, 64)
    X[:, 4:] = 0
    ends = [time.perf_counter()]
    dense(64, 64, l2=1e-2).fit(X, y, 200, callbacks=lambda run: ends.append(time.perf_counter()))
    epochs = np.diff(ends)
    return float(np.median(epochs[-20:]) / np.median(epochs[1:6]))


# Memory

GROWING: dict[str, tuple[int, Callable[[int], Call]]] = {
    "`fit`": (
        200_000,
        lambda rows: long_fit(dense(32, 128, 64), rows, 32, epochs=2, validation_fraction=0.1),
    ),
    "`predict`": (500_000, lambda rows: partial(dense(32, 128, 64).predict, table(rows, 32)[0])),
    "`MLPRegressor.fit`": (
        200_000,
        lambda rows: long_fit(MLPRegressor(hidden_layer_sizes=(128, 64), max_iter=2), rows, 32),
    ),
    "`TabularRegressor.fit`": (
        20_000,
        lambda rows: long_fit(TabularRegressor(effort=0.05, n_members=2), rows, 16),
    ),
}


def added_megabytes(call: Call) -> float:
    before = machine.reset_peak_megabytes()
    call()
    return machine.peak_megabytes() - before


def growth(cost: Callable[[Call], float], rows: int, prepare: Callable[[int], Call]) -> float:
    """Return the cost of ten times the rows, as a multiple."""
    prepare(1000)()  # loads the code and starts the threads
    few, many = prepare(rows), prepare(10 * rows)
    return min(cost(many) for _ in range(2)) / statistics.median(cost(few) for _ in range(3))


def refusal() -> float:
    start = time.perf_counter()
    with contextlib.suppress(MemoryError):
        dense(10**6, 10**6, 10**6)
        raise RuntimeError("a network of 8 TB was built")
    return 1000 * (time.perf_counter() - start)


def repeated_calls() -> Iterator[tuple[str, int, Call]]:
    X, y = table(8, 4)
    net, mlp, gaps = (
        dense(4, 8),
        MLPRegressor(hidden_layer_sizes=(8,)).partial_fit(X, y),
        X * np.nan,
    )

    def partial_fit() -> None:
        mlp.partial_fit(X, y).loss_curve_.clear()  # the record is meant to grow

    def refused() -> None:
        with contextlib.suppress(ValueError):
            net.predict(gaps)

    yield "`predict`", 10**6, partial(net.predict, X)
    yield "`MLPRegressor.predict`", 10**6, partial(mlp.predict, X)
    yield "`partial_fit`", 10**5, partial_fit
    yield "`train_on_batch`", 10**5, partial(net.train_on_batch, X, y)
    yield "refused `predict`", 50_000, refused
    yield "build and `fit`", 10_000, lambda: dense(4, 8).fit(X, y, epochs=1)


def leaked_kilobytes(count: int, call: Call) -> float:
    def held_after(calls: int) -> float:
        for _ in range(calls):
            call()
        return 1024 * machine.reset_peak_megabytes()

    before = held_after(count // 10)
    return max(held_after(count) - before, 0)


def promises() -> Iterator[Promise]:
    for case, prepare in LONG_CALLS.items():
        yield Promise("Ctrl-C", case, 200, " ms", partial(interruption, prepare))
    yield Promise("Idle CPU", "the second after a fit", 0.5, "%", idle_share)
    for crowd, measure in CROWDS.items():
        for fit, prepare in FITS.items():
            yield Promise(
                "Against one thread", f"{crowd}; {fit}", 1.3, "×", partial(measure, prepare)
            )
    yield Promise("Late epochs against early", "all-zero columns", 1.3, "×", late_epochs)
    # Linear is 10. The larger data no longer fits the caches, and n log n would be about 12.
    for what, cost in (("time", seconds), ("memory", added_megabytes)):
        for case, (rows, prepare) in GROWING.items():
            measure = partial(growth, cost, rows, prepare)
            yield Promise(f"Ten times the rows: {what}", f"{case}, from {rows:,}", 15, "×", measure)
    yield Promise("Refusal", "a network of 8 TB", 100, " ms", refusal)
    for case, count, call in repeated_calls():
        yield Promise(
            "Leak", f"{count:,} × {case}", 512, " kB", partial(leaked_kilobytes, count, call)
        )


def measure_row(index: int) -> float:
    warnings.simplefilter("ignore")
    return list(promises())[index].measure()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", default=[], help="words that a row must all hold")
    words = parser.parse_args().only

    rows = []
    for index, (what, case, limit, unit, _) in enumerate(promises()):
        if all(word in f"{what} {case}" for word in words):
            with ProcessPoolExecutor(1, FORK) as process:
                value = process.submit(measure_row, index).result()
            shown = f"{value:.{2 if unit in '×%' else 0}f}{unit}"
            rows.append([what, case, shown, f"{limit:g}{unit}", "yes" if value <= limit else "NO"])
            print(*rows[-1], sep="; ", file=sys.stderr)
    if not rows:
        parser.error("no row holds all those words")
    print(
        _table(["Promise", "Case", "Measured", "Limit", "Kept"], rows, text_columns=2), end="\n\n"
    )
    print(f"{machine.processor()} ({bk.build_info()['isa']}), {len(CORES)} cores.")
    sys.exit(any(row[-1] == "NO" for row in rows))


if __name__ == "__main__":
    main()
