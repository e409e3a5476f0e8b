"""Data intake: turns whatever a user holds into arrays that the engine reads in place.

`what` opens each message, as in "fit: X".
"""

import datetime
import itertools
import math
import mmap
import numbers
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from brisknet._base._types import Array, Data, Shape

_TEXT_REMEDY = (
    "Encode it as numbers first: np.unique(labels, return_inverse=True) for labels, one-hot "
    "columns for features. The estimators in brisknet.tabular take text as it is."
)
_TIME_REMEDY = "Convert them to numbers in a unit of your choice first."
_GAP_REMEDY = "Fill them in or drop those rows."
_TIMES = (np.datetime64, np.timedelta64, datetime.date, datetime.timedelta)


class MissingValuesError(ValueError):
    """Data has gaps: NaN, None, a frame's nulls or masked values."""


def is_sparse(value: Data) -> bool:
    # Nobody holds a sparse matrix without having imported SciPy, which is slow to import.
    sparse = sys.modules.get("scipy.sparse")
    return type(value) is not np.ndarray and sparse is not None and bool(sparse.issparse(value))


def column_names(value: Data) -> tuple[str, ...] | None:
    """Return a data frame's column names, or None for anything else."""
    if type(value) is np.ndarray:
        return None
    if isinstance(value, (list, tuple)):  # of sequences, a frame each
        return column_names(value[0]) if value and hasattr(value[0], "shape") else None
    for attribute in ("column_names", "columns"):  # Arrow's name, then pandas' and polars'
        if hasattr(type(value), attribute):
            return tuple(map(str, getattr(value, attribute)))
    return None


def refuse_reordered(what: str, value: Data, expected: tuple[str, ...] | None) -> None:
    """Columns are read by position, so a frame must not have moved any since training."""
    if isinstance(value, (list, tuple)) and (first := column_names(value)) is not None:
        for index, frame in enumerate(value):
            refuse_reordered(f"{what}[{index}]", frame, expected or first)
    if expected is None:
        return
    names = column_names(value)
    if names is None or names == expected or len(names) != len(expected):
        return
    for position, name in enumerate(names):
        if name != expected[position] and name in expected:
            raise ValueError(
                f"{what} has column {name!r} at position {position}, but before it stood at "
                f"{expected.index(name)}. Put the columns in their earlier order."
            )


def refuse_misaligned(parts: Iterable[tuple[str, Data]]) -> None:
    """Rows pair by position, so pandas objects must not hold the same rows in different orders."""
    if (pandas := sys.modules.get("pandas")) is None:  # then nobody holds one
        return
    kinds = (pandas.DataFrame, pandas.Series)
    indexed = [(what, part.index) for what, part in parts if isinstance(part, kinds)]
    for (first, ours), (what, theirs) in itertools.combinations(indexed, 2):
        if len(ours) != len(theirs) or ours.nlevels != theirs.nlevels or ours.equals(theirs):
            continue
        if ours.isin(theirs).all() and theirs.isin(ours).all():
            raise ValueError(
                f"{what} has the same index as {first.partition(': ')[2]} in another order, so "
                "their rows may not belong together. Pair them by index with .loc[other.index], "
                "or by position with .to_numpy()."
            )


def as_numbers(what: str, value: Data) -> Array:
    """Return an array of a real dtype in native byte order; a view wherever there is one."""
    array = as_real(what, value)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def as_real(what: str, value: Data) -> Array:
    """As `as_numbers`, but in either byte order, both of which the engine reads."""
    array = value if type(value) is np.ndarray else unwrap(what, value)
    dtype = array.dtype
    if dtype.kind in "biuf":
        return cast(array, np.float64) if dtype.itemsize > 8 else array
    if dtype.kind == "O":
        return _from_objects(what, array, column_names(value))
    if dtype.kind in "UST":
        raise TypeError(f"{what} holds text. {_TEXT_REMEDY}")
    if dtype.kind == "c":
        raise TypeError(f"{what} holds complex numbers. Pass their real and imaginary parts.")
    if dtype.kind in "mM":
        raise TypeError(f"{what} holds dates or durations. {_TIME_REMEDY}")
    if dtype.names is None and np.can_cast(dtype, np.float32):  # bfloat16 and its kin
        return array.astype(np.float32)
    raise TypeError(f"{what} has the dtype {dtype}. Pass a plain array of numbers.")


def extremes(values: Array) -> tuple[Any, Any]:
    """Return the least and the largest value."""
    if values.size > 2**12:
        return values.min(), values.max()
    # On few values these are several times as quick. On many they might make a copy.
    return values.item(values.argmin()), values.item(values.argmax())


def for_core(array: Array, dtype: type) -> Array:
    """Return a contiguous and aligned array of a dtype, which is a copy only if it must be."""
    if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
        return array  # `require` takes microseconds to find that
    return np.require(array, dtype, ["C", "A"])


def with_gaps(what: str, value: Data) -> Array:
    """As `as_numbers`, but missing values become NaN."""
    try:
        return as_numbers(what, value)
    except MissingValuesError:
        entries: Array = np.ma.array(value, object).filled(np.nan)
        is_gap = np.vectorize(_is_missing, [bool])(entries)
        return _from_objects(what, np.where(is_gap, np.nan, entries), column_names(value))


def cast(array: Array, dtype: Any) -> Array:
    """Convert quietly: what overflows becomes infinite, and the caller's check reports it."""
    with np.errstate(over="ignore"):
        return array.astype(dtype, copy=False)


def as_finite(what: str, value: Data, dtype: Any) -> Array:
    """Return a small array, such as a layer's weights, in `dtype`."""
    array = cast(as_numbers(what, value), dtype)
    if not np.isfinite(array).all():
        raise ValueError(f"{what} holds NaN, infinity or a value too large for {array.dtype}.")
    return array


def from_tensor(value: Data) -> Data:
    """Return a PyTorch tensor as an array, and anything else as it is."""
    if not hasattr(type(value), "detach"):
        return value
    tensor = value.detach()  # NumPy takes no tensor with a gradient, nor bfloat16
    is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return np.asarray(tensor.float() if is_narrow else tensor)


def unwrap(what: str, value: Data) -> Array:
    if is_sparse(value):
        return np.asarray(value.toarray())
    value = from_tensor(value)
    refuse_masked(what, value)
    refuse_time_columns(what, value)
    try:
        array = np.asarray(value)
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"{what} cannot be read as an array with rows of equal length. Sequences of several "
            f"lengths need a network with None for its length. NumPy says: {error}"
        ) from error
    if array.ndim == 0 and array.dtype.kind == "O":
        raise TypeError(f"{what} must be an array, list or data frame, not {type(value).__name__}.")
    return array


def refuse_masked(what: str, value: Data) -> None:
    """np.asarray drops masks, from the rows of a list too."""
    masked = sys.modules.get("numpy.ma")
    parts = value if isinstance(value, (list, tuple)) else [value]
    if masked and any(isinstance(p, masked.MaskedArray) and masked.is_masked(p) for p in parts):
        raise MissingValuesError(f"{what} has masked values. {_GAP_REMEDY}")
    refuse_null_categories(what, value)


def refuse_null_categories(what: str, value: Data) -> None:
    """Arrow's conversion to an array turns a dictionary column's nulls into its last category."""
    arrow = sys.modules.get("pyarrow")
    if arrow is None:
        return
    columns: list[tuple[str, Any]] = []
    if isinstance(value, (arrow.Table, arrow.RecordBatch)):
        columns = [
            (f", column {field.name!r}", value.column(index))
            for index, field in enumerate(value.schema)
            if arrow.types.is_dictionary(field.type)
        ]
    elif isinstance(value, (arrow.Array, arrow.ChunkedArray)):
        columns = [("", value)] if arrow.types.is_dictionary(value.type) else []
    for place, column in columns:
        if column.null_count:
            row = np.asarray(column.is_null()).argmax()
            raise ValueError(
                f"{what} has missing values, the first in row {row}{place}. {_GAP_REMEDY}"
            )


def from_record_batch(value: Data) -> Data:
    """Return an Arrow batch as a table, whose names other libraries read, and else the value."""
    arrow = sys.modules.get("pyarrow")
    is_batch = arrow is not None and isinstance(value, arrow.RecordBatch)
    return arrow.Table.from_batches([value]) if arrow and is_batch else value


def first_nan_row(outputs: Array) -> int | None:
    position = outputs.argmax()  # stops at the first NaN, and is the quickest test on one row
    return int(position) // outputs[0].size if math.isnan(outputs.item(position)) else None


def refuse_text_and_times(what: str, value: Data) -> None:
    """For data that goes to a conversion which would read numerals and count units of time."""
    refuse_time_columns(what, value)
    parts = [value]
    if hasattr(type(value), "iloc") and value.ndim == 2:  # a whole pandas frame may be sparse
        parts = [column for _, column in value.items() if column.dtype.kind not in "biuf"]
    for array in map(np.asarray, parts):
        kinds = set(map(type, array.flat)) if array.dtype == object else {array.dtype.type}
        if any(issubclass(kind, (str, bytes)) for kind in kinds):
            raise ValueError(f"{what} holds text (strings). {_TEXT_REMEDY}")
        if any(issubclass(kind, _TIMES) for kind in kinds):
            raise ValueError(f"{what} holds dates or durations. {_TIME_REMEDY}")


def refuse_time_columns(what: str, value: Data) -> None:
    """Beside numbers, polars turns dates into counts of its storage unit, and Arrow fails."""
    names = []
    arrow = sys.modules.get("pyarrow")
    if hasattr(type(value), "collect_schema"):
        names = [name for name, dtype in value.collect_schema().items() if dtype.is_temporal()]
    elif arrow and isinstance(value, (arrow.Table, arrow.RecordBatch)):
        names = [field.name for field in value.schema if arrow.types.is_temporal(field.type)]
    if names:
        raise TypeError(f"{what} holds dates or durations in column {names[0]!r}. {_TIME_REMEDY}")


def _from_objects(what: str, array: Array, names: tuple[str, ...] | None) -> Array:
    """Convert Python numbers, which is how frames of mixed or nullable columns arrive."""
    strangers = {kind for kind in set(map(type, array.flat)) if not _is_real(kind)}
    if not strangers:
        try:
            return array.astype(np.float64)
        except OverflowError:
            raise ValueError(f"{what} holds an integer too large for float64.") from None
    index, item = next((i, item) for i, item in enumerate(array.flat) if type(item) in strangers)
    row, column = divmod(index, math.prod(array.shape[1:]))
    place = describe_place(row, column, names)
    if isinstance(item, (str, bytes)):
        raise TypeError(f"{what} holds text ({item!r} in {place}). {_TEXT_REMEDY}")
    if _is_missing(item):
        raise MissingValuesError(f"{what} has missing values, the first in {place}. {_GAP_REMEDY}")
    raise TypeError(f"{what} holds a {type(item).__name__} in {place}. Pass real numbers only.")


def _is_missing(item: Any) -> bool:
    return item is None or type(item).__name__ in ("NAType", "NaTType", "MaskedConstant")


def _is_real(kind: type) -> bool:
    if issubclass(kind, np.timedelta64):  # NumPy counts it as an integer
        return False
    is_decimal = issubclass(kind, numbers.Number) and not issubclass(kind, numbers.Complex)
    return is_decimal or issubclass(kind, (numbers.Real, np.bool_))


def describe_place(row: int, column: int, names: tuple[str, ...] | None) -> str:
    return f"row {row}, column {repr(names[column % len(names)]) if names else column}"


def non_finite_error(what: str, value: Data, row: int, column: int, precision: str) -> ValueError:
    """Explain the engine's report of a bad value at a row and flattened column of `value`."""
    if is_sparse(value):
        found = value.tocsr()[row, column]
    else:
        found = np.ravel(with_gaps(what, value)[row])[column]
    return explain_non_finite(
        what, found, describe_place(row, column, column_names(value)), precision
    )


def explain_non_finite(what: str, found: float, place: str, precision: str) -> ValueError:
    if np.isnan(found):
        return MissingValuesError(
            f"{what} has NaN or missing values, the first in {place}. {_GAP_REMEDY}"
        )
    if np.isinf(found):
        return ValueError(f"{what} holds infinity in {place}. Replace it or drop the row.")
    return ValueError(
        f"{what} holds {found:g} in {place}, which is infinity in {precision}. "
        'Rescale the data or use precision="float64".'
    )


def as_rows(what: str, value: Data, shape: Shape, reader: str) -> Array:
    """Return a view of examples of `shape`, for the layer that `reader` names.

    Their axes stay apart, since merging those of a cropped or transposed image would copy it.
    """
    array = as_real(what, value)
    found = array.shape[1:]
    if array.ndim and array.shape[0] == 0:
        raise ValueError(f"{what} is empty: it has no rows.")
    # A last axis of one, such as a grey image's channel, may be left out on either side.
    if array.ndim == 0 or not (found == shape or (*found, 1) == shape or found == (*shape, 1)):
        raise shape_error(what, array.shape, shape, reader)
    return array[:, None] if array.ndim == 1 else array


def shape_error(what: str, found: Shape, shape: Shape, reader: str) -> ValueError:
    wanted = f"(rows, {', '.join(map(str, shape))})"
    if found == shape or (*found, 1) == shape:
        remedy = "For one example, add the axis of rows: X[None]."
    elif len(shape) > 1 and found[1:] in ((shape[-1], *shape[:-1]), (1, *shape)):
        remedy = "The data is channels-first; move the channels last: np.moveaxis(X, 1, -1)."
    elif len(shape) == 3 and found == (shape[-1], *shape[:-1]):
        remedy = "For one channels-first image, pass np.moveaxis(X, 0, -1)[None]."
    elif len(found) == 2 and found[:1] == shape:
        remedy = "Rows are examples; if yours are columns, pass X.T."
    elif len(shape) == 3 and (shape[1], shape[0], shape[2]) in (found[1:], (*found[1:], 1)):
        remedy = "Height and width are swapped: swap them in input_shape, or pass X.swapaxes(1, 2)."
    elif math.prod(found[1:]) == math.prod(shape):
        remedy = f"If the values are in that order, pass X.reshape{wanted.replace('rows', '-1')}."
    else:
        remedy = "Pass data of that shape, or build the network with another input_shape."
    return ValueError(f"{what} has shape {found}, but {reader} takes {wanted}. {remedy}")


def as_csr(what: str, value: Data, shape: Shape, reader: str) -> Data:
    """Return a sparse matrix as CSR."""
    if value.shape[1:] != shape:
        raise shape_error(what, value.shape, shape, reader)
    if value.shape[0] == 0:
        raise ValueError(f"{what} is empty: it has no rows.")
    matrix = value.tocsr()
    data = as_numbers(what, matrix.data)
    return matrix if data is matrix.data else matrix.astype(data.dtype)


def filled_in(inputs: tuple[Data, ...]) -> tuple[Data, ...]:
    """Make sparse inputs dense, for calls whose gradients of them are as large anyway."""
    return tuple([rows.toarray() if is_sparse(rows) else rows for rows in inputs])


def csr_parts(matrix: Data) -> tuple[Array, Array, Array, int]:
    """Return the arguments of the engine's view of a CSR matrix."""
    is_narrow = matrix.indices.dtype == matrix.indptr.dtype == np.int32
    dtype = np.int32 if is_narrow else np.int64
    indices, indptr = for_core(matrix.indices, dtype), for_core(matrix.indptr, dtype)
    return np.ascontiguousarray(matrix.data), indices, indptr, matrix.shape[1]


def for_many_epochs(rows: Data) -> Data:
    """Copy once if rows are scattered or byte-swapped, unless they may not fit in memory."""
    if not isinstance(rows, np.ndarray) or (rows.dtype.isnative and rows[0].flags.c_contiguous):
        return rows
    reach = sum(
        abs(step) * (count - 1) for step, count in zip(rows.strides, rows.shape, strict=True)
    )
    if 2 * reach < rows.nbytes:  # sliding windows, of which a copy would repeat each value
        return rows
    owner: Any = rows
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap):
        return rows
    copy = np.empty(rows.shape, rows.dtype.newbyteorder("="))
    step = max(2**20 // rows[0].size, 1)  # in pieces, between which Ctrl-C is heard
    for start in range(0, len(rows), step):
        copy[start : start + step] = rows[start : start + step]
    return copy


def as_sample_weight(what: str, value: Data, rows: int) -> Array:
    weights = as_numbers(what, value)
    if weights.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"{what} has shape {weights.shape}; pass one weight a row: ({rows},).")
    weights = np.require(weights.reshape(rows), np.float64, ["C", "A"])
    if weights.min() < 0:
        row = int(weights.argmin())
        raise ValueError(f"{what} must not be negative, but row {row} has {weights[row]:g}.")
    return weights
