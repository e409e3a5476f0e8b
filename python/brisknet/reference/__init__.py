"""brisknet's mathematics in plain NumPy, written to be read.

Start with `network.py`, which holds all of backpropagation. Everything is computed in float64.
Given the same weights and seed, a network here takes the same steps as a `brisknet.Network`, and
the parity tests hold the two together. The library itself never calls this package.

>>> import numpy as np
>>> from brisknet import reference
>>> rng = np.random.default_rng(0)
>>> X, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
>>> net = reference.Network(
...     [
...         reference.Dense(rng.normal(size=(2, 8)), np.zeros(8), activation=reference.tanh),
...         reference.Dense(rng.normal(size=(8, 2)), np.zeros(2), activation=reference.softmax),
...     ],
...     loss=reference.cross_entropy,
...     optimizer=reference.SGD(learning_rate=0.5),
... )
>>> losses = net.fit(X, y, epochs=200)
>>> net.predict(X).argmax(axis=1).tolist()
[0, 1, 1, 0]
"""

from .activations import ACTIVATIONS, Activation, leaky_relu, linear, relu, sigmoid, softmax, tanh
from .augmentation import ChannelDropout, Mixup, RandomAffine, RandomErase, RandomFlip, RandomShift
from .bfloat16 import Bfloat16, in_bfloat16, to_bfloat16
from .combining import Add, ChannelSlice, Concatenate, Join, Multiply, Subtract
from .general import Clip, Function, Mask, MatMul, Take
from .images import (
    AveragePool,
    Convolution,
    GlobalAveragePool,
    GlobalMaxPool,
    MaxPool,
    TransposedConvolution,
    UpSampling,
)
from .int8 import Int8Convolution, Int8Dense
from .layers import (
    TWINS,
    Dense,
    Dropout,
    Flatten,
    Layer,
    Mode,
    PReLU,
    Rescale,
    Reshape,
    Standardize,
    TargetScale,
)
from .lbfgs import lbfgs
from .losses import LOSSES, Custom, Loss, binary_cross_entropy, cross_entropy, mse
from .network import Call, Network, Output, Trace
from .normalization import BatchNorm, LayerNorm
from .optimizers import OPTIMIZERS, SGD, Adam, Optimizer, RMSprop
from .sequences import GRU, LSTM, RNN, Embedding, PositionEmbedding, SelfAttention
from .tables import Blend, CategoryEmbedding, PeriodicEmbedding, PiecewiseEmbedding, Scale

__all__ = [
    "ACTIVATIONS",
    "GRU",
    "LOSSES",
    "LSTM",
    "OPTIMIZERS",
    "RNN",
    "SGD",
    "TWINS",
    "Activation",
    "Adam",
    "Add",
    "AveragePool",
    "BatchNorm",
    "Bfloat16",
    "Blend",
    "Call",
    "CategoryEmbedding",
    "ChannelDropout",
    "ChannelSlice",
    "Clip",
    "Concatenate",
    "Convolution",
    "Custom",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "Function",
    "GlobalAveragePool",
    "GlobalMaxPool",
    "Int8Convolution",
    "Int8Dense",
    "Join",
    "Layer",
    "LayerNorm",
    "Loss",
    "Mask",
    "MatMul",
    "MaxPool",
    "Mixup",
    "Mode",
    "Multiply",
    "Network",
    "Optimizer",
    "Output",
    "PReLU",
    "PeriodicEmbedding",
    "PiecewiseEmbedding",
    "PositionEmbedding",
    "RMSprop",
    "RandomAffine",
    "RandomErase",
    "RandomFlip",
    "RandomShift",
    "Rescale",
    "Reshape",
    "Scale",
    "SelfAttention",
    "Standardize",
    "Subtract",
    "Take",
    "TargetScale",
    "Trace",
    "TransposedConvolution",
    "UpSampling",
    "binary_cross_entropy",
    "cross_entropy",
    "in_bfloat16",
    "lbfgs",
    "leaky_relu",
    "linear",
    "mse",
    "relu",
    "sigmoid",
    "softmax",
    "tanh",
    "to_bfloat16",
]
