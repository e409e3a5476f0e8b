"""Builds dataclasses from a model file's JSON, which must have the types that they declare."""

import dataclasses
import functools
import math
import types
import typing
from typing import Any, Literal

_field_types = functools.cache(typing.get_type_hints)


def restore(wanted: Any, value: Any, what: str) -> Any:
    """Return `value` as the type `wanted`, or raise a ValueError that names `what`."""
    origin, arguments = typing.get_origin(wanted), typing.get_args(wanted)
    if isinstance(wanted, type) and dataclasses.is_dataclass(wanted):
        return value if isinstance(value, wanted) else _restore_fields(wanted, value, what)
    if origin is list and isinstance(value, list):
        return [restore(arguments[0], item, what) for item in value]
    if _is_plain(wanted, value):
        return value
    raise ValueError(f"{what} cannot be {value!r:.80}.")


def _restore_fields(wanted: Any, value: Any, what: str) -> Any:
    names = [field.name for field in dataclasses.fields(wanted)]
    if not isinstance(value, dict) or value.keys() != set(names):
        raise ValueError(f"{what} must have the keys {names}.")
    return wanted(
        **{name: restore(_field_types(wanted)[name], value[name], name) for name in names}
    )


def _is_plain(wanted: Any, value: Any) -> bool:
    origin, arguments = typing.get_origin(wanted), typing.get_args(wanted)
    if origin in (types.UnionType, typing.Union):
        return any(_is_plain(option, value) for option in arguments)
    if origin is Literal:
        return value in arguments
    if wanted is float:
        return type(value) in (int, float) and math.isfinite(value)
    return type(value) is wanted
