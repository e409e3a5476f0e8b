"""Transformers: blocks of x + attention(LayerNorm(x)) and x + Dense(gelu(Dense(LayerNorm(x))))."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from ..nets import NORM_EPSILON, Dice, Resize, SequenceKind

_BLOCK_ARRAYS = 12
_EXPANSION = 4


def _blocks(weights: Sequence[Any]) -> list[Sequence[Any]]:
    return [weights[i : i + _BLOCK_ARRAYS] for i in range(2, len(weights) - 4, _BLOCK_ARRAYS)]


@dataclass(frozen=True, kw_only=True)
class Transformer(SequenceKind):
    """With a label at each step, attention is causal. Otherwise the steps are averaged."""

    blocks: int
    heads: int

    @classmethod
    def random(cls, dice: Dice, **common: Any) -> Self:
        heads = dice.choice([1, 2, 3, 4, 4, 8])
        common |= cls.random_input(dice, common["loss"], tokens=True)
        common["embedded"] = heads * dice.size(4, 64)
        return cls(blocks=dice.randint(1, 3), heads=heads, **common)

    @property
    def multiplications(self) -> int:
        width, steps = self.channels, self.steps
        per_step = self.blocks * width * ((4 + 2 * _EXPANSION) * width + 2 * steps)
        return steps * per_step + width * self.outputs * (steps if self.every_step else 1)

    def resized(self, resize: Resize) -> Self:
        width = self.heads * resize(self.embedded // self.heads)
        return replace(super().resized(resize), embedded=width)

    def in_brisknet(self, **options: Any) -> Any:
        import brisknet as bk

        width = self.channels
        block = [
            bk.Residual([bk.LayerNorm(), bk.SelfAttention(self.heads, causal=self.every_step)]),
            bk.Residual([bk.LayerNorm(), bk.Dense(_EXPANSION * width, "gelu"), bk.Dense(width)]),
        ]
        layers = [
            bk.Embedding(self.tokens, width),
            bk.PositionEmbedding(self.steps),
            *block * self.blocks,
            bk.LayerNorm(),
            *([] if self.every_step else [bk.GlobalAvgPool1D()]),
            bk.Dense(self.outputs, self.output_activation),
        ]
        return bk.Network(layers, self.input_shape, **options)

    def in_torch(self, weights: Sequence[Any]) -> tuple[Callable[..., Any], list[Any]]:
        import torch
        from torch.nn import functional as F

        arrays = [*weights[:2], *(array.T.copy() for array in weights[2:])]
        parameters = [torch.nn.Parameter(torch.tensor(array)) for array in arrays]
        width = (self.channels,)

        def forward(x: torch.Tensor, training: bool) -> torch.Tensor:
            x = F.embedding(x, parameters[0]) + parameters[1]
            for block in _blocks(parameters):
                projected = F.linear(F.layer_norm(x, width, *block[:2]), *block[2:4])
                parts = projected.view(-1, self.steps, 3, self.heads, width[0] // self.heads)
                Q, K, V = parts.permute(2, 0, 3, 1, 4).unbind()
                mixed = F.scaled_dot_product_attention(Q, K, V, is_causal=self.every_step)
                x = x + F.linear(mixed.transpose(1, 2).flatten(2), *block[4:6])
                hidden = F.gelu(F.linear(F.layer_norm(x, width, *block[6:8]), *block[8:10]))
                x = x + F.linear(hidden, *block[10:])
            x = F.layer_norm(x, width, *parameters[-4:-2])
            return F.linear(x if self.every_step else x.mean(1), *parameters[-2:])

        return forward, list(parameters)

    def in_jax(self, weights: Sequence[Any], x: Any) -> Any:
        import jax.numpy as jnp
        from jax import nn

        def normalized(x: Any, gain: Any, bias: Any) -> Any:
            return nn.standardize(x, epsilon=NORM_EPSILON, algorithm="stable") * gain + bias

        x = weights[0][x] + weights[1]
        is_seen = jnp.tri(self.steps, dtype=bool) if self.every_step else True
        for block in _blocks(weights):
            projected = normalized(x, *block[:2]) @ block[2] + block[3]
            Q, K, V = projected.reshape(*x.shape[:2], 3, self.heads, -1).transpose(2, 0, 3, 1, 4)
            scores = jnp.where(is_seen, Q @ K.swapaxes(2, 3) * Q.shape[-1] ** -0.5, -jnp.inf)
            mixed = (nn.softmax(scores) @ V).swapaxes(1, 2).reshape(x.shape)
            x = x + mixed @ block[4] + block[5]
            hidden = nn.gelu(normalized(x, *block[6:8]) @ block[8] + block[9], approximate=False)
            x = x + hidden @ block[10] + block[11]
        x = normalized(x, *weights[-4:-2])
        return (x if self.every_step else x.mean(1)) @ weights[-2] + weights[-1]


NETS = [
    Transformer("encoder", (32,), batch=64, units=2, tokens=1000, embedded=32, blocks=2, heads=4),
    Transformer(
        "gpt",
        (64,),
        batch=12,
        units=65,
        tokens=65,
        embedded=128,
        every_step=True,
        blocks=4,
        heads=4,
    ),
]
