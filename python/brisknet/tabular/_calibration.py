"""Temperature scaling of a classifier's logits."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from brisknet._base._types import Array


def find_sharpness(logits: Array, truth: Array, weights: Array) -> float:
    """Return the factor on the logits that makes these rows likeliest: 1 / temperature."""

    def loss(factor: float) -> float:
        chosen = log_softmax(logits * factor, axis=1)[np.arange(len(truth)), truth]
        # The second term is a prior, which keeps a few rows from moving the factor far from 1.
        return float(-np.average(chosen, weights=weights) + 8 * np.log(factor) ** 2 / len(truth))

    return float(minimize_scalar(loss, bounds=(0.25, 4), method="bounded").x)
