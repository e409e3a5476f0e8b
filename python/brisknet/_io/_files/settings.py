"""Layers, losses, optimizers and schedules as JSON: {"type": name, argument: value, ...}.

Every argument is written, so that a changed default changes no saved model. An argument that a
later release adds must default to the earlier behaviour, since older files lack it.
"""

from dataclasses import fields
from typing import Any

from brisknet import layers, losses, optimizers, schedules
from brisknet._base._checks import Settings
from brisknet._engine._state import Unsaved
from brisknet._io._files.container import UnknownNameError

# All that a file can make the loader construct. Add names freely; never change or drop one.
TYPES: dict[str, type[Settings]] = {
    "activation": layers.Activation,
    "avg_pool_1d": layers.AvgPool1D,
    "avg_pool_2d": layers.AvgPool2D,
    "batch_norm": layers.BatchNorm,
    "blend": layers.Blend,
    "category_embedding": layers.CategoryEmbedding,
    "conv_1d": layers.Conv1D,
    "conv_2d": layers.Conv2D,
    "dense": layers.Dense,
    "dropout": layers.Dropout,
    "flatten": layers.Flatten,
    "global_avg_pool_1d": layers.GlobalAvgPool1D,
    "global_avg_pool_2d": layers.GlobalAvgPool2D,
    "layer_norm": layers.LayerNorm,
    "leaky_relu": layers.LeakyReLU,
    "max_pool_1d": layers.MaxPool1D,
    "max_pool_2d": layers.MaxPool2D,
    "periodic_embedding": layers.PeriodicEmbedding,
    "piecewise_embedding": layers.PiecewiseEmbedding,
    "random_flip": layers.RandomFlip,
    "random_shift": layers.RandomShift,
    "rescale": layers.Rescale,
    "scale": layers.Scale,
    "standardize": layers.Standardize,
    "binary_cross_entropy": losses.BinaryCrossEntropy,
    "cross_entropy": losses.CrossEntropy,
    "huber": losses.Huber,
    "quantile": losses.Quantile,
    "adam": optimizers.Adam,
    "adamw": optimizers.AdamW,
    "lbfgs": optimizers.LBFGS,
    "rmsprop": optimizers.RMSprop,
    "sgd": optimizers.SGD,
    "cosine_schedule": schedules.Cosine,
    "exponential_schedule": schedules.Exponential,
    "inverse_time_schedule": schedules.InverseTime,
    "one_cycle_schedule": schedules.OneCycle,
    "step_schedule": schedules.Step,
    "unsaved": Unsaved,
}
_NAMES = {kind: name for name, kind in TYPES.items()}


def _arguments(kind: type[Settings]) -> list[str]:
    return [field.name for field in fields(kind) if field.compare]  # not the starting weights


def encode(value: Any) -> Any:
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, tuple):
        return list(map(encode, value))
    kind = type(value)
    if kind in _NAMES:
        arguments = {name: encode(getattr(value, name)) for name in _arguments(kind)}
        return {"type": _NAMES[kind], **arguments}
    if isinstance(value, (layers.Layer, layers.LeakyReLU, optimizers.Optimizer)):
        raise TypeError(
            f"save: a model file holds no code, so it cannot hold your class {kind.__name__}. Use "
            "brisknet's own layers and optimizers, or pickle the network."
        )
    if not (callable(value) or isinstance(value, losses.Loss)):
        raise TypeError(f"save: a model file cannot hold the setting {value!r}.")
    return encode(Unsaved(str(getattr(value, "__name__", kind.__name__))))


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(decode, value))
    if not isinstance(value, dict):
        return value
    arguments = dict(value)
    name = arguments.pop("type")
    if name not in TYPES:
        raise UnknownNameError(f"the type {name!r:.80}")
    if unknown := arguments.keys() - _arguments(TYPES[name]):
        raise UnknownNameError(f"the argument {min(unknown)!r:.80} of {name!r}")
    return TYPES[name](**{key: decode(item) for key, item in arguments.items()})
