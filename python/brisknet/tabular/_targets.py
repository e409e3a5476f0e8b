"""Reads what comes with each row of X: its targets, its weight and its group."""

import numbers
from dataclasses import replace
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from brisknet._base._types import Array, Data
from brisknet._data import _arrays
from brisknet.tabular._reading.cells import from_array, is_missing
from brisknet.tabular._reading.doubts import Doubts
from brisknet.tabular._reading.numbers import NumberNotation
from brisknet.tabular._reading.table import as_objects, wrap


class Target(NamedTuple):
    """One column of y, and what messages call it."""

    name: str
    values: Array


def read_targets(what: str, y: Data, rows: int) -> tuple[list[Target], bool]:
    """Return the columns of y, which messages call `what`, and whether it had two axes."""
    named: list[tuple[Any, Array]]
    held = wrap(y)
    if isinstance(held, (nw.DataFrame, nw.Series)):
        is_2d = isinstance(held, nw.DataFrame)
        series = list(held.iter_columns()) if isinstance(held, nw.DataFrame) else [held]
        named = [(own.name, _series_values(own)) for own in series]
    else:
        _arrays.refuse_masked(what, held)
        array = np.asarray(held.toarray() if _arrays.is_sparse(held) else held)
        if array.dtype.kind == "U" and isinstance(held, (list, tuple)):
            array = np.array(held, object)  # or a NaN among the labels would become "nan"
        if array.ndim not in (1, 2):
            raise ValueError(
                f"{what} must have shape (rows,) or (rows, targets), not {array.shape}."
            )
        is_2d = array.ndim == 2
        named = list(enumerate(array.T)) if is_2d else [(None, array)]
    if not named:
        raise ValueError(f"{what} has no columns. Pass at least one target.")
    targets = [
        Target(what if name in (None, "") else f"{what} (column {name!r})", values)
        for name, values in named
    ]
    for target in targets:
        _check_target(target, rows)
    return targets, is_2d


def _series_values(series: Any) -> Array:
    # With a gap, NumPy's form of a column may hold a stand-in that looks like a value. An Arrow
    # dictionary does not even count a gap that is one of its entries.
    if series.null_count() or isinstance(series.dtype, nw.Categorical):
        values = series.to_list()
        if any(map(is_missing, values)):
            return as_objects(values)
    return np.asarray(series.to_numpy())


def _is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else is_missing(value)


def _check_target(target: Target, rows: int) -> None:
    name, values = target
    if len(values) != rows:
        raise ValueError(f"{name} has {len(values)} rows, but X has {rows}. Pass one for each row.")
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be real.")
    is_text = values.dtype.kind in "OUT"
    missing = np.array(list(map(_is_blank, values))) if is_text else values != values
    if missing.any():
        raise ValueError(
            f"{name} is missing (NaN) in {missing.sum()} of its rows, first in row "
            f"{missing.argmax()}. Drop those rows, or fill them in."
        )
    if values.dtype.kind == "f" and (infinite := np.isinf(values)).any():
        raise ValueError(
            f"{name} holds infinity in row {infinite.argmax()}. Drop or mend that row."
        )


def learn_notation(target: Target, doubts: Doubts) -> NumberNotation | None:
    """Return how the target writes its numbers. If that is in doubt, note it and return None."""
    with doubts.about_target(target.name):
        return NumberNotation.learn(from_array(*target))
    return None


def as_numbers(target: Target, notation: NumberNotation) -> Array:
    """Return a regressor's target as float64, in the notation's first unit."""
    name, values = target
    cells = from_array(name, values)
    if cells.form in ("date", "duration"):
        raise ValueError(f"{name} holds {cells.form}s. Convert them to numbers in some unit.")
    found, strays = replace(notation, units=notation.units[:1]).read(cells)
    if strays:
        raise ValueError(
            f"{name} must hold numbers of one unit, but holds {strays[0]!r}. Convert it; for "
            "labels, use TabularClassifier."
        )
    _check_target(Target(name, found), len(found))
    return found


def read_numbers(values: Data) -> Array:
    """Return a column as (rows,) of float64, reading text as the estimators do.

    Args:
        values: A series, array or list of numbers, or of text such as "$1,200.50", "45k" or
            "1.234,5 kg". The numbers keep their unit.

    Raises:
        ValueError: A value is missing or no number, or the separators or the unit are in doubt.
    """
    targets, _ = read_targets("values", values, len(values))
    if len(targets) > 1:
        raise ValueError("read_numbers takes one column. Call it for each.")
    doubts = Doubts()
    notation = learn_notation(targets[0], doubts)
    doubts.raise_any()
    return as_numbers(targets[0], notation or NumberNotation())


def read_weights(given: Data, rows: int) -> Array:
    if given is None or isinstance(given, numbers.Real):
        given = np.full(rows, 1.0 if given is None else given)
    if isinstance(held := wrap(given), nw.Series):
        given = _series_values(held)
    finite = _arrays.as_finite("sample_weight", given, np.float64)
    return _arrays.as_sample_weight("sample_weight", finite, rows)


def read_groups(given: Data, rows: int) -> Array:
    """Return a number for each row's group. With several columns, a group is a combination."""
    codes = [from_array(*column).values for column in read_targets("groups", given, rows)[0]]
    return np.unique(np.column_stack(codes), axis=0, return_inverse=True)[1].ravel()
