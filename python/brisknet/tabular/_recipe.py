"""The network of one member, and how long it trains. docs/tables.md says how these were chosen."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import qmc

from brisknet import layers
from brisknet._base._types import Array
from brisknet.losses import LossLike
from brisknet.network import Network
from brisknet.optimizers import AdamW
from brisknet.schedules import FiniteSchedule
from brisknet.tabular._encoding.encoder import Layout

_RISE, _FALL = 0.05, 0.6  # shares of the steps
_PIECES, _LEVEL_SIZE = 32, 8
_MOST_EMBEDDED = 640  # values from all numbers together, which bounds the first layer's cost
_LEVEL_RATE = 0.01  # a factor on the rate of the levels' vectors, which are quick to memorise
_GROWTH = 2  # of each round's length over the one before
_SHORT_ROUND = 150  # steps, after which a loss may still stand on its first plateau
_EFFORT_A_CANDIDATE = 2
_LAST_ACTIVATIONS = {"cross_entropy": "softmax", "poisson": "exp", "tweedie": "exp"}


def last_activation(loss: LossLike) -> str:
    return _LAST_ACTIVATIONS.get(str(getattr(loss, "name", loss)), "linear")


class Trapezoid(FiniteSchedule):
    """Rises from zero, stays level, and falls back to zero."""

    def _rates(self, step: Array) -> Any:
        done = (step + 0.5) / self._length()
        return self.learning_rate * np.clip(np.minimum(done / _RISE, (1 - done) / _FALL), 0, 1)


class Plan(NamedTuple):
    epochs: int
    batches: int  # in each epoch
    batch_size: int
    rate: float

    def schedule(self) -> Trapezoid:
        return Trapezoid(self.rate, self.epochs * self.batches)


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
        tolerance: A later round is preferred while its validation loss is within this factor of
            the best. An ensemble averages away the variance that further training adds.
        first_steps, steps: The length of the first round, and the most for all rounds together.
        least_gain: The share by which a round must lower the loss for another to follow.
        trials: The number of recipes to try, this one included.
    """

    styles: tuple[Style, ...]
    width: int
    depth: int
    dropout: float
    rate: float
    tolerance: float
    batch_size: int
    first_steps: float
    steps: float
    least_gain: float
    trials: int = 1

    def rounds(self) -> list[float]:
        """Return the steps of each round."""
        count = max(round(math.log(self.steps / self.first_steps * (_GROWTH - 1) + 1, _GROWTH)), 1)
        first = self.steps * (_GROWTH - 1) / (_GROWTH**count - 1)
        return [first * _GROWTH**index for index in range(count)]

    def has_stalled(self, losses: Sequence[float]) -> bool:
        """Whether to stop after the rounds that had these validation losses."""
        patience = 2 if self.rounds()[len(losses) - 1] < _SHORT_ROUND else 1
        earlier, recent = losses[:-patience], losses[-patience:]
        return bool(earlier) and min(recent) >= min(earlier) * (1 - self.least_gain)

    def candidates(self) -> list["Recipe"]:
        """Return this recipe, and others that are spread evenly around it."""
        if self.trials == 1:
            return [self]
        points = 2 * qmc.Halton(6, seed=0).random(self.trials - 1) - 1
        return [self, *(self._varied(*point) for point in points.tolist())]

    def _varied(
        self, pieces: float, decay: float, width: float, rate: float, dropout: float, depth: float
    ) -> "Recipe":
        """Each argument runs from -1 to 1."""
        styles = tuple(
            own._replace(pieces=round(own.pieces * (1 + pieces)), decay=own.decay * 4**decay)
            for own in self.styles
        )
        return self._replace(
            styles=styles,
            width=16 * round(self.width / 16 * 1.5 ** (width + 0.5)),
            depth=self.depth + round(1.4 * depth),
            dropout=self.dropout * 3**dropout,
            rate=self.rate * 2**rate,
        )

    def plan(self, rows: int, steps: float) -> Plan:
        """Cut the rows into batches of nearly equal size, since a short one is a noisy step."""
        batches = math.ceil(rows / self.batch_size)
        return Plan(max(round(steps / batches), 1), batches, math.ceil(rows / batches), self.rate)

    def optimizer(self, member: int, steps: float) -> AdamW:
        # Decay acts in every step, so a long round needs less of it.
        decay = self.styles[member % len(self.styles)].decay * min(1.0, math.sqrt(1000 / steps))
        return AdamW(beta2=0.95, weight_decay=decay, decay_biases=False)

    def network(
        self,
        member: int,
        layout: Layout,
        outputs: int,
        loss: LossLike,
        is_shown: Array | None,
        precision: str,
        seed: int,
    ) -> Network:
        style = self.styles[member % len(self.styles)]
        stack = _input_layers(style, layout, is_shown)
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
        last = last_activation(loss)
        stack.append(layers.Dense(outputs, last, initializer="zeros", **_factors(self.width)))
        return Network(stack, layout.width, loss, precision=precision, seed=seed)


def _input_layers(style: Style, layout: Layout, is_shown: Array | None) -> list[layers.Layer]:
    stack: list[layers.Layer] = []
    if layout.levels:
        stack.append(layers.CategoryEmbedding(layout.levels, _LEVEL_SIZE, rate_factor=_LEVEL_RATE))
    if is_shown is not None:
        codes = len(layout.levels)
        mask = np.append(is_shown[: layout.width - codes], np.ones(codes * _LEVEL_SIZE))
        stack.append(layers.Scale(weights=[mask], trainable=False))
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
    """Effort buys longer and wider members, and from 4 on also a search among recipes."""
    trials = max(int(effort / _EFFORT_A_CANDIDATE), 1)
    effort /= trials
    batch_size = 64 if rows < 2000 else 128 if rows < 8000 else 256 if rows < 50_000 else 512
    epoch = rows / batch_size * min(1.0, math.sqrt(15_000 / rows))
    steps = max(80 * epoch, min(2400, 8 * rows)) * math.sqrt(effort)
    width = 16 * max(round(8 * effort**0.25), 1)
    length = batch_size, max(2.5 * epoch, 30), steps, 0.01 / max(effort, 1), trials
    if is_classifier:
        styles = (Style("mish", 5, 3, 1, 0.02), Style("selu", 8, 0, 3, 0.01))
        return Recipe(styles, width, 3, 0.1, 0.15, 1.01, *length)
    styles = (Style("mish", 5, 3, 1, 0.012), Style("mish", 8, 0, 6, 0.01))
    return Recipe(styles, width, 3, 0.04, 0.15, 1.02, *length)


def for_errors(rows: int, effort: float) -> Recipe:
    """Small networks that learn how far off the predictions are."""
    full = for_target(rows, min(effort, 1), is_classifier=False)
    styles = (Style("mish", 2, 0, 2, 0.05),)
    length = full.batch_size, full.first_steps, full.steps / 10, full.least_gain
    return Recipe(styles, 32, 2, 0.1, full.rate, 1.0, *length)
