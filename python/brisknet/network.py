"""The network: layers, a loss and an optimizer around one native engine."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self, overload

from brisknet import quantized
from brisknet._base import _checks
from brisknet._base._keywords import translated
from brisknet._base._types import Data, PathLike
from brisknet._engine import _codes, _scoring, _slices, _stacks, _weights
from brisknet._engine._adjustable import Adjustable
from brisknet._engine._inspectable import Inspectable
from brisknet._engine._model import Model
from brisknet._engine._state import Config
from brisknet._engine._stream import Stream
from brisknet._engine._summary import Summary, layer_table
from brisknet._fit import _training
from brisknet._fit._training_data import TrainingData
from brisknet._io import _files
from brisknet.callbacks import CallbackLike, History
from brisknet.layers import ChannelDropout, Dropout, Input, Layer, Value, _graph
from brisknet.layers._base import LayerLike, call
from brisknet.losses import LossLike
from brisknet.metrics import MetricsLike
from brisknet.optimizers import Optimizer

__all__ = ["Network"]


class Network(Inspectable, Adjustable):
    """A network that minimises mean(sample weight * loss) + l2 / 2 * sum(W**2).

    The constructor takes a list of layers, and `from_graph` any graph of them. A network can stand
    for a layer in either, and a slice such as `net[:2]` is a network. Both copy the weights.

    Rows are examples, and channels come last. Data may be an array of any real dtype and layout,
    a nested list, a data frame, a CPU tensor or, before a `Dense` layer, a SciPy sparse matrix.

    Args:
        layers: The layers, from input to output.
        input_shape: One example's shape: features, (length, channels) or (height, width, channels).
            With a length of None, X is an array of any one length, or a list of arrays.
        loss: A name, a loss object or a function. The default is "cross_entropy" after softmax,
            "binary_cross_entropy" after sigmoid, and otherwise "mse".
        optimizer: An optimizer, or its name for its defaults.
        l2: The penalty on W, which runs over the matrices of dense, convolution, recurrent,
            attention and embedding layers.
        precision: "float32", "float64" or "bfloat16". The last narrows only the operands of the
            products: weights, optimizer state, inputs and outputs are float32.
        seed: Decides the starting weights, shuffles, dropout, augmentation and validation split.
            None draws one.
        scale_targets: Standardise the targets at the first `fit`. Predictions and metrics come in
            the original units, and losses in the scaled ones.
        name: The network's name as a layer of another.
    """

    def __init__(
        self,
        layers: Sequence[LayerLike],
        input_shape: int | Sequence[int | None],
        loss: LossLike | None = None,
        optimizer: Optimizer | str = "adam",
        l2: float = 0.0,
        precision: str = "float32",
        seed: int | None = 0,
        scale_targets: bool = False,
        *,
        name: str | None = None,
    ) -> None:
        graph = _stacks.stack(layers, input_shape)
        self._build(graph, loss, None, optimizer, l2, precision, seed, scale_targets, name)

    @classmethod
    def from_graph(
        cls,
        inputs: Input | Sequence[Input] | Mapping[str, Input],
        outputs: Value | Sequence[Value] | Mapping[str, Value],
        loss: LossLike | Mapping[str, LossLike] | None = None,
        optimizer: Optimizer | str = "adam",
        l2: float = 0.0,
        precision: str = "float32",
        seed: int | None = 0,
        scale_targets: bool = False,
        *,
        loss_weights: Mapping[str, float] | None = None,
        name: str | None = None,
    ) -> Self:
        """Return the network that leads from some `Input`s to the values that layers made of them.

        It minimises sum(loss weight * each output's loss) + l2 / 2 * sum(W**2).

        Args:
            inputs: One, or a list. With several, X is a dict by their names.
            outputs: One value, or a dict of them. With a dict, y and the results are dicts too.
            loss: One for all outputs, or a dict that leaves the others to their activations.
            scale_targets: As for `Network`, for each output that is neither bounded nor a class.
            loss_weights: A factor on the losses of some outputs. The others count once.
            optimizer, l2, precision, seed, name: As for `Network`.
        """
        network, graph = cls.__new__(cls), _graph.trace(inputs, outputs)
        network._build(
            graph, loss, loss_weights, optimizer, l2, precision, seed, scale_targets, name
        )
        return network

    def _build(self, graph: _graph.Graph, *settings: Any) -> None:
        model = Model(Config(graph, *settings))
        _codes.code_columns(model.architecture)
        if given := _weights.starting_weights(model.architecture, graph, model.engine.dtype):
            model.engine.put_weights(given)
        model.reader.feature_names = _slices.inherited_feature_names(graph)
        self._model = model

    # Training

    @translated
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
        class_weight: Mapping[Any, Any] | Literal["balanced"] | None = None,
        metrics: MetricsLike = (),
        callbacks: CallbackLike | Sequence[CallbackLike] = (),
        time_limit: float | None = None,
    ) -> History:
        """Train on from the present weights, and return each epoch's losses and metrics.

        Args:
            X: (rows, *input_shape), or a dict of those by input. Or, without `y`, chunks of (X, y)
                or (X, y, sample_weight): an iterable that can be read many times, or a function
                that returns an iterator.
            y: (rows, outputs), or (rows,) for one output or for class indices; or a dict of
                those by output.
            epochs: Passes over the data. The default is 10, and for `LBFGS` up to 1,000.
            batch_size: Rows per step; None for all. The short last batch is trained on too.
            shuffle: Draw a new order of the rows, within each chunk, for each epoch.
            sample_weight: A factor on each row's loss and metrics, (rows,). Or one on each target,
                in the shape of y, or on each step or pixel. Or a dict of those by output. A target
                of weight 0 may be anything, NaN included.
            validation_data: (X, y) or (X, y, sample_weight), scored after each epoch.
            progress: Show a bar. By default, fits of over a second in a terminal or notebook do.
            validation_fraction: Hold out this share of the rows instead, stratified for classes.
            class_weight: A factor by label, or "balanced". It weights "val_loss", but no metric.
            metrics: Names or functions, alone, in a list or in a dict that names them. They score
                the validation rows, or without any the training rows.
            callbacks: Such as `EarlyStopping()`, or functions of the `Run`, called each epoch.
            time_limit: Seconds after which to stop, in mid-epoch too. The next fit on the same
                rows and batch size finishes that epoch as its first.

        Raises:
            DivergenceError: The loss became NaN or infinite. The weights go back to before that
                epoch, or chunk, and the optimizer starts afresh.
        """

        def train(model: Model) -> History:
            self._require_functions("fit", trains=True)
            count = _training.check_epochs(model, epochs)
            weights, validation = (
                (sample_weight, class_weight),
                (validation_data, validation_fraction),
            )
            data = TrainingData(model, X, y, *weights, *validation, count)
            options = batch_size, shuffle, metrics, callbacks, time_limit, progress
            return _training.Trainer(self, data, count, *options).run()

        return self._as_owner("fit", train)

    def train_on_batch(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Take one step on these rows, and return their loss from before it.

        Args:
            X, y, sample_weight: One batch, as for `fit`.
        """
        self._require_functions("train_on_batch", trains=True)
        return self._as_owner(
            "train_on_batch", lambda model: _training.train_on_batch(model, X, y, sample_weight)
        )

    def train_on_gradient(self, X: Data, output_gradient: Data) -> None:
        """Take one step on a loss that you work out yourself, in place of the network's own.

        Args:
            X: One batch.
            output_gradient: dL/d(`predict(X)`), in that shape, so with the 1 / rows of a mean. For
                several outputs it is a dict, which may leave some out. The penalty `l2` is added.
        """
        self._require_functions("train_on_gradient", trains=True, uses_loss=False)
        self._as_owner(
            "train_on_gradient",
            lambda model: _training.train_on_gradient(model, X, output_gradient),
        )

    # Prediction

    def predict(self, X: Data) -> Any:
        """Return the output as (rows, *its shape), or a dict of the outputs by name.

        For a list of sequences, an output that has their steps is a list too.
        Any number of threads may call it at once, also while another trains the network.

        Args:
            X: (rows, *input_shape), a list of sequences, or a dict of those by input.
        """
        model = self._model
        try:  # plain arrays take a short cut
            if model.plain_shape is not None:
                if (output := model.try_predict(X, model.plain_shape)) is not None:
                    return output
            elif (shapes := model.fixed_shapes) and (
                outputs := model.engine.native.try_predict_graph(X, shapes)
            ):
                return model.by_output(outputs)
        except ValueError as error:
            raise model.reader.explain("predict: X", X, error) from None
        return model.by_output(model.forward("predict", X, model.engine.outputs))

    def predict_classes(self, X: Data) -> Any:
        """Return the index of each row's largest output; for one sigmoid, 1 where it is >= 0.5.

        Of several outputs, it returns a dict of those that are classifiers. For several labels a
        row, use `predict(X) >= 0.5`.

        Args:
            X: As for `predict`.
        """
        model = self._model
        losses = [loss for loss in model.objective.losses if loss.names_classes]
        if len(model.objective.losses) == 1 and model.objective.losses[0].outputs > 1:
            losses = list(model.objective.losses)
        if not losses:
            raise ValueError(
                f"predict_classes: one {model.objective.losses[0].activation!r} output names no "
                "class. Use predict, end the network with 'sigmoid', or use "
                "loss='binary_cross_entropy'."
            )
        predicted, classes = self.predict(X), {}
        for loss in losses:
            outputs = predicted[loss.output.name] if model.objective.is_keyed else predicted
            if isinstance(outputs, list):
                found: Any = [
                    loss.classes(steps[None], row)[0] for row, steps in enumerate(outputs)
                ]
            else:
                found = loss.classes(outputs)
            classes[loss.output.name] = found
        return classes if model.objective.is_keyed else classes.popitem()[1]

    def predict_with_dropout(self, X: Data, seed: int | None = None) -> Any:
        """As `predict`, but with dropout in force. The spread of many calls shows the uncertainty.

        Args:
            X: As for `predict`.
            seed: Decides the masks. None draws new ones at each call.
        """
        model, what = self._model, "predict_with_dropout"
        if not any(
            isinstance(layer, (Dropout, ChannelDropout)) for layer in model.architecture.layers
        ):
            raise ValueError(f"{what}: the network has no Dropout layer. Add one, or use predict.")
        seed = (
            secrets.randbits(63)
            if seed is None
            else _checks.integer(f"{what}: seed", seed, 0, 2**64 - 1)
        )
        return model.by_output(model.forward(what, X, model.engine.outputs, seed))

    def quantize(
        self, X_sample: Data, *, keep: Sequence[int | str] | int | str = ()
    ) -> quantized.QuantizedNetwork:
        """Return a copy for prediction, whose dense and convolutional layers compute in int8.

        Weights get a scale for each unit, and activations one for each channel. The result's
        `departure` tells how far it is from this network on the sample.

        Args:
            X_sample: A few hundred or thousand typical rows, which show the range of each value.
            keep: Layers to leave in float32, by index or name.
        """
        return quantized.quantize(self, X_sample, keep)

    def stream(self) -> Stream:
        """Return a `Stream`, which takes sequences one step at a time with the present weights.

        Raises ValueError if a layer needs later steps, as a bidirectional one does.
        """
        return Stream(self._model)

    def evaluate(
        self, X: Data, y: Data, sample_weight: Data = None, *, metrics: MetricsLike = ()
    ) -> dict[str, float]:
        """Return the "loss" with its penalty, a classifier's "accuracy", and any `metrics`.

        With several outputs, each one's weighted loss and metrics come under keys that begin with
        its name, such as "price_loss", and `metrics` may be a dict by output.

        Args:
            X, y, sample_weight, metrics: As for `fit`.
        """
        self._require_functions("evaluate")
        model = self._model
        engine, objective = model.engine, model.objective
        chosen = _scoring.choose_metrics("evaluate", objective, metrics, sample_weight is not None)
        feed = engine.feed(
            objective, model.reader.batch("evaluate", X, y, sample_weight, scan=False)
        )
        try:
            return _scoring.evaluate("evaluate", engine, objective, feed, chosen)
        except (engine.core.NonFiniteError, engine.core.TokenError) as error:
            raise model.reader.explain("evaluate: X", X, error) from None

    # Descriptions

    def summary(self) -> str:
        """Return a table of the layers, their output shapes and their numbers of weights."""
        return Summary(
            f"{layer_table(self._model.architecture)}\n"
            f"Loss {self._loss_name()}, l2 {self.l2:g}, {self.optimizer}, {self.precision}"
        )

    def _loss_name(self) -> str:
        return " + ".join(map(str, self._model.objective.losses))

    def __repr__(self) -> str:
        graph = self._model.config.graph
        if graph.is_stack:
            return (
                f"Network({list(graph.layers)}, input_shape={self.input_shape}, loss={self.loss!r})"
            )
        inputs = {port.name: port.shape for port in graph.inputs}
        outputs = {output.name: output.shape for output in self._model.architecture.outputs}
        return f"<Network of {len(graph.layers)} layers from {inputs} to {outputs}>"

    # Parts

    @overload
    def __getitem__(self, key: slice) -> Self: ...
    @overload
    def __getitem__(self, key: int | str) -> Layer: ...
    def __getitem__(self, key: slice | int | str) -> Self | Layer:
        """Return some consecutive layers of a stack as a network, or a layer by index or name.

        Args:
            key: A slice, an index in `layers` or a name. The result has copies of the weights.
        """
        if isinstance(key, slice):
            return self._from_state(_slices.sliced(self._model, key))
        return _slices.named(self._model, key) if isinstance(key, str) else self.layers[key]

    def __call__(self, *inputs: Any) -> Any:
        """Use a copy of the network as a layer of a graph, and return the values of its outputs.

        Args:
            inputs: A value for each input. Several may also come as a list or a dict.
        """
        return call(self, inputs)

    def _as_layer(self) -> Layer:
        return _slices.as_layer(self._model)

    # Files, pickle and copy

    def save(self, path: PathLike, *, optimizer_state: bool = True) -> None:
        """Write a file that `brisknet.load` opens. If that fails, an earlier file stays whole.

        A Python loss or schedule is not stored: assign it again before training on.

        Args:
            path: Any name; the content is in the safetensors format.
            optimizer_state: False makes the file up to three times smaller. Training from it
                starts the optimizer afresh, where it would otherwise resume to the bit.
        """
        state = self._model.state(
            with_moments=_checks.flag("save: optimizer_state", optimizer_state)
        )
        _files.save(
            path,
            "network",
            _files.Contents([state if optimizer_state else state.without_optimizer_state()]),
        )

    def _save_with_score(self, path: PathLike, score: dict[str, Any]) -> None:
        _files.save(path, "network", _files.Contents([self._model.state()], {"score": score}))

    @staticmethod
    def _from_contents(contents: "_files.Contents[Network]") -> "Network":
        (network,) = contents.networks
        return network

    def export_onnx(self, path: PathLike) -> None:
        """Write `predict` as an ONNX model of opset 17.

        Its inputs and outputs have the network's names, by default "input" and "output", and their
        shapes with the rows in front. They are float64 for that precision, and else float32.
        Tokens are int64, and a free length is a dynamic axis.

        Args:
            path: The file to write.
        """
        from brisknet._io import _onnx  # slow to import

        _onnx.export(self._model.state(with_moments=False), path)
