"""The fixed sets of networks."""

from dataclasses import replace
from random import Random

from .nets import (
    HIDDEN_ACTIVATIONS,
    LOSSES,
    OPTIMIZERS,
    BatchNorm,
    Conv,
    Dense,
    Dropout,
    Flatten,
    Layer,
    LayerNorm,
    Net,
    Pool,
    Shape,
)


def activated(layer: Layer, activation: str, norm: type[Layer] | None = None) -> list[Layer]:
    """Return `layer` with its activation, which comes after the normalisation if there is one."""
    if norm is None:
        return [replace(layer, activation=activation)]
    return [layer, norm(activation=activation)]


def dense(
    name: str,
    widths: Shape,
    batch: int,
    activation: str = "relu",
    norm: type[Layer] | None = None,
    dropout: float = 0.0,
) -> Net:
    layers: list[Layer] = []
    for units in widths[1:-1]:
        layers += activated(Dense(units), activation, norm)
        layers += [Dropout(dropout)] if dropout else []
    loss = "mse" if widths[-1] == 1 else "cross_entropy"
    return Net(name, widths[:1], (*layers, Dense(widths[-1])), batch, loss)


def convolutional(
    name: str,
    image: Shape,
    kernel: int,
    filters: Shape,
    widths: Shape,
    batch: int,
    activation: str = "relu",
    norm: type[Layer] | None = None,
) -> Net:
    layers: list[Layer] = []
    for count in filters:
        layers += [*activated(Conv(count, kernel), activation, norm), Pool()]
    head = [Dense(units, activation=activation) for units in widths[:-1]]
    return Net(name, image, (*layers, Flatten(), *head, Dense(widths[-1])), batch)


def other_shape(net: Net, seed: int) -> Net:
    """Return a network of the same kind, with each size drawn from 3/4 to 4/3 of its own."""
    rng = Random(f"{seed}/{net.name}")
    return net.resized(lambda size: round(size * (4 / 3) ** rng.uniform(-1, 1)))


TABLE_WIDTHS = (64, 256, 256, 256, 10)
TABLE = dense("table", TABLE_WIDTHS, 256)

WORKLOADS = [
    dense("tiny", (8, 32, 32, 1), 32),
    dense("default", (20, 100, 2), 200),
    dense("mnist", (784, 128, 10), 64),
    TABLE,
    dense("wide", (1024, 1024, 1024, 10), 512),
    convolutional("lenet", (28, 28, 1), 5, (6, 16), (120, 84, 10), 64),
    convolutional("face", (48, 48, 1), 3, (32, 64, 128), (128, 7), 64),
]

OTHER_SHAPES = [
    dense("tiny-odd", (5, 27, 19, 1), 17),
    dense("tiny-tanh", (6, 24, 24, 24, 1), 50, "tanh"),
    replace(dense("full-batch", (4, 32, 16, 4), 10_000, "tanh"), loss="mse"),
    dense("default-odd", (33, 75, 3), 129),
    dense("default-tanh", (13, 100, 1), 200, "tanh"),
    dense("mnist-odd", (601, 150, 26), 50),
    dense("table-odd", (91, 300, 200, 100, 7), 250),
    dense("table-norm", (48, 192, 192, 5), 128, norm=BatchNorm),
    dense("wide-odd", (900, 1100, 700, 33), 385),
    convolutional("lenet-colour", (32, 32, 3), 5, (6, 16), (120, 84, 10), 50),
    convolutional("lenet-tanh", (29, 29, 1), 5, (8, 20), (100, 10), 33, "tanh"),
    convolutional("face-colour", (32, 32, 3), 3, (24, 48, 96), (100, 10), 50),
    convolutional("face-norm", (48, 48, 1), 3, (32, 64, 128), (128, 7), 64, norm=BatchNorm),
]

# `table` with one thing changed. The first activation, loss and optimizer are its own.
FEATURES = [
    *(dense(name, TABLE_WIDTHS, TABLE.batch, name) for name in HIDDEN_ACTIVATIONS[1:]),
    *(replace(TABLE, name=name, loss=name) for name in list(LOSSES)[1:]),
    *(replace(TABLE, name=name, optimizer=name) for name in OPTIMIZERS[1:]),
    dense("dropout", TABLE_WIDTHS, TABLE.batch, dropout=0.2),
    dense("batch_norm", TABLE_WIDTHS, TABLE.batch, norm=BatchNorm),
    dense("layer_norm", TABLE_WIDTHS, TABLE.batch, norm=LayerNorm),
]
