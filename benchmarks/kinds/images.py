"""Residual, depthwise separable and U-shaped convolutional networks, all with BatchNorm.

Each is described once, in terms of `Steps`, which one library or another then carries out.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

from ..nets import Dice, Kind, Resize


class Steps(Protocol):
    def convolve(
        self, x: Any, filters: int, size: int, stride: int = 1, groups: int = 1, relu: bool = True
    ) -> Any:
        """A padded convolution without a bias, and its BatchNorm."""

    def add(self, x: Any, shortcut: Any) -> Any:
        """The ReLU of a sum."""

    def shrink(self, x: Any) -> Any:
        """A max-pool."""

    def grow(self, x: Any, filters: int, skipped: Any) -> Any:
        """A transposed convolution to twice the size, with `skipped` joined to its channels."""

    def average(self, x: Any) -> Any: ...

    def head(self, x: Any, units: int) -> Any:
        """A dense layer on the channels."""


class _InBrisknet:
    def __init__(self, activation: str) -> None:
        import brisknet

        self.bk, self.activation, self.multiplications = brisknet, activation, 0

    def _count(self, z: Any, taps: int) -> Any:
        self.multiplications += math.prod(z.shape) * taps
        return z

    def convolve(
        self, x: Any, filters: int, size: int, stride: int = 1, groups: int = 1, relu: bool = True
    ) -> Any:
        z = self.bk.Conv2D(filters, size, stride, size // 2, groups=groups, bias=False)(x)
        self._count(z, size * size * x.shape[-1] // groups)
        return self.bk.BatchNorm(activation="relu" if relu else None)(z)

    def add(self, x: Any, shortcut: Any) -> Any:
        return self.bk.Activation("relu")(x + shortcut)

    def shrink(self, x: Any) -> Any:
        return self.bk.MaxPool2D()(x)

    def grow(self, x: Any, filters: int, skipped: Any) -> Any:
        z = self._count(self.bk.Conv2DTranspose(filters, 2, 2)(x), x.shape[-1])
        return self.bk.concatenate([z, skipped])

    def average(self, x: Any) -> Any:
        return self.bk.GlobalAvgPool2D()(x)

    def head(self, x: Any, units: int) -> Any:
        return self._count(self.bk.Dense(units, self.activation)(x), x.shape[-1])


class _InTorch:
    """One forward pass, which takes the tensors in the order of brisknet's `get_weights`."""

    def __init__(self, tensors: Sequence[Any], training: bool, momentum: float) -> None:
        import torch

        self.torch, self.functional = torch, torch.nn.functional
        self.tensors, self.training, self.momentum = iter(tensors), training, momentum

    def _take(self, count: int) -> list[Any]:
        return [next(self.tensors) for _ in range(count)]

    def convolve(
        self, x: Any, filters: int, size: int, stride: int = 1, groups: int = 1, relu: bool = True
    ) -> Any:
        W, gain, bias, mean, variance = self._take(5)
        z = self.functional.conv2d(x, W, None, stride, size // 2, groups=groups)
        z = self.functional.batch_norm(z, mean, variance, gain, bias, self.training, self.momentum)
        return z.relu_() if relu else z

    def add(self, x: Any, shortcut: Any) -> Any:
        return x.add_(shortcut).relu_()

    def shrink(self, x: Any) -> Any:
        return self.functional.max_pool2d(x, 2)

    def grow(self, x: Any, filters: int, skipped: Any) -> Any:
        W, b = self._take(2)
        return self.torch.cat([self.functional.conv_transpose2d(x, W, b, 2), skipped], 1)

    def average(self, x: Any) -> Any:
        return x.mean(dim=(2, 3))

    def head(self, x: Any, units: int) -> Any:
        W, b = self._take(2)
        return x.movedim(1, -1) @ W + b


@dataclass(frozen=True, kw_only=True)
class ImageKind(Kind):
    widths: tuple[int, ...]  # the channels at each size of the image

    @classmethod
    def random(cls, dice: Dice, **common: Any) -> Self:
        first, levels = dice.size(4, 48), dice.randint(2, 4)
        shape = (8 * dice.size(2, 12), 8 * dice.size(2, 12), dice.choice([1, 3]))
        return cls(input_shape=shape, widths=tuple(first << i for i in range(levels)), **common)

    def body(self, steps: Steps, x: Any) -> Any:
        raise NotImplementedError

    def resized(self, resize: Resize) -> Self:
        net, first = super().resized(resize), 4 * resize(self.widths[0] // 4)
        side = net.input_shape[0] // 4 * 4  # so that a U-Net's halves meet again
        widths = tuple(width * first // self.widths[0] for width in self.widths)
        return replace(net, input_shape=(side, side, self.input_shape[2]), widths=widths)

    def _graph(self) -> tuple[Any, Any, int]:
        steps = _InBrisknet(self.output_activation)
        image = steps.bk.Input(self.input_shape)
        return image, steps.head(self.body(steps, image), self.units), steps.multiplications

    @property
    def multiplications(self) -> int:
        return self._graph()[2]

    def in_brisknet(self, **options: Any) -> Any:
        import brisknet as bk

        image, output, _ = self._graph()
        return bk.Network.from_graph(image, output, **options)

    def in_torch(self, weights: Sequence[Any]) -> tuple[Callable[..., Any], list[Any]]:
        import torch

        def as_tensor(array: Any) -> torch.Tensor:
            if array.ndim < 4:
                return torch.tensor(array)
            kernels = torch.tensor(array).permute(3, 2, 0, 1)
            return kernels.clone(memory_format=torch.channels_last)

        tensors = list(map(as_tensor, weights))
        described = self.in_brisknet()._model.architecture.tensors
        pairs = zip(tensors, described, strict=True)
        parameters = [tensor.requires_grad_() for tensor, own in pairs if own.is_parameter]

        # As in brisknet, the first batch replaces the starting statistics.
        momenta = itertools.chain([1.0], itertools.repeat(0.1))

        def forward(x: torch.Tensor, training: bool) -> Any:
            steps = _InTorch(tensors, training, next(momenta) if training else 0.0)
            return steps.head(self.body(steps, x.permute(0, 3, 1, 2)), self.units)

        return forward, parameters


class ResNet(ImageKind):
    def body(self, steps: Steps, x: Any) -> Any:
        x = steps.convolve(x, self.widths[0], 3)
        for index, width in enumerate(self.widths):
            h = steps.convolve(x, width, 3, 2 if index else 1)
            h = steps.convolve(h, width, 3, relu=False)
            x = steps.add(h, steps.convolve(x, width, 1, 2, relu=False) if index else x)
        return steps.average(x)


class Separable(ImageKind):
    def body(self, steps: Steps, x: Any) -> Any:
        x = steps.convolve(x, self.widths[0], 3)
        for before, width in itertools.pairwise(self.widths):
            for channels, stride in [(before, 2), (width, 1)]:
                x = steps.convolve(steps.convolve(x, channels, 3, stride, channels), width, 1)
        return steps.average(x)


class UNet(ImageKind):
    @classmethod
    def random(cls, dice: Dice, **common: Any) -> Self:
        return super().random(dice, **common | {"loss": "mse", "units": dice.size(1, 8)})

    def body(self, steps: Steps, x: Any) -> Any:
        def twice(x: Any, width: int) -> Any:
            return steps.convolve(steps.convolve(x, width, 3), width, 3)

        skipped = []
        for width in self.widths[:-1]:
            skipped.append(twice(x, width))
            x = steps.shrink(skipped[-1])
        x = twice(x, self.widths[-1])
        for width in reversed(self.widths[:-1]):
            x = twice(steps.grow(x, width, skipped.pop()), width)
        return x

    def adapt_data(self, rng: Any, X: Any, y: Any) -> tuple[Any, Any]:
        return X, rng.standard_normal((*X.shape[:-1], self.units), X.dtype)


NETS = [
    ResNet("resnet", (32, 32, 3), batch=64, units=10, widths=(16, 32, 64)),
    Separable("separable", (48, 48, 1), batch=64, units=7, widths=(16, 32, 64, 128)),
    UNet("u-net", (64, 64, 1), batch=16, loss="mse", units=1, widths=(16, 32, 64)),
]
