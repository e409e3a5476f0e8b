"""Answers a keyword of Keras or PyTorch with the name that it has here."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# Each of our parameters, with its names elsewhere.
_NAMES = {
    "learning_rate": ("lr",),
    "beta1": ("beta_1", "betas"),
    "beta2": ("beta_2", "betas"),
    "alpha": ("rho",),
    "epsilon": ("eps",),
    "clip_norm": ("global_clipnorm", "clipnorm"),
    "clip_value": ("clipvalue",),
    "units": ("out_features", "hidden_size"),
    "filters": ("out_channels",),
    "initializer": ("kernel_initializer",),
    "bias": ("use_bias",),
    "stride": ("strides",),
    "dilation": ("dilation_rate",),
    "size": ("pool_size", "kernel_size", "output_dim", "embedding_dim", "scale_factor"),
    "tokens": ("input_dim", "num_embeddings"),
    "heads": ("num_heads",),
    "rate": ("p",),
    "slope": ("negative_slope",),
    "validation_fraction": ("validation_split",),
    "progress": ("verbose",),
    "restore_best": ("restore_best_weights",),
    "min_rate": ("min_lr",),
    "path": ("filepath",),
}
# Keywords whose job is done in another place.
_ADVICE = {
    **dict.fromkeys(
        ("in_features", "in_channels", "input_size", "num_features", "input_dim", "input_shape"),
        "Leave it out: a layer's input follows from the Network's input_shape.",
    ),
    "kernel_regularizer": "Pass l2 to Network.",
    "weight_decay": "Use AdamW, or pass l2 to Network.",
}


def _remedy(function: Callable[..., Any], keywords: Iterable[str]) -> str | None:
    parameters = inspect.signature(function).parameters
    for keyword in keywords:
        if keyword in parameters:
            continue
        if ours := [name for name in parameters if keyword in _NAMES.get(name, ())]:
            return f"takes no {keyword!r}. Use {' and '.join(map(repr, ours))}."
        if keyword in _ADVICE:
            return f"takes no {keyword!r}. {_ADVICE[keyword]}"
    return None


def translated(method: Callable[P, T]) -> Callable[P, T]:
    """Decorate a method. The tables are read only once a call has failed."""

    @functools.wraps(method)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return method(*args, **kwargs)
        except TypeError:
            if (remedy := _remedy(method, kwargs)) is None:
                raise
            owner = type(args[0]).__name__ if method.__name__ == "__init__" else method.__name__
            raise TypeError(f"{owner}: it {remedy}") from None

    return call
