"""`trace` and `check_gradients`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import brisknet as bk
from brisknet._base import _native
from support import assert_same_weights, regression, regressor, squared_error

X, Y = regression(12)


def test_trace_is_backpropagation():
    net = regressor(precision="float64")
    W1, _, W2, _ = net.get_weights()
    trace = net.trace(X, Y)
    error = trace.a[1] - Y[:, None]
    assert trace.loss == pytest.approx(np.mean(error**2))
    np.testing.assert_allclose(trace.delta[1], 2 * error / len(X))
    np.testing.assert_allclose(trace.delta[0], trace.delta[1] @ W2.T * (trace.z[0] > 0))
    np.testing.assert_allclose(trace.gradients[0], X.T @ trace.delta[0])
    np.testing.assert_allclose(trace.input_gradient, trace.delta[0] @ W1.T)


def test_trace_shows_the_next_step_and_changes_nothing():
    net = regressor(bk.Dropout(0.5), bk.BatchNorm())
    before = net.get_weights()
    trace = net.trace(X, Y)
    assert_same_weights(net, before)
    np.testing.assert_allclose(net.trace(X, Y, training=False).a[-1], net.predict(X), atol=1e-5)
    assert net.train_on_batch(X, Y) == pytest.approx(trace.loss)


def test_trace_keeps_the_shapes_of_images():
    layers = [bk.Conv2D(3, 2, activation="relu"), bk.BatchNorm(), bk.Flatten(), bk.Dense(1)]
    net = bk.Network(layers, (3, 4), scale_targets=True)
    trace = net.trace(X.reshape(4, 3, 4), Y[:4])
    for arrays in (trace.z, trace.a, trace.delta):
        assert [array.shape for array in arrays] == [(4, *shape) for shape in net.output_shapes]
    assert [g.shape for g in trace.gradients] == [w.shape for w in net.get_weights()]
    assert trace.input_gradient.shape == (4, 3, 4)


ACTIVATIONS = st.sampled_from(_native.core.activations)
HIDDEN = st.one_of(
    st.builds(bk.Dense, st.integers(1, 6), ACTIVATIONS, trainable=st.booleans()),
    st.sampled_from([bk.Dropout(0.3), bk.BatchNorm(), bk.LayerNorm(), bk.Activation("relu")]),
)


@given(
    st.lists(HIDDEN, max_size=3),
    st.sampled_from(["mse", "mae", "huber", "quantile", squared_error]),
    st.sampled_from([0, 0.1]),
    st.integers(0, 1000),
)
def test_right_gradients_pass(hidden, loss, l2, seed):
    net = bk.Network([*hidden, bk.Dense(1)], 4, loss, l2=l2, seed=seed)
    before = net.get_weights()
    report = bk.check_gradients(net, X, Y, np.abs(Y), samples=5)
    assert report.passed, report
    assert_same_weights(net, before)


def test_right_gradients_of_images_pass():
    layers = [
        bk.Conv2D(2, 2, activation="relu"),
        bk.MaxPool2D(),
        bk.Flatten(),
        bk.Dense(2, "softmax"),
    ]
    images = np.maximum(X, 0).reshape(4, 3, 4)
    assert bk.check_gradients(bk.Network(layers, (3, 4)), images, [0, 1, 1, 0])


def test_a_kink_is_not_mistaken_for_a_fault():
    net = regressor(bk.Dense(5, "relu"))
    report = bk.check_gradients(net, np.vstack([X, np.zeros(4)]), [*Y, 1])
    assert report.passed, report


def test_a_perfect_fit_is_not_mistaken_for_a_fault():
    net = bk.Network([bk.Dense(1, weights=[[[1], [2], [-1], [0.5]], [0]])], 4)
    assert bk.check_gradients(net, X, Y)
    certain = bk.Network([bk.Dense(2, "softmax", weights=[[[-15, 15]], [0, 0]])], 1)
    assert bk.check_gradients(certain, [-1, 1], [0, 1])


@pytest.mark.parametrize("factor", [1.001, 2, -1, 0, np.nan])
def test_a_wrong_gradient_is_caught(factor):
    def loss(outputs, targets):
        value, gradient = squared_error(outputs, targets)
        return value, gradient * factor

    report = bk.check_gradients(regressor(loss=loss), X, Y)
    assert not report
    assert str(report).count("WRONG") == 4
    assert "FAILED" in str(report)


@pytest.mark.parametrize(
    ("net", "options", "message"),
    [
        ([bk.Dense(1)], {}, "must be a Network, not list"),
        (regressor(), {"samples": 0}, "samples must be at least 1"),
        (bk.Network([bk.Activation("tanh")], 4), {}, "no parameters"),
    ],
)
def test_a_check_that_cannot_run_is_refused(net, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bk.check_gradients(net, X, X, **options)


@pytest.mark.parametrize(
    ("activation", "loss"),
    [(None, "mse"), (None, "mae"), ("exp", "poisson"), ("exp", "tweedie"), ("softplus", "mse")],
)
def test_the_input_gradient_is_in_the_users_units(activation, loss):
    X = np.random.default_rng(0).uniform(10, 30, (20, 1))
    y = 50 * X
    layers = [bk.Standardize(), bk.Dense(1, activation)]
    net = bk.Network(layers, 1, loss, precision="float64", scale_targets=True)
    net.fit(X, y, epochs=1)
    formulas = {
        "mse": lambda outputs: (outputs - y) ** 2,
        "mae": lambda outputs: np.abs(outputs - y),
        "poisson": lambda outputs: outputs - y * np.log(outputs),
        "tweedie": lambda outputs: 2 * outputs**0.5 + 2 * y / outputs**0.5,
    }
    above, below = (formulas[loss](net.predict(X + step)) for step in (1e-5, -1e-5))
    np.testing.assert_allclose(net.trace(X, y).input_gradient, (above - below) / 2e-5 / 20, 1e-5)
