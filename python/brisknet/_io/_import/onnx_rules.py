"""What each ONNX operator computes. A rule gets the `Operator`, then its inputs or None."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from brisknet._base._types import Array
from brisknet._io._import import arithmetic, axes, sequences, weighted
from brisknet._io._import.arithmetic import add, divide, fold, multiply, unary
from brisknet._io._import.onnx_file import onnx
from brisknet._io._import.tensors import (
    Constant,
    Tensor,
    Traced,
    as_tensor,
    fixed,
    move,
    require_size,
    reshape,
)
from brisknet._io._import.weighted import swapped


class Operator(NamedTuple):
    attributes: dict[str, Any]
    opset: int
    output_count: int

    def get(self, name: str, default: Any = None, given: Tensor | None = None) -> Any:
        """Return an attribute, or the input that stands for it in later opsets."""
        return self.attributes.get(name, default) if given is None else _numbers(given, name)

    def require(self, **supported: Any) -> None:
        for name, value in supported.items():
            if (found := self.get(name, value)) != value:
                raise ValueError(f"{name}={found!r} is not supported, only {value!r}")


Rule = TypeVar("Rule", bound=Callable[..., Any])
RULES: dict[str, Callable[..., Any]] = {}


def rule(names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register


def _numbers(x: Tensor, role: str) -> list[Any]:
    return list(fixed(x, role).ravel().tolist())


def _plain(function: Callable[..., Tensor], *leading: Any) -> Callable[..., Tensor]:
    """Make a rule of a function that needs no attribute."""
    return lambda op, *operands: function(*leading, *operands)


def _chained(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda op, *operands: functools.reduce(function, operands)


# Constants and the arithmetic of shapes

_ON_CONSTANTS = {
    "And": np.logical_and,
    "Ceil": np.ceil,
    "Equal": np.equal,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Not": np.logical_not,
    "Or": np.logical_or,
}
RULES |= {name: _plain(fold, function) for name, function in _ON_CONSTANTS.items()}
RULES.update(
    Mod=lambda op, a, b: fold(np.fmod if op.get("fmod") else np.mod, a, b),
    Shape=lambda op, x: Constant(np.array(x.shape[op.get("start") : op.get("end")], np.int64)),
    Size=lambda op, x: as_tensor(x.array.size),
    CastLike=lambda op, x, like: _cast(
        x, np.float64 if isinstance(like, Traced) else like.array.dtype
    ),
    Cast=lambda op, x: _cast(x, onnx.helper.tensor_dtype_to_np_dtype(op.attributes["to"])),
)


def _cast(x: Tensor, dtype: Any) -> Tensor:
    if isinstance(x, Constant):
        return Constant(x.array.astype(dtype), x.learns, x.origin)
    if np.dtype(dtype).kind != "f" and x.node.inputs:  # tokens come straight from an input
        raise ValueError(f"a computed value cannot be cast to {np.dtype(dtype)}")
    return x


@rule("Constant")
def _constant(op: Operator) -> Tensor:
    (value,) = op.attributes.values()
    if np.asarray(value).dtype.kind not in "biuf":
        raise ValueError("only numbers are supported")
    return as_tensor(value)


@rule("ConstantOfShape")
def _constant_of_shape(op: Operator, shape: Tensor) -> Tensor:
    value = op.get("value", np.zeros(1, np.float32)).reshape(())
    return move(Constant(value), np.broadcast_to, _numbers(shape, "shape"))


@rule("Range")
def _range(op: Operator, *bounds: Tensor) -> Tensor:
    start, limit, step = (fixed(bound, "bounds").item() for bound in bounds)
    require_size([math.ceil((limit - start) / step)])
    return Constant(np.arange(start, limit, step))


@rule("Trilu")
def _triangle(op: Operator, x: Tensor, k: Tensor | None = None) -> Tensor:
    triangle = np.triu if op.get("upper", 1) else np.tril
    return Constant(triangle(fixed(x, "matrix"), *op.get("k", [0], k)))


# Moves

RULES.update(
    Identity=lambda op, x: x,
    Flatten=lambda op, x: reshape(x, (math.prod(x.shape[: op.get("axis", 1)]), -1)),
    Unsqueeze=lambda op, x, given=None: move(x, np.expand_dims, op.get("axes", None, given)),
    Concat=lambda op, *parts: axes.concatenate(parts, op.attributes["axis"]),
)


@rule("Dropout")
def _dropout(op: Operator, x: Tensor, rate: Any = None, training: Any = None) -> Any:
    if training is not None and fixed(training, "mode").any():
        raise ValueError("it is in training mode. Export the model in evaluation mode")
    return x, Constant(np.broadcast_to(True, x.shape))


@rule("Transpose")
def _transpose(op: Operator, x: Tensor) -> Tensor:
    order = op.get("perm", list(range(len(x.shape)))[::-1])
    if isinstance(x, Traced) and x.unpadded:  # TensorFlow pads, and then moves the channels
        inner, widths = x.unpadded
        unpadded = Traced(inner.node, inner.array.transpose(order)), widths[order]
        return Traced(x.node, x.array.transpose(order), unpadded)
    return move(x, np.transpose, order)


@rule("Reshape")
def _reshape(op: Operator, x: Tensor, shape: Tensor) -> Tensor:
    extents = enumerate(_numbers(shape, "shape"))
    return reshape(x, [n if n or op.get("allowzero") else x.shape[i] for i, n in extents])


@rule("Squeeze")
def _squeeze(op: Operator, x: Tensor, given: Tensor | None = None) -> Tensor:
    return move(x, np.squeeze, tuple(op.get("axes", (), given)) or None)


@rule("Expand")
def _expand(op: Operator, x: Tensor, shape: Tensor) -> Tensor:
    return move(x, np.broadcast_to, np.broadcast_shapes(x.shape, _numbers(shape, "shape")))


@rule("Tile")
def _tile(op: Operator, x: Tensor, repeats: Tensor) -> Tensor:
    counts = _numbers(repeats, "repeats")
    require_size([*x.shape, *counts])
    return move(x, np.tile, counts)


@rule("Slice")
def _slice(op: Operator, x: Tensor, *given: Tensor | None) -> Tensor:
    names = "starts", "ends", "axes", "steps"
    starts, ends, chosen, steps = map(op.get, names, [None] * 4, [*given, *[None] * 4])
    key = [slice(None)] * len(x.shape)
    for i, axis in enumerate(chosen or range(len(starts))):
        key[axis] = slice(starts[i], ends[i], steps[i] if steps else 1)
    return move(x, lambda array: array[tuple(key)])


@rule("Split")
def _split(op: Operator, x: Tensor, given: Tensor | None = None) -> list[Tensor]:
    axis, count = op.get("axis", 0), op.output_count
    sizes = op.get("split", [-(-x.shape[axis] // count)] * count, given)
    parts = np.split(x.array, np.cumsum(sizes[: count - 1], dtype=int), axis)
    return [move(x, lambda _, part: part, part) for part in parts]


@rule("Gather")
def _gather(op: Operator, x: Tensor, indices: Tensor) -> Tensor:
    axis = op.get("axis", 0)
    require_size([x.array.size // x.shape[axis], *indices.shape])
    if isinstance(indices, Traced):
        op.require(axis=0)
        return weighted.embedding(indices, x)
    return move(x, np.take, indices.array, axis)


@rule("DepthToSpace")
def _depth_to_space(op: Operator, x: Tensor) -> Tensor:
    size, (rows, _, height, width) = op.attributes["blocksize"], x.shape
    if op.get("mode") == "CRD":
        depth, order = (-1, size, size), (0, 1, 4, 2, 5, 3)
    else:
        depth, order = (size, size, -1), (0, 3, 4, 1, 5, 2)
    x = move(reshape(x, (rows, *depth, height, width)), np.transpose, order)
    return reshape(x, (rows, -1, height * size, width * size))


@rule("Pad")
def _pad(op: Operator, x: Tensor, pads: Any = None, value: Any = None, given: Any = None) -> Tensor:
    widths = np.zeros((len(x.shape), 2), int)
    widths[op.get("axes", slice(None), given)] = np.reshape(op.get("pads", None, pads), (2, -1)).T
    mode = op.get("mode", "constant")
    if mode not in ("constant", "edge", "reflect", "wrap"):
        raise ValueError(f"there is no mode {mode!r}")
    return axes.pad(x, widths, mode, np.ravel(op.get("value", 0.0, value)).item())


# Element by element

RULES |= {name.title(): _plain(function) for name, function in arithmetic.PLAIN.items()}
RULES.update(
    Add=_plain(add),
    Sub=_plain(arithmetic.subtract),
    Mul=_plain(multiply),
    Pow=_plain(arithmetic.power),
    Where=_plain(arithmetic.where),
    PRelu=_plain(arithmetic.prelu),
    MatMul=_plain(weighted.matmul),
    Softplus=_plain(unary, "softplus"),
    HardSwish=RULES.pop("Hardswish"),
    Einsum=lambda op, *operands: weighted.einsum(op.attributes["equation"], operands),
    Sum=_chained(add),
    Max=_chained(arithmetic.maximum),
    Min=_chained(arithmetic.minimum),
    Mean=lambda op, *operands: divide(functools.reduce(add, operands), len(operands)),
    Elu=lambda op, x: arithmetic.elu(x, op.get("alpha", 1)),
    Gelu=lambda op, x: arithmetic.gelu(x, op.get("approximate", "none")),
    LeakyRelu=lambda op, x: arithmetic.leaky_relu(x, op.get("alpha", 0.01)),
    Swish=lambda op, x: multiply(x, unary("sigmoid", multiply(x, op.get("alpha", 1)))),
    HardSigmoid=lambda op, x: arithmetic.hard_sigmoid(x, op.get("alpha", 0.2), op.get("beta", 0.5)),
    Clip=lambda op, x, low=None, high=None: arithmetic.clip(
        x, low or op.get("min"), high or op.get("max")
    ),
)


@rule("Div")
def _divide(op: Operator, a: Tensor, b: Tensor) -> Tensor:
    quotient = divide(a, b)
    if isinstance(quotient, Constant) and a.array.dtype.kind in "iu":
        return Constant(quotient.array.astype(a.array.dtype))
    return quotient


@rule("Selu")
def _selu(op: Operator, x: Tensor) -> Tensor:
    usual = 1.6732632, 1.050701
    alpha, gamma = map(op.get, ("alpha", "gamma"), usual)
    is_usual = np.allclose((alpha, gamma), usual, 1e-6)
    return unary("selu", x) if is_usual else multiply(arithmetic.elu(x, alpha), gamma)


# Along axes


def _softmax(logarithm: bool, op: Operator, x: Tensor) -> Tensor:
    if op.opset >= 13:
        return axes.softmax(x, op.get("axis", -1), logarithm)
    flat = reshape(x, (*x.shape[: op.get("axis", 1)], -1))  # it once spanned all later axes too
    return reshape(axes.softmax(flat, -1, logarithm), x.shape)


def _reduce(kind: str, op: Operator, x: Tensor, given: Tensor | None = None) -> Tensor:
    chosen = op.get("axes", (), given)
    if not chosen and op.get("noop_with_empty_axes"):
        return x
    return axes.reduce(kind, x, chosen, bool(op.get("keepdims", 1)))


@rule("ReduceProd")
def _product(op: Operator, x: Tensor, given: Tensor | None = None) -> Tensor:
    chosen = tuple(op.get("axes", (), given)) or None
    return as_tensor(np.prod(fixed(x, "factors"), chosen, keepdims=bool(op.get("keepdims", 1))))


RULES |= {
    f"Reduce{kind.title()}": functools.partial(_reduce, kind)
    for kind in ("max", "mean", "min", "sum")
}
RULES.update(
    ReduceL2=functools.partial(_reduce, "norm"),
    ReduceSumSquare=lambda op, x, *given: _reduce("sum", op, multiply(x, x), *given),
    Softmax=functools.partial(_softmax, False),
    LogSoftmax=functools.partial(_softmax, True),
)

# With weights


@rule("Gemm")
def _gemm(op: Operator, a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    a, b = swapped(a) if op.get("transA") else a, swapped(b) if op.get("transB") else b
    b = b if op.get("alpha", 1) == 1 else multiply(b, op.get("alpha"))
    bias = bias if bias is None or op.get("beta", 1) == 1 else multiply(bias, op.get("beta"))
    return weighted.dense(a, b, bias)


@rule("BatchNormalization")
def _batch_norm(op: Operator, x: Tensor, *arrays: Tensor) -> Tensor:
    op.require(training_mode=0, spatial=1)
    momentum = min(max(1 - op.get("momentum", 0.9), 0), 1)  # ONNX's is the old value's share
    return weighted.batch_norm(x, *arrays, momentum=momentum, epsilon=op.get("epsilon", 1e-5))


@rule("LayerNormalization")
def _layer_norm(op: Operator, x: Tensor, gain: Tensor, bias: Tensor | None = None) -> Tensor:
    return weighted.layer_norm(x, op.get("axis", -1), gain, bias, op.get("epsilon", 1e-5))


@rule("InstanceNormalization")
def _instance_norm(op: Operator, x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    return weighted.group_norm(x, x.shape[1], gain, bias, op.get("epsilon", 1e-5))


# Sequences

# Where each of brisknet's gates stands among ONNX's, and the activations that brisknet's cell has.
_CELLS = {
    "lstm": ([0, 2, 3, 1], ["sigmoid", "tanh", "tanh"]),
    "gru": ([1, 0, 2], ["sigmoid", "tanh"]),
    "tanh": ([0], ["tanh"]),
    "relu": ([0], ["relu"]),
}


def _recurrent(kind: str, op: Operator, x: Tensor, W: Tensor, U: Tensor, *optional: Any) -> Any:
    B, lengths, h, memory, peepholes = [*optional, *[None] * 5][:5]
    op.require(clip=None, input_forget=0, layout=0)
    activations = [name.lower() for name in op.get("activations", [])]
    kind = "relu" if kind == "tanh" and "relu" in activations else kind
    gates, usual = _CELLS[kind]
    if activations not in ([], usual, usual * 2):
        raise ValueError(f"the activations {activations} are not supported")
    if peepholes is not None and fixed(peepholes).any():
        raise ValueError("peepholes are not supported")
    if lengths is not None and (fixed(lengths, "lengths") != x.shape[0]).any():
        raise ValueError("its sequences must have all their steps")

    def ours(array: Array, direction: int, half: int | None = None) -> Array:
        own = array[direction] if half is None else np.split(array[direction], 2)[half]
        return np.concatenate([np.split(own, len(gates))[gate] for gate in gates]).T

    resets_first = kind == "gru" and not op.get("linear_before_reset")
    cells = []
    for direction in range(len(fixed(W))):
        b, c = (B and move(B, ours, direction, half) for half in (0, 1))
        matrices = move(W, ours, direction), move(U, ours, direction)
        cells.append(sequences.Cell(kind, *matrices, b, c, resets_first))
    order = slice(None, None, -1 if op.get("direction") == "reverse" else 1)
    steps, *finals = sequences.recurrent(move(x, lambda array: array[order]), cells, h, memory)
    return move(steps, lambda array: array[order].swapaxes(1, 2)), *finals


RULES |= {
    name: functools.partial(_recurrent, kind)
    for name, kind in [("LSTM", "lstm"), ("GRU", "gru"), ("RNN", "tanh")]
}
