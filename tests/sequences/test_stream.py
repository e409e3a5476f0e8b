import copy
import pickle

import numpy as np
import pytest

import brisknet as bk
from brisknet._base import _native

STACKS = {
    "last step": [bk.Standardize(), bk.LSTM(20, True), bk.GRU(5), bk.Dense(2)],
    "every step": [bk.RNN(6, True), bk.Dropout(0.5), bk.BatchNorm(), bk.Dense(2)],
    "causal": [
        bk.Conv1D(5, 3, padding="causal", activation="relu"),
        bk.Residual([bk.Conv1D(5, 2, padding="causal")]),
        bk.Conv1D(2, 1),
    ],
    "dilated": [bk.Conv1D(4, 3, padding="causal", dilation=step) for step in (1, 2, 5)],
    "running maximum": [bk.Dense(2), bk.GlobalMaxPool1D()],
    "running mean": [bk.GRU(2, True), bk.GlobalAvgPool1D()],
}


@pytest.mark.parametrize("length", [None, 12])
@pytest.mark.parametrize("name", STACKS)
def test_steps_give_the_result_of_the_whole_sequence(name, length):
    random = np.random.default_rng(0)
    X = random.normal(size=(5, 12, 3))
    net = bk.Network(STACKS[name], (length, 3), scale_targets=True)
    net.fit(X, random.normal(5, 3, net.predict(X).shape), epochs=2)
    whole, stream = net.predict(X), net.stream()
    for _ in range(2):
        steps = np.stack([stream.step(X[:, t]) for t in range(12)], axis=1)
        np.testing.assert_allclose(steps if whole.ndim == 3 else steps[:, -1], whole, atol=1e-5)
        stream.reset()


def test_tokens_stream_and_bad_steps_change_nothing():
    net = bk.Network([bk.Embedding(7, 4), bk.GRU(3, return_sequences=True)], (None,))
    X = np.array([[1, 2, 3], [4, 5, 6]])
    stream = net.stream()
    stream.step(X[:, 0])
    with pytest.raises(ValueError, match="holds 7 in row 1"):
        stream.step([0, 7])
    with pytest.raises(ValueError, match="has 1 rows, but the stream follows 2"):
        stream.step([0])
    np.testing.assert_allclose(stream.step(X[:, 1]), net.predict(X)[:, 1], atol=1e-6)
    stream.reset([0])
    expected = [net.predict([[3]])[0][0], net.predict(X)[1, 2]]
    np.testing.assert_allclose(stream.step(X[:, 2]), expected, atol=1e-6)


@pytest.mark.parametrize(
    "layer",
    [
        bk.GRU(2, bidirectional=True),
        bk.SelfAttention(1, causal=True),
        bk.Conv1D(2, 3),
        bk.Conv1D(2, 3, padding="same"),
        bk.Conv1D(2, 3, 2, "causal"),
        bk.MaxPool1D(),
        bk.Flatten(),
    ],
    ids=repr,
)
def test_a_layer_that_needs_other_steps_is_named(layer):
    net = bk.Network([bk.Dense(2), layer], (8, 3))
    with pytest.raises(ValueError, match=rf"stream: .*layer 1 \({type(layer).__name__}\)"):
        net.stream()


@pytest.mark.parametrize("summary", [bk.GlobalAvgPool1D(), bk.GRU(3)], ids=repr)
@pytest.mark.parametrize("length", [None, 8])
def test_a_summary_that_returns_to_the_steps_is_refused(summary, length):
    x = bk.Input((length, 3))
    net = bk.Network.from_graph(x, bk.GRU(2)(x * bk.Dense(3, "sigmoid")(summary(x))))
    with pytest.raises(ValueError, match=r"stream: .*layer 2 .* a summary of a whole sequence"):
        net.stream()


def test_an_input_without_steps_may_join_each_step():
    pd = pytest.importorskip("pandas")
    x, site = bk.Input((None, 2), name="x"), bk.Input(2, name="site")
    net = bk.Network.from_graph([x, site], bk.GRU(2)(x + bk.Dense(2)(site)))
    X = np.random.default_rng(0).normal(size=(3, 2, 2))
    stream, sites = net.stream(), pd.DataFrame(X[:, 0])
    stream.step({"x": X[:, 0], "site": sites})
    with pytest.raises(ValueError, match="in another order"):
        stream.step({"x": pd.DataFrame(X[:, 1])[::-1], "site": sites})
    last = stream.step({"x": X[:, 1], "site": sites})
    np.testing.assert_allclose(last, net.predict({"x": X, "site": sites}), atol=1e-6)


@pytest.mark.parametrize(
    "fork", [copy.copy, copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))]
)
@pytest.mark.parametrize("taken", [0, 3])
def test_a_copy_goes_on_by_itself_with_the_weights_of_the_stream(fork, taken):
    X = np.random.default_rng(0).normal([1.7e9, 0, 0], size=(4, 6, 3))
    layers = [bk.Standardize(), bk.Conv1D(4, 3, padding="causal"), bk.LSTM(2, True), bk.Dense(1)]
    net = bk.Network(layers, (6, 3), scale_targets=True)
    net.fit(X, 5 * X[..., 1:2], epochs=1)
    whole, stream = net.predict(X), net.stream()
    for t in range(taken):
        stream.step(X[:, t])
    net.fit(X, X[..., 2:], epochs=5)
    for each in (fork(stream), stream):
        rest = np.stack([each.step(X[:, t]) for t in range(taken, 6)], axis=1)
        np.testing.assert_allclose(rest, whole[:, taken:], atol=1e-5)


def test_a_state_of_another_instruction_set_is_refused(monkeypatch):
    stream = bk.Network([bk.GRU(2)], (None, 1)).stream()
    fresh = pickle.dumps(stream)
    first = stream.step([[1.0]])
    started = pickle.dumps(stream)
    monkeypatch.setattr(_native.core, "isa", "another")
    np.testing.assert_array_equal(pickle.loads(fresh).step([[1.0]]), first)
    with pytest.raises(ValueError, match="this process uses 'another'"):
        pickle.loads(started)


@pytest.mark.parametrize("rows", [[2], [True], 0.5, {1}], ids=repr)
def test_reset_names_rows_that_it_cannot_find(rows):
    stream = bk.Network([bk.GRU(2)], (None, 1)).stream()
    stream.step([[1], [2]])
    with pytest.raises(ValueError, match=r"reset: rows is .* follows 2 sequences"):
        stream.reset(rows)
