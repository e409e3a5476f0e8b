"""Early stopping, rate reduction and a user's own callbacks."""

import numpy as np
import pytest

import brisknet as bk
from support import assert_same_weights, regression, regressor

X, Y = regression()


def scripted(values):
    """Return the arguments of a fit whose metric "val_score" takes these values."""
    remaining = iter(values)
    score = {"score": lambda targets, outputs: next(remaining)}
    return {"epochs": len(values), "validation_data": (X, Y), "metrics": score}


@pytest.mark.parametrize(
    ("values", "options", "epochs", "best"),
    [
        ([5, 3, 4, 3, 9, 0], {"mode": "min"}, 4, 1),
        ([1, 0, 2, 1, 1, 9], {"mode": "max"}, 5, 2),
        ([5, 4.9, 4.8, 0], {"mode": "min", "min_delta": 0.5}, 3, 2),
        ([np.nan, 2, 1, 3], {"mode": "min"}, 4, 2),
    ],
)
def test_early_stopping_restores_the_best_epoch(values, options, epochs, best):
    net, expected = regressor(bk.BatchNorm()), regressor(bk.BatchNorm())
    stopping = bk.EarlyStopping("val_score", patience=2, **options)
    history = net.fit(X, Y, callbacks=[stopping], **scripted(values))
    assert (len(history["loss"]), history.best_epoch) == (epochs, best)
    expected.fit(X, Y, epochs=best + 1)
    assert_same_weights(net, expected)


def test_early_stopping_starts_afresh_in_each_fit():
    net = regressor(optimizer=bk.Adam(0.01))
    options = {"epochs": 300, "validation_fraction": 0.1, "callbacks": bk.EarlyStopping()}
    for y in (Y, -Y):
        history = net.fit(X, y, **options)
        assert history.best_epoch == np.argmin(history["val_loss"]) > 10
        assert net.evaluate(X, y, metrics="r2")["r2"] > 0.9


def test_early_stopping_finds_a_rare_class():
    X, _ = regression(1000)
    y = X[:, 0] > 1.65
    net = bk.Network([bk.Dense(8, "relu"), bk.Dense(1, "sigmoid")], 4)
    net.fit(X, y, epochs=300, validation_fraction=0.1, callbacks=bk.EarlyStopping())
    assert net.predict_classes(X)[y].mean() > 0.8


@pytest.mark.parametrize("optimizer", ["adam", "lbfgs"])
def test_a_watched_metric_is_recorded_unasked(optimizer):
    net = regressor(optimizer=optimizer)
    stopping = bk.EarlyStopping("val_r2", patience=3)
    history = net.fit(X, Y, epochs=50, validation_data=(X, -Y), callbacks=stopping)
    assert history.stop_reason == "early_stopping"
    assert net.evaluate(X, -Y, metrics="r2")["r2"] == max(history["val_r2"])


def test_an_own_metric_needs_a_direction():
    with pytest.raises(ValueError, match="mode='min'"):
        bk.EarlyStopping("val_score")


def test_the_rate_drops_on_a_plateau():
    net = regressor(optimizer=bk.SGD(0.01))
    plateau = bk.ReduceOnPlateau("val_score", 2, factor=0.5, min_rate=0.004, mode="min")
    history = net.fit(X, Y, callbacks=plateau, **scripted([1] * 8))
    assert history["learning_rate"] == [0.01] * 3 + [0.005] * 2 + [0.004] * 3
    assert net.learning_rate == 0.004
    by_hand = regressor(optimizer=bk.SGD(lambda step: history["learning_rate"][step // 4]))
    by_hand.fit(X, Y, epochs=8)
    assert_same_weights(net, by_hand)
    with pytest.raises(ValueError, match="is a number"):
        by_hand.fit(X, Y, callbacks=bk.ReduceOnPlateau("loss"))


def test_callbacks_see_each_stage_and_can_stop():
    calls = []

    class Recorder(bk.Callback):
        def on_fit_begin(self, run):
            calls.append("begin")

        def on_epoch_end(self, run):
            calls.append((run.epoch, run.network.steps, run.logs["loss"]))

        def on_fit_end(self, run):
            calls.append("end")

    history = regressor().fit(X, Y, callbacks=[Recorder(), lambda run: run.epoch and run.stop()])
    first, second = history["loss"]
    assert calls == ["begin", (0, 4, first), (1, 8, second), "end"]
    assert history.stop_reason == "callback"


@pytest.mark.parametrize("optimizer", ["adam", "lbfgs"])
@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_an_exception_reaches_the_caller_and_leaves_a_usable_model(optimizer, error):
    def fail(run):
        raise error

    net, expected = regressor(optimizer=optimizer), regressor(optimizer=optimizer)
    with pytest.raises(error):
        net.fit(X, Y, callbacks=fail)
    expected.fit(X, Y, epochs=1)
    assert net.fit(X, Y, epochs=3) == expected.fit(X, Y, epochs=3)


@pytest.mark.parametrize("action", [lambda net: net.fit(X, Y), lambda net: net.freeze(0)])
def test_a_callback_cannot_pull_the_engine_from_under_the_fit(action):
    with pytest.raises(RuntimeError, match="not possible during fit"):
        regressor().fit(X, Y, callbacks=lambda run: action(run.network))


def test_online_steps_continue_from_the_restored_weights():
    net = regressor()
    net.fit(X, Y, callbacks=bk.EarlyStopping("val_score", 2, mode="min"), **scripted([2, 1, 3, 3]))
    best = regressor()
    best.fit(X, Y, epochs=2)
    assert net.train_on_batch(X, Y) == pytest.approx(best.evaluate(X, Y)["loss"])
    assert net.evaluate(X, Y)["loss"] < best.evaluate(X, Y)["loss"]
