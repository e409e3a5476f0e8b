"""A `brisknet.Network` in PyTorch's own operations, in float64, with gradients by autograd.

The reference supplies only the random draws: the shuffle, and which values a noisy layer takes.
"""

import numpy as np
import torch
from torch.nn import functional as F

import brisknet as bk
from brisknet import reference
from brisknet.reference.randomness import shuffled
from parity.twins import layer_twin, layers_of, settings, window


def _padded(layer, x, fill=0.0):
    """Return channels-first x with its padding, and the window's size and stride."""
    size, stride, padding = window(layer, tuple(x.shape[1:]))
    cells = [n for pair in reversed(padding) for n in pair]
    return F.pad(x.movedim(-1, 1), cells, value=fill), size, stride


def _convolution(function):
    def convolve(layer, x, w, mode):
        padded, _, stride = _padded(layer, x)
        kernel = w[0].movedim((-1, -2), (0, 1)).contiguous()
        if layer.padding == "same" and set(stride) == {1}:  # PyTorch places this padding itself
            return function(x.movedim(-1, 1), kernel, w[1], padding="same").movedim(1, -1)
        return function(padded, kernel, w[1], stride).movedim(1, -1)

    return convolve


def _pool(function, fill):
    return lambda layer, x, w, mode: function(*_padded(layer, x, fill)).movedim(1, -1)


def _global_pool(layer, x, w, mode):
    return x.flatten(1, -2).mean(1)


def _batch_norm(layer, x, w, mode):
    gain, bias, mean, variance = w
    # PyTorch refuses to train on one value per channel; brisknet uses the running statistics.
    training = mode.training and layer.trainable and x.numel() > len(gain)
    options = (training, layer.momentum, layer.epsilon)
    return F.batch_norm(x.movedim(-1, 1), mean, variance, gain, bias, *options).movedim(1, -1)


def _noise(layer, x, mode, values):
    return torch.tensor(layer_twin(layer, None, []).forward(values.reshape(x.shape), mode))


def _dropout(layer, x, w, mode):
    if not mode.training:
        return x
    return x * (_noise(layer, x, mode, np.ones(x.numel())) != 0) / (1 - layer.rate)


def _motion(layer, x, w, mode):
    """Move the values' numbers, counted from 1, and then fetch by number."""
    return F.pad(x.flatten(), (1, 0))[_noise(layer, x, mode, np.arange(x.numel()) + 1)]


def _category_embedding(layer, x, w, mode):
    parts = [x[:, : -len(layer.levels)]]
    for codes, table in zip(x.T[-len(layer.levels) :], w[0].split(layer.levels), strict=True):
        is_code = torch.isin(codes, torch.arange(len(table)))
        parts.append(F.embedding((codes * is_code).long(), table) * is_code[:, None])
    return torch.cat(parts, 1)


def _ramps(x, w):
    edges = torch.linspace(-1, 1, len(w[0]) + 1, dtype=torch.float64)[:, None]
    return F.hardtanh(2 * (x - edges[:-1]) / edges.diff(dim=0) - 1)


def _waves(x, w):
    return torch.cos(2 * torch.pi * (w[2] * x + w[1]))


def _number_embedding(basis):
    def embed(layer, x, w, mode):
        terms = basis(x[:, None, layer.start : layer.start + layer.columns], w)
        return torch.cat([x, (terms[:, :, None] * w[0]).sum(1).flatten(1)], 1)

    return embed


# Each takes the layer, its input with the channels last, its weights and a `reference.Mode`.
LAYERS = {
    bk.Activation: lambda layer, x, w, mode: x,
    bk.AvgPool1D: _pool(F.avg_pool1d, 0.0),
    bk.AvgPool2D: _pool(F.avg_pool2d, 0.0),
    bk.BatchNorm: _batch_norm,
    bk.Blend: lambda layer, x, w, mode: torch.lerp(x, activate(layer.function, x), w[0]),
    bk.CategoryEmbedding: _category_embedding,
    bk.Conv1D: _convolution(F.conv1d),
    bk.Conv2D: _convolution(F.conv2d),
    bk.Dense: lambda layer, x, w, mode: F.linear(x, w[0].T, w[1]),
    bk.Dropout: _dropout,
    bk.Flatten: lambda layer, x, w, mode: x.flatten(1),
    bk.GlobalAvgPool1D: _global_pool,
    bk.GlobalAvgPool2D: _global_pool,
    bk.LayerNorm: lambda layer, x, w, mode: F.layer_norm(x, x.shape[-1:], *w, layer.epsilon),
    bk.MaxPool1D: _pool(F.max_pool1d, -np.inf),
    bk.MaxPool2D: _pool(F.max_pool2d, -np.inf),
    bk.PeriodicEmbedding: _number_embedding(_waves),
    bk.PiecewiseEmbedding: _number_embedding(_ramps),
    bk.RandomFlip: _motion,
    bk.RandomShift: _motion,
    bk.Rescale: lambda layer, x, w, mode: x * layer.scale + layer.offset,
    bk.Scale: lambda layer, x, w, mode: x * w[0],
    bk.Standardize: lambda layer, x, w, mode: (x - w[0]) / w[1],
}

# Any other activation is the function of its name in `torch.nn.functional`.
ACTIVATIONS = {
    "linear": lambda z: z,
    "exp": torch.exp,
    "softmax": lambda z: F.softmax(z, -1),
    "softplus": lambda z: F.softplus(z, threshold=50),  # the default of 20 is too rough for float64
}


def activate(activation, z):
    if isinstance(activation, bk.LeakyReLU):
        return F.leaky_relu(z, activation.slope)
    name = activation or "linear"
    return (ACTIVATIONS.get(name) or getattr(F, name))(z)


def _quantile(z, a, y, q=0.5):
    q = torch.tensor(q, dtype=torch.float64)
    return torch.maximum(q * (y - a), (q - 1) * (y - a)).mean(1)


def _poisson(z, a, y):
    likelihood = F.poisson_nll_loss(a, y, log_input=False, eps=0, reduction="none")
    return (likelihood + torch.xlogy(y, y) - y).mean(1)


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


class TorchTwin:
    def __init__(self, net):
        self.net, self.steps = net, 0
        self.weights, self.matrices, groups = [], [], []
        for layer, shape, arrays in layers_of(net):
            self.weights.append([torch.tensor(array) for array in arrays])
            for name, tensor in zip(layer.parameter_shapes(shape), self.weights[-1], strict=False):
                tensor.requires_grad_()
                if name == "W":
                    self.matrices.append(tensor)
                if layer.trainable:
                    groups.append(self._group(layer, name, tensor))
        self.optimizer = OPTIMIZERS[type(net.optimizer)](net.optimizer, groups)

    def _group(self, layer, name, tensor):
        factor, options = layer.rate_factor, settings(self.net.optimizer)
        if name in ("b", "bias", "phase") and layer.bias_rate_factor is not None:
            factor = layer.bias_rate_factor
        decays = name == "W" or options.get("decay_biases")
        decay = options.get("weight_decay", 0) * layer.decay_factor if decays else 0
        return {"params": [tensor], "factor": factor, "weight_decay": decay}

    def trace(self, X, y, sample_weight, training=True):
        """As the reference's, but in training it also moves the running statistics."""
        x = torch.tensor(X, dtype=torch.float64, requires_grad=True)
        z, a = [], [x]
        for i, layer in enumerate(self.net.layers):
            mode = reference.Mode(training, self.net.seed, self.steps, i)
            z.append(LAYERS[type(layer)](layer, a[i], self.weights[i], mode).clone())
            z[i].retain_grad()
            a.append(activate(getattr(layer, "activation", None), z[i]))
        row_losses = self._row_losses(z[-1].flatten(1), a[-1].flatten(1), torch.tensor(y))
        if sample_weight is not None:
            row_losses = row_losses * torch.tensor(sample_weight)
        loss = row_losses.mean() + self.net.l2 / 2 * sum(w.square().sum() for w in self.matrices)
        for tensors in self.weights:
            for tensor in tensors:
                tensor.grad = torch.zeros_like(tensor)
        loss.backward()
        return reference.Trace(
            loss.item(),
            [tensor.detach().numpy() for tensor in z],
            [tensor.detach().numpy() for tensor in a[1:]],
            [tensor.grad.numpy() for tensor in z],
            [[tensor.grad.numpy() for tensor in tensors] for tensors in self.weights],
            x.grad.numpy(),
        )

    def _row_losses(self, z, a, y):
        loss = self.net.loss
        if y.ndim == 1 and not y.is_floating_point() and z.shape[1] > 1:
            y = F.one_hot(y, z.shape[1])
        y = y.reshape(len(z), -1).expand_as(z).double()
        if isinstance(loss, bk.losses.Loss):
            return LOSSES[loss.name](z, a, y, **settings(loss))
        return LOSSES[getattr(loss, "__name__", loss)](z, a, y)

    def step(self, X, y, sample_weight):
        loss = self.trace(X, y, sample_weight).loss
        options, groups = self.net.optimizer, self.optimizer.param_groups
        parameters = [group["params"][0] for group in groups]
        if options.clip_value:
            torch.nn.utils.clip_grad_value_(parameters, options.clip_value)
        if options.clip_norm:
            torch.nn.utils.clip_grad_norm_(parameters, options.clip_norm)
        rate = options.learning_rate
        for group in groups:
            group["lr"] = group["factor"] * float(rate(self.steps) if callable(rate) else rate)
        self.optimizer.step()
        self.steps += 1
        return loss

    def fit(self, X, y, epochs, batch_size, shuffle, sample_weight):
        losses = np.zeros(epochs)
        for epoch in range(epochs):
            order = shuffled(len(X), self.net.seed, epoch) if shuffle else range(len(X))
            for rows in np.split(order, range(batch_size, len(X), batch_size)):
                weight = None if sample_weight is None else sample_weight[rows]
                losses[epoch] += self.step(X[rows], y[rows], weight) * len(rows) / len(X)
        return losses

    def get_weights(self):
        return [tensor.detach().numpy() for tensors in self.weights for tensor in tensors]
