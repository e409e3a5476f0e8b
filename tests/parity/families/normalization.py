"""Layers that shift and scale values."""

import numpy as np

from brisknet import (
    Activation,
    BatchNorm,
    Conv2D,
    Dense,
    Dropout,
    LayerNorm,
    MaxPool2D,
    Rescale,
    Standardize,
)
from parity.problem import (
    Case,
    images,
    mlp,
)
from parity.pytorch import F, torch


def pixels(rng, shape):
    return rng.integers(256, size=shape, dtype=np.uint8)


CASES = PATHS = {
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
    "batch norm unmeasured": Case(6, [Dense(9), BatchNorm(), Dense(2)], unmeasured=True),
    "batch norm unmeasured and still": Case(6, [BatchNorm(0), Dense(2)], unmeasured=True),
    "batch norm row by row": Case(
        6, [Dense(9), BatchNorm(0.2, 0.1), Dense(2)], rows=7, batch_size=1, unmeasured=True
    ),
    "batch norm of one row": Case(6, [Dense(9), BatchNorm(0.3), Dense(2)], rows=1),
    "scaled targets": mlp(scale_targets=True, weighted=True),
    "scaled images as targets": Case(
        (4, 5, 2), [Conv2D(3, 2, 1, 0, "tanh"), Dense(2)], scale_targets=True
    ),
}


def _batch_norm(layer, x, w, mode):
    gain, bias, *running = w
    mean, variance = (tensor.clone() for tensor in running)  # a shared layer's calls see the same
    if not (mode.training and layer.trainable):
        options = (False, 0, layer.epsilon)
        return F.batch_norm(x.movedim(-1, 1), mean, variance, gain, bias, *options).movedim(1, -1)

    def blended(mean, variance, x):
        unmeasured = (mean == 0) & (variance == 1) & (layer.momentum > 0)
        share, x = (
            torch.full_like(mean, layer.momentum).masked_fill(unmeasured, 1),
            x.flatten(0, -2),
        )
        own = x.var(0) if len(x) > 1 else (1 - share) * (x[0] - mean) ** 2
        return torch.lerp(mean, x.mean(0), share), torch.lerp(variance, own, share)

    def observe():
        for tensor, values in zip(running, blended(*running, x), strict=True):
            tensor.copy_(values)

    mode.after_step.append(observe)
    if x.numel() == len(gain):  # PyTorch refuses to train on one value per channel
        mean, variance = blended(mean, variance, x)
        return gain * (x - mean) * torch.rsqrt(variance + layer.epsilon) + bias
    options = (True, 0, layer.epsilon)
    return F.batch_norm(x.movedim(-1, 1), None, None, gain, bias, *options).movedim(1, -1)


TORCH = {
    "batch_norm": _batch_norm,
    "layer_norm": lambda layer, x, w, mode: F.layer_norm(x, x.shape[-1:], *w, layer.epsilon),
    "rescale": lambda layer, x, w, mode: x * layer.scale + layer.offset,
    "standardize": lambda layer, x, w, mode: (x - w[0]) / w[1],
    "target_scale": lambda layer, x, w, mode: torch.addcmul(w[0], x.flatten(1), w[1]).view_as(x),
}
