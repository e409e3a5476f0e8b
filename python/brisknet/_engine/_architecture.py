"""A graph as the engine runs it: composite layers opened up, with every shape and array."""

import difflib
import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from brisknet._base import _checks
from brisknet._base._types import Shape
from brisknet.layers._base import Layer
from brisknet.layers._graph import Composite, Graph
from brisknet.layers._normalization import TargetScale
from brisknet.layers._weighted import TrainableLayer


class Tensor(NamedTuple):
    """One array of `Network.get_weights`."""

    layer: int  # among `Architecture.layers`
    name: str
    shape: Shape
    is_parameter: bool  # as opposed to a statistic, which has no gradient
    trainable: bool
    is_float64: bool  # in every precision
    is_int8: bool  # in a file


class Operation(NamedTuple):
    """One call of a layer that is not composite. It makes one value."""

    layer: int
    inputs: tuple[int, ...]
    attributes: dict[str, Any]  # with windows and padding as lists of numbers


class Output(NamedTuple):
    """One output of a network.

    Attributes:
        value: What `predict` returns.
        raw: What the loss reads. It differs from `value` by the target scale, if there is one.
        scale: The layer of that scale.
    """

    name: str
    shape: Shape
    value: int
    raw: int
    scale: int | None


@dataclass
class Member:
    """A layer as the user wrote it, at any depth.

    Attributes:
        parts: The layers that it is made of, if it is composite.
        span: Its layers among `Architecture.layers`.
        calls: The inputs and the results of each call.
    """

    layer: Layer
    label: str
    parts: list["Member"]
    span: range
    calls: list[tuple[list[int], list[int]]] = field(default_factory=list)


class Architecture:
    """Checks that the layers of a graph fit together.

    Values are numbered as the engine numbers them: the inputs, then each operation's result.

    Attributes:
        members: One for each of `graph.layers`.
        layers, labels: The layers that are not composite, and how messages name them.
        operations: Their calls.
        shapes: Each value's.
        tensors: The arrays of `Network.get_weights`, in order.
        results: The first result of each of `graph.calls`.
    """

    def __init__(self, graph: Graph, scaled_outputs: Collection[str] = ()) -> None:
        self.graph = graph
        self.layers: list[Layer] = []
        self.labels: list[str] = []
        self.operations: list[Operation] = []
        self.shapes = [port.shape for port in graph.inputs]
        self.results: list[int] = []
        self._arrays: dict[int, list[tuple[str, Shape, bool, bool]]] = {}
        self._named: dict[str, list[Member]] = defaultdict(list)

        self.members = [self._add(layer, layer._label(i)) for i, layer in enumerate(graph.layers)]
        self._refuse_repeated_names()
        values = graph.walk(range(len(self.shapes)), self._call_top_level)
        self.outputs = [
            self._output(name, value, name in scaled_outputs)
            for (name, _), value in zip(graph.outputs, values, strict=True)
        ]

        self.tensors: list[Tensor] = []
        self._first_tensors = [0]
        for index, layer in enumerate(self.layers):
            learns = isinstance(layer, TrainableLayer) and layer.trainable
            for name, shape, is_statistic, is_float64 in self._arrays[index]:
                kind = (
                    not is_statistic,
                    learns and not is_statistic,
                    is_float64,
                    name in layer.int8_arrays,
                )
                self.tensors.append(Tensor(index, name, shape, *kind))
            self._first_tensors.append(len(self.tensors))

    def _add(self, layer: Layer, label: str) -> Member:
        first, parts = len(self.layers), []
        if isinstance(layer, Composite):
            inner = enumerate(layer.graph.layers)
            parts = [self._add(part, f"{part._label(i)} in {label}") for i, part in inner]
        else:
            self.layers.append(layer)
            self.labels.append(label)
        member = Member(layer, label, parts, range(first, len(self.layers)))
        if layer.name is not None:
            self._named[layer.name].append(member)
        return member

    def _refuse_repeated_names(self) -> None:
        seen: dict[str, int] = {}
        for index, layer in enumerate(self.graph.layers):
            if layer.name is not None and seen.setdefault(layer.name, index) != index:
                raise ValueError(
                    f"Network: the layers {seen[layer.name]} and {index} are both named "
                    f"{layer.name!r}. Give each a name of its own."
                )

    def _call_top_level(self, index: int, inputs: list[int]) -> list[int]:
        results = self._call(self.members[index], inputs)
        self.results.append(results[0])
        return results

    def _call(self, member: Member, inputs: list[int]) -> list[int]:
        layer, what = member.layer, f"Network: {member.label}"
        if isinstance(layer, Composite):
            layer._require_inputs(what, len(inputs))
            results = layer.graph.walk(
                inputs, lambda i, values: self._call(member.parts[i], values)
            )
        else:
            index = member.span.start
            shape, arrays, attributes = layer._signature(what, [self.shapes[i] for i in inputs])
            if self._arrays.setdefault(index, arrays) != arrays:
                first = self.shapes[member.calls[0][0][0]]
                raise ValueError(
                    f"{what} is called on the shapes {first} and {self.shapes[inputs[0]]}, which "
                    "cannot share weights. Use a layer of its own for each."
                )
            results = [len(self.shapes)]
            self.operations.append(Operation(index, tuple(inputs), attributes))
            self.shapes.append(shape)
        member.calls.append((inputs, results))
        return results

    def _output(self, name: str, raw: int, is_scaled: bool) -> Output:
        if not is_scaled:
            return Output(name, self.shapes[raw], raw, raw, None)
        label = f"the target scale of {name!r}" if self.graph.is_keyed else "the target scale"
        scale = self._add(TargetScale(), label)
        (value,) = self._call(scale, [raw])
        return Output(name, self.shapes[raw], value, raw, scale.span.start)

    def producer(self, value: int) -> Operation | None:
        """Return the operation that makes a value, or None for an input."""
        index = value - len(self.graph.inputs)
        return None if index < 0 else self.operations[index]

    def activation_of(self, value: int) -> str:
        producer = self.producer(value)
        return "linear" if producer is None else self.layers[producer.layer].activation_name

    def positions(self, layers: int | range) -> range:
        """Return where the arrays of one layer, or of consecutive ones, stand in `tensors`."""
        span = range(layers, layers + 1) if isinstance(layers, int) else layers
        return range(self._first_tensors[span.start], self._first_tensors[span.stop])

    def member(self, operation: str, key: Any) -> Member:
        """Find a layer by a user's index, which may count from the end, or by its name."""
        if not isinstance(key, str):
            count = len(self.members)
            what = f"{operation}: the layer's index"
            return self.members[_checks.integer(what, key, -count, count - 1)]
        found = self._named.get(key, [])
        found = [m for m in self.members if m.layer.name == key] or found
        if len(found) > 1:
            raise ValueError(
                f"{operation}: {key!r} names both {found[0].label} and {found[1].label}. Give each "
                "a name of its own, or use the name or index of a layer around it."
            )
        if not found:
            names = difflib.get_close_matches(key, self._named, 8, 0)
            remedy = f"The nearest names are {', '.join(map(repr, names))}."
            raise ValueError(
                f"{operation}: no layer is named {key!r}. "
                f"{remedy if names else 'Give one name=, or pass its index.'}"
            )
        return found[0]

    def value_of(self, operation: str, key: Any) -> int:
        """Return the one value that a layer makes."""
        member = self.member(operation, key)
        values = [value for _, results in member.calls for value in results]
        if len(values) > 1:
            raise ValueError(
                f"{operation}: {member.label} makes {len(values)} values, so it is not clear which "
                'is meant. Pass the one that you want through Activation(None, name="..."), and '
                "use that name."
            )
        return values[0]

    def size(self, positions: Sequence[int]) -> int:
        return sum(math.prod(self.tensors[position].shape) for position in positions)
