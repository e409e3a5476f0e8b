"""The rules for PyTorch's convolutions, pooling and resizing."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from brisknet._io._import import windows
from brisknet._io._import.tensors import Tensor
from brisknet._io._import.torch_rules import RULES, listed, require, rule
from brisknet._io._import.windows import Window


def _window(size: Sequence[int], stride: Any, padding: Any, dilation: Any) -> Window:
    count = len(size)
    window = Window(size, listed(stride, count), listed(dilation, count), None)
    if padding == "same":
        return window._replace(padding=window.same_padding(size))  # PyTorch has it at stride 1 only
    widths = listed(0 if padding == "valid" else padding, count)
    return window._replace(padding=[(width, width) for width in widths])


@rule("conv1d conv2d")
def _convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    window = _window(weight.shape[2:], stride, padding, dilation)
    return windows.convolution(input, weight, bias, window, groups)


@rule("conv_transpose1d conv_transpose2d")
def _transposed_convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Tensor:
    window = _window(weight.shape[2:], stride, padding, dilation)
    extra = listed(output_padding, len(window.size))
    return windows.transposed_convolution(input, weight, bias, window, groups, extra)


def _max_pool(
    count: int,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    window = _window(listed(kernel_size, count), stride or kernel_size, padding, dilation)
    return windows.pool(input, "max", window, ceil_mode, False)


def _average_pool(
    count: int,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Any = None,
) -> Tensor:
    require("divisor_override", divisor_override, None)
    window = _window(listed(kernel_size, count), stride or kernel_size, padding, 1)
    return windows.pool(input, "mean", window, ceil_mode, count_include_pad)


def _adaptive_pool(
    kind: str, count: int, input: Tensor, output_size: Any, return_indices: bool = False
) -> Tensor:
    wanted = zip(listed(output_size, count), input.shape[-count:], strict=True)
    return windows.adaptive_pool(input, kind, [size or extent for size, extent in wanted])


for _count in (1, 2):
    RULES |= {
        f"max_pool{_count}d": functools.partial(_max_pool, _count),
        f"avg_pool{_count}d": functools.partial(_average_pool, _count),
        f"adaptive_max_pool{_count}d": functools.partial(_adaptive_pool, "max", _count),
        f"adaptive_avg_pool{_count}d": functools.partial(_adaptive_pool, "mean", _count),
    }


@rule("interpolate")
def _interpolate(input: Tensor, size: Any = None, scale_factor: Any = None, **mode: Any) -> Tensor:
    """Every mode is linear and takes the axes one by one, so PyTorch can tell its matrices."""
    count = len(input.shape) - 2
    key, other, given = ("scale_factor", 1.0, scale_factor) if size is None else ("size", 1, size)
    matrices = []
    for axis, (extent, wanted) in enumerate(
        zip(input.shape[2:], listed(given, count), strict=True)
    ):
        others = [slice(None) if i == axis else None for i in range(count)]
        units = torch.eye(extent, dtype=torch.float64)[(slice(None), None, *others)]
        setting: dict[str, Any] = {key: [wanted if i == axis else other for i in range(count)]}
        matrices.append(
            torch.nn.functional.interpolate(units, **setting, **mode).flatten(1).numpy()
        )
    return windows.resize(input, [None, None, *matrices])
