"""Undoes the guards that `export_onnx` puts around look-ups. The layers have their own."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from brisknet import layers
from brisknet._io._import.axes import traced
from brisknet._io._import.onnx_file import needed_nodes, onnx
from brisknet._io._import.tensors import Lines, Tensor, call, fixed, pick, reshape


def category_embedding(_: Any, codes: Tensor, table: Tensor, last_codes: Tensor) -> Tensor:
    levels, W = [int(code) + 1 for code in fixed(last_codes)], fixed(table)[:-1]
    codes = traced(codes)
    lines, source = Lines(codes, [1]), codes.node
    layer = layers.CategoryEmbedding(levels, W.shape[1], weights=[W])
    vectors = lines.restore(call(layer, pick(source, np.ravel(lines.places(codes)))))
    while source.inputs:
        source = source.inputs[0]
    source.tokens = max(levels)
    return reshape(vectors, (*codes.shape, -1))


def _plain(node: Any, makers: Mapping[str, Any], tokens: set[str]) -> Any:
    def maker(reader: Any, index: int, kind: str) -> Any:
        found = reader and reader.input[index:] and makers.get(reader.input[index])
        return found if found and found.op_type == kind else None

    if node.op_type == "Clip" and tokens.intersection(node.input[:1]):
        return onnx.helper.make_node("Identity", node.input[:1], node.output)
    if node.op_type == "Where" and maker(maker(node, 0, "Equal"), 1, "Clip"):
        return onnx.helper.make_node("Identity", node.input[1:2], node.output)
    comparison = maker(maker(node, 1, "Where"), 0, "Equal")
    if node.op_type == "Gather" and (nearest := maker(comparison, 1, "Min")):
        operands = [comparison.input[0], node.input[0], *nearest.input[1:]]
        return onnx.helper.make_node("CategoryEmbedding", operands, node.output)
    return node


def without_guards(graph: Any) -> list[Any]:
    makers = {name: node for node in graph.node for name in node.output}
    tokens = {x.name for x in graph.input if x.type.tensor_type.elem_type == onnx.TensorProto.INT64}
    return needed_nodes([_plain(node, makers, tokens) for node in graph.node], graph)
