"""Reads X, y and sample weights under scikit-learn's rules.

Its checks take far longer than a prediction. So data that plainly passes them goes straight to the
engine, which finds values that are not finite; all else goes through them, for their conversions,
warnings and messages.
"""

import math
import numbers
from enum import Enum
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite, check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import validate_data

from brisknet._base._types import Array, Data
from brisknet._data import _arrays
from brisknet._engine._engine import Engine

_READ_IN_PLACE = frozenset(np.dtype(order + code) for order in "<>" for code in "?bBhHiIlLqQefd")
_CSR = (sparse.csr_matrix, sparse.csr_array)
# Only scikit-learn's conversion keeps a frame of sparse columns sparse. A small one may be dense.
_SMALL_FRAME = 2**16
# scikit-learn copies no data, so a job that fits in memory there must not need much more here.
_LARGEST_COPY = 2**28  # bytes
_EXACT_IN_FLOAT64 = 2**53


def read_features(estimator: Any, X: Data, *, reset: bool = False) -> Data:
    """Return an array or a CSR matrix. With `reset`, note its width and its columns' names."""
    names = getattr(estimator, "feature_names_in_", None)
    rows = _unnamed(X) if names is None else _named(X, names)
    if rows is not None and rows.ndim == 2 and rows.dtype in _READ_IN_PLACE:
        height, width = rows.shape
        if reset and height and width:
            estimator.n_features_in_ = width
        if height and width == getattr(estimator, "n_features_in_", None):
            return rows
    X = _arrays.from_record_batch(_arrays.from_tensor(X))
    _arrays.refuse_masked("Input X", X)
    if not sparse.issparse(X):
        _arrays.refuse_text_and_times("Input X", X)
    return validate_data(
        estimator,
        X,
        reset=reset,
        accept_sparse="csr",
        dtype=(np.float64, np.float32),
        ensure_all_finite=False,
    )


def _unnamed(X: Data) -> Data:
    kind = type(X)
    if kind is np.ndarray or kind in _CSR:
        return X
    if kind is np.memmap:
        return np.asarray(X)
    if kind is list and X and type(X[0]) in (list, tuple, np.ndarray):
        return np.asarray(X)
    if hasattr(kind, "columns") and hasattr(kind, "iloc") and X.columns.dtype.kind == "i":
        return _if_small(X)  # pandas numbers the columns that have no names
    return None


def _named(X: Data, names: Array) -> Array | None:
    _arrays.refuse_time_columns("Input X", X)
    _arrays.refuse_null_categories("Input X", X)
    return _if_small(X) if _arrays.column_names(X) == tuple(names) else None


def _if_small(frame: Data) -> Array | None:
    return np.asarray(frame) if math.prod(frame.shape) <= _SMALL_FRAME else None


def for_shuffling(inputs: Data) -> Data:
    """Return rows that lie together. A data frame's take a cache line for each of their values."""
    is_small = isinstance(inputs, np.ndarray) and inputs.nbytes <= _LARGEST_COPY
    return _arrays.for_many_epochs(inputs) if is_small else inputs


def read_y(estimator: Any, y: Data, inputs: Data) -> Array:
    """Return a dense array of any dtype, with two axes only if it has several columns."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    if type(y) is not np.ndarray:
        _arrays.refuse_masked("Input y", y)
        y = _arrays.from_tensor(y)
        if sparse.issparse(y):
            y = y.toarray()
        elif isinstance(y, (list, tuple)) or isinstance(getattr(y, "dtype", None), np.dtype):
            y = as_labels(y)
        else:
            y = _from_frame(y)
    if y.ndim != 1:
        if y.ndim != 2 or not y.shape[1]:
            raise ValueError(f"y must have shape (rows,) or (rows, outputs), not {y.shape}.")
        if y.shape[1] == 1:
            y = column_or_1d(y, warn=True)
    if len(y) != inputs.shape[0]:
        check_consistent_length(inputs, y)
    return np.asarray(y)


def as_labels(values: Data) -> Array:
    """As `np.asarray`, which would spell a gap among text "nan", and an enum by its class."""
    _arrays.refuse_null_categories("Input y", values)
    array = np.asarray(values)
    if array.dtype.kind == "U" and not isinstance(values, np.ndarray):
        objects = np.asarray(values, object)
        if any(value != value or isinstance(value, Enum) for value in objects.flat):
            return objects
    return array


def _from_frame(y: Data) -> Array:
    array: Array = check_array(
        y, ensure_2d=False, dtype=None, ensure_all_finite=False, input_name="y"
    )
    # That turns nullable integers into floats, which would merge long identifiers.
    may_be_rounded = array.dtype == np.float64 and np.abs(array).max() >= _EXACT_IN_FLOAT64
    return np.asarray(y) if may_be_rounded else array


def read_weights(engine: Engine, name: str, weights: Data, rows: int) -> Array:
    if isinstance(weights, numbers.Real):
        weights = np.full(rows, weights)
    checked = _arrays.as_sample_weight(f"Input {name}", weights, rows)
    require_finite(engine, name, checked[:, None])
    return checked


def require_finite(engine: Engine, name: str, values: Data) -> None:
    try:
        engine.scan(values)
    except engine.core.NonFiniteError as error:
        raise non_finite_error(engine, name, values, error) from None


def non_finite_error(engine: Engine, name: str, values: Data, error: Exception) -> ValueError:
    """Give the place of a bad value, after the words that scikit-learn has for it."""
    ours = engine.non_finite_error(f"Input {name}", values, error)
    try:
        assert_all_finite(values, input_name=name)
    except ValueError as theirs:
        return ValueError(f"{theirs} {ours}")
    return ours
