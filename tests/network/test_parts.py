"""Layers, slices and whole networks keep what they have learned when they are used again."""

import numpy as np
import pytest

import brisknet as bk
import zoo
from brisknet._engine._architecture import Architecture
from support import assert_same_outputs, assert_same_weights, refused, regression

X, Y = regression(80)
X, Y = 50 + 10 * X, 1000 + 100 * Y


@pytest.fixture
def trained():
    block = bk.Residual([bk.Dense(6, "tanh", name="inner"), bk.LayerNorm()], name="block")
    layers = [bk.Standardize(), bk.Dense(6, name="first"), bk.BatchNorm(), block, bk.Dense(1)]
    net = bk.Network(layers, 4, "mae", bk.Adam(0.02), precision="float64", scale_targets=True)
    net.fit(X, Y, 3, 16)
    return net


@pytest.mark.parametrize("cut", [1, 2, 3, -1])
def test_two_slices_make_the_whole(trained, cut):
    start, end = trained[:cut], trained[cut:]
    assert_same_weights([*start.get_weights(), *end.get_weights()], trained)
    assert_same_outputs(start.predict(X), trained.features(X, cut - 1), 1e-12)
    assert_same_outputs(end.predict(start.predict(X)), trained.predict(X), 1e-12)
    joined = bk.Network([start, end], 4, precision="float64")
    assert_same_outputs(joined.predict(X), trained.predict(X), 1e-12)
    assert (start.loss, end.loss, end.optimizer) == ("mse", "mae", trained.optimizer)


@pytest.mark.parametrize("name", zoo.NETWORKS)
def test_any_network_as_a_layer_predicts_as_it_did(name):
    net, X, _ = zoo.trained(name, precision="float64")
    shapes = net.input_shape if isinstance(X, dict) else {"input": net.input_shape}
    inputs = [bk.Input(shape, key) for key, shape in shapes.items()]
    outer = bk.Network.from_graph(inputs, net(inputs), "mse", precision="float64")
    assert_same_weights(outer, net)
    assert_same_outputs(outer.predict(X), net.predict(X), 1e-12)


@pytest.mark.parametrize(
    "take",
    [
        lambda net: net.layers[:-1],
        lambda net: [net[:-1]],
        lambda net: [net[0], net["first"], net[2], net["block"]],
        lambda net: [bk.Network([net[:2]], 4, precision="float64"), net[2:-1]],
    ],
)
def test_a_frozen_trunk_under_a_new_head_stays_as_it_was_trained(trained, take):
    before, trunk = trained.get_weights(), take(trained)
    net = bk.Network([*trunk, bk.Dense(2, "softmax", name="head")], 4, precision="float64")
    net.freeze()
    net.unfreeze("head")
    head = net.get_weights("head")
    net.fit(X + 5, Y > 1000, 2)
    assert_same_outputs(net.features(X), trained.features(X), 1e-12)
    assert_same_weights(net.get_weights()[:-2], before[:-4])
    assert not np.array_equal(net.get_weights("head")[0], head[0])
    assert_same_weights(trained, before)


def test_parts_are_copies(trained):
    part, layers, before = trained[:2], trained.layers, trained.get_weights()[:4]
    trained.fit(X, Y, 1)
    assert_same_weights(part, before)
    assert_same_weights(layers[1].weights, before[2:])
    assert_same_weights(trained.layers[1].weights, trained.get_weights(1))


def test_trained_statistics_go_on_from_where_they_were(trained):
    """The first batch replaces only starting values."""
    part = trained[:3]
    *_, mean, _ = part.get_weights()
    batch_mean = part.features(X + 30, 1).mean(axis=0)
    part.train_on_batch(X + 30, np.zeros((80, 6)))
    np.testing.assert_allclose(part.get_weights()[-2], 0.9 * mean + 0.1 * batch_mean)


def test_a_name_finds_a_layer_at_any_depth(trained):
    weights = trained.get_weights()
    assert_same_weights(trained.get_weights("block"), weights[8:12])
    assert_same_weights(trained["inner"].weights, weights[8:10])
    W, b = trained.get_weights("inner")
    assert_same_outputs(
        trained.features(X, "inner"), np.tanh(trained.features(X, 2) @ W + b), 1e-12
    )
    trained.set_weights([0 * W, b], "inner")
    trained.freeze("inner", 1)
    trained.fit(X, Y, 1)
    weights[8] *= 0
    kept = np.flatnonzero(list(map(np.array_equal, weights, trained.get_weights())))
    assert kept.tolist() == [0, 1, 2, 3, 8, 9, 14, 15]


def test_a_name_that_finds_no_one_layer_is_refused(trained):
    for call in (trained.freeze, trained.get_weights, lambda key: trained.features(X, key)):
        with refused(trained, ValueError, "no layer is named 'frist'.*nearest names are 'first'"):
            call("frist")
    with pytest.raises(ValueError, match="'inner' names both"):
        bk.Network([trained[:-1], trained[3:]], 4).freeze("inner")
    twins = zoo.build("shared tower")
    with pytest.raises(ValueError, match=r"'tower'.*makes 2 values.*name="):
        twins.features(zoo.data(twins)[0], "tower")
    for key in (slice(2, 2), slice(None, None, 2)):
        with pytest.raises(ValueError, match="consecutive"):
            trained[key]


def test_given_weights_take_work_in_proportion_to_the_layers(monkeypatch):
    built, build = [], Architecture.__init__
    monkeypatch.setattr(Architecture, "__init__", lambda *given: built.append(build(*given)))
    layers = [bk.Dense(2, weights=[np.eye(2), [1, index]]) for index in range(300)]
    assert bk.Network(layers, 2).predict([[0, 0]]).tolist() == [[300, 299 * 150]]
    assert len(built) == 1


def test_an_inner_network_keeps_the_order_of_its_columns(tmp_path):
    frame = pytest.importorskip("pandas").DataFrame(X, columns=list("abcd"))
    moved = frame[list("badc")]
    inner = bk.Network([bk.Standardize(), bk.Dense(3), bk.Dense(1)], 4)
    inner.fit(frame, Y, 1)
    stack = bk.Network([inner[:-1], bk.Dense(1)], 4)
    stack.save(tmp_path / "model")
    for net in (stack, bk.load(tmp_path / "model")):
        with refused(net, ValueError, "column 'b' at position 0"):
            net.fit(moved, Y, 1)
        net.fit(frame, Y, 1)

    other, table = bk.Input(4, name="other"), bk.Input(4, name="table")
    graph = bk.Network.from_graph([other, table], inner(table) + bk.Dense(1)(other))
    with refused(graph, ValueError, r"X\['table'\] has column 'b'"):
        graph.fit({"other": frame, "table": moved}, Y, 1)
    graph.fit({"other": moved, "table": frame}, Y, 1)
