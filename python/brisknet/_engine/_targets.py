"""Checks and shapes one output's targets and their weights. A target of weight 0 may be anything.

`what` opens each message, as in "fit: y".
"""

import contextlib
from typing import TypeAlias

import numpy as np

from brisknet._base import _checks
from brisknet._base._types import Array, Data
from brisknet._data import _arrays, _sequences
from brisknet._data._examples import is_by_row, without_idle_targets
from brisknet._data._sequences import Sequences
from brisknet._engine._engine import Engine
from brisknet._engine._output_loss import OutputLoss

# What a user has passed, after the words by which messages name it.
Given: TypeAlias = tuple[str, Data]


def read(
    engine: Engine, loss: OutputLoss, y: Data, given: Given, factors: Given
) -> tuple[Data, Data]:
    """Return the targets and the weights as `Targets` holds them. `y` was read from `given`."""
    what, source = given
    weights = None if factors[1] is None else _read_weights(engine, loss, y, given, factors)
    try:
        if weights is not None and not is_by_row(weights):
            return _read_terms(engine, loss, y, given, weights, factors[0])
        if loss.is_free:
            return _read_steps(engine, loss, what, y, weights), weights
        return read_targets(engine, loss, what, y, source, weights), weights
    except _arrays.MissingValuesError as error:
        raise ValueError(
            f"{error} Or give them the weight 0, as sample_weight=~np.isnan(y) does."
        ) from None


def read_targets(
    engine: Engine,
    loss: OutputLoss,
    what: str,
    targets: Array,
    given: Data,
    weights: Array | None,
    *,
    is_finite: bool = False,
) -> Array:
    """Check and shape the `targets` read from `given`, with at most one weight a row."""
    if weights is not None:
        if loss.is_classifier:  # valid labels stay, since they stratify a split
            with contextlib.suppress(ValueError):
                return read_targets(engine, loss, what, targets, given, None)
        targets = without_idle_targets(targets, weights)
    if not is_finite and targets.dtype.kind == "f":
        engine.check_finite(what, targets.reshape(len(targets), -1), given)
    targets = loss.shape_targets(what, targets)
    loss.check_values(what, targets)
    return targets


def _read_steps(
    engine: Engine, loss: OutputLoss, what: str, targets: Sequences, weights: Array | None
) -> Sequences:
    """As `read_targets`, for a target at each step of an output with a free length."""
    targets = loss.shape_steps(what, targets)
    if weights is not None and not weights.all():
        steps = without_idle_targets(targets.steps, weights.repeat(targets.lengths))
        targets = Sequences.of_lengths(steps, targets.lengths)
    engine.check_finite(what, targets, targets)
    loss.check_values(what, targets)
    return targets


def _has_steps(what: str, value: Data) -> bool:
    rows = value if isinstance(value, (list, tuple)) else np.atleast_1d(_arrays.unwrap(what, value))
    return len(rows) > 0 and np.ndim(_arrays.from_tensor(rows[0])) > 0


def _read_weights(engine: Engine, loss: OutputLoss, y: Data, given: Given, factors: Given) -> Data:
    """Return one weight a row, or else weights in the very shape of `y`."""
    what, source = factors
    if loss.function is not None:
        _checks.takes_sample_weight(f"{what} is given, but the loss", loss.function)
    has_steps = loss.is_free and _has_steps(what, source)
    weights: Data = (_sequences.as_sequences if has_steps else _arrays.as_numbers)(what, source)
    values = weights.steps if has_steps else weights
    if weights.shape[:1] == (len(y),) and values.size == len(y):
        weights = _arrays.as_sample_weight(what, values.reshape(-1), len(y))
        engine.check_finite(what, weights[:, None], weights)
        return weights

    axes = len(weights.shape) - (weights.shape[-1:] == (1,))
    if axes < 2 or weights.shape[:axes] != y.shape[:axes]:
        raise ValueError(
            f"{what} has shape {weights.shape}; pass one weight a row: ({len(y)},). For one a "
            f"target, step or pixel, pass the shape of {given[0].rpartition(': ')[2]}, {y.shape}, "
            "or its first axes."
        )
    if has_steps and (wrong := weights.lengths != y.lengths).any():
        row = wrong.argmax()
        raise ValueError(
            f"{what} has {weights.lengths[row]} steps in row {row}, but y has {y.lengths[row]} "
            "there. Give a weight for each step."
        )
    _arrays.refuse_reordered(what, source, _arrays.column_names(given[1]))
    if has_steps:
        _sequences.refuse_misaligned_steps([given, factors])
    engine.check_finite(what, weights if has_steps else values.reshape(len(y), -1), source)
    if values.min() < 0:
        line = int(values.argmin()) // values[0].size
        place = weights.place_of(line) if has_steps else f"row {line}"
        raise ValueError(f"{what} must not be negative, but {place} has {values.min():g}.")

    shape = _lines(y).shape
    leading = shape[: axes - has_steps]
    values = values.reshape(*leading, *[1] * (len(shape) - len(leading)))
    return _like(y, np.broadcast_to(values, shape))


def _lines(data: Data) -> Array:
    return data.steps if isinstance(data, Sequences) else np.asarray(data)


def _like(data: Data, lines: Array) -> Data:
    """The inverse of `_lines`."""
    return Sequences.of_lengths(lines, data.lengths) if isinstance(data, Sequences) else lines


def _read_terms(
    engine: Engine, loss: OutputLoss, y: Data, given: Given, weights: Data, weights_name: str
) -> tuple[Data, Data]:
    """As `read`, for weights in the shape of `y`."""
    what, source = given
    y = _like(y, np.where(_lines(weights) > 0, _lines(y), _lines(y).dtype.type(0)))
    engine.check_finite(what, y if loss.is_free else y.reshape(len(y), -1), source)
    shaped = loss.shape_steps if loss.is_free else loss.shape_targets
    y, weights = shaped(what, y), shaped(what, weights)
    values, factors = _lines(y), _lines(weights)

    if loss.name == "cross_entropy" and not loss.are_indices(y):
        by_class = factors.reshape(-1, loss.channels)
        if (by_class != by_class[:, :1]).any():
            raise ValueError(
                f"{weights_name} differs among the classes of one softmax, which has a single "
                "loss. Give them one weight. To weigh a class, weigh the rows, steps or pixels "
                "that have it."
            )
        values = without_idle_targets(values.reshape(by_class.shape), by_class[:, 0])
        y = _like(y, values.reshape(factors.shape))
        factors = by_class[:, 0].reshape(len(factors), -1)
        if not loss.by_position:
            factors = factors[:, 0].astype(np.float64)
        weights = _like(y, factors)
    elif not loss.is_classifier:
        y = _like(y, _filled(values, factors))
    loss.check_values(what, y)
    return y, weights


def _filled(targets: Array, weights: Array) -> Array:
    """Fill each gap with a target of its column, for which a loss in Python is sure to work."""
    firsts = np.take_along_axis(targets, (weights > 0).argmax(axis=0)[None], 0)
    return np.where(weights > 0, targets, firsts)
