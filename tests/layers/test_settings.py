"""Settings and shape inference."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import brisknet as bk
from support import assert_same_weights, regressor


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: bk.Dense(0), ValueError, "Dense: units must be at least 1"),
        (lambda: bk.Dense(2.5), TypeError, "Dense: units must be an integer"),
        (lambda: bk.Dense(True), TypeError, "Dense: units"),
        (lambda: bk.Dense(2**40), ValueError, "Dense: units must be at most"),
        (lambda: bk.Dense(2, "rleu"), ValueError, "Dense: activation must be one of.*'relu'"),
        (lambda: bk.Dense(2, np.tanh), TypeError, "Dense: activation"),
        (lambda: bk.Dense(2, initializer="x"), ValueError, "'he_normal'"),
        (lambda: bk.Dense(2, trainable="no"), TypeError, "True or False"),
        (lambda: bk.Dense(2, rate_factor=-1), ValueError, "rate_factor"),
        (lambda: bk.Dense(1, weights=[[[np.nan]], [0]]), ValueError, "weights holds NaN"),
        (lambda: bk.Dropout(1), ValueError, "Dropout: rate must be at least 0 and below 1"),
        (lambda: bk.Dropout(np.nan), ValueError, "finite"),
        (lambda: bk.BatchNorm(epsilon=0), ValueError, "epsilon"),
        (lambda: bk.Conv2D(1, (3, 3, 3)), ValueError, "Conv2D: kernel_size.*pair"),
        (lambda: bk.Conv2D(1, 3, padding="full"), ValueError, "'same'"),
        (lambda: bk.Conv1D(1, 3, padding=-1), ValueError, "padding"),
        (lambda: bk.MaxPool2D(2, stride=0), ValueError, "stride"),
        (lambda: bk.Adam(0), ValueError, "Adam: learning_rate must be above 0"),
        (lambda: bk.Adam(beta2=1), ValueError, "beta2"),
        (lambda: bk.SGD(nesterov=True), ValueError, "needs a momentum"),
        (lambda: bk.RMSprop(clip_norm=0), ValueError, "clip_norm"),
        (lambda: bk.Quantile([0.1, 1]), ValueError, "Quantile: q"),
        (lambda: bk.Huber("1"), TypeError, "Huber: delta"),
        (lambda: bk.Network([], 3), ValueError, "layers is empty"),
        (lambda: bk.Network([bk.Flatten], 3), TypeError, "layer 0 .* not a layer"),
        (lambda: bk.Network([bk.Dense(1)], (0,)), ValueError, "input_shape"),
        (lambda: bk.Network([bk.Dense(1)], (9, 8, 8, 1)), ValueError, "without the rows"),
        (lambda: regressor(precision="float16"), ValueError, "precision"),
        (lambda: regressor(l2=-1), ValueError, "l2"),
        (lambda: regressor(seed=-1), ValueError, "seed"),
        (lambda: regressor(optimizer=bk.Adam), TypeError, "optimizer"),
        (lambda: regressor(loss="l2"), ValueError, "'mse'"),
        (lambda: regressor(loss=bk.Huber), TypeError, "loss"),
        (lambda: regressor(loss=bk.Quantile([0.1, 0.9])), ValueError, "2 values.*1 outputs"),
    ],
)
def test_senseless_settings_are_refused(build, error, message):
    with pytest.raises(error, match=message):
        build()


@pytest.mark.parametrize(
    ("last", "options", "message"),
    [
        (bk.Dense(3, "relu"), {"loss": "cross_entropy"}, "follows a 'softmax'"),
        (bk.Dense(3, "sigmoid"), {"loss": "cross_entropy"}, "loss='binary_cross_entropy'"),
        (bk.Dense(3, "softmax"), {"loss": "binary_cross_entropy"}, "loss='cross_entropy'"),
        (bk.Dense(1), {"loss": "poisson"}, "'exp' or 'softplus'"),
        (bk.Dense(1, "softmax"), {}, "always 1"),
        (bk.Dense(2, "softmax"), {"scale_targets": True}, "unbounded"),
    ],
)
def test_a_senseless_pairing_names_the_right_one(last, options, message):
    with pytest.raises(ValueError, match=message):
        bk.Network([last], 4, **options)


@pytest.mark.parametrize(
    ("layers", "shape", "message"),
    [
        (
            [bk.MaxPool2D(), bk.Conv2D(2, 5)],
            (8, 8, 1),
            r"layer 1 \(Conv2D\).*\(4, 4, 1\).*\(5, 5\).*smaller window",
        ),
        ([bk.Conv2D(2, 3, padding="same")], (3, 32, 32), r"\(32, 32, 3\).*\(3, 32, 32\).*moveaxis"),
        ([bk.Conv2D(2, 3)], (1, 8, 12), "channels-first"),
        ([bk.Conv2D(2, 3, padding="same")], (1, 28, 28), "channels-first"),
        ([bk.CategoryEmbedding((3, 4, 5))], 2, "at least 3 columns"),
        ([bk.PeriodicEmbedding(2, start=3)], 4, "at least 5 columns"),
        ([bk.Flatten(), bk.MaxPool2D()], (8, 8, 1), "before Flatten"),
        ([bk.Conv1D(2, 3)], (8, 8, 1), "2D layers for images"),
        ([bk.MaxPool1D(2, padding=2)], (8, 1), "nothing but its padding"),
        ([bk.Conv2D(64, 1)], (2**13, 2**13, 1), "limit"),
    ],
)
def test_shape_errors_name_the_layer_the_shapes_and_the_remedy(layers, shape, message):
    with pytest.raises(ValueError, match=message):
        bk.Network(layers, shape)


@pytest.mark.parametrize("shape", [(4, 64, 32), (4, 64, 48), (2, 128, 16), (3, 40, 8), (1, 90, 32)])
def test_a_flat_image_with_many_channels_is_accepted(shape):
    net = bk.Network([bk.Conv2D(2, (1, 3), padding="same")], shape)
    assert net.predict(np.ones((2, *shape))).shape == (2, *shape[:2], 2)


def test_a_network_too_large_for_memory_is_refused():
    with pytest.raises((MemoryError, ValueError)):
        bk.Network([bk.Dense(2**24), bk.Dense(2**24)], 2**24)


def test_settings_are_frozen_values():
    layer = bk.Conv2D(np.int64(4), [3, 3], padding=1, activation=bk.LeakyReLU(0.2))
    assert layer == bk.Conv2D(4, 3, padding=((1, 1), (1, 1)), activation=bk.LeakyReLU(0.2))
    assert len({bk.MaxPool2D(), bk.MaxPool2D(), bk.AvgPool2D()}) == 2
    assert eval(repr(layer), vars(bk)) == layer
    with pytest.raises(dataclasses.FrozenInstanceError):
        layer.filters = 5


@pytest.mark.parametrize(
    ("activation", "loss"),
    [("softmax", "cross_entropy"), ("sigmoid", "binary_cross_entropy"), ("relu", "mse")],
)
def test_the_loss_defaults_from_the_last_activation(activation, loss):
    assert bk.Network([bk.Dense(2), bk.Activation(activation)], 3).loss == loss


def test_given_weights_are_copied_in():
    W, b = np.arange(6.0).reshape(3, 2), np.ones(2)
    layer = bk.Dense(2, weights=[W, b])
    expected = [W.copy(), b.copy()]
    W[:] = 0
    assert_same_weights(bk.Network([layer], 3), expected)
    with pytest.raises(ValueError, match=r"W of layer 0 \(Dense\) must have shape \(4, 2\)"):
        bk.Network([layer], 4)
    with pytest.raises(ValueError, match=r"has 2: \[W \(3, 2\), b \(2,\)\]"):
        bk.Network([bk.Dense(2, weights=[W])], 3)


@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 4), st.integers(1, 3))
def test_same_padding_gives_the_rounded_up_size(height, width, kernel, stride):
    net = bk.Network([bk.Conv2D(2, kernel, stride, "same")], (height, width))
    expected = (-(-height // stride), -(-width // stride), 2)
    assert net.output_shapes == (expected,)
    assert net.features(np.ones((3, height, width)), 0).shape == (3, *expected)


def test_signals_have_their_own_shapes():
    layers = [bk.Conv1D(4, 3, padding=(2, 0)), bk.MaxPool1D(), bk.GlobalAvgPool1D(), bk.Dense(1)]
    net = bk.Network(layers, 20)
    assert net.output_shapes == ((20, 4), (10, 4), (4,), (1,))
    assert [w.shape for w in net.get_weights()] == [(3, 1, 4), (4,), (4, 1), (1,)]
    X = np.random.default_rng(0).standard_normal((5, 20))
    np.testing.assert_allclose(net.features(X, 2), net.features(X, 1).mean(axis=1), atol=1e-6)


def test_summary_counts_the_weights():
    summary = regressor(bk.Standardize(), bk.Dense(4, trainable=False)).summary()
    assert "Dense(units=8, activation='relu')" in summary
    assert "77 weights, 49 trainable" in summary
