"""The ONNX operators of convolutions, pools and upsampling."""

from typing import Any

import numpy as np

from brisknet import layers
from brisknet._base._types import Array
from brisknet._io._onnx.graph import Value
from brisknet._io._onnx.layers import _plus, _signature, convert
from brisknet.layers._images import Convolution, GlobalPooling, Pooling


def _window(layer: layers.Layer, x: Value) -> dict[str, Any]:
    settings = _signature(layer, x).attributes
    size, padding = settings.get("size") or settings["kernel_size"], settings["padding"]
    return {
        "kernel_shape": size,
        "strides": settings["stride"],
        "pads": padding[::2] + padding[1::2],
    } | ({"dilations": settings["dilation"]} if "dilation" in settings else {})


def _patches(x: Value, window: dict[str, Any]) -> Value:
    """Return (rows, windows down, window height, windows across, window width, channels).

    They stand in for Conv and AveragePool, which ONNX Runtime lacks in float64. A signal is an
    image of height 1.
    """
    size, stride, dilation = (
        [1, *window.get(name, [1, 1])][-2:] for name in ("kernel_shape", "strides", "dilations")
    )
    pads = window["pads"]
    top, left, bottom, right = pads if len(pads) == 4 else (0, pads[0], 0, pads[1])
    height, width, channels = (1, *x.shape)[-3:]
    x = x.reshape((height, width, channels)).apply("Pad", [0, top, left, 0, 0, bottom, right, 0])
    for axis, extent in [(1, left + width + right), (0, top + height + bottom)]:
        cells = np.arange(size[axis]) * dilation[axis]
        starts = np.arange(0, extent - cells[-1], stride[axis])
        x = x.apply("Gather", starts[:, None] + cells, axis=1 + axis)
    return x


def _convolve_patches(patches: Value, W: Array, groups: int, shape: tuple[int, ...]) -> Value:
    """Multiply each group's channels by its filters, for an output of this shape."""
    channels, filters = W.shape[-2], W.shape[-1] // groups
    kernels = W.reshape(-1, groups, filters).transpose(1, 0, 2)
    rows = patches.apply("Transpose", perm=[0, 1, 3, 2, 4, 5])
    # The rows join the pixels, since older ONNX Runtimes cannot broadcast over a batch of no rows.
    rows = rows.apply("Reshape", [-1, kernels.shape[1] // channels, groups, channels])
    rows = rows.apply("Transpose", perm=[2, 0, 1, 3]).apply(
        "Reshape", [groups, -1, kernels.shape[1]]
    )
    products = rows.apply("MatMul", kernels).apply("Transpose", perm=[1, 0, 2])
    return products.apply("Reshape", [-1, *shape]).with_shape(shape)


@convert.register
def _convolution(layer: Convolution, x: Value, W: Array, *bias: Array) -> Value:
    window = _window(layer, x)
    if x.is_float64:
        shape = _signature(layer, x).output
        return _plus(_convolve_patches(_patches(x, window), W, layer.groups, shape), bias)
    kernels = np.moveaxis(W, (-1, -2), (0, 1))
    return x.channels_first().apply("Conv", kernels, *bias, group=layer.groups, **window)


@convert.register
def _transposed_convolution(
    layer: layers.Conv2DTranspose, x: Value, W: Array, *bias: Array
) -> Value:
    window, (shape, _, settings) = _window(layer, x), _signature(layer, x)
    if not x.is_float64:
        kernels, extra = W.transpose(3, 2, 0, 1), settings["output_padding"]
        return x.channels_first().apply(
            "ConvTranspose", kernels, *bias, output_padding=extra, **window
        )
    # A plain convolution with the window turned round, of the input with zeros between its pixels.
    patches = x.channels_last().apply("Pad", [0, 0, 0, 0, 0, 1, 1, 0])  # the zeros to pick
    for axis in (1, 0):
        places = np.arange(shape[axis])[:, None] + window["pads"][axis] - np.arange(W.shape[axis])
        sources, between = np.divmod(places, window["strides"][axis])
        is_pixel = (between == 0) & (sources >= 0) & (sources < x.shape[axis])
        patches = patches.apply("Gather", np.where(is_pixel, sources, x.shape[axis]), axis=1 + axis)
    return _plus(_convolve_patches(patches, W.swapaxes(2, 3), 1, shape), bias)


@convert.register
def _up_sampling(layer: layers.UpSampling2D, x: Value) -> Value:
    first = 2 if x.is_channels_first else 1
    for axis, size in enumerate(_signature(layer, x).attributes["size"]):
        x = x.apply("Gather", np.arange(x.shape[axis]).repeat(size), axis=first + axis)
    return x


@convert.register
def _pooling(layer: Pooling, x: Value) -> Value:
    if layer.takes_maximum:
        return x.channels_first().apply("MaxPool", **_window(layer, x))
    if x.is_float64:
        means = _patches(x, _window(layer, x)).apply("ReduceMean", axes=[2, 4], keepdims=0)
        return means.reshape(_signature(layer, x).output)
    return x.channels_first().apply("AveragePool", count_include_pad=1, **_window(layer, x))


@convert.register
def _global_pooling(layer: GlobalPooling, x: Value) -> Value:
    operator = "ReduceMax" if layer.takes_maximum else "ReduceMean"
    axes = list(range(2, 2 + layer.spatial_axes))
    return x.channels_first().apply(operator, axes=axes, keepdims=0)
