"""Layers whose plain use could give a believable but wrong model."""

import numpy as np
import pytest

import brisknet as bk
from support import refused

RANDOM = np.random.default_rng(0)
CODES = RANDOM.integers(0, 5, 300)
TABLE = np.column_stack([RANDOM.normal(20, 5, 300), CODES])
EFFECTS = np.array([3.0, -2, 0, 5, -4])[CODES]


# Category codes


@pytest.mark.parametrize(
    "layer",
    [
        bk.Standardize(),
        bk.Rescale(0.5),
        bk.Dropout(0.1),
        bk.BatchNorm(),
        bk.LayerNorm(),
        bk.Scale(),
        bk.Dense(2),
        bk.Activation("tanh"),
        bk.Residual([bk.Dense(2)]),
        bk.Network([bk.Standardize()], 2),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_a_layer_that_would_change_codes_is_refused(layer):
    with pytest.raises(ValueError, match=r"1 \(CategoryEmbedding\).*layer 0.*changes them.*Put"):
        bk.Network([layer, bk.CategoryEmbedding(5), bk.Dense(1)], 2)


def test_codes_are_followed_through_slices_and_joins():
    x = bk.Input(2)
    scaled = bk.Standardize()(x[..., :1])
    with pytest.raises(ValueError, match="Standardize"):
        bk.Network.from_graph(x, bk.CategoryEmbedding(5)(bk.concatenate([x, scaled])))
    embedded = bk.CategoryEmbedding(5)(bk.concatenate([scaled, x[..., 1:] - 1]))
    net = bk.Network.from_graph(x, bk.Dense(1)(embedded), optimizer=bk.Adam(0.05))
    X = TABLE + np.array([0, 1])
    net.fit(X, EFFECTS, 30)
    assert net.evaluate(X, EFFECTS, metrics="r2")["r2"] > 0.99


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (TABLE[:, ::-1], "column 1.*Put the columns of codes last"),
        (TABLE[:, ::-1].round(), "values from .* in column 1.*Put the columns of codes last"),
        ((TABLE - TABLE.mean(axis=0)) / TABLE.std(axis=0), "leave them unscaled"),
    ],
)
def test_a_column_that_holds_no_codes_is_refused(X, message):
    net = bk.Network([bk.CategoryEmbedding(5), bk.Dense(1)], 2)
    with refused(net, ValueError, message):
        net.fit(X, EFFECTS)
    with refused(net, ValueError, message):
        net.fit([(X, EFFECTS)])
    with refused(net, ValueError, message):
        net.train_on_batch(X, EFFECTS)


def test_validation_rows_and_a_small_batch_may_hold_only_unseen_codes():
    net, unseen = bk.Network([bk.CategoryEmbedding(5), bk.Dense(1)], 2), TABLE + np.array([0, 5])
    history = net.fit(TABLE, EFFECTS, 1, validation_data=(unseen, EFFECTS))
    assert history["val_loss"] == [net.evaluate(unseen, EFFECTS)["loss"]]
    embedding = net.get_weights(0)
    net.optimizer = "sgd"
    net.train_on_batch(unseen[:4], EFFECTS[:4])
    np.testing.assert_array_equal(net.get_weights(0), embedding)


# BatchNorm


@pytest.mark.parametrize("batch_size", [64, 1])
@pytest.mark.parametrize("shape", [(1,), (1, 1)])
def test_batch_norm_keeps_no_trace_of_its_starting_statistics(batch_size, shape):
    pressure = np.random.default_rng(1).normal(1013, 8, (200, *shape))
    is_high = pressure.ravel() > 1013
    layers = [bk.BatchNorm(), bk.Flatten(), bk.Dense(16, "relu"), bk.Dense(1, "sigmoid")]
    net = bk.Network(layers, shape, optimizer=bk.Adam(0.01))
    net.fit(pressure, is_high, 10, batch_size)
    mean, variance = net.get_weights()[2:4]
    assert abs(mean - 1013) < 5
    assert 4 < np.sqrt(variance) < 12
    assert net.evaluate(pressure, is_high)["accuracy"] > 0.8


def test_the_first_batch_sets_the_statistics_of_a_saved_untrained_network(tmp_path):
    bk.Network([bk.BatchNorm(), bk.Dense(1)], 2).save(tmp_path / "model")
    net = bk.load(tmp_path / "model")
    net.train_on_batch(TABLE, EFFECTS)
    expected = TABLE.mean(axis=0), TABLE.var(axis=0, ddof=1)
    np.testing.assert_allclose(net.get_weights()[2:4], expected, rtol=1e-5)


# Augmentation


@pytest.mark.parametrize("layer", [bk.RandomShift(2), bk.RandomFlip()], ids=repr)
@pytest.mark.parametrize("before", [[], [bk.Standardize()]])
def test_augmenting_what_may_be_a_signal_or_an_image_is_refused(layer, before):
    with pytest.raises(ValueError, match=r"grey image or a signal.*\(20, 3, 1\)"):
        bk.Network([*before, layer, bk.Flatten(), bk.Dense(1)], (20, 3))
    with pytest.raises(ValueError, match=r"Random.*Input\(\(20, 3, 1\)\)"):
        bk.Conv2D(1, 1)(layer(bk.Input((20, 3))))


def test_a_signal_is_shifted_in_time_alone():
    x = bk.Input((20, 3))
    X = np.tile([1.0, 2, 3], (50, 20, 1))
    for net in (
        bk.Network([bk.RandomShift(2), bk.Conv1D(1, 20), bk.Flatten()], (20, 3)),
        bk.Network([bk.RandomShift((2, 0)), bk.Flatten(), bk.Dense(1)], (20, 3, 1)),
        bk.Network.from_graph(x, bk.Dense(1)(bk.Flatten()(bk.RandomShift(2)(x)))),
    ):
        shifted = net.trace(X, np.zeros(50)).a[0].reshape(-1, 3)
        assert np.unique(shifted, axis=0).tolist() == [[0, 0, 0], [1, 2, 3]]
