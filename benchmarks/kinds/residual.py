"""Dense blocks with skip connections: x + Dense(relu(Dense(LayerNorm(x))))."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from ..nets import NORM_EPSILON, Dice, Kind, Resize

_BLOCK_ARRAYS = 6


def _blocks(weights: Sequence[Any]) -> list[Sequence[Any]]:
    return [weights[i : i + _BLOCK_ARRAYS] for i in range(2, len(weights) - 2, _BLOCK_ARRAYS)]


@dataclass(frozen=True, kw_only=True)
class Residual(Kind):
    width: int
    blocks: int

    @classmethod
    def random(cls, dice: Dice, **common: Any) -> Self:
        shape, width = (dice.size(1, 512),), dice.size(8, 768)
        return cls(input_shape=shape, width=width, blocks=dice.randint(1, 5), **common)

    @property
    def multiplications(self) -> int:
        return self.width * (self.input_shape[0] + 2 * self.blocks * self.width + self.outputs)

    def resized(self, resize: Resize) -> Self:
        return replace(super().resized(resize), width=resize(self.width))

    def in_brisknet(self, **options: Any) -> Any:
        import brisknet as bk

        block = bk.Residual([bk.LayerNorm(), bk.Dense(self.width, "relu"), bk.Dense(self.width)])
        head = bk.Dense(self.outputs, self.output_activation)
        layers = [bk.Dense(self.width), *[block] * self.blocks, head]
        return bk.Network(layers, self.input_shape, **options)

    def in_torch(self, weights: Sequence[Any]) -> tuple[Callable[..., Any], list[Any]]:
        import torch
        from torch.nn.functional import layer_norm, linear

        parameters = [torch.nn.Parameter(torch.tensor(array.T.copy())) for array in weights]
        stem, blocks, head = parameters[:2], _blocks(parameters), parameters[-2:]

        def forward(x: torch.Tensor, training: bool) -> torch.Tensor:
            x = linear(x, *stem)
            for gain, bias, W1, b1, W2, b2 in blocks:
                h = layer_norm(x, (self.width,), gain, bias)
                x = x + linear(linear(h, W1, b1).relu_(), W2, b2)
            return linear(x, *head)

        return forward, list(parameters)

    def in_jax(self, weights: Sequence[Any], x: Any) -> Any:
        from jax import nn

        x = x @ weights[0] + weights[1]
        for gain, bias, W1, b1, W2, b2 in _blocks(weights):
            h = nn.standardize(x, epsilon=NORM_EPSILON, algorithm="stable") * gain + bias
            x = x + nn.relu(h @ W1 + b1) @ W2 + b2
        return x @ weights[-2] + weights[-1]


NETS = [
    Residual("residual", (32,), batch=128, loss="mse", units=1, width=128, blocks=3),
]
