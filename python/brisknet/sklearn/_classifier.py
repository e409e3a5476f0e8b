"""The classifier."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse, special
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from brisknet._base._types import Array, Data
from brisknet._data._examples import Targets
from brisknet._engine._errors import DivergenceError
from brisknet.layers import LeakyReLU
from brisknet.losses import BinaryCrossEntropy, CrossEntropy, LossLike
from brisknet.sklearn import _inputs, _labels, _parameters, _scores
from brisknet.sklearn._base import BaseMLP
from brisknet.sklearn._parameters import Parameters
from brisknet.sklearn._perceptron import Perceptron
from sklearn import neural_network

_BOTH_SIDES = np.array([-1, 1], np.float32)  # turns one logit into those of both classes


class MLPClassifier(ClassifierMixin, BaseMLP):  # type: ignore[misc]
    """A multilayer perceptron for classes: `sklearn.neural_network.MLPClassifier`, faster.

    It has that class's parameters, methods and fitted attributes, and with "adam" or "sgd" the
    same `random_state` gives the same model. The defaults of the further parameters change nothing.

    Args:
        hidden_layer_sizes, solver, alpha, batch_size, learning_rate, learning_rate_init, power_t,
            max_iter, shuffle, random_state, tol, verbose, warm_start, momentum, nesterovs_momentum,
            early_stopping, validation_fraction, beta_1, beta_2, epsilon, n_iter_no_change,
            max_fun: As in scikit-learn.
        activation: Also any name that `brisknet.Dense` takes, or a `brisknet.LeakyReLU`.
        dropout: The share of each hidden layer's outputs to drop in training. Not with "lbfgs".
        scoring: What `early_stopping` watches: None for accuracy, "loss" for the negated
            validation loss without the penalty, or a scikit-learn scorer or its name.
        precision: "float32", "float64" or "bfloat16". None is float32 for such X, else float64.
        n_threads: The most threads to use. None leaves it to `brisknet.set_num_threads`.
        class_weight: "balanced" or a dict by label. It multiplies the sample weights, of validation
            rows too.
        label_smoothing: The share of each target that is spread over all classes.
    """

    loss = "log_loss"
    _parameter_checks = _parameters.CLASSIFIER
    _counterpart = neural_network.MLPClassifier
    _sparse_y: Any = None  # the class of a sparse indicator, which `predict` returns too

    classes_: Array

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str | LeakyReLU = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: int | np.random.RandomState | None = None,
        tol: float = 1e-4,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        dropout: float = 0.0,
        scoring: str | Callable[..., float] | None = None,
        precision: str | None = None,
        n_threads: int | None = None,
        class_weight: Mapping[Any, float] | str | None = None,
        label_smoothing: float = 0.0,
    ) -> None:
        self._store(locals())

    @available_if(_parameters.is_stochastic)  # type: ignore[untyped-decorator]
    def partial_fit(
        self, X: Data, y: Data, sample_weight: Data = None, classes: Data = None
    ) -> Self:
        """Train for one epoch on these rows.

        Args:
            classes: Every label that will occur. The first call needs it.
        """
        return self._fit(X, y, sample_weight, True, classes)

    def predict(self, X: Data) -> Data:
        """Return each row's likeliest class, or an indicator of its labels."""
        logits = self._forward(X, activated=False)
        largest = int(logits.argmax())  # or the first NaN
        if math.isnan(logits.item(largest)):
            raise DivergenceError.in_outputs("predict", largest // logits.shape[1])
        if len(logits) == 1 and self.out_activation_ == "softmax":
            return self.classes_[largest : largest + 1].copy()
        return self._decode(_labels.decide(logits, self._is_multilabel, 0))

    def decision_function(self, X: Data) -> Array:
        """Return the logits: (rows,) for the second of two classes, else (rows, classes).

        `CalibratedClassifierCV` and scorers such as "roc_auc" use these, not `predict_proba`.
        """
        logits = self._forward(X, activated=False)
        return logits[:, 0] if logits.shape[1] == 1 else logits

    def predict_proba(self, X: Data) -> Array:
        """Return (rows, classes) probabilities, in the order of `classes_`."""
        if getattr(self, "n_outputs_", None) != 1:
            return self._forward(X)
        logits = self._binary_logits(self._forward(X, activated=False))
        return np.asarray(special.expit(logits, out=logits))

    def predict_log_proba(self, X: Data) -> Array:
        """Return the logarithms of `predict_proba`, which stay finite where that rounds to 0."""
        logits = self._forward(X, activated=False)
        if self.out_activation_ == "softmax":
            return np.asarray(special.log_softmax(logits, axis=1))
        logits = logits if self._is_multilabel else self._binary_logits(logits)
        return np.asarray(special.log_expit(logits))

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the accuracy, for every type of label that `fit` takes."""
        predicted = self.predict(X)
        if not self._is_multilabel:
            labels = _inputs.as_labels(y)
            if labels.shape in (predicted.shape, (*predicted.shape, 1)):
                y, predicted = _labels.for_metrics(labels.ravel(), predicted)
        return _scores.accuracy(y, predicted, sample_weight)

    def _binary_logits(self, logits: Array) -> Array:
        return np.full_like(logits, np.inf) if len(self.classes_) == 1 else logits * _BOTH_SIDES

    @property
    def _is_multilabel(self) -> bool:
        return self.out_activation_ == "logistic" and self.n_outputs_ > 1

    def _survey_targets(
        self, y: Array, given: Data, classes: Data, parameters: Parameters, incremental: bool
    ) -> tuple[int, str]:
        if incremental and parameters.class_weight == "balanced":
            raise ValueError(
                "partial_fit sees too few rows for class_weight='balanced'. Pass a dict, such as "
                "one from sklearn.utils.compute_class_weight."
            )
        if "classes_" in vars(self):
            self._require_same_classes(classes if incremental else y, incremental)
            return self.n_outputs_, self.out_activation_
        if incremental and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        labels = _inputs.as_labels(classes).ravel() if incremental and y.ndim == 1 else y
        self.classes_ = _labels.find_classes(labels)
        self._note_sparsity(given)
        count = len(self.classes_)
        if y.ndim == 2:
            return count, "logistic"
        return (count, "softmax") if count > 2 else (1, "logistic")

    def _note_sparsity(self, y: Data) -> None:
        kind = sparse.csr_matrix if isinstance(y, sparse.spmatrix) else sparse.csr_array
        self._sparse_y = kind if sparse.issparse(y) else None

    def _require_same_classes(self, labels: Data, incremental: bool) -> None:
        if labels is None:
            return
        labels, known = _inputs.as_labels(labels), self.classes_.tolist()
        if labels.shape == self.classes_.shape and labels.tolist() == known:
            return
        found = _labels.find_classes(labels.ravel() if incremental else labels)
        if found.tolist() == known:
            return
        if incremental:
            raise ValueError(
                f"`classes={found}` is not the same as on last call to partial_fit: {known}."
            )
        raise ValueError(
            "warm_start can only be used where `y` has the same classes as in the previous call "
            f"to fit. Previously got {self.classes_}, `y` has {found}."
        )

    def _encode(self, model: Perceptron, name: str, y: Array, weights: Array | None) -> Array:
        return _labels.encode(name, y, self.classes_, self._is_multilabel)

    def _decode(self, targets: Array) -> Data:
        if targets.size == len(targets):
            return self.classes_.take(targets.ravel(), mode="clip")  # one class has no position 1
        indicator = targets.astype(np.intp)
        return indicator if self._sparse_y is None else self._sparse_y(indicator)

    def _accuracy(self, targets: Array, probabilities: Array, weights: Array | None) -> float:
        """As `score`: with several labels, a row counts only if all are right."""
        hits = _labels.decide(probabilities, self._is_multilabel, 0.5) == targets
        hits = hits.all(axis=1) if hits.ndim == 2 else hits
        if weights is None:
            return int(np.count_nonzero(hits)) / len(hits)
        return float(weights[hits].sum() / weights.sum())

    def _loss(self, parameters: Parameters) -> LossLike:
        kind = CrossEntropy if self.out_activation_ == "softmax" else BinaryCrossEntropy
        return kind(parameters.label_smoothing)

    def _class_weights(self, parameters: Parameters, targets: Targets) -> Array | None:
        if parameters.class_weight is None:
            return None
        if self._is_multilabel:
            raise ValueError("class_weight needs one class a row. Use sample_weight instead.")
        return _labels.class_weights(parameters.class_weight, self.classes_, targets)

    def _add_onnx_outputs(self, probabilities: Any) -> None:
        from onnx import TensorProto

        graph = probabilities.graph
        if self._is_multilabel:
            present = probabilities.apply("Round").apply("Cast", to=TensorProto.INT64)
            graph.output("label", present, np.int64)
        else:
            if len(self.classes_) == 1:
                probabilities = probabilities * 0.0 + 1.0
            elif len(self.classes_) == 2:
                first = probabilities * -1.0 + 1.0
                probabilities = first.apply("Concat", probabilities, axis=1).with_shape((2,))
            best = probabilities.apply("ArgMax", axis=1, keepdims=0).with_shape(())
            classes = _labels.for_onnx(self.classes_)
            graph.output("label", best.look_up(classes), classes.dtype)
        graph.output("probabilities", probabilities)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
