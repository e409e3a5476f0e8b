"""The engine under scikit-learn's conventions, with weights that `coefs_` can view."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from brisknet._base._types import Array, Data
from brisknet._data import _arrays
from brisknet._engine._model import Feed, Model
from brisknet._engine._objective import Objective
from brisknet._engine._state import Config
from brisknet.layers import Dense, Dropout, Layer
from brisknet.losses import LossLike
from brisknet.optimizers import Adam
from brisknet.sklearn._parameters import ACTIVATIONS, Parameters

_BELOW_ONE = math.nextafter(1, 0)  # scikit-learn allows a momentum of 1, and the engine does not
_PLACEHOLDER = Adam()  # until `configure`


class Blueprint(NamedTuple):
    """All that decides the layers. `units` runs from the inputs to the outputs."""

    units: tuple[int, ...]
    activation: Any
    out_activation: str  # as scikit-learn names it
    dropout: float
    precision: str

    def layers(self, initializer: str) -> list[Layer]:
        layers: list[Layer] = []
        for units in self.units[1:-1]:
            layers.append(Dense(units, self.activation, initializer=initializer))
            if self.dropout:
                layers.append(Dropout(self.dropout))
        last = ACTIVATIONS.get(self.out_activation, self.out_activation)
        return [*layers, Dense(self.units[-1], last, initializer=initializer)]


def read_arrays(coefs: Sequence[Data], intercepts: Sequence[Data]) -> list[Array]:
    """Return [W1, b1, W2, b2, ...] from attributes that a user may have replaced."""
    matrices = [_arrays.as_numbers("coefs_", coef) for coef in coefs]
    biases = [_arrays.as_numbers("intercepts_", intercept) for intercept in intercepts]
    shapes, bias_shapes = [W.shape for W in matrices], [b.shape for b in biases]
    if (
        {len(shape) for shape in shapes} != {2}
        or any(first[1] != second[0] for first, second in pairwise(shapes))
        or [b.size for b in biases] != [shape[1] for shape in shapes]
    ):
        raise ValueError(
            f"coefs_ has the shapes {shapes} and intercepts_ {bias_shapes}, which make no network. "
            "Each layer takes (inputs, units) and (units,), and its units are the next's inputs."
        )
    return [array for pair in zip(matrices, biases, strict=True) for array in pair]


class Perceptron(Model):
    """Dense layers whose penalty is alpha / 2 * sum(W**2) / (the batch's total weight).

    Attributes:
        views: Writable views of the engine's weights, [W1, b1, W2, b2, ...].
        shown_share: The part of the minimised loss that is reported.
    """

    def __init__(self, blueprint: Blueprint, seed: int) -> None:
        layers, inputs = tuple(blueprint.layers("zeros")), blueprint.units[:1]
        no_loss: Any = None
        super().__init__(
            Config(layers, inputs, no_loss, _PLACEHOLDER, 0.0, blueprint.precision, seed, False)
        )
        self.blueprint = blueprint
        self.views = self.engine.tensors("weights")
        self._identities = list(map(id, self.views[::2] + self.views[1::2]))
        self.dense_layers = [i for i, layer in enumerate(layers) if isinstance(layer, Dense)]
        self.parameters: Parameters | None = None
        self.shown_share = 1.0

    def owns(self, coefs: Sequence[Data], intercepts: Sequence[Data]) -> bool:
        """Whether these are still the views, so that the engine has seen every edit."""
        return [*map(id, coefs), *map(id, intercepts)] == self._identities

    def draw_weights(self, generator: np.random.RandomState) -> None:
        """Use Glorot's bound for weights and biases alike, drawn in scikit-learn's order."""
        gain = 2 if self.blueprint.activation == "sigmoid" else 6
        with self.writing():
            for W, b in zip(self.views[::2], self.views[1::2], strict=True):
                bound = math.sqrt(gain / sum(W.shape))
                W[...] = generator.uniform(-bound, bound, W.shape)
                b[...] = generator.uniform(-bound, bound, b.shape)

    def configure(self, parameters: Parameters, loss: LossLike) -> None:
        """Set the objective and the optimizer. The optimizer's state stays."""
        self.objective = objective = Objective(loss, self.architecture, False)
        # The engine averages a regression loss over the outputs. scikit-learn descends along
        # their sum, halves the squared error, and reports the mean for all but Poisson's.
        outputs = 1 if objective.is_classifier else objective.outputs
        scale = outputs / 2 if objective.name == "mse" else outputs
        self.shown_share = 1 if objective.name == "poisson" else 1 / outputs
        self.engine.set_objective(
            objective.name, objective.parameters, parameters.alpha, scale, per_weight=True
        )
        if parameters.solver == "sgd":
            self.engine.set_optimizer(
                "sgd",
                min(parameters.momentum, _BELOW_ONE),
                nesterov=parameters.nesterovs_momentum,
                rate_in_momentum=True,
            )
        else:
            self.engine.set_optimizer(
                "adam",
                parameters.beta_1,
                parameters.beta_2,
                parameters.epsilon,
                uncorrected_epsilon=True,
            )
        self.engine.max_threads = parameters.n_threads or 0
        self.parameters = parameters

    def train_in_order(self, feed: Feed, batch_size: int, rate: float) -> tuple[float, int]:
        """Pass once over the rows as `feed` lists them. Return the loss to report, and the rows."""
        loss, penalty, rows = self.engine.train_epoch(
            feed.dataset, batch_size, rate, False, feed.examples.rows
        )
        return loss * self.shown_share + penalty, rows
