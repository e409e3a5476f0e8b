"""Type aliases shared by the package."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Shape: TypeAlias = tuple[int, ...]

# An array, nested list, data frame, CPU tensor or sparse matrix. They share no static type.
Data: TypeAlias = Any
