"""Free lengths. Sequences of several lengths make a ragged batch: an array of objects, in which
each row is an array of its own.

Nothing is padded, and no layer needs to know. It takes each row as a batch of one. The few layers
that have an array entry or a statistic for each channel of a row take each step as a row instead.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .activations import Array
from .combining import Join
from .layers import Layer, Mode, TargetScale
from .normalization import BatchNorm

_TAKE_STEPS_AS_ROWS = (BatchNorm, TargetScale)


def ragged(rows: Sequence[Array]) -> Array:
    return np.fromiter(rows, object, len(rows))


def is_ragged(batch: Array) -> bool:
    return bool(batch.dtype == object)


def as_batch(data: Any) -> Array:
    """Return data in float64. A list of arrays is ragged."""
    is_list = isinstance(data, list) and isinstance(data[0], np.ndarray)
    if is_list or is_ragged(np.asarray(data)):
        return ragged([np.asarray(row, dtype=float) for row in data])
    return np.asarray(data, dtype=float)


def steps_of(batch: Array) -> Array:
    """Return the steps of a ragged batch end to end, and any other batch as it is."""
    return np.concatenate(list(batch)) if is_ragged(batch) else batch


def cut_like(batch: Array, steps: Array) -> Array:
    """The inverse of `steps_of`."""
    if not is_ragged(batch):
        return steps
    return ragged(np.split(steps, np.cumsum([len(row) for row in batch])[:-1]))


def on_steps(function: Callable[..., Array], *batches: Array) -> Array:
    """Apply what treats all steps alike, such as an activation."""
    return cut_like(batches[0], function(*map(steps_of, batches)))


def forward(layer: Layer, inputs: list[Array], mode: Mode) -> Array:
    """Return any layer's Z, from inputs that may be ragged."""
    if not any(map(is_ragged, inputs)):
        return layer.join(inputs) if isinstance(layer, Join) else layer.forward(inputs[0], mode)
    if isinstance(layer, _TAKE_STEPS_AS_ROWS):
        return on_steps(lambda steps: layer.forward(steps, mode), inputs[0])
    rows = [
        forward(layer, [x[row][None] for x in inputs], mode._replace(first_row=row))[0]
        for row in range(len(inputs[0]))
    ]
    return ragged(rows) if rows[0].ndim > 1 else np.stack(rows)  # as when the steps are pooled


def backward(
    layer: Layer, inputs: list[Array], delta: Array, mode: Mode
) -> tuple[list[Array], list[Array]]:
    """Return dL/dx for each input, and the gradient of each of the layer's weights."""
    if not any(map(is_ragged, inputs)):
        if isinstance(layer, Join):
            return layer.split(inputs, delta), []
        d_x, gradients = layer.backward(inputs[0], delta, mode)
        return [d_x], gradients
    if isinstance(layer, _TAKE_STEPS_AS_ROWS):
        d_x, gradients = layer.backward(steps_of(inputs[0]), steps_of(delta), mode)
        return [cut_like(delta, d_x)], gradients
    d_inputs, gradients = list(map(np.empty_like, inputs)), list(map(np.zeros_like, layer.weights))
    for row in range(len(delta)):
        alone = [x[row][None] for x in inputs]
        slopes, own = backward(layer, alone, delta[row][None], mode._replace(first_row=row))
        for d_x, slope in zip(d_inputs, slopes, strict=True):
            d_x[row] = slope[0]
        for total, part in zip(gradients, own, strict=True):
            total += part
    return d_inputs, gradients
