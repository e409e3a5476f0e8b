"""Looking inside: one pass forward and backward, and a check of its gradients."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from brisknet import _arrays, _checks
from brisknet._architecture import format_table
from brisknet._model import Model
from brisknet._types import Array, Data, Shape

if TYPE_CHECKING:
    from brisknet.network import Network

__all__ = ["GradientCheck", "GradientReport", "Trace", "check_gradients"]

# No one step suits all: a long one crosses kinks and curves, a short one drowns in rounding.
_STEPS = (1e-5, 1e-7, 1e-3, 1e-9)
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


def trace(model: Model, X: Data, y: Data, sample_weight: Data, training: bool) -> Trace:
    training = _checks.flag("trace: training", training)
    X = X.toarray() if _arrays.is_sparse(X) else X  # its gradient is dense anyway
    examples = model.batch("trace", X, y, sample_weight)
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
        kinks: How many were left out, since the loss has no slope there (ReLU at exactly 0).
        error: The largest difference, relative to the array's largest gradient.
        analytic, numeric: Backpropagation's value and the finite difference at that entry.
    """

    layer: str
    name: str
    shape: Shape
    checked: int
    kinks: int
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
        return self.max_error <= self.tolerance and any(check.checked for check in self.checks)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        rows = [["Layer", "Array", "Checked", "Kinks", "Backprop", "Numeric", "Error", ""]]
        for check in self.checks:
            verdict = "WRONG" if check.error > self.tolerance else "ok" if check.checked else ""
            counts = [str(check.checked), str(check.kinks)]
            values = [f"{check.analytic:.6g}", f"{check.numeric:.6g}", f"{check.error:.1e}"]
            rows.append([check.layer, f"{check.name} {check.shape}", *counts, *values, verdict])
        return (
            f"{format_table(rows, '<<>>>>><')}\n"
            f"Gradient check {'passed' if self.passed else 'FAILED'}: the largest relative error "
            f"is {self.max_error:.1e}, and the tolerance {self.tolerance:.1e}."
        )


def _compare(
    loss_at: Callable[[float], float], loss: float, slope: float, scale: float, tolerance: float
) -> tuple[float, float] | None:
    """Return the relative error and the finite difference of one entry, or None at a kink."""
    attempts = []
    for step in _STEPS:
        above, below = loss_at(step), loss_at(-step)
        numeric = (above - below) / (2 * step)
        rounding = _ROUNDING * abs(loss) / step
        error = abs(numeric - slope) / max(scale, abs(numeric), rounding / tolerance, 1e-300)
        if error <= tolerance:
            return error, numeric
        # Half the gap between the slopes on either side: a kink can explain no more than that.
        bend = abs(above + below - 2 * loss) / (2 * step)
        attempts.append((error, numeric, abs(numeric - slope) <= 1.01 * bend + rounding))
    if all(is_kink for *_, is_kink in attempts):
        return None
    error, numeric, _ = attempts[0]
    return (error if np.isfinite(error) else np.inf), numeric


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

    Args:
        net: The network.
        X, y, sample_weight: One batch. A few rows are enough, since each entry takes two passes.
        samples: How many entries of each array to check, the one of largest gradient included.
        tolerance: The largest relative error that passes.
    """
    samples = _checks.integer("check_gradients: samples", samples)
    tolerance = _checks.real("check_gradients: tolerance", tolerance, above=0)
    state = net.__getstate__()
    model = Model.from_state(state._replace(config=replace(state.config, precision="float64")))
    engine = model.engine
    X = X.toarray() if _arrays.is_sparse(X) else X
    dataset = model.dataset(model.feed(model.batch("check_gradients", X, y, sample_weight)))
    loss = sum(engine.trace(dataset)[:2])
    gradients = [view.copy() for view in engine.tensors("gradients")]
    random = np.random.default_rng(state.config.seed)

    def compare(view: Array, gradient: Array, entry: int) -> tuple[float, float, float] | None:
        value, slope = view.flat[entry], float(gradient.flat[entry])

        def loss_at(offset: float) -> float:
            view.flat[entry] = value + offset
            engine.weights_changed()
            moved = sum(engine.compute_gradients(dataset))
            view.flat[entry] = value
            return moved

        outcome = _compare(loss_at, loss, slope, float(np.abs(gradient).max()), tolerance)
        return outcome and (outcome[0], slope, outcome[1])

    checks = []
    arrays = zip(model.architecture.tensors, engine.tensors("weights"), gradients, strict=False)
    for tensor, view, gradient in arrays:
        if tensor.is_parameter:
            entries = random.choice(view.size, min(samples, view.size), replace=False)
            if (largest := np.abs(gradient).argmax()) not in entries:
                entries[0] = largest
            outcomes = [found for entry in entries if (found := compare(view, gradient, entry))]
            label = model.architecture.describe(tensor.layer).removeprefix("layer ")
            counts = len(outcomes), len(entries) - len(outcomes)
            worst = max(outcomes, default=(0.0, np.nan, np.nan))
            checks.append(GradientCheck(label, tensor.name, tensor.shape, *counts, *worst))
    if not checks:
        raise ValueError("check_gradients: the network has no parameters to check.")
    return GradientReport(tuple(checks), tolerance)
