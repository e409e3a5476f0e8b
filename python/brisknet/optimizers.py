"""Optimizers. They are immutable settings; the state belongs to the `Network`.

The formulas are PyTorch's, with p a parameter, g its gradient and t the step from 1. Moments
start at 0. A name in lower case, such as "adamw", stands for an optimizer with its defaults.
"""

from dataclasses import field
from typing import Any

from brisknet._base import _checks
from brisknet.schedules import Rate

__all__ = ["LBFGS", "SGD", "Adam", "AdamW", "GradientDescent", "Optimizer", "RMSprop"]


class Optimizer(_checks.Settings):
    """The base of all optimizers."""


class GradientDescent(Optimizer):
    """The base of the optimizers that take one step per batch.

    Args:
        learning_rate: A number, a schedule, or a function of the step.
        clip_value: Clips each entry of the gradient to this size.
        clip_norm: Then scales the whole gradient down to at most this Euclidean norm.
        ema_decay: Makes the network's weights an exponential moving average of the p that the
            steps move: w += max(1 - ema_decay, 4 / (t + 3)) * (p - w), for running statistics too.
            So it remembers about 1 / (1 - ema_decay) steps, or a fifth of those taken if that is
            fewer. Only the steps and the training loss see p, which is part of the optimizer's
            state. `set_weights` sets both.
    """

    learning_rate: Rate = 0.01
    clip_norm: float | None = field(default=None, kw_only=True)
    clip_value: float | None = field(default=None, kw_only=True)
    ema_decay: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not callable(self.learning_rate) or isinstance(self.learning_rate, type):
            self._check("learning_rate", _checks.real, above=0)
        for name in ("clip_norm", "clip_value"):
            if getattr(self, name) is not None:
                self._check(name, _checks.real, above=0)
        if self.ema_decay is not None:
            self._check("ema_decay", _checks.real, at_least=0, below=1)

    def _rule(self) -> dict[str, Any]:
        """Return this optimizer's own arguments of the engine's `set_optimizer`."""
        raise NotImplementedError

    def _options(self) -> dict[str, Any]:
        limits = {"clip_norm": self.clip_norm or 0, "clip_value": self.clip_value or 0}
        return self._rule() | limits | {"ema_decay": self.ema_decay}


class SGD(GradientDescent):
    """Gradient descent: b = momentum * b + g, then p -= rate * b.

    Args:
        momentum: The share of b that each step keeps.
        nesterov: Take the step p -= rate * (g + momentum * b) instead.
    """

    momentum: float = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("momentum", _checks.real, at_least=0, below=1)
        self._check("nesterov", _checks.flag)
        if self.nesterov and not self.momentum:
            raise ValueError("SGD: nesterov needs a momentum above 0, such as 0.9.")

    def _rule(self) -> dict[str, Any]:
        return {"rule": "sgd", "momentum": self.momentum, "nesterov": self.nesterov}


class Adam(GradientDescent):
    """Adam: m = beta1 * m + (1 - beta1) * g and v = beta2 * v + (1 - beta2) * g**2.

    Then p -= rate * (m / (1 - beta1**t)) / (sqrt(v / (1 - beta2**t)) + epsilon).

    Args:
        beta1, beta2: The shares of m and of v that each step keeps.
        epsilon: Keeps the divisor above 0.
    """

    learning_rate: Rate = 1e-3
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("beta1", _checks.real, at_least=0, below=1)
        self._check("beta2", _checks.real, at_least=0, below=1)
        self._check("epsilon", _checks.real, above=0)

    def _rule(self) -> dict[str, Any]:
        return {
            "rule": "adam",
            "momentum": self.beta1,
            "decay": self.beta2,
            "epsilon": self.epsilon,
        }


class AdamW(Adam):
    """Adam with decoupled decay: p *= 1 - rate * weight_decay before each step.

    Args:
        weight_decay: The share of p that a step at the rate 1 takes away.
        decay_biases: False spares everything but the weight matrices.
    """

    weight_decay: float = 0.01
    decay_biases: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("weight_decay", _checks.real, at_least=0)
        self._check("decay_biases", _checks.flag)

    def _rule(self) -> dict[str, Any]:
        decay = {"weight_decay": self.weight_decay, "decay_biases": self.decay_biases}
        return super()._rule() | decay


class RMSprop(GradientDescent):
    """RMSprop: v = alpha * v + (1 - alpha) * g**2 and b = momentum * b + g / (sqrt(v) + epsilon).

    Then p -= rate * b.

    Args:
        alpha, momentum: The shares of v and of b that each step keeps.
        epsilon: Keeps the divisor above 0.
    """

    alpha: float = 0.99
    epsilon: float = 1e-8
    momentum: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("alpha", _checks.real, at_least=0, below=1)
        self._check("epsilon", _checks.real, above=0)
        self._check("momentum", _checks.real, at_least=0, below=1)

    def _rule(self) -> dict[str, Any]:
        return {
            "rule": "rmsprop",
            "momentum": self.momentum,
            "decay": self.alpha,
            "epsilon": self.epsilon,
        }


class LBFGS(Optimizer):
    """SciPy's L-BFGS over the native gradient of the whole training set.

    An epoch is one iteration; there is no batch size, shuffle or learning rate. It minimises the
    loss of `predict`, so batch normalisation keeps its running statistics, and random layers are
    refused. It goes furthest with precision="float64".

    Args:
        history_size: How many past steps shape the curvature estimate.
        gradient_tolerance: Stop when no entry of the gradient is larger.
        loss_tolerance: Stop when an iteration gains less than this times max(loss, 1).
    """

    history_size: int = 10
    gradient_tolerance: float = 1e-7
    loss_tolerance: float = 1e-12

    def __post_init__(self) -> None:
        self._check("history_size", _checks.integer, 1, 1000)
        self._check("gradient_tolerance", _checks.real, at_least=0)
        self._check("loss_tolerance", _checks.real, at_least=0)


def resolve(optimizer: Any) -> Optimizer:
    """Return the optimizer itself, or the one of that name with its defaults."""
    if isinstance(optimizer, Optimizer):
        return optimizer
    named = {kind.__name__.lower(): kind for kind in (SGD, Adam, AdamW, RMSprop, LBFGS)}
    what = "Network: optimizer, unless an object such as Adam(),"
    return named[_checks.choice(what, optimizer, named)]()
