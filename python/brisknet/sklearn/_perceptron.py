"""The engine under scikit-learn's conventions, with the arrays behind `coefs_`."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from brisknet._base import _native
from brisknet._base._types import Array, Data
from brisknet._data import _arrays
from brisknet._engine._architecture import Architecture
from brisknet._engine._engine import Engine
from brisknet._engine._objective import Objective
from brisknet._engine._output_loss import OutputLoss
from brisknet.layers import Dense, Dropout, Layer
from brisknet.layers._graph import Graph, Port
from brisknet.losses import LossLike
from brisknet.sklearn._parameters import ACTIVATIONS, Parameters

_BELOW_ONE = math.nextafter(1, 0)  # scikit-learn allows a momentum of 1, and the engine does not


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


class Perceptron(Engine):
    """Dense layers whose penalty is alpha / 2 * sum(W**2) / (the batch's total weight).

    The engine's weights are the truth until a user takes `arrays`. From then on each use of the
    engine first looks for edits, which costs one comparison of their bytes.

    Attributes:
        arrays: A copy of the weights, [W1, b1, W2, b2, ...]. It is up to date once lent.
        objective, rule: What `configure` has set.
        is_lent: Whether a user may hold `arrays`.
    """

    objective: Objective
    rule: "_native.core.Optimizer"

    def __init__(self, blueprint: Blueprint, seed: int) -> None:
        layers = blueprint.layers("zeros")
        graph = Graph.stack(Port("input", blueprint.units[:1]), layers)
        super().__init__(Architecture(graph), blueprint.precision, seed)
        self.blueprint = blueprint
        shapes = [tensor.shape for tensor in self.architecture.tensors]
        ends = np.cumsum([math.prod(shape) for shape in shapes])
        self._bytes = bytearray(int(ends[-1]) * self.dtype.itemsize)
        self._unedited = b""
        flat = np.split(np.frombuffer(self._bytes, self.dtype), ends[:-1])
        self.arrays = [array.reshape(shape) for array, shape in zip(flat, shapes, strict=True)]
        self.is_lent = False
        self._identities = list(map(id, self.arrays[::2] + self.arrays[1::2]))
        self.dense_values = [i for i, layer in enumerate(layers, 1) if isinstance(layer, Dense)]
        self.parameters: Parameters | None = None

    def refresh(self) -> None:
        """Copy the engine's weights into `arrays`."""
        for array, weights in zip(self.arrays, self.get_weights(), strict=True):
            array[...] = weights

    def lend(self) -> None:
        """Bring `arrays` up to date, and watch them for edits."""
        self.is_lent = False  # so that a copy which Ctrl-C cuts short is not taken for an edit
        self.refresh()
        self._unedited = bytes(self._bytes)
        self.is_lent = True

    def follows(self, attributes: dict[str, Any]) -> bool:
        """Whether an estimator's attributes still hold `arrays`. If so, take in any edits."""
        coefs, intercepts = attributes["coefs_"], attributes["intercepts_"]
        if [*map(id, coefs), *map(id, intercepts)] != self._identities:
            return False
        if self.is_lent and self._bytes != self._unedited:
            self.put_weights(self.arrays)
            self._unedited = bytes(self._bytes)
        return True

    def draw_weights(self, generator: np.random.RandomState) -> None:
        """Use Glorot's bound for weights and biases alike, drawn in scikit-learn's order."""
        gain = 2 if self.blueprint.activation == "sigmoid" else 6
        for W, b in zip(self.arrays[::2], self.arrays[1::2], strict=True):
            bound = math.sqrt(gain / sum(W.shape))
            W[...] = generator.uniform(-bound, bound, W.shape)
            b[...] = generator.uniform(-bound, bound, b.shape)
        self.put_weights(self.arrays)

    def penalty(self) -> float:
        """Return alpha / 2 * sum(W**2)."""
        squares = sum(np.square(W, dtype=np.float64).sum() for W in self.get_weights()[::2])
        return float(self.objective.l2 / 2 * squares)

    def configure(self, parameters: Parameters, loss: LossLike) -> None:
        """Set the objective and the optimizer. The optimizer's state stays."""
        own = OutputLoss(self.architecture, self.architecture.outputs[0], loss)
        # The engine averages a regression loss over the outputs. scikit-learn descends along
        # their sum, halves the squared error, and reports the mean for all but Poisson's.
        outputs = 1 if own.is_classifier else own.outputs
        own.weight = outputs / 2 if own.name == "mse" else outputs
        shown = 1 if own.name == "poisson" else 1 / outputs
        self.objective = Objective([own], parameters.alpha, per_weight=True, shown_share=shown)
        if parameters.solver == "sgd":
            self.rule = self.core.Optimizer(
                "sgd",
                momentum=min(parameters.momentum, _BELOW_ONE),
                nesterov=parameters.nesterovs_momentum,
                rate_in_momentum=True,
            )
        else:
            self.rule = self.core.Optimizer(
                "adam",
                momentum=parameters.beta_1,
                decay=parameters.beta_2,
                epsilon=parameters.epsilon,
                uncorrected_epsilon=True,
            )
        self.limit_threads(parameters.n_threads)
        self.parameters = parameters


class LentWeights:
    """The attribute `coefs_` or `intercepts_`. Touching it lends the engine's weights."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, mlp: Any, owner: type | None = None) -> Any:
        if mlp is None:
            return self
        if self._name not in vars(mlp):
            raise AttributeError(f"{type(mlp).__name__!r} object has no attribute {self._name!r}")
        self._lend(mlp)
        return vars(mlp)[self._name]

    def __set__(self, mlp: Any, arrays: Any) -> None:
        self._lend(mlp)
        vars(mlp)[self._name] = arrays

    def __delete__(self, mlp: Any) -> None:
        self.__get__(mlp)
        del vars(mlp)[self._name]

    @staticmethod
    def _lend(mlp: Any) -> None:
        if mlp._model is not None and not mlp._model.is_lent:
            mlp._model.lend()
