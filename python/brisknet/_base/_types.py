"""Type aliases shared by the package."""

import os
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Shape: TypeAlias = tuple[int, ...]
PathLike: TypeAlias = str | os.PathLike[str]

# An array, nested list, data frame, CPU tensor or sparse matrix. They share no static type.
Data: TypeAlias = Any
