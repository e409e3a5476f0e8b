"""What a convolution has learned, and what it makes of an example."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from brisknet._base import _checks
from brisknet._base._types import Array, Data
from brisknet._data import _arrays
from brisknet.layers._images import Convolution
from brisknet.network import Network
from brisknet.plot._common import (
    SIGNED_COLORS,
    around_zero,
    arrays_of,
    axes,
    require_network,
    thinned,
)

_MOST_TICKS = 16


def filters(
    net: Network, layer: int | None = None, *, max_filters: int = 32, ax: Axes | None = None
) -> Axes:
    """Draw a convolution's kernels on one colour scale: red above zero, blue below.

    A first layer's kernels on three channels are drawn in colour, with grey for zero. Other
    kernels on several channels get a column for each filter and a row for each input channel.
    A `Conv1D` kernel is a strip with a row for each input channel.

    Args:
        net: The network.
        layer: The index of a convolution in `net.layers`. The default is the first.
        max_filters: How many filters, and input channels, to draw at most.
    """
    layer = _choose_layer("filters", net, layer)
    max_filters = _checks.integer("filters: max_filters", max_filters)
    title = net._model.architecture.members[layer].label
    if not isinstance(net.layers[layer], Convolution):
        raise ValueError(f"filters: {title} has no kernels. Pass the index of a convolution.")
    W = arrays_of(net)[layer, "W"]
    kernels = W[..., :max_filters, :max_filters].T  # filters first, then channels
    title += _note_cut(kernels.shape[0], W.shape[-1], "filters")
    title += _note_cut(kernels.shape[1], W.shape[-2], "channels")
    style = {"cmap": SIGNED_COLORS, "norm": around_zero(kernels)}

    is_crowded = W.shape[-2] > 3
    ax = axes("filters", ax, (9, 7) if is_crowded else (6.4, 4.4))
    ax.set_title(title, fontsize="medium")
    if W.ndim == 3:
        image = _draw_wrapped(ax, kernels, "filter", style)
    elif W.shape[2] == 1:
        image = _draw_wrapped(ax, kernels[:, 0].swapaxes(1, 2), "filter", style)
    elif W.shape[2] == 3 and layer == _choose_layer("filters", net, None):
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
    layer: int | None = None,
    *,
    max_maps: int = 64,
    ax: Axes | None = None,
) -> Axes:
    """Draw each channel of a layer's output for one example, on one colour scale.

    Args:
        net: The network.
        example: One image or signal, with or without an axis of rows.
        layer: The index of a layer before `Flatten`. The default is the first convolution.
        max_maps: How many channels to draw at most.
    """
    layer = _choose_layer("feature_maps", net, layer)
    max_maps = _checks.integer("feature_maps: max_maps", max_maps)
    title, shape = net._model.architecture.members[layer].label, net.output_shapes[layer]
    if len(shape) == 1:
        raise ValueError(
            f"feature_maps: {title} has the flat output {shape}. Choose a layer before Flatten."
        )
    example = _arrays.as_numbers("feature_maps: example", example)
    if example.squeeze().shape != tuple(extent for extent in net.input_shape if extent > 1):
        raise ValueError(
            f"feature_maps: example has shape {example.shape}, but the network takes "
            f"{net.input_shape}. Pass one example, such as X[0], with its channels last."
        )
    values = net.features(example.reshape(1, *net.input_shape), layer)
    maps = np.moveaxis(values.reshape(shape), -1, 0)[:max_maps]
    style: dict[str, Any] = {"cmap": "Reds", "vmin": 0, "vmax": maps.max() or 1}
    if maps.min() < 0:
        style = {"cmap": SIGNED_COLORS, "norm": around_zero(maps)}

    ax = axes("feature_maps", ax, (6.4, 4.4))
    ax.set_title(title + _note_cut(len(maps), shape[-1], "channels"), fontsize="medium")
    if len(shape) == 2:
        image = ax.imshow(maps, aspect="auto", interpolation="nearest", **style)
        ax.set(xlabel="position", ylabel="channel", yticks=thinned(len(maps), _MOST_TICKS))
    else:
        image = _draw_wrapped(ax, maps, "channel", style)
    _draw_scale(ax, image, "output")
    return ax


def _choose_layer(operation: str, net: Network, layer: int | None) -> int:
    require_network(operation, net)
    if layer is not None:
        architecture = net._model.architecture
        return architecture.members.index(architecture.member(operation, layer))
    for index, candidate in enumerate(net.layers):
        if isinstance(candidate, Convolution):
            return index
    raise ValueError(f"{operation}: the network has no Conv2D or Conv1D layer.")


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
