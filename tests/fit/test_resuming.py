"""A fit that was cut short goes on to the bits of an unbroken run."""

import copy
import pickle

import numpy as np
import pytest

import brisknet as bk
from brisknet.schedules import Cosine, OneCycle
from support import assert_same_weights, refused, regression, regressor, squared_error

X, Y = regression(100)
ONE_STEP = 1e-9  # a time limit that leaves room for the first step alone
CHUNKS = [(X[:40], Y[:40]), (X[40:50], Y[40:50]), (X[50:], Y[50:])]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def network(rate=0.01, **options):
    return regressor(bk.Standardize(), bk.Dropout(0.1), optimizer=bk.Adam(rate), **options)


@pytest.mark.parametrize("rate", [0.01, Cosine(0.05), OneCycle(0.05), Cosine(0.05, 10)], ids=str)
@pytest.mark.parametrize(("data", "parts"), [((X, Y), 1), ((CHUNKS,), 3)], ids=["rows", "chunks"])
def test_a_time_limit_after_every_step_loses_nothing(rate, data, parts, path):
    unbroken, net = network(rate), network(rate)
    unbroken.fit(*data, epochs=2, batch_size=16)
    for _ in range(unbroken.steps):
        options = {"batch_size": 16, "time_limit": ONE_STEP, "callbacks": bk.Checkpoint(path)}
        net.fit(*data, epochs=2 - net.epochs // parts, **options)
        net = bk.load(path)
    assert (net.steps, net.epochs) == (unbroken.steps, unbroken.epochs)
    assert_same_weights(net, unbroken)


class Interrupting:
    def __init__(self, call):
        self.calls_left = call

    def __call__(self, outputs, targets):
        self.calls_left -= 1
        if self.calls_left == 0:
            raise KeyboardInterrupt
        return squared_error(outputs, targets)


@pytest.mark.parametrize("call", [1, 2, 4, 5, 8, 12])
@pytest.mark.parametrize(("data", "parts"), [((X, Y), 1), ((CHUNKS,), 3)], ids=["rows", "chunks"])
def test_ctrl_c_loses_nothing(call, data, parts):
    unbroken, net = (network(Cosine(0.05), loss=Interrupting(n)) for n in (0, call))
    unbroken.fit(*data, epochs=3, batch_size=16)
    with pytest.raises(KeyboardInterrupt):
        net.fit(*data, epochs=3, batch_size=16)
    net = copy.deepcopy(net)
    net.fit(*data, epochs=3 - net.epochs // parts, batch_size=16)
    assert_same_weights(net, unbroken)


@pytest.mark.parametrize(("y", "batch_size", "steps"), [(Y, 20, 5), (Y, 25, 5), (-Y, 20, 6)])
def test_only_the_same_batches_finish_an_epoch(y, batch_size, steps):
    net = network()
    net.fit(X, Y, batch_size=20, time_limit=ONE_STEP)
    assert net.epochs == 0
    net.fit(X, y, epochs=1, batch_size=batch_size)
    assert net.steps == steps


def test_patience_and_the_best_weights_outlast_every_interruption(path):
    def fit(net, **options):
        callbacks = [bk.ReduceOnPlateau(patience=2), bk.EarlyStopping(patience=5)]
        return net.fit(
            X,
            Y,
            epochs=30 - net.epochs,
            batch_size=34,
            validation_data=(X, 0.2 * Y),
            callbacks=[*callbacks, bk.Checkpoint(path)],
            **options,
        )

    unbroken, net = network(0.05), network(0.05)
    assert fit(unbroken).stop_reason == "early_stopping"
    while fit(net, time_limit=ONE_STEP).stop_reason == "time_limit":
        net = pickle.loads(pickle.dumps(bk.load(path)))
    assert (net.steps, net.learning_rate) == (unbroken.steps, unbroken.learning_rate)
    assert_same_weights(net, unbroken)


@pytest.mark.parametrize("is_new_process", [False, True])
def test_a_second_fit_keeps_the_better_checkpoint(is_new_process, path):
    def fit(net, y, checkpoint):
        return min(net.fit(X, y, 5, validation_data=(X, Y), callbacks=checkpoint)["val_loss"])

    net, checkpoint = network(), bk.Checkpoint(path, monitor="val_loss")
    best = fit(net, Y, checkpoint)
    if is_new_process:
        checkpoint = bk.Checkpoint(path, monitor="val_loss")
    assert fit(network(), -Y, checkpoint) > best
    assert bk.load(path).evaluate(X, Y)["loss"] == best
    better = fit(bk.load(path), Y, checkpoint)
    assert bk.load(path).evaluate(X, Y)["loss"] == better < best


def test_a_checkpoint_of_another_task_is_replaced(path):
    for y in (Y, 100 * Y):
        net = network()
        net.fit(X, y, 1, validation_data=(X, y), callbacks=bk.Checkpoint(path, monitor="val_loss"))
        assert_same_weights(bk.load(path), net)


@pytest.mark.parametrize("schedule", [Cosine(0.05, 4), OneCycle(0.05, 4)], ids=str)
def test_an_ended_schedule_is_refused(schedule):
    net = network(schedule)
    net.fit(X, Y, epochs=2)
    for train in (net.fit, net.train_on_batch):
        with refused(net, ValueError, "has ended"):
            train(X, Y)
    net.optimizer = net.optimizer
    assert net.fit(X, Y, epochs=1)["learning_rate"][0] > 0.01


def test_a_schedule_is_laid_out_once_for_all_chunks(monkeypatch):
    lengths, spanning = [], Cosine.spanning
    monkeypatch.setattr(Cosine, "spanning", lambda self, n: lengths.append(n) or spanning(self, n))
    chunks = list(zip(np.split(X, 50), np.split(Y, 50), strict=True))
    network(Cosine(0.01)).fit(chunks, epochs=2)
    assert lengths == [100]


def test_a_better_checkpoint_of_a_score_that_should_rise_stays(path):
    for y in (Y, -Y):
        checkpoint = bk.Checkpoint(path, monitor="val_r2")
        network().fit(X, y, 20, validation_data=(X, Y), callbacks=checkpoint)
    assert bk.load(path).evaluate(X, Y, metrics="r2")["r2"] > 0.5


@pytest.mark.parametrize("data", [(X, Y), (CHUNKS,)], ids=["rows", "chunks"])
@pytest.mark.parametrize("where", [0, 2, 3], ids=["before_monitors", "between", "after"])
def test_an_interrupt_between_epochs_hides_no_epoch_from_the_monitors(data, where, tmp_path):
    parts = 1 if len(data) == 2 else len(CHUNKS)

    def fit(net, name, at=None):
        def interrupt(run):
            if run.epoch == at:
                raise KeyboardInterrupt

        best = bk.Checkpoint(tmp_path / name, monitor="val_loss")
        callbacks = [bk.EarlyStopping(patience=4), bk.ReduceOnPlateau(patience=1), best]
        callbacks.insert(where, interrupt)
        epochs = 30 - net.epochs // parts
        return net.fit(*data, epochs=epochs, validation_data=(X, -Y), callbacks=callbacks)

    unbroken = network(0.1)
    history = fit(unbroken, "unbroken")
    assert history.stop_reason == "early_stopping"
    for at in range(len(history["loss"])):
        net = network(0.1)
        with pytest.raises(KeyboardInterrupt):
            fit(net, f"best{at}", at)
        net.save(tmp_path / "last")
        net = bk.load(tmp_path / "last")
        assert fit(net, f"best{at}")["val_loss"][-1] == history["val_loss"][-1]
        assert (net.steps, net.learning_rate) == (unbroken.steps, unbroken.learning_rate)
        assert_same_weights(net, unbroken)
        assert_same_weights(bk.load(tmp_path / f"best{at}"), unbroken)
