"""Recurrent layers on signals or tokens, with a label for each sequence or for each step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from ..nets import Dice, Resize, SequenceKind

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def _jax_direction(cell: str, x: Any, weights: Sequence[Any], is_reversed: bool) -> tuple[Any, Any]:
    """Return the last h and every h. `x` has the steps first, and is projected in one product."""
    import jax
    import jax.numpy as jnp
    from jax.nn import sigmoid

    W, U, b, c = weights

    def step(state: tuple[Any, Any], p: Any) -> tuple[tuple[Any, Any], Any]:
        h, memory = state
        q = h @ U + c
        if cell == "LSTM":
            i, f, g, o = jnp.split(p + q, 4, axis=-1)
            memory = sigmoid(f) * memory + sigmoid(i) * jnp.tanh(g)
            h = sigmoid(o) * jnp.tanh(memory)
        elif cell == "GRU":
            (p_r, p_z, p_n), (q_r, q_z, q_n) = jnp.split(p, 3, axis=-1), jnp.split(q, 3, axis=-1)
            n = jnp.tanh(p_n + sigmoid(p_r + q_r) * q_n)
            h = n + sigmoid(p_z + q_z) * (h - n)
        else:
            h = jnp.tanh(p + q)
        return (h, memory), h

    zeros = jnp.zeros((x.shape[1], len(U)), U.dtype)
    (last, _), steps = jax.lax.scan(step, (zeros, zeros), x @ W + b, reverse=is_reversed)
    return last, steps


@dataclass(frozen=True, kw_only=True)
class Recurrent(SequenceKind):
    cell: str
    width: int
    depth: int = 1
    directions: int = 1

    @classmethod
    def random(cls, dice: Dice, **common: Any) -> Self:
        return cls(
            cell=dice.choice(["RNN", "GRU", "GRU", "LSTM", "LSTM"]),
            width=dice.size(4, 384),
            depth=dice.choice([1, 1, 2, 3]),
            directions=dice.choice([1, 1, 2]),
            **cls.random_input(dice, common["loss"]),
            **common,
        )

    @property
    def multiplications(self) -> int:
        inputs = self.channels + (self.depth - 1) * self.directions * self.width
        per_step = _GATES[self.cell] * self.width * (inputs + self.depth * self.width)
        head = self.width * self.outputs * (self.steps if self.every_step else 1)
        return self.directions * (self.steps * per_step + head)

    def resized(self, resize: Resize) -> Self:
        return replace(super().resized(resize), width=resize(self.width))

    def in_brisknet(self, **options: Any) -> Any:
        import brisknet as bk

        layers: list[bk.Layer] = [bk.Embedding(self.tokens, self.channels)] if self.tokens else []
        for level in range(1, self.depth + 1):
            every_step = self.every_step or level < self.depth
            layers.append(getattr(bk, self.cell)(self.width, every_step, self.directions == 2))
        layers.append(bk.Dense(self.outputs, self.output_activation))
        return bk.Network(layers, self.input_shape, **options)

    def in_torch(self, weights: Sequence[Any]) -> tuple[Callable[..., Any], list[Any]]:
        import torch
        from torch.nn.functional import embedding, linear

        first = 1 if self.tokens else 0
        table = [torch.nn.Parameter(torch.tensor(array)) for array in weights[:first]]
        head = [torch.nn.Parameter(torch.tensor(array.T.copy())) for array in weights[-2:]]
        options = {"batch_first": True, "bidirectional": self.directions == 2}
        layers = getattr(torch.nn, self.cell)(
            self.channels, self.width, self.depth, dtype=head[0].dtype, **options
        )
        for parameter, array in zip(layers.parameters(), weights[first:-2], strict=True):
            parameter.data.copy_(torch.tensor(array.T))

        def forward(x: torch.Tensor, training: bool) -> torch.Tensor:
            steps, state = layers(embedding(x, *table) if table else x)
            if self.every_step:
                return linear(steps, *head)
            last = (state[0] if self.cell == "LSTM" else state)[-self.directions :]
            return linear(last[0] if self.directions == 1 else torch.cat(list(last), -1), *head)

        return forward, [*table, *layers.parameters(), *head]

    def in_jax(self, weights: Sequence[Any], x: Any) -> Any:
        import jax.numpy as jnp

        first = 1 if self.tokens else 0
        x = (weights[0][x] if self.tokens else x).swapaxes(0, 1)
        for start in range(first, len(weights) - 2, 4 * self.directions):
            results = [
                _jax_direction(self.cell, x, weights[start + 4 * i : start + 4 * i + 4], i == 1)
                for i in range(self.directions)
            ]
            last, x = (jnp.concatenate(parts, -1) for parts in zip(*results, strict=True))
        return (x.swapaxes(0, 1) if self.every_step else last) @ weights[-2] + weights[-1]


NETS = [
    Recurrent("forecast", (24, 4), batch=32, loss="mse", units=1, cell="GRU", width=32),
    Recurrent("activity", (128, 6), batch=64, units=6, cell="LSTM", width=64),
    Recurrent("activity-gru", (128, 6), batch=64, units=6, cell="GRU", width=64),
    Recurrent(
        "review",
        (100,),
        batch=32,
        units=2,
        tokens=20_000,
        embedded=64,
        cell="LSTM",
        width=64,
        directions=2,
    ),
    Recurrent(
        "characters",
        (64,),
        batch=32,
        units=65,
        tokens=65,
        embedded=64,
        every_step=True,
        cell="LSTM",
        width=256,
        depth=2,
    ),
]
