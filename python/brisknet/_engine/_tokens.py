"""Checks the whole numbers that an `Embedding` reads, and names the first that is no token."""

from typing import NamedTuple

import numpy as np

from brisknet._base._types import Array, Data
from brisknet._data._sequences import Sequences
from brisknet._engine._architecture import Architecture
from brisknet.layers import Embedding

_BLOCK = (
    2**18
)  # values at a time, since windows that overlap may stand for more than fits in memory


class Vocabulary(NamedTuple):
    input: int
    tokens: int
    label: str

    def _are_strange(self, values: Array) -> Array:
        outside = (values < 0) | (values >= np.int64(self.tokens))
        return np.asarray(
            outside | (values != np.floor(values)) if values.dtype.kind == "f" else outside
        )

    def check(self, what: str, rows: Data) -> None:
        values = rows.values if isinstance(rows, Sequences) else rows
        count = max(_BLOCK // values[0].size, 1)
        for first in range(0, len(values), count):
            if not (strange := self._are_strange(values[first : first + count])).any():
                continue
            row, step = divmod(first * values[0].size + int(strange.argmax()), values[0].size)
            found = np.ravel(values[row])[step]
            if isinstance(rows, Sequences) and rows.starts is not None:
                place, row = row, int(np.searchsorted(rows.starts, row, side="right")) - 1
                step = place - rows.starts[row]
            raise ValueError(
                f"{what} holds {found} in row {row}, step {step}, but {self.label} takes whole "
                f"numbers from 0 to {self.tokens - 1}. Give unknown words a token of their own, "
                "and leave padding out: a list of arrays may have any lengths."
            )


def vocabularies(architecture: Architecture) -> list[Vocabulary]:
    return [
        Vocabulary(inputs[0], layer.tokens, architecture.labels[index])
        for index, inputs, _ in architecture.operations
        if isinstance(layer := architecture.layers[index], Embedding)
    ]
