"""What each layer computes in prediction, as ONNX operators."""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from brisknet import layers
from brisknet._base._types import Array
from brisknet._io._onnx import activations
from brisknet._io._onnx.graph import INT64, Value
from brisknet.layers._base import Signature
from brisknet.layers._normalization import TargetScale
from brisknet.layers._tables import NumberEmbedding


@functools.singledispatch
def convert(layer: layers.Layer, *inputs_and_weights: Any) -> Value:
    """Return a layer's Z from its inputs and its arrays, which come as `get_weights` lists them."""
    raise TypeError(f"export_onnx: there is no ONNX form of the layer {type(layer).__name__}.")


def _signature(layer: layers.Layer, x: Value) -> Signature:
    return layer._signature("export_onnx", [x.shape])


def _plus(x: Value, bias: tuple[Array, ...]) -> Value:
    return x + bias[0] if bias else x


@convert.register
def _unchanged(
    layer: layers.Activation
    | layers.Dropout
    | layers.ChannelDropout
    | layers.Mixup
    | layers.RandomAffine
    | layers.RandomErase
    | layers.RandomFlip
    | layers.RandomShift,
    x: Value,
) -> Value:
    return x


@convert.register
def _dense(layer: layers.Dense, x: Value, W: Array, *bias: Array) -> Value:
    if len(x.shape) == 1 and bias:
        return x.apply("Gemm", W, *bias)
    return _plus(x.channels_last().apply("MatMul", W), bias)


@convert.register
def _prelu(layer: layers.PReLU, x: Value, slope: Array) -> Value:
    slope = slope.reshape(-1, *[1] * (len(x.shape) - 1)) if x.is_channels_first else slope
    if x.is_float64:  # for which not every ONNX Runtime has PRelu
        return activations.apply("relu", x) + x.apply("Min", 0.0) * slope
    return x.apply("PRelu", slope)


@convert.register
def _reshape(layer: layers.Flatten | layers.Reshape, x: Value) -> Value:
    return x.reshape(_signature(layer, x).output)


@convert.register
def _arithmetic(layer: layers.Add | layers.Subtract | layers.Multiply, a: Value, b: Value) -> Value:
    if (a.shape, a.is_channels_first) != (b.shape, b.is_channels_first):
        axes = max(len(a.shape), len(b.shape))
        a, b = a.with_axes(axes), b.with_axes(axes)
    return a.apply(layer.operation[:3].title(), b)  # Add, Sub or Mul


@convert.register
def _concatenate(layer: layers.Concatenate, *values: Value) -> Value:
    first, *others = (x.channels_last() for x in values)
    return first.apply("Concat", *others, axis=-1)


@convert.register
def _channel_slice(layer: layers.ChannelSlice, x: Value) -> Value:
    return x.channels_last().apply("Slice", [layer.start], [layer.stop], [-1])


@convert.register
def _target_scale(layer: TargetScale, x: Value, mean: Array, deviation: Array) -> Value:
    shape = [extent or 1 for extent in x.shape]  # the steps of a free length share a scale
    return x.channels_last() * deviation.reshape(shape) + mean.reshape(shape)


@convert.register
def _rescale(layer: layers.Rescale, x: Value) -> Value:
    return x * layer.scale + layer.offset


@convert.register
def _standardize(layer: layers.Standardize, x: Value, mean: Array, deviation: Array) -> Value:
    rounded: Array = mean.astype(x.graph.dtype)
    return (x.channels_last() - rounded - (mean - rounded)) / deviation


@convert.register
def _batch_norm(layer: layers.BatchNorm, x: Value, *weights: Array) -> Value:
    if x.is_float64:  # an attribute would round epsilon to float32
        gain, bias, mean, variance = weights
        return (x.channels_last() - mean) * (gain / np.sqrt(variance + layer.epsilon)) + bias
    return x.channels_first().apply("BatchNormalization", *weights, epsilon=layer.epsilon)


@convert.register
def _layer_norm(layer: layers.LayerNorm, x: Value, gain: Array, bias: Array) -> Value:
    # The operator LayerNormalization has no float64 `stash_type`, and older ONNX Runtimes take
    # its variance as mean(x * x) - mean(x) ** 2, which cancels where x is far from zero.
    x = x.channels_last()
    centred = x - x.apply("ReduceMean", axes=[-1])
    variance = (centred * centred).apply("ReduceMean", axes=[-1])
    return centred / (variance + layer.epsilon).apply("Sqrt") * gain + bias


def _columns(x: Value, start: int, count: int) -> Value:
    return x.apply("Slice", [start], [start + count], [1]).with_shape((count,))


@convert.register
def _category_embedding(layer: layers.CategoryEmbedding, x: Value, W: Array) -> Value:
    counts = np.array(layer.counts)
    kept = x.shape[0] - len(counts)
    codes = _columns(x, kept, len(counts))
    nearest = codes.apply("Floor").apply("Max", 0.0).apply("Min", counts - 1.0)
    rows = nearest.apply("Cast", to=INT64) + (np.cumsum(counts) - counts)
    # What is not a level's code picks a further row, of zeros.
    rows = codes.apply("Equal", nearest).apply("Where", rows, np.int64(len(W)))
    vectors = replace(x, name=x.graph.node("Gather", np.pad(W, ((0, 1), (0, 0))), rows))
    return _columns(x, 0, kept).apply(
        "Concat", vectors.reshape((len(counts) * layer.size,)), axis=1
    )


def _embedded(layer: NumberEmbedding, x: Value) -> Value:
    return _columns(x, layer.start, layer.columns).reshape((1, layer.columns))


def _append_functions(x: Value, basis: Value, W: Array) -> Value:
    # One product for each column. Einsum would say it in a line, but crashes older ONNX Runtimes
    # on a batch of no rows.
    products = basis.apply("Transpose", perm=[2, 0, 1]).apply("MatMul", W.transpose(2, 0, 1))
    functions = products.apply("Transpose", perm=[1, 2, 0])
    return x.apply("Concat", functions.reshape((W[0].size,)), axis=1)


@convert.register
def _piecewise_embedding(layer: layers.PiecewiseEmbedding, x: Value, W: Array) -> Value:
    offsets = layer.terms - 2.0 * np.arange(layer.terms)[:, None] - 1
    lines = _embedded(layer, x) * float(layer.terms) + offsets
    return _append_functions(x, lines.apply("Clip", -1.0, 1.0), W)


@convert.register
def _periodic_embedding(
    layer: layers.PeriodicEmbedding, x: Value, W: Array, phase: Array, frequency: Array
) -> Value:
    # ONNX Runtime has a float64 kernel for Sin, but not in every release for Cos.
    turns = _embedded(layer, x) * frequency + phase + 0.25
    return _append_functions(x, (turns * math.tau).apply("Sin"), W)


@convert.register
def _scale(layer: layers.Scale, x: Value, W: Array) -> Value:
    return x.channels_last() * W


@convert.register
def _blend(layer: layers.Blend, x: Value, share: Array) -> Value:
    x = x.channels_last()
    return x + (activations.apply(layer.function, x) - x) * share
