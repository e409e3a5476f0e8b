"""Dataclasses as a model file's JSON and arrays, which must have the types that they declare."""

import dataclasses
import functools
import math
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from brisknet._base._types import Array

_field_types = functools.cache(typing.get_type_hints)
_UNIONS = (types.UnionType, typing.Union)


def describe(value: Any, arrays: dict[str, Array]) -> Any:
    """Return `value` as JSON. Its arrays are added to `arrays`, and their names stand for them."""
    if dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value))
        return {name: describe(getattr(value, name), arrays) for name in names}
    if isinstance(value, np.ndarray):
        arrays[name := f"encoder/{len(arrays)}"] = value
        return name
    return [describe(item, arrays) for item in value] if isinstance(value, list) else value


def restore(wanted: Any, value: Any, what: str, arrays: Mapping[str, Array] | None = None) -> Any:
    """Return `value` as the type `wanted`, or raise a ValueError that names `what`."""
    origin, arguments = typing.get_origin(wanted), typing.get_args(wanted)
    if isinstance(wanted, type) and dataclasses.is_dataclass(wanted):
        return value if isinstance(value, wanted) else _restore_fields(wanted, value, what, arrays)
    if origin is list and isinstance(value, list):
        return [restore(arguments[0], item, what, arrays) for item in value]
    if _is_plain(wanted, value):
        return value
    if origin in _UNIONS and arguments[1:] == (type(None),):
        return restore(arguments[0], value, what, arrays)
    if origin is np.ndarray and arrays and np.isfinite(arrays[value]).all():
        return arrays[value]
    raise ValueError(f"{what} cannot be {value!r:.80}.")


def _restore_fields(wanted: Any, value: Any, what: str, arrays: Mapping[str, Array] | None) -> Any:
    names = [field.name for field in dataclasses.fields(wanted)]
    if not isinstance(value, dict) or value.keys() != set(names):
        raise ValueError(f"{what} must have the keys {names}.")
    hints = _field_types(wanted)
    return wanted(**{name: restore(hints[name], value[name], name, arrays) for name in names})


def _is_plain(wanted: Any, value: Any) -> bool:
    origin, arguments = typing.get_origin(wanted), typing.get_args(wanted)
    if origin in _UNIONS:
        return any(_is_plain(option, value) for option in arguments)
    if origin is Literal:
        return value in arguments
    if wanted is float:
        return type(value) in (int, float) and math.isfinite(value)
    return type(value) is wanted
