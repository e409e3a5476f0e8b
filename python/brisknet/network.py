"""The network: layers, a loss and an optimizer around one native engine."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from brisknet import inspection, metrics
from brisknet._base import _checks
from brisknet._base._types import Array, Data, PathLike, Shape
from brisknet._engine._guard import Guard
from brisknet._engine._model import DivergenceError, Model
from brisknet._engine._state import Config, State, Unsaved
from brisknet._fit import _training
from brisknet._fit._training_data import TrainingData
from brisknet.callbacks import CallbackLike, History
from brisknet.layers._base import Layer, TrainableLayer
from brisknet.losses import LossLike
from brisknet.metrics import MetricsLike
from brisknet.optimizers import GradientDescent, Optimizer
from brisknet.schedules import Rate

if TYPE_CHECKING:
    from brisknet._io._files import Contents

__all__ = ["Network"]


class Summary(str):
    """Text that shows as it is at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return str(self)


class Network:
    """A feed-forward network that minimises mean(row weight * loss) + l2 / 2 * sum(W**2).

    Rows are examples, and channels come last. Data may be an array of any real dtype and layout,
    a nested list, a data frame, a CPU tensor or, before a `Dense` layer, a SciPy sparse matrix.

    Args:
        layers: The layers, from input to output.
        input_shape: One example's shape: features, (length, channels) or (height, width, channels).
        loss: A name, a loss object or a function. The default is "cross_entropy" after softmax,
            "binary_cross_entropy" after sigmoid, and otherwise "mse".
        optimizer: An optimizer, or its name for its defaults.
        l2: The penalty on the weight matrices and kernels.
        precision: "float32", "float64" or "bfloat16". The last narrows only the operands of the
            products: weights, optimizer state, inputs and outputs are float32.
        seed: Decides the starting weights, shuffles, dropout, augmentation and validation split.
            None draws one.
        scale_targets: Standardise the targets at the first `fit`. Predictions and metrics come in
            the original units, and losses in the scaled ones.
    """

    def __init__(
        self,
        layers: Sequence[Layer],
        input_shape: int | Sequence[int],
        loss: LossLike | None = None,
        optimizer: Optimizer | str = "adam",
        l2: float = 0.0,
        precision: str = "float32",
        seed: int | None = 0,
        scale_targets: bool = False,
    ) -> None:
        settings: Any = (layers, input_shape, loss, optimizer, l2, precision, seed, scale_targets)
        model = Model(Config(*settings))
        for index, layer in enumerate(layers):
            if isinstance(layer, TrainableLayer) and layer.weights is not None:
                model.set_layer_weights("Network", index, layer.weights)
        self._guard = Guard()
        self._adopt(model)

    def _adopt(self, model: Model) -> None:
        self._model = model
        # `predict` takes about a microsecond, so what it needs is one look-up away.
        self._engine = model.engine
        self._example_shape = model.config.input_shape

    # Training

    def fit(
        self,
        X: Data,
        y: Data = None,
        epochs: int | None = None,
        batch_size: int | None = 64,
        shuffle: bool = True,
        sample_weight: Data = None,
        validation_data: Sequence[Data] | None = None,
        progress: bool | None = None,
        *,
        validation_fraction: float | None = None,
        class_weight: Mapping[int, float] | Literal["balanced"] | None = None,
        metrics: MetricsLike = (),
        callbacks: CallbackLike | Sequence[CallbackLike] = (),
        time_limit: float | None = None,
    ) -> History:
        """Train on from the present weights, and return each epoch's losses and metrics.

        Args:
            X: (rows, *input_shape). Or, without `y`, chunks of (X, y) or (X, y, sample_weight):
                an iterable that can be read many times, or a function that returns an iterator.
            y: (rows, outputs), or (rows,) for one output or for class indices.
            epochs: Passes over the data. The default is 10, and for `LBFGS` up to 1,000.
            batch_size: Rows per step; None for all.
            shuffle: Draw a new order of the rows, within each chunk, for each epoch.
            sample_weight: A factor on each row's loss.
            validation_data: (X, y) or (X, y, sample_weight), scored after each epoch.
            progress: Show a bar. By default, only long fits in a terminal or notebook do.
            validation_fraction: Hold out this share of the rows instead, stratified for classes.
            class_weight: A factor by label, or "balanced". It weights "val_loss" too.
            metrics: Names or functions, scored on the validation rows or else the training rows.
            callbacks: Such as `EarlyStopping()`, or functions of the `Run`, called each epoch.
            time_limit: Seconds after which to stop, in mid-epoch too. The next fit on the same
                rows and batch size finishes that epoch as its first.

        Raises:
            DivergenceError: The loss became NaN or infinite. The weights go back to before that
                epoch, or chunk, and the optimizer starts afresh.
        """
        with self._guard("fit", in_callback=False):
            self._require_functions("fit", "loss", "learning_rate")
            model = self._model
            epochs = _training.check_epochs(model, epochs)
            data = TrainingData(
                model,
                X,
                y,
                sample_weight,
                class_weight,
                validation_data,
                validation_fraction,
                epochs,
            )
            trainer = _training.Trainer(
                self, data, epochs, batch_size, shuffle, metrics, callbacks, time_limit, progress
            )
            try:
                self._guard.is_fitting = True
                return trainer.run()
            finally:
                self._guard.is_fitting = False

    def train_on_batch(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Take one step on these rows, and return their loss from before it."""
        with self._guard("train_on_batch", in_callback=False):
            self._require_functions("train_on_batch", "loss", "learning_rate")
            return _training.train_on_batch(self._model, X, y, sample_weight)

    def _require_functions(self, operation: str, *attributes: str) -> None:
        for attribute in attributes:
            if type(value := getattr(self, attribute)) is Unsaved:
                value.refuse(operation, attribute)

    # Prediction

    def predict(self, X: Data) -> Array:
        """Return the last layer's output as (rows, outputs). Many threads may call it at once."""
        model = self._model
        writes = model.writes_ended
        try:
            outputs = self._engine.try_predict(X, self._example_shape)
        except model.core.NonFiniteError as error:
            raise model.non_finite_error("predict: X", X, error) from None
        if outputs is None:
            outputs = model.forward("predict", X)
        if model.target_scale:
            model.unscale(outputs)
        if model.writes_begun != writes:  # tested here too, since a call would show in the time
            model.require_no_write("predict", writes)
        return outputs

    def predict_classes(self, X: Data) -> Array:
        """Return the index of each row's largest output; for one sigmoid, 1 where it is >= 0.5."""
        objective = self._model.objective
        if (
            objective.outputs == 1
            and objective.activation != "sigmoid"
            and not objective.reads_logits
        ):
            raise ValueError(
                f"predict_classes: one {objective.activation!r} output names no class. Use "
                "predict, end the network with 'sigmoid', or use loss='binary_cross_entropy'."
            )
        outputs = self.predict(X)
        if not math.isfinite(outputs.item(outputs.argmax())):  # argmax stops at the first NaN
            row = int(np.isfinite(outputs.max(axis=1)).argmin())
            raise DivergenceError.in_outputs("predict_classes", row)
        return metrics.classes_of(
            objective.probabilities(outputs) if objective.outputs == 1 else outputs
        )

    def evaluate(
        self, X: Data, y: Data, sample_weight: Data = None, *, metrics: MetricsLike = ()
    ) -> dict[str, float]:
        """Return the "loss" with its penalty, a classifier's "accuracy", and any `metrics`."""
        self._require_functions("evaluate", "loss")
        model = self._model
        chosen = _training.choose_metrics("evaluate", model, metrics, sample_weight is not None)
        examples = model.batch("evaluate", X, y, sample_weight, scan=False)
        writes = model.writes_ended
        try:
            scores = model.evaluate("evaluate", model.feed(examples), chosen)
        except model.core.NonFiniteError as error:
            raise model.non_finite_error("evaluate: X", X, error) from None
        model.require_no_write("evaluate", writes)
        return scores

    # Looking inside

    def features(self, X: Data, layer: int = -2, *, activated: bool = True) -> Array:
        """Return a layer's A, or its Z if not `activated`, as (rows, *that layer's shape)."""
        architecture = self._model.architecture
        layer = architecture.index("features", layer)
        activated = _checks.flag("features: activated", activated)
        values = self._model.forward("features", X, layer, activated)
        return values.reshape(len(values), *architecture.shapes[layer + 1])

    def logits(self, X: Data) -> Array:
        """Return the last layer's Z, before its activation, as (rows, outputs)."""
        return self._model.forward("logits", X, activated=False)

    def trace(
        self, X: Data, y: Data, sample_weight: Data = None, *, training: bool = True
    ) -> inspection.Trace:
        """Run one batch forward and backward, as the next training step would, and change nothing.

        With `training=False`, dropout, augmentation and batch statistics are off, as in `predict`.
        """
        with self._guard("trace"):
            self._require_functions("trace", "loss")
            return inspection.trace(self._model, X, y, sample_weight, training)

    def summary(self) -> str:
        """Return a table of the layers, their output shapes and their numbers of weights."""
        loss = getattr(self.loss, "__name__", self.loss)
        return Summary(
            f"{self._model.architecture.table()}\n"
            f"Loss {loss}, l2 {self.l2:g}, {self.optimizer}, {self.precision}"
        )

    def __repr__(self) -> str:
        return f"Network({list(self.layers)}, input_shape={self.input_shape}, loss={self.loss!r})"

    # Weights

    def get_weights(self) -> list[Array]:
        """Return copies of each layer's arrays in order, [W1, b1, W2, b2, ...].

        With `scale_targets`, the targets' mean and deviation come last.
        """
        with self._guard("get_weights"):
            return self._model.get_weights()

    def set_weights(self, arrays: Sequence[Data]) -> None:
        """Copy in arrays as `get_weights` lists them. The optimizer's state stays."""
        with self._guard("set_weights"):
            self._model.set_weights("set_weights", arrays)

    def freeze(self, *layers: int) -> None:
        """Stop training the layers at these indices, or all. The optimizer starts afresh."""
        self._set_trainable("freeze", layers, False)

    def unfreeze(self, *layers: int) -> None:
        """Train the layers at these indices again, or all. The optimizer starts afresh."""
        self._set_trainable("unfreeze", layers, True)

    def _set_trainable(self, operation: str, indices: Sequence[int], trainable: bool) -> None:
        chosen = {self._model.architecture.index(operation, index) for index in indices}
        layers = list(self.layers)
        for index in chosen or range(len(layers)):
            if isinstance(layer := layers[index], TrainableLayer):
                layers[index] = replace(layer, trainable=trainable)
        self._rebuild(operation, keep_optimizer_state=False, layers=layers)

    def _rebuild(self, operation: str, *, keep_optimizer_state: bool, **changes: Any) -> None:
        with self._guard(operation, in_callback=False):
            state = self._model.state()
            if not keep_optimizer_state:
                state = state.without_optimizer_state()
            self._adopt(Model.from_state(state._replace(config=replace(state.config, **changes))))

    # Files, pickle and copy. The libraries behind the files are slow to import, so they wait.

    def save(self, path: PathLike, *, optimizer_state: bool = True) -> None:
        """Write a file that `brisknet.load` opens. If that fails, an earlier file stays whole.

        A Python loss or schedule is not stored: assign it again before training on.

        Args:
            path: Any name; the content is in the safetensors format.
            optimizer_state: False makes the file up to three times smaller. Training from it
                starts the optimizer afresh, where it would otherwise resume to the bit.
        """
        from brisknet._io import _files

        optimizer_state = _checks.flag("save: optimizer_state", optimizer_state)
        _files.save(path, "network", _files.Contents([self]), optimizer_state=optimizer_state)

    def _save_with_score(self, path: PathLike, score: dict[str, Any]) -> None:
        from brisknet._io import _files

        _files.save(path, "network", _files.Contents([self], {"score": score}))

    def _saved_score(self, path: PathLike) -> dict[str, Any]:
        """Return the score in a `Checkpoint`'s file, or nothing if there is no such file."""
        from brisknet._io import _atomic
        from brisknet._io._files import container

        try:
            record, _ = container.read(_atomic.as_path("Checkpoint", path))
            score = record["description"]["score"]
            return {"measure": str(score["measure"]), "cost": float(score["cost"])}
        except (FileNotFoundError, *container.MALFORMED):
            return {}

    @staticmethod
    def _from_contents(contents: "Contents") -> "Network":
        (network,) = contents.networks
        return network

    def export_onnx(self, path: PathLike) -> None:
        """Write `predict` as an ONNX model of opset 17, from "input" to "output".

        The input is (rows, *input_shape), of float64 for that precision and else of float32.
        """
        from brisknet._io import _onnx

        state = self._state("export_onnx")
        x = _onnx.begin(state)
        x.graph.output("output", _onnx.predict(state, x))
        x.graph.write(path)

    def _state(self, operation: str) -> State:
        with self._guard(operation):
            return self._model.state()

    def __getstate__(self) -> State:
        return self._state("copy")

    def __setstate__(self, state: State) -> None:
        self._guard = Guard()
        self._adopt(Model.from_state(state))

    # Settings

    @property
    def optimizer(self) -> Optimizer:
        """Assigning one keeps the weights, and clears the moments and the schedule's step."""
        return self._model.config.optimizer

    @optimizer.setter
    def optimizer(self, optimizer: Optimizer | str) -> None:
        self._rebuild("optimizer", keep_optimizer_state=False, optimizer=optimizer)

    @property
    def learning_rate(self) -> Rate | None:
        """The optimizer's rate or schedule; None for `LBFGS`. Assigning keeps its state."""
        return self._model.learning_rate

    @learning_rate.setter
    def learning_rate(self, rate: Rate) -> None:
        with self._guard("learning_rate"):
            if not isinstance(optimizer := self.optimizer, GradientDescent):
                raise ValueError("learning_rate: LBFGS has none. Assign another optimizer.")
            optimizer = replace(optimizer, learning_rate=rate)
            self._model.config = replace(self._model.config, optimizer=optimizer)
            self._model.schedule_span = (0, 0)

    @property
    def loss(self) -> LossLike:
        """Assigning one keeps the weights and the optimizer's state."""
        return self._model.config.loss

    @loss.setter
    def loss(self, loss: LossLike) -> None:
        self._rebuild("loss", keep_optimizer_state=True, loss=loss)

    @property
    def l2(self) -> float:
        """Assigning it keeps the weights and the optimizer's state."""
        return self._model.config.l2

    @l2.setter
    def l2(self, l2: float) -> None:
        self._rebuild("l2", keep_optimizer_state=True, l2=l2)

    @property
    def layers(self) -> tuple[Layer, ...]:
        return self._model.config.layers

    @property
    def input_shape(self) -> Shape:
        return self._model.config.input_shape

    @property
    def output_shapes(self) -> tuple[Shape, ...]:
        """Each layer's output shape, without the rows."""
        return tuple(self._model.architecture.shapes[1:])

    @property
    def precision(self) -> str:
        return self._model.config.precision

    @property
    def seed(self) -> int:
        return self._model.config.seed

    @property
    def scale_targets(self) -> bool:
        return self._model.config.scale_targets

    @property
    def steps(self) -> int:
        """The gradient-descent steps taken so far."""
        return self._engine.steps

    @property
    def epochs(self) -> int:
        """The epochs of gradient descent finished so far. A chunk or `train_on_batch` is one."""
        return self._engine.epochs
