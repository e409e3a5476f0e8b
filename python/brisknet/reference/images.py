"""Layers for images (rows, height, width, channels) and signals (rows, length, channels).

A sliding window is a loop over its cells: for one cell, a strided slice of the input holds what
that cell covers at every output position. `size`, `stride` and `padding` have an entry per
spatial axis, and a padding is (before, after). "same" pads for ceil(extent / stride) positions.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from .activations import Array
from .layers import Layer, Mode, Product, all_but_last
from .randomness import below, derive

Padding: TypeAlias = Sequence[tuple[int, int]] | Literal["same", "causal"]


def per_axis(settings: Mapping[str, Any], size_name: str) -> dict[str, Any]:
    """Return the settings with a window's size, stride and padding listed for each axis."""
    size = np.ravel(settings[size_name]).tolist()
    padding = [(0, 0)] * len(size) if settings["padding"] == "valid" else settings["padding"]
    if not isinstance(padding, str):
        padding = np.reshape(padding, (-1, 2)).tolist()
    stride = np.ravel(settings["stride"] or size).tolist()
    return {**settings, "size": size, "stride": stride, "padding": padding}


@dataclass
class Window:
    size: Sequence[int]
    stride: Sequence[int]
    padding: Padding

    def gather(self, x: Array, fill: float = 0.0) -> Array:
        """Return what each cell covers, as (cells, rows, *output positions, channels)."""
        padded = np.pad(x, [(0, 0), *self.margins(x), (0, 0)], constant_values=fill)
        return np.stack([padded[cell] for cell in self._cells(padded)])

    def scatter(self, d_covered: Array, x: Array) -> Array:
        """The backward pass of `gather`: an input collects from all the cells that covered it."""
        margins = self.margins(x)
        d_padded = np.pad(np.zeros_like(x), [(0, 0), *margins, (0, 0)])
        for cell, d_cell in zip(self._cells(d_padded), d_covered, strict=True):
            d_padded[cell] += d_cell
        inside = [slice(p[0], p[0] + n) for p, n in zip(margins, x.shape[1:-1], strict=True)]
        return d_padded[:, *inside]

    def margins(self, x: Array) -> Sequence[tuple[int, int]]:
        """Return the cells to add before and after x on each axis. An odd one goes at the end."""
        if self.padding == "causal":
            return [(n - 1, 0) for n in self.size]
        if self.padding != "same":
            return self.padding
        extent = np.array(x.shape[1:-1])
        last_start = (extent - 1) // self.stride * self.stride
        return [(n // 2, n - n // 2) for n in np.maximum(last_start + self.size - extent, 0)]

    def _cells(self, padded: Array) -> list[tuple[slice, ...]]:
        starts = np.subtract(padded.shape[1:-1], self.size) + 1
        return [
            (slice(None), *map(slice, cell, cell + starts, self.stride))
            for cell in np.ndindex(*self.size)
        ]


@dataclass
class Convolution(Product, twin_of="conv_1d conv_2d"):
    """One dense layer, applied to the window at every position. W is (*size, in, out)."""

    stride: Sequence[int]
    padding: Padding

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        return super().from_settings(per_axis(settings, "kernel_size"))

    def forward(self, x: Array, mode: Mode) -> Array:
        window, matrices = self._split()
        return self.add_bias(np.tensordot(window.gather(x), matrices, axes=([0, -1], [0, 1])))

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        window, matrices = self._split()
        axes = all_but_last(delta)
        d_x = window.scatter(np.stack([delta @ matrix.T for matrix in matrices]), x)
        d_W = np.stack([np.tensordot(cell, delta, axes=(axes, axes)) for cell in window.gather(x)])
        return d_x, self.with_bias_gradient(d_W.reshape(self.W.shape), delta)

    def _split(self) -> tuple[Window, Array]:
        """Return the window, and an (in, out) matrix for each of its cells."""
        *size, inputs, outputs = self.W.shape
        return Window(size, self.stride, self.padding), self.W.reshape(-1, inputs, outputs)


@dataclass
class _Pool(Layer, Window):
    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        return super().from_settings(per_axis(settings, "size"))


class MaxPool(_Pool, twin_of="max_pool_1d max_pool_2d"):
    """Each window's largest value. In a tie, the first cell gets the whole gradient."""

    def forward(self, x: Array, mode: Mode) -> Array:
        return np.asarray(self.gather(x, fill=-np.inf).max(axis=0))

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        covered = self.gather(x, fill=-np.inf)
        winner = covered.argmax(axis=0)
        return self.scatter(np.stack([delta * (winner == i) for i in range(len(covered))]), x), []


class AveragePool(_Pool, twin_of="avg_pool_1d avg_pool_2d"):
    """Each window's mean, in which padding counts as zeros."""

    def forward(self, x: Array, mode: Mode) -> Array:
        return np.asarray(self.gather(x).mean(axis=0))

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        cells = math.prod(self.size)
        return self.scatter(np.stack([delta / cells] * cells), x), []


class GlobalAveragePool(Layer, twin_of="global_avg_pool_1d global_avg_pool_2d"):
    """Each channel's mean over all positions, as (rows, channels)."""

    def forward(self, x: Array, mode: Mode) -> Array:
        return np.asarray(x.mean(axis=all_but_last(x)[1:]))

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        positions = math.prod(x.shape[1:-1])
        return np.repeat(delta / positions, positions, axis=0).reshape(x.shape), []


class GlobalMaxPool(Layer, twin_of="global_max_pool_1d"):
    """Each channel's largest value, as (rows, channels). In a tie, the first gets the gradient."""

    def forward(self, x: Array, mode: Mode) -> Array:
        return np.asarray(x.max(axis=all_but_last(x)[1:]))

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        positions = x.reshape(len(x), -1, x.shape[-1])
        d_x = np.zeros_like(positions)
        np.put_along_axis(d_x, positions.argmax(axis=1, keepdims=True), delta[:, None], axis=1)
        return d_x.reshape(x.shape), []


@dataclass
class RandomFlip(Layer, twin_of="random_flip"):
    """In training, mirror each image with probability 1/2 along each chosen axis."""

    horizontal: bool = True
    vertical: bool = False

    def forward(self, x: Array, mode: Mode) -> Array:
        if not mode.training:
            return x
        return np.stack(list(map(self._flip, x, mode.keys(len(x)))))

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        return self.forward(delta, mode), []

    def _flip(self, image: Array, key: int) -> Array:
        if self.horizontal and key & 1:
            image = image[:, ::-1]
        if self.vertical and key & 2:
            image = image[::-1]
        return image


@dataclass
class RandomShift(Layer, twin_of="random_shift"):
    """In training, move each image by up to `height` and `width` pixels. Zeros fill the gap.

    A signal moves in time, by up to `width` steps.
    """

    height: int
    width: int

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        height, width = settings["pixels"]
        return super().from_settings({**settings, "height": height, "width": width})

    def forward(self, x: Array, mode: Mode) -> Array:
        return self._shift(x, mode, direction=1)

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        return self._shift(delta, mode, direction=-1), []

    def _shift(self, x: Array, mode: Mode, direction: int) -> Array:
        if not mode.training:
            return x
        if x.ndim == 3:
            return RandomShift(0, self.width)._shift(x[:, None], mode, direction)[:, 0]
        padded = np.pad(x, [(0, 0), (self.height,) * 2, (self.width,) * 2, (0, 0)])
        shifted = []
        for image, key in zip(padded, mode.keys(len(x)), strict=True):
            down = below(derive(key, 0), 2 * self.height + 1) - self.height
            right = below(derive(key, 1), 2 * self.width + 1) - self.width
            top, left = self.height - direction * down, self.width - direction * right
            shifted.append(image[top : top + x.shape[1], left : left + x.shape[2]])
        return np.stack(shifted)
