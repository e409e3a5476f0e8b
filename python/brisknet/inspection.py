"""Looking inside: one pass forward and backward, and a check of its gradients."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from brisknet._base import _checks
from brisknet._base._types import Array, Data, Shape
from brisknet._data import _arrays
from brisknet._engine._architecture import format_table
from brisknet._engine._model import Model
from brisknet._engine._state import State

if TYPE_CHECKING:
    from brisknet.network import Network

__all__ = ["GradientCheck", "GradientReport", "Trace", "check_gradients"]

# No one step suits all: a long one crosses kinks and curves, a short one drowns in rounding.
_STEPS = (1e-5, 1e-7, 1e-3, 1e-9)
_NUDGE = 1e-3
_ROUNDING = 8 * float(np.finfo(np.float64).eps)


class Trace(NamedTuple):
    """All that one forward and one backward pass compute.

    Attributes:
        loss: The loss, with the penalty.
        z: Each layer's output before its activation, as (rows, *output shape).
        a: Each layer's output.
        delta: Each layer's dLoss/dZ, including the 1 / rows of the mean.
        gradients: dLoss/d(array) for each array of `get_weights`; zeros for statistics.
        input_gradient: dLoss/dX, as (rows, *input_shape).
    """

    loss: float
    z: list[Array]
    a: list[Array]
    delta: list[Array]
    gradients: list[Array]
    input_gradient: Array


def _dense(X: Data) -> Data:
    """A trace's input gradient is as large as the dense input anyway."""
    return X.toarray() if _arrays.is_sparse(X) else X


def trace(model: Model, X: Data, y: Data, sample_weight: Data, training: bool) -> Trace:
    training = _checks.flag("trace: training", training)
    examples = model.batch("trace", _dense(X), y, sample_weight)
    dataset = model.dataset(model.feed(examples))
    loss, penalty, *per_layer, input_gradient = model.engine.trace(dataset, training)
    shapes = [(examples.size, *shape) for shape in model.architecture.shapes[1:]]
    z, a, delta = (list(map(np.reshape, arrays, shapes)) for arrays in per_layer)
    gradients = model.read("gradients") + [np.zeros_like(array) for array in model.target_scale]
    input_gradient = input_gradient.reshape(examples.size, *model.config.input_shape)
    return Trace(loss + penalty, z, a, delta, gradients, input_gradient)


class GradientCheck(NamedTuple):
    """The outcome for one array of parameters.

    Attributes:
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
    """The outcome of `check_gradients`. It prints as a table and is true if the check passed."""

    checks: tuple[GradientCheck, ...]
    tolerance: float

    @property
    def max_error(self) -> float:
        return max(check.error for check in self.checks)

    @property
    def passed(self) -> bool:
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
    model = Model.from_state(state._replace(config=replace(state.config, precision="float64")))
    weights = model.get_weights()
    for tensor, array in zip(model.architecture.tensors, weights, strict=True):
        if tensor.is_parameter:
            array += _NUDGE * (np.abs(array).mean() or 1) * random.uniform(-1, 1, array.shape)
    model.put_weights(weights)
    return model


def check_gradients(
    net: "Network",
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
    from brisknet.network import Network  # which imports this module

    if not isinstance(net, Network):
        raise TypeError(f"check_gradients: net must be a Network, not {type(net).__name__}.")
    samples = _checks.integer("check_gradients: samples", samples)
    tolerance = _checks.real("check_gradients: tolerance", tolerance, above=0)
    random = np.random.default_rng(net.seed)
    model = _nudged_float64_copy(net.__getstate__(), random)
    engine = model.engine
    examples = model.batch("check_gradients", _dense(X), y, sample_weight)
    dataset = model.dataset(model.feed(examples))
    loss = abs(sum(engine.trace(dataset)[:2]))
    # A cross-entropy near 0 is a difference of terms near 1, and carries their rounding.
    noise = _ROUNDING * (max(loss, 1) if model.objective.is_classifier else loss)
    gradients = [view.copy() for view in engine.tensors("gradients")]

    def compare(view: Array, gradient: Array, entry: int) -> tuple[float, float, float]:
        value, slope = view.flat[entry], float(gradient.flat[entry])

        def loss_at(offset: float) -> float:
            view.flat[entry] = value + offset
            engine.weights_changed()
            moved = sum(engine.compute_gradients(dataset))
            view.flat[entry] = value
            return moved

        return _compare(loss_at, noise, slope, float(np.abs(gradient).max()), tolerance)

    checks = []
    arrays = zip(model.architecture.tensors, engine.tensors("weights"), gradients, strict=False)
    for tensor, view, gradient in arrays:
        if tensor.is_parameter:
            entries = random.choice(view.size, min(samples, view.size), replace=False)
            if (largest := np.abs(gradient).argmax()) not in entries:
                entries[0] = largest
            worst = max(compare(view, gradient, entry) for entry in entries)
            label = model.architecture.describe(tensor.layer).removeprefix("layer ")
            checks.append(GradientCheck(label, tensor.name, tensor.shape, len(entries), *worst))
    if not checks:
        raise ValueError("check_gradients: the network has no parameters to check.")
    return GradientReport(tuple(checks), tolerance)
