"""What the plots share: their Axes, their colours, and the handling of names and weights."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from brisknet._base._types import Array, Shape
from brisknet._engine._view import View
from brisknet.layers import Layer
from brisknet.network import Network

SIGNED_COLORS = "RdBu_r"  # red above zero, blue below
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_LONGEST_NAME = 28


def axes(operation: str, ax: Axes | None, size: tuple[float, float]) -> Axes:
    """Call this after the other checks, so that an error leaves no empty figure behind."""
    if ax is None:
        return plt.figure(figsize=size, layout="constrained").add_subplot()
    if not isinstance(ax, Axes):
        raise TypeError(f"{operation}: ax must be one matplotlib Axes, not {type(ax).__name__}.")
    return ax


def view_of(operation: str, net: Any) -> View:
    if not isinstance(net, Network):
        raise TypeError(f"{operation}: net must be a brisknet.Network, not {type(net).__name__}.")
    return View(net)


def listed(what: str, names: Any, count: int | None = None) -> list[Any]:
    if isinstance(names, (str, set, dict)) or not isinstance(names, Iterable):
        raise TypeError(f"{what} must be a list of names, not {names!r}.")
    items = list(names)
    if count is not None and len(items) != count:
        raise ValueError(f"{what} has {len(items)} names; pass {count}.")
    return items


def short(name: Any) -> str:
    """Fit a name on one line. Long names tend to differ at an end, so the middle goes."""
    text, half = " ".join(str(name).split()), _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 1]}…{text[-half:]}"


def caption(layer: Layer) -> str:
    kind, activation = type(layer).__name__, layer.activation_name
    return kind if activation == "linear" else f"{kind}, {activation}"


def dimensions(shape: Shape) -> str:
    return "×".join(map(str, shape))


def around_zero(*arrays: Array) -> Normalize:
    limit = max(float(np.abs(array).max()) for array in arrays) or 1.0
    return Normalize(-limit, limit)


def thinned(count: int, most: int) -> range:
    """Return at most `most` evenly spaced indices, for ticks that would otherwise overlap."""
    return range(0, count, -(-count // most))
