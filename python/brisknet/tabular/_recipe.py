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

_RISE = 0.05  # of the steps
_PIECES, _LEVEL_SIZE = 32, 8
_MOST_EMBEDDED = 640  # values from all numbers together, which bounds the first layer's cost
_LEVEL_RATE = 0.01  # a factor on the rate of the levels' vectors, which are quick to memorise
_GROWTH = 2  # of each round's length over the one before
_SHORT_ROUND = 150  # steps, after which a loss may still stand on its first plateau
SEARCH_EFFORT = 4
_LAST_ACTIVATIONS = {"cross_entropy": "softmax", "poisson": "exp", "tweedie": "exp"}


def last_activation(loss: LossLike) -> str:
    return _LAST_ACTIVATIONS.get(str(getattr(loss, "name", loss)), "linear")


class Ending(NamedTuple):
    """How a round settles: by a falling rate, and by a moving average of the weights.

    Attributes:
        fall: The share of the steps in which the rate falls.
        floor: The share of the rate that is left at the end.
        memory: The share of the steps that the average remembers.
    """

    fall: float
    floor: float
    memory: float


# An average smooths out noisy gradients, but lags behind a fit that still gains in precision.
_NOISY, _PRECISE = Ending(0.9, 0.3, 0.1), Ending(0.6, 0, 0.02)


class Trapezoid(FiniteSchedule):
    """Rises from zero, stays level, and falls to `floor` times the rate."""

    fall: float = 1
    floor: float = 0

    def _rates(self, step: Array) -> Any:
        done = (step + 0.5) / self._length()
        falling = self.floor + (1 - self.floor) * (1 - done) / self.fall
        return self.learning_rate * np.clip(np.minimum(done / _RISE, falling), 0, 1)


class Plan(NamedTuple):
    epochs: int
    batches: int  # in each epoch
    batch_size: int
    rate: float
    ending: Ending

    def schedule(self) -> Trapezoid:
        steps = self.epochs * self.batches
        return Trapezoid(self.rate, steps, fall=self.ending.fall, floor=self.ending.floor)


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
        noisy_rounds: How many of the first rounds settle by an average more than by their rate.
        tolerance: A later round is preferred while its validation loss is within this factor of
            the best. An ensemble averages away the variance that further training adds.
        first_steps, steps: The length of the first round, and the most for all rounds together.
        least_gain: The share by which a round must lower the loss for another to follow.
        search: The effort that goes into further recipes, or 0.
    """

    styles: tuple[Style, ...]
    width: int
    depth: int
    dropout: float
    rate: float
    noisy_rounds: int
    tolerance: float
    batch_size: int
    first_steps: float
    steps: float
    least_gain: float
    search: float = 0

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

    def with_effort(self, effort: float) -> "Recipe":
        """Return this recipe with more or fewer weights, steps and patience."""
        return self._replace(
            width=16 * max(round(self.width / 16 * min(effort, SEARCH_EFFORT) ** 0.25), 1),
            steps=self.steps * math.sqrt(effort),
            least_gain=self.least_gain / max(effort, 1),
        )

    def candidates(self) -> list["Recipe"]:
        """Return this recipe, a larger one, and others that are spread evenly around that."""
        if not self.search:
            return [self]
        larger = self.with_effort(self.search)
        points = 2 * qmc.Halton(6, seed=0).random(math.ceil(math.sqrt(self.search)) - 1) - 1
        return [self, larger, *(larger._varied(*point) for point in points.tolist())]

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
            width=16 * round(self.width / 16 * 1.4**width),
            depth=self.depth + round(1.4 * depth),
            dropout=self.dropout * 3**dropout,
            rate=self.rate * 2**rate,
        )

    def ending(self, steps: float) -> Ending:
        return _NOISY if steps in self.rounds()[: self.noisy_rounds] else _PRECISE

    def plan(self, rows: int, steps: float) -> Plan:
        """Cut the rows into batches of nearly equal size, since a short one is a noisy step."""
        batches = math.ceil(rows / self.batch_size)
        epochs = max(round(steps / batches), 1)
        return Plan(epochs, batches, math.ceil(rows / batches), self.rate, self.ending(steps))

    def optimizer(self, member: int, steps: float) -> AdamW:
        # Decay acts in every step, so a long round needs less of it.
        decay = self.styles[member % len(self.styles)].decay * min(1.0, math.sqrt(1000 / steps))
        ema_decay = 1 - 1 / max(self.ending(steps).memory * steps, 1)
        return AdamW(beta2=0.95, weight_decay=decay, decay_biases=False, ema_decay=ema_decay)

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
    batch_size = 64 if rows < 2000 else 128 if rows < 8000 else 256 if rows < 50_000 else 512
    epoch = rows / batch_size * min(1.0, math.sqrt(15_000 / rows))
    length = batch_size, max(2.5 * epoch, 30), max(80 * epoch, min(2400, 8 * rows)), 0.01
    if is_classifier:
        styles = (Style("mish", 5, 3, 1, 0.02), Style("selu", 8, 0, 3, 0.01))
        usual = Recipe(styles, 128, 3, 0.1, 0.15, 3, 1.01, *length)
    else:
        styles = (Style("mish", 5, 3, 1, 0.012), Style("mish", 8, 0, 6, 0.01))
        usual = Recipe(styles, 128, 3, 0.04, 0.15, 0, 1.02, *length)
    return usual.with_effort(effort) if effort < SEARCH_EFFORT else usual._replace(search=effort)


def for_errors(rows: int, effort: float) -> Recipe:
    """Small networks that learn how far off the predictions are."""
    full = for_target(rows, min(effort, 1), is_classifier=False)
    styles = (Style("mish", 2, 0, 2, 0.05),)
    length = full.batch_size, full.first_steps, full.steps / 10, full.least_gain
    return Recipe(styles, 32, 2, 0.1, full.rate, 3, 1.0, *length)
