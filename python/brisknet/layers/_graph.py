"""A graph of layers as plain data, and how a list of layers or traced values become one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeVar

from brisknet._base import _checks
from brisknet._base._types import Shape
from brisknet.layers._base import Application, Layer, Value, check_name

__all__ = ["Input"]

T = TypeVar("T")


class Port(NamedTuple):
    """An input of a graph.

    Attributes:
        implied_channel: Whether the user left out the last axis of `shape`, as for a grey image.
    """

    name: str
    shape: Shape
    implied_channel: bool = False

    @property
    def given_shape(self) -> Shape:
        return self.shape[:-1] if self.implied_channel else self.shape


class Call(NamedTuple):
    """One use of a layer. Values are numbered: the inputs, then the results of each call."""

    layer: int
    inputs: tuple[int, ...]


class Graph(NamedTuple):
    """Layers in the order of their first calls. All calls of one layer share its weights.

    Attributes:
        outputs: The name and the value of each.
        is_keyed: Whether the outputs come as a dict.
    """

    inputs: tuple[Port, ...]
    layers: tuple[Layer, ...]
    calls: tuple[Call, ...]
    outputs: tuple[tuple[str, int], ...]
    is_keyed: bool = False

    @classmethod
    def stack(cls, port: Port, layers: Sequence[Layer]) -> Self:
        return cls((port,), tuple(layers), chain(0, len(layers)), (("output", len(layers)),))

    @property
    def is_stack(self) -> bool:
        count = len(self.layers)
        is_chain = len(self.inputs) == 1 and self.calls == chain(0, count)
        return is_chain and [value for _, value in self.outputs] == [count]

    def walk(self, inputs: Sequence[T], apply: Callable[[int, list[T]], Sequence[T]]) -> list[T]:
        """Carry anything from the inputs to the outputs, by `apply(layer's index, its inputs)`."""
        values = list(inputs)
        for layer, sources in self.calls:
            values += apply(layer, [values[source] for source in sources])
        return [values[value] for _, value in self.outputs]


def chain(first: int, count: int) -> tuple[Call, ...]:
    """Return calls of the layers from `first` on, each on the one before, from a single input."""
    return tuple(Call(first + i, (first + i if i else 0,)) for i in range(count))


class Composite(Layer):
    """A layer that is made of others."""

    @property
    def graph(self) -> Graph:
        raise NotImplementedError

    def _with_layers(self, layers: Sequence[Layer]) -> Self:
        """Return the same, with these in place of `graph.layers`."""
        raise NotImplementedError

    def _require_inputs(self, label: str, count: int) -> None:
        if count != len(self.graph.inputs):
            names = ", ".join(repr(port.name) for port in self.graph.inputs)
            raise ValueError(f"{label} got {count} value(s), but has the inputs {names}.")

    def _output_shapes(self, label: str, shapes: Sequence[Shape]) -> list[Shape]:
        graph = self.graph
        self._require_inputs(label, len(shapes))

        def apply(index: int, inputs: list[Shape]) -> list[Shape]:
            layer = graph.layers[index]
            return layer._output_shapes(f"{layer._label(index)} in {label}", inputs)

        return graph.walk(shapes, apply)


def primitives(layers: Sequence[Layer]) -> Iterator[Layer]:
    """Yield the layers that the engine runs, in the order of `Network.get_weights`."""
    for layer in layers:
        yield from primitives(layer.graph.layers) if isinstance(layer, Composite) else [layer]


def with_primitives(layers: Sequence[Layer], replacements: Iterator[Layer]) -> tuple[Layer, ...]:
    """Return the layers with the next of `replacements` in the place of each of `primitives`."""
    return tuple(
        layer._with_layers(with_primitives(layer.graph.layers, replacements))
        if isinstance(layer, Composite)
        else next(replacements)
        for layer in layers
    )


def check_layers(what: str, layers: Any) -> tuple[Layer, ...]:
    """Read a list in which each layer follows the one before. A network stands for a layer."""
    if not isinstance(layers, (list, tuple)):
        raise TypeError(f"{what} must be a list of layers, not {layers!r}.")
    if not layers:
        raise ValueError(f"{what} is empty. Pass at least one, such as Dense(1).")
    checked = []
    for index, item in enumerate(layers):
        if isinstance(item, type) or not hasattr(item, "_as_layer"):
            remedy = 'Pass instances such as Dense(8), Flatten() or Activation("relu").'
            if isinstance(item, Value):
                remedy = "Values go to Network.from_graph(inputs, outputs)."
            raise TypeError(f"{what}: layer {index} is {item!r}, not a layer. {remedy}")
        checked.append(layer := item._as_layer())
        if isinstance(layer, Composite) and len(layer.graph.inputs + layer.graph.outputs) > 2:
            raise ValueError(
                f"{what}: {layer._label(index)} has several inputs or outputs, so it cannot stand "
                "in a list. Call it on values, and use Network.from_graph."
            )
    return tuple(checked)


def check_shape(what: str, shape: Any) -> Shape:
    extents = shape if isinstance(shape, (tuple, list)) else [shape]
    if not 1 <= len(extents) <= 3:
        raise ValueError(
            f"{what} is one example's, without the rows: (features,), (length, channels) or "
            f"(height, width, channels), not {shape}."
        )
    is_free = extents is shape and extents[0] is None and len(extents) < 3
    if any(extent is None for extent in extents[is_free:]):
        raise ValueError(
            f"{what} is {shape}, but only the length of a sequence may be None: (None, channels), "
            "or (None,) for tokens. The shape leaves out the rows."
        )
    fixed = [_checks.integer(f"{what}: each axis", extent) for extent in extents[is_free:]]
    return (None, *fixed) if is_free else tuple(fixed)


class Input(Value):
    """Where data enters a graph. Call layers on it, and pass it to `Network.from_graph`.

    Args:
        shape: One example's shape: features, (length, channels) or (height, width, channels).
            A length of None lets each row have its own.
        name: Its key in the dict that `fit` and `predict` take where there are several inputs.
    """

    def __init__(self, shape: int | Sequence[int | None], name: str | None = None) -> None:
        super().__init__(check_shape("Input: shape", shape), None)
        self.name = check_name("Input: name", name)

    def __repr__(self) -> str:
        return f"Input({self.shape}{'' if self.name is None else f', name={self.name!r}'})"


def _name_values(role: str, given: Any, kind: type[Value]) -> dict[str, Value]:
    """Read one value, a list or a dict of them, and name those that have no name."""
    what = f"from_graph: {role}s"
    listed = given if isinstance(given, (list, tuple)) else [given]
    pairs = list(given.items()) if isinstance(given, Mapping) else [(None, v) for v in listed]
    if not pairs:
        raise ValueError(f"{what} is empty. Pass at least one.")
    named: dict[str, Value] = {}
    for index, (key, value) in enumerate(pairs):
        if not isinstance(value, kind):
            wanted = "made by Input(shape)" if kind is Input else "the results of calling layers"
            raise TypeError(f"{what} must be {wanted}, not {value!r}.")
        own = getattr(value._source.owner if value._source else value, "name", None)
        name = check_name(f"{what}: a key", key) or own
        name = name or (role if len(pairs) == 1 else f"{role}_{index}")
        if name in named:
            raise ValueError(f"{what} has the name {name!r} twice. Give each a name of its own.")
        named[name] = value
    return named


def _applications(inputs: dict[str, Value], outputs: dict[str, Value]) -> list[Application]:
    """Return the calls that lead from the inputs to the outputs, in the order of their making."""
    unused = {id(value): name for name, value in inputs.items()}
    if len(unused) < len(inputs):
        raise ValueError("from_graph: an Input is listed twice. List each once.")
    known, found = set(unused), dict[int, Application]()
    pending: list[tuple[Value, Any]] = [(value, name) for name, value in outputs.items()]
    while pending:
        value, reader = pending.pop()
        if value._source is None and id(value) not in known:
            place = (
                f"the output {reader!r}" if isinstance(reader, str) else reader._as_layer()._label()
            )
            raise ValueError(
                f"from_graph: {place} reads {value!r}, which is not among the inputs, so it "
                "belongs to another graph. List it among the inputs, or use one that is there."
            )
        unused.pop(id(value), None)
        if value._source is not None and value._source.time not in found:
            found[value._source.time] = value._source
            pending += [(source, value._source.owner) for source in value._source.inputs]
    if unused:
        raise ValueError(
            f"from_graph: no output depends on the input {next(iter(unused.values()))!r}. Use it, "
            "as with concatenate, or leave it out."
        )
    return [found[time] for time in sorted(found)]


def trace(given_inputs: Any, given_outputs: Any) -> Graph:
    """Return the graph that leads from some `Input`s to some values."""
    inputs = _name_values("input", given_inputs, Input)
    outputs = _name_values("output", given_outputs, Value)
    input_numbers = {id(value): number for number, value in enumerate(inputs.values())}
    first_results: dict[int, int] = {}  # by each call's time

    def number(value: Value) -> int:
        source = value._source
        return first_results[source.time] + value._index if source else input_numbers[id(value)]

    layers: list[Layer] = []
    indices: dict[int, int] = {}  # by identity, since layers that are equal need not be shared
    calls, count = [], len(inputs)
    for owner, sources, output_count, time in _applications(inputs, outputs):
        if indices.setdefault(id(owner), len(layers)) == len(layers):
            layers.append(owner._as_layer())
        calls.append(Call(indices[id(owner)], tuple(map(number, sources))))
        first_results[time], count = count, count + output_count
    if not layers:
        raise ValueError("from_graph: the graph has no layer. Call at least one on the inputs.")
    return Graph(
        tuple(Port(name, value.shape) for name, value in inputs.items()),
        tuple(layers),
        tuple(calls),
        tuple((name, number(value)) for name, value in outputs.items()),
        isinstance(given_outputs, Mapping) or len(outputs) > 1,
    )
