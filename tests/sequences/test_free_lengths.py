"""A list of sequences gives what each gives alone, in a network built for its length."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import brisknet as bk

LENGTHS = [9, 5, 17, 5, 40, 6]
STACKS = {
    "dense": [bk.Dense(20, "tanh"), bk.LayerNorm(), bk.Dense(2)],
    "convolution": [bk.Conv1D(5, 3, activation="tanh"), bk.Conv1D(4, 2, 2, "same")],
    "causal": [bk.Conv1D(18, 4, padding="causal"), bk.GlobalMaxPool1D(), bk.Dense(2)],
    "dilated": [bk.Conv1D(5, 3, 2, "same", dilation=3), bk.PReLU()],
    "pools": [bk.Dense(4), bk.MaxPool1D(), bk.AvgPool1D(2, 1, "same"), bk.GlobalAvgPool1D()],
    "stacked": [bk.GRU(7, True, True), bk.LSTM(5, True), bk.RNN(3)],
    "transformer": [
        bk.Dense(8),
        bk.PositionEmbedding(40),
        bk.Residual([bk.LayerNorm(), bk.SelfAttention(2, causal=True)]),
        bk.Residual([bk.LayerNorm(), bk.Dense(16, "gelu"), bk.Dense(8)]),
    ],
}


def sequences(lengths=LENGTHS, channels=3, seed=0):
    random = np.random.default_rng(seed)
    return [random.normal(size=(length, channels)) for length in lengths]


@pytest.mark.parametrize("name", STACKS)
def test_outputs_and_gradients_are_those_of_each_row_alone(name):
    X = sequences()
    net = bk.Network(STACKS[name], (None, 3), precision="float64")
    predicted = net.predict(X)
    y = [np.cos(10 * outputs) for outputs in predicted]
    weights = np.arange(1.0, len(X) + 1)
    trace = net.trace(X, y, weights)

    totals = [np.zeros_like(array) for array in trace.gradients]
    for row, x in enumerate(X):
        alone = bk.Network(STACKS[name], x.shape, precision="float64")
        alone.set_weights(net.get_weights())
        np.testing.assert_allclose(predicted[row], alone.predict(x[None])[0], atol=1e-12)
        np.testing.assert_allclose(predicted[row], net.predict(x[None])[0], atol=1e-12)
        own = alone.trace(x[None], y[row][None], weights[row : row + 1] / len(X))
        np.testing.assert_allclose(trace.input_gradient[row], own.input_gradient[0], atol=1e-12)
        for total, gradient in zip(totals, own.gradients, strict=True):
            total += gradient
    for found, total in zip(trace.gradients, totals, strict=True):
        np.testing.assert_allclose(found, total, atol=1e-11)


@pytest.mark.parametrize("name", STACKS)
def test_a_training_step_applies_those_gradients_on_any_threads(name):
    X = sequences(LENGTHS * 12)
    results = []
    for threads in (1, 3):
        net = bk.Network(STACKS[name], (None, 3), optimizer=bk.SGD(0.5), precision="float64")
        y = [np.cos(10 * outputs) for outputs in net.predict(X)]
        expected = [
            w - 0.5 * g for w, g in zip(net.get_weights(), net.trace(X, y).gradients, strict=True)
        ]
        net._model.engine.limit_threads(threads)
        net._model.engine.native.force_division("rows")
        net.train_on_batch(X, y)
        results.append(net.get_weights())
        for found, wanted in zip(results[-1], expected, strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-11)
    assert all(map(np.array_equal, *results))


def test_statistics_count_each_true_step_once():
    X = [x * [1, 5, 1] + [0, 0, 1e9] for x in sequences()]
    steps = np.concatenate(X)
    net = bk.Network(
        [bk.Standardize(), bk.Dense(2), bk.BatchNorm()],
        (None, 3),
        scale_targets=True,
        optimizer=bk.SGD(1e-12),
    )
    net.fit(X, [x[:, :2] for x in X], epochs=1)
    np.testing.assert_allclose(net.get_weights(0), [steps.mean(0), steps.std(0)], rtol=1e-6)
    standardized = np.concatenate(net.features(X, 0))
    np.testing.assert_allclose(standardized, (steps - steps.mean(0)) / steps.std(0), atol=1e-5)
    hidden = np.concatenate(net.features(X, 1))
    np.testing.assert_allclose(net.get_weights(2)[3], hidden.var(0, ddof=1), rtol=1e-4)
    np.testing.assert_allclose(net.get_weights()[-1], steps[:, :2].std(0), rtol=1e-6)


def test_graphs_join_sequences_with_each_other_and_with_flat_values():
    words, signal, user = (
        bk.Input((None,), "words"),
        bk.Input((None, 3), "signal"),
        bk.Input(4, "user"),
    )
    joined = bk.concatenate([bk.Embedding(9, 5)(words), signal[..., 1:]]) * bk.Dense(7)(user)
    hidden = bk.GRU(4, return_sequences=True)(bk.Dropout(0.2)(joined))
    outputs = {"tags": bk.Dense(3, "softmax")(hidden), "score": bk.GlobalAvgPool1D()(hidden)}
    net = bk.Network.from_graph([words, signal, user], outputs)
    random = np.random.default_rng(0)
    X = {
        "words": [random.integers(9, size=n) for n in LENGTHS],
        "signal": sequences(),
        "user": random.normal(size=(6, 4)),
    }
    y = {"tags": [tokens % 3 for tokens in X["words"]], "score": X["user"]}
    assert bk.check_gradients(net, X, y).passed
    assert [len(tags) for tags in net.predict_classes(X)["tags"]] == LENGTHS
    with pytest.raises(ValueError, match=r"row 0 has 9 steps in one input of .* and 6 in another"):
        net.predict(X | {"signal": X["signal"][::-1]})


@pytest.mark.parametrize("length", [None, 12])
@pytest.mark.parametrize("piece", [2**21, 50])
def test_a_class_at_each_step(length, piece, monkeypatch):
    monkeypatch.setattr("brisknet._engine._tally.PIECE", piece)
    random = np.random.default_rng(0)
    X = [random.integers(4, size=length or random.integers(1, 20)) for _ in range(200)]
    y = [np.r_[0, tokens[:-1]] for tokens in X]
    layers = [bk.Embedding(4, 8), bk.GRU(16, return_sequences=True), bk.Dense(4, "softmax")]
    net = bk.Network(layers, (length,), optimizer=bk.Adam(0.03))
    weights = random.random(len(X))
    scores = net.evaluate(X, y, weights)
    rows = list(zip(net.predict(X), y, strict=True))
    losses = [-np.log(p[np.arange(len(labels)), labels]).mean() for p, labels in rows]
    hits = np.concatenate([p.argmax(1) == labels for p, labels in rows])
    assert scores["loss"] == pytest.approx(np.mean(weights * losses), rel=1e-5)
    assert scores["accuracy"] == pytest.approx(
        np.average(hits, weights=weights.repeat(list(map(len, X))))
    )
    assert net.evaluate(X, [np.eye(4)[labels] for labels in y], weights) == pytest.approx(scores)
    history = net.fit(X, y, epochs=25, validation_fraction=0.2, metrics="balanced_accuracy")
    assert history["val_accuracy"][-1] > 0.98


def test_a_python_loss_takes_each_step_as_a_row():
    def squared(outputs, targets):
        return ((outputs - targets) ** 2).mean(), 2 * (outputs - targets) / outputs.size

    X, y = sequences(), sequences(channels=2, seed=1)
    net = bk.Network([bk.GRU(2, return_sequences=True)], (None, 3), loss=squared)
    errors = np.concatenate(net.predict(X)) - np.concatenate(y)
    assert net.evaluate(X, y)["loss"] == pytest.approx((errors**2).mean(), rel=1e-5)
    assert bk.check_gradients(net, X, y).passed


@pytest.mark.parametrize(
    "hold",
    [
        tuple,
        pd.Series,
        lambda X: [x.tolist() for x in X],
        lambda X: pd.Series([x.tolist() for x in X]),
        lambda X: [pd.DataFrame(x, columns=list("abc")) for x in X],
        lambda X: [np.asfortranarray(x).astype(">f8") for x in X],
    ],
)
def test_any_container_gives_the_same(hold):
    net, X = bk.Network([bk.LSTM(4)], (None, 3)), sequences()
    np.testing.assert_array_equal(net.predict(hold(X)), net.predict(X))


@pytest.mark.parametrize("dtype", [np.uint32, np.int64, np.float64])
def test_tokens_beyond_the_whole_numbers_of_float32_stay_apart(dtype):
    tokens = np.array([[2**24, 2**24 + 1]], dtype)
    net = bk.Network([bk.Embedding(2**24 + 2, 1, trainable=False)], (2,))
    np.testing.assert_array_equal(net.predict(tokens)[0], net.get_weights()[0][-2:])


@pytest.mark.parametrize("length", [None, 500])
@pytest.mark.parametrize("axes", [(0, 2, 1), (0, 1, 2)])
def test_sliding_windows_train_in_place(length, axes):
    series = np.random.default_rng(0).normal(size=(4000, 4)).astype(np.float32)
    series = series if axes == (0, 2, 1) else np.asfortranarray(series)
    windows = sliding_window_view(series, 500, axis=0).swapaxes(1, 2)
    net = bk.Network([bk.Standardize(), bk.GlobalAvgPool1D(), bk.Dense(1)], (length, 4))
    tracemalloc.start()
    try:
        net.fit(windows, windows[:, -1, 0], epochs=2, validation_fraction=0.1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < windows.nbytes / 4
    np.testing.assert_array_equal(net.predict(windows[:50]), net.predict(windows[:50].copy()))


def changed(rows, index, value):
    return [value if i == index else row for i, row in enumerate(rows)]


TOKENS = [np.arange(length) % 10 for length in LENGTHS]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (changed(TOKENS, 2, []), r"X\[2\] is an empty sequence"),
        (changed(TOKENS, 1, [1, 2, 10, 3, 4]), r"holds 10 in row 1, step 2, but layer 0 \(Embed"),
        (changed(TOKENS, 3, [1, 2, 3, 4, -1]), "holds -1 in row 3, step 4"),
        (changed(TOKENS, 3, [1, 2.5, 3, 4, 5]), "holds 2.5 in row 3, step 1"),
        (changed(TOKENS, 3, [1, np.nan, 3, 4, 5]), "(nan|NaN).* in row 3, step 1"),
        (changed(TOKENS, 4, np.ones(41)), r"row 4 has 41 steps at layer 1 \(PositionEmbedding\)"),
        (changed(TOKENS, 0, [1, 2]), r"row 0 has 2 steps at layer 2 \(Conv1D\), too few"),
        (TOKENS[5], "each row must be a sequence"),
    ],
)
def test_bad_rows_are_named_before_anything_changes(X, message):
    layers = [bk.Embedding(10, 4), bk.PositionEmbedding(40), bk.Conv1D(2, 3), bk.GRU(1)]
    net, y = bk.Network(layers, (None,)), np.ones(len(X))
    before = net.get_weights()
    for call in (
        lambda: net.predict(X),
        lambda: net.evaluate(X, y),
        lambda: net.fit(X, y, batch_size=1),
        lambda: net.fit(TOKENS, np.ones(6), validation_data=(X, y)),
    ):
        with pytest.raises(ValueError, match=message):
            call()
    assert all(map(np.array_equal, before, net.get_weights()))


def test_bad_targets_and_values_are_named():
    X, y = sequences(), sequences(channels=1)
    net = bk.Network([bk.GRU(1, return_sequences=True)], (None, 3))
    with pytest.raises(ValueError, match="y has 4 targets in row 1, but the output has 5 steps"):
        net.fit(X, changed(y, 1, y[1][:4]))
    X[2][11, 1] = np.inf
    with pytest.raises(ValueError, match="infinity in row 2, step 11, channel 1"):
        net.predict(X)
    frames = [pd.DataFrame(x, columns=list("abc")) for x in sequences()]
    with pytest.raises(ValueError, match=r"X\[3\] has column 'b' at position 0"):
        net.predict(changed(frames, 3, frames[3][["b", "a", "c"]]))


@pytest.mark.parametrize(
    ("layers", "shape", "message"),
    [
        ([bk.Flatten()], (None, 3), "needs a fixed length"),
        ([bk.Conv1D(2, 1, groups=2)], (None, 4), "groups need a fixed length"),
        ([bk.Dense(2)], (None,), "only an Embedding"),
        ([bk.GRU(2), bk.GRU(2)], (5, 3), "return_sequences=True"),
        ([bk.SelfAttention(2)], (5, 3), "2 heads do not divide the 3 channels"),
        ([bk.PositionEmbedding(4)], (5, 3), "at most 4 steps"),
        ([bk.Rescale(2), bk.Embedding(5, 2)], (5,), "straight after an input"),
        ([bk.Dense(2)], (5, None), "only the length of a sequence may be None"),
    ],
)
def test_networks_that_cannot_work_are_refused(layers, shape, message):
    with pytest.raises(ValueError, match=message):
        bk.Network(layers, shape)


def test_one_long_row_takes_room_for_itself_alone():
    """Room for a batch of such rows would be over 50 GB."""
    X = [np.arange(8)] * 4095 + [np.arange(20_000) % 8]
    net = bk.Network([bk.Embedding(8, 16), bk.LSTM(16), bk.Dense(1)], (None,), optimizer=bk.SGD(1))
    expected = net.evaluate(X, np.ones(4096))["loss"]
    assert net.train_on_batch(X, np.ones(4096)) == pytest.approx(expected, rel=1e-4)
    assert net.evaluate(X, np.ones(4096))["loss"] != expected
