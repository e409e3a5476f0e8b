"""Reads an ONNX file that may be damaged, into a model that holds all of its data."""

import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

try:
    import onnx
except ImportError as error:
    raise ImportError("from_onnx: it needs onnx: pip install 'brisknet[onnx]'.") from error

from brisknet._base._types import PathLike
from brisknet._io._files.networks import check_count

__all__ = ["damaged", "needed_nodes", "onnx", "read", "reads"]

LARGEST_MODEL = 2**31 - 1  # Protocol Buffers' limit, here for external data too
MOST_NODES = 100_000
_MOST_FIELDS = 1_000_000
# By Protocol Buffers' wire types. Where it is 0 a number follows: the value, or its size.
_FIXED_BYTES = {0: 0, 1: 8, 2: 0, 5: 4}
_SIZED = 2
_REMEDY = "Export it again, or copy it again in binary mode."


def damaged(reason: object) -> ValueError:
    return ValueError(
        f"the file is damaged, or is no ONNX model: {str(reason).rstrip('.')}. {_REMEDY}"
    )


def _varint(stream: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := stream.read(1)):
            break
        value |= (byte[0] & 127) << shift
        if byte[0] < 128:
            return value
    raise damaged("a number in it does not end")


def _count_fields(stream: BinaryIO, file_size: int) -> None:
    """Refuse a file before it is parsed, since a field of two bytes then takes up to hundreds."""
    count, messages = 0, [(onnx.ModelProto.DESCRIPTOR.fields_by_number, file_size)]
    while messages and count <= _MOST_FIELDS:
        fields, end = messages[-1]
        if stream.tell() == end:
            messages.pop()
            continue
        count += 1
        number, wire_type = divmod(_varint(stream), 8)
        if number == 0 or wire_type not in _FIXED_BYTES:
            raise damaged("it holds something other than fields")
        value = 0 if _FIXED_BYTES[wire_type] else _varint(stream)
        size = value if wire_type == _SIZED else _FIXED_BYTES[wire_type]
        if stream.tell() + size > end:
            raise damaged("it ends too soon")
        if wire_type == _SIZED and number in fields and (kind := fields[number].message_type):
            messages.append((kind.fields_by_number, stream.tell() + size))
        else:
            stream.seek(size, os.SEEK_CUR)
    check_count("fields or more", count, _MOST_FIELDS)


def _parse(file: Path) -> Any:
    with file.open("rb") as stream:
        _count_fields(stream, file.stat().st_size)
    contents = file.read_bytes()
    try:
        return onnx.load_model_from_string(contents)
    except Exception as error:  # Protocol Buffers' own, which onnx does not name
        raise damaged(error) from None


def _subgraphs(node: Any) -> list[Any]:
    return [each.g for each in node.attribute if each.HasField("g")]


def _graphs_in(graph: Any) -> Iterator[Any]:
    yield graph
    for node in graph.node:
        for inner in _subgraphs(node):
            yield from _graphs_in(inner)


def reads(node: Any) -> list[str]:
    """Return a node's inputs, and all that its branches may read."""
    graphs = [graph for inner in _subgraphs(node) for graph in _graphs_in(inner)]
    names = [name for graph in graphs for each in graph.node for name in each.input]
    return [*node.input, *names, *(each.name for graph in graphs for each in graph.output)]


def _tensors_of(graph: Any) -> list[Any]:
    attributes = (attribute for node in graph.node for attribute in node.attribute)
    return [*graph.initializer, *(each.t for each in attributes if each.HasField("t"))]


def _declared_bytes(tensor: Any) -> int:
    if (
        tensor.data_type not in onnx.helper.get_all_tensor_dtypes()
        or min(tensor.dims, default=0) < 0
    ):
        raise damaged(f"the tensor {tensor.name!r} has no valid type and shape")
    return int(
        math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    )


def _read_external(tensor: Any, folder: Path) -> None:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, offset = entries.get("location", ""), entries.get("offset", "0")
    file = Path(os.path.realpath(folder / location))
    if not file.is_relative_to(folder):
        raise ValueError(
            f"the data of {tensor.name!r} is at {location!r}, outside the model's folder. External "
            "data is read only from beside the file, and not through links that lead elsewhere."
        )
    if not file.is_file():
        raise ValueError(f"its external data {location!r} is missing. Put that file beside it.")
    size = _declared_bytes(tensor)
    if not offset.isdecimal() or int(offset) + size > file.stat().st_size:
        raise damaged(f"{location!r} is too short for the tensor {tensor.name!r}")
    with file.open("rb") as stream:
        stream.seek(int(offset))
        tensor.raw_data = stream.read(size)
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")


def needed_nodes(nodes: Sequence[Any], graph: Any) -> list[Any]:
    """Return the nodes that a graph's outputs depend on."""
    needed, kept = {output.name for output in graph.output}, []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(filter(None, reads(node)))
            kept.append(node)
    return kept[::-1]


def _drop_unused(graph: Any) -> None:
    """Leave out what no output depends on, since it need not be supported."""
    kept = needed_nodes(graph.node, graph)
    needed = {name for node in kept for name in reads(node)} | {each.name for each in graph.output}
    for name, items in [
        ("node", kept),
        ("initializer", [each for each in graph.initializer if each.name in needed]),
        ("input", [each for each in graph.input if each.name in needed]),
    ]:
        if len(items) < len(getattr(graph, name)):
            graph.ClearField(name)
            getattr(graph, name).extend(items)


def read(path: PathLike) -> Any:
    """Return the model in a file, with its external data and without its unused parts."""
    file = Path(path)
    if file.exists() and not file.is_file():
        raise ValueError("it is no regular file. Pass the path of a .onnx file.")
    check_count("bytes in the file", file.stat().st_size, LARGEST_MODEL)
    model = _parse(file)
    if not (model.graph.output and model.opset_import):
        raise damaged("it declares no output or no operator set")
    check_count("operators", sum(len(each.node) for each in _graphs_in(model.graph)), MOST_NODES)
    _drop_unused(model.graph)
    # Nothing below reads these, and the check of the result must not either.
    for name in ("functions", "training_info"):
        model.ClearField(name)
    tensors = []
    for graph in _graphs_in(model.graph):
        graph.ClearField("sparse_initializer")
        graph.ClearField("value_info")
        tensors += _tensors_of(graph)
    check_count("bytes of weights", sum(map(_declared_bytes, tensors)), LARGEST_MODEL)
    for tensor in tensors:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            _read_external(tensor, file.parent.resolve())
    return model
