"""The engine of one network, and the traffic between it and NumPy."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from brisknet._base import _checks, _native
from brisknet._base._types import Array, Data
from brisknet._data import _arrays
from brisknet._data._examples import Examples
from brisknet._engine._architecture import Architecture
from brisknet._engine._objective import Objective
from brisknet._engine._state import Config, State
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
        self.writes_begun = self.writes_ended = 0

    @property
    def learning_rate(self) -> Rate | None:
        return getattr(self.config.optimizer, "learning_rate", None)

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
        history = self.scaling_fitted, self.feature_names, self.schedule_span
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
        self.schedule_span = state.schedule_span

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
        self.check_finite(what, targets.reshape(rows, -1), y)
        targets = self.objective.shape_targets(what, targets)
        self.objective.check_values(what, targets)
        weights = None
        if sample_weight is not None:
            what = f"{prefix} sample_weight"
            weights = _arrays.as_sample_weight(what, sample_weight, rows)
            self.check_finite(what, weights[:, None], weights)
            if self.objective.function:
                _checks.takes_sample_weight(f"{what} is given, but the loss", self.config.loss)
        return Examples(inputs, targets, weights)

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

    def evaluate(self, feed: Feed, metrics: dict[str, Metric]) -> dict[str, float]:
        examples = feed.examples
        loss, outputs = self.engine.evaluate(feed.dataset, examples.rows)
        if self.objective.function:
            loss, _ = self.objective.function.apply(
                outputs.copy(), feed.targets, feed.weights, examples.selection
            )
        scores = {"loss": loss + self.engine.penalty()}
        if metrics:
            targets, outputs = examples.targets[examples.selection], self.unscale(outputs)
            outputs, weights = self.objective.probabilities(outputs), examples.weights
            options = {} if weights is None else {"sample_weight": weights[examples.selection]}
            scores |= {name: float(f(targets, outputs, **options)) for name, f in metrics.items()}
        return scores

    def train(
        self, feed: Feed, batch_size: int, rates: Any, shuffle: bool, seconds: float = math.inf
    ) -> tuple[float, int]:
        """Pass over `feed` once. Return the mean loss with its penalty, and the rows trained on."""
        loss, penalty, rows = self.engine.train_epoch(
            self.dataset(feed), batch_size, rates, shuffle, feed.examples.rows, seconds=seconds
        )
        return loss + penalty, rows


def require_weight(operation: str, total: float) -> None:
    if not total:
        raise ValueError(f"{operation}: every row's weight is zero. Give some a positive weight.")
