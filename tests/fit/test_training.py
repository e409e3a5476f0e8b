"""Training through `fit` and `train_on_batch`."""

import io
import itertools
import sys

import numpy as np
import pytest

import brisknet as bk
from brisknet._fit import _progress
from support import (
    assert_same_weights,
    classification,
    classifier,
    refused,
    regression,
    regressor,
    squared_error,
)

X, Y = regression()
_, LABELS = classification()


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw", "rmsprop", "lbfgs"])
def test_every_optimizer_learns(optimizer):
    net = regressor(optimizer=optimizer)
    net.fit(X, Y, epochs=100, batch_size=8)
    assert net.evaluate(X, Y, metrics="r2")["r2"] > 0.99


def test_fit_continues():
    whole, halves = (regressor(bk.Dropout(0.1), bk.BatchNorm()) for _ in range(2))
    losses = halves.fit(X, Y, epochs=5)["loss"] + halves.fit(X, Y, epochs=5)["loss"]
    assert whole.fit(X, Y)["loss"] == losses
    assert_same_weights(whole, halves)


def test_each_fit_draws_a_new_order():
    orders = []

    def recording(outputs, targets):
        orders.append(tuple(targets.ravel()))
        return squared_error(outputs, targets)

    net = regressor(loss=recording)
    for _ in range(3):
        net.fit(X, Y, epochs=1, batch_size=100)
    assert len(set(orders)) == len(orders) == 6


def test_adam_corrects_its_bias_once_a_step_in_every_layer():
    net = regressor(bk.Dense(8, "tanh"), optimizer=bk.Adam(0.01), precision="float64")
    weights = net.get_weights()
    first, second = ([np.zeros_like(w) for w in weights] for _ in range(2))
    for step in range(1, 6):
        for w, m, v, g in zip(weights, first, second, net.trace(X, Y).gradients, strict=True):
            m += 0.1 * (g - m)
            v += 0.001 * (g**2 - v)
            w -= 0.01 * m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.999**step)) + 1e-8)
        net.train_on_batch(X, Y)
    assert_same_weights(net, weights, 1e-10)


def test_unused_weights_do_not_decay_into_subnormals():
    net = bk.Network([bk.Dense(8, "relu"), bk.Dense(1)], 8, optimizer=bk.Adam(0.01), l2=1e-3)
    net.fit(np.hstack([X, np.zeros_like(X)]), Y, epochs=300, batch_size=20)
    assert np.abs(net.get_weights()[0][4:]).max() < 1e-30
    for arrays in net.__getstate__().snapshot[:3]:  # the weights and both moments
        values = np.abs(np.concatenate([array.ravel() for array in arrays]))
        assert values[values > 0].min() >= np.finfo(np.float32).smallest_normal


def test_the_seed_decides_the_model():
    first, second = (regressor(seed=None) for _ in range(2))
    assert first.seed != second.seed
    assert first.fit(X, Y) == regressor(seed=first.seed).fit(X, Y) != second.fit(X, Y)


def test_a_full_batch_step_is_the_gradient_times_the_rate():
    net = regressor(optimizer=bk.SGD(0.1), l2=0.01, precision="float64")
    trace, before = net.trace(X, Y), net.get_weights()
    history = net.fit(X, Y, epochs=1, batch_size=None)
    assert history == {"loss": [pytest.approx(trace.loss)], "learning_rate": [0.1]}
    after = [w - 0.1 * g for w, g in zip(before, trace.gradients, strict=True)]
    assert_same_weights(net, after, 1e-12)


def test_train_on_batch_takes_the_steps_of_fit():
    optimizer = bk.Adam(bk.schedules.InverseTime(0.01, 0.5))
    fitted, online = (regressor(bk.Dropout(0.2), optimizer=optimizer) for _ in range(2))
    history = fitted.fit(X, Y, epochs=1, batch_size=50, shuffle=False)
    losses = [online.train_on_batch(X[i : i + 50], Y[i : i + 50]) for i in range(0, 200, 50)]
    assert_same_weights(fitted, online)
    assert history["loss"][0] == pytest.approx(np.mean(losses))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"epochs": 0}, ValueError, "epochs"),
        ({"epochs": 2.0}, TypeError, "epochs"),
        ({"batch_size": 0}, ValueError, "batch_size"),
        ({"shuffle": "no"}, TypeError, "shuffle"),
        ({"time_limit": -1}, ValueError, "time_limit"),
        ({"validation_fraction": 1}, ValueError, "validation_fraction"),
        ({"validation_data": X}, TypeError, "validation_data"),
        ({"validation_data": (X, LABELS), "validation_fraction": 0.1}, ValueError, "not both"),
        ({"validation_data": (X, LABELS, np.zeros(200))}, ValueError, "weight is zero"),
        ({"class_weight": {3: 1}}, ValueError, "key 3"),
        ({"class_weight": {0: -1}}, ValueError, "at least 0"),
        ({"class_weight": dict.fromkeys(range(3), 0)}, ValueError, "weight is zero"),
        ({"class_weight": "auto"}, ValueError, "balanced"),
        ({"metrics": ["f2"]}, ValueError, "'accuracy'"),
        ({"metrics": [lambda y, a: 0], "sample_weight": Y**2}, TypeError, "sample_weight"),
        ({"callbacks": [bk.EarlyStopping]}, TypeError, "callbacks"),
        ({"callbacks": [bk.EarlyStopping()]}, ValueError, "Pass validation_data"),
    ],
)
def test_senseless_arguments_change_nothing(options, error, message):
    net = classifier(bk.Standardize())
    with refused(net, error, f"^fit: .*{message}"):
        net.fit(X, LABELS, **options)


@pytest.mark.parametrize("fraction", [None, 0.2])
@pytest.mark.parametrize(
    ("last", "loss", "y", "metric", "message"),
    [
        (bk.Dense(1), "mse", Y, "accuracy", "from 0 to 1"),
        (bk.Dense(4, "sigmoid"), None, X > 0, "balanced_accuracy", "one class"),
        (bk.Dense(2), lambda a, y: (a.sum(), np.ones_like(a)), X, "mae", "for each output"),
    ],
)
def test_a_metric_that_cannot_score_the_targets_changes_nothing(
    last, loss, y, metric, message, fraction
):
    net = bk.Network([bk.Standardize(), last], 4, loss)
    with refused(net, ValueError, message):
        net.fit(X, y, metrics=metric, validation_fraction=fraction)


def test_a_warm_up_longer_than_the_fit_is_refused():
    net = regressor(optimizer=bk.Adam(bk.schedules.Cosine(0.01, warmup_steps=100)))
    with refused(net, ValueError, "the fit takes 40 steps.*Lower warmup_steps"):
        net.fit(X, Y)


def test_divergence_raises_and_keeps_finite_weights():
    net = regressor(optimizer="sgd")
    with refused(net, bk.DivergenceError, "epoch 1:.*Standardize.*learning rate"):
        net.fit(
            X * 1e6, Y * 1e6, batch_size=20, validation_fraction=0.1, callbacks=bk.EarlyStopping()
        )
    assert net.fit(X, Y) == regressor(optimizer="sgd").fit(X, Y)


def test_rows_of_zero_weight_add_nothing():
    weights = np.r_[np.zeros(50), np.ones(150)]
    spoiled_X, spoiled_y = X.copy(), Y.copy()
    spoiled_X[:50], spoiled_y[:50] = 100, -100
    nets = [regressor(bk.Standardize(), scale_targets=True) for _ in range(2)]
    for net, data in zip(nets, [(X, Y), (spoiled_X, spoiled_y)], strict=True):
        net.fit(*data, batch_size=50, shuffle=False, sample_weight=weights)
    assert_same_weights(*nets)


def test_class_weights_are_sample_weights():
    balanced = len(LABELS) / (3 * np.bincount(LABELS))
    for setting, per_class in [("balanced", balanced), ({1: 5}, np.array([1, 5, 1]))]:
        by_class, by_row = classifier(), classifier()
        by_class.fit(X, LABELS, class_weight=setting)
        by_row.fit(X, LABELS, sample_weight=per_class[LABELS])
        assert_same_weights(by_class, by_row, 1e-6)
    with pytest.raises(ValueError, match="class_weight needs the loss"):
        regressor().fit(X, Y, class_weight="balanced")


def test_class_weights_for_one_sigmoid_output():
    y = X[:, 0] > 1
    by_class, by_row = (bk.Network([bk.Dense(1, "sigmoid")], 4) for _ in range(2))
    by_class.fit(X, y, class_weight={True: 3})
    by_row.fit(X, y, sample_weight=np.where(y, 3, 1))
    assert_same_weights(by_class, by_row)


def test_validation_scores_are_those_of_evaluate():
    net = classifier(bk.Dropout(0.3), l2=0.01)
    validation = X[:50], LABELS[:50], Y[:50] ** 2
    history = net.fit(X, LABELS, validation_data=validation, metrics="balanced_accuracy")
    scores = net.evaluate(*validation, metrics="balanced_accuracy")
    assert {name: history[f"val_{name}"][-1] for name in scores} == scores
    assert set(scores) == {"loss", "accuracy", "balanced_accuracy"}


def test_without_validation_metrics_score_the_training_rows():
    net = regressor()
    history = net.fit(X, Y, metrics={"worst": lambda y, outputs: np.abs(y - outputs).max()})
    assert history["worst"][-1] == np.abs(net.predict(X)[:, 0] - Y).max()


def held_out(net, y, fraction):
    """Return the targets that a fit validates on."""
    seen = []
    spy = {"spy": lambda targets, outputs: seen.append(targets) or 0}
    net.fit(X[: len(y)], y, epochs=1, validation_fraction=fraction, metrics=spy)
    return seen[0].ravel()


def test_the_split_repeats_and_is_never_trained_on():
    net, again = regressor(bk.Standardize()), regressor(bk.Standardize())
    is_held_out = np.isin(Y, held_out(net, Y, 0.1))
    assert is_held_out.sum() == 20
    again.fit(X[~is_held_out], Y[~is_held_out], epochs=1)
    assert_same_weights(net, again)
    np.testing.assert_array_equal(held_out(net, Y, 0.1), Y[is_held_out])


@pytest.mark.parametrize(
    ("sizes", "fraction", "expected"),
    [((97, 97, 6), 0.1, [10, 9, 1]), ((100, 99, 1), 0.5, [50, 50, 0]), ((2, 2, 2), 0.9, [1, 1, 1])],
)
def test_the_split_is_stratified(sizes, fraction, expected):
    labels = held_out(classifier(), np.repeat([0, 1, 2], sizes), fraction)
    assert np.bincount(labels, minlength=3).tolist() == expected


def test_too_few_rows_to_split():
    net = regressor()
    with refused(net, ValueError, "of 5 rows"):
        net.fit(X[:5], Y[:5], validation_fraction=0.1, callbacks=bk.EarlyStopping())


def test_the_time_limit_ends_a_fit():
    history = regressor().fit(X, Y, epochs=10**12, time_limit=0.02)
    assert history.stop_reason == "time_limit"
    assert len(history["loss"]) == len(history["learning_rate"])


def test_the_time_limit_ends_an_epoch():
    rows = 10**7
    net = regressor()
    data = np.broadcast_to(X[0], (rows, 4)), np.broadcast_to(Y[0], rows)
    history = net.fit(*data, epochs=1, batch_size=1, shuffle=False, time_limit=0.02)
    assert history.stop_reason == "time_limit"
    assert net.steps < rows


def test_a_python_loss_trains_like_the_native_one():
    options = {"sample_weight": Y**2, "validation_fraction": 0.2, "batch_size": 17}
    native, custom = (
        regressor(loss=loss, l2=0.1, precision="float64", scale_targets=True)
        for loss in ("mse", squared_error)
    )
    expected = native.fit(X, Y, **options)
    for name, values in custom.fit(X, Y, **options).items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-10)
    assert_same_weights(native, custom, 1e-10)


@pytest.mark.parametrize(
    ("loss", "options", "error", "message"),
    [
        (lambda a, y: 1.0, {}, TypeError, "must return a pair"),
        (lambda a, y: (1.0, a.T), {}, ValueError, "gradient of shape"),
        (lambda a, y: (np.nan, a), {}, bk.DivergenceError, "diverged"),
        (lambda a, y: 1 / 0, {}, ZeroDivisionError, "division"),
        (lambda a, y: (1.0, a), {"sample_weight": Y**2}, TypeError, "no sample_weight parameter"),
    ],
)
def test_a_faulty_python_loss_is_reported(loss, options, error, message):
    net = regressor(loss=loss)
    with refused(net, error, message):
        net.fit(X, Y, **options)


def test_quantiles_share_one_column_of_targets():
    y = np.random.default_rng(1).uniform(size=2000)
    net = bk.Network([bk.Dense(2)], 1, bk.Quantile([0.1, 0.9]), bk.Adam(bk.schedules.Cosine(0.02)))
    net.fit(np.zeros(2000), y)
    np.testing.assert_allclose(net.predict([0])[0], np.quantile(y, [0.1, 0.9]), atol=0.01)


def test_chunks_train_like_one_array():
    def chunks():
        yield X[:120], LABELS[:120]
        yield X[:0], LABELS[:0]
        yield X[120:], LABELS[120:], np.ones(80)

    options = {"batch_size": 40, "shuffle": False, "class_weight": "balanced"}
    optimizer = bk.Adam(bk.schedules.OneCycle(0.01))
    for source in (chunks, list(chunks())):
        whole, chunked = (
            classifier(bk.Standardize(), optimizer=optimizer, precision="float64") for _ in range(2)
        )
        expected = whole.fit(X, LABELS, **options)["loss"]
        assert chunked.fit(source, **options)["loss"] == pytest.approx(expected)
        assert_same_weights(whole, chunked, 1e-10)


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        (X, TypeError, "y is missing"),
        (X.tolist(), TypeError, "without y"),
        (iter([(X, Y)]), TypeError, "only once"),
        ([], ValueError, "empty"),
        ([(X, Y), (X, Y * np.nan)], ValueError, "chunk 1's y has NaN"),
    ],
)
def test_bad_chunks_change_nothing(source, error, message):
    net = regressor()
    with refused(net, error, message):
        net.fit(source)


def test_lbfgs_stops_when_converged_and_spares_frozen_layers():
    layers = [bk.Dense(4, trainable=False), bk.Dense(1)]
    net = bk.Network(layers, 4, optimizer=bk.LBFGS(), precision="float64")
    frozen = net.get_weights()[:2]
    history = net.fit(X, Y)
    assert history.stop_reason == "converged"
    assert history["loss"][-1] == pytest.approx(net.evaluate(X, Y)["loss"], abs=1e-15)
    assert history["loss"][-1] < 1e-10
    assert all(a >= b for a, b in itertools.pairwise(history["loss"]))
    assert_same_weights(net.get_weights()[:2], frozen)


def test_lbfgs_steps_back_from_overflow():
    x = np.linspace(0, 500, 50)
    layers = [bk.Dense(1, "exp", initializer="zeros")]
    net = bk.Network(layers, 1, "poisson", bk.LBFGS())
    net.fit(x, np.exp(0.01 * x))
    assert net.get_weights()[0].item() == pytest.approx(0.01, rel=0.02)


def test_lbfgs_counts_iterations_as_epochs_and_refuses_noise():
    history = regressor(optimizer="lbfgs").fit(X, Y, epochs=3, validation_fraction=0.1)
    assert (len(history["val_loss"]), history.stop_reason) == (3, "epochs")
    with pytest.raises(ValueError, match=r"layer 0 \(Dropout\) is random"):
        regressor(bk.Dropout(0.5), optimizer="lbfgs").fit(X, Y)


@pytest.mark.parametrize(
    ("progress", "is_terminal", "quiet_seconds", "shown"),
    [
        (None, True, 0, True),
        (None, True, 1e9, False),
        (None, False, 0, False),
        (False, True, 0, False),
        (True, False, 1e9, True),
    ],
)
def test_the_progress_bar(progress, is_terminal, quiet_seconds, shown, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(_progress, "QUIET_SECONDS", quiet_seconds)
    regressor().fit(X, Y, progress=progress)
    text = stream.getvalue()
    assert ("10/10" in text and "loss=" in text) if shown else text == ""
