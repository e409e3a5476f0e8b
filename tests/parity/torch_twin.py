"""A `brisknet.Network` in PyTorch's own operations, in float64, with gradients by autograd.

The reference supplies only the random draws: the shuffle, and which values a noisy layer takes.
Each layer's twin is in its family's file.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional as F

import brisknet as bk
from brisknet import reference
from brisknet.reference.randomness import shuffled
from parity.cases import TORCH
from parity.compare import each, part, take
from parity.pytorch import activate
from parity.twins import layers_of, settings


def _quantile(z, a, y, q=0.5):
    q = torch.tensor(q, dtype=torch.float64)
    return torch.maximum(q * (y - a), (q - 1) * (y - a)).mean(1)


def _poisson(z, a, y):
    likelihood = F.poisson_nll_loss(a, y, log_input=False, eps=0, reduction="none")
    return (likelihood + torch.xlogy(y, y) - y).mean(1)


def _tweedie(z, a, y, power=1.5):
    p, q = 1 - power, 2 - power
    return (y**q / (p * q) - y * a**p / p + a**q / q).mean(1)


def _binary_cross_entropy(z, a, y, label_smoothing=0.0):
    y = y * (1 - label_smoothing) + label_smoothing / 2
    return F.binary_cross_entropy_with_logits(z, y, reduction="none").sum(1)


# Each gives every row's loss from Z, A, the targets and the loss's settings.
LOSSES = {
    "mse": lambda z, a, y: F.mse_loss(a, y, reduction="none").mean(1),
    "mae": lambda z, a, y: F.l1_loss(a, y, reduction="none").mean(1),
    "huber": lambda z, a, y, **delta: F.huber_loss(a, y, reduction="none", **delta).mean(1),
    "quantile": _quantile,
    "poisson": _poisson,
    "tweedie": _tweedie,
    "cross_entropy": lambda z, a, y, **options: F.cross_entropy(z, y, reduction="none", **options),
    "binary_cross_entropy": _binary_cross_entropy,
    # The Python losses of the cases, by their functions' names.
    "squared_error": lambda z, a, y: F.mse_loss(a, y, reduction="none").mean(1),
    "log_loss": lambda z, a, y: F.cross_entropy(z, y, reduction="none"),
}

OPTIMIZERS = {
    bk.SGD: lambda o, groups: torch.optim.SGD(groups, momentum=o.momentum, nesterov=o.nesterov),
    bk.Adam: lambda o, groups: torch.optim.Adam(groups, betas=(o.beta1, o.beta2), eps=o.epsilon),
    bk.AdamW: lambda o, groups: torch.optim.AdamW(groups, betas=(o.beta1, o.beta2), eps=o.epsilon),
    bk.RMSprop: lambda o, groups: torch.optim.RMSprop(
        groups, alpha=o.alpha, eps=o.epsilon, momentum=o.momentum
    ),
}


BIASES = {"b", "c", "b_in", "b_out", "bias", "phase"}


def _row_losses(loss, z, a, y):
    if z.ndim > 2 and getattr(loss, "name", loss) == "cross_entropy":  # each softmax as a row
        positions = (each.flatten(0, z.ndim - 2) for each in (z, a, y))
        return _row_losses(loss, *positions).view(len(z), -1).mean(1)
    z, a = z.flatten(1), a.flatten(1)
    if y.ndim == 1 and not y.is_floating_point() and z.shape[1] > 1:
        y = F.one_hot(y, z.shape[1])
    y = y.reshape(len(z), -1).expand_as(z).double()
    if isinstance(loss, bk.losses.Loss):
        return LOSSES[loss.name](z, a, y, **settings(loss))
    return LOSSES[getattr(loss, "__name__", loss)](z, a, y)


def is_matrix(name):
    """Whether `l2` covers the array of this name."""
    return name.removeprefix("reverse_").startswith(("W", "U"))


class Mode(NamedTuple):
    """A layer that keeps statistics appends the function that moves them to `after_step`."""

    training: bool
    draws: reference.Mode
    after_step: list


class TorchTwin:
    def __init__(self, net):
        self.net, self.architecture, self.steps = net, net._model.architecture, 0
        self.weights, self.matrices, groups = [], [], []
        for index, (layer, arrays) in enumerate(layers_of(net)):
            self.weights.append([torch.tensor(array) for array in arrays.values()])
            for position, tensor in zip(
                self.architecture.positions(index), self.weights[-1], strict=True
            ):
                described = self.architecture.tensors[position]
                tensor.requires_grad_(described.is_parameter)
                if is_matrix(described.name):
                    self.matrices.append(tensor)
                if described.trainable:
                    groups.append(self._group(layer, described.name, tensor))
        self.averages = [tensor.clone() for tensor in self._stepped()]
        self.optimizer = OPTIMIZERS[type(net.optimizer)](net.optimizer, groups)

    def _group(self, layer, name, tensor):
        factor, options = layer.rate_factor, settings(self.net.optimizer)
        if name.removeprefix("reverse_") in BIASES and layer.bias_rate_factor is not None:
            factor = layer.bias_rate_factor
        decays = is_matrix(name) or options.get("decay_biases")
        decay = options.get("weight_decay", 0) * layer.decay_factor if decays else 0
        return {"params": [tensor], "factor": factor, "weight_decay": decay}

    def _forward(self, X, training, weightless=()):
        """Return each value's Z and A."""
        ports = self.architecture.graph.inputs
        z = [torch.tensor(part(X, p.name), dtype=torch.float64, requires_grad=True) for p in ports]
        a, self._modes, self._own_shares = list(z), [], [1.0] * len(z)
        for i, (index, inputs, _) in enumerate(self.architecture.operations):
            layer, x = self.architecture.layers[index], [a[value] for value in inputs]
            draws = reference.Mode(training, self.net.seed, self.steps, i, weightless=weightless)
            x = x if issubclass(reference.TWINS[layer.operation], reference.Join) else x[0]
            self._modes.append(mode := Mode(training, draws, []))
            z.append(TORCH[layer.operation](layer, x, self.weights[index], mode).clone())
            z[-1].retain_grad()
            self._own_shares.append(min(self._own_shares[value] for value in inputs))
            if isinstance(layer, bk.Mixup):
                self._own_shares[-1] = reference.Mixup(layer.alpha).own_share(draws)
                self._partners = reference.Mixup.partners(len(x), draws)
            a.append(activate(getattr(layer, "activation", None), z[-1]))
        return z, a

    def _weightless(self, sample_weight):
        weights = [part(sample_weight, name) for name, w in self.net.loss_weights.items() if w]
        return [] if any(w is None for w in weights) else np.flatnonzero(sum(weights) == 0)

    def _loss(self, z, a, y, sample_weight, in_users_units=False):
        total = self.net.l2 / 2 * sum(w.square().sum() for w in self.matrices)
        for output in self.architecture.outputs:
            targets = torch.tensor(part(y, output.name))
            value = output.value if in_users_units else output.raw
            if value != output.value:
                mean, deviation = self.weights[output.scale]
                targets = (targets.reshape(len(targets), -1) - mean) / deviation
            loss = part(self.net.loss, output.name)
            weight = part(sample_weight, output.name)
            weight = torch.ones(len(targets)) if weight is None else torch.tensor(weight)
            outputs, share = (z[value], a[value]), self._own_shares[value]
            row_losses = _row_losses(loss, *outputs, targets) * weight
            if share < 1:
                partners = (
                    _row_losses(loss, *outputs, targets[self._partners]) * weight[self._partners]
                )
                row_losses = torch.lerp(partners, row_losses, share)
            total = total + self.net.loss_weights[output.name] * row_losses.mean()
        return total

    def trace(self, X, y, sample_weight, training=True):
        """As `Problem.training`, in which the lists go by the engine's layers and operations."""
        z, a = self._forward(X, training, self._weightless(sample_weight))
        names = [port.name for port in self.architecture.graph.inputs]
        first = len(names)
        shown = self._loss(z, a, y, sample_weight, in_users_units=True)
        d_X = torch.autograd.grad(shown, z[:first], retain_graph=True, materialize_grads=True)
        reached = torch.autograd.grad(shown, z[first:], retain_graph=True, allow_unused=True)
        self._used = [i for i, slope in enumerate(reached) if slope is not None]
        for tensor in (*z, *(tensor for tensors in self.weights for tensor in tensors)):
            tensor.grad = torch.zeros_like(tensor)
        loss = self._loss(z, a, y, sample_weight)
        loss.backward()
        return reference.Trace(
            loss.item(),
            [tensor.detach().numpy() for tensor in z[first:]],
            [tensor.detach().numpy() for tensor in a[first:]],
            [tensor.grad.numpy() for tensor in z[first:]],
            [[tensor.grad.numpy() for tensor in tensors] for tensors in self.weights],
            each(torch.Tensor.numpy, dict(zip(names, d_X, strict=True)) if first > 1 else d_X[0]),
        )

    def step(self, X, y, sample_weight):
        loss = self.trace(X, y, sample_weight).loss
        learning = {self.architecture.operations[i].layer for i in self._used}
        for index in set(range(len(self.weights))) - learning:
            for tensor in self.weights[index]:
                tensor.grad = None  # no output depends on it, so it is not trained
        options, groups = self.net.optimizer, self.optimizer.param_groups
        parameters = [group["params"][0] for group in groups]
        if options.clip_value:
            torch.nn.utils.clip_grad_value_(parameters, options.clip_value)
        if options.clip_norm:
            torch.nn.utils.clip_grad_norm_(parameters, options.clip_norm)
        rate = options.learning_rate
        for group in groups:
            group["lr"] = group["factor"] * float(rate(self.steps) if callable(rate) else rate)
        with torch.no_grad():
            for move_statistics in (f for i in self._used for f in self._modes[i].after_step):
                move_statistics()
        self.optimizer.step()
        self.steps += 1
        if options.ema_decay is not None:
            decay = min(options.ema_decay, 1 - 4 / (self.steps + 3))
            torch.optim.swa_utils.get_ema_multi_avg_fn(decay)(self.averages, self._stepped(), None)
        return loss

    def fit(self, X, y, epochs, batch_size, shuffle, sample_weight):
        losses, count = np.zeros(epochs), len(part(X, self.architecture.graph.inputs[0].name))
        for epoch in range(epochs):
            order = shuffled(count, self.net.seed, epoch) if shuffle else range(count)
            for rows in np.split(order, range(batch_size, count, batch_size)):
                losses[epoch] += self.step(*take((X, y, sample_weight), rows)) * len(rows) / count
        return losses

    def _stepped(self):
        return [tensor.detach() for tensors in self.weights for tensor in tensors]

    def get_weights(self):
        is_averaged = self.net.optimizer.ema_decay is not None
        return [tensor.numpy() for tensor in (self.averages if is_averaged else self._stepped())]
