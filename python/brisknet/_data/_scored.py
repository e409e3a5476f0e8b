"""Reads what users pass to a metric."""

import numpy as np

from brisknet._base._types import Array, Data
from brisknet._data import _arrays

_TARGETS, _OUTPUTS, _WEIGHTS = "metric: targets", "metric: outputs", "metric: sample_weight"


def read(targets: Data, outputs: Data, weights: Data) -> tuple[Array, Array, Array | None]:
    """Return arrays whose rows and columns belong together. Targets that count are finite."""
    parts = [(_TARGETS, targets), (_OUTPUTS, outputs), (_WEIGHTS, weights)]
    _arrays.refuse_misaligned(parts)
    columns = _arrays.column_names(targets) or _arrays.column_names(outputs)
    for what, part in parts[1:]:
        _arrays.refuse_reordered(what, part, columns)
    targets, outputs = _arrays.with_gaps(*parts[0]), _arrays.as_numbers(*parts[1])
    if weights is not None:
        weights = _arrays.as_finite(_WEIGHTS, weights, np.float64)
        if (weights < 0).any():
            raise ValueError(f"{_WEIGHTS} must not be negative, but it holds {weights.min():g}.")
    if targets.ndim and targets.dtype.kind == "f" and not np.isfinite(targets).all():
        is_bad = ~np.isfinite(targets)
        if weights is not None:
            is_bad &= spread(weights, targets.shape) > 0
        if is_bad.any():
            raise ValueError(
                f"{_TARGETS} has a missing or infinite value in row {np.argwhere(is_bad)[0, 0]}. "
                "Drop such rows, or give those targets a sample_weight of 0."
            )
    return targets, outputs, weights


def by_position(
    targets: Array, outputs: Array, weights: Array | None
) -> tuple[Array, Array, Array | None]:
    """For a metric of classes, make a row of each step or pixel that has a class of its own."""
    is_indexed = outputs.ndim > 1 and outputs.dtype.kind in "iu" and outputs.shape == targets.shape
    if is_indexed and max(targets.max(initial=0), outputs.max(initial=0)) > 1:
        outputs = outputs[..., None]  # predicted classes, since labels would be 0 or 1
    if outputs.ndim < 3 or targets.shape not in (outputs.shape, outputs.shape[:-1]):
        return targets, outputs, weights
    lines = (-1, *targets.shape[outputs.ndim - 1 :])
    if weights is not None:
        weights = spread(weights, targets.shape).reshape(lines)
    return targets.reshape(lines), outputs.reshape(-1, outputs.shape[-1]), weights


def spread(weights: Array, shape: tuple[int, ...]) -> Array:
    """Return a weight for each target, from those for the first axes."""
    axes = weights.ndim - (weights.shape[-1:] == (1,) and weights.ndim > 1)
    if not axes or weights.shape[:axes] != shape[:axes]:
        raise ValueError(
            f"{_WEIGHTS} has shape {weights.shape}. Pass one weight a row, or the shape of "
            f"targets, {shape}."
        )
    return np.broadcast_to(weights.reshape(shape[:axes] + (1,) * (len(shape) - axes)), shape)
