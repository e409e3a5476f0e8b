"""Reads an ONNX file that may be damaged, into a model that holds all of its data."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

try:
    import onnx
except ImportError as error:
    raise ImportError("from_onnx: it needs onnx: pip install 'brisknet[onnx]'.") from error

from brisknet._base._types import PathLike
from brisknet._io._files.networks import check_count

__all__ = ["damaged", "needed_nodes", "onnx", "read"]

LARGEST_MODEL = 2**31 - 1  # Protocol Buffers' limit, here for external data too
MOST_NODES = 100_000
_REMEDY = "Export it again, or copy it again in binary mode."


def damaged(reason: object) -> ValueError:
    return ValueError(
        f"the file is damaged, or is no ONNX model: {str(reason).rstrip('.')}. {_REMEDY}"
    )


def _tensors_of(model: Any) -> list[Any]:
    attributes = (attribute for node in model.graph.node for attribute in node.attribute)
    return [*model.graph.initializer, *(each.t for each in attributes if each.HasField("t"))]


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
            needed.update(filter(None, node.input))
            kept.append(node)
    return kept[::-1]


def _drop_unused(graph: Any) -> None:
    """Leave out what no output depends on, since it need not be supported."""
    kept = needed_nodes(graph.node, graph)
    needed = {name for node in kept for name in node.input} | {each.name for each in graph.output}
    if any(attribute.HasField("g") for node in kept for attribute in node.attribute):
        return  # a branch or a loop may read any value, and will be refused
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
    contents = file.read_bytes()
    try:
        model = onnx.load_model_from_string(contents)
    except Exception as error:  # Protocol Buffers' own, which onnx does not name
        raise damaged(error) from None
    if not (model.graph.output and model.opset_import):
        raise damaged("it declares no output or no operator set")
    check_count("operators", len(model.graph.node), MOST_NODES)
    _drop_unused(model.graph)
    # Nothing below reads these, and the check of the result must not either.
    model.graph.ClearField("sparse_initializer")
    model.graph.ClearField("value_info")
    model.ClearField("functions")
    tensors = _tensors_of(model)
    check_count("bytes of weights", sum(map(_declared_bytes, tensors)), LARGEST_MODEL)
    for tensor in tensors:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            _read_external(tensor, file.parent.resolve())
    return model
