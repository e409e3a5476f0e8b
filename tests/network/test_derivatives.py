import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import brisknet as bk

STACKS = {
    "dense": ([bk.Standardize(), bk.Dense(40, "sin"), bk.Dense(20, "relu"), bk.Dense(3)], (5,)),
    "residual": (
        [
            bk.Activation("tanh"),
            bk.Residual([bk.BatchNorm(), bk.Dense(5, "gelu")]),
            bk.Dropout(0.5),
            bk.Dense(3),
        ],
        (5,),
    ),
    "image": (
        [bk.Conv2D(4, 3, activation="relu"), bk.MaxPool2D(), bk.Flatten(), bk.Dense(3)],
        (6, 6),
    ),
    "recurrent": ([bk.LSTM(5, True, True), bk.SelfAttention(2), bk.GRU(3)], (4, 2)),
    "free length": ([bk.Conv1D(4, 2), bk.GlobalAvgPool1D(), bk.Dense(3)], (None, 2)),
}


def fitted(name, rows=7, **options):
    layers, shape = STACKS[name]
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, *[extent or 4 for extent in shape]))
    net = bk.Network(layers, shape, precision="float64", scale_targets=True, **options)
    net.fit(X, random.normal(10, 30, (rows, 3)), epochs=2)
    return net, X


@pytest.mark.parametrize("name", STACKS)
def test_derivatives_are_those_of_predict(name):
    net, X = fitted(name, rows=700)
    jacobian = net.jacobian(X)
    assert jacobian.shape == (700, 3, *X.shape[1:])
    random = np.random.default_rng(1)
    direction, gradient = random.normal(size=X.shape), random.normal(size=(700, 3))
    slopes = (net.predict(X + 1e-7 * direction) - net.predict(X - 1e-7 * direction)) / 2e-7
    flat = jacobian.reshape(700, 3, -1)
    found = np.einsum("roi,ri->ro", flat, direction.reshape(700, -1))
    np.testing.assert_allclose(found, slopes, atol=1e-5)
    product = np.einsum("roi,ro->ri", flat, gradient).reshape(X.shape)
    np.testing.assert_allclose(net.input_gradient(X, gradient), product, atol=1e-10)
    np.testing.assert_allclose(net.jacobian(X[5:6]), jacobian[5:6], atol=1e-10)


def test_lists_of_sequences_give_lists():
    net, X = fitted("free length")
    rows = [X[0], X[1, :2], X[2, :3]]
    gradients = net.input_gradient(rows, np.ones((3, 3)))
    for row, jacobian, gradient in zip(rows, net.jacobian(rows), gradients, strict=True):
        np.testing.assert_allclose(jacobian, net.jacobian(row[None])[0], atol=1e-12)
        np.testing.assert_allclose(gradient, jacobian.sum(0), atol=1e-12)


def test_several_inputs_and_outputs():
    a, b = bk.Input(2, "a"), bk.Input(3, "b")
    outputs = {"both": bk.Dense(2, "softmax")(bk.concatenate([a, b])), "first": 3 * a}
    net = bk.Network.from_graph([a, b], outputs)
    X = {"a": np.ones((4, 2)), "b": np.ones((4, 3))}
    jacobian = net.jacobian(X)
    np.testing.assert_array_equal(jacobian["first"]["a"], [3 * np.eye(2)] * 4)
    np.testing.assert_array_equal(jacobian["first"]["b"], np.zeros((4, 2, 3)))
    gradient = net.input_gradient(X, {"both": [[1, 0]] * 4, "first": X["a"]})
    np.testing.assert_allclose(gradient["a"], jacobian["both"]["a"][:, 0] + 3, rtol=1e-6)
    np.testing.assert_allclose(gradient["b"], jacobian["both"]["b"][:, 0], rtol=1e-6)


@pytest.mark.parametrize("name", ["dense", "image", "recurrent", "free length"])
def test_the_gradient_of_the_networks_own_loss_gives_its_own_step(name):
    net, X = fitted(name, l2=0.01)
    twin, y, deviation = (
        copy.deepcopy(net),
        np.cos(np.arange(21.0)).reshape(7, 3),
        net.get_weights()[-1],
    )
    net.train_on_gradient(X, 2 * (net.predict(X) - y) / deviation**2 / y.size)
    twin.train_on_batch(X, y)
    for found, expected in zip(net.get_weights(), twin.get_weights(), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-9)


def test_bad_gradients_change_nothing():
    net, X = fitted("dense")
    before = net.get_weights()
    for gradient, message in [
        (np.ones((7, 2)), r"\(7, 2\).*\(7, 3\)"),
        (np.full((7, 3), np.nan), "NaN"),
    ]:
        for call in (net.train_on_gradient, net.input_gradient):
            with pytest.raises(ValueError, match=message):
                call(X, gradient)
    assert all(map(np.array_equal, before, net.get_weights()))
    with pytest.raises(ValueError, match="NaN or missing values, the first in row 0"):
        net.jacobian(X * np.nan)
    with pytest.raises(ValueError, match=r"Standardize\) has not been measured"):
        bk.Network(*STACKS["dense"]).train_on_gradient(X, np.ones((7, 3)))


@pytest.mark.parametrize("name", STACKS)
def test_blend_weights(name):
    (net, X), (other, _) = fitted(name), fitted(name, rows=9, seed=1)
    pairs = zip(net.get_weights(), other.get_weights(), strict=True)
    expected = [own + 0.25 * (theirs - own) for own, theirs in pairs]
    net.blend_weights(other, 0.25)
    for found, wanted in zip(net.get_weights(), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-13)
    net.blend_weights(other, 1)
    np.testing.assert_array_equal(net.predict(X), other.predict(X))
    with pytest.raises(ValueError, match="same layers and precision"):
        net.blend_weights(bk.Network(*STACKS[name], scale_targets=True), 0.5)


def test_predictions_see_a_blend_whole_or_not_at_all():
    layers = [bk.Dense(300), bk.BatchNorm(), bk.Dense(300, "tanh"), bk.Dense(8)]
    sources, X = [bk.Network(layers, 5, seed=seed) for seed in (0, 1)], np.ones((3, 5))
    net = copy.deepcopy(sources[0])
    allowed = [{own.predict(X).tobytes(), own.jacobian(X).tobytes()} for own in sources]

    def read():
        return {call(X).tobytes() for _ in range(200) for call in (net.predict, net.jacobian)}

    with ThreadPoolExecutor(1) as pool:
        seen, blends = pool.submit(read), 0
        while not seen.done() or blends < 10:
            blends += 1
            net.blend_weights(sources[blends % 2], 1)
            assert net.predict(X).tobytes() in allowed[blends % 2]
    assert seen.result() <= allowed[0] | allowed[1]
    net.blend_weights(net, 0.5)
    assert net.predict(X).tobytes() in allowed[blends % 2]


def test_dropout_at_prediction_leaves_the_other_layers_alone():
    net, X = bk.Network([bk.BatchNorm(), bk.Dropout(0.25)], 50), np.ones((400, 50))
    sample = net.predict_with_dropout(X, seed=1)
    assert (sample == 0).mean() == pytest.approx(0.25, abs=0.02)
    np.testing.assert_allclose(sample[sample != 0], 1 / 0.75, rtol=1e-4)
    np.testing.assert_array_equal(net.predict_with_dropout(X, seed=1), sample)
    assert not np.array_equal(net.predict_with_dropout(X), net.predict_with_dropout(X))
    assert net.predict(X).all()


def test_blending_takes_an_unmeasured_scale_whole_and_blends_it_from_then_on():
    X = np.random.default_rng(0).normal(1000, 50, (20, 2))
    net, target = (
        bk.Network([bk.Standardize(), bk.Dense(1)], 2, scale_targets=True) for _ in range(2)
    )
    net.train_on_batch(X, X[:, 0])
    start, goal = target.get_weights(), net.get_weights()
    target.blend_weights(net, 0.25)
    for index, array in enumerate(target.get_weights()):
        share = 0.25 if index in (2, 3) else 1
        assert np.allclose(array, start[index] + share * (goal[index] - start[index]))

    net.set_weights([goal[0] + 4, goal[1]], 0)
    target.blend_weights(net, 0.25)
    assert np.allclose(target.get_weights(0)[0], goal[0] + 1)


def test_channel_dropout_is_in_force_on_request():
    net = bk.Network([bk.ChannelDropout(0.5)], (4, 16))
    outputs = net.predict_with_dropout(np.ones((2, 4, 16)), 0)
    assert set(outputs.flat) == {0, 2}
    assert (outputs == outputs[:, :1]).all()
