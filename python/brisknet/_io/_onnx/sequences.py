"""The ONNX operators of sequence layers, and of windows that slide over a free length."""

import functools
import math
import operator
from dataclasses import replace

import numpy as np

from brisknet import layers
from brisknet._base._types import Array
from brisknet._io._onnx import activations
from brisknet._io._onnx.graph import Value
from brisknet._io._onnx.layers import _plus, _signature, convert
from brisknet.layers._images import Convolution, Pooling
from brisknet.layers._sequences import Recurrent

# Where each of ONNX's gates stands among ours, which are PyTorch's.
_GATES = {"rnn": [0], "gru": [1, 0, 2], "lstm": [0, 3, 1, 2]}
_END = np.iinfo(np.int64).max


def _steps(x: Value) -> Value:
    """Return the length as a scalar, which may be known only when the graph runs."""
    return x.apply("Shape").apply("Gather", np.int64(1))


def _step_numbers(x: Value) -> Value:
    return replace(x, name=x.graph.node("Range", np.int64(0), _steps(x), np.int64(1)))


def _split(x: Value, width: int, count: int) -> list[Value]:
    return [x.apply("Slice", [i * width], [(i + 1) * width], [-1]) for i in range(count)]


@convert.register
def _embedding(layer: layers.Embedding, tokens: Value, W: Array) -> Value:
    return tokens.look_up(W.astype(tokens.graph.dtype))


@convert.register
def _position_embedding(layer: layers.PositionEmbedding, x: Value, W: Array) -> Value:
    x = x.channels_last()
    return x + _step_numbers(x).look_up(W.astype(x.graph.dtype))


@convert.register
def _attention(layer: layers.SelfAttention, x: Value, *arrays: Array) -> Value:
    (W_in, *b_in), (W_out, *b_out) = arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :]
    x, channels = x.channels_last(), len(W_in)
    size = channels // layer.heads
    factors = np.repeat([1 / math.sqrt(size), 1, 1], channels)  # the queries take the scale
    projected = _plus(x.apply("MatMul", W_in * factors), tuple(b * factors for b in b_in))
    Q, K, V = (
        part.apply("Reshape", [0, 0, layer.heads, size]).apply("Transpose", perm=order)
        for part, order in zip(
            _split(projected, channels, 3), ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True
        )
    )
    scores = Q.apply("MatMul", K)
    if layer.causal:
        square = x.graph.node("Expand", -np.inf, scores.apply("Shape", start=2))
        scores += replace(x, name=square).apply("Trilu", np.int64(1))
    means = scores.apply("Softmax", axis=-1).apply("MatMul", V)
    joined = means.apply("Transpose", perm=[0, 2, 1, 3]).apply("Reshape", [0, 0, channels])
    return _plus(joined.apply("MatMul", W_out), tuple(b_out))


@convert.register
def _recurrent(layer: Recurrent, x: Value, *arrays: Array) -> Value:
    x, directions = x.channels_last(), [arrays[i : i + 4] for i in range(0, len(arrays), 4)]
    if x.is_float64:  # for which ONNX Runtime lacks the recurrent operators
        first, *others = (_scan(layer, x, own, bool(i)) for i, own in enumerate(directions))
        return first.apply("Concat", *others, axis=-1)

    gates = _GATES[layer.operation]
    columns = np.arange(len(gates) * layer.units).reshape(len(gates), -1)[gates].ravel()
    W, U, b, c = (
        np.stack([a[..., columns].T for a in own]) for own in zip(*directions, strict=True)
    )
    options: dict[str, object] = {"linear_before_reset": 1} if layer.operation == "gru" else {}
    if isinstance(layer, layers.RNN):
        options["activations"] = [layer.nonlinearity.title()] * len(directions)
    # These operators abort ONNX Runtime on a batch of no rows, so that gets a row for the while.
    rows = x.apply("Shape", end=1)
    x = x.apply("Pad", rows.apply("Equal", [0]).apply("Where", [0, 0, 0, 1, 0, 0], [0]))
    h = x.apply("Transpose", perm=[1, 0, 2]).apply(
        layer.operation.upper(),
        W,
        U,
        np.hstack([b, c]),
        result=0 if layer.return_sequences else 1,
        hidden_size=layer.units,
        direction="bidirectional" if layer.bidirectional else "forward",
        **options,
    )
    width = len(directions) * layer.units
    if layer.return_sequences:  # from (steps, directions, rows, units)
        h = h.apply("Transpose", perm=[2, 0, 1, 3]).apply("Reshape", [0, 0, width])
    else:
        h = h.apply("Transpose", perm=[1, 0, 2]).apply("Reshape", [0, width])
    return h.apply("Slice", [0], rows, [0])


def _scan(layer: Recurrent, x: Value, arrays: tuple[Array, ...], reverses: bool) -> Value:
    """Spell out one direction's cell, in a loop over the steps."""
    W, U, b, c = arrays
    sigmoid, tanh = (functools.partial(activations.apply, name) for name in ("sigmoid", "tanh"))

    def cell(p: Value, h: Value, *memory: Value) -> list[Value]:
        q = h.apply("MatMul", U) + c
        if isinstance(layer, layers.RNN):
            return [activations.apply(layer.nonlinearity, p + q)]
        if isinstance(layer, layers.GRU):
            r, z = map(sigmoid, _split(p + q, layer.units, 2))
            n = tanh(_split(p, layer.units, 3)[2] + r * _split(q, layer.units, 3)[2])
            return [n + z * (h - n)]
        i, f, g, o = _split(p + q, layer.units, 4)
        kept = sigmoid(f) * memory[0] + sigmoid(i) * tanh(g)
        return [sigmoid(o) * tanh(kept), kept]

    shape = x.apply("Shape", end=1).apply("Concat", [layer.units], axis=0)
    start = [replace(x, name=x.graph.node("Expand", 0.0, shape))] * (
        1 + (layer.operation == "lstm")
    )
    last, every = x.graph.scan(cell, x.apply("MatMul", W) + b, start, reverses)
    return every if layer.return_sequences else last


def slide_over_free_length(layer: Convolution | Pooling, x: Value, *arrays: Array) -> Value:
    """Return the Z of a convolution or a pool. Its padding may depend on the length."""
    settings, x = _signature(layer, x).attributes, x.channels_last()
    (size,), (stride,) = settings.get("size") or settings["kernel_size"], settings["stride"]
    (dilation,) = settings.get("dilation", [1])
    span = (size - 1) * dilation + 1
    takes_maximum = isinstance(layer, Pooling) and layer.takes_maximum
    if settings["padding"] == "same":
        # The last window starts 1 to `stride` steps before the end, and padding gives it the rest.
        missing = np.maximum(span - 1 - np.arange(stride), 0)
        choices = np.zeros((stride, 6), np.int64)
        choices[:, 1], choices[:, 4] = missing // 2, missing - missing // 2
        pads: object = (_steps(x) - np.int64(1)).apply("Mod", np.int64(stride)).look_up(choices)
    else:
        pads = [0, settings["padding"][0], 0, 0, settings["padding"][1], 0]
    x = x.apply("Pad", pads, -np.inf if takes_maximum else 0.0)

    if arrays and not x.is_float64:
        options = {"strides": [stride], "dilations": [dilation]}
        return x.channels_first().apply("Conv", arrays[0].T, *arrays[1:], **options)
    cells = [
        x.apply("Slice", [first], [first + 1 - span or _END], [1], [stride])
        for first in range(0, span, dilation)
    ]
    if arrays:
        products = (cell.apply("MatMul", W) for cell, W in zip(cells, arrays[0], strict=True))
        return _plus(functools.reduce(operator.add, products), arrays[1:])
    if takes_maximum:
        return cells[0].apply("Max", *cells[1:])
    return functools.reduce(operator.add, cells) / float(size)
