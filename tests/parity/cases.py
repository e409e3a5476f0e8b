"""The cases. Each runs against finite differences, PyTorch and every native build.

A new activation, loss or optimizer of the engine gets its cases here by itself.
"""

import numpy as np

import brisknet as bk
from brisknet import (
    SGD,
    Activation,
    Adam,
    AdamW,
    AvgPool1D,
    AvgPool2D,
    BatchNorm,
    Blend,
    CategoryEmbedding,
    Conv1D,
    Conv2D,
    Dense,
    Dropout,
    Flatten,
    GlobalAvgPool1D,
    GlobalAvgPool2D,
    LayerNorm,
    MaxPool1D,
    MaxPool2D,
    PeriodicEmbedding,
    PiecewiseEmbedding,
    RandomFlip,
    RandomShift,
    Rescale,
    RMSprop,
    Scale,
    Standardize,
    _native,
    losses,
    schedules,
)
from brisknet._engine._objective import _OUTPUT_ACTIVATIONS
from parity.problem import Case, class_indices, mostly_zero, normal, probabilities
from support import squared_error

ACTIVATIONS = _native.core.activations
LOSSES = [name for name in _native.core.losses if name != "custom"]
OPTIMIZERS = _native.core.optimizers


def last_activations(loss):
    return _OUTPUT_ACTIVATIONS.get(loss, ("linear", "tanh"))


def mlp(outputs=3, last=None, **options):
    return Case(7, [Dense(21, "tanh"), Dense(outputs, last)], **options)


def long_run(optimizer, **options):
    """Sixty steps through several arrays, where a miscounted step or a mixed-up state shows."""
    layers = [Dense(9, "tanh"), LayerNorm(), Dense(5, "silu"), Dense(2)]
    return Case(4, layers, optimizer=optimizer, epochs=20, **options)


def images(shape, *layers, **options):
    options = {"rows": 7, "optimizer": SGD(0.004, momentum=0.5)} | options
    return Case(shape, [*layers, Flatten(), Dense(3, "softmax")], **options)


def one_column(rng, shape):
    return normal(rng, shape[0])


def few_levels(rng, shape):
    """Many ties and zeros."""
    return rng.integers(-1, 2, shape)


def pixels(rng, shape):
    return rng.integers(256, size=shape, dtype=np.uint8)


def far_from_zero(rng, shape):
    return 8 * normal(rng, shape)


def log_loss(outputs, labels):
    """A user's loss that takes class indices."""
    chosen = np.eye(outputs.shape[1])[labels] / len(labels)
    return -np.sum(chosen * np.log(outputs)), -chosen / outputs


def _activations():
    for name in [*ACTIVATIONS, bk.LeakyReLU(0.3)]:
        yield (
            f"{name} in dense layers",
            Case(5, [Dense(19, name), Dense(2, name)], loss="mse", optimizer=SGD(0.002)),
        )
        yield (
            f"{name} in images",
            images((5, 4, 2), Conv2D(3, 2, activation=name), Conv2D(2, 2)),
        )
        yield f"{name} at zero", Case(6, [Activation(name), Dense(2)], inputs=few_levels)


def _losses():
    for name in LOSSES:
        for last in last_activations(name):
            for outputs in (2 if last == "softmax" else 1, 3, 18):
                yield f"{name} of {outputs} {last}", mlp(outputs, last, loss=name)
            yield f"weighted {name} of {last}", mlp(4, last, loss=name, weighted=True, rows=37)


LOSS_OPTIONS = {
    "huber delta": mlp(loss=losses.Huber(0.4)),
    "one quantile": mlp(loss=losses.Quantile(0.8)),
    "three quantiles": mlp(loss=losses.Quantile((0.1, 0.5, 0.7)), targets=one_column),
    "smoothed classes": mlp(5, "softmax", loss=losses.CrossEntropy(0.2), weighted=True),
    "class probabilities": mlp(5, "softmax", targets=probabilities),
    "smoothed labels": mlp(1, "sigmoid", loss=losses.BinaryCrossEntropy(0.2)),
    "several labels": mlp(4, "sigmoid", targets=probabilities),
    "confident classes": Case(3, [Dense(4, "softmax")], inputs=far_from_zero),
    "confident labels": Case(3, [Dense(4, "sigmoid")], inputs=far_from_zero),
    "python loss": mlp(3, "tanh", loss=squared_error),
    "weighted python loss": mlp(1, loss=squared_error, weighted=True, targets=one_column),
    "python loss of classes": mlp(4, "softmax", loss=log_loss, targets=class_indices),
    "an image as output": Case((4, 5, 2), [Conv2D(3, 2, activation="softmax")], loss="mse"),
    "labels for each pixel": Case(
        (4, 5, 2), [Conv2D(2, 3, activation="sigmoid")], targets=probabilities
    ),
}

OPTIMIZER_OPTIONS = {
    **{
        f"default {name}": Case(3, [Dense(4, "tanh"), Dense(2)], optimizer=name, epochs=10)
        for name in OPTIMIZERS
    },
    "momentum": long_run(SGD(0.01, 0.9)),
    "nesterov": long_run(SGD(0.01, 0.8, nesterov=True)),
    "adam options": long_run(Adam(0.01, 0.8, 0.95, 1e-3)),
    "adamw": long_run(AdamW(0.01, epsilon=1e-3, weight_decay=0.2)),
    "adamw sparing biases": long_run(
        AdamW(0.01, epsilon=1e-3, weight_decay=0.2, decay_biases=False)
    ),
    "rmsprop options": long_run(RMSprop(0.002, 0.9, 1e-3, 0.6)),
    "clip_norm": long_run(SGD(0.02, 0.5, clip_norm=1.5)),
    "clip_value": long_run(SGD(0.02, 0.5, clip_value=0.05)),
    "both clips": long_run(Adam(0.01, epsilon=1e-3, clip_norm=0.4, clip_value=0.1)),
    "schedule": long_run(SGD(schedules.Step(0.02, 7, 0.5), 0.5)),
    "python schedule": long_run(Adam(lambda step: 0.02 / (1 + step), epsilon=1e-3)),
    "no penalty": long_run(SGD(0.02), l2=0),
    "in order": mlp(shuffle=False),
    "row by row": Case(
        6, [Dense(40, "relu"), Dense(33, "relu"), Dense(2)], batch_size=1, optimizer=SGD(0.002)
    ),
    "full batch": mlp(batch_size=19, epochs=10),
    "rate factors": Case(
        4,
        [Dense(9, rate_factor=0.5), LayerNorm(bias_rate_factor=2), Dense(2, rate_factor=0)],
        optimizer=AdamW(0.01, epsilon=1e-3, weight_decay=0.2),
    ),
    "frozen first layer": Case(4, [Dense(9, "relu", trainable=False), Dense(2)]),
    "frozen inner layer": Case(
        4,
        [Dense(9, "tanh"), Dense(20, "relu", trainable=False), Dense(2)],
        optimizer=SGD(0.05, clip_norm=0.5),
    ),
}

DENSE_PATHS = {
    "depth blocks": Case(531, [Dense(541, "relu"), Dense(37, "tanh"), Dense(2)], rows=9, epochs=1),
    "packed strips": Case(
        150, [Dense(521, "tanh"), Dense(131, "gelu"), Dense(2)], rows=67, epochs=1
    ),
    "row blocks": Case(301, [Dense(35, "tanh"), Dense(310, "tanh"), Dense(3)], rows=701, epochs=1),
    "slices of rows": Case(
        5, [Dense(33, "tanh"), Dense(2, "softmax")], rows=3001, weighted=True, epochs=1
    ),
    "slices of columns": Case(
        300,
        [Dense(270, "relu"), Dense(200, "silu"), Dense(3)],
        rows=14,
        epochs=1,
        optimizer=SGD(0.002),
    ),
    "parts of the input": Case(
        1031,
        [Dense(301, "tanh"), Dense(70, "relu"), Dense(2)],
        rows=21,
        epochs=1,
        optimizer=SGD(0.002),
    ),
    "sorted sparse entries": Case(
        1400,
        [Dense(210, "tanh"), Dense(2)],
        rows=9,
        epochs=1,
        sparse=True,
        inputs=mostly_zero,
        optimizer=SGD(0.002),
    ),
    "one long row": Case(
        1100,
        [Dense(230, "relu"), Dense(50), Dense(1)],
        rows=2,
        epochs=1,
        inputs=mostly_zero,
        optimizer=SGD(1e-4),
    ),
    "narrow layers": Case(
        130, [Dense(4, "relu"), Dense(90, "relu"), Dense(7), Dense(65, "tanh"), Dense(1)]
    ),
    "many classes": Case(9, [Dense(301, "softmax")], rows=40),
    "wide adam": Case(
        90,
        [Dense(170, "tanh"), Dense(70, "tanh"), Dense(2)],
        rows=150,
        epochs=1,
        optimizer=Adam(epsilon=1e-3),
    ),
    "wide clipping": Case(
        90, [Dense(170, "tanh"), Dense(2)], rows=150, epochs=1, optimizer=SGD(0.1, clip_norm=0.5)
    ),
    "python loss on slices": Case(
        40, [Dense(90, "tanh"), Dense(2)], rows=500, epochs=1, loss=squared_error, weighted=True
    ),
    "sparse": Case(50, [Dense(21, "relu"), Dense(2)], sparse=True, inputs=mostly_zero),
    "sparse and narrow": Case(300, [Dense(2, "softmax")], sparse=True, inputs=mostly_zero),
    "sparse and long": Case(
        2100, [Dense(40, "tanh"), Dense(1)], sparse=True, inputs=mostly_zero, epochs=1
    ),
    "sparse and wide": Case(
        60,
        [Dense(230), BatchNorm(activation="tanh"), Dense(1)],
        rows=90,
        epochs=1,
        sparse=True,
        inputs=mostly_zero,
    ),
}

NORMALIZATION_AND_NOISE = {
    "batch norm folded": Case(6, [Dense(35), BatchNorm(0.3, 1e-3, "relu"), Dense(2)]),
    "batch norm folded, narrow": Case(70, [Dense(3), BatchNorm(), Activation("tanh"), Dense(2)]),
    "batch norm twice": Case(6, [Dense(9), BatchNorm(), Dropout(0.2), BatchNorm(), Dense(2)]),
    "batch norm not folded": Case(6, [BatchNorm(), Dense(17, "tanh"), BatchNorm(), Dense(2)]),
    "batch norm on a last row": Case(6, [Dense(9), BatchNorm(), Dense(2)], batch_size=9),
    "batch norm frozen": Case(6, [Dense(9), BatchNorm(trainable=False), Dense(2)]),
    "batch norm on slices": Case(
        40,
        [Dense(90), BatchNorm(activation="tanh"), Dropout(0.2), Dense(70), LayerNorm(), Dense(2)],
        rows=450,
        epochs=1,
    ),
    "batch norm on images": images(
        (7, 6, 3), BatchNorm(), Conv2D(5, 3), BatchNorm(activation="relu"), MaxPool2D()
    ),
    "batch norm after a pool": images((7, 6, 3), Conv2D(5, 2), MaxPool2D(), BatchNorm()),
    "layer norm": Case(6, [LayerNorm(), Dense(35), LayerNorm(1e-2, "relu"), Dense(2)], rows=150),
    "layer norm on images": images((7, 6, 5), LayerNorm(), Conv2D(18, 2), LayerNorm()),
    "scaling": Case(6, [Standardize(), Dense(9), Rescale(0.5, -1), Standardize(), Dense(2)]),
    "scaled pixels": images(
        (6, 5, 3), Rescale(1 / 255), Standardize(), Conv2D(4, 3), inputs=pixels
    ),
    "dropout": Case(
        6, [Dropout(0.1), Dense(37, "relu"), Dropout(0.5), Dense(16), Dropout(0), Dense(2)]
    ),
    "dropout on images": images(
        (5, 6, 3), Dropout(0.2), Conv2D(5, 2), Dropout(0.3), Conv2D(16, 2), Dropout(0.4)
    ),
    "augmentation": images((6, 7, 3), RandomFlip(), RandomShift(2), Conv2D(4, 3)),
    "inner augmentation": images(
        (6, 7, 1),
        Conv2D(5, 2),
        RandomFlip(False, True),
        RandomShift((1, 7)),
        RandomFlip(True, True),
    ),
}


def ending_in_codes(*levels):
    """The last columns hold codes, and some values that are none."""

    def inputs(rng, shape):
        codes = rng.integers(-1, np.add(levels, 1), (shape[0], len(levels)))
        codes = codes + 0.5 * (rng.random(codes.shape) < 0.1)
        return np.hstack([normal(rng, (shape[0], shape[1] - len(levels))), codes])

    return inputs


TABLE_LAYERS = {
    "codes": Case(5, [CategoryEmbedding((3, 7), 5), Dense(2)], inputs=ending_in_codes(3, 7)),
    "codes alone, of many levels": Case(
        3,
        [CategoryEmbedding((300, 2, 500), 17), Dense(2)],
        inputs=ending_in_codes(300, 2, 500),
        rows=90,
        epochs=1,
    ),
    "ramps": Case(7, [PiecewiseEmbedding(3, 2, 5, start=4), Dense(2)]),
    "one ramp of many columns": Case(
        37, [PiecewiseEmbedding(35, 1, 1, start=1), Dense(2)], optimizer=SGD(0.002)
    ),
    "waves": Case(
        4, [Dense(19), PeriodicEmbedding(17, 3, 5, 1, 0.3), Dense(2)], optimizer=SGD(0.002)
    ),
    "frozen embeddings": Case(
        4,
        [
            Dense(5, "tanh"),
            PeriodicEmbedding(2, trainable=False),
            PiecewiseEmbedding(3, terms=3, trainable=False),
            Scale(trainable=False),
            Blend("tanh", trainable=False),
            Dense(2),
        ],
    ),
    "learned factors": Case(6, [Scale(), Dense(19), Blend("mish"), Scale("tanh"), Dense(2)]),
    "learned factors on images": images((5, 4, 3), Scale(), Conv2D(5, 2), Blend("gelu")),
    "a table on slices": Case(
        22,
        [
            CategoryEmbedding((20, 4), rate_factor=0.5),
            PiecewiseEmbedding(18, 2, 4, decay_factor=3),
            PeriodicEmbedding(9, 2, 4, bias_rate_factor=2),
            Scale(decay_factor=0),
            Dense(70),
            Blend("silu"),
            Dense(2),
        ],
        inputs=ending_in_codes(20, 4),
        optimizer=AdamW(0.01, epsilon=1e-3, weight_decay=0.2, decay_biases=False),
        rows=450,
        epochs=1,
    ),
}

IMAGE_PATHS = {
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

CASES = {
    **dict(_activations()),
    **dict(_losses()),
    **LOSS_OPTIONS,
    **OPTIMIZER_OPTIONS,
    **DENSE_PATHS,
    **NORMALIZATION_AND_NOISE,
    **TABLE_LAYERS,
    **IMAGE_PATHS,
}
