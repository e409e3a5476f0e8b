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
