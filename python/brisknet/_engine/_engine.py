"""The native network, and the traffic between it and NumPy."""

import functools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from brisknet._base import _native
from brisknet._base._types import Array, Data
from brisknet._data import _arrays
from brisknet._data._examples import Examples
from brisknet._data._sequences import Sequences
from brisknet._engine._architecture import Architecture
from brisknet._engine._objective import Objective, PythonLoss

T = TypeVar("T")


class Counters(NamedTuple):
    """With the seed, the whole state of the random numbers and of the bias corrections."""

    steps: int = 0
    epochs: int = 0  # that have ended
    optimizer_steps: int = 0  # since the optimizer's state was cleared
    epoch_steps: int = 0  # of an epoch that is under way or was cut short


class Snapshot(NamedTuple):
    """All that training changes, as it stood between two steps.

    The arrays are as `get_weights` lists them. A list of moments is empty if they are all zero.
    `unaveraged` holds the weights that the steps move, if `weights` are their moving average.
    """

    weights: Sequence[Array]
    first_moment: Sequence[Array] = ()
    second_moment: Sequence[Array] = ()
    counters: Counters = Counters()
    unaveraged: Sequence[Array] = ()

    def without_optimizer_state(self) -> "Snapshot":
        return Snapshot(self.weights, counters=self.counters._replace(optimizer_steps=0))


class Feed(NamedTuple):
    """Examples, and the same as the losses see them: targets scaled and class weights applied."""

    examples: Examples
    prepared: Examples
    dataset: "_native.core.Dataset"


class Engine:
    """The weights of an architecture, and what can be computed with them.

    Reading is always allowed. A change raises RuntimeError while another thread is the owner.

    Attributes:
        native: The object of the extension module.
        outputs: The taps of the network's outputs. A tap is a value, and whether it is activated.
    """

    def __init__(self, architecture: Architecture, precision: str, seed: int) -> None:
        self.architecture, self.precision, self.seed = architecture, precision, seed
        self.core = _native.core
        self.dtype: np.dtype[Any] = np.dtype(np.float64 if precision == "float64" else np.float32)
        self.outputs = [(output.value, True) for output in architecture.outputs]
        if precision == "bfloat16" and not self.core.bfloat16:
            _warn_of_missing_bfloat16()
        try:
            self.native = self.core.Network(
                [port.shape for port in architecture.graph.inputs],
                [
                    layer._build(label)
                    for layer, label in zip(architecture.layers, architecture.labels, strict=True)
                ],
                [(layer, inputs) for layer, inputs, _ in architecture.operations],
                [value for value, _ in self.outputs],
                precision,
                seed,
            )
        except MemoryError:
            count = architecture.size(range(len(architecture.tensors)))
            raise MemoryError(
                f"Network: {count:,} weights do not fit in memory. Use smaller layers."
            ) from None

    @property
    def counters(self) -> Counters:
        return Counters._make(self.native.counters())

    def limit_threads(self, count: int | None) -> None:
        """Give this engine a limit of its own, in place of `set_num_threads`."""
        self.native.max_threads = count or 0

    def blank_copy(self) -> "Engine":
        """Return an engine with the same settings, whose weights are still to be set."""
        engine = Engine(self.architecture, self.precision, self.seed)
        engine.limit_threads(self.native.max_threads)
        return engine

    def reserve(self, operation: str, function: Callable[[], T]) -> T:
        """Call a function as the owner, so that no other thread changes anything meanwhile."""
        try:
            return self.native.reserve(function)
        except self.core.BusyError as error:
            raise RuntimeError(f"{operation}: {error}") from None

    # Weights

    def get_weights(self, positions: Sequence[int] | None = None) -> list[Array]:
        weights = self.native.state(False)[0]
        return weights if positions is None else [weights[position] for position in positions]

    def layer_weights(self, layer: int) -> list[Array]:
        """Return the arrays of a layer that training does not change, without copying the rest."""
        return list(map(self.native.parameter, self.architecture.positions(layer)))

    def put_weights(
        self, arrays: Sequence[Array] | Mapping[int, Array], operation: str = "set_weights"
    ) -> None:
        """Set all weights, or those at some positions, at once and unchecked."""
        positions = range(len(self.architecture.tensors))
        listed = map(arrays.get, positions) if isinstance(arrays, Mapping) else arrays
        try:
            self.native.set_weights(tuple(map(_for_engine, listed)))
        except self.core.BusyError as error:
            raise RuntimeError(f"{operation}: {error}") from None

    def snapshot(self, *, with_moments: bool = True) -> Snapshot:
        weights, first, second, counters, unaveraged = self.native.state(with_moments)
        return Snapshot(weights, first, second, Counters(*counters), unaveraged)

    def restore(self, snapshot: Snapshot) -> None:
        weights, first, second = (tuple(map(_for_engine, arrays)) for arrays in snapshot[:3])
        unaveraged = tuple(map(_for_engine, snapshot.unaveraged))
        self.native.set_state(weights, first, second, snapshot.counters, unaveraged)

    def reset_optimizer(self) -> None:
        self.restore(self.snapshot(with_moments=False).without_optimizer_state())

    # Data

    def view(self, rows: Data) -> "Array | _native.core.View":
        if isinstance(rows, np.ndarray):
            return rows
        if isinstance(rows, Sequences):
            return self.core.sequences(rows.values, rows.starts)
        return self.core.csr(*_arrays.csr_parts(rows))

    def scan(self, rows: Data) -> None:
        """Raise the core's NonFiniteError if a value is not finite in the compute type."""
        self.native.check_finite(self.view(rows))

    def check_finite(self, what: str, rows: Data, given: Data) -> None:
        """Check the `rows` that were read from what the user has `given`."""
        try:
            self.native.check_finite(self.view(rows))
        except self.core.NonFiniteError as error:
            source = rows if isinstance(rows, Sequences) else given
            raise self.non_finite_error(what, source, error) from None

    def non_finite_error(self, what: str, given: Data, error: Exception) -> ValueError:
        _, row, column = error.args
        if isinstance(given, Sequences):
            steps = given.row(row)
            step, channel = divmod(column, steps[0].size)
            place = f"row {row}, step {step}" + f", channel {channel}" * (steps.ndim > 1)
            return _arrays.explain_non_finite(what, steps.flat[column], place, self.dtype.name)
        return _arrays.non_finite_error(what, given, row, column, self.dtype.name)

    def feed(
        self, objective: Objective, examples: Examples, class_weights: Sequence[Array | None] = ()
    ) -> Feed:
        prepared = examples.with_class_weights(class_weights) if class_weights else examples
        if objective.scales:
            targets = list(prepared.targets)
            for index, layer in objective.scales.items():
                mean, deviation = self.layer_weights(layer)
                y = targets[index]
                scaled = np.subtract(
                    y.values if isinstance(y, Sequences) else y, mean, dtype=np.float64
                )
                scaled /= deviation
                targets[index] = y.with_values(scaled) if isinstance(y, Sequences) else scaled
            prepared = prepared._replace(targets=tuple(targets))
        described = [
            (self.view(y), loss.are_indices(y), None if weights is None else self.view(weights))
            if loss.function is None
            else PythonLoss(loss, y, weights)
            for loss, y, weights in zip(objective.losses, *prepared[1:3], strict=True)
        ]
        inputs = tuple(map(self.view, examples.inputs))
        return Feed(examples, prepared, self.core.Dataset(inputs, tuple(described)))

    # Running

    def predict(
        self,
        inputs: Sequence[Data],
        taps: Sequence[tuple[int, bool]],
        dropout_seed: int | None = None,
    ) -> list[Any]:
        """Return some values for inputs that were read, as `_sequences.for_user` takes them.

        Raises the core's NonFiniteError and TokenError.
        """
        views = tuple(map(self.view, inputs))
        if dropout_seed is None:
            return self.native.predict(views, taps)
        return self.native.predict_with_dropout(views, taps, dropout_seed)

    def gradients(
        self, objective: Objective, feed: Feed, *, training: bool = False
    ) -> tuple[float, list[Array]]:
        """Return the loss on all of `feed`, with its penalty, and its gradients."""
        rows = row_numbers(feed.examples.rows)
        return self.native.gradients(feed.dataset, objective.native, rows, training)

    def trace(self, objective: Objective, examples: Examples, training: bool) -> tuple[Any, ...]:
        """Return the loss, its gradients, each operation's z, a and delta, and dLoss/dX."""
        try:
            return self.native.trace(
                self.feed(objective, examples).dataset, objective.native, training
            )
        except self.core.BusyError as error:
            raise RuntimeError(f"trace: {error}") from None

    def train(
        self,
        objective: Objective,
        rule: "_native.core.Optimizer",
        feed: Feed,
        batch_size: int,
        rates: Any,
        shuffle: bool = False,
        seconds: float = math.inf,
        resume: bool = False,
    ) -> tuple[float, int]:
        """Pass over `feed` once. Return the mean loss with its penalty, and the rows trained on.

        With `resume`, take only the steps that the unfinished epoch lacks, at `rates` for those
        alone. Without it, such an epoch is closed first.
        """
        rows = row_numbers(feed.examples.rows)
        loss, penalty, trained = self.native.train_epoch(
            feed.dataset, objective.native, rule, batch_size, rates, shuffle, rows, seconds, resume
        )
        return loss * objective.shown_share + penalty, trained


def row_numbers(rows: Array | None) -> Array | None:
    """Return a selection as int64. On Windows, `RandomState` and NumPy 1 count in int32."""
    return None if rows is None else np.ascontiguousarray(rows, np.int64)


def _for_engine(array: Array | None) -> Array | None:
    if array is None:
        return None
    return _arrays.for_core(array, np.float32 if array.dtype == np.float32 else np.float64)


@functools.cache
def _warn_of_missing_bfloat16() -> None:
    warnings.warn(
        'precision="bfloat16" needs the AVX-512 BF16 instructions, which are not available here, '
        "so the network computes in float32.",
        RuntimeWarning,
        stacklevel=2,
    )
