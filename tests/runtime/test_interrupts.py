"""Signals and exceptions that arrive at any moment leave a network whole and free."""

import contextlib
import copy
import gc
import signal
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse

import brisknet as bk
from brisknet.sklearn import MLPRegressor
from support import assert_same_weights, regression, regressor, squared_error

X, Y = regression(96)
needs_timer = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")


class Interrupt(KeyboardInterrupt):
    pass


def interrupt(*_):
    raise Interrupt


@contextlib.contextmanager
def after_seconds(seconds, handler, interval=0.0):
    earlier = signal.signal(signal.SIGALRM, handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds, interval)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


@contextlib.contextmanager
def after_lines(count):
    """Interrupt when brisknet has run so many lines, which repeats exactly from a seed."""

    def trace(frame, event, _):
        nonlocal count
        if not frame.f_globals.get("__name__", "").startswith("brisknet"):
            return None
        count -= event == "line"
        if count == 0 and event == "line":
            raise Interrupt
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(earlier)


def layered(seed=0, **options):
    """Folded, derived and scaled weights can all go stale."""
    layers = [
        bk.Standardize(),
        bk.Reshape((2, 2, 1)),
        bk.Conv2D(8, 3, padding="same"),
        bk.BatchNorm(),
    ]
    layers += [bk.Flatten(), bk.Residual([bk.Dense(32, "relu")]), bk.Dense(1)]
    net = bk.Network(layers, 4, seed=seed, scale_targets=True, **options)
    net.fit(X + seed, Y * (seed + 1), epochs=1)
    return net


def same(first, second):
    return all(map(np.array_equal, first, second))


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("clock", ["lines", pytest.param("seconds", marks=needs_timer)])
@pytest.mark.parametrize("loss", ["mse", squared_error])
def test_any_call_may_be_interrupted_at_any_moment(clock, loss, tmp_path):
    random, net, path = np.random.default_rng(0), layered(loss=loss), tmp_path / "model"
    others = [layered(seed).get_weights() for seed in (1, 2)]
    net.save(path)
    stopping = {"validation_fraction": 0.2, "callbacks": bk.EarlyStopping()}
    training = {
        "fit": lambda: net.fit(X, Y, epochs=3, batch_size=16, **stopping),
        "train_on_batch": lambda: [net.train_on_batch(X, Y) for _ in range(5)],
    }
    calls = training | {
        "set_weights": lambda: net.set_weights(new),
        "predict": lambda: (net.predict(X), net.evaluate(X, Y), net.features(X, 3)),
        "trace": lambda: net.trace(X, Y),
        "save": lambda: net.save(path),
        "copy": lambda: (copy.deepcopy(net), net[:3], net.layers),
        "freeze": lambda: (net.freeze(2), net.unfreeze()),
        "settings": lambda: (setattr(net, "l2", 1e-4), setattr(net, "learning_rate", 1e-3)),
        "optimizer": lambda: setattr(net, "optimizer", "adam"),
    }
    interrupted = set()
    with ThreadPoolExecutor(1) as other_thread:
        for name in random.choice(list(calls), 400):
            old, new = net.get_weights(), others[random.integers(2)]
            lines = int(np.exp(random.uniform(0, 7.5)))
            moment = (
                after_lines(lines) if clock == "lines" else after_seconds(lines * 1e-6, interrupt)
            )
            try:
                with moment:
                    calls[name]()
            except Interrupt:
                interrupted.add(name)

            weights = net.get_weights()
            assert (
                name in training
                or same(weights, old)
                or (name == "set_weights" and same(weights, new))
            )
            twin = copy.deepcopy(net)
            np.testing.assert_array_equal(net.predict(X), twin.predict(X))
            assert other_thread.submit(net.train_on_batch, X, Y).result() == twin.train_on_batch(
                X, Y
            )
            assert_same_weights(net, twin)
            if name == "save":
                bk.load(path)
    assert interrupted == set(calls)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupted_estimator_is_whole_and_free():
    random, mlp = (
        np.random.default_rng(0),
        MLPRegressor(hidden_layer_sizes=8, max_iter=3, random_state=0),
    )
    mlp.fit(X, Y)
    with ThreadPoolExecutor(1) as other_thread:
        for _ in range(150):
            call = mlp.fit if random.random() < 0.3 else mlp.partial_fit
            with contextlib.suppress(Interrupt), after_lines(int(np.exp(random.uniform(0, 7)))):
                call(X, Y)
            np.testing.assert_array_equal(mlp.predict(X), copy.deepcopy(mlp).predict(X))
            (W1, W2), (b1, b2) = mlp.coefs_, mlp.intercepts_
            np.testing.assert_allclose(
                mlp.predict(X), np.maximum(X @ W1 + b1, 0) @ W2[:, 0] + b2, 1e-9, 1e-12
            )
            other_thread.submit(mlp.partial_fit, X, Y).result()


@needs_timer
@pytest.mark.parametrize("loss", ["mse", squared_error])
def test_a_signal_handler_saves_the_last_whole_step(loss, tmp_path):
    rows, targets = np.tile(X, (120, 1)), np.tile(Y, 120)
    layers = [
        bk.Dense(200),
        bk.BatchNorm(activation="relu"),
        bk.Dropout(0.1),
        bk.Dense(200),
        bk.Dense(1),
    ]
    net = bk.Network(layers, 4, loss, bk.Adam(bk.schedules.Cosine(1e-3)))
    path, options = tmp_path / "model", {"batch_size": 16}

    def save(*_):
        if net.steps and not path.exists():
            net.save(path)

    epochs = 8 if loss == "mse" else 3
    with after_seconds(0.002, save, 0.02):
        net.fit(rows, targets, epochs, **options)
    loaded = bk.load(path)
    assert loaded.steps < net.steps
    loaded.loss = loss
    loaded.fit(rows, targets, epochs - loaded.epochs, **options)
    assert_same_weights(loaded, net)


def test_another_thread_saves_the_last_whole_step(tmp_path):
    rows, targets = np.tile(X, (200, 1)), np.tile(Y, 200)
    net = regressor(bk.Dense(300), bk.BatchNorm())
    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(net.fit, rows, targets, 10, 32)
        while not (net.steps or fit.done()):
            time.sleep(1e-4)
        net.save(tmp_path / "model")
        fit.result()
    loaded = bk.load(tmp_path / "model")
    if loaded.epochs < 10:
        loaded.fit(rows, targets, 10 - loaded.epochs, 32)
    assert_same_weights(loaded, net)


def test_a_line_search_never_shows_the_points_that_it_only_tries():
    seen, accepted = [], []

    def loss(outputs, targets):
        seen.append(same(net.get_weights(), accepted[-1]))
        return squared_error(outputs, targets)

    net = regressor(loss=loss, optimizer="lbfgs")
    accepted.append(net.get_weights())
    net.fit(100 * X, Y, epochs=10, callbacks=lambda run: accepted.append(net.get_weights()))
    assert len(seen) > 10
    assert all(seen)


@pytest.mark.parametrize(
    "call",
    [
        lambda net: net.trace(X, Y),
        lambda net: net.train_on_batch(X, Y),
        lambda net: net.fit(X, Y),
        lambda net: net.set_weights(net.get_weights()),
        lambda net: net.freeze(0),
    ],
)
def test_a_loss_cannot_upset_the_step_that_called_it(call):
    def loss(outputs, targets):
        with pytest.raises(RuntimeError, match="middle of a training step"):
            call(net)
        return squared_error(outputs, targets)

    net = regressor(loss=loss)
    assert net.fit(X, Y, epochs=2) == regressor(loss=squared_error).fit(X, Y, epochs=2)


def test_a_loss_may_read_its_network():
    def loss(outputs, targets):
        if len(outputs) > 5:
            net.evaluate(X[:5], -Y[:5])
            copy.deepcopy(net).predict(X)
        return squared_error(outputs, targets)

    net = regressor(loss=loss)
    assert net.fit(X, Y, epochs=2) == regressor(loss=squared_error).fit(X, Y, epochs=2)


@pytest.mark.parametrize("units", [1, 40, 3000])  # each has a kernel of its own
@pytest.mark.parametrize("where", ["callback", "loss"])
@pytest.mark.parametrize(
    ("array", "value"), [("indices", 10**9), ("indices", -1), ("indptr", 10**9), ("indptr", -5)]
)
def test_indices_that_change_during_a_fit_are_refused(units, where, array, value):
    rows = scipy.sparse.csr_matrix(np.tile(X, (1, 50)))

    def spoil(*_):
        getattr(rows, array)[1:-1] = value

    def loss(outputs, targets):
        spoil()
        return squared_error(outputs, targets)

    net = bk.Network([bk.Dense(units), bk.Dense(1)], 200, loss if where == "loss" else "mse")
    with pytest.raises(ValueError, match=r"indices .* out of range"):
        net.fit(rows, Y, epochs=2, callbacks=spoil)
    assert np.isfinite(net.predict(np.ones((1, 200)))).all()


def test_a_network_whose_loss_refers_to_its_owner_is_collected():
    class Agent:
        def __init__(self):
            self.net = regressor(loss=self.loss, optimizer=bk.Adam(self.rate))

        def loss(self, outputs, targets):
            return squared_error(outputs, targets)

        def rate(self, step):
            return 1e-3

    agent = Agent()
    agent.net.fit(X, Y, epochs=1, validation_fraction=0.2)
    agent.net.trace(X, Y)
    reference = weakref.ref(agent)
    del agent
    gc.collect()
    assert reference() is None
