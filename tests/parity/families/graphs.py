"""Layers that join, part and reshape values, and graphs that are no stacks."""

import brisknet as bk
from brisknet import (
    SGD,
    BatchNorm,
    Conv1D,
    Conv2D,
    Dense,
    Dropout,
    Flatten,
    GlobalAvgPool2D,
    Reshape,
    Residual,
    concatenate,
)
from parity.problem import (
    Case,
    mostly_zero,
)
from parity.pytorch import torch
from support import squared_error


def arithmetic(a, b):
    a, b = Dense(a.shape[-1], "tanh")(a), Dense(b.shape[-1])(b)
    return Dense(2)((a + b) * (b - a) * b - (a - b))


def twice_in_one_operation(x):
    h = Dense(19, "relu")(x)
    return Dense(2)(concatenate([h + h, h * h, h - h, h, h]))


def shared_layers(x, z):
    layers = [Dense(21), BatchNorm(activation="tanh"), Dropout(0.3), Dense(6, bias=False)]

    def encode(h):
        for layer in layers:
            h = layer(h)
        return h

    return Dense(1)(encode(encode(x)) * encode(z))


def wide_shared_layers(x):
    shared = Dense(301, "tanh")
    h = shared(Dense(301, "relu")(x) + x)
    return Dense(2)(concatenate([shared(h) * h, x[..., 5:90]]))


def shared_convolution(x):
    """With a stride, the padding that "same" stands for differs from call to call."""
    convolve = Conv2D(3, 3, 2, "same", "tanh")
    return Dense(2)(Flatten()(convolve(convolve(x))))


def slices(x):
    h = Conv1D(37, 2, activation="tanh")(x)
    return Dense(2)(concatenate([h[..., 3:22], h[..., :1], h[..., 20:]]))


def two_heads(image, extra):
    h = Conv2D(5, 3, padding="same", activation="relu")(image)
    h = Residual([Conv2D(9, 3, padding="same")], [Conv2D(9, 1)], "tanh")(h)
    h = concatenate([GlobalAvgPool2D()(h), Dense(7)(extra)])
    return {"kind": Dense(4, "softmax")(h), "price": Dense(1)(h)}


def outputs_that_feed_on(x):
    kind = Dense(4, "softmax")(Dense(9, "tanh")(x))
    flag = Dense(1, "sigmoid")(kind)
    level = Dense(3, "tanh")(concatenate([kind, flag]))
    return {"kind": kind, "flag": flag, "level": level, "again": level, "last": Dense(2)(level)}


def nested(x):
    inner = bk.Network([Dense(17), BatchNorm(), Residual([Dense(17, "tanh")]), Dense(5)], 5)
    return Dense(2)(inner(inner(x)) + x)


def unused_branch(x):
    start = bk.Input(5)
    ends = {"used": Dense(3)(start), "spare": BatchNorm()(Dense(4)(start))}
    return Dense(2)(bk.Network.from_graph(start, ends)(x)["used"])


HEADS = {"image": (5, 4, 2), "extra": 11}
BROADCASTS = [
    (19, 19),
    (19, 1),
    ((3, 5), 5),
    ((3, 1), (1, 17)),
    ((2, 3, 5), (3, 1)),
    ((2, 1, 1), (1, 3, 18)),
]

CASES = PATHS = {
    **{
        f"arithmetic on {a} and {b}": Case(
            {"a": a, "b": b}, arithmetic, optimizer=SGD(0.002, clip_norm=5)
        )
        for a, b in BROADCASTS
    },
    "a value twice in one operation": Case(5, twice_in_one_operation, optimizer=SGD(0.001)),
    "shared layers": Case({"x": 6, "z": 6}, shared_layers),
    "shared layers, unmeasured": Case({"x": 6, "z": 6}, shared_layers, unmeasured=True),
    "wide shared layers": Case(301, wide_shared_layers, rows=11, epochs=1, optimizer=SGD(0.002)),
    "shared convolution": Case((10, 7, 3), shared_convolution),
    "channel slices": Case((5, 3), slices),
    "reshapes": Case(5, [Dense(30), Reshape((2, -1, 3)), Conv2D(6, 2), Reshape((8, 3)), Dense(2)]),
    "residual blocks": Case(
        7,
        [
            Residual([Dense(19, "relu"), Dense(7)]),
            Residual([Dense(18), BatchNorm()], [Dense(18, bias=False)], "relu"),
            Dense(2),
        ],
        optimizer=SGD(0.002),
    ),
    "two heads": Case(
        HEADS, two_heads, loss={"price": "huber"}, loss_weights={"price": 0.5}, weighted=True
    ),
    "two heads, sparse and scaled": Case(
        HEADS,
        two_heads,
        inputs={"extra": mostly_zero},
        sparse="extra",
        scale_targets=True,
        weighted="price",
    ),
    "outputs that feed other layers": Case(
        5, outputs_that_feed_on, loss={"again": squared_error}, loss_weights={"flag": 0, "again": 2}
    ),
    "an unused output of an inner network": Case(5, unused_branch),
    "a network as a shared layer": Case(5, nested),
}


def _aligned(x):
    axes = max(tensor.dim() for tensor in x)
    return [tensor[:, *[None] * (axes - tensor.dim())] for tensor in x]


TORCH = {
    "add": lambda layer, x, w, mode: torch.add(*_aligned(x)),
    "channel_slice": lambda layer, x, w, mode: x[..., layer.start : layer.stop],
    "concatenate": lambda layer, x, w, mode: torch.cat(x, -1),
    "flatten": lambda layer, x, w, mode: x.flatten(1),
    "multiply": lambda layer, x, w, mode: torch.mul(*_aligned(x)),
    "reshape": lambda layer, x, w, mode: x.reshape(len(x), *layer.shape),
    "subtract": lambda layer, x, w, mode: torch.sub(*_aligned(x)),
}
