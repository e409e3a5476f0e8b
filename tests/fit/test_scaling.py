"""`Standardize` and `scale_targets`."""

import numpy as np
import pytest

import brisknet as bk
from brisknet._fit import _scaling
from support import regression, regressor, squared_error

X, Y = regression()


def test_statistics_are_weighted_and_merge_across_blocks(monkeypatch):
    monkeypatch.setattr(_scaling, "_BLOCK", 28)
    inputs, weights = X * [1, 1e-6, 1e6, 0] + [1e9, 0, 0, 0.1], Y**2
    net = regressor(bk.Standardize(), precision="float64")
    net.fit(inputs, Y, epochs=1, sample_weight=weights)
    mean, deviation = net.get_weights()[:2]
    expected = np.average(inputs, axis=0, weights=weights)
    variance = np.average((inputs - expected) ** 2, axis=0, weights=weights)
    np.testing.assert_allclose(mean, expected)
    np.testing.assert_allclose(deviation, [*np.sqrt(variance[:3]), 1])


def test_images_are_standardised_by_channel_after_earlier_layers():
    images = np.random.default_rng(0).integers(0, [50, 100, 256], (20, 4, 5, 3), np.uint8)
    net = bk.Network([bk.Rescale(0.5, 3), bk.Standardize(), bk.Flatten(), bk.Dense(1)], (4, 5, 3))
    net.fit(images, np.zeros(20), epochs=1)
    values = net.features(images, 1).reshape(-1, 3)
    np.testing.assert_allclose([values.mean(0), values.std(0)], [[0] * 3, [1] * 3], atol=1e-5)


@pytest.mark.parametrize("unit", [1e-3, 1e4])
def test_the_model_is_the_same_in_any_unit(unit):
    plain, scaled = (
        regressor(bk.Standardize(), scale_targets=True, precision="float64") for _ in range(2)
    )
    plain.fit(X, Y)
    scaled.fit(X * unit, (Y + 5) * unit)
    np.testing.assert_allclose(scaled.predict(X * unit), (plain.predict(X) + 5) * unit, rtol=1e-8)
    error = scaled.evaluate(X * unit, (Y + 5) * unit, metrics="mae")["mae"]
    assert error == pytest.approx(unit * np.abs(plain.predict(X)[:, 0] - Y).mean())


def test_scales_are_fitted_once_and_travel_with_the_weights():
    net, other = (regressor(bk.Standardize(), scale_targets=True) for _ in range(2))
    net.set_weights(net.get_weights())
    net.fit(X + 3, Y * 100)
    other.set_weights(net.get_weights())
    np.testing.assert_array_equal(other.predict(X), net.predict(X))
    for model in (net, other):
        model.fit(X, Y)
        weights = model.get_weights()
        np.testing.assert_allclose(weights[0], X.mean(axis=0) + 3, rtol=1e-6)
        np.testing.assert_allclose(weights[-1], Y.std() * 100, rtol=1e-6)


def test_scaled_targets_must_match_the_outputs_under_a_python_loss():
    net = bk.Network([bk.Dense(2)], 4, squared_error, scale_targets=True)
    with pytest.raises(ValueError, match="one unit for each column"):
        net.fit(X, Y)


def test_a_relu_output_still_floors_scaled_predictions_at_zero():
    prices = 1e5 * np.maximum(Y + 2, 0)
    net = bk.Network([bk.Dense(1, "relu")], 4, optimizer=bk.Adam(0.03), scale_targets=True)
    net.fit(X, prices, epochs=200)
    assert net.predict(X).min() == 0
    assert net.evaluate(X, prices, metrics="r2")["r2"] > 0.99
