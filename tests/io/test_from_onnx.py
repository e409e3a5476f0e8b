"""An imported ONNX model predicts as its source does, whoever exported it."""

import numpy as np
import pytest

import brisknet as bk
import zoo
from onnx_models import assert_matches_runtime, node, write
from support import assert_same_outputs, by_name

RANDOM = np.random.default_rng(0)


def weights(*shape):
    return RANDOM.uniform(-0.5, 0.5, shape).astype(np.float32)


def kinds(net):
    return [type(layer).__name__ for layer in net.layers]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("name", zoo.NETWORKS)
def test_our_own_exports_come_back(name, path):
    net, X, _ = zoo.trained(name)
    net.export_onnx(path)
    shapes = None
    if "any length" in name:  # attention, and windows over a free length, are spelled out
        X = X[0][None]
        shapes = X.shape[1:]
    found = bk.from_onnx(path, shapes).predict(X)
    assert_same_outputs(by_name(found), by_name(net.predict(X)), 1e-4)


def test_our_own_recurrent_export_keeps_its_free_length(path):
    stack = [bk.Embedding(9, 3), bk.GRU(4, True), bk.LSTM(2, bidirectional=True), bk.Dense(2)]
    net = bk.Network(stack, (None,))
    net.export_onnx(path)
    again, X = bk.from_onnx(path), [[1, 2, 8], [0], [5] * 40]
    assert again.layers == (*net.layers[:-1], again[-1])
    np.testing.assert_allclose(again.predict(X), net.predict(X), atol=1e-6)


def test_a_model_from_tensorflow_keeps_its_order_and_needs_no_transposition(path):
    nodes = [
        node("Transpose", "x", "a", perm=[0, 3, 1, 2]),
        node("Pad", "a pads", "b"),
        node("Conv", "b K", "c", strides=[2, 2]),
        node("Add", "c bias", "d"),
        node("Sigmoid", "d", "e"),
        node("Mul", "d e", "f"),
        node("Transpose", "f", "g", perm=[0, 2, 3, 1]),
        node("Reshape", "g flat", "h"),
        node("MatMul", "h W", "i"),
        node("Softmax", "i", "y"),
    ]
    constants = {"pads": [0, 0, 0, 0, 0, 0, 1, 1], "flat": [-1, 20], "bias": weights(5, 1, 1)}
    write(
        path, nodes, {"x": ("rows", 4, 4, 4)}, K=weights(5, 4, 3, 3), W=weights(20, 3), **constants
    )
    net = assert_matches_runtime(path)
    assert kinds(net) == ["Conv2D", "Flatten", "Dense"]
    assert [net[0].activation, net.loss] == ["silu", "cross_entropy"]


def test_a_model_for_one_row_takes_any_number_and_keeps_its_names(path):
    nodes = [
        node("Conv", "image K", "a", auto_pad="SAME_LOWER"),
        node("Reshape", "a flat", "b"),
        node("Gemm", "b W C", "scores", transB=1, alpha=0.5),
        node("Relu", "a", "maps"),
        node("Hardmax", "a", "unused"),
    ]
    constants = {"K": weights(2, 1, 2, 2), "W": weights(3, 24), "C": weights(3), "flat": [1, 24]}
    write(path, nodes, {"image": (1, 1, 3, 4)}, "scores maps", opset=8, **constants)
    net, X = bk.from_onnx(path), weights(5, 3, 4, 1)
    assert_matches_runtime(path, channels_first={"image", "maps"})
    together = net.predict({"image": X})
    assert list(together) == ["scores", "maps"]
    np.testing.assert_allclose(together["scores"][3:4], net.predict(X[3:4])["scores"], atol=1e-6)


def test_a_single_output_keeps_its_name_and_float64_its_precision(path):
    write(
        path,
        [node("MatMul", "x W", "torque")],
        {"x": (1, 3)},
        "torque",
        W=np.eye(3),
        dtype=np.float64,
    )
    net = bk.from_onnx(path)
    net.export_onnx(path)
    assert net.precision == "float64"
    assert list(net.loss_weights) == ["torque"]


def test_open_sizes_come_from_input_shape(path):
    write(path, [node("Conv", "x K", "y")], {"x": ("rows", 3, "h", "w")}, K=weights(2, 3, 1, 1))
    for shape in (None, (5, 6, 2)):
        with pytest.raises(ValueError, match="Pass an input_shape that fits"):
            bk.from_onnx(path, shape)
    assert bk.from_onnx(path, (5, 6, 3)).predict(weights(1, 5, 6, 3)).shape == (1, 5, 6, 2)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("kind", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
@pytest.mark.parametrize("has_state", [False, True])
def test_recurrent_operators(kind, gates, direction, has_state, path):
    count = 1 + (direction == "bidirectional")
    arrays = {
        "W": weights(count, 2 * gates, 3),
        "R": weights(count, 2 * gates, 2),
        "B": weights(count, 4 * gates),
    }
    outputs = "a b c" if kind == "LSTM" else "a b"
    nodes = [
        node("Transpose", "x", "steps", perm=[1, 0, 2]),
        node("Transpose", "h", "start", perm=[1, 0, 2]),
        node(
            kind,
            "steps W R B" + " - start" * has_state,
            outputs,
            hidden_size=2,
            direction=direction,
        ),
        node("Transpose", "a", "every", perm=[2, 0, 1, 3]),
        node("Transpose", outputs[-1], "final", perm=[1, 0, 2]),
    ]
    inputs = {"x": ("rows", 4, 3)} | ({"h": ("rows", count, 2)} if has_state else {})
    write(path, nodes if has_state else [nodes[0], *nodes[2:]], inputs, "every final", **arrays)
    assert_matches_runtime(path)


SCALES = np.float32([1, 1, 1.5, 2])
ON_IMAGES = {
    "linear resizing": node("Resize", "a - scales", "y", mode="linear"),
    "nearest resizing": node("Resize", "a - scales", "y"),
    "aligned corners": node(
        "Resize", "a - - sizes", "y", mode="linear", coordinate_transformation_mode="align_corners"
    ),
    "an average without padding": node(
        "AveragePool", "a", "y", kernel_shape=[3, 2], auto_pad="SAME_UPPER"
    ),
    "a maximum that rounds up": node(
        "MaxPool", "a", "y", kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1
    ),
    "a transposed convolution": node(
        "ConvTranspose", "a T", "y", strides=[2, 2], auto_pad="SAME_UPPER"
    ),
    "depth to space": node("DepthToSpace", "a", "y", blocksize=2),
    "a global maximum": node("GlobalMaxPool", "a", "y"),
    "an instance norm": node("InstanceNormalization", "a gain gain", "y"),
    "a least value": node("ReduceMin", "a", "y", axes=[2]),
    "a transposed convolution to a given shape": node(
        "ConvTranspose", "a T", "y", strides=[2, 2], output_shape=[10, 12]
    ),
    "a local response norm": node("LRN", "a", "y", size=3, alpha=0.9),
    "a Euclidean norm of 1": node("LpNormalization", "a", "y", axis=1),
    "a thresholded ReLU": node("ThresholdedRelu", "a", "y", alpha=0.3),
    "a CELU": node("Celu", "a", "y", alpha=0.3),
    "a logarithm of a sum": node("ReduceLogSumExp", "a", "y", axes=[2, 3]),
    "a sum of sizes": node("ReduceL1", "a", "y", axes=[2, 3]),
    "another SELU": node("Selu", "a", "y", alpha=1.0),
    "a negative slope": node("LeakyRelu", "a", "y", alpha=-0.5),
}


@pytest.mark.parametrize("name", ON_IMAGES)
def test_operators_on_images(name, path):
    constants = {"K": weights(8, 2, 1, 1), "T": weights(8, 2, 3, 3), "gain": weights(8)}
    nodes = [node("Conv", "x K", "a"), ON_IMAGES[name]]
    write(path, nodes, {"x": (1, 2, 5, 6)}, scales=SCALES, sizes=[1, 8, 7, 4], **constants)
    assert_matches_runtime(path, channels_first={"x", "y"})


def test_one_error_lists_all_that_is_unsupported(path):
    nodes = [
        node("MaxPool", "x", "a", kernel_shape=[2], dilations=[2]),
        node("CumSum", "a one", "b"),
        node("CumSum", "b one", "c"),
        node("Loop", "one - c", "d"),
        node("Relu", "d", "y", domain="com.example"),
    ]
    write(path, nodes, {"x": (1, 2, 9)}, one=1)
    parts = "MaxPool: dilation", "CumSum.*and 1 more", "Loop: control flow", "com.example.Relu"
    with pytest.raises(ValueError, match="(?s)model.onnx.*" + ".*".join(parts)):
        bk.from_onnx(path)


def test_a_translation_that_differs_is_not_returned(path):
    """Bytes wrap around, and the network's floats do not."""
    pytest.importorskip("onnxruntime", "1.23", "older releases cannot add bytes")
    write(
        path,
        [node("Add", "x x", "a"), node("Mul", "a x", "y")],
        {"x": (1, 40)},
        dtype=np.uint8,
        opset=14,
    )
    with pytest.raises(ValueError, match="'y' differs from the model's"):
        bk.from_onnx(path)
