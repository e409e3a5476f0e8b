"""ONNX Runtime computes from an exported model what `predict` does."""

import contextlib

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import brisknet as bk
import zoo
from brisknet._base import _native
from support import assert_same_outputs, by_name, rows_of

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

both_precisions = pytest.mark.parametrize("precision", ["float32", "float64"])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("onnx") / "model.onnx"


def run(path, X):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    inputs = session.get_inputs()
    types = {"tensor(double)": np.float64, "tensor(float)": np.float32, "tensor(int64)": np.int64}
    given = by_name(X, inputs[0].name)
    names = [output.name for output in session.get_outputs()]
    outputs = session.run(None, {i.name: given[i.name].astype(types[i.type]) for i in inputs})
    return dict(zip(names, outputs, strict=True))


def assert_agrees(net, X, path):
    tolerance = 1e-11 if net.precision == "float64" else 1e-5
    net.export_onnx(path)
    assert_same_outputs(run(path, X), by_name(net.predict(X)), tolerance)


@both_precisions
@pytest.mark.parametrize("name", zoo.NETWORKS)
def test_every_layer(name, precision, path):
    net, X, _ = zoo.trained(name, precision=precision)
    assert_agrees(net, X, path)
    assert_agrees(net, rows_of(X, slice(1)), path)
    nothing = slice(0)
    assert_same_outputs(run(path, rows_of(X, nothing)), rows_of(by_name(net.predict(X)), nothing))


@both_precisions
@pytest.mark.parametrize("activation", [*_native.core.activations, bk.LeakyReLU(1.5)], ids=str)
def test_every_activation(activation, precision, path):
    far = [-1e4, -200, -50, 30, 50, 80] if activation == "exp" else [-1e4, -200, -50, 50, 200, 1e4]
    X = np.concatenate([np.linspace(-12, 12, 201), far]).reshape(-1, 3)
    for layers, shape in [
        ([bk.Activation(activation)], (3,)),
        ([bk.Dense(3, activation, weights=[np.eye(3), np.zeros(3)])], (3,)),
        ([bk.Conv1D(3, 1, activation=activation, weights=[np.eye(3)[None], np.zeros(3)])], (3, 3)),
    ]:
        net = bk.Network(layers, shape, "mse", precision=precision)
        assert_agrees(net, X.reshape(-1, *shape), path)


ACTIVATIONS = st.sampled_from([name for name in _native.core.activations if name != "exp"])
ANYWHERE = st.one_of(
    st.builds(bk.Activation, ACTIVATIONS),
    st.builds(bk.Blend, st.sampled_from(["gelu", "mish", "selu", "silu"])),
    st.builds(bk.BatchNorm, activation=ACTIVATIONS),
    st.sampled_from([bk.Standardize(), bk.Rescale(0.3), bk.Scale(), bk.LayerNorm(0.1)]),
)
ON_IMAGES = st.one_of(
    st.builds(bk.Conv2D, st.sampled_from([1, 16]), st.just(1), activation=ACTIVATIONS),
    st.sampled_from([bk.MaxPool2D(2, 1, "same"), bk.AvgPool2D(2, 1, "same")]),
)
ON_ROWS = st.one_of(
    st.builds(bk.Dense, st.sampled_from([1, 3]), ACTIVATIONS),
    st.sampled_from([bk.PiecewiseEmbedding(1, 1, 1), bk.PeriodicEmbedding(1, 2, 2)]),
)


@settings(max_examples=200)
@given(
    first=st.lists(ON_IMAGES | ANYWHERE, max_size=3),
    middle=st.sampled_from([bk.Flatten(), bk.GlobalAvgPool2D()]),
    last=st.lists(ON_ROWS | ANYWHERE, max_size=3),
    precision=st.sampled_from(["float32", "float64"]),
)
def test_any_neighbours_survive_the_runtimes_fusions(first, middle, last, precision, path):
    net = bk.Network([*first, middle, *last], (3, 3, 2), "mse", precision=precision)
    assert_agrees(net, zoo.data(net, 3)[0], path)


STEPS = [
    lambda a, b: a + b,
    lambda a, b: 0.5 - a * b,
    lambda a, b: a - b[..., -1:],
    lambda a, b: bk.concatenate([a, b]),
    lambda a, b: bk.Dense(2, "softmax", bias=False)(a),
    lambda a, b: bk.Conv2D(2, 2, padding="same", activation="softmax", bias=False)(a),
    lambda a, b: bk.MaxPool2D(2, 1, "same")(a),
    lambda a, b: bk.GlobalAvgPool2D()(a),
    lambda a, b: bk.Reshape(a.shape[::-1])(a),
    lambda a, b: bk.Residual([bk.BatchNorm()], activation="tanh")(a),
]


@settings(max_examples=100)
@given(data=st.data(), precision=st.sampled_from(["float32", "float64"]))
def test_any_graph(data, precision, path):
    """Values that ONNX holds channels-first meet those that it holds channels-last."""
    inputs = [bk.Input((2, 2, 2), "image"), bk.Input(2, "row")]
    values = [*inputs, bk.Conv2D(2, 1)(inputs[0]) * inputs[1]]
    for step in data.draw(st.lists(st.sampled_from(STEPS), max_size=8)):
        a, b = (data.draw(st.sampled_from(values[::-1])) for _ in range(2))
        with contextlib.suppress(ValueError):  # their shapes may not fit
            values.append(step(a, b))
    net = bk.Network.from_graph(inputs, values[2:], "mse", precision=precision)
    assert_agrees(net, zoo.data(net, 3)[0], path)


ON_STEPS = [
    *(cell(3, True, both) for cell in (bk.RNN, bk.GRU, bk.LSTM) for both in (False, True)),
    *(kind(3, 2, "same") for kind in (bk.MaxPool1D, bk.AvgPool1D)),
    *(kind(2, 1, 1) for kind in (bk.MaxPool1D, bk.AvgPool1D)),
    bk.Conv1D(2, 4, 3, "same", "tanh"),
    bk.Conv1D(2, 2, 3, "same", bias=False),
    bk.Conv1D(4, 3, padding="causal"),
    bk.Conv1D(2, 3, padding="causal", dilation=2),
    bk.Conv1D(2, 2, 2, "same", dilation=3),
    bk.SelfAttention(1),
    bk.Residual([bk.Dense(4), bk.SelfAttention(2, True, bias=False)], [bk.Dense(4)]),
    bk.PositionEmbedding(20),
]
ENDS = [bk.GlobalMaxPool1D(), bk.GlobalAvgPool1D(), bk.RNN(2), bk.GRU(2, False, True), bk.LSTM(2)]


@settings(max_examples=150)
@given(
    layers=st.lists(st.sampled_from(ON_STEPS) | ANYWHERE, min_size=1, max_size=3),
    end=st.lists(st.sampled_from(ENDS), max_size=1),
    steps=st.integers(1, 8),
    is_free=st.booleans(),
    precision=st.sampled_from(["float32", "float64"]),
)
def test_any_layers_on_any_length(layers, end, steps, is_free, precision, path):
    net = bk.Network([*layers, *end], (None if is_free else steps, 2), "mse", precision=precision)
    assert_agrees(net, np.random.default_rng(0).normal(size=(3, steps, 2)), path)


@both_precisions
def test_steps_meet_flat_values_and_scaled_targets(precision, path):
    words, user = bk.Input((None,), "words"), bk.Input(3, "user")
    steps = bk.Embedding(5, 3)(words) * user - bk.Embedding(9, 1)(words)
    net = bk.Network.from_graph([words, user], steps, scale_targets=True, precision=precision)
    X = {"words": np.arange(12).reshape(2, 6) % 5, "user": np.eye(2, 3)}
    net.fit(X, np.arange(36).reshape(2, 6, 3), epochs=1)
    assert_agrees(net, X, path)


def test_a_series_of_plain_numbers(path):
    assert_agrees(bk.Network([bk.GRU(2, True)], (None,)), np.eye(3, 5), path)


def test_float64_softplus_keeps_its_small_values(path):
    net = bk.Network([bk.Activation("softplus")], 3, precision="float64")
    net.export_onnx(path)
    X = np.array([[-20.0, -40, -300]])
    np.testing.assert_allclose(run(path, X)["output"], np.log1p(np.exp(X)), rtol=1e-12)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@given(
    kind=st.sampled_from([bk.Conv2D, bk.MaxPool2D, bk.AvgPool2D]),
    window=st.tuples(
        pairs(1, 4), pairs(1, 3), st.just("same") | st.tuples(pairs(0, 2), pairs(0, 2))
    ),
    extents=pairs(4, 8),
    channels=st.sampled_from([1, 3, 16]),
    precision=st.sampled_from(["float32", "float64"]),
)
def test_any_window(kind, window, extents, channels, precision, path):
    size, _, padding = window
    assume(kind is bk.Conv2D or padding == "same" or (np.max(padding, axis=1) < size).all())
    layer = kind(2, *window) if kind is bk.Conv2D else kind(*window)
    net = bk.Network([layer], (*extents, channels), precision=precision)
    assert_agrees(net, zoo.data(net, 2)[0] - 2, path)


def test_float64_stays_whole(path):
    layers = [bk.Standardize(), bk.Dense(4, "leaky_relu"), bk.Dense(4, "silu"), bk.Dense(2)]
    net = bk.Network(layers, 3, precision="float64", scale_targets=True)
    X, y = zoo.data(net)
    net.fit(X + 1e9, y, epochs=1)
    assert_agrees(net, X + 1e9, path)


@pytest.mark.parametrize(("precision", "mean"), [("float32", 30), ("float64", 1e3)])
def test_layer_norm_far_from_zero(precision, mean, path):
    net = bk.Network([bk.LayerNorm()], 16, precision=precision)
    assert_agrees(net, zoo.data(net)[0] + mean, path)


@both_precisions
@pytest.mark.parametrize("name", zoo.NETWORKS)
def test_a_row_that_predict_would_refuse_gives_nan(name, precision, path):
    net = zoo.build(name, precision=precision)
    X = zoo.data(net, 4)[0]
    expected = by_name(net.predict(X))
    *_, last = by_name(X).values()
    last.reshape(4, -1)[1:, 0] = (
        (np.nan, np.inf, -np.inf) if last.dtype.kind == "f" else (-1, 11, 2**40)
    )
    net.export_onnx(path)
    for key, outputs in run(path, X).items():
        np.testing.assert_allclose(outputs[0], expected[key][0], atol=1e-5, equal_nan=False)
        assert np.isnan(outputs[1:]).all()


def test_bfloat16_is_exported_as_float32(path, tmp_path):
    zoo.build("table", precision="bfloat16").export_onnx(path)
    zoo.build("table").export_onnx(tmp_path / "float32.onnx")
    assert path.read_bytes() == (tmp_path / "float32.onnx").read_bytes()


def test_the_versions_suit_older_runtimes_and_the_rows_are_free(path):
    zoo.build("grey image").export_onnx(path)
    model = onnx.load(path)
    assert (model.ir_version, [opset.version for opset in model.opset_import]) == (8, [17])
    ends = (*model.graph.input, *model.graph.output)
    shapes = {
        end.name: [axis.dim_param or axis.dim_value for axis in end.type.tensor_type.shape.dim]
        for end in ends
    }
    assert shapes == {"input": ["rows", 6, 5], "output": ["rows", 1]}


@pytest.mark.parametrize(
    "labels", [[7, -1, 3], [0.1, 0.2, 0.3], ["a", "ß", ""], [True, False, True]]
)
def test_a_graph_can_go_on_to_labels(labels, path):
    from brisknet._io import _onnx

    net, X, _ = zoo.trained("image")
    labels, state = np.array(labels), net.__getstate__()
    (x,) = _onnx.begin(state)
    index = _onnx.predict(state, [x])[0].apply("ArgMax", axis=1, keepdims=0).with_shape(())
    x.graph.output("label", index.look_up(labels), labels.dtype)
    x.graph.write(path)
    assert run(path, X)["label"].tolist() == labels[net.predict_classes(X)].tolist()
