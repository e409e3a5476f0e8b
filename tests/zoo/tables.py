"""Stacks for rows of a table."""

from functools import partial

import brisknet as bk

NETWORKS = {
    "table": partial(
        bk.Network,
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
        input_shape=5,
        loss=bk.Quantile([0.2, 0.8]),
        optimizer=bk.AdamW(bk.schedules.Cosine(0.02, 40, 3), clip_norm=1.0),
        scale_targets=True,
    ),
    "embeddings": partial(
        bk.Network,
        [
            bk.CategoryEmbedding((3, 2), 4),
            bk.PiecewiseEmbedding(2, 3, 5, start=1),
            bk.PeriodicEmbedding(3, 2, 4, frequency_scale=0.3),
            bk.Scale(decay_factor=3),
            bk.Dense(7),
            bk.Blend("silu"),
            bk.Dense(2),
        ],
        input_shape=5,
        optimizer=bk.AdamW(0.02),
    ),
}
