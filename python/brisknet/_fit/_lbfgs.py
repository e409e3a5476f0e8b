"""SciPy's L-BFGS over the engine's gradient."""

import functools
import math
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import threadpoolctl

from brisknet._base import _checks
from brisknet._base._types import Array
from brisknet._data import _arrays
from brisknet._engine._architecture import Architecture
from brisknet._engine._engine import Engine, Feed
from brisknet._engine._errors import DivergenceError
from brisknet._engine._objective import Objective
from brisknet.optimizers import LBFGS


def check_usable(architecture: Architecture, is_chunked: bool) -> None:
    if is_chunked:
        raise ValueError("fit: LBFGS takes all rows at once. Pass X and y, or use Adam for chunks.")
    for layer, label in zip(architecture.layers, architecture.labels, strict=True):
        if layer.is_random:
            raise ValueError(
                f"fit: LBFGS needs the same loss at each try, but "
                f"{label} is random. Remove it, or use Adam."
            )
    try:
        import scipy.optimize  # noqa: F401
    except ImportError as error:
        raise ImportError("fit: LBFGS needs SciPy: pip install 'brisknet[lbfgs]'.") from error


class _Problem:
    """The loss as a function of one vector that holds the trainable parameters.

    Points are tried on a copy of the engine, so that nobody sees or saves one that is rejected.
    """

    def __init__(self, engine: Engine, objective: Objective, feed: Feed) -> None:
        self.engine, self.objective, self.feed = engine.blank_copy(), objective, feed
        self.positions = [i for i, t in enumerate(engine.architecture.tensors) if t.trainable]
        self.weights = engine.get_weights()
        self.accepted = self._pack(self.weights)
        self.loss = math.nan  # at `accepted`

    def _pack(self, arrays: list[Array]) -> Array:
        return np.concatenate([arrays[i].ravel() for i in self.positions], dtype=np.float64)

    def weights_at(self, point: Array) -> list[Array]:
        point, start = _arrays.cast(point, self.engine.dtype), 0
        for position in self.positions:
            old = self.weights[position]
            self.weights[position] = point[start : start + old.size].reshape(old.shape)
            start += old.size
        return self.weights

    def __call__(self, point: Array) -> tuple[float, Array]:
        self.engine.put_weights(self.weights_at(point))
        loss, gradients = self.engine.gradients(self.objective, self.feed)
        gradient = self._pack(gradients)
        if math.isfinite(loss) and np.isfinite(gradient).all():
            self.loss = loss if math.isnan(self.loss) else self.loss
            return loss, gradient
        if math.isnan(self.loss):
            raise DivergenceError.during("fit", "at its start")
        # The line search went too far. Infinity would end it; a worse loss makes it step back.
        return self.loss + abs(self.loss) + 1, np.zeros_like(gradient)


class _SerialBlas:
    """Holds BLAS to one thread from the first search's start to the last one's end.

    SciPy's dot products are too short to gain from threads. These would change the sums' bits, and
    spin on the cores that the engine needs: on a busy machine, a search took 40 times as long.
    Nobody waits for anybody here, and the next search mends whatever an interrupt has left undone.
    """

    def __init__(self) -> None:
        self._searching: set[int] = set()  # the threads' identities
        self._original: dict[Any, int] = {}  # each library's own number of threads

    @functools.cached_property
    def _libraries(self) -> Any:
        # Finding them takes milliseconds.
        return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers

    def hold(self) -> None:
        self._searching.add(threading.get_ident())
        self._limit()

    def release(self) -> None:
        self._searching.discard(threading.get_ident())
        if self._searching:
            return
        for library, threads in self._original.copy().items():
            library.set_num_threads(threads)
        self._original.clear()
        if self._searching:  # another search began meanwhile
            self._limit()

    def _limit(self) -> None:
        for library in self._libraries:
            if (threads := library.num_threads) and threads > 1:
                self._original[library] = threads
                library.set_num_threads(1)


_serial_blas = _SerialBlas()


class Outcome(NamedTuple):
    iterations: int
    loss: float
    failure: str  # SciPy's words, or empty if a tolerance was met


def minimize(
    engine: Engine,
    objective: Objective,
    feed: Feed,
    settings: LBFGS,
    iterations: int,
    report: Callable[[float], bool],
    evaluations: int = _checks.LARGEST_SIZE,
) -> Outcome:
    """Iterate until a tolerance or limit is reached, or `report(loss)` returns False."""
    from scipy import optimize

    problem = _Problem(engine, objective, feed)
    reported = 0

    def on_iteration(intermediate_result: Any) -> None:
        nonlocal reported
        problem.accepted, problem.loss = intermediate_result.x.copy(), intermediate_result.fun
        engine.put_weights(problem.weights_at(problem.accepted))
        reported += 1
        goes_on = report(float(problem.loss))
        if len(problem.positions) < len(problem.weights):  # a callback may have set the others
            problem.weights = engine.get_weights()
        if not goes_on:
            raise StopIteration

    options = {
        "maxcor": settings.history_size,
        "gtol": settings.gradient_tolerance,
        "ftol": settings.loss_tolerance,
        "maxiter": iterations,
        "maxfun": evaluations,
        "maxls": 50,  # unscaled data needs more than the default of 20
    }
    try:
        _serial_blas.hold()
        result = optimize.minimize(
            problem,
            problem.accepted,
            method="L-BFGS-B",
            jac=True,
            callback=on_iteration,
            options=options,
        )
    finally:
        _serial_blas.release()
    return Outcome(reported, float(problem.loss), "" if result.success else result.message)
