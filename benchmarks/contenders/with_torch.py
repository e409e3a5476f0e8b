"""PyTorch at its best: fused optimizers, channels last, and tensors indexed with no DataLoader."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .. import nets
from .base import Array, Model

# Set before the pool starts, so that its threads inherit it.
torch.set_flush_denormal(True)

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "exp": torch.exp,
    "softmax": partial(torch.softmax, dim=-1),
    **{
        name: getattr(functional, name)
        for name in ("leaky_relu", "elu", "selu", "gelu", "silu", "mish", "softplus")
    },
}
_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cross_entropy": lambda z, y: functional.cross_entropy(
        *((z, y) if y.ndim == 1 else (z.flatten(0, -2), y.flatten()))
    ),
    "binary_cross_entropy": lambda z, y: (
        functional.binary_cross_entropy_with_logits(z, y, reduction="sum") / len(z)
    ),
    "mse": functional.mse_loss,
    "mae": functional.l1_loss,
    "huber": functional.huber_loss,
    "quantile": lambda z, y: ((z - y) * ((z > y).to(z.dtype) - nets.QUANTILE)).mean(),
    "poisson": lambda z, y: functional.poisson_nll_loss(z, y) - y.mean(),
}
_OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": partial(torch.optim.Adam, fused=True),
    "adamw": partial(torch.optim.AdamW, weight_decay=nets.WEIGHT_DECAY, fused=True),
    "sgd": partial(torch.optim.SGD, fused=True),
    "momentum": partial(torch.optim.SGD, momentum=nets.MOMENTUM, fused=True),
    "nesterov": partial(torch.optim.SGD, momentum=nets.MOMENTUM, nesterov=True, fused=True),
    "rmsprop": partial(torch.optim.RMSprop, foreach=True),
}


def _flip(x: Tensor) -> Tensor:
    return torch.where(torch.rand(len(x), 1, 1, 1) < 0.5, x.flip(3), x)


def _shift(x: Tensor, pixels: int) -> Tensor:
    rows, _, height, width = x.shape
    padded = functional.pad(x, (pixels,) * 4).permute(0, 2, 3, 1)
    top, left = torch.randint(2 * pixels + 1, (2, rows))
    crops = padded.unfold(1, height, 1).unfold(2, width, 1).permute(0, 1, 2, 4, 5, 3)
    return crops[torch.arange(rows), top, left].permute(0, 3, 1, 2)


class PyTorch(Model):
    """The layers are functions, which spares each call the cost of `nn.Module`'s hooks."""

    has_bfloat16 = has_kinds = True

    def build(self) -> None:
        torch.set_num_threads(self.threads)
        self.parameters: list[Tensor] = []
        self.functions: list[Callable[..., Tensor]] = []
        for place, (layer, shape) in enumerate(self.net.walk()):
            if function := self._function(place, layer, shape):
                self.functions.append(function)
            if layer.activation == "softmax":  # an image's channels are not last here
                self.functions.append(partial(torch.softmax, dim=1))
            elif layer.activation != "linear":
                self.functions.append(_ACTIVATIONS[layer.activation])
        if isinstance(self.net, nets.Kind):
            forward, self.parameters = self.net.in_torch(self.first_weights(self.net))
            self.functions = [lambda x: forward(x, self.training)]
        elif self.net.is_convolutional:
            # A view in PyTorch's order of axes that stays channels last. A signal has height 1.
            self.X = self.X.reshape(len(self.X), -1, *self.X.shape[-2:]).transpose(0, 3, 1, 2)
        self.inputs = [self.X] if self.columns is None else [self.X, self.columns]
        self.optimizer = _OPTIMIZERS[self.net.optimizer](self.parameters, lr=nets.LEARNING_RATE)
        self.training = False
        self.logits = self._autocast_forward if self.job.bfloat16 else self._forward
        self.forward, self.batch_loss = self.compile(self.logits), self.compile(self._batch_loss)

    def compile(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        return function

    def fit(self, epochs: int) -> None:
        self.training = True
        data = [torch.from_numpy(array) for array in (self.y, *self.inputs)]
        for _ in range(epochs):
            for rows in torch.randperm(self.job.rows).split(self.net.batch):  # type: ignore[no-untyped-call]
                self.optimizer.zero_grad()
                torch.autograd.backward(self.batch_loss(*(tensor[rows] for tensor in data)))
                self.optimizer.step()
        self.training = False

    def predict(self) -> Array:
        with torch.inference_mode():
            z = self.forward(*map(torch.from_numpy, self.inputs))
            activation = _ACTIVATIONS.get(self.net.output_activation)
            return (activation(z) if activation else z).numpy()

    def evaluate(self) -> dict[str, float]:
        with torch.inference_mode():
            z, y = self.forward(*map(torch.from_numpy, self.inputs)), torch.from_numpy(self.y)
            result = {"loss": _LOSSES[self.net.loss](z, y).item()}
            if self.net.loss.endswith("cross_entropy"):
                guess = z.argmax(dim=-1) if y.ndim < z.ndim else z >= 0
                result["accuracy"] = (guess == y).sum().item() / y.numel()
            return result

    def _forward(self, *inputs: Tensor) -> Tensor:
        x = self.functions[0](*inputs)
        for function in self.functions[1:]:
            x = function(x)
        return x

    def _autocast_forward(self, *inputs: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            return self._forward(*inputs).float()

    def _batch_loss(self, y: Tensor, *inputs: Tensor) -> Tensor:
        return _LOSSES[self.net.loss](self.logits(*inputs), y)

    def _parameter(self, values: Array, layout: Any = torch.contiguous_format) -> Tensor:
        tensor = torch.from_numpy(values.astype(self.net.precision)).clone(memory_format=layout)
        self.parameters.append(nn.Parameter(tensor))
        return self.parameters[-1]

    def _function(
        self, place: int, layer: nets.Layer, shape: nets.Shape
    ) -> Callable[..., Tensor] | None:
        def pair(size: int, signal_height: int = 1) -> tuple[int, int]:
            return (size if len(shape) == 3 else signal_height, size)

        channels = layer.output_shape(shape)[-1]
        if isinstance(layer, nets.Dense | nets.Conv | nets.BatchNorm | nets.LayerNorm):
            b = self._parameter(np.zeros(channels))
        match layer:
            case nets.Dense() if place == 0 and self.columns is not None:
                W = self._parameter(self.matrices[place])
                bag = partial(functional.embedding_bag, weight=W, mode="sum")
                return lambda values, columns: bag(columns, per_sample_weights=values) + b
            case nets.Dense():
                W = self._parameter(self.matrices[place].T)
                return lambda x: functional.linear(x, W, b)
            case nets.Conv(_, kernel, stride):
                kernels = self.matrices[place].reshape(*pair(kernel), shape[-1], channels)
                W = self._parameter(kernels.transpose(3, 2, 0, 1), torch.channels_last)
                strides, padding = pair(stride), pair(kernel // 2, 0)
                return lambda x: functional.conv2d(x, W, b, strides, padding)
            case nets.Pool(kind, size):
                pool = functional.max_pool2d if kind == "max" else functional.avg_pool2d
                return partial(pool, kernel_size=pair(size))
            case nets.GlobalPool():
                return lambda x: x.mean(dim=(2, 3))
            case nets.Flatten():
                return lambda x: x.permute(0, 2, 3, 1).flatten(1)
            case nets.BatchNorm():
                gain = self._parameter(np.ones(channels))
                mean, variance = torch.zeros_like(b), torch.ones_like(b)
                return lambda x: functional.batch_norm(x, mean, variance, gain, b, self.training)
            case nets.LayerNorm():
                gain = self._parameter(np.ones(channels))
                return lambda x: functional.layer_norm(x, shape, gain, b)
            case nets.Dropout(rate):
                return lambda x: functional.dropout(x, rate) if self.training else x
            case nets.Rescale(scale):
                return lambda x: x * scale
            case nets.Flip():
                return lambda x: _flip(x) if self.training else x
            case nets.Shift(pixels):
                return lambda x: _shift(x, pixels) if self.training else x
        return None


class CompiledPyTorch(PyTorch):
    def build(self) -> None:
        # Past a few shapes of one function it would otherwise fall back to eager mode.
        torch.compiler.reset()
        super().build()

    def compile(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        return torch.compile(function, dynamic=False)
