"""Measures the means and deviations of `Standardize` layers and of scaled targets."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from brisknet._base._types import Array
from brisknet._data._examples import Examples
from brisknet._engine._model import Model
from brisknet._fit._moments import Moments
from brisknet.layers import BatchNorm, Flatten, Standardize

# Values per block: 1 MB in float64, so that data beyond memory needs next to none.
_BLOCK = 2**17
# Predictions whose deviation spans this many steps of float32 lose 0.5% of it to rounding.
_TARGET_STEPS = 4


def _blocks(parts: Iterable[Examples], width: int) -> Iterator[tuple[Examples, Array, Array]]:
    """Yield a few row numbers at a time with their weights, leaving out rows that weigh nothing."""
    step = max(_BLOCK // width, 1)
    for part in parts:
        for start in range(0, part.size, step):
            rows = np.arange(start, min(start + step, part.size))
            rows = rows if part.rows is None else part.rows[rows]
            weights = np.ones(len(rows)) if part.weights is None else part.weights[rows]
            if weights.any():
                yield part, rows[weights > 0], weights[weights > 0]


def _reads_input(model: Model, layer: int) -> bool:
    return all(isinstance(earlier, Flatten) for earlier in model.config.layers[:layer])


def _measure(
    model: Model,
    parts: Iterable[Examples],
    is_weighted: bool,
    layer: int | None,
    blocks: int | None = None,
) -> Moments:
    """Measure a layer's input, or for None the targets, on all rows or the first `blocks`."""
    architecture = model.architecture
    if layer is None:
        width = columns = architecture.outputs
    else:
        columns = architecture.shapes[layer][-1]
        width = max(math.prod(architecture.shapes[i]) for i in (0, layer))
    moments = Moments(columns, is_weighted)
    for part, rows, weights in islice(_blocks(parts, width), blocks):
        if layer is None:
            block = part.targets[rows]
        elif _reads_input(model, layer):
            block = part.inputs[rows]
        else:
            block = model.predict(part.inputs[rows], layer - 1)
        moments.add(block, weights)
    return moments


def _describe(moments: Moments, column: int) -> str:
    return (
        f"varies by {moments.deviation[column]:.3g} around {moments.mean[column]:.10g} in column "
        f"{column}, which is too little for float32 to hold"
    )


def _refuse_lost_inputs(operation: str, model: Model, parts: Iterable[Examples]) -> None:
    """A layer that normalises suggests raw numbers, but cannot undo an earlier rounding of them."""
    layers = model.config.layers
    first = next((i for i, x in enumerate(layers) if isinstance(x, (Standardize, BatchNorm))), None)
    if first is None or (isinstance(layers[first], Standardize) and _reads_input(model, first)):
        return
    inputs = next(iter(parts)).inputs
    if not isinstance(inputs, np.ndarray) or np.can_cast(inputs.dtype, model.dtype):
        return
    entry = next(i for i, layer in enumerate(layers) if not isinstance(layer, Flatten))
    for blocks in (1, None):  # the first block clears most data, at next to no cost
        moments = _measure(model, parts, False, entry, blocks)
        if (column := moments.first_lost_column(1)) is None:
            return
    raise ValueError(
        f"{operation}: X {_describe(moments, column or 0)}. Make Standardize() the first layer, "
        'subtract an offset from the column, or use precision="float64".'
    )


def _is_unset(model: Model, layer: int | None) -> bool:
    weights = model.get_weights()
    mean, deviation = (weights[position] for position in model.positions_of(layer))
    return not mean.any() and bool((deviation == 1).all())


def refuse_one_row(operation: str, model: Model, examples: Examples) -> None:
    """One row shows no spread, so a scale measured on it would leave the data raw for good."""
    rows = examples.size if examples.weights is None else np.count_nonzero(examples.weights)
    scales = [t.layer for t in model.architecture.tensors if t.name == "deviation"]
    for layer in scales if rows == 1 else ():
        # One image or signal has many values in each channel.
        is_flat = layer is None or len(model.architecture.shapes[layer]) == 1
        if is_flat and _is_unset(model, layer):
            raise ValueError(
                f"{operation}: {model.architecture.describe(layer)} is measured on the first "
                "batch, and one row has no spread. Begin with fit, or with a larger batch."
            )


def fit_scaling(operation: str, model: Model, parts: Iterable[Examples], is_weighted: bool) -> None:
    """Measure, once in a network's life, each scale that the user has not set."""
    if model.scaling_fitted:
        return
    is_narrow, smallest = model.dtype == np.float32, float(np.finfo(model.dtype).tiny)
    if is_narrow:
        _refuse_lost_inputs(operation, model, parts)
    if model.target_scale and _is_unset(model, None):
        moments = _measure(model, parts, is_weighted, None)
        if is_narrow and (column := moments.first_lost_column(_TARGET_STEPS)) is not None:
            raise ValueError(
                f"{operation}: y {_describe(moments, column)} in a prediction. Subtract an offset "
                'from y, or use precision="float64".'
            )
        # An output such as ReLU is there to keep predictions positive, which a shift would undo.
        centre = model.objective.activation == "linear"
        model.set_layer_weights(operation, None, moments.scale(centre, smallest))
    for index, layer in enumerate(model.config.layers):
        if isinstance(layer, Standardize) and _is_unset(model, index):
            moments = _measure(model, parts, is_weighted, index)
            model.set_layer_weights(operation, index, moments.scale(True, smallest))
    model.scaling_fitted = True
