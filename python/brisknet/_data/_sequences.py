"""Data with a free length: an array of any one length, or a list of arrays."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Self, TypeAlias

import numpy as np

from brisknet._base._types import Array, Data, Shape
from brisknet._data import _arrays

_Read: TypeAlias = Callable[[str, Data], Array]


class Sequences:
    """Rows that each have some steps. Nothing is padded.

    Attributes:
        values: The steps of all rows, end to end. Or, without `starts`, the user's own array of
            (rows, steps, ...), whose rows may overlap in memory.
        starts: Where each row's steps start, and then where the last row's end.
    """

    def __init__(self, values: Array, starts: Array | None = None) -> None:
        self.values, self.starts = values, starts

    @classmethod
    def of_lengths(cls, steps: Array, lengths: Sequence[int] | Array) -> Self:
        starts = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=starts[1:])
        return cls(steps, starts)

    def __len__(self) -> int:
        return len(self.values) if self.starts is None else len(self.starts) - 1

    @property
    def shape(self) -> Shape:
        """The rows, None, and the shape of a step."""
        return (len(self), None, *self.values.shape[2 if self.starts is None else 1 :])

    @property
    def lengths(self) -> Array:
        if self.starts is None:
            return np.full(len(self), self.values.shape[1])
        return np.diff(self.starts)

    @property
    def mean_length(self) -> int:
        return int(self.values.shape[1] if self.starts is None else len(self.values) // len(self))

    @property
    def steps(self) -> Array:
        """The steps of all rows, end to end."""
        return self.values.reshape(-1, *self.shape[2:])

    def row(self, index: int) -> Array:
        starts = self.starts
        return self.values[index if starts is None else slice(starts[index], starts[index + 1])]

    def __getitem__(self, rows: Array | slice) -> "Sequences":
        if self.starts is None:
            return Sequences(self.values[rows])
        firsts = self.starts[:-1][rows]
        lengths = self.starts[1:][rows] - firsts
        shifts = np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths)
        return self.of_lengths(self.values[np.arange(len(shifts)) + shifts], lengths)

    def place_of(self, step: int) -> str:
        """Say where one of `steps` lies."""
        ends = np.cumsum(self.lengths)
        row = int(np.searchsorted(ends, step, "right"))
        return f"row {row}, step {step - ends[row] + self.lengths[row]}"

    def with_values(self, values: Array) -> "Sequences":
        return Sequences(values, self.starts)


def is_free(shape: Shape) -> bool:
    return shape[0] is None


def for_user(result: Any, inputs: Sequence[Data], shape: Shape | None = None) -> Any:
    """Return a result of the engine as an array, or as a list if its steps came from a list.

    `shape` is one row's, if it differs from the engine's.
    """
    if not isinstance(result, tuple):
        return result if shape is None else result.reshape(len(result), *shape)
    steps, starts = result
    steps = steps if shape is None else steps.reshape(-1, *shape[1:])
    if any(isinstance(rows, Sequences) and rows.starts is not None for rows in inputs):
        return [steps[start:end] for start, end in pairwise(starts.tolist())]
    return steps.reshape(len(starts) - 1, -1, *steps.shape[1:])


def as_sequences(what: str, value: Data, read: _Read = _arrays.as_real) -> Sequences:
    """Read rows whose steps all have one shape. An array stays in place, and a list is joined."""
    if not isinstance(value, (list, tuple)):
        array = value if isinstance(value, np.ndarray) else _arrays.unwrap(what, value)
        if array.dtype != object or array.ndim != 1:  # as a column of lists arrives
            array = read(what, array)
            if array.ndim < 2 or not array.size:
                raise _shapeless(what, array.shape)
            return Sequences(array)
        value = array
    rows = [_row(f"{what}[{index}]", row, read) for index, row in enumerate(value)]
    if not rows:
        raise _shapeless(what, (0,))
    for index, row in enumerate(rows):
        if row.shape[1:] != rows[0].shape[1:]:
            raise ValueError(
                f"{what}[{index}] has shape {row.shape}, but row 0 has {rows[0].shape}. Only the "
                "first axis, which counts the steps, may differ."
            )
    return Sequences.of_lengths(np.concatenate(rows), list(map(len, rows)))


def _row(what: str, value: Data, read: _Read) -> Array:
    if type(value) is np.ndarray and value.dtype == object and value.ndim == 1:
        value = list(value)  # a list of lists from a frame
    if value is None:
        raise ValueError(f"{what} is missing. Leave the row out.")
    row = read(what, value)
    if not row.ndim:
        raise ValueError(
            f"{what} is one number, but each row must be a sequence. For one sequence, put it in "
            "a list: [sequence]."
        )
    if not len(row):
        raise ValueError(
            f"{what} is an empty sequence. Leave it out, or give it one step that stands for "
            "nothing."
        )
    return row


def _shapeless(what: str, shape: Shape) -> ValueError:
    if 0 in shape:
        return ValueError(f"{what} is empty: it has the shape {shape}.")
    return ValueError(
        f"{what} has shape {shape}, but each row must be a sequence. For one sequence, add the "
        "axis of rows with [None]."
    )


def refuse_misaligned_steps(parts: Sequence[tuple[str, Data]]) -> None:
    """As `_arrays.refuse_misaligned`, for the steps within each row of lists of data frames."""
    framed = [
        (what, rows)
        for what, rows in parts
        if isinstance(rows, (list, tuple)) and hasattr(rows[0], "iloc")
    ]
    for index in range(len(framed[0][1]) if len(framed) > 1 else 0):
        _arrays.refuse_misaligned([(f"{what}[{index}]", rows[index]) for what, rows in framed])


def as_input(what: str, value: Data, shape: Shape, reader: str) -> Sequences:
    """As `_arrays.as_rows`, for a shape with a free length."""
    sequences = as_sequences(what, value)
    found, step = sequences.shape[2:], shape[1:]
    if found == step or {found, step} == {(), (1,)}:
        return sequences
    first = sequences.row(0).shape
    remedy = "Pass data of that shape, or build the network with another input_shape."
    if first == step:
        remedy = "For one sequence, add the axis of rows: X[None]."
    elif first[:1] == step and len(first) == 2:
        remedy = "The channels come first; move them last: np.moveaxis(X, 1, -1), or each row's .T."
    wanted = f"(steps, {step[0]})" if step else "(steps,)"
    raise ValueError(f"{what}'s first row has shape {first}, but {reader} takes {wanted}. {remedy}")
