"""Small networks that between them hold every layer, for the tests of files and of ONNX."""

import numpy as np

import brisknet as bk

# A name, then the layers and the other arguments of Network.
NETWORKS = {
    "table": (
        [
            bk.Standardize(),
            bk.Dense(9, bk.LeakyReLU(0.2), rate_factor=0.5),
            bk.BatchNorm(0.2, 1e-3, "tanh"),
            bk.Dropout(0.25),
            bk.Dense(6, trainable=False),
            bk.LayerNorm(1e-4),
            bk.Activation("gelu"),
            bk.Dense(2),
        ],
        {
            "input_shape": 5,
            "loss": bk.Quantile([0.2, 0.8]),
            "optimizer": bk.AdamW(bk.schedules.Cosine(0.02, 40, 3), clip_norm=1.0),
            "scale_targets": True,
        },
    ),
    "embeddings": (
        [
            bk.CategoryEmbedding((3, 2), 4),
            bk.PiecewiseEmbedding(2, 3, 5, start=1),
            bk.PeriodicEmbedding(3, 2, 4, frequency_scale=0.3),
            bk.Scale(decay_factor=3),
            bk.Dense(7),
            bk.Blend("silu"),
            bk.Dense(2),
        ],
        {"input_shape": 5, "optimizer": bk.AdamW(0.02)},
    ),
    "image": (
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
        {
            "input_shape": (8, 7, 2),
            "loss": bk.CrossEntropy(0.1),
            "optimizer": bk.SGD(0.02, 0.9, nesterov=True),
            "l2": 1e-3,
        },
    ),
    "grey image": (
        [bk.Conv2D(3, 3, (2, 1), (1, 2), "elu"), bk.GlobalAvgPool2D(), bk.Dense(1, "sigmoid")],
        {"input_shape": (6, 5), "optimizer": bk.SGD(0.1), "seed": 2**64 - 1},
    ),
    "signal": (
        [
            bk.Standardize(),
            bk.Conv1D(4, 4, 2, "same", "silu"),
            bk.MaxPool1D(2, 1, (0, 1)),
            bk.BatchNorm(),
            bk.AvgPool1D(3, 2, 1),
            bk.GlobalAvgPool1D(),
            bk.Dense(2, "softplus"),
        ],
        {"input_shape": (13, 3), "loss": "poisson", "optimizer": bk.RMSprop(momentum=0.5)},
    ),
}


def build(name, **changes):
    layers, options = NETWORKS[name]
    return bk.Network(layers, **(options | changes))


def data(net, rows=40):
    random = np.random.default_rng(0)
    X = random.normal(0.5, 1.5, (rows, *net.input_shape))
    if isinstance(net.layers[0], bk.CategoryEmbedding):
        X[::2] = X[::2].round()
    y = random.uniform(size=(rows, np.prod(net.output_shapes[-1])))
    return X, y.argmax(axis=1) if net.layers[-1].activation_name == "softmax" else y


def trained(name, **changes):
    """Return a network whose statistics and optimizer have moved, with its X and y."""
    net = build(name, **changes)
    X, y = data(net)
    net.fit(X, y, epochs=2, batch_size=16)
    return net, X, y
