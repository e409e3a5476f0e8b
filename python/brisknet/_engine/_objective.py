"""A loss on a given network: which output layer and which targets go with it."""

import math
from typing import Any

import numpy as np

from brisknet import metrics
from brisknet._base import _checks, _native
from brisknet._base._types import Array
from brisknet._data import _arrays
from brisknet._engine._architecture import Architecture
from brisknet.losses import BinaryCrossEntropy, CrossEntropy, Huber, Loss, LossLike, Quantile

# A native loss without a parameter needs no entry here.
_DEFAULTS = {
    loss.name: loss for loss in (Huber(), Quantile(), CrossEntropy(), BinaryCrossEntropy())
}

_CLASSIFIER_LOSSES = {"softmax": "cross_entropy", "sigmoid": "binary_cross_entropy"}
_OUTPUT_ACTIVATIONS = {
    "cross_entropy": ("softmax",),
    "binary_cross_entropy": ("sigmoid",),
    "poisson": ("exp", "softplus"),
}
_BOUNDED_ACTIVATIONS = ("softmax", "sigmoid", "tanh")

# The loss of an imported model whose outputs may be logits: "mse", except that it refuses labels.
UNSTATED = "unstated"


def default_loss(activation: str) -> str:
    return _CLASSIFIER_LOSSES.get(activation, "mse")


def _ends_in_logits(architecture: Architecture) -> bool:
    """Whether the output is linear, and not probabilities that were pooled or flattened since."""
    learning = {tensor.layer for tensor in architecture.tensors if tensor.is_parameter}
    if architecture.layers[-1].activation_name != "linear":
        return False
    for index, layer in reversed(list(enumerate(architecture.layers))):
        if layer.activation_name != "linear" or index in learning:
            return layer.activation_name not in _CLASSIFIER_LOSSES
    return True


def _loss_wanted(what: str, fitting: str) -> ValueError:
    return ValueError(
        f"{what} looks like class labels, and the network was imported without a loss. If its "
        f"outputs are logits, set net.loss = {fitting!r}; for regression, net.loss = 'mse'. "
        "from_torch also takes loss=."
    )


class Objective:
    """Checks a loss against the last layer, and targets against both.

    Attributes:
        name, parameters: The loss as the engine knows it.
        function: Set where the loss is written in Python.
        reads_logits: Whether a cross-entropy follows a linear output, and so applies the softmax
            or the sigmoid itself.
    """

    def __init__(self, loss: LossLike, architecture: Architecture, scale_targets: bool) -> None:
        self.outputs = architecture.outputs
        self.scales_targets = scale_targets
        self.output_shape = architecture.shapes[-1]
        self.activation = architecture.layers[-1].activation_name
        self.function: PythonLoss | None = None
        self.parameters: tuple[float, ...] = ()
        self._is_unstated = isinstance(loss, str) and loss == UNSTATED
        if isinstance(loss, str):
            loss = "mse" if self._is_unstated else _DEFAULTS.get(loss, loss)
        if isinstance(loss, Loss):
            self.name, self.parameters = loss.name, loss.parameters
            if len(self.parameters) not in (1, self.outputs):
                raise ValueError(
                    f"Network: {loss} has {len(self.parameters)} values, but the last layer has "
                    f"{self.outputs} outputs. Give one value, or one for each output."
                )
        elif callable(loss) and not isinstance(loss, type):
            self.name, self.function = "custom", PythonLoss(loss)
        else:
            names = [name for name in _native.core.losses if name != "custom"]
            self.name = _checks.choice("Network: loss, unless an object or function,", loss, names)
        self.is_classifier = self.name in _CLASSIFIER_LOSSES.values()
        self.reads_logits = self.is_classifier and _ends_in_logits(architecture)
        self._check_output_layer()
        if scale_targets and self.reads_logits:
            raise ValueError(
                f"Network: scale_targets is for regression, not for {self.name!r}. Remove it."
            )
        if scale_targets and self.activation in _BOUNDED_ACTIVATIONS:
            raise ValueError(
                f"Network: scale_targets is for unbounded outputs, but the last activation is "
                f"{self.activation!r}. Remove one or the other."
            )

    def _check_output_layer(self) -> None:
        wanted = _OUTPUT_ACTIVATIONS.get(self.name)
        if wanted and self.activation not in wanted and not self.reads_logits:
            raise ValueError(
                f"Network: the loss {self.name!r} follows a {' or '.join(map(repr, wanted))} "
                f"layer, but the last activation is {self.activation!r}. Change the activation, "
                f"or use loss={default_loss(self.activation)!r}."
            )
        if self.name == "cross_entropy" and len(self.output_shape) > 1:
            raise ValueError(
                f"Network: the loss 'cross_entropy' takes a flat output, not {self.output_shape}. "
                "End with Flatten() or global pooling, then a softmax layer."
            )
        if self.name == "cross_entropy" and self.outputs == 1:
            raise ValueError(
                "Network: a softmax over one output is always 1. Use one output for each class, "
                "or 'sigmoid' with loss='binary_cross_entropy'."
            )

    def probabilities(self, outputs: Array) -> Array:
        """Return (rows, outputs) as metrics take them: unchanged, unless they are logits."""
        if not self.reads_logits:
            return outputs
        # In float64, where a logit just below 0 does not round to a probability of one half.
        logits = outputs.astype(np.float64)
        if self.name == "binary_cross_entropy":
            return np.asarray(np.exp(-np.logaddexp(0, -logits)))
        powers = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(powers / powers.sum(axis=1, keepdims=True))

    def shape_targets(self, what: str, y: Array) -> Array:
        """Return class indices as (rows,) and anything else as (rows, outputs)."""
        rows, found = len(y), y.shape[1:]
        if found == (self.outputs,):
            return y
        fills_flat_output = self.output_shape == (math.prod(found),)  # as an autoencoder's images
        if fills_flat_output or self.output_shape in (found, (*found, 1)):
            return y.reshape(rows, self.outputs)
        if self.function and not self.scales_targets:  # a scale belongs to one output each
            return y if found else y[:, None]
        if found in ((), (1,)) and self.is_classifier:
            return y.reshape(rows)
        if found in ((), (1,)) and len(self.parameters) > 1:
            return np.broadcast_to(y.reshape(rows, 1), (rows, self.outputs))
        remedy = "Give the last layer one unit for each column of y."
        if found in ((), (1,)):
            if self._is_unstated:
                raise _loss_wanted(what, "cross_entropy")
            remedy += " For class indices, use 'softmax' with loss='cross_entropy'."
        raise ValueError(
            f"{what} has shape {y.shape}, but the network's output has {(rows, self.outputs)}. "
            f"{remedy}"
        )

    def check_values(self, what: str, y: Array) -> None:
        """Refuse finite targets that the loss is not defined for."""
        if self._is_unstated and (((y == 0) | (y == 1)).all() or (np.abs(y) == 1).all()):
            is_one_hot = self.outputs > 1 and metrics.rows_sum_to_one(y)
            raise _loss_wanted(what, "cross_entropy" if is_one_hot else "binary_cross_entropy")
        if self.name == "poisson" and y.min() < 0:
            raise ValueError(
                f"{what} holds {y.min():g}, but the Poisson loss takes no negative targets. "
                "Use loss='mse' for those."
            )
        if not self.is_classifier:
            return
        low, high = y.min(), y.max()
        if y.ndim == 1:
            if y.dtype.kind == "f" and (fractions := y[y != np.floor(y)]).size:
                raise ValueError(
                    f"{what} holds {fractions[0]:g}, but class labels are whole numbers. For "
                    "regression, end with a linear layer and use loss='mse'."
                )
            if low < 0 or high >= self.outputs:
                raise ValueError(
                    f"{what} holds the label {low if low < 0 else high:g}, but {self.outputs} "
                    f"outputs take labels from 0 to {self.outputs - 1}. Give the last layer one "
                    "unit for each class, and renumber with np.unique(y, return_inverse=True)."
                )
        elif low < 0 or high > 1:
            raise ValueError(
                f"{what} holds {low if low < 0 else high:g}, but {self.name!r} takes labels 0 and "
                "1 or probabilities between them. Recode the labels; for more than two classes, "
                "use one softmax output for each."
            )
        elif self.name == "cross_entropy" and not metrics.rows_sum_to_one(y):
            raise ValueError(
                f"{what} has rows that do not sum to 1, so they are not class probabilities. For "
                "several labels a row, use 'sigmoid' with loss='binary_cross_entropy'."
            )


class PythonLoss:
    """Adapts a user's function to the engine, which calls it with a batch's outputs and rows."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self.targets: Array = np.empty(0)
        self.weights: Array | None = None

    def __call__(self, outputs: Array, rows: Array) -> tuple[float, Array]:
        return self.apply(outputs, self.targets, self.weights, rows)

    def apply(
        self, outputs: Array, targets: Array, weights: Array | None, rows: Array | slice
    ) -> tuple[float, Array]:
        targets = targets[rows].astype(outputs.dtype)
        options = {} if weights is None else {"sample_weight": weights[rows]}
        result = self.function(outputs, targets, **options)
        if not (isinstance(result, (tuple, list)) and len(result) == 2 and np.ndim(result[0]) == 0):
            raise TypeError(
                "loss: the function must return a pair: the batch's mean loss as one number, and "
                "its gradient with respect to the outputs."
            )
        gradient = _arrays.as_numbers("loss: the gradient", result[1])
        if outputs.shape not in (gradient.shape, (*gradient.shape, 1)):
            raise ValueError(
                f"loss: the function returned a gradient of shape {gradient.shape} for outputs of "
                f"shape {outputs.shape}. They must be equal."
            )
        gradient = _arrays.cast(gradient.reshape(outputs.shape), outputs.dtype)
        return float(result[0]), np.ascontiguousarray(gradient)
