"""Writes small ONNX models, and compares their imports with ONNX Runtime."""

import numpy as np
import pytest

import brisknet as bk

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
helper = onnx.helper


def node(kind, inputs, outputs, **attributes):
    """Names are separated by spaces, and a dash is an input that is left out."""
    names = [name.strip("-") for name in inputs.split()]
    return helper.make_node(kind, names, outputs.split(), **attributes)


def write(path, nodes, inputs, outputs="y", opset=17, dtype=np.float32, **constants):
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(name, kind, shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info(name, kind, None) for name in outputs.split()],
        [onnx.numpy_helper.from_array(np.asarray(a), name) for name, a in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
    path.write_bytes(model.SerializeToString())
    return model


def assert_matches_runtime(path, channels_first=()):
    net, random = bk.from_onnx(path), np.random.default_rng(1)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)

    def ours(name, array):
        return np.moveaxis(array, 1, -1) if name in channels_first else array

    shapes = {x.name: [4 if n == "rows" else n for n in x.shape] for x in session.get_inputs()}
    X = {name: 2 * random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    found = net.predict({name: ours(name, array) for name, array in X.items()})
    for output, expected in zip(session.get_outputs(), session.run(None, X), strict=True):
        array = found[output.name] if isinstance(found, dict) else found
        expected = ours(output.name, expected)
        assert (array.shape, array.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(array, expected, 1e-4, 1e-5)
    return net
