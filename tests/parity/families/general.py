"""The layers from which imported models build what has no layer of its own."""

import itertools

import numpy as np

from brisknet import SGD, Dense, Flatten
from brisknet.layers import Clip, Function, Mask, MatMul, Take
from parity.problem import Case
from parity.pytorch import torch


def products(a, b):
    return Dense(2)(MatMul()(Dense(a.shape[-1], "tanh")(a), Dense(b.shape[-1], "tanh")(b)))


def masked(a, b):
    return Dense(2)(Mask()(Dense(a.shape[-1])(a), Dense(b.shape[-1])(b)))


def of_positive_values(function):
    return lambda x: Dense(2)(Function(function)(Dense(19, "sigmoid")(x) + 0.5))


def beside_its_input(function):
    def build(x):
        h = Dense(3)(x)
        return Dense(2)(Function(function)(h) * h)

    return build


TRANSPOSITION = Take((19, 3), [range(19), range(0, 57, 19)])
CASES = PATHS = {
    "take: a transposition": Case((3, 4), [Dense(19), TRANSPOSITION, Dense(2)]),
    "take: runs and repeats": Case(
        (2, 3, 4), [Dense(7), Flatten(), Take((2, 2, 9), [[20, 0], [3, 3], range(9)]), Dense(2)]
    ),
    "take: short runs up to the end": Case(
        (5, 3), [Dense(7), Flatten(), Take(20, [[28, 0, 33, 7, 30], range(2), [0, 0]]), Dense(2)]
    ),
    "take: pairs": Case(
        (5, 3), [Dense(16), Take((5, 2, 2), [range(0, 80, 16), [14, 3], [0, 1]]), Dense(2)]
    ),
    "take: the last step": Case((3, 4), [Dense(18), Take(18, [range(36, 54)]), Dense(2)]),
    **{
        f"a product of {a} and {b}": Case({"a": a, "b": b}, products, optimizer=SGD(0.002))
        for a, b in [((3, 5), (5, 19)), ((2, 3, 18), (2, 18, 4)), ((1, 4), (4, 1))]
    },
    **{
        f"a mask of {b} on {a}": Case({"a": a, "b": b}, masked, optimizer=SGD(0.002))
        for a, b in [((2, 19), (2, 19)), ((2, 19), (2, 1)), ((3,), (2, 3))]
    },
    **{
        f"the function {name}": Case(3, beside_its_input(name), optimizer=SGD(0.002))
        for name in ("floor", "round", "step")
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
    special["step"] = lambda x: x.sign().relu()
    return (special.get(layer.function) or getattr(torch, layer.function))(x)


def _mask(layer, x, w, mode):
    a, b = (each[(slice(None), *[None] * (max(y.ndim for y in x) - each.ndim))] for each in x)
    return a * b.sign().relu()


def _distance_to_a_kink(twin, x, z):
    if twin.function in ("floor", "round"):
        return abs((x + (twin.function == "floor") / 2) % 1 - 0.5)
    return abs(x) if twin.function in ("abs", "step") else np.ones(1)


TORCH = {
    "clip": lambda layer, x, w, mode: x.clamp(layer.low, layer.high),
    "function": _function,
    "mask": _mask,
    "mat_mul": lambda layer, x, w, mode: torch.matmul(*x),
    "take": _take,
}
KINKS = {
    "clip": lambda twin, x, z: np.minimum(abs(x - twin.low), abs(x - twin.high)),
    "function": _distance_to_a_kink,
    "mask": lambda twin, x, z: abs(x[1]),
}
