"""`jacobian`, `input_gradient`, `train_on_gradient` and `blend_weights` against their twins."""

import copy
import functools
from dataclasses import replace

import numpy as np
import pytest

import brisknet as bk
import zoo
from brisknet.reference.lengths import is_ragged, on_steps, ragged, steps_of
from parity.cases import CASES
from parity.checks import assert_same_weights
from parity.compare import assert_all_close, assert_close, each, largest, part, parts, tolerance
from parity.problem import Case, normal
from parity.random_graphs import GRAPHS
from parity.twins import twin_of

ROWS = 9
# The reference takes a pass for each output, so larger Jacobians are checked by their products.
FEW_OUTPUTS = 40


def few_inputs(*layers, shape=3):
    return Case(shape, [*layers, bk.Dense(19)], scale_targets=True)


def gated(x):
    h = bk.Dense(6, "tanh")(x)
    return bk.Dense(17, "softmax")(h * bk.Dense(6, "sigmoid")(x) - 2 * h)


# Few inputs and many outputs, as a surrogate model has.
SURROGATES = {
    "a line": few_inputs(shape=1),
    "smooth": few_inputs(bk.Standardize(), bk.Dense(70, "silu"), bk.Dense(20, "sin")),
    "rectified": few_inputs(bk.Rescale(3), bk.Dense(33, "relu"), bk.Dropout(0.5), bk.PReLU()),
    "a narrow layer": few_inputs(bk.Dense(64, "gelu"), bk.Dense(2, "tanh")),
    "gains": few_inputs(bk.Scale("tanh"), bk.Dense(5), bk.Blend("mish")),
    "normalised": few_inputs(
        bk.Dense(18),
        bk.BatchNorm(activation="relu"),
        bk.Residual([bk.LayerNorm(activation="elu"), bk.Dense(18), bk.BatchNorm()], None, "relu"),
    ),
    "gated": Case(2, gated),
    "a field": Case(2, [bk.Dense(12, "tanh"), bk.Reshape((4, 3)), bk.Dense(5, "tanh")]),
    "a signal": Case((2, 2), [bk.Dense(9, "tanh"), bk.Flatten(), bk.Dense(30)]),
}
ALL_CASES = CASES | GRAPHS | SURROGATES


class Expected:
    """What the reference makes of one network. `build` returns it anew, in a given precision."""

    def __init__(self, build, X):
        self.build, self.X = build, X
        net, rng = build("float32"), np.random.default_rng(0)
        architecture, twin = net._model.architecture, twin_of(net)
        port = architecture.graph.inputs[0]
        is_grey = len(port.given_shape) < len(port.shape) == 3  # the reference needs the channel
        X = X[..., None] if is_grey else X
        self.depth, outputs = len(architecture.operations), twin.predict(X)

        def draw(a):
            return on_steps(lambda steps: normal(rng, steps.shape) / steps.size**0.5, a)

        self.slopes = each(draw, outputs)
        self.input_gradient = twin.input_gradient(X, self.slopes)
        self.has_jacobian = not any(output.shape[0] is None for output in architecture.outputs)
        is_small = self.has_jacobian and all(a[0].size <= FEW_OUTPUTS for a in parts(outputs))
        self.jacobian = twin.jacobian(X) if is_small else None
        if is_grey:
            self.input_gradient, self.jacobian = (
                each(lambda a: a[..., 0], result) for result in (self.input_gradient, self.jacobian)
            )
        self.is_mixed = any(layer.operation == "mixup" for layer in architecture.layers)
        # Of several outputs the last is left out, and with it the layers that only it needs.
        self.step_slopes = each(lambda slopes: slopes / 8, self.slopes)
        if len(parts(outputs)) > 1:
            self.step_slopes.popitem()
        twin.train_on_gradient(X, self.step_slopes)
        self.stepped = twin.get_weights()


@functools.cache
def expected_of(name):
    if name in ALL_CASES:
        problem = ALL_CASES[name].problem
        return Expected(problem.network, problem.X)
    trained, X, _ = zoo.trained(name.removeprefix("zoo: "))

    def build(precision):
        net = zoo.build(name.removeprefix("zoo: "), precision=precision, optimizer=bk.SGD(0.05))
        net.set_weights(trained.get_weights())
        return net

    return Expected(build, each(lambda rows: rows[:ROWS].astype(np.float32), X))


def product(jacobian, slopes, X, port):
    """Return the sum over the outputs of slopes times Jacobian, for one input."""
    total = 0
    for name, own in slopes.items() if isinstance(slopes, dict) else [(None, slopes)]:
        rows = jacobian[name] if name else jacobian
        rows = [np.tensordot(s.ravel(), j, 1) for s, j in zip(own, part(rows, port), strict=True)]
        total = total + (ragged(rows) if is_ragged(part(X, port)) else np.stack(rows))
    return total


def leaves(nested):
    if isinstance(nested, dict):
        return [leaf for entry in nested.values() for leaf in leaves(entry)]
    if isinstance(nested, list) or is_ragged(nested):
        return [np.concatenate([row.ravel() for row in nested])]
    return [nested]


@pytest.mark.parametrize("name", [*ALL_CASES, *(f"zoo: {name}" for name in zoo.NETWORKS)])
def test_against_the_reference(name, isa, precision):
    expected = expected_of(name)
    net, X, slopes = expected.build(precision), expected.X, expected.slopes
    limit = tolerance(precision, expected.depth)
    # A normalisation or a softmax may cancel a gradient, but not the rounding of its terms.
    scale = largest(*parts(expected.input_gradient), *map(steps_of, parts(slopes)))
    found = net.input_gradient(X, slopes)
    assert_close(found, expected.input_gradient, limit, "input gradient", scale)

    if expected.has_jacobian:
        jacobian = net.jacobian(X)
        for port in X if isinstance(X, dict) else [None]:
            wanted = part(expected.input_gradient, port)
            assert_close(product(jacobian, slopes, X, port), wanted, limit, "its product", scale)
    if expected.jacobian is not None:
        wanted = leaves(expected.jacobian)
        assert_all_close(leaves(jacobian), wanted, limit, "Jacobian", [1] * len(wanted))

    if not expected.is_mixed:
        net.train_on_gradient(X, expected.step_slopes)
        assert_same_weights(net.get_weights(), expected.stepped, limit)


@pytest.mark.parametrize("name", [*SURROGATES, "zoo: " + next(iter(zoo.NETWORKS))])
def test_a_jacobian_has_the_same_bits_on_any_threads_and_in_any_place(name, isa, precision):
    expected = expected_of(name)
    net, order = expected.build(precision), np.arange(1000) % 7
    wanted = leaves(net.jacobian(expected.X))
    for threads in (1, 3):
        net._model.engine.limit_threads(threads)
        net._model.engine.native.force_division("rows")
        found = leaves(net.jacobian(each(lambda rows: rows[order], expected.X)))
        assert_all_close(found, [rows[order] for rows in wanted], 0, "Jacobian")


@pytest.mark.parametrize("name", [*GRAPHS, *(f"zoo: {name}" for name in zoo.NETWORKS)])
def test_blend_weights(name, isa, precision):
    net, rng = expected_of(name).build(precision), np.random.default_rng(0)
    other = copy.deepcopy(net)
    other.set_weights([w * rng.uniform(0.5, 2, w.shape) for w in net.get_weights()])
    twin, other_twin = twin_of(net), twin_of(other)
    for share in (0.005, 0.7, 0, 1):
        net.blend_weights(other, share)
        twin.blend_weights(other_twin, share)
        assert_all_close(net.get_weights(), twin.get_weights(), tolerance(precision, 1), "weights")


def test_a_blend_reaches_the_weights_behind_an_average(isa, precision):
    problem = replace(SURROGATES["smooth"], optimizer=bk.SGD(0.02, ema_decay=0.9)).problem
    net, other = problem.network(precision), problem.network(precision)
    twin, other_twin = twin_of(net), twin_of(other)
    for ours, theirs in ((net, other), (twin, other_twin)):
        for _ in range(2):
            ours.fit(problem.X, problem.y, **problem.fit_options)
            ours.blend_weights(theirs, 0.5)
    assert_same_weights(net.get_weights(), twin.get_weights(), tolerance(precision, problem.depth))
