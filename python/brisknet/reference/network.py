"""Backpropagation and gradient descent.

Rows are examples. Each layer turns the previous layer's output into Z, and its activation g turns
Z into A. For a dense layer:

    forward     Z = A_prev @ W + b                  A = g(Z)

Training needs the slope of the loss L along every weight. Call δ = dL/dZ. The loss gives the last
layer's δ, and the chain rule carries it back one layer at a time:

    backward    dL/dW = A_prev.T @ δ                dL/db = δ summed over rows
                dL/dA_prev = δ @ W.T                δ_prev = dL/dA_prev * g'(Z_prev)

An optimizer then moves each weight a little way against its slope, and the next batch begins.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from .activations import Array
from .layers import Layer, Mode
from .losses import Custom, Loss, as_targets
from .optimizers import Adam, Optimizer
from .randomness import shuffled


@dataclass
class Trace:
    """All that one forward and one backward pass compute. The lists have an entry per layer."""

    loss: float
    z: list[Array]
    a: list[Array]
    delta: list[Array]
    gradients: list[list[Array]]
    input_gradient: Array


@dataclass
class Network:
    """A stack of layers that learns to minimise

        loss_scale * sum(sample weight * row's loss) / rows + l2 / 2 * sum(W**2)

    With `per_weight`, which is scikit-learn's convention, both terms are divided by the batch's
    total sample weight and neither by its rows.
    """

    layers: list[Layer]
    loss: Loss | Custom
    optimizer: Optimizer = field(default_factory=Adam)
    l2: float = 0.0
    seed: int = 0
    loss_scale: float = 1.0
    per_weight: bool = False
    steps: int = 0
    epochs: int = 0

    def forward(self, X: Array, training: bool) -> tuple[list[Array], list[Array]]:
        """Return every layer's Z, and X followed by every layer's A."""
        z, a = [], [X]
        for i, layer in enumerate(self.layers):
            z.append(layer.forward(a[i], self._mode(i, training)))
            a.append(layer.activation.forward(z[i]))
        return z, a

    def trace(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        training: bool = True,
    ) -> Trace:
        """Run one batch forward and backward, and change nothing."""
        z, a = self.forward(np.asarray(X, dtype=float), training)
        share, l2 = self._shares(len(a[0]), sample_weight)

        g = self.layers[-1].activation
        if isinstance(self.loss, Custom):
            loss, delta = self.loss.of_batch(z[-1], y, g, sample_weight)
        else:
            row_losses, slopes = self.loss(z[-1], as_targets(y, z[-1], self.loss), g)
            loss, delta = float(share @ row_losses), np.einsum("r,r...->r...", share, slopes)

        deltas: list[Array] = []
        gradients: list[list[Array]] = []
        for i, layer in reversed(list(enumerate(self.layers))):
            d_input, d_weights = layer.backward(a[i], delta, self._mode(i, training))
            if layer.has_matrix:
                loss += l2 / 2 * np.sum(layer.weights[0] ** 2)
                d_weights[0] += l2 * layer.weights[0]
            deltas.insert(0, delta)
            gradients.insert(0, d_weights)
            if i > 0:
                delta = self.layers[i - 1].activation.backward(z[i - 1], d_input)
        return Trace(float(loss), z, a[1:], deltas, gradients, d_input)

    def step(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Take one step downhill, and return the loss from before it."""
        trace = self.trace(X, y, sample_weight)
        self.optimizer.step(self.layers, trace.gradients)
        for layer, x in zip(self.layers, [np.asarray(X, dtype=float), *trace.a], strict=False):
            layer.observe(x)
        self.steps += 1
        return trace.loss

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        epochs: int = 1,
        batch_size: int = 64,
        shuffle: bool = True,
        sample_weight: ArrayLike | None = None,
    ) -> list[float]:
        """Pass over the rows `epochs` times, a batch at a time. Return each epoch's mean loss."""
        X, y = np.asarray(X), np.asarray(y)
        history = []
        for _ in range(epochs):
            order = shuffled(len(X), self.seed, self.epochs) if shuffle else list(range(len(X)))
            total = 0.0
            for start in range(0, len(X), batch_size):
                rows = order[start : start + batch_size]
                weight = None if sample_weight is None else np.asarray(sample_weight)[rows]
                total += len(rows) * self.step(X[rows], y[rows], weight)
            history.append(total / len(X))
            self.epochs += 1
        return history

    def predict(self, X: ArrayLike) -> Array:
        """Return the last layer's A, as (rows, outputs)."""
        _, a = self.forward(np.asarray(X, dtype=float), training=False)
        return a[-1].reshape(len(a[-1]), -1)

    def get_weights(self) -> list[Array]:
        """Return copies of all weights, in the order of `brisknet.Network.get_weights`."""
        return [weights.copy() for layer in self.layers for weights in layer.weights]

    def _mode(self, layer: int, training: bool) -> Mode:
        return Mode(training, self.seed, self.steps, layer)

    def _shares(self, rows: int, sample_weight: ArrayLike | None) -> tuple[Array, float]:
        """Return what multiplies each row's loss in the objective, and the penalty's factor."""
        weight = np.ones(rows) if sample_weight is None else np.asarray(sample_weight, dtype=float)
        if not self.per_weight:
            return self.loss_scale * weight / rows, self.l2
        scale = 1 / weight.sum() if weight.any() else 0.0  # a batch of no weight adds nothing
        return self.loss_scale * weight * scale, self.l2 * scale
