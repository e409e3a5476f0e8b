"""The network of one member, and how long it trains. docs/tables.md says how these were chosen."""

import math
from typing import NamedTuple

from brisknet import layers
from brisknet.losses import LossLike
from brisknet.network import Network
from brisknet.optimizers import AdamW
from brisknet.schedules import Cosine
from brisknet.tabular._encoder import Layout


class Recipe(NamedTuple):
    """The sizes of a member. It trains for `epochs`, or else the nearest of `steps`."""

    width: int = 128
    depth: int = 3
    dropout: float = 0.1
    rate: float = 0.1
    decay: float = 0.02
    batch_size: int = 128
    epochs: float = 40
    steps: tuple[float, float] = (600, 4000)

    def plan(self, rows: int) -> tuple[int, int, int]:
        """Return the epochs, the steps in each and the batch size, which leaves no short batch."""
        batches = -(-rows // self.batch_size)
        steps = min(max(self.epochs * batches, self.steps[0]), self.steps[1])
        return max(round(steps / batches), 1), batches, -(-rows // batches)

    def schedule(self, steps: int) -> Cosine:
        return Cosine(self.rate, steps, warmup_steps=steps // 20)

    def network(self, layout: Layout, outputs: int, loss: LossLike, seed: int) -> Network:
        stack: list[layers.Layer] = []
        if layout.levels:
            stack.append(layers.CategoryEmbedding(layout.levels))
        if count := layout.numbers:
            stack.append(
                layers.PiecewiseEmbedding(count, 4, 32, rate_factor=0.018, decay_factor=5.6)
            )
        stack.append(layers.Scale(rate_factor=6))
        shape: tuple[int, ...] = (layout.width,)
        for layer in stack:
            shape = layer.output_shape(shape)

        inputs = shape[0]
        for level in range(self.depth):
            initializer = "he_uniform" if level else "lecun_normal"
            stack.append(_dense(inputs, self.width, None, initializer))
            stack += [layers.Blend("mish", rate_factor=0.1), layers.Dropout(self.dropout)]
            inputs = self.width
        stack.append(
            _dense(inputs, outputs, "softmax" if loss == "cross_entropy" else None, "zeros")
        )
        optimizer = AdamW(beta2=0.95, weight_decay=self.decay, decay_biases=False)
        return Network(stack, layout.width, loss, optimizer, seed=seed)


def _dense(inputs: int, units: int, activation: str | None, initializer: str) -> layers.Dense:
    """Weights move at a rate that suits their scale, and decay alike in every layer."""
    root = math.sqrt(inputs)
    return layers.Dense(
        units,
        activation,
        initializer=initializer,
        rate_factor=1 / root,
        bias_rate_factor=0.1,
        decay_factor=root,
    )


def for_target(rows: int, effort: float, is_classifier: bool) -> Recipe:
    return Recipe(epochs=40 * effort, steps=(min(600, 2 * rows) * effort, 4000 * effort))


def for_errors(rows: int, effort: float) -> Recipe:
    """A small network that learns how far off the predictions are."""
    return Recipe(32, 2, epochs=10 * effort, steps=(min(200, rows) * effort, 1000 * effort))
