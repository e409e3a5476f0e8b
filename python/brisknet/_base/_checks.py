"""Checks of settings. `what` opens the message, as in "Dense: units"."""

import difflib
import inspect
import math
import numbers
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, field, fields
from typing import Any, ClassVar, dataclass_transform

import numpy as np

from brisknet._base._keywords import translated

LARGEST_SIZE = 2**31 - 1


def integer(what: str, value: Any, at_least: int = 1, at_most: int = LARGEST_SIZE) -> int:
    if type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise TypeError(f"{what} must be an integer, not {value!r}.")
        value = int(value)
    if value < at_least:
        raise ValueError(f"{what} must be at least {at_least}, not {value}.")
    if value > at_most:
        raise ValueError(f"{what} must be at most {at_most}, not {value}.")
    return int(value)


def real(
    what: str,
    value: Any,
    *,
    above: float = -math.inf,
    at_least: float = -math.inf,
    below: float = math.inf,
    at_most: float = math.inf,
) -> float:
    if isinstance(value, bool) or not isinstance(value, (float, numbers.Real)):
        raise TypeError(f"{what} must be a number, not {value!r}.")
    number = float(value)
    if not (above < number < below and at_least <= number <= at_most):
        bounds = {"above": above, "at least": at_least, "below": below, "at most": at_most}
        wanted = [f"{word} {bound:g}" for word, bound in bounds.items() if math.isfinite(bound)]
        if not math.isfinite(number):
            wanted.insert(0, "finite")
        raise ValueError(f"{what} must be {' and '.join(wanted)}, not {value}.")
    return number


def flag(what: str, value: Any) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{what} must be True or False, not {value!r}.")
    return bool(value)


def choice(what: str, value: Any, names: Collection[str]) -> str:
    if not (isinstance(value, str) and value in names):
        error = ValueError if isinstance(value, str) else TypeError
        raise error(f"{what} must be one of {', '.join(map(repr, names))}, not {value!r}.")
    return str(value)


def by_name(
    what: str, given: Mapping[Any, Any], names: Sequence[str], *, required: bool = True
) -> list[Any]:
    """Return a dict's values in the order of `names`, with None for those that may be absent."""
    listed = ", ".join(map(repr, names)) or "none"
    for key in given:
        if key not in names:
            close = difflib.get_close_matches(str(key), names, 1)
            hint = f" Did you mean {close[0]!r}?" if close else " Remove it."
            raise ValueError(f"{what} has the key {key!r}, but the names are {listed}.{hint}")
    if required and (missing := [name for name in names if name not in given]):
        raise ValueError(f"{what} lacks the key {missing[0]!r}. It needs each of {listed}.")
    return [given.get(name) for name in names]


def takes_sample_weight(what: str, function: Any) -> None:
    """Refuse a user's loss or metric that would have to ignore the rows' weights."""
    try:
        inspect.signature(function).bind(None, None, sample_weight=None)
    except TypeError:
        raise TypeError(
            f"{what} has no sample_weight parameter. Add one: it receives an array of (rows,)."
        ) from None


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Settings:
    """The base of layers, losses, optimizers and schedules.

    Every subclass is a frozen dataclass whose constructor checks its fields and stores them as
    plain numbers, strings, tuples and other `Settings`.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def __init_subclass__(cls) -> None:
        # Generating repr, eq and hash for each of some thirty classes would slow the import.
        dataclass(frozen=True, repr=False, eq=False)(cls)
        cls.__init__ = translated(cls.__init__)  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        pass

    def _check(self, name: str, check: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
        """Replace a field by what `check` makes of it."""
        value = check(f"{type(self).__name__}: {name}", getattr(self, name), *args, **kwargs)
        object.__setattr__(self, name, value)

    def _key(self) -> tuple[Any, ...]:
        return (type(self), *(getattr(self, f.name) for f in fields(self) if f.compare))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Settings) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        shown = []
        for item in sorted(fields(self), key=lambda item: item.kw_only is True):
            value = getattr(self, item.name)
            if item.repr and (item.default is MISSING or value != item.default):
                shown.append(f"{item.name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"
