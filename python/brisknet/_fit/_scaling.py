"""Measures the means and deviations of `Standardize` layers and of scaled targets."""

from collections.abc import Iterable, Iterator

import numpy as np

from brisknet._base._types import Array
from brisknet._data._examples import Examples
from brisknet._engine._model import Model
from brisknet.layers import Standardize

# Values per block: 1 MB in float64, so that data beyond memory needs next to none.
_BLOCK = 2**17


class _Moments:
    """The weighted mean and variance of each column, merged block by block (Chan et al.)."""

    def __init__(self, columns: int) -> None:
        self.weight = 0.0
        # Values are taken relative to the first row, so a constant has a variance of exactly 0.
        self.origin = np.zeros(columns)
        self.offset = np.zeros(columns)
        self.squares = np.zeros(columns)

    def add(self, block: Array, weights: Array) -> None:
        values = block.astype(np.float64, order="C").reshape(-1, len(self.origin))
        weights = np.repeat(weights, len(values) // len(block))
        if not self.weight:
            self.origin = values[0].copy()
        values -= self.origin
        weight = weights.sum()
        # einsum rather than a BLAS product, whose bits may depend on its thread count.
        mean = np.einsum("r,rc->c", weights, values) / weight
        values -= mean
        gap, share = mean - self.offset, weight / (self.weight + weight)
        self.squares += np.einsum("r,rc,rc->c", weights, values, values)
        self.squares += gap**2 * self.weight * share
        self.offset += gap * share
        self.weight += weight

    def scale(self, centre: bool, smallest: float) -> list[Array]:
        """Return [mean, deviation], or without `centre`, [0, root mean square]."""
        mean, deviation = self.origin + self.offset, np.sqrt(self.squares / self.weight)
        if not centre:
            mean, deviation = np.zeros_like(mean), np.hypot(mean, deviation)
        return [mean, np.where(deviation < smallest, 1.0, deviation)]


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


def _measure(model: Model, parts: Iterable[Examples], layer: int | None) -> list[Array]:
    """Measure a layer's input, or for None the targets."""
    architecture = model.architecture
    if layer is None:
        width = columns = architecture.outputs
    else:
        columns = architecture.shapes[layer][-1]
        width = int(max(np.prod(architecture.shapes[i]) for i in (0, layer)))
    moments = _Moments(columns)
    for part, rows, weights in _blocks(parts, width):
        if layer is None:
            block = part.targets[rows]
        elif layer == 0:
            block = part.inputs[rows].astype(model.dtype, copy=False)
        else:
            block = model.engine.predict(model.view(part.inputs[rows]), layer - 1)
        moments.add(block, weights)
    # An output such as ReLU is there to keep predictions positive, which a shift would undo.
    centre = layer is not None or model.objective.activation == "linear"
    return moments.scale(centre, float(np.finfo(model.dtype).tiny))


def fit_scaling(operation: str, model: Model, parts: Iterable[Examples]) -> None:
    """Measure, once in a network's life, each scale that the user has not set."""
    if model.scaling_fitted:
        return
    layers: list[int | None]
    layers = [i for i, layer in enumerate(model.config.layers) if isinstance(layer, Standardize)]
    for layer in layers + ([None] if model.target_scale else []):
        weights = model.get_weights()
        mean, deviation = (weights[position] for position in model.positions_of(layer))
        if not mean.any() and (deviation == 1).all():
            model.set_layer_weights(operation, layer, _measure(model, parts, layer))
    model.scaling_fitted = True
