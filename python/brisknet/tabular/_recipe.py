"""The network of one member, and how long it trains. docs/tables.md says how these were chosen."""

import math
from typing import Any, NamedTuple

import numpy as np

from brisknet import layers
from brisknet._types import Array
from brisknet.losses import LossLike
from brisknet.network import Network
from brisknet.optimizers import AdamW
from brisknet.schedules import FiniteSchedule
from brisknet.tabular._encoder import Layout

_RATE = 0.15
_PIECES = 32
_MOST_EMBEDDED = 512  # values from all numbers together, which bounds the first layer's cost


class Trapezoid(FiniteSchedule):
    """Rises for a twentieth of the steps, and falls to zero over the last two fifths."""

    def _rates(self, step: Array) -> Any:
        done = (step + 0.5) / self._length()
        return self.learning_rate * np.clip(np.minimum(done / 0.05, (1 - done) / 0.4), 0, 1)


class Plan(NamedTuple):
    epochs: int
    batches: int  # in each epoch
    batch_size: int

    def schedule(self) -> Trapezoid:
        return Trapezoid(_RATE, self.epochs * self.batches)


class Recipe(NamedTuple):
    """The sizes of a member.

    Attributes:
        embedding: The learned functions of each number.
        tolerance: Later weights are preferred while their validation loss is within this factor of
            the best. An ensemble averages away the variance that further training adds.
    """

    width: int
    depth: int
    embedding: int
    dropout: float
    decay: float
    tolerance: float
    batch_size: int
    steps: float

    def plan(self, rows: int) -> Plan:
        """Cut the rows into batches of nearly equal size, since a short one is a noisy step."""
        batches = math.ceil(rows / self.batch_size)
        return Plan(max(round(self.steps / batches), 1), batches, math.ceil(rows / batches))

    def network(self, layout: Layout, outputs: int, loss: LossLike, seed: int) -> Network:
        stack: list[layers.Layer] = []
        if layout.levels:
            stack.append(layers.CategoryEmbedding(layout.levels))
        if count := layout.numbers:
            size = min(self.embedding, math.ceil(_MOST_EMBEDDED / count))
            factors = _factors(_PIECES, rate=0.3, decay=1.2)
            stack.append(layers.PiecewiseEmbedding(count, size, _PIECES, **factors))
        stack.append(layers.Scale(rate_factor=6, decay_factor=2))
        shape: tuple[int, ...] = (layout.width,)
        for layer in stack:
            shape = layer.output_shape(shape)

        dense = layers.Dense(self.width, initializer="lecun_normal", **_factors(shape[0], rate=0.4))
        for _ in range(self.depth):
            stack += [dense, layers.Blend("mish", rate_factor=0.1), layers.Dropout(self.dropout)]
            dense = layers.Dense(self.width, initializer="he_uniform", **_factors(self.width))
        last = "softmax" if loss == "cross_entropy" else None
        stack.append(layers.Dense(outputs, last, initializer="zeros", **_factors(self.width)))
        optimizer = AdamW(beta2=0.95, weight_decay=self.decay, decay_biases=False)
        return Network(stack, layout.width, loss, optimizer, seed=seed)


def _factors(inputs: int, rate: float = 1.0, decay: float = 1.0) -> dict[str, Any]:
    """Weights move at a rate that suits their scale, yet decay alike in layers of any size."""
    factor = rate / math.sqrt(inputs)
    return {"rate_factor": factor, "bias_rate_factor": 0.1, "decay_factor": decay / factor}


def for_target(rows: int, effort: float, is_classifier: bool) -> Recipe:
    """Half of the effort goes into steps and half into weights, which grow as width squared."""
    batch_size = 64 if rows < 2000 else 128 if rows < 50_000 else 512
    epochs = 45 * min(1.0, math.sqrt(15_000 / rows))
    steps = max(epochs * rows / batch_size, min(800, 4 * rows)) * math.sqrt(effort)
    width = 16 * max(round(8 * effort**0.25), 1)
    # Decay acts in every step, so a long run needs less of it.
    decay = (0.02 if is_classifier else 0.012) * min(1.0, math.sqrt(1000 / steps))
    dropout, tolerance = (0.1, 1.015) if is_classifier else (0.06, 1.03)
    return Recipe(width, 3, 8, dropout, decay, tolerance, batch_size, steps)


def for_errors(rows: int, effort: float) -> Recipe:
    """A small network that learns how far off the predictions are."""
    full = for_target(rows, effort, is_classifier=False)
    return Recipe(32, 2, 2, 0.1, 0.05, 1.0, full.batch_size, full.steps / 4)
