"""The reference's gradients against the slopes of its own loss."""

import copy

import numpy as np
import pytest

from parity.cases import CASES, few_levels
from parity.compare import assert_close

# Well inside the clearance from kinks. Rounding then costs about 2**-52 / STEP of the loss.
STEP = 1e-6
TOLERANCE = 1e-7

# These sit on kinks on purpose, where there is no slope to measure. PyTorch decides them.
SMOOTH = [name for name, case in CASES.items() if case.inputs is not few_levels]


def slope_along(direction, array, loss):
    start = array.copy()
    array[...] = start + STEP * direction
    above = loss()
    array[...] = start - STEP * direction
    below = loss()
    array[...] = start
    return (above - below) / (2 * STEP)


@pytest.mark.parametrize("name", SMOOTH)
def test_gradients(name):
    """The slope along a random direction tests every entry of an array at once."""
    problem, rng = CASES[name].problem, np.random.default_rng(0)
    net, X, trace = copy.deepcopy(problem.start), problem.X.astype(float), problem.training
    arrays = {"input": (X, trace.input_gradient)}
    for i, layer in enumerate(net.layers):
        for j in range(layer.learned):
            arrays[f"array {j} of layer {i}"] = (layer.weights[j], trace.gradients[i][j])

    for what, (array, gradient) in arrays.items():
        direction = rng.standard_normal(array.shape)
        direction /= np.linalg.norm(direction)
        slope = slope_along(direction, array, lambda: net.trace(X, *problem.batch[1:]).loss)
        assert_close(np.vdot(gradient, direction), slope, TOLERANCE, what, trace.loss)
