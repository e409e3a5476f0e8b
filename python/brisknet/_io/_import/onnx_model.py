"""An ONNX file as a source: the ways in which it may take its inputs, and how to run it."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from brisknet._base import _checks
from brisknet._base._types import Array, PathLike, Shape
from brisknet._io._import import onnx_file, onnx_old, onnx_own
from brisknet._io._import.onnx_file import damaged, onnx
from brisknet._io._import.onnx_rules import RULES
from brisknet._io._import.onnx_walk import Walk, array_of, kind_of
from brisknet._io._import.source import REFUSALS, Reading, UnsupportedError
from brisknet._io._import.tensors import Constant, Tensor, Traced, require_size
from brisknet.layers._graph import check_shape

try:
    import onnxruntime  # type: ignore[import-untyped]
except ImportError as error:
    raise ImportError(
        "from_onnx: it checks its result with onnxruntime: pip install 'brisknet[onnx]'."
    ) from error

_RECURRENT = {"GRU", "LSTM", "RNN"}


class OnnxModel:
    """An ONNX file as a `Source`."""

    keeps_name = True

    def __init__(self, path: PathLike, input_shape: Any) -> None:
        self._model = model = onnx_file.read(path)
        versions = [each.version for each in model.opset_import if each.domain in ("", "ai.onnx")]
        self._opset = max([*versions, onnx_old.OLDEST_OPSET])
        if max(versions, default=self._opset) < self._opset:
            try:
                onnx_old.upgrade(model)
            except REFUSALS as error:
                raise damaged(error) from None
        is_ours = model.producer_name == "brisknet"
        self._nodes = onnx_own.without_guards(model.graph) if is_ours else model.graph.node
        self._rules: dict[str, Any] = RULES | (
            {"CategoryEmbedding": onnx_own.category_embedding} if is_ours else {}
        )
        self._weights = {each.name: Constant(array_of(each)) for each in model.graph.initializer}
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
        if not 1 <= len(dims) <= 4:
            raise ValueError(
                f"the input {name!r} has the shape {dims}, but needs one to four axes. Export the "
                "model with a batch as its input."
            )
        by_order = {"same": dims} if len(dims) > 1 else {"one value": (*dims, 1)}
        if len(dims) == 1 and dims[0] not in (None, 1):
            by_order = {"no rows": (1, *dims)} | by_order
        if len(dims) > 2 and self.channels_first is not None:
            moved = {"channels first": (dims[0], *dims[2:], dims[1])}
            looks_so = self.channels_first or (dims[1] or 5) <= 4 < (dims[-1] or 5)
            by_order = moved | by_order if looks_so and len(dims) == 4 else by_order | moved
        if len(dims) in (2, 3) and _RECURRENT.intersection(map(kind_of, self._nodes)):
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
        walk = Walk(self._rules, self._opset, sum(x.array.size for x in self._weights.values()))
        names, outputs = [output.name for output in self._model.graph.output], {}
        results = walk.run(self._nodes, {**self._weights, **inputs}, names)
        for name, value in zip(names, results, strict=True):
            try:
                outputs[name] = value() if callable(value) else value
            except REFUSALS as error:
                walk.problems[str(error)].append(f"the output {name!r}")
        if walk.problems:
            raise UnsupportedError(walk.problems)
        return outputs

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
