"""A graph that branches and joins: gated towers, side by side with the input that they all read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from ..nets import Dice, Kind, Resize


@dataclass(frozen=True, kw_only=True)
class Towers(Kind):
    """Each tower is relu(Dense(x)) * sigmoid(Dense(x))."""

    width: int
    towers: int

    @classmethod
    def random(cls, dice: Dice, **common: Any) -> Self:
        shape, width = (dice.size(1, 512),), dice.size(4, 512)
        return cls(input_shape=shape, width=width, towers=dice.randint(1, 4), **common)

    @property
    def multiplications(self) -> int:
        inputs, joined = self.input_shape[0], self.towers * self.width
        return 2 * inputs * joined + (inputs + joined) * self.outputs

    def resized(self, resize: Resize) -> Self:
        return replace(super().resized(resize), width=resize(self.width))

    def in_brisknet(self, **options: Any) -> Any:
        import brisknet as bk

        x = bk.Input(self.input_shape)
        towers = [
            bk.Dense(self.width, "relu")(x) * bk.Dense(self.width, "sigmoid")(x)
            for _ in range(self.towers)
        ]
        output = bk.Dense(self.outputs, self.output_activation)(bk.concatenate([x, *towers]))
        return bk.Network.from_graph(x, output, **options)

    def in_torch(self, weights: Sequence[Any]) -> tuple[Callable[..., Any], list[Any]]:
        import torch
        from torch.nn.functional import linear

        parameters = [torch.nn.Parameter(torch.tensor(array.T.copy())) for array in weights]
        towers = [parameters[4 * i : 4 * i + 4] for i in range(self.towers)]

        def forward(x: torch.Tensor, training: bool) -> torch.Tensor:
            parts = [linear(x, W, b).relu_() * linear(x, G, c).sigmoid_() for W, b, G, c in towers]
            return linear(torch.cat([x, *parts], 1), *parameters[-2:])

        return forward, list(parameters)

    def in_jax(self, weights: Sequence[Any], x: Any) -> Any:
        import jax.numpy as jnp
        from jax import nn

        towers = [weights[4 * i : 4 * i + 4] for i in range(self.towers)]
        parts = [nn.relu(x @ W + b) * nn.sigmoid(x @ G + c) for W, b, G, c in towers]
        return jnp.concatenate([x, *parts], 1) @ weights[-2] + weights[-1]


NETS = [Towers("towers", (40,), batch=128, units=4, width=64, towers=3)]
