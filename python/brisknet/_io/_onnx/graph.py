"""Builds an ONNX model from expressions such as `x.apply("Gemm", W, b) * 2`."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from brisknet._base._types import Array, Shape
from brisknet._base._version import VERSION
from brisknet._io import _atomic

try:
    from onnx import TensorProto, helper, numpy_helper
except ImportError as error:
    raise ImportError("export_onnx: it needs onnx: pip install 'brisknet[onnx]'.") from error

# The library's defaults are too new for ONNX Runtime.
OPSET, IR_VERSION = 17, 8
_OPSETS = {"": OPSET, "ai.onnx.ml": 2}
INT64 = TensorProto.INT64
_OWN = "brisknet/"  # sets the inner names apart from those that users give inputs and outputs
_LARGEST_MODEL = 2**31 - 2**24  # Protocol Buffers' 2 GiB, less room for the nodes


class Graph:
    """The nodes and constants of one model, which computes in `dtype`."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = np.dtype(dtype)
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._bytes = 0
        self._numbers = itertools.count()

    def input(self, name: str, shape: Shape, dtype: Any = None) -> "Value":
        """Declare an input; `dtype` is its type if that is not the graph's, as for tokens."""
        self._inputs.append(_declare(name, shape, self.dtype if dtype is None else dtype))
        return Value(self, name, shape)

    def output(self, name: str, value: "Value", dtype: Any = None) -> None:
        """Declare an output; `dtype` is its type if that is not the graph's, as for labels."""
        if any(name == declared.name for declared in self._inputs):
            raise ValueError(
                f"export_onnx: an input and an output are both named {name!r}, which ONNX does not "
                "allow. Give one of them another name."
            )
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        self._outputs.append(_declare(name, value.shape, self.dtype if dtype is None else dtype))

    def node(self, operator: str, *operands: Any, result: int = 0, **attributes: Any) -> str:
        """Add a node and return the name of one result. Those before it are left out.

        An operand is a `Value` or a constant. Constant floats take the graph's type.
        """
        inputs = []
        for operand in operands:
            if not isinstance(operand, Value):
                array = np.asarray(operand)
                is_float = array.dtype.kind == "f"
                operand = self.constant(array.astype(self.dtype, copy=False) if is_float else array)
            inputs.append(operand.name)
        name = f"{_OWN}{operator}_{next(self._numbers)}"
        outputs = [""] * result + [name]
        self._nodes.append(helper.make_node(operator, inputs, outputs, name, **attributes))
        return name

    def scan(
        self, cell: Callable[..., list["Value"]], x: "Value", state: list["Value"], reverses: bool
    ) -> tuple["Value", "Value"]:
        """Repeat state = cell(step, *state) for each step of x.

        Return the first part of the state as it ends, and as it is after every step.
        """
        x = x.apply("Transpose", perm=[1, 0, 2])
        name, first = f"{_OWN}Scan_{next(self._numbers)}", len(self._nodes)
        inputs = [replace(x, name=f"{name}_in_{i}") for i in range(len(state) + 1)]
        outputs = cell(inputs[-1], *inputs[:-1])
        outputs.append(outputs[0].apply("Identity"))
        element = helper.np_dtype_to_tensor_dtype(self.dtype)
        takes, gives = (
            [helper.make_tensor_value_info(value.name, element, [None, None]) for value in values]
            for values in (inputs, outputs)
        )
        body = helper.make_graph(self._nodes[first:], name, takes, gives)
        results = [f"{name}_out_{i}" for i in range(len(outputs))]
        self._nodes[first:] = [
            helper.make_node(
                "Scan",
                [value.name for value in (*state, x)],
                results,
                name,
                body=body,
                num_scan_inputs=1,
                scan_input_directions=[int(reverses)],
                scan_output_directions=[int(reverses)],
            )
        ]
        every = replace(x, name=results[-1]).apply("Transpose", perm=[1, 0, 2])
        return replace(x, name=results[0]), every

    def constant(self, array: Array) -> "Value":
        self._bytes += array.nbytes
        if self._bytes > _LARGEST_MODEL:
            raise ValueError("export_onnx: an ONNX file holds at most 2 GiB. Use save instead.")
        name = f"{_OWN}constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return Value(self, name, array.shape[1:])

    def write(self, path: Any) -> None:
        graph = helper.make_graph(
            self._nodes, "brisknet", self._inputs, self._outputs, self._constants
        )
        domains = sorted({"", *(node.domain for node in self._nodes)})
        model = helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid(own, _OPSETS[own]) for own in domains],
            ir_version=IR_VERSION,
            producer_name="brisknet",
            producer_version=VERSION,
        )
        _atomic.write("export_onnx", path, [model.SerializeToString()])


def element_type(dtype: Any) -> Any:
    dtype = np.dtype(dtype)
    return TensorProto.STRING if dtype.kind in "SU" else helper.np_dtype_to_tensor_dtype(dtype)


def _declare(name: str, shape: Shape, dtype: Any) -> Any:
    extents = ["rows", *(n or f"{name}_steps" for n in shape)]
    return helper.make_tensor_value_info(name, element_type(dtype), extents)


@dataclass(frozen=True)
class Value:
    """A batch of examples in a graph.

    ONNX convolves and pools channels-first. A value stays so until a layer needs otherwise.

    Attributes:
        shape: One example's shape, with the channels last wherever they are stored.
    """

    graph: Graph
    name: str
    shape: Shape
    is_channels_first: bool = False

    @property
    def is_float64(self) -> bool:
        """Whether the graph computes in float64, for which ONNX Runtime has fewer kernels."""
        return bool(self.graph.dtype == np.float64)

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> "Value":
        """Return operator(self, *operands). The shape is carried over; see `with_shape`."""
        return replace(self, name=self.graph.node(operator, self, *operands, **attributes))

    def with_shape(self, shape: Shape) -> "Value":
        """Note the shape that an operator has produced."""
        return replace(self, shape=shape)

    def as_float(self) -> "Value":
        return self.apply("Cast", to=helper.np_dtype_to_tensor_dtype(self.graph.dtype))

    def look_up(self, table: Array) -> "Value":
        """Return table[self], such as the labels of class indices. The table keeps its type."""
        entries = self.graph.constant(table.astype(object) if table.dtype.kind in "SU" else table)
        return replace(self, name=self.graph.node("Gather", entries, self))

    def channels_first(self) -> "Value":
        axes = len(self.shape)
        if self.is_channels_first or axes == 1:
            return self
        moved = self.apply("Transpose", perm=[0, axes, *range(1, axes)])
        return replace(moved, is_channels_first=True)

    def channels_last(self) -> "Value":
        axes = len(self.shape)
        if not self.is_channels_first or axes == 1:
            return replace(self, is_channels_first=False)
        moved = self.apply("Transpose", perm=[0, *range(2, axes + 1), 1])
        return replace(moved, is_channels_first=False)

    def reshape(self, shape: Shape) -> "Value":
        keep_rows = np.array([0, *(n or 0 for n in shape)], np.int64)  # and a free length
        return self.channels_last().apply("Reshape", keep_rows).with_shape(shape)

    def with_axes(self, count: int) -> "Value":
        """Put axes of 1 after the rows, as broadcasting one example against another would."""
        missing = count - len(self.shape)
        return self.reshape((1,) * missing + self.shape) if missing else self.channels_last()

    def flatten(self) -> "Value":
        if len(self.shape) == 1:
            return self.channels_last()
        if self.shape[0] is None:
            return self.channels_last().apply("Flatten").with_shape((None,))
        return self.reshape((math.prod(self.shape),))

    def __add__(self, other: Any) -> "Value":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.apply("Div", other)
