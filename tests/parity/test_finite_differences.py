"""The reference's gradients against the slopes of its own loss."""

import copy

import numpy as np
import pytest

from brisknet.reference.lengths import as_batch, is_ragged
from parity.cases import CASES
from parity.compare import assert_close, each, parts
from parity.problem import few_levels

# Well inside the clearance from kinks. Rounding then costs about 2**-52 / STEP of the loss.
STEP = 1e-6
TOLERANCE = 1e-8

# These sit on kinks on purpose, where there is no slope to measure. PyTorch decides them.
SMOOTH = [name for name, case in CASES.items() if case.inputs is not few_levels]


def arrays_of(data):
    return [array for batch in parts(data) for array in (batch if is_ragged(batch) else [batch])]


@pytest.mark.parametrize("name", SMOOTH)
def test_gradients(name):
    """The slope along one random direction tests every weight and every input at once."""
    problem, rng = CASES[name].problem, np.random.default_rng(0)
    net, X = copy.deepcopy(problem.start), each(as_batch, copy.deepcopy(problem.X))
    trace = net.trace(X, problem.y, problem.sample_weight)
    inputs, gradients = arrays_of(X), arrays_of(trace.input_gradient)
    arrays = list(inputs)
    for layer, own in zip(net.layers, trace.gradients, strict=True):
        arrays += layer.weights[: layer.learned]
        gradients += own[: layer.learned]
    direction = [rng.standard_normal(array.shape) / np.sqrt(array.size) for array in arrays]
    for x, gradient, part in zip(inputs, gradients, direction, strict=False):
        part[(x == np.round(x)) & (gradient == 0)] = 0  # a code that moves is no code any more

    def loss_after_moving(distance):
        for array, part in zip(arrays, direction, strict=True):
            array += distance * part
        return net.trace(X, problem.y, problem.sample_weight).loss

    slope = (loss_after_moving(STEP) - loss_after_moving(-2 * STEP)) / (2 * STEP)
    assert_close(sum(map(np.vdot, gradients, direction)), slope, TOLERANCE, "slope", trace.loss)
