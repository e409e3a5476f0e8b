"""`ema_decay`, which makes a network's weights a moving average."""

import numpy as np
import pytest

import brisknet as bk

X = np.random.default_rng(0).normal(size=(64, 5))
y = np.sin(X[:, :2])


def build(ema_decay=0.9, **options):
    layers = [bk.Dense(8), bk.BatchNorm(activation="tanh"), bk.Dense(2)]
    return bk.Network(layers, 5, optimizer=bk.Adam(0.05, ema_decay=ema_decay), **options)


def flat(net):
    return np.concatenate([array.ravel() for array in net.get_weights()])


def test_the_weights_are_the_average_of_a_plain_run():
    net, plain, average = build(precision="float64"), build(None, precision="float64"), 0
    for step in range(1, 60):
        assert net.train_on_batch(X, y) == plain.train_on_batch(X, y)
        average += max(0.1, 4 / (step + 3)) * (flat(plain) - average)
    np.testing.assert_allclose(flat(net), average, atol=1e-12)
    assert not np.allclose(flat(net), flat(plain), atol=1e-3)


def test_a_file_without_the_optimizer_keeps_the_average(tmp_path):
    net = build()
    net.fit(X, y, epochs=5, batch_size=16)
    net.save(tmp_path / "net", optimizer_state=False)
    np.testing.assert_array_equal(bk.load(tmp_path / "net").predict(X), net.predict(X))


@pytest.mark.parametrize(
    "change",
    [
        lambda net: net.set_weights(net.get_weights()),
        lambda net: setattr(net, "optimizer", bk.SGD()),
    ],
)
def test_training_goes_on_from_the_average_after_a_change(change):
    net = build()
    net.fit(X, y, epochs=5, batch_size=16)
    expected = net.trace(X, y).loss
    change(net)
    assert net.train_on_batch(X, y) == pytest.approx(expected, rel=1e-5)


def test_a_frozen_layer_stays_at_its_average():
    net = build()
    net.fit(X, y, epochs=5, batch_size=16)
    before = net.get_weights()
    net.freeze(0, 1)
    net.fit(X, y, epochs=2)
    same = [np.array_equal(*pair) for pair in zip(before, net.get_weights(), strict=True)]
    assert same == [True] * 6 + [False] * 2


def test_divergence_restores_the_average():
    net = build()
    net.fit(X, y, epochs=5, batch_size=16)
    before, expected = flat(net), net.trace(X, y).loss
    with pytest.raises(bk.DivergenceError):
        net.train_on_batch(X, y * 1e30)
    np.testing.assert_array_equal(flat(net), before)
    assert net.train_on_batch(X, y) == pytest.approx(expected, rel=1e-5)


class StopAfterThree(bk.Callback):
    def on_epoch_end(self, run):
        if run.epoch == 2:
            run.stop()


def test_a_fit_that_was_cut_short_on_its_best_weights_resumes_to_the_bit(tmp_path):
    def fit(net, epochs, *others):
        stopping = bk.EarlyStopping(patience=99)
        net.fit(X, y, epochs, 16, validation_data=(X, y), callbacks=[*others, stopping])

    unbroken, net = build(), build()
    fit(unbroken, 6)
    fit(net, 6, StopAfterThree())
    net.save(tmp_path / "net")
    net = bk.load(tmp_path / "net")
    fit(net, 3)
    np.testing.assert_array_equal(flat(net), flat(unbroken))


@pytest.mark.parametrize("decay", [-0.1, 1, "0.9"])
def test_a_bad_decay_is_named(decay):
    with pytest.raises((TypeError, ValueError), match="ema_decay"):
        bk.SGD(ema_decay=decay)
