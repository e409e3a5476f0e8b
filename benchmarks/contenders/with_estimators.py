"""brisknet, through `NetworkClassifier` and `NetworkRegressor`."""

import numpy as np

from brisknet.sklearn import NetworkClassifier, NetworkRegressor

from ..nets import UnsupportedError
from .base import Array, scores_of_outputs
from .with_brisknet import Brisknet


class Estimator(Brisknet):
    """Each `fit` copies the network and starts afresh, and is charged for that."""

    has_int8 = False

    def build(self) -> None:
        if self.job.lacks_score:
            raise UnsupportedError
        super().build()
        net = self.net
        is_classifier, has_classes = net.loss.endswith("cross_entropy"), net.loss == "cross_entropy"
        self.targets = self.y.ravel() if is_classifier and net.outputs == 1 else self.y
        if has_classes and self.y.ndim > 1:  # it takes one label a row
            raise UnsupportedError
        kind = NetworkClassifier if is_classifier else NetworkRegressor
        self.estimator = kind(self.network, epochs=1, batch_size=net.batch)
        self.outputs = getattr(self.estimator, "predict_proba", self.estimator.predict)
        if self.job.task == "fit":
            if (
                is_classifier
                and self.targets.ndim == 1
                and len({*self.targets}) < max(net.outputs, 2)
            ):
                raise UnsupportedError  # it must see every class
            return
        # Only training makes it ready to predict. Then it gets the common weights back.
        rows = np.arange(net.outputs if has_classes else 2)
        is_labelled = is_classifier and self.targets.ndim == 1
        targets = rows if is_labelled else self.targets[rows % self.job.rows]
        self.estimator.fit(self.inputs[rows % self.job.rows], targets)
        self.estimator.network_ = self.network

    def fit(self, epochs: int) -> None:
        self.estimator.epochs = epochs
        self.estimator.fit(self.inputs, self.targets)

    def predict(self) -> Array:
        outputs: Array = self.outputs(self.inputs)
        return outputs[..., -self.net.outputs :]

    def evaluate(self) -> dict[str, float]:
        return {"score": self.estimator.score(self.inputs, self.targets)}

    def loss(self) -> float:
        return float(scores_of_outputs(self.net.loss, self.predict(), self.y)["loss"])
