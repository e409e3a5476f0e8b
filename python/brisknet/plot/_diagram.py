"""The network as columns of units, joined by its weights."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection

from brisknet._base import _checks
from brisknet._base._types import Array, Shape
from brisknet._engine._view import View
from brisknet.layers._sequences import Embedding, Recurrent, SelfAttention
from brisknet.layers._weighted import ProductLayer
from brisknet.network import Network
from brisknet.plot._common import (
    PLAIN_TEXT,
    SIGNED_COLORS,
    around_zero,
    axes,
    caption,
    dimensions,
    listed,
    short,
    view_of,
)
from brisknet.plot._graph import draw_graph

_MOST_NUMBERED_WEIGHTS = 12
_WITHOUT_COLUMNS = (Embedding, Recurrent, SelfAttention)  # no line between two units shows them


class _Column(NamedTuple):
    """The units that are drawn of a layer; for an image or a signal, its channels."""

    x: int
    shape: Shape
    units: Array
    heights: Array

    @classmethod
    def of(cls, x: int, shape: Shape, max_units: int) -> "_Column":
        """Of too many units keep the first and the last, around a free place for the dots."""
        count = shape[-1]
        places = np.arange(min(count, max_units + 1))
        heights = places.mean() - places
        if count <= max_units:
            return cls(x, shape, places, heights)
        gap = (max_units + 1) // 2
        units = np.where(places < gap, places, places + count - len(places))
        return cls(x, shape, np.delete(units, gap), np.delete(heights, gap))


def network(
    net: Network,
    *,
    input_names: Iterable[Any] | None = None,
    output_names: Iterable[Any] | None = None,
    max_units: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Draw the inputs and each dense or convolution layer as a column of units.

    A line's colour and width show its weight, and a unit's colour its bias; where few lines join
    two columns, their weights are written on them. A square is a channel. A grey line stands for
    many weights, such as a kernel, and its width shows their norm. Other layers are named under
    the column before them.

    A network that branches, shares a layer, or has recurrence, attention or an `Embedding` is drawn
    from top to bottom instead, with a box for each call of a layer. Boxes with weights are blue,
    and calls that share them have one colour.

    Args:
        net: The network.
        input_names, output_names: A name for each unit of a stack's first and last column.
        max_units: Of a wider layer, only the first and last units are drawn.
    """
    view = view_of("network", net)
    architecture = view.architecture
    max_units = _checks.integer("network: max_units", max_units, 2, 200)
    layers, shapes = architecture.layers[: architecture.members[-1].span.stop], architecture.shapes
    indices = [i for i, layer in enumerate(layers) if isinstance(layer, ProductLayer)]
    if not _has_columns(view, indices):
        if input_names is not None or output_names is not None:
            raise ValueError(
                "network: this network is drawn as boxes, which have no units to name. Leave out "
                "input_names and output_names."
            )
        return draw_graph(architecture, ax)
    drawn = [shapes[indices[0]], *(shapes[index + 1] for index in indices)]
    columns = [_Column.of(x, shape, max_units) for x, shape in enumerate(drawn)]
    inputs = _names("network: input_names", input_names, columns[0])
    outputs = _names("network: output_names", output_names, columns[-1])

    weights, biases = [], []
    for index, left, right in zip(indices, columns, columns[1:], strict=False):
        arrays = view.arrays(index)
        W = arrays["W"].reshape(-1, left.shape[-1], right.shape[-1])
        weights.append(W[:, left.units][..., right.units])
        biases.append(arrays.get("b", np.zeros(right.shape[-1]))[right.units])
    signed = [W for W in weights if len(W) == 1]
    colors = ScalarMappable(around_zero(*signed, *biases), SIGNED_COLORS)

    tallest = 2 * max(column.heights[0] for column in columns) + 1
    room_for_names = sum(max(map(len, names), default=0) for names in (inputs, outputs)) / 12
    size = (2 + 1.3 * len(columns) + room_for_names, min(2.6 + 0.22 * tallest, 12))
    ax = axes("network", ax, size)
    diameter = min(20, 170 / tallest)
    _draw_units(ax, columns[0], "0.9", diameter)
    for W, b, left, right in zip(weights, biases, columns, columns[1:], strict=False):
        _draw_weights(ax, W, left, right, colors)
        _draw_units(ax, right, colors.to_rgba(b), diameter)
    _draw_names(ax, inputs, columns[0], -diameter)
    _draw_names(ax, outputs, columns[-1], diameter)

    groups = zip([0, *indices], [*indices, len(layers)], strict=True)
    captions = ["\n".join(map(caption, layers[start:stop])) for start, stop in groups]
    captions[0] = f"Input\n{captions[0]}"
    captions = [f"{dimensions(s)}\n{c}" for s, c in zip(drawn, captions, strict=True)]
    ax.set_xticks(range(len(columns)), captions, fontsize=8)
    ax.set(yticks=[], xlim=(-0.25, len(indices) + 0.25), ylim=(-tallest / 2, tallest / 2))
    ax.tick_params(length=0)
    ax.set_frame_on(False)
    ax.figure.colorbar(colors, ax=ax, shrink=0.7, label="weight or bias")
    return ax


def _has_columns(view: View, indices: list[int]) -> bool:
    """Whether the network is a chain in which each of these layers reads the last one's units."""
    operations, shapes = view.architecture.operations, view.architecture.shapes
    if not indices or len(view.losses) > 1:
        return False
    if any(operation[:2] != (i, (i,)) for i, operation in enumerate(operations)):
        return False
    if any(isinstance(layer, _WITHOUT_COLUMNS) for layer in view.architecture.layers):
        return False
    units = [shapes[indices[0]][-1], *(shapes[index + 1][-1] for index in indices)]
    sizes = [view.arrays(index)["W"].size for index in indices]
    return not any(size % (a * b) for size, (a, b) in zip(sizes, pairwise(units), strict=True))


def _names(what: str, names: Iterable[Any] | None, column: _Column) -> list[str]:
    if names is None:
        return []
    names = listed(what, names, column.shape[-1])
    return [short(names[unit]) for unit in column.units]


def _draw_units(ax: Axes, column: _Column, colors: Any, diameter: float) -> None:
    marker = "o" if len(column.shape) == 1 else "s"
    xs = np.full(len(column.units), column.x)
    ax.scatter(xs, column.heights, diameter**2, colors, marker=marker, edgecolors="0.2", zorder=3)
    if len(column.units) < column.shape[-1]:
        gap = column.heights[0] - (len(column.units) + 1) // 2
        ax.plot([column.x] * 3, gap + np.array([-0.22, 0, 0.22]), "k.", markersize=diameter / 5)


def _draw_names(ax: Axes, names: Sequence[str], column: _Column, offset: float) -> None:
    side = "left" if offset > 0 else "right"
    style: dict[str, Any] = dict(PLAIN_TEXT, ha=side, va="center", size=9)
    for name, height in zip(names, column.heights, strict=False):
        ax.annotate(name, (column.x, height), (offset, 0), textcoords="offset points", **style)


def _draw_weights(
    ax: Axes, W: Array, left: _Column, right: _Column, colors: ScalarMappable
) -> None:
    """W is (weights that a line stands for, left units, right units)."""
    is_signed = len(W) == 1
    values = (W[0] if is_signed else np.linalg.norm(W, axis=0)).ravel()
    lines = np.array([[(left.x, a), (right.x, b)] for a in left.heights for b in right.heights])
    order = np.abs(values).argsort()  # the strongest on top
    values, lines = values[order], lines[order]
    is_sparse = len(values) <= _MOST_NUMBERED_WEIGHTS
    strength = np.abs(values) / (np.abs(values).max() or 1)
    widths = 0.3 + strength * (2.7 if is_sparse else 1.5 if is_signed else 0.7)
    if is_sparse:  # a weight near zero is white, so it needs an outline
        ax.add_collection(LineCollection(list(lines), colors="0.7", linewidths=widths + 0.8))
    shades = colors.to_rgba(values) if is_signed else "0.65"
    ax.add_collection(LineCollection(list(lines), colors=shades, linewidths=widths))
    if is_signed and is_sparse:
        # Near the wider column, where the lines are furthest apart.
        share = 0.77 if len(right.units) >= len(left.units) else 0.23
        box = {"facecolor": "white", "edgecolor": "none", "pad": 0.8, "alpha": 0.9}
        for value, (start, end) in zip(values, lines, strict=True):
            x, y = start + share * (end - start)
            ax.text(x, y, f"{value:.3g}", ha="center", va="center", size=7, bbox=box)
