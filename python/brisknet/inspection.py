"""Looking inside: one pass forward and backward, and a check of its gradients."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from brisknet._base import _checks
from brisknet._base._types import Data, Shape
from brisknet._engine._model import Model
from brisknet._engine._state import State
from brisknet._engine._summary import format_table
from brisknet._engine._trace import Trace, dense_batch
from brisknet.network import Network

__all__ = ["GradientCheck", "GradientReport", "Trace", "check_gradients"]

# No one step suits all: a long one crosses kinks and curves, a short one drowns in rounding.
_STEPS = (1e-5, 1e-7, 1e-3, 1e-9)
_NUDGE = 1e-3
_ROUNDING = 8 * float(np.finfo(np.float64).eps)


class GradientCheck(NamedTuple):
    """The outcome for one array of parameters.

    Attributes:
        layer, name, shape: Which array it is.
        checked: How many entries were compared.
        error: The largest difference, relative to the array's largest gradient.
        analytic, numeric: Backpropagation's value and the finite difference at that entry.
    """

    layer: str
    name: str
    shape: Shape
    checked: int
    error: float
    analytic: float
    numeric: float


@dataclass(frozen=True, repr=False)
class GradientReport:
    """The outcome of `check_gradients`. It prints as a table and is true if the check passed.

    Attributes:
        checks: The outcome for each array.
        tolerance: The largest relative error that passes.
    """

    checks: tuple[GradientCheck, ...]
    tolerance: float

    @property
    def max_error(self) -> float:
        """The largest relative error of any array."""
        return max(check.error for check in self.checks)

    @property
    def passed(self) -> bool:
        """Whether that is within the tolerance."""
        return self.max_error <= self.tolerance

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        rows = [["Layer", "Array", "Checked", "Backprop", "Numeric", "Error", ""]]
        for check in self.checks:
            verdict = "WRONG" if check.error > self.tolerance else "ok"
            array = f"{check.name} {check.shape}"
            values = [f"{check.analytic:.6g}", f"{check.numeric:.6g}", f"{check.error:.1e}"]
            rows.append([check.layer, array, str(check.checked), *values, verdict])
        return (
            f"{format_table(rows, '<<>>>><')}\n"
            f"Gradient check {'passed' if self.passed else 'FAILED'}: the largest relative error "
            f"is {self.max_error:.1e}, and the tolerance {self.tolerance:.1e}."
        )


def _compare(
    loss_at: Callable[[float], float], noise: float, slope: float, scale: float, tolerance: float
) -> tuple[float, float, float]:
    """Return one entry's relative error, its slope and the finite difference."""
    attempts = []
    for step in _STEPS:
        numeric = (loss_at(step) - loss_at(-step)) / (2 * step)
        error = abs(numeric - slope) / max(scale, abs(numeric), noise / step / tolerance, 1e-300)
        attempts.append((error if np.isfinite(error) else np.inf, slope, numeric))
        if error <= tolerance:
            return attempts[-1]
    return attempts[0]


def _nudged_float64_copy(state: State, random: "np.random.Generator") -> Model:
    """Zero biases often put a ReLU exactly on its kink, where the loss has no slope to check."""
    model = Model.from_state(state, precision="float64")
    weights = model.engine.get_weights()
    for tensor, array in zip(model.architecture.tensors, weights, strict=True):
        if tensor.is_parameter:
            array += _NUDGE * (np.abs(array).mean() or 1) * random.uniform(-1, 1, array.shape)
    model.engine.put_weights(weights)
    return model


def check_gradients(
    net: Network,
    X: Data,
    y: Data,
    sample_weight: Data = None,
    *,
    samples: int = 20,
    tolerance: float = 1e-6,
) -> GradientReport:
    """Compare backpropagation with finite differences of the loss, in training mode.

    The check runs on a float64 copy, so it is as sharp for a float32 network and changes nothing.
    The copy's parameters are nudged by a thousandth, to move them off kinks such as ReLU's at 0.

    Args:
        net: The network.
        X, y, sample_weight: One batch. A few rows are enough, since each entry takes two passes.
        samples: How many entries of each array to check, the one of largest gradient included.
        tolerance: The largest relative error that passes.
    """
    if not isinstance(net, Network):
        raise TypeError(f"check_gradients: net must be a Network, not {type(net).__name__}.")
    samples = _checks.integer("check_gradients: samples", samples)
    tolerance = _checks.real("check_gradients: tolerance", tolerance, above=0)
    random = np.random.default_rng(net.seed)
    model = _nudged_float64_copy(net.__getstate__(), random)
    engine, objective, architecture = model.engine, model.objective, model.architecture
    feed = engine.feed(objective, dense_batch("check_gradients", model, X, y, sample_weight))
    loss, gradients, *_ = engine.trace(objective, feed.examples, True)
    # A cross-entropy near 0 is a difference of terms near 1, and carries their rounding.
    is_classifier = any(own.is_classifier for own in objective.losses)
    noise = _ROUNDING * max(abs(loss), is_classifier)
    weights = engine.get_weights()

    def compare(position: int, entry: int) -> tuple[float, float, float]:
        gradient = gradients[position]

        def loss_at(offset: float) -> float:
            moved = weights[position].copy()
            moved.flat[entry] += offset
            engine.put_weights({position: moved})
            return engine.gradients(objective, feed, training=True)[0]

        slope, scale = float(gradient.flat[entry]), float(np.abs(gradient).max())
        return _compare(loss_at, noise, slope, scale, tolerance)

    checks = []
    for position, (tensor, gradient) in enumerate(
        zip(architecture.tensors, gradients, strict=True)
    ):
        if tensor.is_parameter:
            entries = random.choice(gradient.size, min(samples, gradient.size), replace=False)
            if (largest := np.abs(gradient).argmax()) not in entries:
                entries[0] = largest
            worst = max(compare(position, entry) for entry in entries)
            engine.put_weights({position: weights[position]})
            label = architecture.labels[tensor.layer].removeprefix("layer ")
            checks.append(GradientCheck(label, tensor.name, tensor.shape, len(entries), *worst))
    if not checks:
        raise ValueError("check_gradients: the network has no parameters to check.")
    return GradientReport(tuple(checks), tolerance)
