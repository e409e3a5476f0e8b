"""The rules for ONNX's convolutions, pooling and resizing."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from brisknet._base._types import Array
from brisknet._io._import import windows
from brisknet._io._import.onnx_rules import RULES, Operator, rule
from brisknet._io._import.tensors import (
    Constant,
    Tensor,
    require_size,
)
from brisknet._io._import.windows import Window


def _window(op: Operator, x: Tensor, size: Sequence[int]) -> Window:
    ones = [1] * len(size)
    padding = np.reshape(op.get("pads", [0] * 2 * len(size)), (2, -1)).T
    window = Window(size, op.get("strides", ones), op.get("dilations", ones), padding)
    if (mode := op.get("auto_pad", "")).startswith("SAME"):
        padding = window.same_padding(x.shape[2:])[:, :: 1 if mode == "SAME_UPPER" else -1]
    return window._replace(padding=padding)


@rule("Conv")
def _convolution(op: Operator, x: Tensor, W: Tensor, bias: Tensor | None = None) -> Tensor:
    return windows.convolution(x, W, bias, _window(op, x, W.shape[2:]), op.get("group", 1))


@rule("ConvTranspose")
def _transposed_convolution(op: Operator, x: Tensor, W: Tensor, bias: Any = None) -> Tensor:
    size = W.shape[2:]
    window = _window(op, x, size)
    if op.get("auto_pad", "").startswith("SAME"):  # as for the convolution that maps back
        window = _window(op, Constant(np.empty((0, 0, *window.stride))), size)
    extra = op.get("output_padding", [0] * len(size))
    if wanted := op.get("output_shape"):
        full = (
            (np.array(x.shape[2:]) - 1) * window.stride + (np.array(size) - 1) * window.dilation + 1
        )
        excess = full + extra - wanted[-len(size) :]
        extra, excess = (extra - np.minimum(excess, 0)).tolist(), np.maximum(excess, 0)
        padding = np.stack([excess // 2, excess - excess // 2], axis=1)
        window = window._replace(
            padding=padding[:, :: 1 if op.get("auto_pad") == "SAME_UPPER" else -1]
        )
    return windows.transposed_convolution(x, W, bias, window, op.get("group", 1), extra)


def _pool(kind: str, op: Operator, x: Tensor) -> Tensor:
    window = _window(op, x, op.attributes["kernel_shape"])
    return windows.pool(x, kind, window, op.get("ceil_mode", 0), op.get("count_include_pad", 0))


RULES.update(
    MaxPool=functools.partial(_pool, "max"),
    AveragePool=functools.partial(_pool, "mean"),
    GlobalMaxPool=lambda op, x: windows.global_pool(x, "max"),
    GlobalAveragePool=lambda op, x: windows.global_pool(x, "mean"),
)

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "ceil": np.ceil,
    "floor": np.floor,
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
}


def _resizing_matrix(op: Operator, old: int, new: int, scale: float) -> Array:
    require_size([old, new])
    cells, is_old = np.arange(new), op.opset < 11
    centred = (cells + 0.5) / scale - 0.5
    by_mode = {
        "align_corners": cells * (old - 1) / max(new - 1, 1),
        "asymmetric": cells / scale,
        "half_pixel": centred,
        "pytorch_half_pixel": centred * (new > 1),
        "tf_half_pixel_for_nn": centred + 0.5,
    }
    mode = op.get("coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel")
    if mode not in by_mode:
        raise ValueError(f"coordinate_transformation_mode={mode!r} is not supported")
    places = by_mode[mode].clip(0, old - 1)
    if op.get("mode", "nearest") == "nearest":
        places = _ROUNDINGS[op.get("nearest_mode", "floor" if is_old else "round_prefer_floor")](
            places
        )
    else:
        op.require(mode="linear", antialias=0)
    return np.asarray(np.maximum(1 - abs(np.arange(old)[:, None] - places), 0))


@rule("Resize Upsample")
def _resize(op: Operator, x: Tensor, *given: Tensor | None) -> Tensor:
    op.require(keep_aspect_ratio_policy="stretch")
    scales, sizes, *_ = *given[op.opset >= 11 :], None, None
    chosen = op.get("axes", slice(None))
    extents, factors = np.array(x.shape), np.ones(len(x.shape))
    if wanted := op.get("sizes", None, sizes):
        extents[chosen] = wanted
        factors = extents / x.shape
    else:
        factors[chosen] = op.get("scales", None, scales)
        require_size(np.ceil(extents * factors).tolist())
        extents = np.floor(extents.astype(np.float32) * factors.astype(np.float32)).astype(int)
    require_size(extents.tolist())
    each_axis = zip(x.shape, extents, factors, strict=True)
    return windows.resize(x, [None if n[2] == 1 else _resizing_matrix(op, *n) for n in each_axis])
