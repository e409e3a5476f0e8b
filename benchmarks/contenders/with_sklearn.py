"""scikit-learn's MLP, and brisknet's drop-in for it through the very same calls."""

import importlib
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .. import nets
from ..nets import UnsupportedError
from .base import Array, Model, scores_of_outputs

_ACTIVATIONS = {"relu": "relu", "tanh": "tanh", "sigmoid": "logistic", "linear": "identity"}
_SOLVERS: dict[str, dict[str, Any]] = {
    "adam": {"solver": "adam"},
    "sgd": {"solver": "sgd", "momentum": 0.0, "nesterovs_momentum": False},
    "momentum": {"solver": "sgd", "momentum": nets.MOMENTUM, "nesterovs_momentum": False},
    "nesterov": {"solver": "sgd", "momentum": nets.MOMENTUM, "nesterovs_momentum": True},
}
_REGRESSION_LOSSES = {"mse": "squared_error", "poisson": "poisson"}


class ScikitLearn(Model):
    module = "sklearn.neural_network"

    def build(self) -> None:
        warnings.simplefilter("ignore", ConvergenceWarning)
        self.inputs = self.array_or_csr()
        self.targets = self.y.ravel() if self.net.outputs == 1 else self.y
        self.estimator = estimator = self._make_estimator()
        self.outputs = getattr(estimator, "predict_proba", estimator.predict)

        # Only training gives it weights to replace. This also shows it every class.
        rows = np.arange(max(self.net.outputs, 2))
        labels = rows if self.net.loss == "cross_entropy" else np.eye(len(rows), dtype=int)
        labels = labels[:, 0] if self.net.outputs == 1 else labels
        estimator.set_params(max_iter=1).fit(self.inputs[rows % self.job.rows], labels)
        estimator.set_params(batch_size=self.net.batch, warm_start=True)
        matrices = list(self.matrices.values())
        if estimator.n_outputs_ < self.net.outputs:  # it gives two classes one logistic output
            matrices[-1] = np.diff(matrices[-1])
        for W, b, matrix in zip(estimator.coefs_, estimator.intercepts_, matrices, strict=True):
            W[...], b[...] = matrix, 0

    def fit(self, epochs: int) -> None:
        self.estimator.max_iter = epochs
        self.estimator.fit(self.inputs, self.targets)

    def predict(self) -> Array:
        outputs: Array = self.outputs(self.inputs)
        return outputs.reshape(self.job.rows, -1)[:, -self.net.outputs :]

    def evaluate(self) -> dict[str, float]:
        return scores_of_outputs(self.net.loss, self.predict(), self.y)

    def _make_estimator(self) -> Any:
        net, fitting = self.net, self.job.task == "fit"
        hidden = [layer for layer in net.layers[:-1] if fitting or type(layer) is not nets.Dropout]
        activations = {layer.activation for layer in hidden} or {"relu"}
        if (
            not all(isinstance(layer, nets.Dense) for layer in hidden)
            or len(activations) > 1
            or not activations <= _ACTIVATIONS.keys()
            or net.loss not in ("cross_entropy", "binary_cross_entropy", *_REGRESSION_LOSSES)
            or (fitting and net.optimizer not in _SOLVERS)
            # A warm start demands every class again.
            or (fitting and net.loss == "cross_entropy" and self.job.rows < net.outputs)
        ):
            raise UnsupportedError
        options = {
            "hidden_layer_sizes": [layer.output_shape(())[0] for layer in hidden],
            "activation": _ACTIVATIONS[activations.pop()],
            "alpha": 0.0,
            "learning_rate_init": nets.LEARNING_RATE,
            "n_iter_no_change": 10**9,
            "random_state": 0,
            **_SOLVERS.get(net.optimizer, {}),
        }
        module = importlib.import_module(self.module)
        if net.loss in _REGRESSION_LOSSES:
            return module.MLPRegressor(loss=_REGRESSION_LOSSES[net.loss], **options)
        return module.MLPClassifier(**options)


class DropIn(ScikitLearn):
    """It is timed on `score`. scikit-learn is spared its own, which is slower than the above."""

    module = "brisknet.sklearn"

    def build(self) -> None:
        if self.job.lacks_score:
            raise UnsupportedError
        super().build()

    def evaluate(self) -> dict[str, float]:
        return {"score": self.estimator.score(self.inputs, self.targets)}

    def loss(self) -> float:
        return float(super().evaluate()["loss"])
