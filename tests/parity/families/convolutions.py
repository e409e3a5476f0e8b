"""Grouped, dilated and transposed convolutions, upsampling, and the blocks made of them."""

import numpy as np

from brisknet import (
    SGD,
    Activation,
    BatchNorm,
    Conv1D,
    Conv2D,
    Conv2DTranspose,
    Dense,
    GlobalAvgPool2D,
    GlobalMaxPool2D,
    MaxPool2D,
    PReLU,
    Residual,
    UpSampling2D,
    concatenate,
)
from parity.problem import Case, few_levels, images
from parity.pytorch import F


def _u_net(image):
    fine = Conv2D(5, 3, 1, "same", "tanh")(image)
    coarse = Conv2D(9, 3, 1, "same", "tanh")(MaxPool2D()(fine))
    joined = concatenate([Conv2DTranspose(4, 2, 2)(coarse), fine, UpSampling2D()(coarse)])
    return Conv2D(2, 1)(joined)


def _norm_read_twice(image):
    """Only the second norm can take the sum over, since the first has another reader."""
    first = BatchNorm()(Conv2D(5, 1, bias=False)(image))
    second = BatchNorm()(Conv2D(5, 3, 1, "same")(first))
    return GlobalAvgPool2D()(Activation("tanh")(first + second) + first)


def _block(filters, stride=1, activation="relu"):
    def normalized(size, step, last=None):
        return [Conv2D(filters, size, step, "same", bias=False), BatchNorm(activation=last)]

    shortcut = normalized(1, stride) if stride > 1 else []
    layers = [*normalized(3, stride, "relu"), *normalized(3, 1)]
    return Residual(layers, shortcut=shortcut, activation=activation)


CASES = PATHS = {
    "depthwise": images(
        (7, 9, 3),
        Conv2D(3, 3, 1, "same", "relu", groups=3),
        Conv2D(19, 1),
        Conv2D(19, (5, 2), (2, 1), "same", groups=19, dilation=(1, 3)),
        Conv2D(19, 3, 2, 1, "tanh", groups=19, bias=False),
    ),
    **{
        f"depthwise, {size} wide with stride {stride} and padding {padding}": images(
            (4, 27, 2),
            Conv2D(17, 1),
            Conv2D(17, (3, size), stride, padding, "tanh", groups=17),
            epochs=1,
        )
        for size, stride, padding in [
            (3, 1, 2),
            (3, 2, 2),
            (5, 1, (1, 4)),
            (5, 2, "same"),
            (3, 1, 3),
        ]
    },
    "wide depthwise": images(
        (5, 6, 2), Conv2D(128, 1), Conv2D(128, (1, 2), 3, groups=128), rows=20, epochs=1
    ),
    "depthwise folded and pooled": images(
        (8, 7, 5),
        Conv2D(5, 2, groups=5),
        BatchNorm(activation="relu6"),
        Conv2D(5, 2, groups=5),
        MaxPool2D(),
    ),
    "groups": images(
        (6, 7, 4),
        Conv2D(12, 2, activation="relu", groups=4),
        Conv2D(34, 3, (1, 2), "same", groups=2),
        BatchNorm(),
        Conv2D(51, 1, groups=17),
        epochs=1,
    ),
    "groups by winograd": images(
        (8, 8, 2), Conv2D(32, 1), Conv2D(32, 3, 1, 1, groups=8), MaxPool2D(), rows=21, epochs=1
    ),
    "dilation of a single cell": images(
        (9, 16, 1), Conv2D(2, 1, dilation=2), Conv2D(1, (2, 1), 1, 1, dilation=(1, 2))
    ),
    "dilation": images(
        (11, 13, 2),
        Conv2D(8, 3, 1, "same", "tanh", dilation=2),
        Conv2D(9, 3, 1, "same", dilation=(3, 1)),
        Conv2D(3, (2, 3), (2, 3), 1, dilation=(2, 2)),
        Conv2D(4, 2, 1, "same", dilation=3),
        MaxPool2D(),
    ),
    "causal signals": images(
        (13, 4),
        Conv1D(6, 3, 1, "causal", "relu", dilation=2),
        Conv1D(6, 2, 1, "causal", groups=6, dilation=8),
        Conv1D(4, 4, 2, "causal", groups=2),
    ),
    "pointwise": images(
        (4, 6, 16), Conv2D(35, 1, activation="relu"), Conv2D(7, 1, (3, 2)), rows=37, epochs=1
    ),
    "pointwise with gaps between images": images((4, 2, 16), Conv2D(5, 1, (1, 2))),
    "transposed": images(
        (3, 4, 2),
        Conv2DTranspose(17, 3, 2, "same", "relu"),
        Conv2DTranspose(3, (2, 4), (1, 2), (0, 1), output_padding=(0, 1), bias=False),
        epochs=1,
    ),
    "transposed with gaps": images(
        (2, 3, 3),
        Conv2DTranspose(5, 1, 2, "same"),
        Conv2DTranspose(2, (2, 1), (3, 1), activation="tanh"),
        Conv2DTranspose(3, 3, 1, ((2, 0), (3, 1)), trainable=False),
    ),
    "transposed by winograd": images(
        (6, 6, 9), Conv2DTranspose(8, 3), Conv2DTranspose(10, 3, 1, "same"), rows=21, epochs=1
    ),
    "upsampling": images((3, 2, 2), Conv2D(18, 1), UpSampling2D(), UpSampling2D((1, 3))),
    "u-net": Case((4, 6, 1), _u_net, rows=5),
    "global maximum": Case(
        (5, 4, 3), [Conv2D(19, 2, activation="relu"), GlobalMaxPool2D(), Dense(2)]
    ),
    "ties in a global maximum": Case((3, 4, 2), [GlobalMaxPool2D(), Dense(2)], inputs=few_levels),
    "prelu": images((4, 5, 2), PReLU(), Conv2D(19, 2), PReLU(-0.5), rows=20),
    "prelu in dense layers": Case(5, [Dense(21), PReLU(), Dense(3), PReLU(trainable=False)]),
    "normalised residual blocks": images(
        (6, 5, 3), _block(3), _block(5, 2), _block(5, 1, "tanh"), _block(5, 1, None), epochs=1
    ),
    "a norm that is read twice": Case((4, 3, 2), _norm_read_twice),
    "moving average": images(
        (4, 3, 2),
        Conv2D(5, 2, trainable=False),
        BatchNorm(),
        optimizer=SGD(0.02, 0.5, ema_decay=0.7),
        epochs=6,
    ),
    "norm with relu6": Case(
        5,
        [
            Dense(19),
            BatchNorm(activation="relu6", weights=list(np.outer([5, 1, 0, 1], np.ones(19)))),
            Activation("tanh"),
            Dense(2),
        ],
    ),
}


def _transposed_convolution(layer, x, w, mode):
    full = F.conv_transpose2d(x.movedim(-1, 1), w[0].permute(3, 2, 0, 1), stride=layer.stride)
    if layer.padding == "same":
        excess = np.subtract(layer.kernel_size, layer.stride)
        crop = [(max(n, 0) // 2, n - max(n, 0) // 2) for n in excess]
    else:
        padding = [(0, 0)] * 2 if layer.padding == "valid" else layer.padding
        pairs = zip(padding, layer.output_padding, strict=True)
        crop = [(before, after - extra) for (before, after), extra in pairs]
    return F.pad(full, [-int(n) for n in (*crop[1], *crop[0])]).movedim(1, -1) + sum(w[1:])


def _up_sampling(layer, x, w, mode):
    return F.interpolate(x.movedim(-1, 1), scale_factor=layer.size).movedim(1, -1)


TORCH = {
    "conv_2d_transpose": _transposed_convolution,
    "global_max_pool_2d": lambda layer, x, w, mode: F.adaptive_max_pool2d(
        x.movedim(-1, 1), 1
    ).flatten(1),
    "prelu": lambda layer, x, w, mode: F.prelu(x.movedim(-1, 1), w[0]).movedim(1, -1),
    "up_sampling_2d": _up_sampling,
}

KINKS = {
    "global_max_pool_2d": lambda twin, x, z: x - z[:, None, None],
    "prelu": lambda twin, x, z: x,
}
