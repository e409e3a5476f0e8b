"""The layers from which imported models build what has no layer of its own."""

import brisknet as bk
from brisknet.layers import Clip, Function, Mask, MatMul, Take


def general_layers(**changes):
    x = bk.Input((3, 4))
    h = Clip(-1, 1.5)(bk.Dense(4)(x))
    h = MatMul()(h, Take((4, 3), [range(4), [0, 4, 8]])(h))
    h = Function("abs")(Function("sin")(h)) + Function("normal_cdf")(h) + 1
    for name in ("sqrt", "reciprocal", "log", "log_softmax"):
        h = Function(name)(h)
    jumps = Mask()(h, h + 1) + Function("step")(h + 1) + Function("floor")(h) + Function("round")(h)
    # A last bit can decide a jump, so they count for little beside the errors of lower precisions.
    return bk.Network.from_graph(x, bk.Dense(2)(h + 0.01 * jumps), **changes)


NETWORKS = {"general layers": general_layers}
