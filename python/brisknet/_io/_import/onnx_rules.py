"""What each ONNX operator computes. A rule gets the `Operator`, then its inputs or None."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from brisknet._io._import import arithmetic, axes, functions, selection, weighted
from brisknet._io._import.arithmetic import add, divide, fold, multiply, unary
from brisknet._io._import.onnx_file import onnx
from brisknet._io._import.registry import Registry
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
        return self.attributes.get(name, default) if given is None else numbers(given, name)

    def require(self, **supported: Any) -> None:
        for name, value in supported.items():
            if (found := self.get(name, value)) != value:
                raise ValueError(f"{name}={found!r} is not supported, only {value!r}")


RULES = Registry()
rule = RULES.register


def numbers(x: Tensor, role: str) -> list[Any]:
    return list(fixed(x, role).ravel().tolist())


def _plain(function: Callable[..., Tensor], *leading: Any) -> Callable[..., Tensor]:
    """Make a rule of a function that needs no attribute."""
    return lambda op, *operands: function(*leading, *operands)


def _chained(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda op, *operands: functools.reduce(function, operands)


# Constants and the arithmetic of shapes

RULES.update(
    Mod=lambda op, a, b: fold(np.fmod if op.get("fmod") else np.mod, a, b),
    Shape=lambda op, x: Constant(np.array(x.shape[op.get("start") : op.get("end")], np.int64)),
    Size=lambda op, x: as_tensor(x.array.size),
    NonZero=lambda op, x: Constant(np.array(np.nonzero(fixed(x, "operand")), np.int64)),
    CastLike=lambda op, x, like: selection.cast(
        x, np.float64 if isinstance(like, Traced) else like.array.dtype
    ),
    Cast=lambda op, x: selection.cast(x, onnx.helper.tensor_dtype_to_np_dtype(op.attributes["to"])),
)


@rule("Constant")
def _constant(op: Operator) -> Tensor:
    (value,) = op.attributes.values()
    if np.asarray(value).dtype.kind not in "biuf":
        raise ValueError("only numbers are supported")
    return as_tensor(value)


@rule("ConstantOfShape")
def _constant_of_shape(op: Operator, shape: Tensor) -> Tensor:
    value = op.get("value", np.zeros(1, np.float32)).reshape(())
    return move(Constant(value), np.broadcast_to, numbers(shape, "shape"))


@rule("Range")
def _range(op: Operator, *bounds: Tensor) -> Tensor:
    start, limit, step = (fixed(bound, "bounds").item() for bound in bounds)
    require_size([math.ceil((limit - start) / step)])
    return Constant(np.arange(start, limit, step))


@rule("Trilu")
def _triangle(op: Operator, x: Tensor, k: Tensor | None = None) -> Tensor:
    triangle = np.triu if op.get("upper", 1) else np.tril
    return Constant(triangle(fixed(x, "matrix"), *op.get("k", [0], k)))


# Element by element

RULES |= {name.title(): _plain(function) for name, function in functions.PLAIN.items()}
RULES.update(
    Add=_plain(add),
    Sub=_plain(arithmetic.subtract),
    Mul=_plain(multiply),
    Pow=_plain(arithmetic.power),
    And=_plain(selection.logical_and),
    Or=_plain(selection.logical_or),
    Xor=_plain(selection.not_equal),
    Not=_plain(selection.logical_not),
    Equal=_plain(selection.equal),
    Greater=_plain(selection.greater),
    GreaterOrEqual=_plain(selection.greater_equal),
    Less=_plain(selection.less),
    LessOrEqual=_plain(selection.less_equal),
    IsNaN=_plain(selection.is_nan),
    Where=_plain(selection.where),
    PRelu=_plain(arithmetic.prelu),
    MatMul=_plain(weighted.matmul),
    Softplus=_plain(unary, "softplus"),
    HardSwish=RULES.pop("Hardswish"),
    Einsum=lambda op, *operands: weighted.einsum(op.attributes["equation"], operands),
    Sum=_chained(add),
    Max=_chained(selection.maximum),
    Min=_chained(selection.minimum),
    Mean=lambda op, *operands: divide(functools.reduce(add, operands), len(operands)),
    Elu=lambda op, x: functions.elu(x, op.get("alpha", 1)),
    Celu=lambda op, x: functions.celu(x, op.get("alpha", 1)),
    ThresholdedRelu=lambda op, x: selection.where(selection.greater(x, op.get("alpha", 1)), x, 0),
    Affine=lambda op, x: arithmetic.rescale(x, op.get("alpha", 1), op.get("beta", 0)),
    Gelu=lambda op, x: functions.gelu(x, op.get("approximate", "none")),
    LeakyRelu=lambda op, x: arithmetic.leaky_relu(x, op.get("alpha", 0.01)),
    Swish=lambda op, x: multiply(x, unary("sigmoid", multiply(x, op.get("alpha", 1)))),
    HardSigmoid=lambda op, x: functions.hard_sigmoid(x, op.get("alpha", 0.2), op.get("beta", 0.5)),
    Clip=lambda op, x, low=None, high=None: selection.clip(
        x, low or op.get("min"), high or op.get("max")
    ),
)


@rule("Div")
def _divide(op: Operator, a: Tensor, b: Tensor) -> Tensor:
    quotient = divide(a, b)
    if isinstance(quotient, Constant) and a.array.dtype.kind in "iu":
        return Constant(quotient.array.astype(a.array.dtype))
    return quotient


@rule("IsInf")
def _is_infinite(op: Operator, x: Tensor) -> Tensor:
    above = selection.greater(multiply(x, op.get("detect_positive", 1)), arithmetic.HUGE)
    below = selection.less(multiply(x, op.get("detect_negative", 1)), -arithmetic.HUGE)
    return selection.logical_or(above, below)


@rule("ImageScaler")
def _image_scaler(op: Operator, x: Tensor) -> Tensor:
    bias = np.reshape(op.get("bias", [0.0]), (-1, 1, 1))
    return add(multiply(x, op.get("scale", 1)), Constant(bias, learns=False))


@rule("Selu")
def _selu(op: Operator, x: Tensor) -> Tensor:
    usual = 1.6732632, 1.050701
    alpha, gamma = map(op.get, ("alpha", "gamma"), usual)
    is_usual = np.allclose((alpha, gamma), usual, 1e-6)
    return unary("selu", x) if is_usual else multiply(functions.elu(x, alpha), gamma)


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


def _position(kind: str, op: Operator, x: Tensor) -> Tensor:
    settings = op.get("axis", 0), op.get("keepdims", 1), op.get("select_last_index", 0)
    return axes.position_of(kind, x, *settings)


@rule("ReduceLogSumExp")
def _log_sum_exp(op: Operator, x: Tensor, given: Tensor | None = None) -> Tensor:
    op.require(noop_with_empty_axes=0)
    return axes.log_sum_exp(x, op.get("axes", (), given), bool(op.get("keepdims", 1)))


@rule("LpNormalization")
def _normalize(op: Operator, x: Tensor) -> Tensor:
    kind, terms = ("sum", unary("abs", x)) if op.get("p", 2) == 1 else ("norm", x)
    return divide(x, selection.clip(axes.reduce(kind, terms, [op.get("axis", -1)], True), 1e-30))


@rule("ReduceProd")
def _product(op: Operator, x: Tensor, given: Tensor | None = None) -> Tensor:
    chosen = tuple(op.get("axes", (), given)) or None
    return as_tensor(np.prod(fixed(x, "factors"), chosen, keepdims=bool(op.get("keepdims", 1))))


RULES |= {
    f"Reduce{kind.title()}": functools.partial(_reduce, kind)
    for kind in ("max", "mean", "min", "sum")
}
RULES.update(
    ArgMax=functools.partial(_position, "max"),
    ArgMin=functools.partial(_position, "min"),
    ReduceL1=lambda op, x, *given: _reduce("sum", op, unary("abs", x), *given),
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
    op.require(training_mode=0)
    if not op.get("spatial", 1) and arrays[0].shape[1:]:  # statistics for each element
        flat = [reshape(each, [-1]) for each in arrays]
        spatial = op._replace(attributes=op.attributes | {"spatial": 1})
        return reshape(_batch_norm(spatial, reshape(x, (x.shape[0], -1)), *flat), x.shape)
    momentum = min(max(1 - op.get("momentum", 0.9), 0), 1)  # ONNX's is the old value's share
    return weighted.batch_norm(x, *arrays, momentum=momentum, epsilon=op.get("epsilon", 1e-5))


@rule("LayerNormalization")
def _layer_norm(op: Operator, x: Tensor, gain: Tensor, bias: Tensor | None = None) -> Tensor:
    return weighted.layer_norm(x, op.get("axis", -1), gain, bias, op.get("epsilon", 1e-5))


@rule("RMSNormalization")
def _rms_norm(op: Operator, x: Tensor, gain: Tensor) -> Tensor:
    return weighted.rms_norm(x, op.get("axis", -1), gain, op.get("epsilon", 1e-5))


@rule("LRN")
def _local_response_norm(op: Operator, x: Tensor) -> Tensor:
    size = op.attributes["size"]
    settings = op.get("alpha", 1e-4), op.get("beta", 0.75), op.get("bias", 1)
    return weighted.local_response_norm(x, (size - 1) // 2, size, *settings)


@rule("GroupNormalization")
def _group_norm(op: Operator, x: Tensor, *arrays: Tensor) -> Tensor:
    # Before opset 21, the gain and the bias had a value for each group.
    gain, bias = (move(each, np.repeat, x.shape[1] // each.array.size) for each in arrays)
    return weighted.group_norm(x, op.attributes["num_groups"], gain, bias, op.get("epsilon", 1e-5))


@rule("InstanceNormalization")
def _instance_norm(op: Operator, x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    return weighted.group_norm(x, x.shape[1], gain, bias, op.get("epsilon", 1e-5))
