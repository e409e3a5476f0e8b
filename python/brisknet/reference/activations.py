"""Activations: each is a function A = g(Z) and its rule for turning dL/dA into dL/dZ.

At a kink the slope is PyTorch's: that of the negative side, or of the flat side of a clip.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]


class Activation(NamedTuple):
    """`forward(z)` gives A, and `backward(z, dL/dA)` gives dL/dZ."""

    forward: Callable[[Array], Array]
    backward: Callable[[Array, Array], Array]


def elementwise(g: Callable[[Array], Array], slope: Callable[[Array], Array]) -> Activation:
    """Where each A depends on its own Z alone, the chain rule is a product with g'(Z)."""
    return Activation(g, lambda z, d_a: d_a * slope(z))


def leaky_relu(slope: float = 0.01) -> Activation:
    return elementwise(lambda z: np.where(z > 0, z, slope * z), lambda z: np.where(z > 0, 1, slope))


def _exponential_linear(alpha: float, scale: float) -> Activation:
    return elementwise(
        lambda z: scale * np.where(z > 0, z, alpha * np.expm1(np.minimum(z, 0))),
        lambda z: scale * np.where(z > 0, 1, alpha * np.exp(np.minimum(z, 0))),
    )


def _gated(gate: Callable[[Array], Array], gate_slope: Callable[[Array], Array]) -> Activation:
    """z * gate(z), with a gate that opens from 0 to 1."""
    return elementwise(lambda z: z * gate(z), lambda z: gate(z) + z * gate_slope(z))


def _softplus(z: Array) -> Array:
    """log(1 + e^z), without overflow."""
    return np.logaddexp(0, z)


def _sigmoid(z: Array) -> Array:
    """1 / (1 + e^-z), without overflow."""
    return np.exp(-_softplus(-z))


def _hard_sigmoid(z: Array) -> Array:
    return np.clip(z + 3, 0, 6) / 6


def _hard_sigmoid_slope(z: Array) -> Array:
    return np.where(np.abs(z) < 3, 1 / 6, 0.0)


def _normal_distribution(z: Array) -> Array:
    return np.asarray(np.vectorize(math.erfc, otypes=[float])(-z / math.sqrt(2)) / 2)


def _normal_density(z: Array) -> Array:
    return np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)


def log_softmax(z: Array) -> Array:
    """z - log(sum(e^z)) over the last axis. Shifting z changes nothing, and keeps e^z finite."""
    z = z - z.max(axis=-1, keepdims=True)
    return np.asarray(z - np.log(np.exp(z).sum(axis=-1, keepdims=True)))


def _softmax_backward(z: Array, d_a: Array) -> Array:
    """Every A of a row depends on every Z of it: dA_j/dZ_i = A_j * ([i = j] - A_i)."""
    a = np.exp(log_softmax(z))
    return np.asarray(a * (d_a - np.sum(d_a * a, axis=-1, keepdims=True)))


linear = elementwise(lambda z: z, np.ones_like)
relu = elementwise(lambda z: np.maximum(z, 0), lambda z: np.where(z > 0, 1.0, 0.0))
tanh = elementwise(np.tanh, lambda z: 1 - np.tanh(z) ** 2)
sigmoid = elementwise(_sigmoid, lambda z: _sigmoid(z) * _sigmoid(-z))
softmax = Activation(lambda z: np.exp(log_softmax(z)), _softmax_backward)
softplus = elementwise(_softplus, _sigmoid)
exp = elementwise(np.exp, np.exp)
sin = elementwise(np.sin, np.cos)
elu = _exponential_linear(alpha=1.0, scale=1.0)
# These constants keep a layer's outputs at mean 0 and variance 1.
selu = _exponential_linear(alpha=1.6732632423543772, scale=1.0507009873554805)
gelu = _gated(_normal_distribution, _normal_density)
silu = _gated(_sigmoid, lambda z: _sigmoid(z) * _sigmoid(-z))
mish = _gated(
    lambda z: np.tanh(_softplus(z)), lambda z: (1 - np.tanh(_softplus(z)) ** 2) * _sigmoid(z)
)
relu6 = elementwise(lambda z: np.clip(z, 0, 6), lambda z: np.where((z > 0) & (z < 6), 1.0, 0.0))
hard_sigmoid = elementwise(_hard_sigmoid, _hard_sigmoid_slope)
hard_swish = _gated(_hard_sigmoid, _hard_sigmoid_slope)

ACTIVATIONS: dict[str, Activation] = {
    "linear": linear,
    "relu": relu,
    "leaky_relu": leaky_relu(),
    "tanh": tanh,
    "sigmoid": sigmoid,
    "softmax": softmax,
    "elu": elu,
    "selu": selu,
    "gelu": gelu,
    "silu": silu,
    "mish": mish,
    "softplus": softplus,
    "exp": exp,
    "relu6": relu6,
    "hard_sigmoid": hard_sigmoid,
    "hard_swish": hard_swish,
    "sin": sin,
}
