"""One network's state as a JSON object and named arrays."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from brisknet._base import _checks
from brisknet._base._types import Array
from brisknet._engine._architecture import Architecture, Tensor
from brisknet._engine._state import Bookmark, Config, State
from brisknet._io._files import settings
from brisknet.layers._images import Convolution, Pooling
from brisknet.network import Network

MOST_LAYERS = 10_000
# The file's size bounds the weights, but a few bytes can describe an enormous image.
MOST_VALUES = 2**28
# The engine keeps a table of each convolution's pixels and of the outputs from the start.
MOST_PIXELS = MOST_OUTPUTS = 2**24

_ARGUMENTS = (
    "layers",
    "input_shape",
    "loss",
    "optimizer",
    "l2",
    "precision",
    "seed",
    "scale_targets",
)
_COUNTERS = ("steps", "epochs", "optimizer_steps")
_MOMENTS = ("first_moment", "second_moment")
_MOST_STEPS = 2**62  # leaves the engine's 64-bit counters room to go on


def encode(state: State, arrays: dict[str, Array], prefix: str) -> dict[str, Any]:
    """Describe a network, and add its arrays to `arrays`. Refuse what `decode` would."""
    described = {name: settings.encode(getattr(state.config, name)) for name in _ARGUMENTS}
    check_count("layers", len(state.config.layers), MOST_LAYERS)
    tensors = _architecture(state.config).tensors
    if not all(np.isfinite(array).all() for array in state.arrays["weights"]):
        raise ValueError("a weight is NaN or infinite. Set finite weights first.")
    # Plain SGD keeps no moment and RMSprop one, which spares up to two thirds of the file.
    moments = [store for store in _MOMENTS if any(map(np.any, state.arrays.get(store, ())))]
    for store in ("weights", *moments):
        for tensor, array in zip(tensors, state.arrays[store], strict=False):
            if store == "weights" or tensor.is_parameter:
                arrays[_name(prefix, store, tensor)] = array
    return described | {
        **{name: state.counters[name] for name in _COUNTERS},
        "epoch_steps": state.counters["epoch_steps"],
        "bookmark": state.bookmark and _encode_bookmark(state.bookmark, tensors, arrays, prefix),
        "moments": moments,
        "schedule_span": state.schedule_span,
        "scaling_fitted": state.scaling_fitted,
        "feature_names": state.feature_names,
    }


def decode(described: dict[str, Any], arrays: dict[str, Array], prefix: str) -> State:
    """Check a description against the arrays, and take its own out of `arrays`.

    No engine is built here: that waits until the file has shown all the weights that it claims.
    """
    check_count("layers", len(described["layers"]), MOST_LAYERS)
    if described["seed"] is None:  # which would draw one
        raise TypeError("seed must be an integer.")
    config = Config(**{name: settings.decode(described[name]) for name in _ARGUMENTS})
    tensors = _architecture(config).tensors
    dtype = np.dtype(np.float64 if config.precision == "float64" else np.float32)
    stores = {"weights": [_take(arrays, prefix, "weights", tensor, dtype) for tensor in tensors]}
    for store in described["moments"]:
        _checks.choice("a moment", store, _MOMENTS)
        stores[store] = [
            _take(arrays, prefix, store, tensor, dtype)
            if tensor.is_parameter
            else np.zeros(tensor.shape, dtype)
            for tensor in tensors
            if tensor.layer is not None
        ]
    names = described["feature_names"]
    if not (names is None or (isinstance(names, list) and all(type(n) is str for n in names))):
        raise TypeError("feature_names must be a list of strings.")
    first, end = (_checks.integer("schedule_span", n, 0, 2**64) for n in described["schedule_span"])
    counters = {name: _checks.integer(name, described[name], 0, _MOST_STEPS) for name in _COUNTERS}
    epoch_steps = described.get("epoch_steps", 0)
    counters["epoch_steps"] = _checks.integer("epoch_steps", epoch_steps, 0, counters["steps"])
    bookmark = described.get("bookmark")
    if bookmark is not None:
        bookmark = _decode_bookmark(bookmark, tensors, arrays, prefix, dtype)
    return State(
        config=config,
        arrays=stores,
        counters=counters,
        scaling_fitted=_checks.flag("scaling_fitted", described["scaling_fitted"]),
        feature_names=None if names is None else tuple(names),
        schedule_span=(first, end),
        bookmark=bookmark,
    )


def _encode_bookmark(
    bookmark: Bookmark, tensors: list[Tensor], arrays: dict[str, Array], prefix: str
) -> dict[str, Any]:
    for index, weights in enumerate(bookmark.weights.values()):
        for tensor, array in zip(tensors, weights, strict=True):
            arrays[_name(prefix, f"kept/{index}", tensor)] = array
    # The costs go as text, since JSON has no infinity.
    monitors = {key: [str(a), str(b), n] for key, (a, b, n) in bookmark.monitors.items()}
    return bookmark._asdict() | {"monitors": monitors, "weights": list(bookmark.weights)}


def _decode_bookmark(
    described: Any, tensors: list[Tensor], arrays: dict[str, Array], prefix: str, dtype: Any
) -> Bookmark:
    first, end, batches = (
        _checks.integer(name, described[name], 0, 2**128) for name in Bookmark._fields[:3]
    )
    monitors = {
        key: (float(cost), float(mark), _checks.integer("waited", waited, 0, _MOST_STEPS))
        for key, (cost, mark, waited) in described["monitors"].items()
    }
    weights = {
        str(key): [_take(arrays, prefix, f"kept/{index}", tensor, dtype) for tensor in tensors]
        for index, key in enumerate(described["weights"])
    }
    if not all(np.isfinite(array).all() for kept in weights.values() for array in kept):
        raise ValueError("a kept weight is NaN or infinite.")
    return Bookmark(first, end, batches, monitors, weights)


def build(state: State) -> Network:
    network = Network.__new__(Network)
    network.__setstate__(state)
    network.set_weights(state.arrays["weights"])  # for its checks of the values
    return network


def _name(prefix: str, store: str, tensor: Tensor) -> str:
    owner = "targets" if tensor.layer is None else tensor.layer
    return f"{prefix}/{store}/{owner}/{tensor.name}"


def _take(arrays: dict[str, Array], prefix: str, store: str, tensor: Tensor, dtype: Any) -> Array:
    name = _name(prefix, store, tensor)
    array = arrays.pop(name)
    if (array.shape, array.dtype) != (tensor.shape, dtype):
        raise ValueError(
            f"{name!r} is {array.dtype} of shape {array.shape}, but its layer takes {dtype} of "
            f"shape {tensor.shape}."
        )
    return array


def check_count(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise ValueError(f"there are {count:,} {what}, and the limit is {limit:,}.")


def _architecture(config: Config) -> Architecture:
    return Architecture(config.layers, config.input_shape, config.scale_targets)


def check_sizes(states: Iterable[State]) -> None:
    """Hold a file's networks, all together, to the limits on what one example takes."""
    values = pixels = outputs = 0
    for state in states:
        architecture = _architecture(state.config)
        outputs += architecture.outputs
        for layer, shape in zip(architecture.layers, architecture.shapes, strict=False):
            if isinstance(layer, (Convolution, Pooling)):
                top, left, bottom, right = layer.window(shape).padding
                height, width, channels = (1, *shape)[-3:]
                shape = (top + height + bottom, left + width + right, channels)
                pixels += shape[0] * shape[1]
            values += math.prod(shape)
    check_count("values in one example over all layers", values + outputs, MOST_VALUES)
    check_count("pixels over all convolutions and poolings", pixels, MOST_PIXELS)
    check_count("outputs", outputs, MOST_OUTPUTS)
