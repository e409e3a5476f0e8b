"""Backpropagation and gradient descent.

Rows are examples. Each layer turns the previous layer's output into Z, and its activation g turns
Z into A. For a dense layer:

    forward     Z = A_prev @ W + b                  A = g(Z)

Training needs the slope of the loss L along every weight. Call δ = dL/dZ. The loss gives the last
layer's δ, and the chain rule carries it back one layer at a time:

    backward    dL/dW = A_prev.T @ δ                dL/db = δ summed over rows
                dL/dA_prev = δ @ W.T                δ_prev = dL/dA_prev * g'(Z_prev)

Where several layers read one value, as in a skip connection, its dL/dA is the sum of what each of
them sends back. Likewise a layer that is called several times sums its gradients over the calls.

An optimizer then moves each weight a little way against its slope, and the next batch begins.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import lengths
from .activations import Activation, Array, linear
from .augmentation import Mixup
from .layers import Layer, Mode, TargetScale
from .lengths import as_batch, cut_like, is_ragged, on_steps, steps_of
from .losses import Custom, Loss, as_targets, as_weights
from .optimizers import Adam, Optimizer
from .randomness import shuffled

# One array, or one for each input or output by its name. With a free length, a list of arrays.
Data: TypeAlias = ArrayLike | Mapping[str, ArrayLike]


class Call(NamedTuple):
    """One use of a layer. Values are numbered: first the inputs, then the result of each call."""

    layer: int
    inputs: Sequence[int]


class Output(NamedTuple):
    """A value with its loss. With a `scale`, the loss sees the targets in the value's units, and
    predictions come in the targets' own."""

    value: int
    loss: Loss | Custom
    weight: float = 1.0
    scale: TargetScale | None = None


@dataclass
class Trace:
    """All that one forward and one backward pass compute.

    `z`, `a` and `delta` have an entry per call, and `gradients` one per layer. With several inputs,
    `input_gradient` is a dict.
    """

    loss: float
    z: list[Array]
    a: list[Array]
    delta: list[Array]
    gradients: list[list[Array]]
    input_gradient: Any


@dataclass
class Network:
    """Layers that learn to minimise, summed over the outputs with their weights,

        loss_scale * sum(sample weight * row's loss) / rows

    plus l2 / 2 * sum(W**2). With `per_weight`, which is scikit-learn's convention, both terms are
    divided by the batch's total sample weight and neither by its rows. A sample weight for each
    target, step or pixel multiplies its own terms of the row's loss.

    By default each layer reads the one before, and `loss` follows the last. A graph lists its
    `calls` and the names of its `inputs`, and its `loss` is an `Output` or a dict of them.
    """

    layers: list[Layer]
    loss: Loss | Custom | Output | dict[str, Output]
    optimizer: Optimizer = field(default_factory=Adam)
    l2: float = 0.0
    seed: int = 0
    loss_scale: float = 1.0
    per_weight: bool = False
    steps: int = 0
    epochs: int = 0
    _: KW_ONLY
    calls: Sequence[Call] = ()
    inputs: Sequence[str] = ("input",)

    def __post_init__(self) -> None:
        self.calls = self.calls or [Call(i, [i]) for i in range(len(self.layers))]

    @property
    def outputs(self) -> dict[str, Output]:
        if isinstance(self.loss, dict):
            return self.loss
        last = len(self.inputs) + len(self.calls) - 1
        return {"output": self.loss if isinstance(self.loss, Output) else Output(last, self.loss)}

    def forward(
        self, X: Data, training: bool, weightless: Sequence[int] = ()
    ) -> tuple[list[Array], list[Array]]:
        """Return the Z and the A of every value. For an input, both are its data."""
        z = [as_batch(_part(X, name)) for name in self.inputs]
        a = list(z)
        for i, call in enumerate(self.calls):
            layer, x = self.layers[call.layer], [a[value] for value in call.inputs]
            mode = Mode(training, self.seed, self.steps, i, weightless=weightless)
            z.append(lengths.forward(layer, x, mode))
            a.append(on_steps(layer.activation.forward, z[-1]))
        return z, a

    def trace(
        self, X: Data, y: Data, sample_weight: Data | None = None, training: bool = True
    ) -> Trace:
        """Run one batch forward and backward, and change nothing."""
        weightless = self._weightless(sample_weight)
        z, a = self.forward(X, training, weightless)
        first = len(self.inputs)
        g = [linear] * first + [self.layers[call.layer].activation for call in self.calls]

        loss, delta = 0.0, [on_steps(np.zeros_like, values) for values in z]
        for name, output in self.outputs.items():
            v, given = output.value, (_part(y, name), _part(sample_weight, name))
            for share, targets in self._blend(
                v, given, Mode(training, self.seed, self.steps, weightless=weightless)
            ):
                cost, slope = self._loss(output, z[v], g[v], *targets)
                loss += share * output.weight * cost
                delta[v] += share * output.weight * slope

        gradients = [[np.zeros_like(w) for w in layer.weights] for layer in self.layers]
        for i, call in reversed(list(enumerate(self.calls))):
            layer, x = self.layers[call.layer], [a[value] for value in call.inputs]
            mode = Mode(training, self.seed, self.steps, i, weightless=weightless)
            d_inputs, d_weights = lengths.backward(layer, x, delta[first + i], mode)
            for total, part in zip(gradients[call.layer], d_weights, strict=True):
                total += part
            for v, d_a in zip(call.inputs, d_inputs, strict=True):
                delta[v] += on_steps(g[v].backward, z[v], d_a)

        l2 = self.l2
        if self.per_weight:
            l2 *= self._per_row(len(z[0]), _part(sample_weight, next(iter(self.outputs))))
        for layer, own in zip(self.layers, gradients, strict=True):
            for j in filter(layer.is_matrix, range(len(own))):
                loss += l2 / 2 * float(np.sum(layer.weights[j] ** 2))
                own[j] += l2 * layer.weights[j]
        d_X = dict(zip(self.inputs, delta, strict=False)) if first > 1 else delta[0]
        return Trace(loss, z[first:], a[first:], delta[first:], gradients, d_X)

    def step(self, X: Data, y: Data, sample_weight: Data | None = None) -> float:
        """Take one step downhill, and return the loss from before it."""
        with self.optimizer.averaging(self.layers):
            trace = self.trace(X, y, sample_weight)
            used = self._used_calls()
            idle = set(range(len(self.layers))) - {call.layer for call in used}
            self.optimizer.step(self.layers, trace.gradients, idle)
            a = [as_batch(_part(X, name)) for name in self.inputs] + trace.a
            for call in used:
                self.layers[call.layer].observe(steps_of(a[call.inputs[0]]))
        self.steps += 1
        return trace.loss

    def fit(
        self,
        X: Data,
        y: Data,
        epochs: int = 1,
        batch_size: int = 64,
        shuffle: bool = True,
        sample_weight: Data | None = None,
    ) -> list[float]:
        """Pass over the rows `epochs` times, a batch at a time. Return each epoch's mean loss."""
        count, history = len(_part(X, self.inputs[0])), []
        for _ in range(epochs):
            order = shuffled(count, self.seed, self.epochs) if shuffle else list(range(count))
            total = 0.0
            for start in range(0, count, batch_size):
                rows = order[start : start + batch_size]
                total += len(rows) * self.step(*(_rows(d, rows) for d in (X, y, sample_weight)))
            history.append(total / count)
            self.epochs += 1
        return history

    def predict(self, X: Data) -> Any:
        """Return the output's A, or a dict of them if `loss` is one."""
        _, a = self.forward(X, training=False)
        results = {
            name: a[value] if scale is None else lengths.forward(scale, [a[value]], Mode(False))
            for name, (value, _, _, scale) in self.outputs.items()
        }
        return results if isinstance(self.loss, dict) else results["output"]

    def input_gradient(self, X: Data, output_gradient: Data) -> Any:
        """Return dL/dX from dL/d(`predict(X)`). A dict of those may leave outputs out."""
        network, slopes = self._following(output_gradient)
        return network.trace(X, slopes, training=False).input_gradient

    def jacobian(self, X: Data) -> Any:
        """Return d(`predict`)/dX as (rows, outputs, *input shape), or dicts by output and input.

        Its row for one output is the input gradient of the loss that is just that output.
        """
        predictions, jacobians = self.predict(X), {}
        for name in self.outputs:
            a = _part(predictions, name)
            units = np.eye(a[0].size).reshape(-1, *a.shape[1:])
            rows = [self.input_gradient(X, {name: np.broadcast_to(u, a.shape)}) for u in units]
            parts = {port: _stack([_part(row, port) for row in rows]) for port in self.inputs}
            jacobians[name] = parts if len(parts) > 1 else parts[self.inputs[0]]
        return jacobians if isinstance(self.loss, dict) else jacobians["output"]

    def train_on_gradient(self, X: Data, output_gradient: Data) -> None:
        """Take one step on the loss that has this slope along `predict(X)`, plus the penalty."""
        network, slopes = self._following(output_gradient)
        network.step(X, slopes)
        self.steps = network.steps

    def blend_weights(self, other: "Network", share: float) -> None:
        """Move each array by a share of the way to the other's, those behind an average too."""
        for arrays in (self._arrays(), self.optimizer.unaveraged):
            for own, theirs in zip(arrays, other.get_weights(), strict=False):
                own += share * (theirs - own)

    def get_weights(self) -> list[Array]:
        """Return copies of all weights, in the order of `brisknet.Network.get_weights`."""
        return [weights.copy() for weights in self._arrays()]

    def _arrays(self) -> list[Array]:
        scales = [output.scale for output in self.outputs.values() if output.scale]
        return [weights for layer in [*self.layers, *scales] for weights in layer.weights]

    def _following(self, output_gradient: Data) -> tuple["Network", dict[str, Array]]:
        """Return these very layers under a loss whose targets are its slopes, and those targets."""
        outputs, slopes = {}, {}
        for name, (value, _, _, scale) in self.outputs.items():
            if (given := _part(output_gradient, name)) is None:
                continue
            outputs[name] = Output(value, Custom(lambda _, slope: (0.0, slope)))
            slopes[name] = slope = as_batch(given)
            if scale is not None:
                (slopes[name],), _ = lengths.backward(scale, [slope], slope, Mode(False))
        return replace(self, loss=outputs), slopes

    def _used_calls(self) -> list[Call]:
        """Return the calls that an output depends on. Training leaves all others alone."""
        needed, used = {output.value for output in self.outputs.values()}, []
        for value, call in reversed(list(enumerate(self.calls, len(self.inputs)))):
            if value in needed:
                needed.update(call.inputs)
                used.append(call)
        return used[::-1]

    def _weightless(self, sample_weight: Data | None) -> list[int]:
        """Return the rows to which every loss gives the weight 0."""
        weights = [_part(sample_weight, name) for name, out in self.outputs.items() if out.weight]
        if not weights or any(each is None for each in weights):
            return []
        return [
            row for row, own in enumerate(zip(*weights, strict=True)) if not any(map(np.any, own))
        ]

    def _blend(self, value: int, targets: Any, mode: Mode) -> list[tuple[float, Any]]:
        """Return a value's targets with their shares. After `Mixup`, the partners' have one too."""
        shares = [1.0] * len(self.inputs)
        for i, call in enumerate(self.calls):
            shares.append(min(shares[v] for v in call.inputs))
            if isinstance(layer := self.layers[call.layer], Mixup):
                shares[-1] = layer.own_share(mode._replace(call=i))
        if shares[value] == 1:
            return [(1.0, targets)]
        rows = Mixup.partners(len(targets[0]), mode)
        partners = [None if each is None else np.asarray(each)[rows] for each in targets]
        return [(shares[value], targets), (1 - shares[value], partners)]

    def _loss(
        self, output: Output, z: Array, g: Activation, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[float, Array]:
        """Return one output's loss over the batch, and its slope along that output's Z."""
        if is_ragged(z):
            return self._ragged_loss(output, z, g, as_batch(y), sample_weight)
        y = np.asarray(y) if output.scale is None else output.scale.standardize(np.asarray(y))
        if isinstance(output.loss, Custom):
            return output.loss.of_batch(z, y, g, sample_weight)
        weight = np.ones(len(z)) if sample_weight is None else np.asarray(sample_weight, float)
        if weight.ndim > 1:
            w = as_weights(weight, z)
            targets = np.where(w > 0, as_targets(y, z, output.loss), 0)  # a gap may hold NaN
            row_losses, slopes = output.loss(z, targets, g, w=w)
            return self.loss_scale * float(row_losses.mean()), self.loss_scale * slopes / len(z)
        rows = weight != 0  # the others add nothing, even where their loss would be infinite
        share = self.loss_scale * self._per_row(len(z), sample_weight) * weight[rows]
        delta = np.zeros_like(z)
        if not rows.any():
            return 0.0, delta
        row_losses, slopes = output.loss(z[rows], as_targets(y, z, output.loss)[rows], g)
        delta[rows] = np.einsum("r,r...->r...", share, slopes)
        return float(share @ row_losses), delta

    def _ragged_loss(
        self, output: Output, z: Array, g: Activation, y: Array, sample_weight: ArrayLike | None
    ) -> tuple[float, Array]:
        """Each row has the loss that it has alone. A user's loss takes each step as a row."""
        if output.scale is not None:
            y, output = on_steps(output.scale.standardize, y), output._replace(scale=None)
        weight = np.ones(len(z)) if sample_weight is None else as_batch(sample_weight)
        has_steps = is_ragged(weight)
        if isinstance(output.loss, Custom):
            by_step: Array | None = (
                None if sample_weight is None else weight.repeat([len(row) for row in z])
            )
            if has_steps:
                by_step = steps_of(weight).reshape(len(steps_of(z)), -1)
            loss, delta = output.loss.of_batch(steps_of(z), steps_of(y), g, by_step)
            return loss, cut_like(z, delta)
        loss, delta = 0.0, np.empty_like(z)
        shares = self._per_row(len(z), sample_weight) * (np.ones(len(z)) if has_steps else weight)
        for row, share in enumerate(shares):
            terms = weight[row][None] if has_steps else None
            own, slope = self._loss(output, z[row][None], g, y[row][None], terms)
            loss, delta[row] = loss + share * own, share * slope[0]
        return loss, delta

    def _per_row(self, rows: int, sample_weight: ArrayLike | None) -> float:
        """Return the factor that makes a mean of a sum over the batch."""
        if not self.per_weight or sample_weight is None:
            return 1 / rows
        total = float(np.sum(np.asarray(sample_weight)))
        return 1 / total if total else 0.0  # a batch of no weight adds nothing


def _part(data: Any, name: str) -> Any:
    """Return one input's or output's part of the data. What is not a dict serves them all."""
    return data.get(name) if isinstance(data, Mapping) else data


def _stack(batches: list[Array]) -> Array:
    """Join batches on a new axis after their rows."""
    rows = [np.stack(own) for own in zip(*batches, strict=True)]
    return lengths.ragged(rows) if is_ragged(batches[0]) else np.stack(rows)


def _rows(data: Any, rows: list[int]) -> Any:
    if isinstance(data, Mapping):
        return {name: _rows(part, rows) for name, part in data.items()}
    return None if data is None else as_batch(data)[rows]
