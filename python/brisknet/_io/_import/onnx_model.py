"""Walks an ONNX graph, and translates each operator."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from brisknet._base import _checks
from brisknet._base._types import Array, PathLike, Shape
from brisknet._io._files.networks import MOST_VALUES
from brisknet._io._import import onnx_file, onnx_own, onnx_windows  # noqa: F401 (it registers rules)
from brisknet._io._import.onnx_file import damaged, onnx
from brisknet._io._import.onnx_rules import RULES, Operator
from brisknet._io._import.source import REFUSALS, Reading, UnsupportedError
from brisknet._io._import.tensors import LARGEST_TENSOR, Constant, Tensor, Traced, require_size
from brisknet.layers._graph import check_shape

try:
    import onnxruntime  # type: ignore[import-untyped]
except ImportError as error:
    raise ImportError(
        "from_onnx: it checks its result with onnxruntime: pip install 'brisknet[onnx]'."
    ) from error

_OLDEST_OPSET = 7  # the first with NumPy's broadcasting, and the oldest that ONNX Runtime runs
_RECURRENT = {"GRU", "LSTM", "RNN"}


def _array(tensor: Any) -> Array:
    try:
        return onnx.numpy_helper.to_array(tensor)
    except REFUSALS as error:
        raise damaged(f"the tensor {tensor.name!r} cannot be read ({error})") from None


def _attribute(attribute: Any) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return _array(value)
    if isinstance(value, list):
        return [item.decode() if isinstance(item, bytes) else item for item in value]
    return value.decode() if isinstance(value, bytes) else value


def _kind(node: Any) -> str:
    return str(node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}")


class OnnxModel:
    """An ONNX file as a `Source`."""

    keeps_name = True

    def __init__(self, path: PathLike, input_shape: Any) -> None:
        self._model = model = onnx_file.read(path)
        versions = [each.version for each in model.opset_import if each.domain in ("", "ai.onnx")]
        self._opset = max(versions, default=_OLDEST_OPSET)
        if self._opset < _OLDEST_OPSET:
            raise ValueError(
                f"it has opset {self._opset}, and the oldest that is supported is {_OLDEST_OPSET}. "
                "Export it again, or use onnx.version_converter."
            )
        is_ours = model.producer_name == "brisknet"
        self._nodes = onnx_own.without_guards(model.graph) if is_ours else model.graph.node
        self._rules: dict[str, Any] = RULES | (
            {"CategoryEmbedding": onnx_own.category_embedding} if is_ours else {}
        )
        self._weights = {each.name: Constant(_array(each)) for each in model.graph.initializer}
        inputs = {each.name: each for each in model.graph.input if each.name not in self._weights}
        if not inputs:
            raise damaged("no output depends on an input")
        if not isinstance(input_shape, Mapping):
            if input_shape is not None and len(inputs) > 1:
                raise ValueError(
                    f"input_shape must be a dict by the inputs' names: {list(inputs)}."
                )
            input_shape = dict.fromkeys(inputs, input_shape)
        shapes = _checks.by_name("input_shape", input_shape, list(inputs), required=False)
        self.channels_first = None if is_ours else model.producer_name == "pytorch"
        self.readings = {
            name: self._readings(name, declared.type.tensor_type, shape)
            for (name, declared), shape in zip(inputs.items(), shapes, strict=True)
        }
        firsts = [readings[0] for readings in self.readings.values()]
        if any(reading.order == "channels first" for reading in firsts):
            self.channels_first = True
        arrays: list[Any] = [*firsts, *(weights.array for weights in self._weights.values())]
        is_double = {each.dtype.name for each in arrays} & {"float32", "float64"} == {"float64"}
        self.precision = "float64" if is_double else "float32"

    def _readings(self, name: str, declared: Any, given: Any) -> list[Reading]:
        if declared.elem_type not in onnx.helper.get_all_tensor_dtypes():
            raise ValueError(f"the input {name!r} is no tensor, and only tensors are supported.")
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
        if dtype.kind not in "iu" and dtype not in (np.float32, np.float64):
            raise ValueError(f"the input {name!r} has the type {dtype}. Export it in float32.")
        dims: Shape = tuple(max(each.dim_value, 0) or None for each in declared.shape.dim)
        if not 2 <= len(dims) <= 4:
            raise ValueError(
                f"the input {name!r} has the shape {dims}, but needs an axis of rows and one to "
                "three more. Export the model with a batch as its input."
            )
        by_order = {"same": dims}
        if len(dims) > 2 and self.channels_first is not None:
            moved = {"channels first": (dims[0], *dims[2:], dims[1])}
            looks_so = self.channels_first or (dims[1] or 5) <= 4 < (dims[-1] or 5)
            by_order = moved | by_order if looks_so and len(dims) == 4 else by_order | moved
        if len(dims) < 4 and _RECURRENT.intersection(map(_kind, self._nodes)):
            by_order["steps first"] = (dims[1], dims[0], *dims[2:])
        readings = []
        for order, (rows, *extents) in by_order.items():
            shape = tuple(extents) if given is None else check_shape("input_shape", given)
            fits = len(shape) == len(extents) and all(
                extent in (None, chosen) for extent, chosen in zip(extents, shape, strict=True)
            )
            if fits and None not in shape[len(shape) < 3 :]:
                require_size([rows or 2, *(extent or 1 for extent in shape)])
                readings.append(Reading(shape, order, dtype, rows))
        if not readings:
            raise ValueError(
                f"the input {name!r} has the shape {dims}. Pass an input_shape that fits it, "
                "without the rows and with the channels last."
            )
        return readings

    def trace(self, inputs: dict[str, Traced], dtypes: Sequence[Any]) -> dict[str, Tensor]:
        graph = self._model.graph
        # None stands for a result of something that is listed in `problems`.
        values: dict[str, Any] = {**self._weights, **inputs}
        problems: dict[str, list[str]] = defaultdict(list)
        last_readers = {name: i for i, node in enumerate(self._nodes) for name in node.input}
        last_readers |= {output.name: -1 for output in graph.output}
        # A few bytes can describe any amount of work, so count all that the operators make, and
        # every use of a constant, since a layer copies it.
        room = {Traced: MOST_VALUES, Constant: 2 * LARGEST_TENSOR}
        room[Constant] += 8 * sum(each.array.size for each in self._weights.values())
        for index, node in enumerate(self._nodes):
            if missing := [name for name in node.input if name and name not in values]:
                raise damaged(f"{missing[0]!r} is read before it is computed")
            results: Sequence[Any] = []
            try:
                results = self._apply(node, values)
            except REFUSALS as error:
                problems[f"{_kind(node)}: {error}"].append(f"node {node.name or index!r}")
            values |= dict.fromkeys(node.output) | dict(zip(node.output, results, strict=False))
            used = [values[name] for name in node.input if isinstance(values.get(name), Constant)]
            for x in (*used, *results):
                if not callable(x):
                    room[type(x)] -= x.array.size * (-8 if node.op_type == "Constant" else 1)
            if min(room.values()) < 0:
                raise ValueError("its tensors are too large, all together, to be translated.")
            for name in node.input:
                if last_readers[name] == index:
                    values.pop(name, None)
        outputs = {}
        for output in graph.output:
            if output.name not in values:
                raise damaged(f"nothing computes the output {output.name!r}")
            try:
                value = values[output.name]
                outputs[output.name] = value() if callable(value) else value
            except REFUSALS as error:
                problems[str(error)].append(f"the output {output.name!r}")
        if problems:
            raise UnsupportedError(problems)
        return outputs

    def _apply(self, node: Any, values: Mapping[str, Any]) -> Sequence[Any]:
        if _kind(node) not in self._rules:
            is_control = node.op_type in ("If", "Loop", "Scan")
            raise ValueError("control flow" if is_control else "no such operator")
        if any(name and values[name] is None for name in node.input):
            return []
        operands = [values[name] if name else None for name in node.input]
        attributes = {each.name: _attribute(each) for each in node.attribute}
        operator = Operator(attributes, self._opset, len(node.output))
        result = self._rules[node.op_type](operator, *(x() if callable(x) else x for x in operands))
        results = result if isinstance(result, (list, tuple)) else [result]
        if any(node.output[len(results) :]):
            raise ValueError(f"only its first {len(results)} output(s) are supported")
        return results

    @functools.cached_property
    def _session(self) -> Any:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        return onnxruntime.InferenceSession(
            self._model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )

    def run(self, inputs: dict[str, Array]) -> list[Array]:
        try:
            return list(self._session.run(None, inputs))
        except Exception as error:  # its errors have no narrower base in common
            raise ValueError(
                f"ONNX Runtime cannot run the model, so the translation cannot be checked: {error}"
            ) from None
