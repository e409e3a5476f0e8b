"""Train and run small and medium neural networks on a CPU, fast."""

from brisknet import callbacks, metrics, schedules
from brisknet._model import DivergenceError
from brisknet._native import build_info, get_num_threads, set_num_threads
from brisknet.callbacks import Callback, Checkpoint, EarlyStopping, History, ReduceOnPlateau, Run
from brisknet.inspection import GradientReport, Trace, check_gradients
from brisknet.layers import (
    Activation,
    AvgPool1D,
    AvgPool2D,
    BatchNorm,
    Conv1D,
    Conv2D,
    Dense,
    Dropout,
    Flatten,
    GlobalAvgPool1D,
    GlobalAvgPool2D,
    Layer,
    LayerNorm,
    LeakyReLU,
    MaxPool1D,
    MaxPool2D,
    RandomFlip,
    RandomShift,
    Rescale,
    Standardize,
)
from brisknet.loading import from_torch, load
from brisknet.losses import BinaryCrossEntropy, CrossEntropy, Huber, Quantile
from brisknet.network import Network
from brisknet.optimizers import LBFGS, SGD, Adam, AdamW, RMSprop

__version__ = "0.1.0"

__all__ = [
    "LBFGS",
    "SGD",
    "Activation",
    "Adam",
    "AdamW",
    "AvgPool1D",
    "AvgPool2D",
    "BatchNorm",
    "BinaryCrossEntropy",
    "Callback",
    "Checkpoint",
    "Conv1D",
    "Conv2D",
    "CrossEntropy",
    "Dense",
    "DivergenceError",
    "Dropout",
    "EarlyStopping",
    "Flatten",
    "GlobalAvgPool1D",
    "GlobalAvgPool2D",
    "GradientReport",
    "History",
    "Huber",
    "Layer",
    "LayerNorm",
    "LeakyReLU",
    "MaxPool1D",
    "MaxPool2D",
    "Network",
    "Quantile",
    "RMSprop",
    "RandomFlip",
    "RandomShift",
    "ReduceOnPlateau",
    "Rescale",
    "Run",
    "Standardize",
    "Trace",
    "build_info",
    "callbacks",
    "check_gradients",
    "from_torch",
    "get_num_threads",
    "load",
    "metrics",
    "schedules",
    "set_num_threads",
]
