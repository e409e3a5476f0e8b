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
    dilation: int | Sequence[int] = 1

    @property
    def span(self) -> Any:
        return (np.array(self.size) - 1) * self.dilation + 1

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
            return [(n - 1, 0) for n in self.span]
        if self.padding != "same":
            return self.padding
        extent = np.array(x.shape[1:-1])
        last_start = (extent - 1) // self.stride * self.stride
        return [(n // 2, n - n // 2) for n in np.maximum(last_start + self.span - extent, 0)]

    def _cells(self, padded: Array) -> list[tuple[slice, ...]]:
        starts = np.subtract(padded.shape[1:-1], self.span) + 1
        cells = np.array(list(np.ndindex(*self.size))) * self.dilation
        return [(slice(None), *map(slice, cell, cell + starts, self.stride)) for cell in cells]


@dataclass
class Convolution(Product, twin_of="conv_1d conv_2d"):
    """One dense layer, applied to the window at every position. W is (*size, in / groups, out).

    With groups, each filter has weights for its own group's channels, and zeros for the others.
    """

    stride: Sequence[int]
    padding: Padding
    groups: int = 1
    dilation: int | Sequence[int] = 1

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
        d_W = (d_W * self._connected()).reshape(len(d_W), self.groups, -1, d_W.shape[-1]).sum(1)
        return d_x, self.with_bias_gradient(d_W.reshape(self.W.shape), delta)

    def _split(self) -> tuple[Window, Array]:
        """Return the window, and an (in, out) matrix for each of its cells."""
        *size, inputs, outputs = self.W.shape
        matrices = np.tile(self.W.reshape(-1, inputs, outputs), (self.groups, 1))
        return Window(size, self.stride, self.padding, self.dilation), matrices * self._connected()

    def _connected(self) -> Array:
        """Return (in, out), with 1 where a channel and a filter are of one group."""
        *_, inputs, outputs = self.W.shape
        return np.kron(np.eye(self.groups), np.ones((inputs, outputs // self.groups))).astype(float)


@dataclass
class TransposedConvolution(Product, twin_of="conv_2d_transpose"):
    """The convolution from Z to x, with its two passes swapped. W is (*size, out, in)."""

    stride: Sequence[int]
    padding: Padding
    output_padding: int | Sequence[int] = 0

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        return super().from_settings(per_axis(settings, "kernel_size"))

    def forward(self, x: Array, mode: Mode) -> Array:
        extent = np.multiply(x.shape[1:-1], self.stride)
        if self.padding != "same":
            extent += np.subtract(self.W.shape[:2], self.stride) + self.output_padding
            extent -= np.sum(self.padding, axis=1)
        z = np.zeros((len(x), *extent, self.W.shape[2]))
        return self.add_bias(self._mirror().backward(z, x, mode)[0])

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        _, (d_W,) = self._mirror().backward(delta, x, mode)
        return self._mirror().forward(delta, mode), self.with_bias_gradient(d_W, delta)

    def _mirror(self) -> Convolution:
        return Convolution(self.W, None, self.stride, self.padding)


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


class GlobalMaxPool(Layer, twin_of="global_max_pool_1d global_max_pool_2d"):
    """Each channel's largest value, as (rows, channels). In a tie, the first gets the gradient."""

    def forward(self, x: Array, mode: Mode) -> Array:
        return np.asarray(x.max(axis=all_but_last(x)[1:]))

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        positions = x.reshape(len(x), -1, x.shape[-1])
        d_x = np.zeros_like(positions)
        np.put_along_axis(d_x, positions.argmax(axis=1, keepdims=True), delta[:, None], axis=1)
        return d_x.reshape(x.shape), []


@dataclass
class UpSampling(Layer, twin_of="up_sampling_2d"):
    """Repeat each pixel `size` times, down and across."""

    size: Sequence[int]

    def forward(self, x: Array, mode: Mode) -> Array:
        return x.repeat(self.size[0], axis=1).repeat(self.size[1], axis=2)

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        return Window(self.size, self.size, [(0, 0), (0, 0)]).gather(delta).sum(axis=0), []
