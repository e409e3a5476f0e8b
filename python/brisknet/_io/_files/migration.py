"""Brings an older file's record and arrays to the present format, one format at a time.

Whatever follows a migration knows only the present format.
"""

from typing import Any

import numpy as np

from brisknet._base._types import Array

# In format 1, the first layer of these types decided whether the input's channel was implied.
_FLAT_TYPES = (
    "dense",
    "flatten",
    "category_embedding",
    "piecewise_embedding",
    "periodic_embedding",
)


def migrate(
    record: dict[str, Any], arrays: dict[str, Array]
) -> tuple[dict[str, Any], dict[str, Array]]:
    if record["format"] == 1:
        arrays = dict(arrays)
        listed = enumerate(record["networks"])
        networks = [_stack_to_graph(old, arrays, f"networks/{index}") for index, old in listed]
        record = record | {"format": 2, "networks": networks}
    return record, arrays


def _spatial_axes(kind: str) -> int | None:
    if kind.endswith("_2d") or kind in ("random_flip", "random_shift"):
        return 2
    if kind.endswith("_1d"):
        return 1
    return 0 if kind in _FLAT_TYPES else None


def _stack_to_graph(old: dict[str, Any], arrays: dict[str, Array], prefix: str) -> dict[str, Any]:
    """Format 1 holds a list of layers with one loss, and the target scale apart from them."""
    layers, shape = old["layers"], old["input_shape"]
    kinds = [layer["type"] for layer in layers]
    axes = next((axes for axes in map(_spatial_axes, kinds) if axes is not None), None)
    is_implied = len(shape) == axes
    graph = {
        "type": "graph",
        "inputs": [
            {"name": "input", "shape": shape + [1] * is_implied, "implied_channel": is_implied}
        ],
        "layers": layers,
        "calls": [[index, [index]] for index in range(len(layers))],
        "outputs": [["output", len(layers)]],
        "is_keyed": False,
    }
    for name in ("mean", "deviation"):
        if (key := f"{prefix}/weights/targets/{name}") in arrays:
            arrays[f"{prefix}/weights/{len(layers)}/{name}"] = arrays.pop(key)
    for index, kind in enumerate(kinds):
        if kind == "standardize":
            key = f"{prefix}/weights/{index}/mean"
            arrays[key] = arrays[key].astype(np.float64)
    return old | {
        "graph": graph,
        "losses": [old["loss"]],
        "loss_weights": [1.0],
        "name": None,
        "epoch_steps": 0,
        "bookmark": None,
        "feature_names": [old["feature_names"]],
        "target_names": [None],
    }
