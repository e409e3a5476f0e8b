"""Estimators around any `Network`, for scikit-learn's pipelines and searches."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from brisknet import metrics
from brisknet._base._types import Array, Data
from brisknet._data import _arrays, _scored
from brisknet._engine import _access
from brisknet._engine._output_loss import OutputLoss
from brisknet.callbacks import CallbackLike
from brisknet.network import Network
from brisknet.optimizers import Optimizer
from brisknet.schedules import Rate
from brisknet.sklearn import _inputs, _labels, _scores

# A network, or a function of one example's shape and the number of outputs that builds one.
NetworkSource: TypeAlias = Network | Callable[[Any, int], Network]


def _is_keyed(X: Data) -> bool:
    return isinstance(X, Mapping) and not sparse.issparse(X)  # SciPy's DOK format is a dict too


def _shape_of_example(X: Data) -> Any:
    """Return the `input_shape` that suits X, with None for a length that varies."""
    if _is_keyed(X):
        return {name: _shape_of_example(part) for name, part in X.items()}
    if isinstance(X, (list, tuple)) or (getattr(X, "dtype", None) == np.dtype("O") and X.ndim == 1):
        shapes = {np.shape(row) for row in X}
        first = max(shapes, default=())
        return (None, *first[1:]) if len(shapes) > 1 else first
    return tuple((X.shape if hasattr(X, "shape") else np.asarray(X).shape)[1:])


def _loss_of(network: Network) -> OutputLoss:
    return _access.losses(network)[0]


def _refuse_misaligned(operation: str, X: Data, y: Data, weights: Data) -> None:
    """The network would, but it gets arrays, which have lost their index."""
    parts = [("X", part) for part in (X.values() if _is_keyed(X) else [X])]
    parts += [("y", y), ("sample_weight", weights)]
    _arrays.refuse_misaligned((f"{operation}: {name}", part) for name, part in parts)


class NetworkEstimator(BaseEstimator):  # type: ignore[misc]
    """What `NetworkClassifier` and `NetworkRegressor` share."""

    network: NetworkSource
    epochs: int | None
    batch_size: int | None
    optimizer: Optimizer | str | None
    learning_rate: Rate | None
    l2: float | None
    validation_fraction: float | None
    callbacks: CallbackLike | Sequence[CallbackLike]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Train a new copy of the network. If that fails, an earlier fit stays as it was.

        Args:
            X, sample_weight: As for `Network.fit`.
            y: The labels or targets.
        """
        _refuse_misaligned("fit", X, y, sample_weight)
        earlier = dict(vars(self))
        try:
            self._fit(X, y, sample_weight)
        except BaseException:
            self.__dict__ = earlier
            raise
        self._target_names = _arrays.column_names(y)
        return self

    def _fit(self, X: Data, y: Data, sample_weight: Data) -> None:
        raise NotImplementedError

    def _check_order(self, X: Data, y: Data, sample_weight: Data) -> None:
        """Refuse frames that `score` would pair wrongly."""
        if type(y) is np.ndarray and sample_weight is None:  # the network has checked X
            return
        _refuse_misaligned("score", X, y, sample_weight)
        _arrays.refuse_reordered("score: y", y, self._target_names)
        _arrays.refuse_reordered("score: sample_weight", sample_weight, self._target_names)

    def _begin(self, X: Data) -> tuple[Data, Any]:
        """Forget the last fit. Return X as a network takes it, and one example's shape."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        source = self.network
        if isinstance(source, Network):
            ports = _access.inputs(source)
            shape = ports[0].shape if len(ports) == 1 else {p.name: p.shape for p in ports}
        else:
            shape = _shape_of_example(X)
        if _is_keyed(X) or len(shape) > 1 or None in shape:
            return X, shape  # scikit-learn has rules for tables only
        rows = _inputs.read_features(self, X, reset=True)
        # A network that was trained on a frame checks that the columns have not moved since.
        knows_columns = isinstance(source, Network) and _access.knows_columns(source)
        return X if knows_columns else rows, shape

    def _read_y(self, X: Data, y: Data) -> Array:
        first = next(iter(X.values())) if _is_keyed(X) else X
        rows = first.shape[0] if sparse.issparse(first) else len(first)
        return _inputs.read_y(self, y, np.empty((rows, 0)))

    def _new_network(self, shape: Any, outputs: int) -> Network:
        owner, given = type(self).__name__, self.network
        if callable(given) and not isinstance(given, Network):
            given = given(shape, outputs)
        if not isinstance(given, Network):
            raise TypeError(
                f"{owner}: network must be a brisknet.Network, or a function of (input_shape, "
                f"outputs) that returns one, but it gave {type(given).__name__}."
            )
        if len(_access.losses(given)) > 1:
            raise ValueError(
                f"{owner}: the network has several outputs, and scikit-learn has one y. Join them "
                "with concatenate, or call the network's own fit."
            )
        network = copy.deepcopy(given)
        for name in ("optimizer", "learning_rate", "l2"):
            if (value := getattr(self, name)) is not None:
                setattr(network, name, value)
        return network

    def _train(self, network: Network, X: Data, y: Data, weights: Data, **options: Any) -> None:
        self.history_ = network.fit(
            X,
            y,
            self.epochs,
            self.batch_size,
            sample_weight=weights,
            progress=False,
            validation_fraction=self.validation_fraction,
            callbacks=copy.deepcopy(self.callbacks),
            **options,
        )
        self.network_ = network

    def _outputs(self, X: Data) -> Data:
        if not self.__sklearn_is_fitted__():  # the check itself takes longer than a prediction
            check_is_fitted(self)
        if hasattr(self, "n_features_in_"):
            X = _inputs.read_features(self, X)
        outputs = self.network_.predict(X)
        return outputs.popitem()[1] if isinstance(outputs, dict) else outputs


class NetworkClassifier(ClassifierMixin, NetworkEstimator):  # type: ignore[misc]
    """A scikit-learn classifier that trains a copy of a network, from that network's weights.

    X is whatever the network takes. y is one label of any type a row, or (rows, labels) of 0 and 1.

    Args:
        network: A `Network` with an output for each class in sorted order, or one for the second
            of two. It may give logits if its loss is a cross-entropy. Or a function of
            (input_shape, number of classes) that returns one.
        epochs, batch_size, validation_fraction, callbacks: As for `Network.fit`. Each fit uses
            copies of the callbacks.
        optimizer, learning_rate, l2: Unless None, these replace the network's own.
        class_weight: "balanced" or a dict by label. It multiplies the sample weights.

    Attributes:
        network_: The trained network.
        history_: What its `fit` returned.
        classes_: The labels, in the order of the columns of `predict_proba`.
    """

    def __init__(
        self,
        network: NetworkSource,
        *,
        epochs: int | None = None,
        batch_size: int | None = 64,
        optimizer: Optimizer | str | None = None,
        learning_rate: Rate | None = None,
        l2: float | None = None,
        validation_fraction: float | None = None,
        callbacks: CallbackLike | Sequence[CallbackLike] = (),
        class_weight: Mapping[Any, float] | str | None = None,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def _fit(self, X: Data, y: Data, sample_weight: Data) -> None:
        X, shape = self._begin(X)
        y = self._read_y(X, y)
        classes, is_multilabel = _labels.find_classes(y), y.ndim == 2
        if len(classes) < 2:
            raise ValueError("NetworkClassifier: y has only one class. It needs two or more.")
        network = self._new_network(shape, len(classes))
        loss = _loss_of(network)
        self._check_output(loss, len(classes), is_multilabel)
        targets = _labels.encode("y", y, classes, is_multilabel)
        if not (is_multilabel or loss.is_classifier or loss.function or loss.outputs == 1):
            targets = targets.reshape(-1, 1) == np.arange(len(classes))  # as for "mse"
        weights = _labels.by_position(self.class_weight, classes)
        self._train(network, X, targets, sample_weight, class_weight=weights)
        self.classes_, self._is_multilabel = classes, is_multilabel

    @staticmethod
    def _check_output(loss: OutputLoss, classes: int, is_multilabel: bool) -> None:
        if not loss.names_classes:
            raise ValueError(
                "NetworkClassifier: the network gives no probabilities. End it with 'softmax' or "
                "'sigmoid', or give it a cross-entropy as its loss."
            )
        shape = loss.output.shape
        if shape != (classes,) and (shape != (1,) or classes != 2 or is_multilabel):
            raise ValueError(
                f"NetworkClassifier: y has {classes} classes, but the network's output has shape "
                f"{shape}. Give it one output for each class. If the classes vary between folds, "
                "pass a function of (input_shape, outputs) that builds the network."
            )

    def predict_proba(self, X: Data) -> Array:
        """Return (rows, classes) probabilities, in the order of `classes_`."""
        outputs = self._outputs(X)
        loss = _loss_of(self.network_)
        loss.classes(outputs)  # refuses outputs that have overflowed
        chances = loss.probabilities(outputs)
        if chances.shape[1] == 1:
            return np.hstack([1 - chances, chances])
        if self._is_multilabel or loss.activation == "softmax":
            return chances
        chances = np.maximum(chances, np.finfo(chances.dtype).tiny)  # every sigmoid may be 0
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    def predict(self, X: Data) -> Array:
        """Return each row's likeliest class, or an indicator of its labels."""
        chances = self.predict_proba(X)
        decided = _labels.decide(chances, self._is_multilabel, 0.5)
        return decided.astype(int) if self._is_multilabel else self.classes_[decided]

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the accuracy, for every type of label that `fit` takes."""
        predicted = self.predict(X)
        self._check_order(X, y, sample_weight)
        if not self._is_multilabel:
            y, predicted = _labels.for_metrics(_inputs.as_labels(y).ravel(), predicted)
        return _scores.accuracy(y, predicted, sample_weight)


class NetworkRegressor(RegressorMixin, NetworkEstimator):  # type: ignore[misc]
    """A scikit-learn regressor that trains a copy of a network, from that network's weights.

    X and y are whatever the network takes.

    Args:
        network: A `Network`, or a function of (input_shape, length of y's last axis) that returns
            one. For a y of (rows,), that length is 1.
        epochs, batch_size, validation_fraction, callbacks, optimizer, learning_rate, l2: As for
            `NetworkClassifier`.

    Attributes:
        network_: The trained network.
        history_: What its `fit` returned.
    """

    def __init__(
        self,
        network: NetworkSource,
        *,
        epochs: int | None = None,
        batch_size: int | None = 64,
        optimizer: Optimizer | str | None = None,
        learning_rate: Rate | None = None,
        l2: float | None = None,
        validation_fraction: float | None = None,
        callbacks: CallbackLike | Sequence[CallbackLike] = (),
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _fit(self, X: Data, y: Data, sample_weight: Data) -> None:
        X, shape = self._begin(X)
        target = _shape_of_example(y)
        if not target:
            y = self._read_y(X, y)
        network = self._new_network(shape, (target[-1] if target else None) or 1)
        self._train(network, X, y, sample_weight)
        self._drops_last_axis = len(target) < len(_loss_of(network).output.shape)

    def predict(self, X: Data) -> Data:
        """Return the network's output, without a last axis of length one if y had none."""
        outputs = self._outputs(X)
        if not self._drops_last_axis or _loss_of(self.network_).channels > 1:
            return outputs
        return [row[..., 0] for row in outputs] if isinstance(outputs, list) else outputs[..., 0]

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return R², averaged over the outputs. With a free length, each step counts as a row."""
        predicted = self.predict(X)
        self._check_order(X, y, sample_weight)
        if _loss_of(self.network_).is_free:
            if sample_weight is not None:
                rows = zip(sample_weight, predicted, strict=True)
                sample_weight = np.concatenate(
                    [own if np.ndim(own) else np.full(len(row), own) for own, row in rows]
                )
            y, predicted = np.concatenate(list(y)), np.concatenate(list(predicted))
        if sample_weight is not None:  # which may mark gaps, and scikit-learn takes none
            y = _arrays.with_gaps("score: y", y)
            weights = _arrays.as_numbers("score: sample_weight", sample_weight)
            return metrics.r2(y, predicted, _scored.spread(weights, y.shape))
        y, predicted = (np.asarray(a).reshape(len(predicted), -1) for a in (y, predicted))
        return _scores.r2(y, predicted, None)
