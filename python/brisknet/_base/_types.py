"""The types that the whole package shares."""

import math
import os
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Shape: TypeAlias = tuple[Any, ...]  # whole numbers, but None for a free length
PathLike: TypeAlias = str | os.PathLike[str]

# An array, nested list, data frame, CPU tensor or sparse matrix. They share no static type.
Data: TypeAlias = Any


def size_of(shape: Shape) -> int:
    """Return the values in one example, or with a free length in one step."""
    return int(math.prod(extent for extent in shape if extent is not None))
