"""Causal convolutions over a signal or embedded tokens, with a dilation that doubles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from ..nets import Dice, Resize, SequenceKind


@dataclass(frozen=True, kw_only=True)
class Temporal(SequenceKind):
    """The steps are averaged unless each has a label. At depth 0 it is a bag of embeddings."""

    width: int
    depth: int
    kernel: int = 3

    @classmethod
    def random(cls, dice: Dice, **common: Any) -> Self:
        common |= cls.random_input(dice, common["loss"])
        depth = dice.randint(0 if common.get("tokens") else 1, 4)
        return cls(width=dice.size(4, 192), depth=depth, kernel=dice.choice([2, 3, 3, 5]), **common)

    @property
    def multiplications(self) -> int:
        inputs = [self.channels, *[self.width] * self.depth]
        per_step = self.channels + self.kernel * self.width * sum(inputs[:-1])
        head = inputs[-1] * self.outputs * (self.steps if self.every_step else 1)
        return self.steps * per_step + head

    @property
    def suits_scan(self) -> bool:
        return not self.depth and super().suits_scan

    def resized(self, resize: Resize) -> Self:
        return replace(super().resized(resize), width=resize(self.width))

    def in_brisknet(self, **options: Any) -> Any:
        import brisknet as bk

        layers = [
            *([bk.Embedding(self.tokens, self.channels)] if self.tokens else []),
            *(
                bk.Conv1D(self.width, self.kernel, 1, "causal", dilation=2**i, activation="relu")
                for i in range(self.depth)
            ),
            *([] if self.every_step else [bk.GlobalAvgPool1D()]),
            bk.Dense(self.outputs, self.output_activation),
        ]
        return bk.Network(layers, self.input_shape, **options)

    def in_torch(self, weights: Sequence[Any]) -> tuple[Callable[..., Any], list[Any]]:
        import torch
        from torch.nn import functional as F

        first = 1 if self.tokens else 0
        arrays = [*weights[:first], *(array.T.copy() for array in weights[first:])]
        parameters = [torch.nn.Parameter(torch.tensor(array)) for array in arrays]

        def forward(x: torch.Tensor, training: bool) -> torch.Tensor:
            x = (F.embedding(x, parameters[0]) if self.tokens else x).transpose(1, 2)
            for i in range(self.depth):
                W, b = parameters[first + 2 * i : first + 2 * i + 2]
                x = F.conv1d(F.pad(x, ((self.kernel - 1) * 2**i, 0)), W, b, dilation=2**i).relu_()
            return F.linear(x.transpose(1, 2) if self.every_step else x.mean(2), *parameters[-2:])

        return forward, list(parameters)

    def in_jax(self, weights: Sequence[Any], x: Any) -> Any:
        from jax import lax, nn

        first = 1 if self.tokens else 0
        x = weights[0][x] if self.tokens else x
        for i in range(self.depth):
            W, b = weights[first + 2 * i : first + 2 * i + 2]
            padding, axes = [((self.kernel - 1) * 2**i, 0)], ("NHC", "HIO", "NHC")
            x = nn.relu(lax.conv_general_dilated(x, W, [1], padding, None, [2**i], axes) + b)
        return (x if self.every_step else x.mean(1)) @ weights[-2] + weights[-1]


NETS = [Temporal("temporal", (128, 6), batch=32, units=6, width=32, depth=4)]
