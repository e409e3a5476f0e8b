"""Rewrites a model of an opset before 7, which ONNX Runtime does not run, in that opset."""

from typing import Any

import numpy as np

from brisknet._io._import.onnx_file import onnx

OLDEST_OPSET = 7  # the first with NumPy's broadcasting
_OBSOLETE = {"broadcast", "consumed_inputs", "is_test", "output_sequence"}
_BROADCASTING = {"Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor"}


def _aligned_at(axis: int, node: Any) -> list[Any]:
    """The second operand's axes began at `axis`. With all axes reversed, NumPy's rule does that."""
    make, (a, b), (z,) = onnx.helper.make_node, node.input, node.output
    longer = (
        make("Unsqueeze", [b], [f"{z}/longer"], axes=list(range(axis)))
        if axis
        else make("Identity", [b], [f"{z}/longer"])
    )
    return [
        longer,
        make("Transpose", [a], [f"{z}/a"]),
        make("Transpose", [f"{z}/longer"], [f"{z}/b"]),
        make(node.op_type, [f"{z}/a", f"{z}/b"], [f"{z}/z"], node.name),
        make("Transpose", [f"{z}/z"], [z]),
    ]


def _upgraded(node: Any) -> list[Any]:
    given = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    kept = {name: value for name, value in given.items() if name not in _OBSOLETE}
    kind, inputs, outputs, before = node.op_type, list(node.input), node.output, []
    axis = kept.pop("axis", None) if kind in _BROADCASTING else 1 if kind == "PRelu" else None
    if axis is not None and 0 <= axis < 8 and (kind == "PRelu" or given.get("broadcast")):
        return _aligned_at(axis, node)
    if kind == "Reshape" and "shape" in kept:
        inputs.append(f"{outputs[0]}/shape")
        shape = onnx.numpy_helper.from_array(np.array(kept.pop("shape"), np.int64))
        before.append(onnx.helper.make_node("Constant", [], inputs[-1:], value=shape))
    elif kind == "Concat":
        kept.setdefault("axis", 1)
    elif kind == "Pad" and "paddings" in kept:
        kept["pads"] = kept.pop("paddings")
    elif kind == "Cast" and isinstance(kept["to"], bytes):
        kept["to"] = onnx.TensorProto.DataType.Value(kept["to"].decode())
    elif kind == "Upsample" and "width_scale" in kept:
        kept["scales"] = [1.0, 1.0, kept.pop("height_scale"), kept.pop("width_scale")]
        kept["mode"] = kept.get("mode", b"nearest").replace(b"bilinear", b"linear")
    elif kept.get("auto_pad", b"NOTSET") not in (b"NOTSET", b""):
        kept.pop("pads", None)
    return [
        *before,
        onnx.helper.make_node(kind, inputs, outputs, node.name, None, node.domain, **kept),
    ]


def upgrade(model: Any) -> None:
    nodes = [new for node in model.graph.node for new in _upgraded(node)]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    for opset in model.opset_import:
        if opset.domain in ("", "ai.onnx"):
            opset.version = OLDEST_OPSET
