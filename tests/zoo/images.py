"""Stacks for images and signals."""

from functools import partial

import brisknet as bk

NETWORKS = {
    "image": partial(
        bk.Network,
        [
            bk.Rescale(0.5, -0.1),
            bk.RandomFlip(vertical=True),
            bk.RandomShift((1, 2)),
            bk.Conv2D(4, (3, 2), padding="same", activation="relu"),
            bk.BatchNorm(),
            bk.MaxPool2D((3, 2), 2, "same"),
            bk.LayerNorm(),
            bk.AvgPool2D(2, 1, ((1, 0), (0, 1))),
            bk.Flatten(),
            bk.Dense(3, "softmax"),
        ],
        input_shape=(8, 7, 2),
        loss=bk.CrossEntropy(0.1),
        optimizer=bk.SGD(0.02, 0.9, nesterov=True),
        l2=1e-3,
    ),
    "grey image": partial(
        bk.Network,
        [bk.Conv2D(3, 3, (2, 1), (1, 2), "elu"), bk.GlobalAvgPool2D(), bk.Dense(1, "sigmoid")],
        input_shape=(6, 5),
        optimizer=bk.SGD(0.1),
        seed=2**64 - 1,
    ),
    "separable": partial(
        bk.Network,
        [
            bk.RandomAffine(10, 0.1, 1.5),
            bk.RandomErase(0.7, max_aspect=2),
            bk.Mixup(0.4),
            bk.Conv2D(6, 3, padding="same", activation="hard_swish", groups=2, dilation=(2, 1)),
            bk.Conv2D(6, 3, 2, 1, groups=6, bias=False),
            bk.BatchNorm(activation="relu6"),
            bk.ChannelDropout(0.2),
            bk.Conv2D(5, 1),
            bk.PReLU(0.1),
            bk.GlobalMaxPool2D(),
            bk.Dense(4),
            bk.PReLU(),
            bk.Dense(3, "softmax"),
        ],
        input_shape=(8, 7, 2),
    ),
    "averaged": partial(
        bk.Network,
        [bk.Standardize(), bk.Conv2D(3, 2), bk.BatchNorm(activation="relu")],
        input_shape=(4, 3, 2),
        optimizer=bk.AdamW(0.01, ema_decay=0.5),
    ),
    "decoder": partial(
        bk.Network,
        [
            bk.Reshape((2, 1, 3)),
            bk.UpSampling2D((1, 2)),
            bk.Conv2DTranspose(4, 3, 2, "same", "hard_sigmoid"),
            bk.UpSampling2D((2, 1)),
            bk.Conv2DTranspose(3, (1, 2), (2, 1), "same", bias=False),
            bk.Conv2DTranspose(3, (2, 3), (1, 2), (1, 0), "softmax", output_padding=(0, 1)),
        ],
        input_shape=6,
    ),
    "causal signal": partial(
        bk.Network,
        [bk.Conv1D(4, 3, 1, "causal", "tanh", dilation=2), bk.Conv1D(2, 2, 2, "causal", groups=2)],
        input_shape=(9, 3),
    ),
    "signal": partial(
        bk.Network,
        [
            bk.Standardize(),
            bk.Conv1D(4, 4, 2, "same", "silu"),
            bk.MaxPool1D(2, 1, (0, 1)),
            bk.BatchNorm(),
            bk.AvgPool1D(3, 2, 1),
            bk.GlobalAvgPool1D(),
            bk.Dense(2, "softplus"),
        ],
        input_shape=(13, 3),
        loss="poisson",
        optimizer=bk.RMSprop(momentum=0.5),
    ),
}
