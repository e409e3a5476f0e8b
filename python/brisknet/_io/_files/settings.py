"""Layers, losses, optimizers and schedules as JSON: {"type": name, argument: value, ...}.

Every argument is written, so that a changed default changes no saved model. An argument that a
later release adds must default to the earlier behaviour, since older files lack it.
"""

from dataclasses import fields
from typing import Any

from brisknet import layers, losses, optimizers, schedules
from brisknet._base import _checks
from brisknet._base._checks import Settings
from brisknet._engine._state import Unsaved
from brisknet._io._files.container import UnknownNameError
from brisknet.layers._base import Layer, check_name
from brisknet.layers._graph import Call, Composite, Graph, Port, check_shape

# All that a file can make the loader construct. Add names freely; never change or drop one.
TYPES: dict[str, type[Settings]] = {
    **{
        name: kind
        for name, kind in Layer._by_operation.items()
        if kind.__module__.startswith("brisknet.")
    },
    "leaky_relu": layers.LeakyReLU,
    "binary_cross_entropy": losses.BinaryCrossEntropy,
    "cross_entropy": losses.CrossEntropy,
    "huber": losses.Huber,
    "tweedie": losses.Tweedie,
    "quantile": losses.Quantile,
    "adam": optimizers.Adam,
    "adamw": optimizers.AdamW,
    "lbfgs": optimizers.LBFGS,
    "rmsprop": optimizers.RMSprop,
    "sgd": optimizers.SGD,
    "cosine_schedule": schedules.Cosine,
    "exponential_schedule": schedules.Exponential,
    "inverse_time_schedule": schedules.InverseTime,
    "one_cycle_schedule": schedules.OneCycle,
    "step_schedule": schedules.Step,
    "unsaved": Unsaved,
}
_NAMES = {kind: name for name, kind in TYPES.items()}


def _arguments(kind: type[Settings]) -> list[str]:
    return [field.name for field in fields(kind) if field.compare]  # not the starting weights


def encode(value: Any) -> Any:
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, Graph):
        return {
            "type": "graph",
            "inputs": [port._asdict() for port in value.inputs],
            "layers": encode(value.layers),
            "calls": value.calls,
            "outputs": value.outputs,
            "is_keyed": value.is_keyed,
        }
    if isinstance(value, tuple):
        return list(map(encode, value))
    kind = type(value)
    if kind in _NAMES:
        arguments = {name: encode(getattr(value, name)) for name in _arguments(kind)}
        return {"type": _NAMES[kind], **arguments}
    if isinstance(value, (layers.Layer, layers.LeakyReLU, optimizers.Optimizer)):
        raise TypeError(
            f"save: a model file holds no code, so it cannot hold your class {kind.__name__}. Use "
            "brisknet's own layers and optimizers, or pickle the network."
        )
    if not (callable(value) or isinstance(value, losses.Loss)):
        raise TypeError(f"save: a model file cannot hold the setting {value!r}.")
    return encode(Unsaved(str(getattr(value, "__name__", kind.__name__))))


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(decode, value))
    if not isinstance(value, dict):
        return value
    arguments = dict(value)
    name = arguments.pop("type")
    if name == "graph":
        return _decode_graph(value)
    if name not in TYPES:
        raise UnknownNameError(f"the type {name!r:.80}")
    if unknown := arguments.keys() - _arguments(TYPES[name]):
        raise UnknownNameError(f"the argument {min(unknown)!r:.80} of {name!r}")
    return TYPES[name](**{key: decode(item) for key, item in arguments.items()})


def _decode_graph(described: dict[str, Any]) -> Graph:
    """Check that each call names a layer and values that have been made, and no layer is idle."""
    ports = tuple(
        Port(
            port["name"],
            check_shape("an input's shape", port["shape"]),
            _checks.flag("implied_channel", port["implied_channel"]),
        )
        for port in described["inputs"]
    )
    if any(port.implied_channel and (len(port.shape) < 2 or port.shape[-1] > 1) for port in ports):
        raise ValueError("only a last axis of 1 can be implied.")
    held = decode(described["layers"])
    for index, layer in enumerate(held):
        if not isinstance(layer, Layer):
            raise TypeError(f"layer {index} is {layer!r}, not a layer.")
    calls, count = [], len(ports)
    for index, values in described["calls"]:
        layer = held[_checks.integer("a call's layer", index, 0, len(held) - 1)]
        calls.append(
            Call(index, tuple(_checks.integer("a value", v, 0, count - 1) for v in values))
        )
        count += len(layer.graph.outputs) if isinstance(layer, Composite) else 1
    outputs = tuple(
        (name, _checks.integer("an output", value, 0, count - 1))
        for name, value in described["outputs"]
    )
    if not calls or len({call.layer for call in calls}) < len(held):
        raise ValueError("a graph needs layers, and must call each.")
    for names in ([port.name for port in ports], [name for name, _ in outputs]):
        if (
            not names
            or len(set(names)) < len(names)
            or not all(check_name("a name", n) for n in names)
        ):
            raise ValueError("a graph needs inputs and outputs, each with a name of its own.")
    is_keyed = _checks.flag("is_keyed", described["is_keyed"]) or len(outputs) > 1
    return Graph(ports, held, tuple(calls), outputs, is_keyed)
