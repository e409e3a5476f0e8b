"""Export to ONNX. `graph` builds a model, to which the other modules add nodes."""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from brisknet._base._types import PathLike
from brisknet._data._sequences import is_free
from brisknet._engine._state import State
from brisknet._engine._tokens import vocabularies
from brisknet._io._onnx import general, images  # noqa: F401 (they register their rules)
from brisknet._io._onnx.activations import activate
from brisknet._io._onnx.graph import Graph, Value
from brisknet._io._onnx.layers import convert
from brisknet._io._onnx.sequences import slide_over_free_length
from brisknet.layers import Embedding
from brisknet.layers._images import Convolution, Pooling

__all__ = ["Graph", "Value", "begin", "export", "predict"]


def begin(state: State) -> list[Value]:
    """Start a graph, and return its inputs, which have the network's names, shapes and type.

    Tokens are int64.
    """
    graph = Graph("float64" if state.config.precision == "float64" else "float32")
    types = {words.input: np.int64 for words in vocabularies(state.config.architecture())}
    ports = enumerate(state.config.graph.inputs)
    return [graph.input(port.name, port.given_shape, types.get(i)) for i, port in ports]


def _read_tokens(given: Value, count: int) -> tuple[Value, Value]:
    """Return tokens that are safe to look up, and as floats, with NaN for those that were not."""
    safe = given.apply("Clip", np.int64(0), np.int64(count - 1))
    return safe, given.apply("Equal", safe).apply("Where", safe.as_float(), np.nan)


def predict(state: State, inputs: Sequence[Value]) -> list[Value]:
    """Add what `Network.predict` computes from the inputs, and return the outputs."""
    architecture, weights = state.config.architecture(), state.snapshot.weights
    inputs, tokens = list(inputs), {}
    for words in sorted(vocabularies(architecture), key=lambda words: words.tokens):
        if (i := words.input) not in tokens:  # the smallest vocabulary decides
            tokens[i], inputs[i] = _read_tokens(inputs[i], words.tokens)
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
        x = [(tokens if isinstance(layer, Embedding) else values)[source] for source in sources]
        if isinstance(layer, (Convolution, Pooling)) and is_free(x[0].shape):
            z = slide_over_free_length(layer, x[0], *arrays)
        else:
            z = convert(layer, *x, *arrays)
        values.append(activate(layer, z.with_shape(architecture.shapes[len(values)])))
    outputs = [values[output.value].channels_last() for output in architecture.outputs]
    return [x + alarm.with_axes(len(x.shape)) for x in outputs]


def export(state: State, path: PathLike) -> None:
    inputs = begin(state)
    for (name, _), value in zip(state.config.graph.outputs, predict(state, inputs), strict=True):
        value.graph.output(name, value)
    inputs[0].graph.write(path)
