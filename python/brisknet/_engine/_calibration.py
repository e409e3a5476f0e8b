"""Turns a network's dense and convolutional layers into int8, from the values that they meet."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields, replace
from typing import NamedTuple, Self

import numpy as np

from brisknet._base._types import Array, Data, size_of
from brisknet._data import _arrays
from brisknet._data._sequences import Sequences, is_free
from brisknet._engine._engine import Snapshot
from brisknet._engine._model import Model
from brisknet._engine._rare_rows import RareRows, rare_rows
from brisknet._engine._state import State
from brisknet.layers import Conv1D, Conv2D, Dense, Layer
from brisknet.layers._graph import with_primitives
from brisknet.layers._int8 import Int8Conv1D, Int8Conv2D, Int8Dense, Int8Layer

LARGEST = 127  # of a weight and of an activation
_MOST_PRODUCTS = (2**31 - 1) // LARGEST**2
_VALUES_AT_ONCE = 2**22
_LEAST_SHARES = 1e-3, 1e-4, 0.0  # each is tried as the limit on which rare rows get room
_INT8_KINDS: dict[type[Layer], type[Int8Layer]] = {
    Dense: Int8Dense,
    Conv1D: Int8Conv1D,
    Conv2D: Int8Conv2D,
}


class Extent(NamedTuple):
    """What each channel of a layer's input was seen to hold."""

    low: Array
    high: Array
    total: Array
    size: int

    @classmethod
    def of(cls, values: Array) -> Self:
        lines = values.reshape(-1, values.shape[-1])
        low, high = lines.min(axis=0).astype(float), lines.max(axis=0).astype(float)
        return cls(low, high, lines.sum(axis=0, dtype=float), len(lines))

    def widened(self, low: Array | float, high: Array | float) -> Self:
        return self._replace(low=np.minimum(self.low, low), high=np.maximum(self.high, high))

    def merged(self, other: Self) -> Self:
        wide = self.widened(other.low, other.high)
        return wide._replace(total=self.total + other.total, size=self.size + other.size)


def _spans_with_room(extent: Extent, W: Array) -> Array:
    """Return how wide a range each channel's 127 steps are to cover.

    A channel's effect is its span times the size of its weights, which no choice of units changes.
    A channel of little effect can afford coarse steps, and may well exceed what a sample showed of
    it, as a rarely active ReLU does. So its range grows half way to the largest effect, on a
    logarithmic scale. A small sample leaves more room for all.
    """
    spans, magnitudes = extent.high - extent.low, np.abs(extent.high)
    squares = np.square(W).sum(axis=0)  # (channels, units)
    unit_squares = spans**2 @ squares
    sizes = np.sqrt(squares @ _inverse(unit_squares))
    effects = spans * sizes
    wanted = np.sqrt(np.maximum(effects, effects.max() / 16) * effects.max()) * _inverse(sizes)
    wanted = np.where(wanted > 0, wanted, np.where(spans > 0, spans, magnitudes))
    return np.clip(wanted * (1 + 2 / math.sqrt(extent.size)), 1e-30, 1e30)


def _inverse(values: Array) -> Array:
    return np.asarray(np.divide(1, values, out=np.zeros_like(values), where=values > 0))


def _input_scales(extent: Extent, W: Array) -> tuple[Array, Array]:
    """Return each channel's scale and offset. Both ends of its extent fall on whole steps, so that
    zeros and one-hot columns lose nothing."""
    spans = extent.high - extent.low
    steps = _spans_with_room(extent, W) / LARGEST
    used = np.floor(spans / steps)
    steps = np.where(used > 0, spans / np.maximum(used, 1), steps)
    below = (LARGEST - used) // 2
    # What was never negative is not expected to be.
    below = np.where(extent.low >= 0, np.minimum(below, np.ceil(extent.low / steps)), below)
    return (1 / steps).astype(np.float32), (below - extent.low / steps).astype(np.float32)


def int8_arrays(extent: Extent, W: Array, b: Array | float = 0.0) -> list[Array]:
    """Return an `Int8Layer`'s arrays. Its bias makes up for the rounding of W, on average."""
    cells = W.reshape(-1, *W.shape[-2:]).astype(float)
    input_scale, input_offset = _input_scales(extent, cells)
    per_step = cells / input_scale[:, None]
    scale = (np.abs(per_step).max(axis=(0, 1)) / LARGEST).astype(np.float32)
    integers = np.clip(np.rint(per_step * _inverse(scale.astype(float))), -LARGEST, LARGEST)
    mean = extent.total / extent.size
    mean_steps = mean * input_scale + input_offset
    bias = b + mean @ cells.sum(axis=0) - scale * (mean_steps @ integers.sum(axis=0))
    arrays = scale, bias, integers.reshape(W.shape), input_scale, input_offset
    return [np.asarray(array, np.float32) for array in arrays]


def chosen_layers(model: Model, inputs: Sequence[Data]) -> set[int]:
    """Return the layers that have an int8 form, and gain by it."""
    architecture = model.architecture
    chosen = {i for i, layer in enumerate(architecture.layers) if type(layer) in _INT8_KINDS}
    for index, (source, *_), attributes in architecture.operations:
        if index not in chosen:
            continue
        W = architecture.tensors[architecture.positions(index)[0]]
        if (
            attributes.get("groups", 1) > 1
            or (len(W.shape) > 2 and is_free(architecture.shapes[source]))
            or math.prod(W.shape[:-1]) > _MOST_PRODUCTS
            or (source < len(inputs) and _arrays.is_sparse(inputs[source]))
        ):
            chosen.remove(index)
    return chosen


def _measure(model: Model, inputs: Sequence[Data], layers: Collection[int]) -> dict[int, Extent]:
    """Return the extent of each layer's input, over all its calls."""
    architecture = model.architecture
    calls = [call for call in architecture.operations if call.layer in layers]
    values = [call.inputs[0] for call in calls]
    length = max(rows.mean_length if isinstance(rows, Sequences) else 1 for rows in inputs)
    row_size = length * sum(size_of(architecture.shapes[value]) for value in values)
    step = max(1, _VALUES_AT_ONCE // row_size)
    extents: dict[int, Extent] = {}
    for first in range(0, inputs[0].shape[0], step):
        some = [rows[first : first + step] for rows in inputs]
        results = model.engine.predict(some, [(value, True) for value in values])
        for (layer, _, attributes), result in zip(calls, results, strict=True):
            extent = Extent.of(result[0] if isinstance(result, tuple) else result)
            if any(attributes.get("padding", ())):
                extent = extent.widened(0, 0)
            extents[layer] = extent.merged(extents[layer]) if layer in extents else extent
    for layer, extent in extents.items():
        if not np.isfinite(extent.high - extent.low).all():
            raise ValueError(
                f"quantize: the input of {architecture.labels[layer]} is NaN or infinite for this "
                "sample. Pass rows that the network can predict."
            )
    return extents


def _int8_layer(layer: Layer) -> Layer:
    kind = _INT8_KINDS[type(layer)]
    return kind(**{f.name: getattr(layer, f.name) for f in fields(kind) if f.name != "weights"})


def _with_int8(model: Model, state: State, extents: Mapping[int, Extent]) -> State:
    architecture = model.architecture
    layers, weights = [], []
    for index, layer in enumerate(architecture.layers):
        arrays = [state.snapshot.weights[position] for position in architecture.positions(index)]
        layers.append(_int8_layer(layer) if index in extents else layer)
        weights += int8_arrays(extents[index], *arrays) if index in extents else arrays
    graph = state.config.graph
    graph = graph._replace(layers=with_primitives(graph.layers, iter(layers)))
    config = replace(state.config, graph=graph, precision="float32", l2=0.0, optimizer="sgd")  # type: ignore[arg-type]
    return state.without_optimizer_state()._replace(config=config, snapshot=Snapshot(weights))


def _expected_error(model: Model, state: State, sample: Sequence[Array], rare: RareRows) -> float:
    """Return the mean squared error of `state` over the variance, summed over the outputs."""

    def outputs(model: Model) -> list[Array]:
        parts = (model.engine.predict(rows, model.engine.outputs) for rows in (sample, rare.inputs))
        return [np.concatenate(pair, dtype=float) for pair in zip(*parts, strict=True)]

    shares = np.concatenate([np.full(len(sample[0]), 1 / len(sample[0])), rare.shares])
    total = 0.0
    for wanted, found in zip(outputs(model), outputs(Model.from_state(state)), strict=True):
        errors = np.average(np.square(found - wanted), axis=0, weights=shares)
        total += errors.mean() / (wanted.var(axis=0).mean() or 1)
    return total


def quantized_state(model: Model, inputs: Sequence[Data], layers: Collection[int]) -> State:
    """Return the state with `layers` in int8, from a model that nobody changes meanwhile."""
    state, extents = model.state(with_moments=False), _measure(model, inputs, layers)
    candidates = [_with_int8(model, state, extents)]
    if (rare := rare_rows(model, inputs, state.snapshot.weights)) is None:
        return candidates[0]
    # Room for a rare value makes the steps coarser for all the usual ones, so it may not pay.
    for count in sorted({int(np.sum(rare.shares > least)) for least in _LEAST_SHARES} - {0}):
        more = _measure(model, [rows[:count] for rows in rare.inputs], layers)
        wide = {i: extents[i].widened(more[i].low, more[i].high) for i in layers}
        candidates.append(_with_int8(model, state, wide))
    return min(candidates, key=lambda state: _expected_error(model, state, inputs, rare))
