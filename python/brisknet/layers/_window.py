"""Checks the settings of a window that slides over an image or a signal."""

from typing import Any, TypeAlias

from brisknet._base import _checks

Pair: TypeAlias = tuple[int, int]
Padding1D: TypeAlias = str | int | Pair
Padding2D: TypeAlias = str | int | Pair | tuple[Pair, Pair]


def pair(what: str, value: Any, at_least: int = 1) -> Pair:
    """Read one integer for both of two places, or one for each."""
    first, second = _two(what, value)
    return _checks.integer(what, first, at_least), _checks.integer(what, second, at_least)


def _two(what: str, value: Any) -> tuple[Any, Any]:
    if not isinstance(value, (tuple, list)):
        return value, value
    if len(value) != 2:
        raise ValueError(f"{what} must be an integer or a pair, not {value!r}.")
    return value[0], value[1]


def padding_1d(what: str, value: Any) -> str | Pair:
    if isinstance(value, str):
        return _checks.choice(what, value, ("valid", "same", "causal"))
    return pair(what, value, 0)


def padding_2d(what: str, value: Any) -> str | tuple[Pair, Pair]:
    if isinstance(value, str):
        return _checks.choice(what, value, ("valid", "same"))
    vertical, horizontal = _two(what, value)
    return pair(what, vertical, 0), pair(what, horizontal, 0)
