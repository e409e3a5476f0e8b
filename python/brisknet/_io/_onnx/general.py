"""`Take`, `MatMul`, `Mask`, `Function` and `Clip` as ONNX operators."""

import functools
import math

import numpy as np
from numpy.polynomial import Chebyshev

from brisknet import layers
from brisknet._io._onnx.activations import chebyshev_sum
from brisknet._io._onnx.graph import Value
from brisknet._io._onnx.layers import convert

# Beyond this reach, the normal distribution is within 1e-17 of 0 or 1. Within it, this degree
# follows it to 1e-14.
_NORMAL_REACH, _NORMAL_DEGREE = 8.5, 90


@convert.register
def _take(layer: layers.Take, x: Value) -> Value:
    places = functools.reduce(np.add.outer, (np.array(part, np.int64) for part in layer.offsets))
    return x.flatten().apply("Gather", places.reshape(layer.shape), axis=1)


@convert.register
def _mat_mul(layer: layers.MatMul, a: Value, b: Value) -> Value:
    return a.channels_last().apply("MatMul", b.channels_last())


@convert.register
def _mask(layer: layers.Mask, a: Value, b: Value) -> Value:
    axes = max(len(a.shape), len(b.shape))
    return b.with_axes(axes).apply("Greater", 0.0).apply("Where", a.with_axes(axes), 0.0)


@convert.register
def _clip(layer: layers.Clip, x: Value) -> Value:
    return x.apply("Max", layer.low).apply("Min", layer.high)


def _normal_distribution(x: Value) -> Value:
    if not x.is_float64:
        return ((x / math.sqrt(2)).apply("Erf") + 1.0) * 0.5
    # ONNX Runtime has no float64 Erf.
    function = np.vectorize(lambda a: math.erfc(-a * _NORMAL_REACH / math.sqrt(2)) / 2)
    t = (x / _NORMAL_REACH).apply("Max", -1.0).apply("Min", 1.0)
    return chebyshev_sum(Chebyshev.interpolate(function, _NORMAL_DEGREE), t)


@convert.register
def _function(layer: layers.Function, x: Value) -> Value:
    if layer.function == "log_softmax":
        return x.channels_last().apply("LogSoftmax", axis=-1)
    if layer.function == "normal_cdf":
        return _normal_distribution(x)
    if layer.function == "step":
        return x.apply("Greater", 0.0).apply("Where", 1.0, 0.0)
    return x.apply(layer.function.title())
