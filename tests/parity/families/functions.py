"""Activations, losses and optimizers. A new one of the engine's gets its cases by itself."""

import numpy as np

import brisknet as bk
from brisknet import (
    SGD,
    Activation,
    Adam,
    AdamW,
    Conv2D,
    Dense,
    LayerNorm,
    RMSprop,
    losses,
    schedules,
)
from brisknet._base import _native
from brisknet._engine._output_loss import _OUTPUT_ACTIVATIONS
from parity.problem import (
    Case,
    class_indices,
    few_levels,
    images,
    mlp,
    normal,
    one_column,
    probabilities,
    row_weights,
)
from support import squared_error

ACTIVATIONS = _native.core.activations
LOSSES = [name for name in _native.core.losses if name != "custom"]
OPTIMIZERS = _native.core.optimizers


def last_activations(loss):
    return _OUTPUT_ACTIVATIONS.get(loss, ("linear", "tanh"))


def long_run(optimizer, **options):
    """Sixty steps through several arrays, where a miscounted step or a mixed-up state shows."""
    layers = [Dense(9, "tanh"), LayerNorm(), Dense(5, "silu"), Dense(2)]
    return Case(4, layers, optimizer=optimizer, epochs=20, **options)


def far_from_zero(rng, shape):
    return 8 * normal(rng, shape)


def wild_without_weight(rng, shape):
    """Their squares overflow float32."""
    return np.where(row_weights(shape[0])[:, None] == 0, 1e30, normal(rng, shape))


def log_loss(outputs, labels):
    """A user's loss that takes class indices."""
    chosen = np.eye(outputs.shape[1])[labels[:, 0].astype(int)] / len(labels)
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
    "tweedie power": mlp(3, "exp", loss=losses.Tweedie(1.2)),
    "one quantile": mlp(loss=losses.Quantile(0.8)),
    "three quantiles": mlp(loss=losses.Quantile((0.1, 0.5, 0.7)), targets=one_column),
    "smoothed classes": mlp(5, "softmax", loss=losses.CrossEntropy(0.2), weighted=True),
    "class probabilities": mlp(5, "softmax", targets=probabilities),
    "smoothed labels": mlp(1, "sigmoid", loss=losses.BinaryCrossEntropy(0.2)),
    "several labels": mlp(4, "sigmoid", targets=probabilities),
    "confident classes": Case(3, [Dense(4, "softmax")], inputs=far_from_zero),
    "confident labels": Case(3, [Dense(4, "sigmoid")], inputs=far_from_zero),
    "logits of classes": mlp(5, loss="cross_entropy", weighted=True),
    "logits of labels": mlp(4, loss=losses.BinaryCrossEntropy(0.1), targets=probabilities),
    "python loss of an image": Case((4, 5, 2), [Conv2D(3, 2)], loss=squared_error),
    "wild targets of no weight": mlp(weighted=True, targets=wild_without_weight),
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


CASES = dict(_activations()) | dict(_losses()) | LOSS_OPTIONS | OPTIMIZER_OPTIONS
