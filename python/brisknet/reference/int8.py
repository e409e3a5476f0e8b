"""Dense and convolutional layers in int8. They have no backward pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .activations import Array
from .images import Padding, Window, per_axis
from .layers import Layer, Mode


@dataclass
class Int8Dense(Layer, twin_of="int8_dense"):
    """Z = (q @ W) * scale + b, for q = clip(round(x * input_scale + input_offset), 0, 127).

    A last bit can decide which way a value is rounded, so both scalings are in float32.
    """

    scale: Array
    b: Array
    W: Array
    input_scale: Array
    input_offset: Array

    statistics = 5

    @property
    def weights(self) -> list[Array]:
        return [self.scale, self.b, self.W, self.input_scale, self.input_offset]

    def forward(self, x: Array, mode: Mode) -> Array:
        return _scaled(self.integer_sums(x), self.scale, self.b)

    def integer_sums(self, x: Array) -> Array:
        return self.quantize(x) @ self.W

    def quantize(self, x: Array) -> Array:
        return np.clip(np.rint(_scaled(x, self.input_scale, self.input_offset)), 0, 127)


@dataclass
class Int8Convolution(Int8Dense, twin_of="int8_conv_1d int8_conv_2d"):
    """`Int8Dense` on the window at every position. The padding's zeros are quantized too."""

    stride: Sequence[int]
    padding: Padding
    dilation: int | Sequence[int]

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        return super().from_settings(per_axis(settings, "kernel_size"))

    def integer_sums(self, x: Array) -> Array:
        cells = Window(self.W.shape[:-2], self.stride, self.padding, self.dilation).gather(x)
        matrices = self.W.reshape(-1, *self.W.shape[-2:])
        return np.tensordot(self.quantize(cells), matrices, axes=([0, -1], [0, 1]))


def _scaled(values: Array, scale: Array, offset: Array) -> Array:
    result = values.astype(np.float32) * scale.astype(np.float32) + offset.astype(np.float32)
    return np.asarray(result, float)
