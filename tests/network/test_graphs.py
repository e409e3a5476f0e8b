"""Graphs compute what NumPy does, and refuse what makes no graph."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import brisknet as bk
import zoo
from support import assert_same_weights, refused

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((9, 4))


def graph(inputs, outputs, **options):
    """Return a float64 network whose biases are off zero, where they would hide a mix-up."""
    net = bk.Network.from_graph(inputs, outputs, precision="float64", **options)
    random = np.random.default_rng(1)
    net.set_weights([random.uniform(-1, 1, array.shape) for array in net.get_weights()])
    return net


def assert_close(ours, expected):
    assert ours.shape == expected.shape
    np.testing.assert_allclose(ours, expected, rtol=1e-12, atol=1e-12)


def test_a_chain_of_calls_is_the_list_of_its_layers():
    layers = [bk.Standardize(), bk.Dense(5, "relu"), bk.Dropout(0.2), bk.BatchNorm(), bk.Dense(1)]
    value = x = bk.Input(4)
    for layer in layers:
        value = layer(value)
    called, listed = bk.Network.from_graph(x, value), bk.Network(layers, 4)
    assert called.fit(X, X[:, 0], 3, 4) == listed.fit(X, X[:, 0], 3, 4)
    assert_same_weights(called, listed)
    assert repr(called) == repr(listed)


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: a + b,
        lambda a, b: a - b,
        lambda a, b: b - a * a,
        lambda a, b: 2 - a / 4 + np.float32(3) * b,
        lambda a, b: -(1 + a) * (b - 0.5),
        lambda a, b: sum([a, b, a]),
        lambda a, b: a[..., -1:] * b[..., :2],
    ],
)
@pytest.mark.parametrize(
    "shapes",
    [[(3,), (3,)], [(1,), (3,)], [(4, 3), (3,)], [(2, 1, 3), (4, 1)], [(3,), (2, 2, 3)]],
    ids=str,
)
def test_arithmetic_broadcasts_each_example_as_numpy_does(formula, shapes):
    inputs = [bk.Input(shape, name) for shape, name in zip(shapes, "ab", strict=True)]
    a, b = (RANDOM.standard_normal((3, *shape)) for shape in shapes)
    expected = np.array(list(map(formula, a, b)))
    assert_close(graph(inputs, formula(*inputs)).predict({"b": b, "a": a}), expected)


@given(st.slices(5), st.sampled_from([(5,), (2, 5), (2, 3, 5)]))
def test_a_range_of_channels_is_numpys_or_is_refused(key, shape):
    x, rows = bk.Input(shape), RANDOM.standard_normal((2, *shape))
    expected = rows[..., key]
    if key.step in (None, 1) and expected.size:
        joined = graph(x, bk.concatenate([x[..., key], x]))
        assert_close(joined.predict(rows), np.concatenate([expected, rows], axis=-1))
    else:
        with pytest.raises((TypeError, ValueError), match=r"channel|Channel"):
            x[..., key]


def test_a_residual_block_adds_its_paths_before_the_activation():
    x = bk.Input(4)
    widening = bk.Residual([bk.Dense(3, "tanh"), bk.Dense(5)], [bk.Dense(5, bias=False)], "relu")
    net = graph(x, bk.Residual([bk.Dense(5)])(widening(x)))
    W1, b1, W2, b2, S, W3, b3 = net.get_weights()
    z = np.tanh(X @ W1 + b1) @ W2 + b2 + X @ S
    assert_close(net.features(X, 0, activated=False), z)
    assert_close(net.predict(X), z.clip(0) + z.clip(0) @ W3 + b3)


def test_a_layer_shares_its_weights_between_calls_but_not_in_a_list():
    x, layer = bk.Input(4), bk.Dense(4)
    net = graph(x, layer(layer(x)), l2=0.1)
    W, b = net.get_weights()
    hidden = X @ W + b
    outputs = hidden @ W + b
    assert_close(net.predict(X), outputs)
    delta, trace = 2 * outputs / outputs.size, net.trace(X, 0 * X)
    assert trace.loss == pytest.approx(np.mean(outputs**2) + 0.05 * np.sum(W**2))
    assert_close(trace.gradients[0], hidden.T @ delta + X.T @ delta @ W.T + 0.1 * W)
    assert len(bk.Network([layer, layer], 4).get_weights()) == 4
    assert len(graph(x, bk.Dense(4)(bk.Dense(4)(x))).get_weights()) == 4


def test_weights_come_in_the_order_of_first_calls():
    x, first, second = bk.Input(4), bk.Dense(2, bias=False), bk.Dense(3, bias=False)
    b, a = second(x), first(x)
    net = graph(x, {"a": a, "b": b * second(x)})
    assert [W.shape for W in net.get_weights()] == [(4, 3), (4, 2)]


def test_dense_acts_on_the_last_axis_and_predict_keeps_the_shape():
    x, rows = bk.Input((3, 2, 4)), RANDOM.standard_normal((5, 3, 2, 4))
    net = graph(x, bk.Dense(6, "tanh")(x))
    W, b = net.get_weights()
    assert_close(net.logits(rows), rows @ W + b)
    assert_close(net.predict(rows), np.tanh(rows @ W + b))


@pytest.mark.parametrize("shape", [(4, 4), (2, 2, 4)])
@pytest.mark.parametrize("last", [bk.Dense(1, "sigmoid"), bk.Dense(3, "sigmoid"), bk.Dense(1)])
def test_one_label_for_an_image_asks_for_flatten(shape, last):
    net = bk.Network([last], shape)
    with refused(net, ValueError, "put Flatten"):
        net.fit(np.ones((9, *shape)), X[:, 0] > 0)


def test_a_trace_shows_an_input_that_an_inner_network_hands_on():
    x = bk.Input(4)
    results = graph(x, {"same": x, "twice": 2 * x})(x)
    trace = graph(x, results["same"] + results["twice"]).trace(X, 0 * X)
    assert_close(trace.a[0], X)
    assert_close(trace.delta[0], 18 * X / X.size)


def test_an_output_may_be_an_input_a_hidden_value_or_another_output():
    x = bk.Input(4)
    hidden = bk.Dense(4, "sigmoid")(x)
    net = graph(x, {"same": x, "hidden": hidden, "again": hidden, "last": bk.Dense(4)(hidden)})
    outputs, (W, b) = net.predict(X), net.get_weights(-1)
    assert_close(outputs["same"], X)
    assert_close(outputs["again"], outputs["hidden"])
    assert_close(outputs["last"], outputs["hidden"] @ W + b)
    assert bk.check_gradients(net, X, dict.fromkeys(outputs, 1.0 * (X > 0)))


def test_names_come_from_keys_then_from_layers():
    a, b = bk.Input(4), bk.Input(4, name="b")
    net = graph([a, b], [bk.Dense(1, name="own")(a), a + b])
    assert net.input_shape == {"input_0": (4,), "b": (4,)}
    assert list(net.predict([X, X])) == ["own", "output_1"]
    keyed = graph({"x": a}, {"y": a * 2})
    assert_close(keyed.predict({"x": X})["y"], keyed.predict(X)["y"])


def test_a_grey_image_needs_no_channel():
    x, rows = bk.Input((6, 5)), RANDOM.standard_normal((2, 6, 5))
    called = bk.Network.from_graph(x, bk.Conv2D(2, 3)(x / 2))
    listed = bk.Network([bk.Rescale(0.5), bk.Conv2D(2, 3)], (6, 5))
    listed.set_weights(called.get_weights())
    np.testing.assert_array_equal(called.predict(rows), listed.predict(rows), strict=True)


@pytest.mark.parametrize(("shape", "kind"), [((6, 6), bk.Conv2D), ((6,), bk.Conv1D)])
def test_a_skip_around_an_implied_channel_is_not_broadcast_across_positions(shape, kind):
    x = bk.Input(shape)
    h = kind(1, 3, padding="same")(x / 2)
    for combine in (lambda: h + x, lambda: x - h, lambda: (2 * x) * h):
        with pytest.raises(ValueError, match=r"Name its channel: Input\(\(6, (6, )?1\)\)"):
            combine()
    assert (h * bk.Input(1)).shape == h.shape


def test_a_sparse_input_beside_a_dense_one():
    sparse = pytest.importorskip("scipy.sparse")
    words, extra = bk.Input(4, "words"), bk.Input(4, "extra")
    y = bk.Dense(1)(bk.concatenate([bk.Dense(3, "tanh")(words), bk.Dense(2)(words), extra]))
    nets = [graph([words, extra], y) for _ in range(2)]
    for net, hold in zip(nets, (np.asarray, sparse.csr_array), strict=True):
        net.fit({"words": hold(X.clip(0)), "extra": X}, X[:, 0], 2, 4)
    assert_same_weights(*nets, 1e-10)
    with pytest.raises(TypeError, match=r"X\['extra'\] is sparse.*Concatenate"):
        nets[0].predict({"words": X, "extra": sparse.csr_array(X)})


def test_the_summary_says_what_each_call_reads():
    lines = [line.split() for line in zoo.build("shared tower").summary().splitlines()]
    assert ["0.0", "Subnetwork(name='tower')", "(5,)", "40", "left"] in lines
    assert ["0.1", "Subnetwork(name='tower')", "(5,)", "shared", "right"] in lines
    assert ["Dense(units=5,", "bias=False)", "(5,)", "20"] in lines
    assert ["1", "Subtract()", "(5,)", "0", "0.0,", "0.1"] in lines
    assert ["46", "weights,", "36", "trainable"] in lines


A, B, IMAGE = bk.Input(4, "a"), bk.Input(3, "b"), bk.Input((8, 8, 2), "image")
SHARED = bk.Dense(2, name="shared")
from_graph = bk.Network.from_graph


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: from_graph(A, SHARED(bk.Input(4))), "'shared'.*another graph. List it"),
        (lambda: from_graph(A, {"y": A * 2, "z": B}), "output 'z'.*'b'.*another graph"),
        (lambda: from_graph([A, B], SHARED(A)), "input 'b'. Use it.*or leave it out"),
        (lambda: from_graph([A, A], A * 2), "'a' twice"),
        (lambda: from_graph(A * 2, A * 3), r"made by Input\(shape\)"),
        (lambda: from_graph(A, SHARED), "results of calling layers"),
        (lambda: from_graph(A, A), "no layer. Call"),
        (lambda: from_graph(A, {}), "empty"),
        (lambda: from_graph(A, {1: A * 2}), "key must be a string"),
        (lambda: from_graph(A, bk.Dense(1, name="shared")(SHARED(A))), "both named 'shared'. Give"),
        (lambda: from_graph([A, B], SHARED(A) + SHARED(B)), r"'shared'.*\(4,\) and \(3,\).*own"),
        (lambda: from_graph(A, {"y": A * 2}, {"yy": "mae"}), "loss has the key 'yy'.*mean 'y'"),
        (lambda: from_graph(A, {"y": A * 2}, loss_weights={"q": 1}), "key 'q'.*'y'. Remove"),
        (lambda: from_graph(A, {"y": A * 2}, loss_weights={"y": -1}), r"\['y'\] must be at least"),
        (lambda: from_graph(A, {"y": A * 2}, loss_weights={"y": 0}), "at least one positive"),
        (lambda: from_graph(A, {"y": A * 2}, "poisson"), "output 'y'.*Change the activation"),
        (lambda: A + B, r"Add.*\(4,\) and \(3,\).*Dense"),
        (
            lambda: bk.concatenate([A, IMAGE], name="j"),
            r"'j'.*\(4,\) and \(8, 8, 2\).*flatten",
        ),
        (lambda: bk.concatenate([]), "Concatenate.*value"),
        (lambda: bk.concatenate([A, X]), r"Concatenate was called on ndarray.*Input\(shape\)"),
        (lambda: bk.Conv2D(1, 9, name="c")(IMAGE), r"'c'.*\(8, 8, 2\).*smaller window"),
        (lambda: bk.Residual([SHARED], name="r")(A), r"'r'.*\(2,\) and \(4,\).*shortcut"),
        (lambda: bk.Residual([bk.Dense(1)])(A), r"Residual.*\(1,\) and \(4,\).*shortcut"),
        (lambda: bk.Network([bk.Residual([SHARED])], 4), r"layer 0 \(Residual\).*shortcut"),
        (lambda: bk.Residual(SHARED), "must be a list"),
        (lambda: bk.Reshape((3, 2))(A), r"Reshape.*\(4,\).*6"),
        (lambda: SHARED(A, B), "'shared'.*1 value"),
        (lambda: SHARED(X), "'shared'.*predict"),
        (lambda: A + X, "value or a number"),
        (lambda: A - X, "value or a number"),
        (lambda: A * np.nan, "finite"),
        (lambda: A / A, "only by a number"),
        (lambda: A[0], r"value\[..., 2:3\]"),
        (lambda: bk.Network([SHARED(A)], 4), "from_graph"),
        (lambda: bk.Network([zoo.build("shared tower")], 4), "'twins'.*several inputs.*from_graph"),
        (lambda: zoo.build("shared tower")(A), "'twins'.*1 value.*'left', 'right'"),
        (lambda: zoo.build("shared tower")({"left": A}), "'twins'.*lacks the key 'right'"),
        (lambda: zoo.build("shared tower")[:1], "only a stack.*features"),
    ],
)
def test_a_bad_graph_is_refused_with_the_place_and_the_remedy(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def without(data, key):
    return {name: part for name, part in data.items() if name != key}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (without(X, "extra"), y), "X lacks the key 'extra'. It needs"),
        (lambda X, y: (X | {"extr": 0}, y), "X has the key 'extr'.*Did you mean 'extra'"),
        (lambda X, y: (X["image"], y), "X must be a dict.*'image': ..., 'extra': ..."),
        (
            lambda X, y: (X | {"extra": X["extra"][1:]}, y),
            r"\['extra'\] has 39 rows.*'image'.*Pass",
        ),
        (lambda X, y: (X | {"extra": X["extra"][:, 1:]}, y), r"X\['extra'\].*\(40, 3\)"),
        (lambda X, y: (X | {"extra": X["extra"] * np.nan}, y), r"X\['extra'\] has NaN"),
        (lambda X, y: (X, without(y, "kind")), "y lacks the key 'kind'"),
        (lambda X, y: (X, y | {"prices": 0}), "y has the key 'prices'.*Did you mean 'price'"),
        (lambda X, y: (X, y["kind"]), "y must be a dict"),
        (lambda X, y: (X, y | {"price": y["price"][1:]}), r"y\['price'\].*40 rows. Pass"),
        (lambda X, y: (X, y | {"kind": y["kind"] + 1}), r"y\['kind'\] holds the label 3"),
    ],
)
def test_bad_data_is_refused_with_the_key_and_the_remedy(spoil, message):
    net = zoo.build("two inputs and outputs")
    good = zoo.data(net)
    X, y = spoil(*good)
    calls = [
        *(lambda f=f: f(X, y) for f in (net.fit, net.train_on_batch, net.evaluate, net.trace)),
        lambda: net.fit([good, (X, y)]),
        lambda: net.fit(*good, validation_data=(X, y)),
        *([lambda: net.predict(X)] if X is not good[0] else []),
    ]
    for call in calls:
        with refused(net, (TypeError, ValueError), message):
            call()


@pytest.mark.parametrize("name", zoo.NETWORKS)
def test_plain_arrays_give_the_same_as_any_others(name):
    """Plain arrays take a short cut past the checks, which a subclass does not."""
    net = zoo.build(name)
    X, _ = zoo.data(net, 3)
    if isinstance(X, dict):
        other = {key: X[key].view(np.memmap) for key in reversed(X)}
        with pytest.raises(ValueError, match="spare"):
            net.predict(X | {"spare": 0})
    else:
        other = X.view(np.memmap)
    np.testing.assert_equal(net.predict(X), net.predict(other))
