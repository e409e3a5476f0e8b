"""Follows category codes from the data to their embeddings, and checks that they are codes."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from brisknet._base._types import Array
from brisknet._engine._architecture import Architecture
from brisknet.layers import (
    Activation,
    CategoryEmbedding,
    ChannelSlice,
    Concatenate,
    Dropout,
    Flatten,
    Layer,
    Rescale,
    Reshape,
)
from brisknet.layers._tables import NumberEmbedding

_SAMPLE_ROWS = 4096  # enough to tell codes from measurements, however large the data
_TELLING_ROWS = 32  # a smaller batch may consist of unseen categories by chance


class CodeColumn(NamedTuple):
    """A column of the flattened data, which with `offset` added gives the codes of an embedding."""

    input: int
    column: int
    offset: float
    levels: int
    label: str

    def check(self, what: str, rows: Array, *, is_whole_set: bool, is_held_out: bool) -> None:
        """Refuse fractions, and training rows of which most lie beyond the levels."""
        sample = rows[:: -(-len(rows) // _SAMPLE_ROWS)]
        place: Any = (slice(None), *np.unravel_index(self.column, rows.shape[1:]))
        codes = sample[place] + self.offset
        remedy = f"{self.label} reads it as codes from 0 to {self.levels - 1}."
        if (fractions := codes[codes != np.floor(codes)]).size and np.isfinite(fractions[0]):
            raise ValueError(
                f"{what} holds {fractions[0] - self.offset:g} in column {self.column}, but "
                f"{remedy} Put the columns of codes last, and leave them unscaled."
            )
        beyond = codes[(codes < -1) | (codes >= self.levels)]
        is_telling = not is_held_out and (is_whole_set or len(codes) >= _TELLING_ROWS)
        if is_telling and 2 * len(beyond) > len(codes) and beyond.min() < beyond.max():
            raise ValueError(
                f"{what} holds values from {codes.min():g} to {codes.max():g} in column "
                f"{self.column}, but {remedy} Put the columns of codes last, in the order of "
                "levels, and number each with np.unique(column, return_inverse=True)."
            )


def _keeps_values(layer: Layer) -> bool:
    if isinstance(layer, Rescale):
        return layer.scale == 1 and layer.offset.is_integer()
    is_plain = isinstance(layer, (Activation, Dropout, Flatten, Reshape))
    return is_plain and layer.activation_name == "linear" and not layer.is_random


def _follow(
    architecture: Architecture, value: int, column: int, levels: int, label: str
) -> CodeColumn:
    """Go back from a column of a value to the input that it comes from."""
    offset = 0.0
    while (producer := architecture.producer(value)) is not None:
        layer, sources = architecture.layers[producer.layer], producer.inputs
        widths = [architecture.shapes[source][-1] for source in sources]
        pixel, channel = divmod(column, architecture.shapes[value][-1])
        value = sources[0]
        if isinstance(layer, Concatenate):
            index = int(np.searchsorted(np.cumsum(widths), channel, side="right"))
            value, column = sources[index], pixel * widths[index] + channel - sum(widths[:index])
        elif isinstance(layer, ChannelSlice):
            column = pixel * widths[0] + channel + layer.start
        elif _keeps_values(layer):
            offset += layer.offset if isinstance(layer, Rescale) else 0
        elif column >= _untouched_columns(layer, widths[0]):
            raise ValueError(
                f"Network: {label} needs its codes as the data gives them, but "
                f"{architecture.labels[producer.layer]} changes them first. Put the embedding "
                "before that layer, or give the codes an Input of their own."
            )
    return CodeColumn(value, column, offset, levels, label)


def _untouched_columns(layer: Layer, width: int) -> int:
    if isinstance(layer, CategoryEmbedding):
        return width - len(layer.counts)
    return width if isinstance(layer, NumberEmbedding) else 0


def code_columns(architecture: Architecture, *, is_new: bool = True) -> list[CodeColumn]:
    """Raise ValueError if a layer would change codes on their way to an embedding.

    Only a file of format 1 can hold such a network. It must train on, so it gets a warning.
    """
    columns = []
    for index, (value, *_), _ in architecture.operations:
        if isinstance(layer := architecture.layers[index], CategoryEmbedding):
            first = architecture.shapes[value][0] - len(layer.counts)
            for column, levels in enumerate(layer.counts, first):
                label = architecture.labels[index]
                try:
                    columns.append(_follow(architecture, value, column, levels, label))
                except ValueError as error:
                    if is_new:
                        raise
                    warnings.warn(str(error), stacklevel=2)
    return columns
