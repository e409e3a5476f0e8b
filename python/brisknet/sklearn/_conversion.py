"""Moves a fitted model between scikit-learn's classes and ours, by public attributes alone."""

import copy
import math
import warnings
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from brisknet.sklearn._parameters import ACTIVATIONS

FITTED = (
    "coefs_",
    "intercepts_",
    "classes_",
    "n_features_in_",
    "feature_names_in_",
    "n_layers_",
    "n_outputs_",
    "out_activation_",
    "n_iter_",
    "t_",
    "loss_",
    "loss_curve_",
    "best_loss_",
    "validation_scores_",
    "best_validation_score_",
)
_THEIR_ACTIVATIONS = {ours: theirs for theirs, ours in ACTIVATIONS.items()} | {
    name: name for name in ("relu", "tanh")
}


def _copy_model(source: Any, target: Any) -> None:
    shared = source.get_params().keys() & target.get_params().keys()
    target.set_params(**{name: copy.deepcopy(getattr(source, name)) for name in shared})
    for name in FITTED:
        if hasattr(source, name):
            setattr(target, name, copy.deepcopy(getattr(source, name)))


def from_sklearn(kind: Any, source: Any) -> Any:
    if not isinstance(source, kind._counterpart):
        raise TypeError(
            f"from_sklearn: pass a fitted sklearn.neural_network.{kind._counterpart.__name__}, "
            f"not {type(source).__module__}.{type(source).__name__}."
        )
    check_is_fitted(source, "coefs_")
    target = kind()
    _copy_model(source, target)
    if is_classifier(source) and target._is_multilabel:
        # Only a prediction shows whether it was fitted to a sparse indicator.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            target._note_sparsity(source.predict(np.zeros((1, len(source.coefs_[0])))))
    return target


def to_sklearn(source: Any) -> Any:
    activation = _THEIR_ACTIVATIONS.get(source._checked_parameters().activation)
    if activation is None:
        raise ValueError(
            f"to_sklearn: scikit-learn has no activation {source.activation!r}. Use export_onnx "
            "or to_network."
        )
    target = source._counterpart(hidden_layer_sizes=(), solver="lbfgs", max_iter=1, random_state=0)
    if is_classifier(source):
        # Only `fit` makes the private label encoder that its `predict` needs, so fit a toy.
        classes = source.classes_
        y = source._decode(np.eye(len(classes), dtype=bool)) if source._is_multilabel else classes
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            target.fit(np.zeros((len(classes), 1)), y)
    _copy_model(source, target)
    target.activation = activation
    if not is_classifier(source) and source.loss != "poisson":
        target.loss = "squared_error"
    # Its count of stale epochs is private too. With no best yet, the next epoch sets it.
    if getattr(target, "best_loss_", None) is not None:
        target.best_loss_ = math.inf
    if getattr(target, "best_validation_score_", None) is not None:
        target.best_validation_score_ = -math.inf
    return target
