"""Translates a `torch.nn.Sequential` into layers and their weights."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from brisknet import layers
from brisknet._base._types import Array, Shape
from brisknet._data import _arrays
from brisknet._engine._objective import UNSTATED
from brisknet.layers._base import ActivationLike, Layer
from brisknet.layers._graph import check_shape

CHANNELS_FIRST_REMEDY = (
    "move the channels last, in input_shape and in the data: np.moveaxis(X, 1, -1)."
)


class _Translation:
    """The layers so far.

    Attributes:
        shape: Of their output, with the channels last.
        is_channels_first: Whether PyTorch holds that output with the channels first.
        order: For each feature, its position in PyTorch, which flattens images in another order.
            None where the orders agree, as they do again after a dense layer.
    """

    def __init__(self, shape: Shape, is_channels_first: bool) -> None:
        self.layers: list[Layer] = []
        self.shape = shape
        self.is_channels_first = is_channels_first
        self.order: Array | None = None

    def output_of(self, layer: Layer) -> Shape:
        return layer._signature("it", [self.shape]).output

    def add(self, layer: Layer) -> None:
        self.shape = self.output_of(layer)
        self.layers.append(layer)

    def misfit(self, reason: str) -> ValueError:
        return ValueError(f"it got an input of shape {self.shape}, but {reason}")

    def activate(self, activation: ActivationLike) -> None:
        last: Any = self.layers[-1] if self.layers else None
        if getattr(last, "activation", "absent") is None:
            self.layers[-1] = replace(last, activation=activation)
        else:
            self.add(layers.Activation(activation))

    def freeze_last(self) -> None:
        last: Any = self.layers[-1]
        self.layers[-1] = replace(last, trainable=False)

    def require_channels(self, count: int) -> None:
        if count == self.shape[-1]:
            return
        remedy = "check input_shape."
        if count == self.shape[0] and not self.layers:
            remedy = CHANNELS_FIRST_REMEDY
        raise self.misfit(f"it takes {count} on the last axis; {remedy}")

    def in_our_order(self, array: Array) -> Array:
        return array if self.order is None else array[self.order]


def _array(tensor: Any, size: int = 0, fill: float = 0.0) -> Array:
    """Return a parameter's values, or `size` times `fill` for one that the module goes without."""
    if tensor is None:
        return np.full(size, fill)
    return _arrays.as_finite("a weight", tensor.cpu(), np.float64)


def _require(module: Any, **supported: Any) -> None:
    """Refuse an option that brisknet lacks. A module may hold it once, or once for each axis."""
    for name, value in supported.items():
        found = getattr(module, name, value)
        if any(item != value for item in (found if isinstance(found, (tuple, list)) else [found])):
            raise ValueError(f"{name}={found!r} is not supported, only {value!r}.")


def _extents(*values: Any) -> list[Any]:
    """Return window settings as brisknet takes them: PyTorch also has tuples of one."""
    return [v[0] if isinstance(v, (tuple, list)) and len(v) == 1 else v for v in values]


def _product(W: Array, module: Any) -> dict[str, Any]:
    """Return the keywords that give a dense or convolution layer a module's weights."""
    if module.bias is None:
        return {"weights": [W], "bias": False}
    return {"weights": [W, _array(module.bias)]}


def _linear(net: _Translation, module: Any) -> None:
    units = module.out_features
    if len(net.shape) > 1:
        raise net.misfit(
            f"it takes a flat input such as ({math.prod(net.shape)},). Put Flatten() before it."
        )
    net.require_channels(module.in_features)
    net.add(layers.Dense(units, **_product(net.in_our_order(_array(module.weight).T), module)))
    net.order = None


def _convolution(net: _Translation, module: Any) -> None:
    _require(module, dilation=1, groups=1, padding_mode="zeros")
    net.require_channels(module.in_channels)
    filters = module.out_channels
    W = np.moveaxis(_array(module.weight), (0, 1), (-1, -2))
    window = _extents(module.kernel_size, module.stride, module.padding)
    kind = layers.Conv1D if _AXES[type(module)] == 1 else layers.Conv2D
    net.add(kind(filters, *window, **_product(W, module)))


def _pooling(net: _Translation, module: Any) -> None:
    _require(module, dilation=1, ceil_mode=False, return_indices=False, divisor_override=None)
    if np.any(module.padding):
        _require(module, count_include_pad=True)
    net.add(_POOLS[type(module)](*_extents(module.kernel_size, module.stride, module.padding)))


def _adaptive_pooling(net: _Translation, module: Any) -> None:
    _require(module, return_indices=False)
    extents = net.shape[:-1]
    wanted = np.broadcast_to(np.array(module.output_size, object), len(extents))
    size = [extent / (count or extent) for extent, count in zip(extents, wanted, strict=True)]
    if not all(map(float.is_integer, size)):
        raise net.misfit(f"output_size={module.output_size} must divide {extents} evenly.")
    net.add(_POOLS[type(module)](*_extents(tuple(map(int, size)))))


def _gain_and_bias(net: _Translation, module: Any, size: int) -> list[Array]:
    net.require_channels(size)
    return [_array(module.weight, size, 1.0), _array(module.bias, size)]


def _batch_norm(net: _Translation, module: Any) -> None:
    _require(module, track_running_stats=True)
    weights = _gain_and_bias(net, module, module.num_features)
    weights += [_array(module.running_mean), _array(module.running_var)]
    options = {} if module.momentum is None else {"momentum": module.momentum}
    weights = list(map(net.in_our_order, weights))
    net.add(layers.BatchNorm(epsilon=module.eps, weights=weights, **options))


def _layer_norm(net: _Translation, module: Any) -> None:
    if net.is_channels_first or len(module.normalized_shape) != 1:
        raise net.misfit("brisknet normalises over features or channels, not over positions.")
    weights = _gain_and_bias(net, module, module.normalized_shape[0])
    net.add(layers.LayerNorm(module.eps, weights=list(map(net.in_our_order, weights))))


def _flatten(net: _Translation, module: Any) -> None:
    _require(module, start_dim=1)
    if module.end_dim != len(net.shape):
        _require(module, end_dim=-1)
    *extents, channels = net.shape
    if net.is_channels_first and channels > 1 and math.prod(extents) > 1:
        net.order = np.arange(math.prod(net.shape)).reshape(channels, -1).T.ravel()
    net.add(layers.Flatten())
    net.is_channels_first = False


def _softmax(net: _Translation, module: Any) -> None:
    axes = len(net.shape)
    channels = 1 if net.is_channels_first else axes
    # Without `dim`, PyTorch takes axis 0 of a batch with three axes, and otherwise axis 1.
    dim = int(axes != 2) if module.dim is None else module.dim
    if dim % (axes + 1) != channels:
        raise ValueError(f"dim={module.dim} is not supported, only {channels}.")
    net.activate("softmax")


def _softplus(net: _Translation, module: Any) -> None:
    _require(module, beta=1, threshold=max(module.threshold, 20))
    net.activate("softplus")


def _activation(name: str, **supported: Any) -> Callable[[_Translation, Any], None]:
    def translate(net: _Translation, module: Any) -> None:
        _require(module, **supported)
        net.activate(name)

    return translate


_POOLS: dict[type, Callable[..., Layer]] = {
    nn.MaxPool1d: layers.MaxPool1D,
    nn.MaxPool2d: layers.MaxPool2D,
    nn.AvgPool1d: layers.AvgPool1D,
    nn.AvgPool2d: layers.AvgPool2D,
    nn.AdaptiveMaxPool1d: layers.MaxPool1D,
    nn.AdaptiveMaxPool2d: layers.MaxPool2D,
    nn.AdaptiveAvgPool1d: layers.AvgPool1D,
    nn.AdaptiveAvgPool2d: layers.AvgPool2D,
}
# The axes beside the channels that a module needs. BatchNorm1d takes one or none.
_AXES = {kind: int(kind.__name__[-2]) for kind in (nn.Conv1d, nn.Conv2d, nn.BatchNorm2d, *_POOLS)}

# By exact type, since a subclass may compute anything.
_TRANSLATIONS: dict[type, Callable[[_Translation, Any], None]] = {
    nn.Linear: _linear,
    nn.Conv1d: _convolution,
    nn.Conv2d: _convolution,
    **{kind: _adaptive_pooling if "Adaptive" in kind.__name__ else _pooling for kind in _POOLS},
    nn.BatchNorm1d: _batch_norm,
    nn.BatchNorm2d: _batch_norm,
    nn.LayerNorm: _layer_norm,
    nn.Flatten: _flatten,
    nn.Dropout: lambda net, module: net.add(layers.Dropout(module.p)),
    nn.Identity: lambda net, module: None,
    nn.ReLU: _activation("relu"),
    nn.LeakyReLU: lambda net, module: net.activate(layers.LeakyReLU(module.negative_slope)),
    nn.Tanh: _activation("tanh"),
    nn.Sigmoid: _activation("sigmoid"),
    nn.Softmax: _softmax,
    nn.ELU: _activation("elu", alpha=1),
    nn.SELU: _activation("selu"),
    nn.GELU: _activation("gelu", approximate="none"),
    nn.SiLU: _activation("silu"),
    nn.Mish: _activation("mish"),
    nn.Softplus: _softplus,
}


def _is_sequential(module: Any) -> bool:
    return getattr(getattr(module, "forward", None), "__func__", None) is nn.Sequential.forward


def _has_hook(module: Any) -> bool:
    """PyTorch lists a module's hooks only through the handle of one, so add one for a moment."""
    for register in (module.register_forward_hook, module.register_forward_pre_hook):
        with register(lambda *arguments: None) as handle:
            if len(handle.hooks_dict_ref()) > 1:
                return True
    return False


def _leaves(module: Any, place: str) -> Iterator[tuple[str, Any]]:
    """Yield each module that computes something, after the words that name it in a message."""
    what = f"from_torch: {place} ({type(module).__name__})"
    if _has_hook(module) or "forward" in vars(module):
        raise ValueError(f"{what} has a hook, which may change its result. Remove the hook.")
    if _is_sequential(module):
        for index, child in enumerate(module):  # `children` would skip a module's second use
            yield from _leaves(child, f"{place}[{index}]")
    elif type(module) in _TRANSLATIONS:
        yield what, module
    else:
        known = ", ".join(kind.__name__ for kind in _TRANSLATIONS)
        raise ValueError(f"{what} has no counterpart in brisknet. These have: {known}.")


def _begin(shape: Shape, modules: list[Any]) -> _Translation:
    """Tell from the modules before any Flatten how PyTorch would hold the input."""
    kinds = [type(module) for module in modules]
    kinds = kinds[: kinds.index(nn.Flatten)] if nn.Flatten in kinds else kinds
    axes = next((_AXES[kind] for kind in kinds if kind in _AXES), None)
    if len(shape) == axes:
        shape = (*shape, 1)
    is_signal = len(shape) == 2 and (axes is not None or nn.BatchNorm1d in kinds)
    is_channels_first = is_signal or len(shape) == 3
    # Where no module knows the number of channels, a mix-up would pass without an error.
    is_checked = {nn.Conv1d, nn.Conv2d, nn.BatchNorm1d, nn.BatchNorm2d}.intersection(kinds)
    if is_channels_first and not is_checked and shape[0] <= 4 < shape[-1]:
        raise ValueError(
            f"from_torch: input_shape {shape} looks channels-first; {CHANNELS_FIRST_REMEDY}"
        )
    return _Translation(shape, is_channels_first)


def convert(sequential: Any, input_shape: Any) -> tuple[list[Layer], dict[str, Any]]:
    """Return the layers, and the keywords of `Network` that suit them."""
    if not _is_sequential(sequential):
        raise TypeError(
            f"from_torch: pass a torch.nn.Sequential, not {type(sequential).__name__}, whose "
            "forward may compute anything. List its modules in one, in the order they run."
        )
    leaves = list(_leaves(sequential, "module"))
    net = _begin(
        check_shape("from_torch: input_shape", input_shape), [module for _, module in leaves]
    )
    for what, module in leaves:
        try:
            if type(module) in _AXES:  # which any layer of that many axes checks
                is_signal = _AXES[type(module)] == 1
                net.output_of(layers.GlobalAvgPool1D() if is_signal else layers.GlobalAvgPool2D())
            _TRANSLATIONS[type(module)](net, module)
            if {weight.requires_grad for weight in module.parameters()} == {False}:
                net.freeze_last()
        except (ValueError, TypeError) as error:
            raise ValueError(f"{what}: {error}") from None
    if net.order is not None:
        raise ValueError(
            "from_torch: no Linear follows Flatten, so the outputs would come in another order "
            "than PyTorch's. Leave Flatten out: predict then gives the channels last."
        )
    is_double = any(value.dtype == torch.float64 for value in sequential.state_dict().values())
    defaults: dict[str, Any] = {"precision": "float64" if is_double else "float32"}
    activation = net.layers[-1].activation_name if net.layers else None
    if activation == "linear":  # PyTorch's classifiers end so too, and leave the rest to the loss
        defaults["loss"] = UNSTATED
    elif activation == "softmax" and len(net.shape) > 1:
        defaults["loss"] = "mse"  # cross-entropy takes only a flat output
    return net.layers, defaults
