"""Optimizers: how gradients become changes to the weights. The formulas are PyTorch's."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from .activations import Array
from .layers import Layer


@dataclass
class State:
    """What an optimizer remembers of one array's gradients."""

    first_moment: Array | float = 0.0
    second_moment: Array | float = 0.0


@dataclass
class Optimizer:
    """What all rules share: a schedule, clipping, rate factors, freezing and decoupled decay.

    `learning_rate` is a number, or a function of this optimizer's `steps` so far. `weight_decay`
    shrinks weights without passing through the gradient, which turns Adam into AdamW.
    """

    learning_rate: float | Callable[[int], float] = 0.01
    _: KW_ONLY
    clip_value: float | None = None
    clip_norm: float | None = None
    weight_decay: float = 0.0
    decay_biases: bool = True
    ema_decay: float | None = None
    unaveraged: list[Array] = field(default_factory=list, init=False, repr=False)
    steps: int = field(default=0, init=False)
    states: dict[tuple[int, int], State] = field(
        default_factory=lambda: defaultdict(State), init=False, repr=False
    )

    def descent(self, gradient: Array, state: State, rate: float) -> Array:
        """Update `state`, and return what to subtract from the weights."""
        raise NotImplementedError

    def step(
        self, layers: list[Layer], gradients: list[list[Array]], idle: Container[int] = ()
    ) -> None:
        """Change the weights in place, except those of frozen layers and of the `idle` ones."""
        schedule = self.learning_rate
        rate = schedule(self.steps) if callable(schedule) else schedule
        self.steps += 1
        places = [(i, j) for i, j in trainable_places(layers) if i not in idle]
        clipped = self.clip([gradients[i][j] for i, j in places])
        for (i, j), gradient in zip(places, clipped, strict=True):
            layer, weights, state = layers[i], layers[i].weights[j], self.states[i, j]
            factor = layer.rate_factor_of(j)
            if self.decay_biases or layer.is_matrix(j):
                weights *= 1 - rate * factor * layer.decay_factor * self.weight_decay
            weights -= self.descent(gradient, state, rate * factor)

    @contextmanager
    def averaging(self, layers: list[Layer]) -> Iterator[None]:
        """With `ema_decay`, the layers hold a moving average, except for the time of a step."""
        if self.ema_decay is None:
            yield
            return
        arrays = [weights for layer in layers for weights in layer.weights]
        averages = [weights.copy() for weights in arrays]
        for weights, stepped in zip(arrays, self.unaveraged or averages, strict=True):
            weights[...] = stepped
        yield
        self.unaveraged = [weights.copy() for weights in arrays]
        share = max(1 - self.ema_decay, 4 / (self.steps + 3))  # the start is soon forgotten
        for weights, average in zip(arrays, averages, strict=True):
            weights[...] = average + share * (weights - average)

    def clip(self, gradients: list[Array]) -> list[Array]:
        """Limit each value, and then the length of all of them taken as one vector."""
        if self.clip_value is not None:
            gradients = [np.clip(g, -self.clip_value, self.clip_value) for g in gradients]
        if self.clip_norm is not None:
            norm = np.sqrt(sum(np.sum(g**2) for g in gradients))
            gradients = [g * min(1.0, self.clip_norm / (norm + 1e-6)) for g in gradients]
        return gradients


def trainable_places(layers: list[Layer]) -> list[tuple[int, int]]:
    """Return (layer, index among its weights) of every array that follows its gradient."""
    return [
        (i, j) for i, layer in enumerate(layers) if layer.trainable for j in range(layer.learned)
    ]


@dataclass
class SGD(Optimizer):
    """Step against the gradient, or with momentum against a decaying sum of gradients.

    With `rate_in_momentum`, as in scikit-learn, each gradient keeps the rate of its own step.
    """

    momentum: float = 0.0
    nesterov: bool = False
    rate_in_momentum: bool = False

    def descent(self, gradient: Array, state: State, rate: float) -> Array:
        if self.rate_in_momentum:
            gradient, rate = rate * gradient, 1.0
        velocity = state.first_moment = self.momentum * state.first_moment + gradient
        return rate * (gradient + self.momentum * velocity if self.nesterov else velocity)


@dataclass
class Adam(Optimizer):
    """Divide the running mean of the gradient by its running root mean square.

    With `uncorrected_epsilon`, as in scikit-learn, epsilon is added before the correction.
    """

    learning_rate: float | Callable[[int], float] = 1e-3
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    uncorrected_epsilon: bool = False

    def descent(self, gradient: Array, state: State, rate: float) -> Array:
        state.first_moment = self.beta1 * state.first_moment + (1 - self.beta1) * gradient
        state.second_moment = self.beta2 * state.second_moment + (1 - self.beta2) * gradient**2
        # Both means start from 0, so they are too small by these factors.
        first_bias, second_bias = 1 - self.beta1**self.steps, 1 - self.beta2**self.steps
        epsilon = self.epsilon / np.sqrt(second_bias) if self.uncorrected_epsilon else self.epsilon
        size = np.sqrt(state.second_moment / second_bias) + epsilon
        return np.asarray(rate * state.first_moment / first_bias / size)


@dataclass
class RMSprop(Optimizer):
    """Divide the gradient by its running root mean square, then apply any momentum."""

    alpha: float = 0.99
    epsilon: float = 1e-8
    momentum: float = 0.0

    def descent(self, gradient: Array, state: State, rate: float) -> Array:
        state.second_moment = self.alpha * state.second_moment + (1 - self.alpha) * gradient**2
        scaled = gradient / (np.sqrt(state.second_moment) + self.epsilon)
        state.first_moment = self.momentum * state.first_moment + scaled
        return np.asarray(rate * state.first_moment)


OPTIMIZERS: dict[str, Callable[..., Optimizer]] = {"sgd": SGD, "adam": Adam, "rmsprop": RMSprop}
