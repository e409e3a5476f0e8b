"""Networks for sequences, of a fixed length and of a free one."""

from functools import partial

import brisknet as bk

NETWORKS = {
    "recurrent": partial(
        bk.Network,
        [
            bk.RNN(3, True, True, nonlinearity="relu"),
            bk.GRU(4, True),
            bk.PositionEmbedding(9),
            bk.SelfAttention(2, bias=False),
            bk.LSTM(3, bidirectional=True),
            bk.Dense(2),
        ],
        input_shape=(6, 2),
        optimizer=bk.AdamW(0.01, decay_biases=False),
        l2=1e-3,
    ),
    "text of any length": partial(
        bk.Network,
        [
            bk.Embedding(11, 4),
            bk.PositionEmbedding(12),
            bk.Residual([bk.LayerNorm(0.1), bk.SelfAttention(2, causal=True), bk.Dropout(0.1)]),
            bk.LSTM(3, True),
            bk.Dense(5, "softmax"),
        ],
        input_shape=(None,),
    ),
    "signal of any length": partial(
        bk.Network,
        [
            bk.Standardize(),
            bk.Conv1D(4, 4, 2, "same", "tanh"),
            bk.BatchNorm(),
            bk.AvgPool1D(2, 1, "same"),
            bk.GRU(3, True, True),
            bk.Conv1D(3, 2, padding="causal"),
            bk.GlobalMaxPool1D(),
            bk.Dense(2),
        ],
        input_shape=(None, 3),
        scale_targets=True,
    ),
}
