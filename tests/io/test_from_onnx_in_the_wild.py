"""Files as they are published: old opsets, robots' policies and each exporter's habits."""

import numpy as np
import pytest

import brisknet as bk
from onnx_models import assert_matches_runtime, helper, node, write

RANDOM = np.random.default_rng(0)
FLOAT, INT64 = 1, 7


def weights(*shape):
    return RANDOM.uniform(-0.5, 0.5, shape).astype(np.float32)


def kinds(net):
    return [type(layer).__name__ for layer in net.layers]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def test_opset_1_means_what_opset_7_does(path, tmp_path):
    """There are as many channels as columns, so a bias on the wrong axis would fit too."""
    window = {"kernel_shape": [2, 2], "auto_pad": "SAME_UPPER"}
    old = [
        node("Div", "x scale", "a", broadcast=1),
        node("Conv", "a K", "b", pads=[0] * 4, **window),
        node("Add", "b v", "c", broadcast=1, axis=1, consumed_inputs=[0, 0]),
        node("PRelu", "c v", "d"),
        node("BatchNormalization", "d v v v variance", "e", is_test=1),
        node("Concat", "e c", "f"),
        node("Pad", "f", "g", paddings=[0, 0, 1, 0, 0, 0, 0, 0]),
        node("Upsample", "g", "h", height_scale=2.0, width_scale=1.0),
        node("Reshape", "h", "i", shape=[1, 144]),
        node("Dropout", "i", "j", is_test=1),
        node("Gemm", "j W v", "y", broadcast=1),
    ]
    new = [
        node("Div", "x scale", "a"),
        node("Conv", "a K", "b", **window),
        node("Add", "b column", "c"),
        node("PRelu", "c column", "d"),
        node("BatchNormalization", "d v v v variance", "e"),
        node("Concat", "e c", "f", axis=1),
        node("Pad", "f", "g", pads=[0, 0, 1, 0, 0, 0, 0, 0]),
        node("Upsample", "g", "h", scales=[1.0, 1.0, 2.0, 1.0]),
        node("Flatten", "h", "i"),
        node("Gemm", "i W v", "y"),
    ]
    v = weights(3)
    arrays = {"K": weights(3, 1, 2, 2), "W": weights(144, 3), "v": v, "column": v[:, None, None]}
    arrays |= {"variance": v + 1, "scale": np.float32(2)}
    write(path, old, {"x": (1, 1, 3, 3)}, opset=1, **arrays)
    write(tmp_path / "new.onnx", new, {"x": (1, 1, 3, 3)}, opset=7, **arrays)
    twin, X = assert_matches_runtime(tmp_path / "new.onnx", {"x"}), weights(4, 3, 3, 1)
    np.testing.assert_allclose(bk.from_onnx(path).predict(X), twin.predict(X), atol=1e-6)


def test_a_detector_from_core_ml(path):
    nodes = [
        node("ImageScaler", "x", "a", scale=0.5, bias=[0.1, 0.2, 0.3]),
        node("SpaceToDepth", "a", "b", blocksize=2),
        node("Conv", "b K", "c"),
        node("BatchNormalization", "c v v v variance", "d", spatial=0),
        node("MaxPool", "d", "y", kernel_shape=[2, 2], auto_pad="SAME_UPPER"),
    ]
    v = weights(2, 2, 3)
    write(
        path, nodes, {"x": ("rows", 3, 4, 6)}, opset=8, K=weights(2, 12, 1, 1), v=v, variance=v + 1
    )
    assert_matches_runtime(path, {"x", "y"})


def test_a_policy_for_one_observation_without_rows(path):
    W, X = weights(5, 3), weights(4, 5)
    write(path, [node("MatMul", "x W", "y")], {"x": (5,)}, W=W)
    np.testing.assert_allclose(bk.from_onnx(path).predict(X), X @ W, atol=1e-6)


def test_an_input_of_one_value_for_each_row(path):
    write(path, [node("Neg", "x", "y")], {"x": ("rows",)})
    assert bk.from_onnx(path).predict([[1.0], [2.0]]).tolist() == [[-1], [-2]]


def test_limits_for_each_channel_hold_for_any_value(path):
    nodes = [node("Max", "x low", "a"), node("Min", "a high", "y")]
    low, high = np.float32([-0.3, -np.inf, 0.1]), np.float32([0.7, 0.2, np.inf])
    write(path, nodes, {"x": (1, 3)}, low=low, high=high)
    X = np.float32([[1e9, 1e9, 1e9], [-1e9, -1e9, -1e9], [1e-9, 1e-9, 0.5]])
    np.testing.assert_array_equal(bk.from_onnx(path).predict(X), X.clip(low, high))


@pytest.mark.parametrize("last", [0, 1])
def test_the_best_action_among_equals(last, path):
    write(
        path,
        [
            node("ArgMax", "x", "a", axis=1, select_last_index=last),
            node("Cast", "a", "y", to=FLOAT),
        ],
        {"x": (1, 4)},
    )
    found = bk.from_onnx(path).predict([[0, 2, 2, 1], [-3, -3, -3, -3]])
    assert found.ravel().tolist() == ([2, 3] if last else [1, 0])


def test_a_motion_that_is_looked_up_by_a_clamped_time(path):
    nodes = [
        node("Cast", "t", "a", to=INT64),
        node("Squeeze", "a one", "b"),
        node("Min", "b last", "c"),
        node("Gather", "poses c", "y"),
    ]
    poses = weights(200, 2, 3)
    write(path, nodes, {"t": (1, 1)}, poses=poses, one=[1], last=199)
    net = bk.from_onnx(path)
    np.testing.assert_array_equal(net.predict([[199], [3]]), poses[[199, 3]])
    with pytest.raises(ValueError, match="200"):
        net.predict([[200]])
    write(path, nodes, {"t": (1, 1)}, poses=poses, one=[1], last=198)
    with pytest.raises(ValueError, match="look up a whole input"):
        bk.from_onnx(path)


def test_keras_wraps_negative_tokens_and_pads_before_it_adds_an_axis(path):
    nodes = [
        node("Cast", "x", "tokens", to=INT64),
        node("Less", "tokens zero", "is_negative"),
        node("Add", "tokens count", "wrapped"),
        node("Where", "is_negative wrapped tokens", "chosen"),
        node("Gather", "table chosen", "a"),
        node("Pad", "a pads", "b"),
        node("Unsqueeze", "b one", "c"),
        node("Transpose", "c", "d", perm=[0, 3, 1, 2]),
        node("Conv", "d K", "e"),
        node("Flatten", "e", "y"),
    ]
    constants = {"zero": 0, "count": 9, "one": [1], "pads": [0, 2, 0, 0, 0, 0]}
    write(path, nodes, {"x": ("rows", 5)}, table=weights(9, 4), K=weights(1, 4, 1, 3), **constants)
    assert kinds(bk.from_onnx(path)) == ["Embedding", "Reshape", "Conv2D", "Flatten"]


def test_a_spelled_out_hard_swish_is_one_activation(path):
    nodes = [
        node("MatMul", "x W", "a"),
        node("Add", "a three", "b"),
        node("Clip", "b zero six", "c"),
        node("Div", "c six", "d"),
        node("Mul", "a d", "y"),
    ]
    three, zero, six = np.float32([3, 0, 6])
    write(path, nodes, {"x": ("rows", 4)}, W=9 * weights(4, 5), three=three, zero=zero, six=six)
    assert [layer.activation for layer in assert_matches_runtime(path).layers] == ["hard_swish"]


@pytest.mark.parametrize("width", [2, 3])
def test_a_branch_on_a_shape_is_followed(width, path):
    def branch(kind):
        result = helper.make_tensor_value_info(kind, FLOAT, None)
        return helper.make_graph([node(kind, "a", kind)], kind, [], [result])

    choice = node("If", "c", "y", then_branch=branch("Neg"), else_branch=branch("Exp"))
    nodes = [node("Tanh", "x", "a"), node("Shape", "a", "b", start=1), node("Equal", "b two", "c")]
    write(path, [*nodes, choice], {"x": ("rows", width)}, two=[2])
    assert_matches_runtime(path)
    nodes[1:] = [node("ReduceSum", "a", "b"), node("Cast", "b", "c", to=9)]
    write(path, [*nodes, choice], {"x": (1, width)})
    with pytest.raises(ValueError, match="If: control flow"):
        bk.from_onnx(path)


def test_the_operators_of_new_opsets(path):
    pytest.importorskip("onnxruntime", "1.23", "older releases lack opset 23")
    nodes = [
        node("RMSNormalization", "x gain", "a"),
        node("Attention", "a a x", "b", q_num_heads=2, kv_num_heads=2, is_causal=1),
        node("GroupNormalization", "b each each", "c", num_groups=2),
        node("Resize", "c - twice", "d", axes=[2]),
        node("GatherElements", "d chosen", "y", axis=2),
    ]
    arrays = {"gain": weights(6), "each": weights(4), "twice": np.float32([2])}
    write(
        path,
        nodes,
        {"x": (1, 4, 6)},
        opset=23,
        chosen=RANDOM.integers(12, size=(1, 4, 3)),
        **arrays,
    )
    assert_matches_runtime(path)
