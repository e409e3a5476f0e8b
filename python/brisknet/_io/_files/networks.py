"""One network's state as a JSON object and named arrays."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from brisknet._base import _checks
from brisknet._base._types import Array, size_of
from brisknet._engine import _weights
from brisknet._engine._architecture import Tensor
from brisknet._engine._engine import Counters, Snapshot
from brisknet._engine._objective import Objective
from brisknet._engine._state import Bookmark, Config, State
from brisknet._io._files import settings
from brisknet.layers._graph import Composite, Graph

MOST_LAYERS = 10_000
# The file's size bounds the weights, but a few bytes can describe an enormous image.
MOST_VALUES = 2**28
# The engine keeps a table of each convolution's pixels and of the outputs from the start.
MOST_PIXELS = MOST_OUTPUTS = 2**24

_ARGUMENTS = ("graph", "optimizer", "l2", "precision", "seed", "scale_targets", "name")
_MOMENTS = ("first_moment", "second_moment")
_MOST_STEPS = 2**62  # leaves the engine's 64-bit counters room to go on


def encode(state: State, arrays: dict[str, Array], prefix: str) -> dict[str, Any]:
    """Describe a network, and add its arrays to `arrays`. Refuse what `decode` would."""
    config, snapshot = state.config, state.snapshot
    check_count("layers", _count_calls(config.graph), MOST_LAYERS)
    architecture = config.architecture()
    tensors = architecture.tensors
    if not all(np.isfinite(array).all() for array in (*snapshot.weights, *snapshot.unaveraged)):
        raise ValueError("a weight is NaN or infinite. Set finite weights first.")
    # Plain SGD keeps no moment and RMSprop one, which spares up to two thirds of the file.
    moments = [store for store in _MOMENTS if any(map(np.any, getattr(snapshot, store)))]
    for store in ("weights", *moments):
        for tensor, array in zip(tensors, getattr(snapshot, store), strict=True):
            if store == "weights" or tensor.is_parameter:
                stored = array.astype(np.int8) if tensor.is_int8 else array
                arrays[_name(prefix, store, tensor)] = stored
    for tensor, array in zip(tensors, snapshot.unaveraged, strict=False):
        arrays[_name(prefix, "unaveraged", tensor)] = array
    losses = Objective.of(architecture, config.loss, config.loss_weights, config.l2).losses
    return {
        **{name: settings.encode(getattr(config, name)) for name in _ARGUMENTS},
        "losses": [settings.encode(loss.setting) for loss in losses],
        "loss_weights": [loss.weight for loss in losses],
        **snapshot.counters._asdict(),
        "bookmark": state.bookmark and _encode_bookmark(state.bookmark, tensors, arrays, prefix),
        "moments": moments,
        "is_averaged": bool(snapshot.unaveraged),
        "schedule_span": state.schedule_span,
        "scaling_fitted": state.scaling_fitted,
        "feature_names": state.feature_names,
        "target_names": [(state.target_names or {}).get(name) for name, _ in config.graph.outputs],
    }


def decode(described: dict[str, Any], arrays: dict[str, Array], prefix: str) -> State:
    """Check a description against the arrays, and take its own out of `arrays`.

    No engine is built here: that waits until the file has shown all the weights that it claims.
    """
    config = _decode_config(described)
    architecture = config.architecture()
    tensors = architecture.tensors
    dtype = np.dtype(np.float64 if config.precision == "float64" else np.float32)
    stores = {}
    is_averaged = _checks.flag("is_averaged", described.get("is_averaged", False))
    for store in ["weights", "unaveraged"] if is_averaged else ["weights"]:
        stores[store] = [_take(arrays, prefix, store, tensor, dtype) for tensor in tensors]
        _weights.check_arrays(store, architecture, range(len(tensors)), stores[store], dtype)
    for store in described["moments"]:
        _checks.choice("a moment", store, _MOMENTS)
        stores[store] = [
            _take(arrays, prefix, store, tensor, dtype)
            if tensor.is_parameter
            else np.zeros(tensor.shape, dtype)
            for tensor in tensors
        ]
    counters = Counters(
        *(_checks.integer(name, described[name], 0, _MOST_STEPS) for name in Counters._fields)
    )
    _checks.integer("epoch_steps", counters.epoch_steps, 0, counters.steps)
    first, end = (_checks.integer("schedule_span", n, 0, 2**64) for n in described["schedule_span"])
    bookmark = described["bookmark"]
    return State(
        config=config,
        snapshot=Snapshot(counters=counters, **stores),
        scaling_fitted=_checks.flag("scaling_fitted", described["scaling_fitted"]),
        feature_names=tuple(
            _decode_names(names)
            for names, _ in zip(described["feature_names"], config.graph.inputs, strict=True)
        ),
        target_names={
            name: columns
            for (name, _), names in zip(
                config.graph.outputs, described["target_names"], strict=True
            )
            if (columns := _decode_names(names)) is not None
        },
        schedule_span=(first, end),
        bookmark=None
        if bookmark is None
        else _decode_bookmark(bookmark, tensors, arrays, prefix, dtype),
    )


def _decode_config(described: dict[str, Any]) -> Config:
    check_count("layers", len(described["graph"]["layers"]), MOST_LAYERS)
    if described["seed"] is None:  # which would draw one
        raise TypeError("seed must be an integer.")
    arguments = {name: settings.decode(described[name]) for name in _ARGUMENTS}
    check_count("layers", _count_calls(arguments["graph"]), MOST_LAYERS)
    names = [name for name, _ in arguments["graph"].outputs]
    losses = dict(zip(names, settings.decode(described["losses"]), strict=True))
    weights = dict(zip(names, described["loss_weights"], strict=True))
    return Config(loss=losses, loss_weights=weights, **arguments)


def _decode_names(names: Any) -> tuple[str, ...] | None:
    if not (names is None or (isinstance(names, list) and all(type(n) is str for n in names))):
        raise TypeError("the names of columns must be a list of strings.")
    return None if names is None else tuple(names)


def _count_calls(graph: Graph) -> int:
    """Count the engine's operations without making them, since nesting can multiply them."""
    sizes = [_count_calls(x.graph) if isinstance(x, Composite) else 1 for x in graph.layers]
    return sum(sizes[call.layer] for call in graph.calls)


def _encode_bookmark(
    bookmark: Bookmark, tensors: list[Tensor], arrays: dict[str, Array], prefix: str
) -> dict[str, Any]:
    for index, weights in enumerate(bookmark.weights.values()):
        for tensor, array in zip(tensors, weights, strict=True):
            arrays[_name(prefix, f"kept/{index}", tensor)] = array
    # The costs go as text, since JSON has no infinity.
    monitors = {
        key: [str(a), str(b), *counts] for key, (a, b, *counts) in bookmark.monitors.items()
    }
    return bookmark._asdict() | {"monitors": monitors, "weights": list(bookmark.weights)}


def _decode_bookmark(
    described: Any, tensors: list[Tensor], arrays: dict[str, Array], prefix: str, dtype: Any
) -> Bookmark:
    first, end, batches = (
        _checks.integer(name, described[name], 0, 2**128) for name in Bookmark._fields[:3]
    )
    monitors = {
        key: (
            float(cost),
            float(mark),
            _checks.integer("waited", waited, 0, _MOST_STEPS),
            _checks.integer("a monitor's epochs", epochs, 0, _MOST_STEPS),
        )
        for key, (cost, mark, waited, epochs) in described["monitors"].items()
    }
    weights = {
        str(key): [_take(arrays, prefix, f"kept/{index}", tensor, dtype) for tensor in tensors]
        for index, key in enumerate(described["weights"])
    }
    if not all(np.isfinite(array).all() for kept in weights.values() for array in kept):
        raise ValueError("a kept weight is NaN or infinite.")
    return Bookmark(first, end, batches, monitors, weights)


def _name(prefix: str, store: str, tensor: Tensor) -> str:
    return f"{prefix}/{store}/{tensor.layer}/{tensor.name}"


def _take(arrays: dict[str, Array], prefix: str, store: str, tensor: Tensor, dtype: Any) -> Array:
    name = _name(prefix, store, tensor)
    array, dtype = arrays.pop(name), np.dtype(np.float64) if tensor.is_float64 else dtype
    dtype = np.dtype(np.int8) if tensor.is_int8 else dtype
    if (array.shape, array.dtype) != (tensor.shape, dtype):
        raise ValueError(
            f"{name!r} is {array.dtype} of shape {array.shape}, but its layer takes {dtype} of "
            f"shape {tensor.shape}."
        )
    return array


def check_count(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise ValueError(f"there are {count:,} {what}, and the limit is {limit:,}.")


def check_sizes(states: Iterable[State]) -> None:
    """Hold a file's networks, all together, to the limits on what one example takes."""
    values = pixels = outputs = 0
    for state in states:
        architecture = state.config.architecture()
        outputs += sum(size_of(output.shape) for output in architecture.outputs)
        for _, sources, attributes in architecture.operations:
            shapes = [architecture.shapes[source] for source in sources]
            if isinstance(padding := attributes.get("padding"), list):
                *extents, channels = (extent or 1 for extent in shapes[0])
                extents = list(map(sum, zip(extents, padding[::2], padding[1::2], strict=True)))
                shapes[0] = (*extents, channels)
                pixels += math.prod(extents)
            values += sum(map(size_of, shapes))
    check_count("values in one example over all layers", values + outputs, MOST_VALUES)
    check_count("pixels over all convolutions and poolings", pixels, MOST_PIXELS)
    check_count("outputs", outputs, MOST_OUTPUTS)
