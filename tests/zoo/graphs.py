"""Networks that branch, share layers, or hold other networks."""

from functools import partial

import numpy as np

import brisknet as bk


def two_inputs_and_outputs(**changes):
    image, extra = bk.Input((6, 5), name="image"), bk.Input(4, name="extra")
    h = bk.Conv2D(3, 3, padding="same", activation="tanh", name="stem")(image)
    h = h * bk.Dense(3, "sigmoid")(bk.GlobalAvgPool2D()(h))
    table = [bk.Standardize()(extra[..., :3]), bk.CategoryEmbedding(3, 2)(extra[..., 3:])]
    h = bk.Dropout(0.2)(bk.concatenate([bk.GlobalAvgPool2D()(h), *table], name="joined"))
    outputs = {"kind": bk.Dense(3, "softmax")(h), "price": bk.Dense(1)(h)}
    options = {"loss": {"price": bk.Huber()}, "loss_weights": {"price": 0.5}, "scale_targets": True}
    return bk.Network.from_graph([image, extra], outputs, **options | changes)


def shared_tower(**changes):
    tower = bk.Network([bk.Dense(5, bias=False), bk.BatchNorm(activation="silu")], 4, name="tower")
    left, right = bk.Input(4, name="left"), bk.Input(4, name="right")
    difference = tower(left) - tower(right)
    same = bk.Dense(1, "sigmoid")(1 - 2 * difference * difference)
    return bk.Network.from_graph([left, right], same, **{"l2": 1e-3, "name": "twins"} | changes)


def on_a_trained_network(**changes):
    trunk = bk.Network([bk.Standardize(), bk.Dense(6)], 3, precision="float64", scale_targets=True)
    rows = np.random.default_rng(0).normal(1, 2, (20, 9))
    trunk.fit(rows[:, :3], rows[:, 3:], epochs=1)
    return bk.Network([trunk, bk.Reshape((3, 2)), bk.Dense(2, "tanh")], 3, **changes)


NETWORKS = {
    "residual blocks": partial(
        bk.Network,
        [
            bk.Residual(
                [bk.Conv2D(4, 3, 2, "same", bias=False), bk.BatchNorm()],
                shortcut=[bk.Conv2D(4, 1, 2)],
                activation="elu",
            ),
            bk.Flatten(),
            bk.Dense(6),
            bk.Residual([bk.LayerNorm(), bk.Residual([bk.Dense(6, "gelu")]), bk.Dropout(0.1)]),
            bk.Dense(3, "softmax"),
        ],
        input_shape=(5, 4, 2),
    ),
    "two inputs and outputs": two_inputs_and_outputs,
    "shared tower": shared_tower,
    "on a trained network": on_a_trained_network,
}
