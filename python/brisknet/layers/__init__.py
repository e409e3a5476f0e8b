"""Layers. They are immutable descriptions; the weights belong to the `Network`."""

from brisknet.layers._base import Layer, LeakyReLU
from brisknet.layers._basic import Activation, Dense, Dropout, Flatten
from brisknet.layers._images import (
    AvgPool1D,
    AvgPool2D,
    Conv1D,
    Conv2D,
    GlobalAvgPool1D,
    GlobalAvgPool2D,
    MaxPool1D,
    MaxPool2D,
    RandomFlip,
    RandomShift,
)
from brisknet.layers._normalization import BatchNorm, LayerNorm, Rescale, Standardize
from brisknet.layers._tables import (
    Blend,
    CategoryEmbedding,
    PeriodicEmbedding,
    PiecewiseEmbedding,
    Scale,
)

__all__ = [
    "Activation",
    "AvgPool1D",
    "AvgPool2D",
    "BatchNorm",
    "Blend",
    "CategoryEmbedding",
    "Conv1D",
    "Conv2D",
    "Dense",
    "Dropout",
    "Flatten",
    "GlobalAvgPool1D",
    "GlobalAvgPool2D",
    "Layer",
    "LayerNorm",
    "LeakyReLU",
    "MaxPool1D",
    "MaxPool2D",
    "PeriodicEmbedding",
    "PiecewiseEmbedding",
    "RandomFlip",
    "RandomShift",
    "Rescale",
    "Scale",
    "Standardize",
]
