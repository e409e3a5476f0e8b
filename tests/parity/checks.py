"""The comparisons between the native code and the reference.

The engine builds a different graph for each purpose: a trace keeps every layer apart, a training
step fuses layers, and a prediction also folds them. So each has a check of its own.
"""

import numpy as np

import brisknet as bk
from brisknet.reference.optimizers import trainable_places
from parity.compare import assert_all_close, assert_close, largest, tolerance


def flat(per_layer):
    return [array for arrays in per_layer for array in arrays]


def gradient_scales(trace):
    """Each gradient sums δ over the rows, and that can cancel, as before a normalisation."""
    return [
        [max(largest(*gradients), np.linalg.norm(delta) / np.sqrt(delta.shape[-1]))]
        * len(gradients)
        if gradients
        else []
        for gradients, delta in zip(trace.gradients, trace.delta, strict=True)
    ]


def assert_same_trace(actual, expected, limit):
    """`expected` is the reference's, with its gradients layer by layer."""
    assert_all_close(actual.z, expected.z, limit, "z", [1] * len(expected.z))
    assert_all_close(actual.a, expected.a, limit, "a", [1] * len(expected.a))
    assert_close(actual.loss, expected.loss, limit, "loss", 1)
    last = largest(expected.delta[-1])
    assert_all_close(actual.delta, expected.delta, limit, "delta", [last] * len(expected.delta))
    scales = flat(gradient_scales(expected))
    assert_all_close(actual.gradients, flat(expected.gradients), limit, "gradients", scales)
    first = largest(expected.delta[0], last)
    assert_close(actual.input_gradient, expected.input_gradient, limit, "input gradient", first)


def check_trace(problem, precision):
    net = problem.network(precision)
    limit = tolerance(precision, len(net.layers))
    assert_same_trace(net.trace(*problem.batch), problem.training, limit)
    assert_same_trace(net.trace(*problem.batch, training=False), problem.inference, limit)


def check_prediction(problem, precision):
    net, X, expected = problem.network(precision), problem.native_X, problem.inference
    limit = tolerance(precision, len(net.layers))
    outputs = expected.a[-1].reshape(problem.case.rows, -1)
    assert_close(net.predict(X), outputs, limit, "predict", 1)
    assert_close(net.predict(X[-1:]), outputs[-1:], limit, "one row", largest(outputs, 1))
    for i in range(len(net.layers)):
        assert_close(net.features(X, i), expected.a[i], limit, f"A of layer {i}", 1)
        z = net.features(X, i, activated=False)
        assert_close(z, expected.z[i], limit, f"Z of layer {i}", 1)
    loss = net.evaluate(X, problem.y, problem.sample_weight)["loss"]
    assert_close(loss, expected.loss, limit, "evaluate", 1)


def check_step(problem, precision):
    """Read a training step's gradients off the weights, at a rate so large that no bit is lost."""
    rate = 2.0**20
    net, expected = problem.network(precision, optimizer=bk.SGD(rate)), problem.training
    limit = tolerance(precision, len(net.layers))
    loss = net.train_on_batch(problem.native_X, problem.y, problem.sample_weight)
    assert_close(loss, expected.loss, limit, "the step's loss", 1)

    after, scales = net.get_weights(), gradient_scales(expected)
    for i, j in trainable_places(problem.start.layers):
        layer, position = problem.start.layers[i], net._model.positions_of(i)[j]
        gradient = expected.gradients[i][j] * layer.rate_factor_of(j)
        moved = (layer.weights[j] - after[position]) / rate
        scale = max(scales[i][j], 1 / rate)
        assert_close(moved, gradient, limit, f"the step's gradient {j} of layer {i}", scale)


def assert_same_training(losses, weights, problem, limit):
    assert_close(losses, problem.losses, limit, "losses by epoch", 1)
    expected = [layer.weights for layer in problem.trained.layers]
    scales = [largest(*arrays) for arrays in expected for _ in arrays]
    assert_all_close(weights, flat(expected), limit, "trained weights", scales)


def check_trajectory(problem, precision):
    net = problem.network(precision)
    limit = tolerance(precision, len(net.layers))
    net.predict(problem.native_X)  # fills the caches that training must then drop
    history = net.fit(problem.native_X, problem.y, **problem.fit_options)
    assert_same_training(history["loss"], net.get_weights(), problem, limit)
    outputs = problem.trained.predict(problem.X)
    assert_close(net.predict(problem.native_X), outputs, limit, "predict after training", 1)


CHECKS = (check_trace, check_prediction, check_step, check_trajectory)


def check_all(case, precision):
    for check in CHECKS:
        try:
            check(case.problem, precision)
        except AssertionError as error:
            error.add_note(f"{check.__name__} in {precision} on {case}")
            raise
