"""What each of PyTorch's functions and methods computes, by its name.

A rule has PyTorch's own parameters, and gets a `Tensor` for each of PyTorch's tensors.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch

from brisknet._io._import import arithmetic, axes, weighted, windows
from brisknet._io._import.arithmetic import add, clip, divide, multiply, subtract, unary
from brisknet._io._import.tensors import Constant, Tensor, Traced, move, reshape
from brisknet._io._import.weighted import dense, swapped
from brisknet._io._import.windows import Window

Rule = TypeVar("Rule", bound=Callable[..., Any])
RULES: dict[str, Callable[..., Any]] = {}


def rule(names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register


def require(name: str, found: Any, supported: Any) -> None:
    if found != supported:
        raise ValueError(f"{name}={found!r} is not supported, only {supported!r}")


def listed(value: Any, count: int = 1) -> list[Any]:
    """Read a setting that is given once, or once for each axis."""
    values = list(value) if isinstance(value, (tuple, list)) else [value]
    return values * count if len(values) == 1 else values


def _of_one(function: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda input, inplace=False: function(input)


RULES |= {name: _of_one(function) for name, function in arithmetic.PLAIN.items()}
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
    maximum=arithmetic.maximum,
    minimum=arithmetic.minimum,
    where=arithmetic.where,
    masked_fill=lambda input, mask, value: arithmetic.where(mask, value, input),
    clamp=lambda input, min=None, max=None: clip(input, min, max),
    clamp_min=lambda input, min: clip(input, min),
    hardtanh=lambda input, min_val=-1, max_val=1, inplace=False: clip(input, min_val, max_val),
    relu6=_of_one(lambda x: clip(x, 0, 6)),
    hardsigmoid=_of_one(arithmetic.hard_sigmoid),
    selu=_of_one(functools.partial(unary, "selu")),
    silu=_of_one(functools.partial(unary, "silu")),
    log_sigmoid=_of_one(lambda x: multiply(unary("softplus", multiply(x, -1)), -1)),
    elu=lambda input, alpha=1.0, inplace=False: arithmetic.elu(input, alpha),
    gelu=lambda input, approximate="none": arithmetic.gelu(input, approximate),
    linear=lambda input, weight, bias=None: dense(input, swapped(weight), bias),
    addmm=lambda input, mat1, mat2: dense(mat1, mat2, input),
    rmatmul=lambda input, other: weighted.matmul(other, input),
)
RULES |= dict.fromkeys(["matmul", "mm", "bmm"], weighted.matmul)
RULES |= {"clip": RULES["clamp"], "multiply": RULES["mul"], "subtract": RULES["sub"]}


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


def _refuse_indices() -> Tensor:
    raise ValueError("it uses the indices of a maximum or minimum")


def _extreme(kind: str, input: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    if isinstance(dim, (Traced, Constant)):
        return arithmetic.maximum(input, dim, 1 if kind == "max" else -1)
    values = _reduce(kind, input, dim, keepdim)
    return values if dim is None else (values, _refuse_indices)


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


@rule("norm")
def _norm(input: Tensor, p: Any = 2, dim: Any = None, keepdim: bool = False, **_: Any) -> Tensor:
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
    squares = axes.reduce("mean", multiply(input, input), range(-len(normalized_shape), 0), True)
    normalised = multiply(input, arithmetic.power(add(squares, epsilon), -0.5))
    return normalised if weight is None else multiply(normalised, weight)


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


# Windows


def _window(size: Sequence[int], stride: Any, padding: Any, dilation: Any) -> Window:
    count = len(size)
    window = Window(size, listed(stride, count), listed(dilation, count), None)
    if padding == "same":
        return window._replace(padding=window.same_padding(size))  # PyTorch has it at stride 1 only
    widths = listed(0 if padding == "valid" else padding, count)
    return window._replace(padding=[(width, width) for width in widths])


@rule("conv1d conv2d")
def _convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    window = _window(weight.shape[2:], stride, padding, dilation)
    return windows.convolution(input, weight, bias, window, groups)


@rule("conv_transpose1d conv_transpose2d")
def _transposed_convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Tensor:
    window = _window(weight.shape[2:], stride, padding, dilation)
    extra = listed(output_padding, len(window.size))
    return windows.transposed_convolution(input, weight, bias, window, groups, extra)


def _max_pool(
    count: int,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    window = _window(listed(kernel_size, count), stride or kernel_size, padding, dilation)
    return windows.pool(input, "max", window, ceil_mode, False)


def _average_pool(
    count: int,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Any = None,
) -> Tensor:
    require("divisor_override", divisor_override, None)
    window = _window(listed(kernel_size, count), stride or kernel_size, padding, 1)
    return windows.pool(input, "mean", window, ceil_mode, count_include_pad)


def _adaptive_pool(
    kind: str, count: int, input: Tensor, output_size: Any, return_indices: bool = False
) -> Tensor:
    wanted = zip(listed(output_size, count), input.shape[-count:], strict=True)
    return windows.adaptive_pool(input, kind, [size or extent for size, extent in wanted])


for _count in (1, 2):
    RULES |= {
        f"max_pool{_count}d": functools.partial(_max_pool, _count),
        f"avg_pool{_count}d": functools.partial(_average_pool, _count),
        f"adaptive_max_pool{_count}d": functools.partial(_adaptive_pool, "max", _count),
        f"adaptive_avg_pool{_count}d": functools.partial(_adaptive_pool, "mean", _count),
    }


@rule("interpolate")
def _interpolate(input: Tensor, size: Any = None, scale_factor: Any = None, **mode: Any) -> Tensor:
    """Every mode is linear and takes the axes one by one, so PyTorch can tell its matrices."""
    count = len(input.shape) - 2
    key, other, given = ("scale_factor", 1.0, scale_factor) if size is None else ("size", 1, size)
    matrices = []
    for axis, (extent, wanted) in enumerate(
        zip(input.shape[2:], listed(given, count), strict=True)
    ):
        others = [slice(None) if i == axis else None for i in range(count)]
        units = torch.eye(extent, dtype=torch.float64)[(slice(None), None, *others)]
        setting: dict[str, Any] = {key: [wanted if i == axis else other for i in range(count)]}
        matrices.append(
            torch.nn.functional.interpolate(units, **setting, **mode).flatten(1).numpy()
        )
    return windows.resize(input, [None, None, *matrices])
