"""What each of PyTorch's functions and methods computes, by its name.

A rule has PyTorch's own parameters, and gets a `Tensor` for each of PyTorch's tensors.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from brisknet._io._import import arithmetic, axes, functions, selection, weighted
from brisknet._io._import.arithmetic import add, divide, multiply, subtract, unary
from brisknet._io._import.registry import Registry
from brisknet._io._import.selection import clip, where
from brisknet._io._import.tensors import Constant, Tensor, Traced, as_tensor, fixed, move, reshape
from brisknet._io._import.weighted import dense, swapped

RULES = Registry()
rule = RULES.register


def require(name: str, found: Any, supported: Any) -> None:
    if found != supported:
        raise ValueError(f"{name}={found!r} is not supported, only {supported!r}")


def listed(value: Any, count: int = 1) -> list[Any]:
    """Read a setting that is given once, or once for each axis."""
    values = list(value) if isinstance(value, (tuple, list)) else [value]
    return values * count if len(values) == 1 else values


def _of_one(function: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda input, inplace=False: function(input)


RULES |= {name: _of_one(function) for name, function in functions.PLAIN.items()}
RULES.update(
    add=lambda input, other, alpha=1: add(input, _times(other, alpha)),
    sub=lambda input, other, alpha=1: subtract(input, _times(other, alpha)),
    rsub=lambda input, other: subtract(other, input),
    mul=lambda input, other: multiply(input, other),
    rdiv=lambda input, other: divide(other, input),
    pow=lambda input, exponent: arithmetic.power(input, exponent),
    rpow=lambda input, other: arithmetic.power(other, input),
    square=lambda input: multiply(input, input),
    rsqrt=lambda input: arithmetic.power(input, -0.5),
    maximum=selection.maximum,
    minimum=selection.minimum,
    where=where,
    masked_fill=lambda input, mask, value: where(mask, value, input),
    clamp=lambda input, min=None, max=None: clip(input, min, max),
    clamp_min=lambda input, min: clip(input, min),
    hardtanh=lambda input, min_val=-1, max_val=1, inplace=False: clip(input, min_val, max_val),
    relu6=_of_one(lambda x: clip(x, 0, 6)),
    hardsigmoid=_of_one(functions.hard_sigmoid),
    selu=_of_one(functools.partial(unary, "selu")),
    silu=_of_one(functools.partial(unary, "silu")),
    log_sigmoid=_of_one(lambda x: multiply(unary("softplus", multiply(x, -1)), -1)),
    elu=lambda input, alpha=1.0, inplace=False: functions.elu(input, alpha),
    gelu=lambda input, approximate="none": functions.gelu(input, approximate),
    celu=lambda input, alpha=1.0, inplace=False: functions.celu(input, alpha),
    threshold=lambda input, threshold, value, inplace=False: where(
        selection.greater(input, threshold), input, value
    ),
    clamp_max=lambda input, max: clip(input, None, max),
    log1p=lambda input: _log1p(input),
    expm1=lambda input: _expm1(input),
    trunc=_of_one(selection.truncate),
    isnan=_of_one(selection.is_nan),
    broadcast_tensors=lambda *tensors: _broadcast(tensors),
    copy=lambda input, other, non_blocking=False: move(other, np.broadcast_to, input.shape),
    fill=lambda input, value: move(as_tensor(value), np.broadcast_to, input.shape),
    zero=lambda input: Constant(np.zeros(input.shape)),
    linear=lambda input, weight, bias=None: dense(input, swapped(weight), bias),
    addmm=lambda input, mat1, mat2: dense(mat1, mat2, input),
    rmatmul=lambda input, other: weighted.matmul(other, input),
)
RULES |= dict.fromkeys(["matmul", "mm", "bmm"], weighted.matmul)
RULES |= {"clip": RULES["clamp"], "multiply": RULES["mul"], "subtract": RULES["sub"]}
RULES |= {
    name: function
    for names, function in [
        ("eq", selection.equal),
        ("ne not_equal", selection.not_equal),
        ("gt greater", selection.greater),
        ("ge greater_equal", selection.greater_equal),
        ("lt less", selection.less),
        ("le less_equal", selection.less_equal),
        ("and", selection.logical_and),
        ("or", selection.logical_or),
        ("invert", selection.logical_not),
        ("logical_and", lambda *pair: selection.logical_and(*map(_truth, pair))),
        ("logical_or", lambda *pair: selection.logical_or(*map(_truth, pair))),
        ("logical_not", lambda input: selection.logical_not(_truth(input))),
    ]
    for name in names.split()
}


def _truth(x: Tensor) -> Tensor:
    return selection.cast(x, bool)


def _broadcast(tensors: Sequence[Tensor]) -> list[Tensor]:
    shape = np.broadcast_shapes(*(x.shape for x in tensors))
    return [move(x, np.broadcast_to, shape) for x in tensors]


def _log1p(x: Tensor) -> Tensor:
    """The logarithm of the rounded 1 + x, and to first order what that rounding lost."""
    rounded = add(x, 1)
    return add(
        unary("log", rounded), divide(subtract(x, subtract(rounded, 1)), clip(rounded, 1e-30))
    )


def _expm1(x: Tensor) -> Tensor:
    """An ELU is exact near 0 from below, and expm1(x) = -expm1(-x) * exp(x)."""
    above = multiply(unary("elu", multiply(x, -1)), multiply(unary("exp", clip(x, 0)), -1))
    return where(selection.greater(x, 0), above, unary("elu", x))


@rule("nan_to_num")
def _nan_to_num(input: Tensor, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Tensor:
    for bound, value in [(1, posinf), (-1, neginf)]:
        if value is not None:
            input = where(selection.greater(multiply(input, bound), arithmetic.HUGE), value, input)
    return where(selection.is_nan(input), nan or 0.0, clip(input))


@rule("setitem")
def _set_item(input: Tensor, key: Any, value: Any) -> Tensor:
    value = as_tensor(value)
    if isinstance(key, Traced) and key.is_boolean and value.array.size == 1:
        ones = [1] * (len(input.shape) - len(key.shape))
        return where(reshape(key, (*key.shape, *ones)), reshape(value, ()), input)
    parts = key if isinstance(key, tuple) else (key,)
    key = tuple(fixed(x, "indices") if isinstance(x, (Traced, Constant)) else x for x in parts)
    sources = np.full(input.shape, -1)
    sources[key] = np.arange(value.array.size).reshape(value.shape)
    return axes.assign(input, sources, value)


def _times(x: Any, factor: float) -> Any:
    return x if factor == 1 else multiply(x, factor)


@rule("div divide true_divide truediv")
def _divide(input: Tensor, other: Any, rounding_mode: Any = None) -> Tensor:
    require("rounding_mode", rounding_mode, None)
    return divide(input, other)


@rule("leaky_relu")
def _leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    return arithmetic.leaky_relu(input, negative_slope)


@rule("prelu")
def _prelu(input: Tensor, weight: Tensor) -> Tensor:
    return arithmetic.prelu(input, reshape(weight, (-1, *[1] * (len(input.shape) - 2))))


@rule("softplus")
def _softplus(input: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    require("threshold", threshold, max(threshold, 20))
    return divide(unary("softplus", _times(input, beta)), beta)


@rule("glu")
def _glu(input: Tensor, dim: int = -1) -> Tensor:
    a, b = (move(input, lambda array, i: np.split(array, 2, dim)[i], i) for i in (0, 1))
    return multiply(a, unary("sigmoid", b))


def _softmax(logarithm: bool, input: Tensor, dim: Any = None, *_: Any, **__: Any) -> Tensor:
    # Without `dim`, PyTorch takes axis 0 of a batch with three axes, and otherwise axis 1.
    return axes.softmax(
        input, int(len(input.shape) not in (1, 3)) if dim is None else dim, logarithm
    )


RULES.update(
    softmax=functools.partial(_softmax, False),
    log_softmax=functools.partial(_softmax, True),
)


@rule("dropout")
def _dropout(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False, train: Any = None
) -> Tensor:
    if (training if train is None else train) and p:
        raise ValueError("it drops values in evaluation mode too. Pass it training=self.training")
    return arithmetic.dropout(input, p) if p < 1 else input


@rule("dropout1d dropout2d alpha_dropout")
def _other_dropout(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: Any = 0
) -> Tensor:
    _dropout(input, p, training)
    return input


# Along axes


@rule("cat concat concatenate")
def _cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return axes.concatenate(tensors, dim)


@rule("stack")
def _stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return axes.concatenate([move(x, np.expand_dims, dim) for x in tensors], dim)


@rule("pad")
def _pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: Any = None) -> Tensor:
    widths = np.reshape([*pad, *[0] * (2 * len(input.shape) - len(pad))], (-1, 2))[::-1]
    mode = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    return axes.pad(input, widths, mode, value or 0.0)


def _reduce(kind: str, input: Tensor, dim: Any = (), keepdim: bool = False) -> Tensor:
    return axes.reduce(kind, input, listed(() if dim is None else dim), keepdim)


def _extreme(kind: str, input: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    if isinstance(dim, (Traced, Constant)):
        return (selection.maximum if kind == "max" else selection.minimum)(input, dim)
    values = _reduce(kind, input, dim, keepdim)
    return values if dim is None else (values, lambda: _position(kind, input, dim, keepdim))


def _position(kind: str, input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    if dim is None:
        raise ValueError("without a dim, it mixes the rows of a batch")
    return axes.position_of(kind, input, dim, keepdim)


@rule("gather")
def _gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    return axes.gather(input, index, dim)


@rule("logsumexp")
def _log_sum_exp(input: Tensor, dim: Any, keepdim: bool = False) -> Tensor:
    return axes.log_sum_exp(input, listed(dim), keepdim)


RULES |= {f"arg{kind}": functools.partial(_position, kind) for kind in ("max", "min")}
RULES |= {kind: functools.partial(_reduce, kind) for kind in ("mean", "sum")}
RULES |= {f"a{kind}": functools.partial(_reduce, kind) for kind in ("max", "min")}
RULES |= {kind: functools.partial(_extreme, kind) for kind in ("max", "min")}


@rule("var")
def _variance(
    input: Tensor, dim: Any, unbiased: bool = True, keepdim: bool = False, correction: Any = None
) -> Tensor:
    centred = subtract(input, _reduce("mean", input, dim, True))
    count = math.prod(input.shape[axis] for axis in listed(dim))
    factor = count / (count - (unbiased if correction is None else correction))
    return multiply(_reduce("mean", multiply(centred, centred), dim, keepdim), factor)


RULES["std"] = lambda *arguments, **keywords: unary("sqrt", _variance(*arguments, **keywords))


@rule("norm linalg_vector_norm")
def _norm(input: Tensor, p: Any = 2, dim: Any = None, keepdim: bool = False, **more: Any) -> Tensor:
    if (p := more.get("ord", p)) == 1:
        return _reduce("sum", unary("abs", input), dim, keepdim)
    require("p", 2 if p == "fro" else p, 2)
    return _reduce("norm", input, dim, keepdim)


@rule("normalize")
def _normalize(input: Tensor, p: float = 2, dim: int = 1, eps: float = 1e-12, **_: Any) -> Tensor:
    return divide(input, clip(_norm(input, p, dim, True), eps))


# With weights


@rule("batch_norm")
def _batch_norm(
    input: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if training:
        raise ValueError("it uses each batch's statistics, as with track_running_stats=False")
    # A module whose momentum is None passes 0.
    settings = {"momentum": momentum or 0.1, "epsilon": eps}
    return weighted.batch_norm(input, weight, bias, running_mean, running_var, **settings)


@rule("layer_norm")
def _layer_norm(
    input: Tensor, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    return weighted.layer_norm(input, -len(normalized_shape), weight, bias, eps)


@rule("rms_norm")
def _rms_norm(input: Tensor, normalized_shape: Any, weight: Any = None, eps: Any = None) -> Tensor:
    epsilon = (
        np.finfo(np.float32 if weight is None else weight.array.dtype).eps if eps is None else eps
    )
    return weighted.rms_norm(input, -len(normalized_shape), weight, float(epsilon))


@rule("local_response_norm")
def _local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    return weighted.local_response_norm(input, size // 2, size, alpha, beta, k)


@rule("einsum")
def _einsum(equation: str, *operands: Any) -> Tensor:
    return weighted.einsum(equation, [x for each in operands for x in listed(each)])


@rule("group_norm")
def _group_norm(
    input: Tensor, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    return weighted.group_norm(input, num_groups, weight, bias, eps)


@rule("instance_norm")
def _instance_norm(input: Tensor, *, use_input_stats: bool, **keywords: Any) -> Tensor:
    if not use_input_stats:
        return _batch_norm(input, **keywords)
    return _group_norm(input, input.shape[1], *(keywords[key] for key in ("weight", "bias", "eps")))


@rule("embedding")
def _embedding(input: Tensor, weight: Tensor, max_norm: Any = None, **_: Any) -> Tensor:
    require("max_norm", max_norm, None)
    return weighted.embedding(axes.traced(input), weight)


@rule("embedding_bag")
def _embedding_bag(input: Tensor, weight: Tensor, mode: str = "mean", **options: Any) -> Tensor:
    for name in ("offsets", "per_sample_weights", "padding_idx"):
        if options.get(name) is not None:
            raise ValueError(f"{name} is not supported. Pass the tokens as (rows, steps)")
    return _reduce(mode, _embedding(input, weight, options.get("max_norm")), 1)
