"""The face network in PyTorch, built from its brisknet layers so that the two cannot drift."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor, nn

import brisknet as bk

from .contenders.with_torch import _flip, _shift


class _Apply(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor], always: bool = False) -> None:
        super().__init__()
        self.function, self.always = function, always

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x) if self.training or self.always else x


def torch_twin(net: bk.Network) -> nn.Sequential:
    """Return `net` with its weights, channels last, and ending in logits."""
    arrays = map(torch.from_numpy, net.get_weights())
    modules: list[nn.Module] = []
    for layer in net.layers:
        modules.append(_module(layer, arrays))
        if layer.activation_name == "relu":
            modules.append(nn.ReLU(inplace=True))
    model = nn.Sequential(*modules)
    model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return model


def _module(layer: bk.Layer, arrays: Iterator[Tensor]) -> nn.Module:
    module: nn.Module
    match layer:
        case bk.Rescale(scale=scale, offset=0):
            return _Apply(lambda x: x * scale, always=True)
        case bk.RandomFlip(horizontal=True, vertical=False):
            return _Apply(_flip)
        case bk.RandomShift(pixels=(pixels, _)):
            return _Apply(partial(_shift, pixels=pixels))
        case bk.MaxPool2D(size=size, stride=None, padding="valid"):
            return nn.MaxPool2d(size)
        case bk.GlobalAvgPool2D():
            return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        case bk.Dropout(rate=rate):
            return nn.Dropout(rate)
        case bk.Conv2D(filters=filters, kernel_size=(3, 3), stride=(1, 1), padding="same"):
            state = {"weight": next(arrays).permute(3, 2, 0, 1), "bias": next(arrays)}
            module = nn.Conv2d(state["weight"].shape[1], filters, 3, padding=1)
        case bk.BatchNorm(momentum=momentum, epsilon=epsilon):
            state = {key: next(arrays) for key in ("weight", "bias", "running_mean", "running_var")}
            module = nn.BatchNorm2d(len(state["bias"]), epsilon, momentum)
        case bk.Dense(units=units):
            state = {"weight": next(arrays).T, "bias": next(arrays)}
            module = nn.Linear(state["weight"].shape[1], units)
        case _:
            raise ValueError(f"torch_twin: add a case for {layer}.")
    module.load_state_dict(state)
    return module
