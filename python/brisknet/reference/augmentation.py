"""Layers that vary the examples in training. Each is linear, so backward is forward transposed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .activations import Array
from .layers import Layer, Mode
from .randomness import below, derive, dropout_mask, fraction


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


def _within(limit: float, key: int, index: int) -> float:
    return limit * (2 * fraction(derive(key, index)) - 1)


@dataclass
class RandomAffine(Layer, twin_of="random_affine"):
    """In training, rotate, scale and shift each image about its centre."""

    degrees: float = 0.0
    scale: float = 0.0
    pixels: float = 0.0

    def forward(self, x: Array, mode: Mode) -> Array:
        if not mode.training:
            return x
        return np.asarray(np.einsum("ryxi,ryxj,rijc->ryxc", *self._shares(x, mode), x))

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        if not mode.training:
            return delta, []
        return np.einsum("ryxi,ryxj,ryxc->rijc", *self._shares(x, mode), delta), []

    def sources(self, x: Array, mode: Mode) -> Array:
        """Return where each pixel comes from, as (2, rows, height, width): the y, and the x."""
        centre = (np.array(x.shape[1:3]) - 1) / 2
        places = np.moveaxis(np.indices(x.shape[1:3]), 0, -1) - centre
        sources = []
        for key in mode.keys(len(x)):
            angle, zoom = (
                _within(math.radians(self.degrees), key, 0),
                1 + _within(self.scale, key, 1),
            )
            rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
            shift = [_within(self.pixels, key, 2), _within(self.pixels, key, 3)]
            sources.append(places @ rotation.T / zoom + shift + centre)
        return np.moveaxis(np.array(sources), -1, 0)

    def _shares(self, x: Array, mode: Mode) -> list[Array]:
        """Return the share of each source row, and of each source column, in each pixel."""
        pairs = zip(self.sources(x, mode), x.shape[1:3], strict=True)
        return [np.maximum(1 - abs(place[..., None] - np.arange(n)), 0) for place, n in pairs]


@dataclass
class RandomErase(Layer, twin_of="random_erase"):
    """In training, zero a rectangle of some of the images."""

    probability: float = 0.5
    min_area: float = 0.02
    max_area: float = 0.33
    max_aspect: float = 3.3

    def forward(self, x: Array, mode: Mode) -> Array:
        if not mode.training:
            return x
        z, (height, width) = x.copy(), x.shape[1:3]
        for image, key in zip(z, mode.keys(len(x)), strict=True):
            if fraction(derive(key, 0)) >= self.probability:
                continue
            share = self.min_area + (self.max_area - self.min_area) * fraction(derive(key, 1))
            side = math.sqrt(share * height * width)
            stretch = math.exp(_within(math.log(self.max_aspect), key, 2) / 2)
            tall, wide = (
                min(int(side * stretch + 0.5), height),
                min(int(side / stretch + 0.5), width),
            )
            top = below(derive(key, 3), height - tall + 1)
            left = below(derive(key, 4), width - wide + 1)
            image[top : top + tall, left : left + wide] = 0
        return z

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        return self.forward(delta, mode), []


@dataclass
class Mixup(Layer, twin_of="mixup"):
    """In training, blend the batch with itself in reverse. The network blends the losses alike."""

    alpha: float = 0.2

    def own_share(self, mode: Mode) -> float:
        """Draw the larger side of Beta(alpha, alpha), by Bailey's polar method for Student's t."""
        if not mode.training or self.alpha == 0:
            return 1.0
        u, v = (fraction(derive(mode.keys(1)[0], index)) for index in (0, 1))
        with np.errstate(over="ignore"):  # an infinite t gives the share 1
            t = np.sqrt(np.power(u, -1 / self.alpha) - 1) * np.cos(v * np.pi / 2)
        return (1 + math.sin(math.atan(t))) / 2

    @staticmethod
    def partners(rows: int, mode: Mode) -> list[int]:
        """A weightless row must not reach a loss, so each row of its pair blends with itself."""
        pairs = enumerate(reversed(range(rows)))
        return [i if i in mode.weightless or j in mode.weightless else j for i, j in pairs]

    def forward(self, x: Array, mode: Mode) -> Array:
        return x + (x[self.partners(len(x), mode)] - x) * (1 - self.own_share(mode))

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        return self.forward(delta, mode), []


@dataclass
class ChannelDropout(Layer, twin_of="channel_dropout"):
    """In training, zero a share `rate` of each example's channels, and scale up the rest."""

    rate: float

    def forward(self, x: Array, mode: Mode) -> Array:
        if not mode.training:
            return x
        kept = dropout_mask(mode.keys(len(x)), x.shape[-1], self.rate)
        return np.asarray(np.einsum("r...c,rc->r...c", x, kept / (1 - self.rate)))

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        return self.forward(delta, mode), []
