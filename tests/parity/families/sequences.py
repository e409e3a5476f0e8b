"""Recurrence, attention, embeddings, a target at each step, and free lengths."""

import numpy as np

import brisknet as bk
from brisknet import (
    GRU,
    LSTM,
    RNN,
    BatchNorm,
    Conv1D,
    Dense,
    Dropout,
    Embedding,
    GlobalAvgPool1D,
    GlobalMaxPool1D,
    LayerNorm,
    PositionEmbedding,
    Residual,
    SelfAttention,
)
from brisknet.reference import Mode
from parity.problem import Case, probabilities
from parity.pytorch import F, torch
from support import squared_error

TOKENS = 23
SHORT = range(1, 12)


def tokens(rng, shape):
    return rng.integers(TOKENS, size=shape)


def free(layers, channels=3, lengths=SHORT, **options):
    options = {"rows": 11, "epochs": 2} | options
    return Case((None, channels) if channels else (None,), layers, lengths=lengths, **options)


def transformer(width, longest):
    return [
        Embedding(TOKENS, width),
        PositionEmbedding(longest),
        Residual([LayerNorm(0.01), SelfAttention(2, causal=True), Dropout(0.1)]),
        Residual([LayerNorm(0.01), Dense(2 * width, "gelu"), Dense(width)]),
        Dense(TOKENS, "softmax"),
    ]


def tagger(words, signal, user):
    joined = bk.concatenate([Embedding(TOKENS, 5)(words), signal[..., 1:]]) * Dense(7)(user)
    shared = GRU(7, True)
    hidden = shared(shared(joined) - joined)
    return {"tags": Dense(3, "softmax")(hidden), "score": GlobalAvgPool1D()(hidden)}


FACTORS = {"rate_factor": 0.5, "bias_rate_factor": 2.0, "decay_factor": 3.0}
CELLS = {"rnn": RNN, "gru": GRU, "lstm": LSTM}

CASES = PATHS = {
    **{
        f"{name}, stacked": Case(
            (6, 5), [cell(17, True, True), cell(1, True), cell(35, False, True)]
        )
        for name, cell in CELLS.items()
    },
    **{
        f"{name}, free, several groups of rows": free(
            [cell(9, True, True), cell(5, False, True), Dense(2)], rows=53, batch_size=50, epochs=1
        )
        for name, cell in CELLS.items()
    },
    "rnn of relu": Case((5, 3), [RNN(7, True, True, nonlinearity="relu"), Dense(2)], rows=7),
    "recurrence of one step": Case((1, 1), [GRU(3, True), LSTM(2, True, True), RNN(1)]),
    "wide recurrence": Case((3, 70), [LSTM(131, True), GRU(67), Dense(2)], rows=51, epochs=1),
    "long recurrence": Case((301, 2), [GRU(5, True), LSTM(3, False, True)], rows=3, epochs=1),
    "frozen recurrence": Case(
        (4, 3),
        [Dense(4), GRU(5, True, trainable=False), SelfAttention(1, trainable=False), Dense(2)],
    ),
    "factors of sequence layers": Case(
        (4,),
        [
            Embedding(TOKENS, 3, **FACTORS),
            LSTM(3, True, True, **FACTORS),
            SelfAttention(2, **FACTORS),
        ],
        inputs=tokens,
        optimizer=bk.AdamW(0.01, epsilon=0.1, weight_decay=0.5, decay_biases=False),
    ),
    "attention": Case((7, 6), [SelfAttention(6), SelfAttention(2, True, bias=False), Dense(2)]),
    "attention, wide heads": Case((5, 70), [SelfAttention(1), SelfAttention(2, True)], rows=5),
    "attention in blocks": Case(
        (135, 6), [SelfAttention(2), SelfAttention(1, True), Dense(1)], rows=3, epochs=1
    ),
    "attention in blocks, free": free(
        [SelfAttention(3, True), SelfAttention(1)], 3, [1, 2, 15, 16, 17, 48, 49, 64, 65, 131]
    ),
    "transformer": Case((9,), transformer(10, 12), inputs=tokens, rows=7, weighted=True),
    "transformer, free": free(transformer(18, 11), None, inputs=tokens, weighted=True),
    "bag of words": free(
        [Embedding(TOKENS, 33), GlobalAvgPool1D(), Dense(2, "softmax")], None, inputs=tokens
    ),
    "largest of a signal": Case(
        (9, 2), [Conv1D(18, 3, padding="causal"), GlobalMaxPool1D(), Dense(2)]
    ),
    "probabilities at each step": Case(
        (5, 3), [GRU(4, True), Dense(19)], loss=bk.CrossEntropy(0.1), targets=probabilities
    ),
    "free convolutions": free(
        [
            Conv1D(5, 3, activation="tanh"),
            Conv1D(17, 4, 2, "same", "relu"),
            Conv1D(3, 3, padding="causal"),
            Conv1D(2, 2, 3, (2, 1)),
        ],
        lengths=range(3, 20),
    ),
    "free dilated convolutions": free(
        [
            Conv1D(17, 2, activation="tanh", dilation=2),
            Conv1D(5, 3, padding="causal", dilation=4),
            Conv1D(3, 2, padding="same", dilation=3),
            Conv1D(2, 3, 2, "same", dilation=2),
        ],
        lengths=range(3, 20),
    ),
    "free pools": free(
        [Dense(17), bk.MaxPool1D(3, 2, "same"), bk.AvgPool1D(2, 1, 1), GlobalMaxPool1D()]
    ),
    "free statistics and noise": free(
        [
            bk.Standardize(),
            Dropout(0.2),
            Conv1D(17, 2, padding="same"),
            BatchNorm(activation="tanh"),
            Dropout(0.3),
            bk.Scale(),
            bk.PReLU(),
            bk.ChannelDropout(0.2),
            bk.Blend("tanh"),
            bk.Rescale(0.5, 1),
            Dense(2),
        ]
    ),
    "free scaled targets": free([GRU(3, True)], scale_targets=True, weighted=True),
    "free labels": free([RNN(4, True), Dense(1, "sigmoid")]),
    "free quantiles": free([RNN(4, True), Dense(2)], loss=bk.Quantile((0.1, 0.9))),
    "free python loss": free([LSTM(2, True)], loss=squared_error, weighted=True),
    "free graph": Case(
        {"words": (None,), "signal": (None, 3), "user": 4},
        tagger,
        inputs={"words": tokens},
        lengths=SHORT,
        rows=9,
        weighted="tags",
    ),
}


def _call(module, arrays, *arguments, **options):
    """Run one of PyTorch's modules on our arrays, which are its own transposed."""
    names = [name for name, _ in module.named_parameters()]
    parameters = {name: array.t() for name, array in zip(names, arrays, strict=True)}
    return torch.func.functional_call(module, parameters, arguments, options)


def _recurrent(layer, x, w, mode):
    options = {"nonlinearity": layer.nonlinearity} if isinstance(layer, RNN) else {}
    module = getattr(torch.nn, type(layer).__name__)(
        x.shape[-1], layer.units, batch_first=True, bidirectional=layer.bidirectional, **options
    )
    steps, last = _call(module, w, x)
    last = last[0] if isinstance(layer, LSTM) else last
    return steps if layer.return_sequences else torch.cat(tuple(last), dim=-1)


def _attention(layer, x, w, mode):
    module = torch.nn.MultiheadAttention(
        x.shape[-1], layer.heads, bias=layer.bias, batch_first=True
    )
    future = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
    return _call(module, w, x, x, x, attn_mask=future if layer.causal else None)[0]


TORCH = {
    "embedding": lambda layer, x, w, mode: F.embedding(x.long(), w[0]),
    "global_max_pool_1d": lambda layer, x, w, mode: x.max(1).values,
    "gru": _recurrent,
    "lstm": _recurrent,
    "position_embedding": lambda layer, x, w, mode: x + w[0][: x.shape[1]],
    "rnn": _recurrent,
    "self_attention": _attention,
}


def _from_zero(twin, x, z):
    """ReLU bends where p + q is zero."""
    if twin.nonlinearity != "relu":
        return np.zeros(1)
    runs = [twin._run(x[:, order], arrays, Mode(False)) for order, arrays in twin._directions()]
    return np.array([p + q for _, arguments in runs for p, q, *_ in arguments])


KINKS = {"global_max_pool_1d": lambda twin, x, z: x - z[:, None], "rnn": _from_zero}
