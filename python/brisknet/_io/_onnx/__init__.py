"""Export to ONNX. `graph` builds a model, to which `layers` and `activations` add nodes."""

from brisknet._engine._architecture import Architecture
from brisknet._engine._state import State
from brisknet._io._onnx.activations import activate
from brisknet._io._onnx.graph import Graph, Value
from brisknet._io._onnx.layers import convert

__all__ = ["Graph", "Value", "begin", "predict"]


def begin(state: State, name: str = "input") -> Value:
    """Start a graph, and return its input, which has the network's shape and type."""
    graph = Graph("float64" if state.config.precision == "float64" else "float32")
    return graph.input(name, state.config.input_shape)


def predict(state: State, x: Value) -> Value:
    """Add what `Network.predict` computes from `x`, and return that (rows, outputs)."""
    config, weights = state.config, state.arrays["weights"]
    architecture = Architecture(config.layers, config.input_shape, config.scale_targets)
    owned = list(zip(architecture.tensors, weights, strict=True))
    # A graph cannot refuse a row as `predict` does, and a ReLU or a pooling may swallow a NaN.
    # This is 0 for a finite row, and NaN for any other.
    flat = x.flatten()
    alarm = (flat - flat).apply("ReduceMean", axes=[1])
    if architecture.shapes[0] != x.shape:
        x = x.reshape(architecture.shapes[0])
    for index, layer in enumerate(config.layers):
        z = convert(layer, x, *(array for tensor, array in owned if tensor.layer == index))
        x = activate(layer, z.with_shape(architecture.shapes[index + 1]))
    x = x.flatten()
    if config.scale_targets:
        mean, deviation = weights[-2:]
        x = x * deviation + mean
    return x + alarm
