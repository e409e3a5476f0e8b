import numpy as np
import pytest

import brisknet as bk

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
