"""Checks the weights that users give, and moves weights between layers and lists."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from brisknet._base._types import Array, Data
from brisknet._data import _arrays
from brisknet._engine._architecture import Architecture
from brisknet.layers._base import Layer
from brisknet.layers._graph import Graph, primitives, with_primitives
from brisknet.layers._weighted import WeightedLayer


def check_array(
    operation: str, architecture: Architecture, position: int, value: Data, dtype: Any
) -> Array:
    tensor = architecture.tensors[position]
    what = f"{operation}: {tensor.name} of {architecture.labels[tensor.layer]}"
    array = _arrays.as_finite(what, value, dtype)
    if array.shape != tensor.shape:
        is_turned = array.shape[::-1] == tensor.shape
        hint = " Transpose it: W is (inputs, units)." if is_turned else ""
        raise ValueError(f"{what} must have shape {tensor.shape}, not {array.shape}.{hint}")
    if tensor.name == "variance" and array.min() < 0:
        raise ValueError(f"{what} must not be negative.")
    if tensor.name == "deviation" and array.min() <= 0:
        raise ValueError(f"{what} must be positive.")
    return _arrays.as_finite(what, value, np.float64) if tensor.is_float64 else array


def check_arrays(
    operation: str,
    architecture: Architecture,
    positions: Sequence[int],
    arrays: Any,
    dtype: Any,
    owner: str = "the network",
) -> dict[int, Array]:
    """Check the arrays for some positions of `get_weights`, and return them by position."""
    if not isinstance(arrays, (list, tuple)):
        raise TypeError(f"{operation}: pass a list of arrays, as get_weights returns.")
    if len(arrays) != len(positions):
        tensors = [architecture.tensors[position] for position in positions]
        wanted = ", ".join(f"{tensor.name} {tensor.shape}" for tensor in tensors)
        raise ValueError(
            f"{operation}: got {len(arrays)} arrays, but {owner} has {len(tensors)}: [{wanted}]."
        )
    return {
        position: check_array(operation, architecture, position, array, dtype)
        for position, array in zip(positions, arrays, strict=True)
    }


def starting_weights(architecture: Architecture, graph: Graph, dtype: Any) -> dict[int, Array]:
    """Return the arrays that the layers of `graph` were given, by position."""
    arrays: dict[int, Array] = {}
    for index, layer in enumerate(primitives(graph.layers)):
        if isinstance(layer, WeightedLayer) and layer.weights is not None:
            positions, label = architecture.positions(index), architecture.labels[index]
            arrays |= check_arrays("Network", architecture, positions, layer.weights, dtype, label)
    return arrays


def _with(layer: Layer, weights: Sequence[Array] | None) -> Layer:
    if not isinstance(layer, WeightedLayer) or layer.weights is weights:
        return layer
    return replace(layer, weights=weights)


def without_weights(graph: Graph) -> Graph:
    bare = (_with(layer, None) for layer in primitives(graph.layers))
    return graph._replace(layers=with_primitives(graph.layers, bare))


def carrying(architecture: Architecture, weights: Sequence[Array]) -> list[Layer]:
    """Return each of the architecture's layers with its arrays among `weights`."""
    return [
        _with(layer, [weights[position] for position in architecture.positions(index)])
        for index, layer in enumerate(architecture.layers)
    ]
