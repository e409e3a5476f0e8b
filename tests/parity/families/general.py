"""The layers from which imported models build what has no layer of its own."""

import itertools

import numpy as np

from brisknet import SGD, Dense, Flatten
from brisknet.layers import Clip, Function, MatMul, Take
from parity.problem import Case
from parity.pytorch import torch


def products(a, b):
    return Dense(2)(MatMul()(Dense(a.shape[-1], "tanh")(a), Dense(b.shape[-1], "tanh")(b)))


def of_positive_values(function):
    return lambda x: Dense(2)(Function(function)(Dense(19, "sigmoid")(x) + 0.5))


TRANSPOSITION = Take((19, 3), [range(19), range(0, 57, 19)])
CASES = PATHS = {
    "take: a transposition": Case((3, 4), [Dense(19), TRANSPOSITION, Dense(2)]),
    "take: runs and repeats": Case(
        (2, 3, 4), [Dense(7), Flatten(), Take((2, 2, 9), [[20, 0], [3, 3], range(9)]), Dense(2)]
    ),
    "take: the last step": Case((3, 4), [Dense(18), Take(18, [range(36, 54)]), Dense(2)]),
    **{
        f"a product of {a} and {b}": Case({"a": a, "b": b}, products, optimizer=SGD(0.002))
        for a, b in [((3, 5), (5, 19)), ((2, 3, 18), (2, 18, 4)), ((1, 4), (4, 1))]
    },
    **{
        f"the function {name}": Case(
            (2, 3), [Dense(19), Function(name), Dense(2)], optimizer=SGD(0.001)
        )
        for name in ("abs", "log_softmax", "normal_cdf", "sin")
    },
    **{
        f"the function {name}": Case(3, of_positive_values(name), optimizer=SGD(0.002))
        for name in ("log", "reciprocal", "sqrt")
    },
    "clip": Case((2, 3), [Dense(19), Clip(-0.3, 0.6), Dense(2)]),
}


def _take(layer, x, w, mode):
    places = list(map(sum, itertools.product(*layer.offsets)))
    return x.flatten(1)[:, places].reshape(len(x), *layer.shape)


def _function(layer, x, w, mode):
    special = {"log_softmax": lambda x: x.log_softmax(-1), "normal_cdf": torch.special.ndtr}
    return (special.get(layer.function) or getattr(torch, layer.function))(x)


TORCH = {
    "clip": lambda layer, x, w, mode: x.clamp(layer.low, layer.high),
    "function": _function,
    "mat_mul": lambda layer, x, w, mode: torch.matmul(*x),
    "take": _take,
}
KINKS = {
    "clip": lambda twin, x, z: np.minimum(abs(x - twin.low), abs(x - twin.high)),
    "function": lambda twin, x, z: abs(x) if twin.function == "abs" else np.ones(1),
}
