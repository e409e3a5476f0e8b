"""Element-wise functions that are built from others."""

import functools
import math
from collections.abc import Callable

from brisknet._io._import import selection
from brisknet._io._import.arithmetic import add, divide, multiply, rescale, unary
from brisknet._io._import.selection import clip
from brisknet._io._import.tensors import Tensor


def erf(x: Tensor) -> Tensor:
    return rescale(unary("normal_cdf", rescale(x, math.sqrt(2), 0)), 2, -1)


def gelu(x: Tensor, approximate: str) -> Tensor:
    if approximate == "none":
        return unary("gelu", x)
    inner = multiply(x, rescale(multiply(x, x), 0.044715, 1))
    return multiply(x, unary("sigmoid", rescale(inner, math.sqrt(8 / math.pi), 0)))


def elu(x: Tensor, alpha: float) -> Tensor:
    if alpha == 1:
        return unary("elu", x)
    return add(multiply(unary("elu", x), alpha), multiply(unary("relu", x), 1 - alpha))


def celu(x: Tensor, alpha: float) -> Tensor:
    return multiply(unary("elu", divide(x, alpha)), alpha)


def hard_sigmoid(x: Tensor, slope: float = 1 / 6, offset: float = 0.5) -> Tensor:
    return clip(rescale(x, slope, offset), 0, 1)


# The functions of one tensor that PyTorch and ONNX name alike, but for capitals.
PLAIN: dict[str, Callable[[Tensor], Tensor]] = {
    **{
        name: functools.partial(unary, name)
        for name in ("exp", "log", "mish", "reciprocal", "relu", "sigmoid", "sin", "sqrt", "tanh")
    },
    **{name: functools.partial(unary, name) for name in ("abs", "floor", "round")},
    "ceil": selection.ceil,
    "sign": selection.sign,
    "tan": lambda x: divide(PLAIN["sin"](x), PLAIN["cos"](x)),
    "cos": lambda x: unary("sin", add(x, math.pi / 2)),
    "erf": erf,
    "hardswish": lambda x: unary("hard_swish", x),
    "neg": lambda x: multiply(x, -1),
    "softsign": lambda x: divide(x, add(unary("abs", x), 1)),
}
