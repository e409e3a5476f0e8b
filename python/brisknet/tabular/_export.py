"""A fitted estimator as one ONNX graph: its columns' encoding, its members and its outputs.

The columns are encoded in float64, as `Encoder` does it, and the members keep their own type.
"""

import functools
import itertools
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from brisknet._base._types import Array
from brisknet._engine import _access
from brisknet._io import _onnx
from brisknet._io._onnx import Graph, Value
from brisknet._io._onnx.graph import element_type
from brisknet.network import Network
from brisknet.tabular._encoding.category import Category, as_float32, category_of
from brisknet.tabular._encoding.column import Features
from brisknet.tabular._encoding.encoder import Encoder
from brisknet.tabular._encoding.measure import YEAR, Measure
from brisknet.tabular._encoding.quantity import FARTHEST, Quantity
from brisknet.tabular._encoding.statistics import KEY_BASE, Statistic
from brisknet.tabular._ensemble import Ensemble, linear_layers
from brisknet.tabular._reading.cells import spell
from brisknet.tabular._reading.table import Name
from brisknet.tabular._reading.times import DAY
from brisknet.tabular._target_scale import LARGEST_EXPONENT, TargetScale

_DOUBLE = element_type(np.float64)
_GAPS = ("", "nan", "NaN", "None", "<NA>", "null")  # as programs spell a gap when they cast to text


def _joined(values: Sequence[Value]) -> Value:
    width = sum(value.shape[0] for value in values)
    return values[0].apply("Concat", *values[1:], axis=1).with_shape((width,))


def _column(x: Value) -> Value:
    return x.apply("Unsqueeze", [1]).with_shape((1,))


def _clip(x: Value, low: float, high: float) -> Value:
    return x.apply("Max", low).apply("Min", high)


def _snap(x: Value) -> Value:
    return (x * 2.0**20).apply("Round") * 2.0**-20


def _interpolate(x: Value, knots: Any, values: Any) -> Value:
    """`np.interp` for x of (rows, 1), as a sum of ramps."""
    knots, values = np.array(knots, float), np.array(values, float)
    if len(knots) == 1:
        return x * 0.0 + float(values[0])
    ramps = _clip((x - knots[:-1]) / np.diff(knots).clip(min=1e-300), 0.0, 1.0)
    return ramps.apply("MatMul", np.diff(values)[:, None]) + float(values[0])


def _remainder(x: Value, divisor: float) -> Value:
    return x - (x / divisor).apply("Floor") * divisor


def _quantity(quantity: Quantity, x: Value, missing: Value, groups: list[list[Value]]) -> None:
    ranks, scaled, flags, _ = groups
    x = missing.apply("Where", float(quantity.centre), x)
    if quantity.has_gaps:
        flags.append(missing.apply("Cast", to=_DOUBLE))
    if (count := len(quantity.knots)) < 2:
        return
    rank = _snap(_interpolate(x, quantity.knots, np.linspace(-1, 1, count)))
    if count == 2:
        flags.append(missing.apply("Where", 0.0, rank))
        return
    z = _clip((x - float(quantity.centre)) / float(quantity.spread), -FARTHEST, FARTHEST)
    ranks.append(rank)
    scaled.append(_snap(z / (z * z / 9.0 + 1.0).apply("Sqrt")))


def _measure(column: Measure, x: Value, groups: list[list[Value]]) -> Value:
    """Add the features. Return 0 for each row, or NaN where `predict` would refuse an infinity."""
    missing = x.apply("Equal", x).apply("Not")  # older runtimes lack IsNaN for float64
    parts = [x]
    if column.kind == "date":
        days = (x / float(DAY)).apply("Floor")
        day_of_year = _remainder(days, YEAR).apply("Floor")
        parts += [_remainder(x, float(DAY)), _remainder(days + 3.0, 7.0), day_of_year]
    for quantity, part in zip(column.quantities, parts, strict=True):
        _quantity(quantity, part, missing, groups)
    alarm = missing.apply("Where", 0.0, x - x)
    groups[2] += [alarm] * len(column.marks)  # a bare number has none of them
    return alarm


def _find(x: Value, places: Sequence[int], **keys: Any) -> Value:
    """Return the place that belongs to each key, or -1."""
    return x.apply(
        "LabelEncoder", domain="ai.onnx.ml", values_int64s=places, default_int64=-1, **keys
    )


def _rows_of(places: Value, table: Array) -> Value:
    """Return table[places]. The place -1 takes the last row."""
    return places.look_up(table.astype(np.float64)).with_shape(table.shape[1:])


def _category(column: Category, x: Value, groups: list[list[Value]]) -> Value:
    """Add the features, and return the codes."""
    levels = column.levels + column.rare
    others = [(own.lower(), own.upper(), f"{own}.0", own.removesuffix(".0")) for own in levels]
    fractions = filter(None, map(as_float32, levels))
    spellings = dict.fromkeys(itertools.chain(levels, column.spellings, _GAPS, fractions, *others))
    known = {word: code for word in spellings if (code := column.code(spell(word))) >= 0}
    codes, features = _find(x, list(known.values()), keys_strings=list(known)), Features()
    column.encode_codes(np.append(np.arange(len(levels)), -1), features)
    for group, own in zip(groups, features.groups, strict=True):
        if own:
            group.append(_rows_of(codes, np.column_stack(own)))
    return codes


def _statistic(statistic: Statistic, codes: dict[Name, Value]) -> Value:
    assert statistic.keys is not None
    first, *second = (codes[name] for name in statistic.names)
    # An unknown second level gives a key that belongs to no code, and so is not found.
    keys = first * np.int64(KEY_BASE) + second[0] if second else first
    places = _find(keys, range(len(statistic.keys)), keys_int64s=statistic.keys.tolist())
    return _rows_of(places, np.pad(statistic.values, ((0, 1), (0, 0))))


def encode(encoder: Encoder) -> Value:
    """Start a graph with an input for each column in use, and return the members' matrix."""
    if texts := [repr(column.name) for column in encoder.used if column.kind == "text"]:
        raise ValueError(
            f"export_onnx: ONNX cannot express the kind 'text', which {', '.join(texts)} "
            f"{'have' if texts[1:] else 'has'}. Fit with 'category' or 'ignore' in column_kinds."
        )
    if not encoder.used:
        raise ValueError("export_onnx: this model uses no column, so it has no input to export.")
    if any(column.name == "" for column in encoder.used):
        raise ValueError("export_onnx: a column has no name, which ONNX needs. Name it, and refit.")
    graph = Graph(np.float64)
    inputs = {
        column.name: graph.input(str(column.name), (), str if category_of(column) else None)
        for column in encoder.columns
        if column.kind != "ignore"
    }
    groups: list[list[Value]] = [[], [], [], []]
    codes, alarms = {}, []
    for column in encoder.used:
        if isinstance(column, Measure):
            alarms.append(_measure(column, _column(inputs[column.name]), groups))
        elif isinstance(column, Category):
            codes[column.name] = _category(column, inputs[column.name], groups)
    groups[2] += [_statistic(statistic, codes) for statistic in encoder.statistics]
    X = functools.reduce(operator.add, alarms, _joined(list(itertools.chain(*groups))))
    return X.apply("Cast", to=element_type(np.float32))


def _logits(member: Network, X: Value) -> Value:
    linear = Network(linear_layers(member), member.input_shape, precision=member.precision)
    X.graph.dtype = own = np.dtype("float64" if member.precision == "float64" else "float32")
    state = _access.state(linear)
    (logits,) = _onnx.predict(state, [X.apply("Cast", to=element_type(own))])
    X.graph.dtype = np.dtype(np.float64)
    return logits.apply("Cast", to=_DOUBLE)


def _average(ensemble: Ensemble, values: list[Value]) -> Value:
    parts: list[Value] = list(map(operator.mul, values, ensemble.shares))
    return sum(parts[1:], parts[0])


def _part(x: Value, start: int, count: int) -> Value:
    return x.apply("Slice", [start], [start + count], [1]).with_shape((count,))


def _expected(scale: TargetScale, z: Value) -> Value:
    y = z + _interpolate(z, scale.bands, scale.corrections) if scale.bands else z
    y = y * float(scale.deviation) + float(scale.mean)
    if scale.shift is not None:
        y = y.apply("Min", float(LARGEST_EXPONENT)).apply("Exp") - float(scale.shift)
    # Max and Min may swallow a NaN, which the last term brings back.
    return (y.apply("Max", 0.0) if scale.is_never_negative else y) + (z - z)


def add_prediction(X: Value, ensemble: Ensemble, scales: list[TargetScale], is_2d: bool) -> None:
    each = [_logits(member, X) for member in ensemble.members]
    z = _average(ensemble, [own.apply("Exp") for own in each] if ensemble.is_exponential else each)
    y = _joined([_expected(scale, _part(z, at, 1)) for at, scale in enumerate(scales)])
    X.graph.output("prediction", y if is_2d else replace(y.apply("Squeeze", [1]), shape=()))


def add_classes(X: Value, ensemble: Ensemble, sharpness: float, classes: Array, end: str) -> None:
    """Add the outputs "label" and "probabilities", with `end` after their names."""
    each = [_part(_logits(own, X), 0, len(classes)) * float(sharpness) for own in ensemble.members]
    probabilities = _average(ensemble, [own.apply("Softmax", axis=1) for own in each])
    labels = classes.astype(str) if classes.dtype.kind in "mM" else np.array(classes.tolist())
    labels = labels.astype(str) if labels.dtype.kind == "O" else labels
    best = probabilities.apply("ArgMax", axis=1, keepdims=0).with_shape(())
    X.graph.output(f"label{end}", best.look_up(labels), labels.dtype)
    X.graph.output(f"probabilities{end}", probabilities)
