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
        super().build()
        net, rows = self.net, np.arange(self.job.rows)
        is_classifier = net.loss == "cross_entropy"
        if is_classifier and self.y.ndim > 1:  # it takes one label a row
            raise UnsupportedError
        kind = NetworkClassifier if is_classifier else NetworkRegressor
        self.estimator = kind(self.network, epochs=1, batch_size=net.batch)
        self.outputs = getattr(self.estimator, "predict_proba", self.estimator.predict)
        if self.job.task == "fit":
            if is_classifier and len(rows) < net.outputs:  # it must see every class
                raise UnsupportedError
            return
        # Only training makes it ready to predict. Then it gets the common weights back.
        rows = np.arange(net.outputs if is_classifier else 2)
        targets = rows if is_classifier else self.y[rows % self.job.rows]
        self.estimator.fit(self.inputs[rows % self.job.rows], targets)
        self.estimator.network_ = self.network

    def fit(self, epochs: int) -> None:
        self.estimator.epochs = epochs
        self.estimator.fit(self.inputs, self.y)

    def predict(self) -> Array:
        outputs: Array = self.outputs(self.inputs)
        return outputs

    def evaluate(self) -> dict[str, float]:
        return scores_of_outputs(self.net.loss, self.predict(), self.y)
