"""Activations and losses over their whole range, where a careless formula overflows."""

import numpy as np
import pytest

import brisknet as bk
from parity.compare import EPSILON
from parity.families.functions import ACTIVATIONS, LOSSES, last_activations
from parity.twins import twin_of

SIZES = np.concatenate(
    [np.geomspace(1e-12, 1, 40), np.linspace(0, 25, 201), [40, 41, 80, 200, 600]]
)
Z = np.concatenate([-SIZES, SIZES]).astype(np.float32)


def assert_each_close(actual, expected, precision):
    """Within a few roundings of each value itself, or of 1 where the value is smaller."""
    limit = 16 * EPSILON[precision]
    np.testing.assert_allclose(actual, expected, rtol=limit, atol=limit, equal_nan=False)


def two_columns(activation):
    """With zeros beside them, the values are a softmax's whole range too."""
    z = Z[Z < 81] if activation == "exp" else Z
    return np.column_stack([z, np.zeros_like(z)])


def total(outputs, targets):
    """A loss whose δ is the slope of the first output."""
    return 0.0, np.broadcast_to([1.0, 0.0], outputs.shape)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation(name, isa, precision):
    z = two_columns(name)
    net = bk.Network([bk.Activation(name)], 2, total, precision=precision)
    expected = twin_of(net).trace(z, z)
    assert_each_close(net.predict(z), expected.a[0], precision)
    assert_each_close(net.trace(z, z).delta[0], expected.delta[0], precision)


@pytest.mark.parametrize(
    ("name", "last"), [(name, last) for name in LOSSES for last in last_activations(name)]
)
def test_loss(name, last, isa, precision):
    z = two_columns(last)
    if name == "tweedie":  # its exp(-z / 2) is beyond float32 further down
        z = z[z[:, 0] > -162]
    y = np.broadcast_to([1.0, 0.0], z.shape)
    net = bk.Network([bk.Activation(last)], 2, name, precision=precision)
    twin = twin_of(net)
    losses, slopes = twin.loss.loss(z.astype(float), y, twin.layers[0].activation)
    assert_each_close(net.trace(z, y).delta[0] * len(z), slopes, precision)
    rows = range(0, len(z), 7)
    assert_each_close([net.evaluate(z[[i]], y[[i]])["loss"] for i in rows], losses[rows], precision)
