"""What a convolution has learned, and what it makes of an example."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from brisknet._base import _checks
from brisknet._base._types import Array, Data
from brisknet._data import _arrays
from brisknet._engine._architecture import Architecture
from brisknet._engine._view import View
from brisknet.layers._images import Convolution
from brisknet.network import Network
from brisknet.plot._common import (
    PLAIN_TEXT,
    SIGNED_COLORS,
    around_zero,
    axes,
    thinned,
    view_of,
)

_MOST_TICKS = 16


def filters(
    net: Network, layer: int | str | None = None, *, max_filters: int = 32, ax: Axes | None = None
) -> Axes:
    """Draw a convolution's kernels.

    A first layer's kernels on three channels are drawn in colour, with grey for zero. Other
    kernels on several channels get a column for each filter and a row for each input channel.
    A `Conv1D` kernel is a strip with a row for each input channel.

    Args:
        net: The network.
        layer: The index or name of a convolution, or of a layer that holds one, such as a
            `Residual`. The default is the first.
        max_filters: How many filters, and input channels, to draw at most.
    """
    view = view_of("filters", net)
    index = _first_convolution("filters", view.architecture, layer)
    max_filters = _checks.integer("filters: max_filters", max_filters)
    title, W = view.architecture.labels[index], view.arrays(index)["W"]
    kernels = W[..., :max_filters, :max_filters].T  # filters first, then channels
    title += _note_cut(kernels.shape[0], W.shape[-1], "filters")
    title += _note_cut(kernels.shape[1], W.shape[-2], "channels")
    style = {"cmap": SIGNED_COLORS, "norm": around_zero(kernels)}

    is_crowded = W.shape[-2] > 3
    ax = axes("filters", ax, (9, 7) if is_crowded else (6.4, 4.4))
    ax.set_title(title, fontsize="medium", **PLAIN_TEXT)
    if W.ndim == 3:
        image = _draw_wrapped(ax, kernels, "filter", style)
    elif W.shape[2] == 1:
        image = _draw_wrapped(ax, kernels[:, 0].swapaxes(1, 2), "filter", style)
    elif W.shape[2] == 3 and index == _first_convolution("filters", view.architecture):
        colored = np.moveaxis(W[..., :max_filters], -1, 0)
        _draw_wrapped(ax, np.asarray(around_zero(colored)(colored)), "filter", {})
        return ax
    else:
        tiles = kernels.transpose(1, 0, 3, 2).reshape(-1, *W.shape[:2])
        image = _draw_tiles(ax, tiles, len(kernels), 1, style)
        ax.set(xlabel="filter", ylabel="input channel")
    _draw_scale(ax, image, "weight")
    return ax


def feature_maps(
    net: Network,
    example: Data,
    layer: int | str | None = None,
    *,
    max_maps: int = 64,
    ax: Axes | None = None,
) -> Axes:
    """Draw each channel of a layer's output for one example.

    Args:
        net: The network.
        example: One image or signal, with or without an axis of rows; or a dict of them by input.
        layer: The index or name of a layer before `Flatten`. The default is the first convolution.
        max_maps: How many channels to draw at most.
    """
    view = view_of("feature_maps", net)
    architecture = view.architecture
    if layer is None:
        index = _first_convolution("feature_maps", architecture)
        title = architecture.labels[index]
        first_call = [operation.layer for operation in architecture.operations].index(index)
        value = len(architecture.graph.inputs) + first_call
    else:
        title = architecture.member("feature_maps", layer).label
        value = architecture.value_of("feature_maps", layer)
    max_maps = _checks.integer("feature_maps: max_maps", max_maps)
    shape = architecture.shapes[value]
    if len(shape) == 1:
        raise ValueError(
            f"feature_maps: {title} has the flat output {shape}. Choose a layer before Flatten."
        )
    values = view.value("feature_maps", _one_row(view, example), value)
    maps = np.moveaxis(values[0], -1, 0)[:max_maps]
    style: dict[str, Any] = {"cmap": "Reds", "vmin": 0, "vmax": maps.max() or 1}
    if maps.min() < 0:
        style = {"cmap": SIGNED_COLORS, "norm": around_zero(maps)}

    ax = axes("feature_maps", ax, (6.4, 4.4))
    ax.set_title(
        title + _note_cut(len(maps), shape[-1], "channels"), fontsize="medium", **PLAIN_TEXT
    )
    if len(shape) == 2:
        image = ax.imshow(maps, aspect="auto", interpolation="nearest", **style)
        ax.set(xlabel="position", ylabel="channel", yticks=thinned(len(maps), _MOST_TICKS))
    else:
        image = _draw_wrapped(ax, maps, "channel", style)
    _draw_scale(ax, image, "output")
    return ax


def _first_convolution(
    operation: str, architecture: Architecture, within: int | str | None = None
) -> int:
    """Return its place among `architecture.layers`."""
    member = None if within is None else architecture.member(operation, within)
    for index in member.span if member else range(len(architecture.layers)):
        if isinstance(architecture.layers[index], Convolution):
            return index
    if member:
        raise ValueError(
            f"{operation}: {member.label} has no kernels. Pass the index or name of a convolution."
        )
    raise ValueError(f"{operation}: the network has no Conv2D or Conv1D layer.")


def _one_row(view: View, example: Data) -> dict[str, Array]:
    row, parts = {}, view.parts("feature_maps: example", example)
    for port, (what, part) in zip(view.architecture.graph.inputs, parts, strict=True):
        array, shape = _arrays.as_numbers(what, part), port.given_shape
        if shape[0] is None:  # the example tells the length
            shape = (array.size // math.prod(shape[1:]), *shape[1:])
        if array.squeeze().shape != tuple(extent for extent in shape if extent > 1):
            raise ValueError(
                f"{what} has shape {array.shape}, but the network takes {shape}. Pass one "
                "example, such as X[0], with its channels last."
            )
        row[port.name] = array.reshape(1, *shape)
    return row


def _note_cut(drawn: int, count: int, noun: str) -> str:
    return f", {drawn} of {count} {noun}" if drawn < count else ""


def _draw_scale(ax: Axes, image: AxesImage, label: str) -> None:
    # An inset follows the picture's height, which its tiles decide.
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.035, 1)), label=label)


def _draw_wrapped(ax: Axes, tiles: Array, noun: str, style: dict[str, Any]) -> AxesImage:
    """Lay tiles out like text. A tile's number is the sum of its row's and its column's."""
    count, height, width = tiles.shape[:3]
    columns = min(count, 2 ** max(0, math.ceil(math.log2(count * height / width) / 2 + 0.01)))
    ax.set_xlabel(noun if columns == count else f"{noun} (row + column)")
    return _draw_tiles(ax, tiles, columns, columns, style)


def _draw_tiles(
    ax: Axes, tiles: Array, columns: int, row_step: int, style: dict[str, Any]
) -> AxesImage:
    """Draw (tiles, height, width), with or without an axis of colours, as one image."""
    count, height, width = tiles.shape[:3]
    rows, gap = math.ceil(count / columns), max(1, max(height, width) // 24)
    down, across = height + gap, width + gap
    canvas = np.full((rows * down + gap, columns * across + gap, *tiles.shape[3:]), np.nan)
    for index, tile in enumerate(tiles):
        top, left = gap + index // columns * down, gap + index % columns * across
        canvas[top : top + height, left : left + width] = tile
    image = ax.imshow(canvas, interpolation="nearest", **style)
    ax.set_facecolor("0.8")  # shows through the gaps
    xs, ys = thinned(columns, _MOST_TICKS), thinned(rows, _MOST_TICKS) if rows > 1 else range(0)
    ax.set_xticks([gap + x * across + (width - 1) / 2 for x in xs], map(str, xs))
    ax.set_yticks([gap + y * down + (height - 1) / 2 for y in ys], [str(y * row_step) for y in ys])
    ax.tick_params(length=0, labelsize="small")
    return image
