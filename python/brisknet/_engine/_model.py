"""The engine of one network, and the traffic between it and NumPy."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from brisknet._base import _checks, _native
from brisknet._base._types import Array, Data
from brisknet._data import _arrays, _tally
from brisknet._data._examples import Examples, without_idle_targets
from brisknet._engine._architecture import Architecture
from brisknet._engine._objective import Objective
from brisknet._engine._state import Bookmark, Config, State
from brisknet.layers import Dense, Standardize
from brisknet.metrics import Metric
from brisknet.optimizers import GradientDescent
from brisknet.schedules import Rate

Store = Literal["weights", "gradients", "first_moment", "second_moment"]
_MOMENTS: tuple[Store, ...] = ("first_moment", "second_moment")
_COUNTERS = ("steps", "epochs", "optimizer_steps")


class DivergenceError(ArithmeticError, ValueError):
    """Training met a loss or weight that is not finite. The last finite weights were kept."""

    @classmethod
    def during(cls, operation: str, moment: str) -> "DivergenceError":
        return cls(
            f"{operation}: training diverged {moment}: the loss or a weight is no longer finite. "
            "The last finite weights were kept. Scale the data (a Standardize() layer, "
            "scale_targets=True), lower the learning rate, or set the optimizer's clip_norm."
        )

    @classmethod
    def in_outputs(cls, operation: str, row: int) -> "DivergenceError":
        return cls(
            f"{operation}: the outputs for row {row} overflow and are not finite (NaN or "
            'infinity). Scale the inputs as in training, or use precision="float64".'
        )


class Feed(NamedTuple):
    """Examples as the loss sees them: targets scaled, and class weights multiplied in."""

    examples: Examples
    dataset: "_native.core.Dataset"
    targets: Array
    weights: Array | None


class Model:
    """What stands behind a `Network`. It does no locking.

    Attributes:
        target_scale: [mean, deviation] of each output with `scale_targets`, else empty.
        shown_share: The part of the minimised loss that `train` reports.
        writes_begun, writes_ended: Count the writes to the weights from Python. Readers take no
            lock: they note the second before they start, and compare it with the first after.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self.core = _native.core
        self.dtype: np.dtype[Any] = np.dtype(
            np.float64 if config.precision == "float64" else np.float32
        )
        self.architecture = Architecture(config.layers, config.input_shape, config.scale_targets)
        self.objective = objective = Objective(config.loss, self.architecture, config.scale_targets)
        self.engine = self.architecture.build(config.precision, config.seed)
        self.engine.set_objective(
            objective.name, objective.parameters, config.l2, custom=objective.function
        )
        if isinstance(config.optimizer, GradientDescent):
            self.engine.set_optimizer(**config.optimizer._options())
        self.target_scale: list[Array] = []
        if config.scale_targets:
            self.target_scale = [np.full(objective.outputs, v, self.dtype) for v in (0, 1)]
        self.scaling_fitted = False
        self.feature_names: tuple[str, ...] | None = None
        self.schedule_span = (0, 0)
        self.bookmark: Bookmark | None = None
        self.shown_share = 1.0
        self.writes_begun = self.writes_ended = 0
        self._epoch_start = (0, 0)  # the engine's "epochs" and "steps" when an epoch last began

    @property
    def learning_rate(self) -> Rate | None:
        return getattr(self.config.optimizer, "learning_rate", None)

    # The engine's counters and settings

    @property
    def epochs(self) -> int:
        return self.engine.epochs

    @property
    def optimizer_steps(self) -> int:
        return self.engine.optimizer_steps

    @property
    def epoch_steps(self) -> int:
        """The steps taken in an unfinished epoch."""
        epochs, steps = self._epoch_start
        return self.engine.steps - steps if self.engine.epochs == epochs else 0

    @property
    def max_threads(self) -> int:
        return self.engine.max_threads

    @max_threads.setter
    def max_threads(self, count: int) -> None:
        self.engine.max_threads = count

    def set_objective_per_weight(self, objective: Objective, l2: float, scale: float) -> None:
        """Minimise (scale * sum(weight * loss) + l2 / 2 * sum(W**2)) / the batch's total weight."""
        self.objective = objective
        self.engine.set_objective(objective.name, objective.parameters, l2, scale, per_weight=True)

    def set_update_rule(self, rule: str, **options: Any) -> None:
        """Choose a rule that no `Optimizer` describes. The moments stay."""
        self.engine.set_optimizer(rule, **options)

    def reset_optimizer(self) -> None:
        self.engine.reset_optimizer()

    def penalty(self) -> float:
        return self.engine.penalty()

    # Weights and state

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Surround every write to the views of the weights."""
        try:
            self.writes_begun += 1
            yield
            self.engine.weights_changed()
        finally:
            self.writes_ended = self.writes_begun

    def require_no_write(self, operation: str, since: int) -> None:
        """Refuse a result that may mix old weights with new ones."""
        if self.writes_begun != since:
            raise RuntimeError(
                f"{operation}: another thread changed the weights meanwhile. Try again, or change "
                "a copy.deepcopy(net) and swap it in."
            )

    def read(self, store: Store) -> list[Array]:
        """Return copies of the layers' arrays, in their public shapes."""
        views = zip(self.engine.tensors(store), self.architecture.tensors, strict=False)
        return [view.copy().reshape(tensor.shape) for view, tensor in views]

    def _write(self, store: Store, arrays: Sequence[Array]) -> None:
        for view, array in zip(self.engine.tensors(store), arrays, strict=False):
            view[...] = array.reshape(view.shape)

    def get_weights(self) -> list[Array]:
        return self.read("weights") + [array.copy() for array in self.target_scale]

    def put_weights(self, arrays: Sequence[Array]) -> None:
        """Set all weights, unchecked."""
        with self.writing():
            self._write("weights", arrays)
            if self.target_scale:
                self.target_scale = [array.astype(self.dtype) for array in arrays[-2:]]

    def set_weights(self, operation: str, arrays: Any) -> None:
        tensors = self.architecture.tensors
        if not isinstance(arrays, (list, tuple)):
            raise TypeError(f"{operation}: pass a list of arrays, as get_weights returns.")
        if len(arrays) != len(tensors):
            raise ValueError(
                f"{operation}: got {len(arrays)} arrays, but the network has {len(tensors)}, of "
                f"shapes {[tensor.shape for tensor in tensors]}."
            )
        self.put_weights([self._check_tensor(operation, *pair) for pair in enumerate(arrays)])

    def _check_tensor(self, operation: str, position: int, value: Data) -> Array:
        layer, name, shape, *_ = self.architecture.tensors[position]
        what = f"{operation}: {name} of {self.architecture.describe(layer)}"
        array = _arrays.as_finite(what, value, self.dtype)
        if array.shape != shape:
            hint = " Transpose it: W is (inputs, units)." if array.shape[::-1] == shape else ""
            raise ValueError(f"{what} must have shape {shape}, not {array.shape}.{hint}")
        if name == "variance" and array.min() < 0:
            raise ValueError(f"{what} must not be negative.")
        if name == "deviation" and array.min() <= 0:
            raise ValueError(f"{what} must be positive.")
        return array

    def positions_of(self, layer: int | None) -> list[int]:
        """Return where a layer's arrays stand in `get_weights`."""
        return [i for i, tensor in enumerate(self.architecture.tensors) if tensor.layer == layer]

    def set_layer_weights(self, operation: str, layer: int | None, arrays: Sequence[Data]) -> None:
        positions = self.positions_of(layer)
        if len(arrays) != len(positions):
            names = ", ".join(self.architecture.tensors[i].name for i in positions)
            raise ValueError(
                f"{operation}: the weights of {self.architecture.describe(layer)} are [{names}], "
                f"but {len(arrays)} arrays were given."
            )
        weights = self.get_weights()
        for position, array in zip(positions, arrays, strict=True):
            weights[position] = self._check_tensor(operation, position, array)
        self.put_weights(weights)

    def state(self) -> State:
        arrays = {"weights": self.get_weights()}
        if self.engine.optimizer_steps:
            arrays |= {store: self.read(store) for store in _MOMENTS}
        counters = {name: getattr(self.engine, name) for name in _COUNTERS}
        counters["epoch_steps"] = self.epoch_steps
        bookmark = self.bookmark and self.bookmark.copy()
        history = self.scaling_fitted, self.feature_names, self.schedule_span, bookmark
        return State(self.config, arrays, counters, *history)

    @classmethod
    def from_state(cls, state: State) -> "Model":
        model = cls(state.config)
        model.restore(state)
        return model

    def restore(self, state: State) -> None:
        """Take all but the settings from the state of a model with arrays of the same shapes."""
        self.put_weights(state.arrays["weights"])
        for store in _MOMENTS:
            if store in state.arrays:
                self._write(store, state.arrays[store])
        for name in _COUNTERS:
            setattr(self.engine, name, state.counters[name])
        self.scaling_fitted, self.feature_names = state.scaling_fitted, state.feature_names
        self.schedule_span, self.bookmark = state.schedule_span, state.bookmark
        self._epoch_start = self.engine.epochs, self.engine.steps - state.counters["epoch_steps"]

    # Data

    def read_inputs(self, what: str, X: Data) -> Data:
        """Return one example a row, as an array or a CSR matrix."""
        shape, reader = self.architecture.shapes[0], self.architecture.describe(0)
        if _arrays.is_sparse(X):
            if not isinstance(first := self.config.layers[0], Dense):
                scaler = isinstance(first, Standardize)
                raise TypeError(
                    f"{what} is sparse, which needs Dense as the first layer, not {reader}. "
                    f"{'Centring would fill in the zeros. ' if scaler else ''}"
                    "Start with Dense, or pass X.toarray()."
                )
            return _arrays.as_csr(what, X, shape, reader)
        _arrays.refuse_reordered(what, X, self.feature_names)
        return _arrays.as_rows(what, X, shape, reader)

    def view(self, inputs: Data) -> "Array | _native.core.Csr":
        if isinstance(inputs, np.ndarray):
            return inputs
        return self.core.Csr(*_arrays.csr_parts(inputs))

    def non_finite_error(self, what: str, given: Data, error: Exception) -> ValueError:
        row, column = error.args
        return _arrays.non_finite_error(what, given, row, column, self.dtype.name)

    def scan(self, rows: Data) -> None:
        """Raise NonFiniteError if a value is not finite in the compute type."""
        self.engine.check_finite(self.view(rows))

    def check_finite(self, what: str, rows: Data, given: Data) -> None:
        """Check the `rows` that were read from what the user has `given`."""
        try:
            self.engine.check_finite(self.view(rows))
        except self.core.NonFiniteError as error:
            raise self.non_finite_error(what, given, error) from None

    def examples(
        self, prefix: str, X: Data, y: Data, sample_weight: Data = None, *, scan: bool = True
    ) -> Examples:
        """Check everything about some data. `prefix` opens the messages, as in "fit:".

        Without `scan`, X's values are left to the forward pass, which checks them as it reads.
        """
        inputs = self.read_inputs(f"{prefix} X", X)
        rows = inputs.shape[0]
        what = f"{prefix} y"
        targets = _arrays.as_numbers(what, y)
        if targets.shape[:1] != (rows,) or not targets.size:
            raise ValueError(
                f"{what} has shape {targets.shape}, but X has {rows} rows. Pass one target a row."
            )
        if scan:
            self.check_finite(f"{prefix} X", inputs, X)
        weights = None
        if sample_weight is not None:
            name = f"{prefix} sample_weight"
            weights = _arrays.as_sample_weight(name, sample_weight, rows)
            self.check_finite(name, weights[:, None], weights)
            if self.objective.function:
                _checks.takes_sample_weight(f"{name} is given, but the loss", self.config.loss)
        return Examples(inputs, self.read_targets(what, targets, y, weights), weights)

    def read_targets(
        self,
        what: str,
        targets: Array,
        given: Data,
        weights: Array | None,
        *,
        is_finite: bool = False,
    ) -> Array:
        """Check and shape the `targets` read from `given`. A row of weight 0 may hold anything."""
        if weights is not None:
            if self.objective.is_classifier:  # valid labels stay, since they stratify a split
                with contextlib.suppress(ValueError):
                    return self.read_targets(what, targets, given, None)
            targets = without_idle_targets(targets, weights)
        if not is_finite:
            self.check_finite(what, targets.reshape(len(targets), -1), given)
        targets = self.objective.shape_targets(what, targets)
        self.objective.check_values(what, targets)
        return targets

    def feed(self, examples: Examples, class_weights: Array | None = None) -> Feed:
        targets, weights = examples.targets, examples.loss_weights(class_weights)
        if self.target_scale:
            mean, deviation = self.target_scale
            targets = np.subtract(targets, mean, dtype=np.float64)
            targets /= deviation
        native_targets = targets
        if self.objective.function:
            native_targets = np.broadcast_to(0.0, (len(targets), self.objective.outputs))
        inputs = self.view(examples.inputs)
        return Feed(examples, self.core.Dataset(inputs, native_targets, weights), targets, weights)

    def batch(
        self, operation: str, X: Data, y: Data, sample_weight: Data, *, scan: bool = True
    ) -> Examples:
        """As `examples`, for data that stands alone and so must weigh something."""
        examples = self.examples(f"{operation}:", X, y, sample_weight, scan=scan)
        require_weight(operation, examples.total_weight())
        return examples

    def dataset(self, feed: Feed) -> "_native.core.Dataset":
        """Return the engine's view of `feed`, and point a Python loss at its targets."""
        if self.objective.function:
            self.objective.function.targets = feed.targets
            self.objective.function.weights = feed.weights
        return feed.dataset

    # Running

    def predict(self, inputs: Data, layer: int = -1, activated: bool = True) -> Array:
        """Return a layer's values for inputs that were read already. Raises NonFiniteError."""
        view = inputs if type(inputs) is np.ndarray else self.view(inputs)
        return self.engine.predict(view, layer, activated)

    def forward(self, operation: str, X: Data, layer: int = -1, activated: bool = True) -> Array:
        what = f"{operation}: X"
        inputs, writes = self.view(self.read_inputs(what, X)), self.writes_ended
        try:
            values = self.engine.predict(inputs, layer, activated)
        except self.core.NonFiniteError as error:
            raise self.non_finite_error(what, X, error) from None
        self.require_no_write(operation, writes)
        return values

    def unscale(self, outputs: Array) -> Array:
        """Bring outputs to the targets' units, in place."""
        if self.target_scale:
            mean, deviation = self.target_scale
            outputs *= deviation
            outputs += mean
        return outputs

    def score_pieces(self, operation: str, feed: Feed) -> Iterator[tuple[Examples, float, Array]]:
        """Yield some rows at a time, with their loss without the penalty and their outputs."""
        for piece in _tally.pieces(feed.examples, self.objective.outputs):
            loss, outputs = self.engine.evaluate(feed.dataset, piece.rows)
            if _arrays.first_nan_row(outputs) is not None:
                rows = np.arange(len(piece.targets))[piece.selection]
                is_bad = np.isnan(outputs).any(axis=1)
                if piece.weights is not None:
                    is_bad &= piece.weights[rows] > 0
                if is_bad.any():
                    raise DivergenceError.in_outputs(operation, rows[is_bad.argmax()])
            if self.objective.function:
                loss, _ = self.objective.function.apply(
                    outputs.copy(), feed.targets, feed.weights, piece.selection
                )
            yield piece, loss, outputs

    def evaluate(self, operation: str, feed: Feed, metrics: dict[str, Metric]) -> dict[str, float]:
        examples, total = feed.examples, self.engine.penalty()
        tally = _tally.Tally(metrics, examples, self.objective.outputs) if metrics else None
        for piece, loss, outputs in self.score_pieces(operation, feed):
            total += loss * (piece.size / examples.size)
            if tally:
                tally.add(piece, self.objective.probabilities(self.unscale(outputs)))
        return {"loss": total, **tally.scores()} if tally else {"loss": total}

    def gradients(self, feed: Feed) -> tuple[float, list[Array]]:
        """Return the loss of `predict` on all of `feed`, with its penalty, and its gradients."""
        loss = sum(self.engine.compute_gradients(self.dataset(feed), feed.examples.rows, False))
        return loss, self.read("gradients")

    def train(
        self,
        feed: Feed,
        batch_size: int,
        rates: Any,
        shuffle: bool,
        seconds: float = math.inf,
        resume: bool = False,
    ) -> tuple[float, int]:
        """Pass over `feed` once. Return the mean loss with its penalty, and the rows trained on.

        With `resume`, take only the steps that the unfinished epoch lacks, at `rates` for those
        alone. Without it, such an epoch is closed first.
        """
        engine, order, wanted = self.engine, feed.examples.rows, feed.examples.size
        epochs, steps = engine.epochs, engine.steps
        if resume:
            from brisknet.reference import randomness

            order = np.arange(wanted) if order is None else order
            if shuffle:
                order = order[randomness.shuffled(wanted, self.config.seed, epochs)]
            order, shuffle = order[self.epoch_steps * batch_size :], False
            if not (wanted := len(order)):
                engine.epochs += 1
                return math.nan, 0
        else:
            if epochs == self._epoch_start[0] and steps > self._epoch_start[1]:
                engine.epochs = epochs = epochs + 1
            self._epoch_start = epochs, steps
        loss, penalty, rows = engine.train_epoch(
            self.dataset(feed), batch_size, rates, shuffle, order, seconds
        )
        if rows < wanted:
            engine.epochs = epochs
        return loss * self.shown_share + penalty, rows


def require_weight(operation: str, total: float) -> None:
    if not total:
        raise ValueError(f"{operation}: every row's weight is zero. Give some a positive weight.")
