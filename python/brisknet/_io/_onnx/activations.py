"""What each activation computes, as ONNX operators.

ONNX Runtime has few float64 kernels, and fuses some float64 nodes into kernels that it lacks. So
a float64 graph spells those functions out in arithmetic, `Exp` and `Log`.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev

from brisknet import layers
from brisknet._io._onnx.graph import Value

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
_TANH_REACH = 20.0  # from here on, tanh rounds to 1
# Beyond this, GELU is within 1e-17 of ReLU. Within it, this degree follows GELU to 1e-14.
_GELU_REACH, _GELU_DEGREE = 9.0, 44

# Gelu, Mish and Swish are operators only from later opsets on.
_FLOAT32: dict[str, Callable[[Value], Value]] = {
    "linear": lambda z: z,
    "relu": lambda z: z.apply("Relu"),
    "tanh": lambda z: z.apply("Tanh"),
    "sin": lambda z: z.apply("Sin"),
    "sigmoid": lambda z: z.apply("Sigmoid"),
    "softmax": lambda z: z.channels_last().apply("Softmax", axis=-1),
    "elu": lambda z: z.apply("Elu"),
    "selu": lambda z: z.apply("Selu"),
    "gelu": lambda z: z * ((z / math.sqrt(2)).apply("Erf") + 1.0) * 0.5,
    "silu": lambda z: z * apply("sigmoid", z),
    "mish": lambda z: z * apply("softplus", z).apply("Tanh"),
    "softplus": lambda z: z.apply("Softplus"),
    "exp": lambda z: z.apply("Exp"),
    "relu6": lambda z: z.apply("Clip", 0.0, 6.0),
    "hard_sigmoid": lambda z: z.apply("HardSigmoid", alpha=1 / 6),
    "hard_swish": lambda z: z * apply("hard_sigmoid", z),
}


def _elu(z: Value, alpha: float) -> Value:
    return apply("relu", z) + (z.apply("Min", 0.0).apply("Exp") - 1.0) * alpha


def _softplus(z: Value) -> Value:
    small = z.apply("Abs").apply("Neg").apply("Exp")
    rounded = small + 1.0
    # log(1 + small): the second term puts back what the sum has rounded off.
    return apply("relu", z) + (rounded.apply("Log") + (small - (rounded - 1.0)) / rounded)


def chebyshev_sum(series: Chebyshev, t: Value) -> Value:
    """Sum a series by Clenshaw's recurrence, at places that have been mapped to [-1, 1]."""
    first, *middle, last = series.coef
    twice = t + t
    total = twice * last + middle.pop()
    earlier: Value | float = float(last)
    for coefficient in reversed(middle):
        total, earlier = twice * total - earlier + coefficient, total
    return t * total - earlier + first


def _gelu(z: Value) -> Value:
    """GELU is ReLU less a bump in |z|."""
    bump = np.vectorize(lambda a: a * math.erfc(a / math.sqrt(2)) / 2)
    series = Chebyshev.interpolate(bump, _GELU_DEGREE, [0, _GELU_REACH])
    t = z.apply("Abs").apply("Min", _GELU_REACH) * (2 / _GELU_REACH) - 1.0
    return apply("relu", z) - chebyshev_sum(series, t)


_FLOAT64 = _FLOAT32 | {
    # Straight after a product, Relu, Tanh and Sigmoid would be fused with it.
    "relu": lambda z: z.apply("Max", 0.0),
    "tanh": lambda z: z.apply("Min", _TANH_REACH).apply("Tanh"),
    "sigmoid": lambda z: (z.apply("Neg").apply("Exp") + 1.0).apply("Reciprocal"),
    "elu": lambda z: _elu(z, 1.0),
    "selu": lambda z: _elu(z, _SELU_ALPHA) * _SELU_SCALE,
    "gelu": _gelu,
    "softplus": _softplus,
    "relu6": lambda z: z.apply("Max", 0.0).apply("Min", 6.0),
    "hard_sigmoid": lambda z: apply("relu6", z + 3.0) / 6.0,
}


def apply(name: str, z: Value) -> Value:
    return (_FLOAT64 if z.is_float64 else _FLOAT32)[name](z)


def activate(layer: layers.Layer, z: Value) -> Value:
    if layer.activation_name != "leaky_relu":
        return apply(layer.activation_name, z)
    slope: float = layer._options().get("slope", layers.LeakyReLU().slope)
    if z.is_float64:  # an attribute would round the slope to float32
        return apply("relu", z) + z.apply("Min", 0.0) * slope
    return z.apply("LeakyRelu", alpha=slope)
