"""The network of one member, and how long it trains. docs/tables.md says how these were chosen."""

import math
from typing import Any, NamedTuple

import numpy as np

from brisknet import layers
from brisknet._base._types import Array
from brisknet.losses import LossLike
from brisknet.network import Network
from brisknet.optimizers import AdamW
from brisknet.schedules import FiniteSchedule
from brisknet.tabular._encoding.encoder import Layout

_RATE = 0.15
RISE, FALL = 0.05, 0.4  # shares of the steps
_PIECES = 32
_MOST_EMBEDDED = 640  # values from all numbers together, which bounds the first layer's cost


class Trapezoid(FiniteSchedule):
    """Rises from zero, stays level, and falls back to zero."""

    def _rates(self, step: Array) -> Any:
        done = (step + 0.5) / self._length()
        return self.learning_rate * np.clip(np.minimum(done / RISE, (1 - done) / FALL), 0, 1)


class Plan(NamedTuple):
    epochs: int
    batches: int  # in each epoch
    batch_size: int

    def schedule(self) -> Trapezoid:
        return Trapezoid(_RATE, self.epochs * self.batches)


class Style(NamedTuple):
    """What differs between the members of one ensemble, so that their errors differ too.

    Attributes:
        pieces, waves: The piecewise-linear and the periodic functions learned of each number.
        selection: The factor on the decay of the inputs' scales, which turns down useless ones.
    """

    activation: str
    pieces: int
    waves: int
    selection: float
    decay: float


class Recipe(NamedTuple):
    """The sizes of an ensemble's members.

    Attributes:
        styles: The members take these in turn.
        memory: The share of the run that the moving average of the weights remembers.
        tolerance: Later weights are preferred while their validation loss is within this factor of
            the best. An ensemble averages away the variance that further training adds.
    """

    styles: tuple[Style, ...]
    width: int
    depth: int
    dropout: float
    memory: float
    tolerance: float
    batch_size: int
    steps: float

    def plan(self, rows: int) -> Plan:
        """Cut the rows into batches of nearly equal size, since a short one is a noisy step."""
        batches = math.ceil(rows / self.batch_size)
        return Plan(max(round(self.steps / batches), 1), batches, math.ceil(rows / batches))

    def network(
        self, member: int, layout: Layout, outputs: int, loss: LossLike, precision: str, seed: int
    ) -> Network:
        style = self.styles[member % len(self.styles)]
        stack = _input_layers(style, layout)
        value = layers.Input(layout.width)
        for layer in stack:
            value = layer(value)

        dense = layers.Dense(
            self.width, initializer="lecun_normal", **_factors(value.shape[0], rate=0.4)
        )
        for _ in range(self.depth):
            stack += [dense, layers.Blend(style.activation, rate_factor=0.1)]
            stack.append(layers.Dropout(self.dropout))
            dense = layers.Dense(self.width, initializer="he_uniform", **_factors(self.width))
        last = "softmax" if loss == "cross_entropy" else None
        stack.append(layers.Dense(outputs, last, initializer="zeros", **_factors(self.width)))
        # Decay acts in every step, so a long run needs less of it.
        decay = style.decay * min(1.0, math.sqrt(1000 / self.steps))
        optimizer = AdamW(beta2=0.95, weight_decay=decay, decay_biases=False)
        return Network(stack, layout.width, loss, optimizer, precision=precision, seed=seed)


def _input_layers(style: Style, layout: Layout) -> list[layers.Layer]:
    stack: list[layers.Layer] = []
    if layout.levels:
        stack.append(layers.CategoryEmbedding(layout.levels))
    if count := layout.numbers:
        most = _MOST_EMBEDDED // count
        if size := min(style.pieces, most):
            factors = _factors(_PIECES, rate=0.3, decay=1.2)
            stack.append(layers.PiecewiseEmbedding(count, size, _PIECES, **factors))
        if size := min(style.waves, most - size):
            stack.append(
                layers.PeriodicEmbedding(
                    count, size, start=count, rate_factor=0.1, decay_factor=0.1
                )
            )
    return [*stack, layers.Scale(rate_factor=6, decay_factor=style.selection)]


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
    if is_classifier:
        styles = (Style("mish", 5, 3, 1, 0.02), Style("selu", 8, 0, 3, 0.01))
        return Recipe(styles, width, 3, 0.1, 0.15, 1.01, batch_size, steps)
    styles = (Style("mish", 5, 3, 1, 0.012), Style("mish", 8, 0, 6, 0.01))
    return Recipe(styles, width, 3, 0.06, 0.07, 1.02, batch_size, steps)


def for_errors(rows: int, effort: float) -> Recipe:
    """Small networks that learn how far off the predictions are."""
    full = for_target(rows, effort, is_classifier=False)
    styles = (Style("mish", 2, 0, 2, 0.05),)
    return Recipe(styles, 32, 2, 0.1, 0.15, 1.0, full.batch_size, full.steps / 4)
