"""Convolutions and pools, of images and of signals."""

from functools import partial

import numpy as np

from brisknet import (
    Activation,
    AvgPool1D,
    AvgPool2D,
    BatchNorm,
    Conv1D,
    Conv2D,
    Dense,
    Dropout,
    GlobalAvgPool1D,
    GlobalAvgPool2D,
    MaxPool1D,
    MaxPool2D,
    RandomFlip,
)
from brisknet.reference.images import Window, per_axis
from parity.problem import (
    Case,
    few_levels,
    images,
)
from parity.pytorch import F
from parity.twins import settings

CASES = PATHS = {
    "even kernels": images(
        (9, 11, 3), Conv2D(5, 2, 1, "same", "relu"), Conv2D(7, (4, 2), 1, "same")
    ),
    "strides": images((13, 11, 1), Conv2D(5, 3, 2, "same", "relu"), Conv2D(19, (2, 3), (2, 1), 1)),
    "strides beyond the kernel": images((11, 12, 2), Conv2D(3, 1), Conv2D(5, (1, 2), (3, 4))),
    "uneven padding": images((5, 4, 2), Conv2D(3, 2), Conv2D(4, (5, 2), 1, ((0, 3), (4, 1)))),
    "many taps": images((6, 7, 3), Conv2D(13, 1), Conv2D(70, 5, 1, "same", "tanh"), rows=3),
    "many pixels": images((23, 19, 1), Conv2D(6, 5, activation="tanh"), Conv2D(3, 4), epochs=1),
    "pooled gradients": images(
        (13, 11, 3),
        Conv2D(5, (3, 7), (2, 1), "same", "tanh"),
        MaxPool2D((2, 3), (1, 2)),
        Conv2D(16, 1),
        Conv2D(17, (4, 5), 1, "same", "tanh"),
        MaxPool2D(3),
        rows=5,
        epochs=1,
    ),
    "groups of images": images((4, 3, 2), Conv2D(3, 2, activation="relu"), Conv2D(5, 2), rows=50),
    "winograd": images((8, 12, 8), Conv2D(16, 3, 1, "same", "relu"), Conv2D(9, 3, 1, "same")),
    "winograd at edges": images(
        (13, 9, 3), Conv2D(17, 1), Conv2D(35, 3, activation="tanh"), epochs=1
    ),
    "winograd in chunks": images(
        (30, 33, 9), Conv2D(8, 3, 1, 1, "tanh"), Conv2D(11, 3), AvgPool2D(4), rows=3, epochs=1
    ),
    "winograd in groups": images(
        (4, 4, 50), Conv2D(45, 3, 1, 1, "tanh"), Conv2D(70, 3, 1, 1), rows=41, epochs=1
    ),
    "winograd folded": images(
        (8, 7, 9), Conv2D(10, 3, 1, 1), BatchNorm(activation="relu"), MaxPool2D()
    ),
    "winograd pooled": images((11, 8, 8), Conv2D(12, 3, 1, 1, "relu"), MaxPool2D(), epochs=1),
    "frozen convolutions": images(
        (8, 8, 2), Conv2D(8, 1), Conv2D(8, 3, 1, 1, trainable=False), Conv2D(3, 2, trainable=False)
    ),
    "slices of images": images(
        (12, 13, 3),
        RandomFlip(),
        Conv2D(9, 3, 1, 1, "tanh"),
        Conv2D(18, 3, 1, 1),
        BatchNorm(),
        AvgPool2D(),
        Dropout(0.1),
        rows=70,
        epochs=1,
    ),
    "lenet": images(
        (16, 16, 1),
        Conv2D(6, 5, 1, 2, "relu"),
        MaxPool2D(),
        Conv2D(16, 5, activation="relu"),
        MaxPool2D(),
        rows=19,
        epochs=1,
    ),
    "fused pool, odd image": images((10, 8, 3), Conv2D(17, 2, activation="relu"), MaxPool2D()),
    "fused pool, overlapping": images(
        (9, 8, 2), Conv2D(5, 2), MaxPool2D(3, 2, "same"), Activation("relu")
    ),
    "two pools": images(
        (13, 12, 2), Conv2D(5, 2, activation="relu"), MaxPool2D(), MaxPool2D((2, 3), 1)
    ),
    "pool after tanh": images((7, 9, 2), Conv2D(5, 2, activation="tanh"), MaxPool2D(2, 3, 1)),
    "ties in a pool": images(
        (7, 6, 3), MaxPool2D(3, 1, 1), Activation("relu"), MaxPool2D(), inputs=few_levels
    ),
    "average pools": images(
        (9, 11, 2), Conv2D(18, 2), AvgPool2D(), AvgPool2D((3, 2), (1, 2), "same")
    ),
    "global pool": Case((5, 7, 3), [Conv2D(19, 2, activation="relu"), GlobalAvgPool2D(), Dense(2)]),
    "signals": images(
        (23, 3),
        Conv1D(5, 4, 2, "same", "relu"),
        MaxPool1D(),
        Conv1D(17, 3, 1, (2, 0)),
        AvgPool1D(3, 2, 1),
    ),
    "global pool of signals": Case(
        (11, 1), [Conv1D(5, 3), BatchNorm(), GlobalAvgPool1D(), Dense(2)]
    ),
}


def _padded(layer, x, size_name, fill=0.0):
    """Return channels-first x with its padding, and the window's size and stride."""
    window = per_axis(settings(layer), size_name)
    size, stride = window["size"], window["stride"]
    margins = Window(size, stride, window["padding"], window.get("dilation", 1)).margins(x)
    cells = [int(n) for pair in reversed(margins) for n in pair]
    return F.pad(x.movedim(-1, 1), cells, value=fill), size, stride


def _convolution(layer, x, w, mode):
    options = {"groups": layer.groups, "dilation": layer.dilation}
    convolve = partial(getattr(F, f"conv{layer.spatial_axes}d"), **options)
    padded, _, stride = _padded(layer, x, "kernel_size")
    kernel = w[0].movedim((-1, -2), (0, 1)).contiguous()
    if layer.padding == "same" and set(stride) == {1}:  # PyTorch places this padding itself
        return convolve(x.movedim(-1, 1), kernel, *w[1:], padding="same").movedim(1, -1)
    return convolve(padded, kernel, *w[1:], stride=stride).movedim(1, -1)


def _pool(name, fill):
    return lambda layer, x, w, mode: getattr(F, name)(*_padded(layer, x, "size", fill)).movedim(
        1, -1
    )


def _global_pool(layer, x, w, mode):
    return x.flatten(1, -2).mean(1)


def _below_the_maximum(twin, x, z):
    return twin.gather(x, -np.inf) - z


TORCH = {
    "avg_pool_1d": _pool("avg_pool1d", 0.0),
    "avg_pool_2d": _pool("avg_pool2d", 0.0),
    "conv_1d": _convolution,
    "conv_2d": _convolution,
    "global_avg_pool_1d": _global_pool,
    "global_avg_pool_2d": _global_pool,
    "max_pool_1d": _pool("max_pool1d", -np.inf),
    "max_pool_2d": _pool("max_pool2d", -np.inf),
}

KINKS = {"max_pool_1d": _below_the_maximum, "max_pool_2d": _below_the_maximum}
