"""Layers for rows of a table."""

import numpy as np

from brisknet import (
    SGD,
    AdamW,
    Blend,
    CategoryEmbedding,
    Conv2D,
    Dense,
    PeriodicEmbedding,
    PiecewiseEmbedding,
    Scale,
)
from parity.problem import (
    Case,
    images,
    normal,
)
from parity.pytorch import F, activate, torch


def ending_in_codes(*levels):
    """The last columns hold codes, and some values that are none."""

    def inputs(rng, shape):
        codes = rng.integers(-1, np.add(levels, 1), (shape[0], len(levels)))
        return np.hstack([normal(rng, (shape[0], shape[1] - len(levels))), codes])

    return inputs


CASES = PATHS = {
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


def _category_embedding(layer, x, w, mode):
    parts = [x[:, : -len(layer.levels)]]
    for codes, table in zip(x.T[-len(layer.levels) :], w[0].split(layer.levels), strict=True):
        is_code = torch.isin(codes, torch.arange(len(table)))
        parts.append(F.embedding((codes * is_code).long(), table) * is_code[:, None])
    return torch.cat(parts, 1)


def _ramps(x, w):
    edges = torch.linspace(-1, 1, len(w[0]) + 1, dtype=torch.float64)[:, None]
    return F.hardtanh(2 * (x - edges[:-1]) / edges.diff(dim=0) - 1)


def _waves(x, w):
    return torch.cos(2 * torch.pi * (w[2] * x + w[1]))


def _number_embedding(basis):
    def embed(layer, x, w, mode):
        terms = basis(x[:, None, layer.start : layer.start + layer.columns], w)
        return torch.cat([x, (terms[:, :, None] * w[0]).sum(1).flatten(1)], 1)

    return embed


TORCH = {
    "blend": lambda layer, x, w, mode: torch.lerp(x, activate(layer.function, x), w[0]),
    "category_embedding": _category_embedding,
    "periodic_embedding": _number_embedding(_waves),
    "piecewise_embedding": _number_embedding(_ramps),
    "scale": lambda layer, x, w, mode: x * w[0],
}
