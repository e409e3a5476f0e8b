"""Full-batch L-BFGS: SciPy's minimiser, given the loss and gradient of all weights as a vector."""

from typing import Any

import numpy as np

from .activations import Array
from .network import Data, Network
from .optimizers import trainable_places


def lbfgs(
    network: Network,
    X: Data,
    y: Data,
    sample_weight: Data | None = None,
    **options: Any,
) -> float:
    """Minimise the network's loss in place and return it. `options` are those of "L-BFGS-B"."""
    from scipy.optimize import minimize

    places = trainable_places(network.layers)
    arrays = [network.layers[i].weights[j] for i, j in places]
    ends = np.cumsum([array.size for array in arrays])

    def loss_and_gradient(vector: Array) -> tuple[float, Array]:
        for array, values in zip(arrays, np.split(vector, ends[:-1]), strict=True):
            array[...] = values.reshape(array.shape)
        trace = network.trace(X, y, sample_weight, training=False)
        return trace.loss, np.concatenate([trace.gradients[i][j].ravel() for i, j in places])

    start = np.concatenate([array.ravel() for array in arrays])
    result = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    return loss_and_gradient(result.x)[0]
