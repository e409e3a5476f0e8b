"""Convolutions, pooling and resizing, of tensors that are (rows, channels, *positions)."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from brisknet import layers
from brisknet._base._types import Array
from brisknet._io._import.arithmetic import multiply
from brisknet._io._import.axes import pad, reduce, traced
from brisknet._io._import.tensors import (
    Constant,
    Lines,
    MisfitError,
    Tensor,
    Traced,
    call,
    fixed,
    move,
    pick,
    require_channels_last,
    require_size,
    reshape,
)
from brisknet._io._import.weighted import dense, origin_of, product_options


class Window(NamedTuple):
    """Each setting has an entry for each axis of positions. Those of `padding` are pairs."""

    size: Sequence[int]
    stride: Sequence[int]
    dilation: Sequence[int]
    padding: Any

    def same_padding(self, extents: Sequence[int]) -> Array:
        """Return the padding that gives ceil(extent / stride) outputs, with the odd cell last."""
        span = (np.array(self.size) - 1) * self.dilation + 1
        total = np.maximum(span - (np.array(extents) - 1) % self.stride - 1, 0)
        return np.stack([total // 2, total - total // 2], axis=1)

    def arguments(self) -> list[Any]:
        """Return the size, stride, padding and dilation as a layer takes them."""
        lists = [
            np.asarray(v).tolist() for v in (self.size, self.stride, self.padding, self.dilation)
        ]
        size, stride, padding, dilation = [v[0] for v in lists] if len(self.size) == 1 else lists
        return [size, stride, padding if np.any(padding) else "valid", dilation]


def _require_axes(x: Tensor, axes: int) -> None:
    if axes not in (1, 2):
        raise ValueError(f"it has {axes} axes of positions, and only one or two are supported")
    if len(x.shape) != axes + 2:
        raise MisfitError(f"a window of {axes} axes got a batch of shape {x.shape}")


def _on_images(x: Tensor, layer: layers.Layer | None, origin: object = None) -> Traced:
    """Lay a tensor out with its channels last, and apply a layer if there is one."""
    x = traced(x)
    require_channels_last(x)
    lines = Lines(x, [*range(2, len(x.shape)), 1])
    if lines.count > 1:
        raise ValueError("it must get one image or signal for each row of a batch")
    node = pick(x.node, lines.places(x)[0])
    node = node if layer is None else call(layer, node, origin=origin)
    return lines.restore(node, node.shape)


def convolution(x: Tensor, W: Tensor, bias: Tensor | None, window: Window, groups: int) -> Tensor:
    """W is (filters, channels / groups, *window)."""
    _require_axes(x, len(window.size))
    if isinstance(x, Traced) and x.unpadded and not x.unpadded[1][:2].any():
        x, widths = x.unpadded
        window = window._replace(padding=widths[2:] + window.padding)
    if x.shape[1] != W.shape[1] * groups:
        raise ValueError(f"it got {x.shape[1]} channels, but takes {W.shape[1] * groups}")
    kind = layers.Conv1D if len(window.size) == 1 else layers.Conv2D
    *arguments, dilation = window.arguments()
    options = product_options(np.moveaxis(fixed(W), (0, 1), (-1, -2)), W, bias)
    layer = kind(W.shape[0], *arguments, groups=groups, dilation=dilation, **options)
    return _on_images(x, layer, origin_of(W))


def _as_convolution(
    x: Tensor, W: Tensor, bias: Tensor | None, window: Window, groups: int, extra: Sequence[int]
) -> Tensor:
    """A transposed convolution is a plain one with mirrored filters, over an input with gaps."""
    require_channels_last(traced(x))
    positions = tuple(range(2, len(x.shape)))
    gaps = [(0, 0), (0, 0), *(pair for step in window.stride for pair in [(0, 0), (0, step - 1)])]
    cells = move(x, np.expand_dims, [2 * axis - 1 for axis in positions])
    spaced = reshape(
        pad(cells, np.array(gaps), "constant"),
        [*x.shape[:2], *np.multiply(x.shape[2:], window.stride)],
    )
    widths = ((np.array(window.size) - 1) * window.dilation)[:, None] - window.padding
    widths[:, 1] += np.array(extra) + 1 - window.stride
    spaced = pad(spaced, np.concatenate([np.zeros((2, 2), int), np.minimum(widths, 0)]), "constant")

    def mirrored(array: Array) -> Array:
        by_group = np.flip(array, positions).reshape(groups, -1, *array.shape[1:]).swapaxes(1, 2)
        return by_group.reshape(-1, *by_group.shape[2:])

    plain = window._replace(stride=[1] * len(positions), padding=np.maximum(widths, 0))
    return convolution(spaced, move(W, mirrored), bias, plain, groups)


def transposed_convolution(
    x: Tensor, W: Tensor, bias: Tensor | None, window: Window, groups: int, extra: Sequence[int]
) -> Tensor:
    """W is (channels, filters, *window), and `extra` is the output's padding."""
    _require_axes(x, len(window.size))
    if groups != 1 or max(window.dilation) != 1:
        return _as_convolution(x, W, bias, window, groups, extra)
    if len(window.size) == 1:
        flat = Window([1, *window.size], [1, *window.stride], [1, 1], [(0, 0), *window.padding])
        x, W = (move(each, np.expand_dims, 2) for each in (x, W))
        return move(transposed_convolution(x, W, bias, flat, 1, [0, *extra]), np.squeeze, 2)
    options = product_options(fixed(W).transpose(2, 3, 1, 0), W, bias)
    options["output_padding"] = tuple(extra)
    layer = layers.Conv2DTranspose(W.shape[1], *window.arguments()[:3], **options)
    return _on_images(x, layer, origin_of(W))


def pool(x: Tensor, kind: str, window: Window, rounds_up: bool, counts_padding: bool) -> Tensor:
    """Take each window's "max" or "mean". Rounding up adds a last window that overhangs."""
    _require_axes(x, len(window.size))
    if max(window.dilation) != 1:
        raise ValueError("dilation is not supported")
    padding, shares = [], []
    for extent, size, stride, _, (before, after) in zip(x.shape[2:], *window, strict=True):
        end = extent + after
        require_size([before + end])
        starts = np.arange(-before, end - size + (stride if rounds_up else 1), stride)
        starts = starts[starts < extent] if rounds_up else starts
        padding.append((before, max(after, starts.max(initial=-size) + size - extent)))
        first, last = (-before, end) if counts_padding else (0, extent)
        shares.append(size / (np.minimum(starts + size, last) - np.maximum(starts, first)))
    by_axes = {
        "max": [layers.MaxPool1D, layers.MaxPool2D],
        "mean": [layers.AvgPool1D, layers.AvgPool2D],
    }
    arguments = window._replace(padding=padding).arguments()[:3]
    pooled = _on_images(x, by_axes[kind][len(shares) - 1](*arguments))
    if kind == "max":
        return pooled
    return multiply(pooled, functools.reduce(np.multiply.outer, shares))  # ours counts every cell


def global_pool(x: Tensor, kind: str) -> Tensor:
    require_channels_last(traced(x))
    return reduce(kind, x, range(2, len(x.shape)), keep_axes=True)


def adaptive_pool(x: Tensor, kind: str, counts: Sequence[int]) -> Tensor:
    """Pool to so many positions, with PyTorch's windows."""
    _require_axes(x, len(counts))
    if max(counts) == 1:
        return global_pool(x, kind)
    size, remainders = np.divmod(x.shape[2:], counts)
    if not remainders.any():
        window = Window(size.tolist(), size.tolist(), [1] * len(size), [(0, 0)] * len(size))
        return pool(x, kind, window, False, True)
    if kind == "max":
        raise ValueError(f"the output size {tuple(counts)} must divide {x.shape[2:]} evenly")
    matrices = []
    for extent, count in zip(x.shape[2:], counts, strict=True):
        cells, windows = np.ogrid[:extent, :count]
        inside = (cells >= windows * extent // count) & (cells * count < (windows + 1) * extent)
        matrices.append(inside / inside.sum(axis=0))
    return resize(x, [None, None, *matrices])


def resize(x: Tensor, matrices: Sequence[Array | None]) -> Tensor:
    """Multiply each axis by a matrix of (old extent, new extent), or with None leave it."""
    changed = {axis: matrix for axis, matrix in enumerate(matrices) if matrix is not None}
    require_size([changed[i].shape[1] if i in changed else n for i, n in enumerate(x.shape)])
    if len(x.shape) == 4 and list(changed) == [2, 3]:
        size = [matrix.shape[1] // len(matrix) for matrix in changed.values()]
        repeats = (np.eye(n).repeat(times, 1) for n, times in zip(x.shape[2:], size, strict=True))
        if all(map(np.array_equal, changed.values(), repeats)):
            return _on_images(x, layers.UpSampling2D((size[0], size[1])))
    for axis, matrix in changed.items():
        if np.isin(matrix, (0, 1)).all():
            x = move(x, np.take, matrix.argmax(axis=0), axis)
        else:
            x = dense(x, Constant(matrix, learns=False), axis=axis)
    is_spatial = len(x.shape) in (3, 4) and min(changed, default=0) > 1
    return _on_images(x, None) if is_spatial else x
