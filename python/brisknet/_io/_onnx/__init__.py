"""Export to ONNX. `graph` builds a model, to which `layers` and `activations` add nodes."""

import functools
import operator
from collections.abc import Sequence

from brisknet._base._types import PathLike
from brisknet._engine._state import State
from brisknet._io._onnx.activations import activate
from brisknet._io._onnx.graph import Graph, Value
from brisknet._io._onnx.layers import convert

__all__ = ["Graph", "Value", "begin", "export", "predict"]


def begin(state: State) -> list[Value]:
    """Start a graph, and return its inputs, which have the network's names, shapes and type."""
    graph = Graph("float64" if state.config.precision == "float64" else "float32")
    return [graph.input(port.name, port.given_shape) for port in state.config.graph.inputs]


def predict(state: State, inputs: Sequence[Value]) -> list[Value]:
    """Add what `Network.predict` computes from the inputs, and return the outputs."""
    architecture, weights = state.config.architecture(), state.snapshot.weights
    # A graph cannot refuse a row as `predict` does, and a ReLU or a pooling may swallow a NaN.
    # This is 0 for a finite row, and NaN for any other.
    flat = [x.flatten() for x in inputs]
    alarms = [(x - x).apply("ReduceMean", axes=[1]) for x in flat]
    alarm = functools.reduce(operator.add, alarms).with_shape((1,))

    pairs = zip(inputs, architecture.shapes, strict=False)
    values = [x if x.shape == shape else x.reshape(shape) for x, shape in pairs]
    for index, sources, _ in architecture.operations:
        layer, arrays = (
            architecture.layers[index],
            [weights[i] for i in architecture.positions(index)],
        )
        z = convert(layer, *(values[source] for source in sources), *arrays)
        values.append(activate(layer, z.with_shape(architecture.shapes[len(values)])))
    outputs = [values[output.value].channels_last() for output in architecture.outputs]
    return [x + alarm.with_axes(len(x.shape)) for x in outputs]


def export(state: State, path: PathLike) -> None:
    inputs = begin(state)
    for (name, _), value in zip(state.config.graph.outputs, predict(state, inputs), strict=True):
        value.graph.output(name, value)
    inputs[0].graph.write(path)
