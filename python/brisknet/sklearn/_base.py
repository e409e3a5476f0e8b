"""What the classifier and the regressor share.

The public attributes are the model. `coefs_` and `intercepts_` normally hold the arrays that the
engine watches, so edits count at once. If a user has put other arrays there, predictions copy them
into a spare engine and training moves them into a new one: arrays set aside are left alone.
"""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from brisknet._base import _checks
from brisknet._base._types import Array, Data, PathLike
from brisknet._data._examples import Examples, Targets
from brisknet._engine import _access
from brisknet._engine._engine import Feed
from brisknet._engine._reading import require_weight
from brisknet.losses import LossLike
from brisknet.network import Network
from brisknet.sklearn import _conversion, _inputs, _solvers, _validation
from brisknet.sklearn._parameters import Check, Parameters
from brisknet.sklearn._perceptron import Blueprint, LentWeights, Perceptron, read_arrays

_FLOAT32 = np.dtype(np.float32)
_CACHES = ("_model", "_spare", "_parameters", "_built_for")


class BaseMLP(BaseEstimator):  # type: ignore[misc]
    _parameter_checks: ClassVar[Mapping[str, Check]]
    _counterpart: ClassVar[Any]  # scikit-learn's class

    _model: Perceptron | None = None
    _spare: Perceptron | None = None
    _parameters: Parameters | None = None
    _built_for: tuple[Any, ...] = ()
    _memory: _solvers.Memory

    coefs_ = LentWeights()
    intercepts_ = LentWeights()
    out_activation_: str
    n_iter_: int
    t_: int
    loss_: float
    loss_curve_: list[float]
    best_loss_: Any
    validation_scores_: Any
    best_validation_score_: Any

    def _store(self, arguments: Mapping[str, Any]) -> None:
        """Keep the constructor's arguments as they are. They are checked when they are used."""
        for name in self._parameter_checks:
            setattr(self, name, arguments[name])

    # What a subclass supplies

    def _survey_targets(
        self, y: Array, given: Data, classes: Data, parameters: Parameters, incremental: bool
    ) -> tuple[int, str]:
        """Note what `y` says about the task. Return the outputs' number and activation."""
        raise NotImplementedError

    def _encode(self, model: Perceptron, name: str, y: Array, weights: Array | None) -> Array:
        """Return the engine's targets."""
        raise NotImplementedError

    def _decode(self, targets: Array) -> Data:
        """Undo `_encode`."""
        raise NotImplementedError

    def _loss(self, parameters: Parameters) -> LossLike:
        raise NotImplementedError

    def _class_weights(self, parameters: Parameters, targets: Targets) -> Array | None:
        return None

    def _add_onnx_outputs(self, outputs: Any) -> None:
        raise NotImplementedError

    # Training

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        X_val: Data = None,
        y_val: Data = None,
        sample_weight_val: Data = None,
    ) -> Self:
        """Train from new weights, or with `warm_start` from the present ones.

        Args:
            sample_weight: A weight for each row, which counts relative to the rest of its batch.
            X_val, y_val, sample_weight_val: Scored after each epoch, in `validation_scores_`.
                With `early_stopping` they replace the rows that would be held out.

        Raises:
            DivergenceError: A `ValueError`: the loss became NaN or infinite.
        """
        validation = (X_val, y_val, sample_weight_val)
        is_given = any(part is not None for part in validation)
        return self._fit(X, y, sample_weight, False, None, validation if is_given else None)

    def _fit(self, X: Data, y: Data, sample_weight: Data, incremental: bool, *more: Any) -> Self:
        fit = partial(self._fit_as_owner, X, y, sample_weight, incremental, *more)
        if self._model is None:
            fit()
        else:
            self._model.reserve("fit", fit)
        return self

    def _fit_as_owner(
        self, X: Data, y: Data, sample_weight: Data, incremental: bool, *more: Any
    ) -> None:
        earlier = self._model
        train = self._prepare_or_undo(X, y, sample_weight, incremental, *more)
        model = self._model
        assert model is not None
        # If an interrupt skips the copy below, the next look at `coefs_` makes it.
        was_lent, model.is_lent = model.is_lent, False
        try:
            train() if model is earlier else model.reserve("fit", train)
        finally:
            if was_lent or model.is_lent:
                model.lend()
            elif not incremental:  # for tools that read vars(estimator)
                model.refresh()

    def _prepare_or_undo(self, *arguments: Any) -> Callable[[], None]:
        before = vars(self).copy()
        try:
            return self._prepare(*arguments)
        except BaseException:
            self.__dict__ = before  # refused data costs no fitted model
            raise

    def _prepare(
        self,
        X: Data,
        y: Data,
        sample_weight: Data,
        incremental: bool,
        classes: Data = None,
        validation: tuple[Data, Data, Data] | None = None,
    ) -> Callable[[], None]:
        """Check everything and set up the engine. Return the function that trains."""
        parameters = self._parameters = self._checked_parameters(reuse=incremental)
        is_stochastic = parameters.solver != "lbfgs"
        if incremental and parameters.early_stopping and is_stochastic:
            raise ValueError("partial_fit does not support early_stopping=True. Set it to False.")
        resumes = (incremental or parameters.warm_start) and "coefs_" in vars(self)
        if not resumes:
            for name in (*_conversion.FITTED, *_CACHES, "_memory"):
                self.__dict__.pop(name, None)
            self._parameters = parameters
        if "_memory" not in vars(self):
            self._memory = _solvers.Memory()

        inputs = _inputs.read_features(self, X, reset=not resumes)
        given, y = y, _inputs.read_y(self, y, inputs)
        outputs, out_activation = self._survey_targets(y, given, classes, parameters, incremental)
        units = (inputs.shape[1], *parameters.hidden_layer_sizes, outputs)
        if resumes:
            model = self._resume(parameters, units, out_activation)
        else:
            model = self._start(parameters, units, out_activation, inputs.dtype)
        if model.parameters is not parameters:
            model.configure(parameters, self._loss(parameters))

        if is_stochastic and parameters.shuffle and not incremental:
            inputs = _inputs.for_shuffling(inputs)
        examples = self._examples(model, "", inputs, y, sample_weight)
        class_weights = self._class_weights(parameters, examples.output(0))
        held_out = None
        if validation is not None:
            held_out = self._read_validation(model, parameters, *validation)
        elif parameters.early_stopping and is_stochastic:
            generator = self._memory.splitting_generator(parameters.random_state)
            fraction = parameters.validation_fraction
            examples, held_out = _validation.split(self, examples, fraction, generator)
        feed = _feed(model, "partial_fit" if incremental else "fit", examples, class_weights)

        if not is_stochastic:
            return partial(_solvers.minimize, self, model, parameters, feed)
        if incremental:
            return _solvers.Descent(self, model, parameters, feed).partial_fit
        score = None
        if held_out is not None:
            watched = _feed(model, "fit: validation", held_out, class_weights)
            score = _validation.scorer(self, model, parameters, watched)
        if resumes:
            self._memory.begin_warm_start()
        return partial(_solvers.Descent(self, model, parameters, feed).fit, score)

    def _checked_parameters(self, *, reuse: bool = True) -> Parameters:
        parameters = self._parameters
        if reuse and parameters is not None and parameters.still_describe(self):
            return parameters
        return Parameters(self, self._parameter_checks)

    def _start(
        self, parameters: Parameters, units: tuple[int, ...], out_activation: str, dtype: Any
    ) -> Perceptron:
        generator = self._memory.generator(parameters.random_state)
        # Drawn from a copy, so that dropout changes neither the first weights nor the shuffles.
        seed = 0
        if parameters.dropout:
            seed = int(copy.deepcopy(generator).randint(2**32, dtype=np.int64))
        model = Perceptron(_blueprint(parameters, units, out_activation, dtype), seed)
        model.draw_weights(generator)
        self._adopt(model)
        return model

    def _resume(
        self, parameters: Parameters, units: tuple[int, ...], out_activation: str
    ) -> Perceptron:
        model = self._model
        if not (
            model is not None
            and model.parameters is parameters
            and model.blueprint.out_activation == self.out_activation_
            and model.follows(self.__dict__)
        ):
            model = self._rebuild(parameters)
        if (units, out_activation) != (model.blueprint.units, self.out_activation_):
            raise ValueError(
                f"The weights are for layers of {model.blueprint.units} units and a "
                f"{self.out_activation_} output, but the data and parameters call for {units} and "
                f"{out_activation}. To start afresh, call fit with warm_start=False."
            )
        return model

    def _rebuild(self, parameters: Parameters) -> Perceptron:
        """Make the engine match the attributes, keeping the optimizer's state if it fits."""
        arrays, blueprint = self._describe(parameters)
        old = self._model
        if old and old.blueprint == blueprint and old.follows(self.__dict__):
            self._built_for = self._prediction_settings()
            return old
        model = Perceptron(blueprint, old.seed if old else 0)
        if old and old.blueprint.units == blueprint.units:
            model.restore(old.snapshot())
        model.put_weights(arrays)
        model.refresh()
        self._adopt(model)
        return model

    def _describe(self, parameters: Parameters) -> tuple[list[Array], Blueprint]:
        arrays = read_arrays(self.coefs_, self.intercepts_)
        units = (len(arrays[0]), *(bias.size for bias in arrays[1::2]))
        return arrays, _blueprint(parameters, units, self.out_activation_, np.result_type(*arrays))

    def _adopt(self, model: Perceptron) -> None:
        units = model.blueprint.units
        self.__dict__.update(coefs_=model.arrays[::2], intercepts_=model.arrays[1::2])
        self.n_layers_, self.n_outputs_ = len(units), units[-1]
        self.out_activation_ = model.blueprint.out_activation
        self.__dict__.setdefault("n_iter_", 0)
        self.__dict__.setdefault("t_", 0)
        model.limit_threads(self.n_threads)
        self._model, self._spare, self._built_for = model, None, self._prediction_settings()

    def _examples(
        self, model: Perceptron, suffix: str, inputs: Data, y: Array, weights: Data
    ) -> Examples:
        _inputs.require_finite(model, f"X{suffix}", inputs)
        if weights is not None:
            weights = _inputs.read_weights(model, f"sample_weight{suffix}", weights, len(y))
        return Examples((inputs,), (self._encode(model, f"y{suffix}", y, weights),), (weights,))

    def _read_validation(
        self, model: Perceptron, parameters: Parameters, X: Data, y: Data, weights: Data
    ) -> Examples:
        if X is None or y is None:
            raise ValueError("fit: validation data needs both X_val and y_val.")
        if parameters.solver == "lbfgs":
            raise ValueError("fit: X_val needs solver='adam' or 'sgd'; lbfgs does not validate.")
        inputs = _inputs.read_features(self, X)
        return self._examples(model, "_val", inputs, _inputs.read_y(self, y, inputs), weights)

    # Prediction

    def _prediction_settings(self) -> tuple[Any, ...]:
        return self.activation, self.out_activation_, self.precision, self.n_threads

    def _forward(self, X: Data, layer: int = -1, *, activated: bool = True) -> Array:
        """Return the A or Z of a dense layer, which `layer` counts."""
        model = self._model
        if model is None:
            check_is_fitted(self)
        inputs = _inputs.read_features(self, X)
        if (
            model is None
            or self._built_for != self._prediction_settings()
            or not model.follows(self.__dict__)
            or (model.dtype is _FLOAT32 and self._widens(inputs.dtype))
        ):
            model = self._stand_in(inputs.dtype)
        try:
            values: list[Array] = model.predict((inputs,), [(model.dense_values[layer], activated)])
            return values[0]
        except model.core.NonFiniteError as error:
            raise _inputs.non_finite_error(model, "X", inputs, error) from None

    def _widens(self, dtype: Any) -> bool:
        """Whether such data makes a float32 model compute in float64, as NumPy's product would."""
        return dtype is not _FLOAT32 and self.precision is None and not np.can_cast(dtype, _FLOAT32)

    def _stand_in(self, dtype: Any) -> Perceptron:
        """Return an engine that computes what the attributes describe, on data of `dtype`."""
        parameters = self._parameters = self._checked_parameters()
        arrays, blueprint = self._describe(parameters)
        if self._widens(dtype):
            blueprint = blueprint._replace(precision="float64")
        model = self._model
        if model and model.blueprint == blueprint and model.follows(self.__dict__):
            self._built_for = self._prediction_settings()
        else:
            model = self._spare
            if model is None or model.blueprint != blueprint:
                model = self._spare = Perceptron(blueprint, 0)
            model.put_weights(arrays)
        model.limit_threads(parameters.n_threads)
        return model

    def hidden_features(self, X: Data, layer: int = -1) -> Array:
        """Return a hidden layer's activations as (rows, units).

        Args:
            layer: Its index among the hidden layers.
        """
        check_is_fitted(self)
        count = len(vars(self)["coefs_"]) - 1
        if not count:
            raise ValueError("hidden_features: this model has no hidden layer.")
        layer = _checks.integer("hidden_features: layer", layer, -count, count - 1)
        return self._forward(X, layer % count)

    # Other forms of the model

    def to_network(self) -> Network:
        """Return a `Network` with a copy of the layers, weights and loss.

        It has `Network`'s default optimizer and no penalty.
        """
        check_is_fitted(self)
        parameters = self._checked_parameters()
        arrays, blueprint = self._describe(parameters)
        layers, loss = blueprint.layers("auto"), self._loss(parameters)
        network = Network(layers, blueprint.units[0], loss, precision=blueprint.precision)
        _access.put_weights(network, arrays)
        if hasattr(self, "feature_names_in_"):
            _access.name_columns(network, self.feature_names_in_)
        return network

    def export_onnx(self, path: PathLike) -> None:
        """Write an ONNX model of opset 17 whose "input" has the dtype of `coefs_`.

        A regressor gives "output" as (rows, outputs), a classifier "label" and "probabilities".
        Labels other than numbers come as text.

        Args:
            path: The file to write.
        """
        from brisknet._io import _onnx

        state = self.to_network().__getstate__()
        (x,) = _onnx.begin(state)
        self._add_onnx_outputs(_onnx.predict(state, [x])[0])
        x.graph.write(path)

    def to_sklearn(self) -> Any:
        """Return scikit-learn's own estimator, fitted, with a copy of the weights."""
        check_is_fitted(self)
        return _conversion.to_sklearn(self)

    @classmethod
    def from_sklearn(cls, estimator: Any) -> Self:
        """Return a copy of a fitted scikit-learn MLP. Its optimizer starts afresh.

        Args:
            estimator: scikit-learn's estimator of the same name.
        """
        mlp: Self = _conversion.from_sklearn(cls, estimator)
        mlp._rebuild(mlp._checked_parameters())
        return mlp

    def __getstate__(self) -> dict[str, Any]:
        """Hold no native object, so that a pickle moves between CPUs."""
        state = {k: v for k, v in super().__getstate__().items() if k not in _CACHES}
        if (model := self._model) is not None:
            is_live = model.follows(self.__dict__)
            state["_engine"] = (
                tuple(model.blueprint),
                model.seed,
                model.snapshot(),
                is_live and self._built_for,
            )
            if is_live:
                state["coefs_"] = state["intercepts_"] = None  # the engine's state has them
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if (saved := self.__dict__.pop("_engine", None)) is not None:
            blueprint, seed, snapshot, built_for = saved
            model = self._model = Perceptron(Blueprint(*blueprint), seed)
            model.restore(snapshot)
            if built_for:
                model.refresh()
                self.__dict__.update(coefs_=model.arrays[::2], intercepts_=model.arrays[1::2])
                self._built_for = built_for
                model.limit_threads(built_for[-1])

    def __sklearn_is_fitted__(self) -> bool:
        return "coefs_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _blueprint(
    parameters: Parameters, units: tuple[int, ...], out_activation: str, dtype: Any
) -> Blueprint:
    precision = parameters.precision or ("float32" if dtype.type is np.float32 else "float64")
    return Blueprint(units, parameters.activation, out_activation, parameters.dropout, precision)


def _feed(
    model: Perceptron, operation: str, examples: Examples, class_weights: Array | None
) -> Feed:
    feed = model.feed(model.objective, examples, () if class_weights is None else [class_weights])
    require_weight(operation, feed.prepared.total_weight())
    return feed
