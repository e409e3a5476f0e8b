"""Layers that join or part values, and layers that are made of others."""

from collections.abc import Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import Any, Self

from brisknet._base import _checks
from brisknet.layers._base import ATTRIBUTE, ActivationLike, Layer, Value
from brisknet.layers._graph import Call, Composite, Graph, Port, chain, check_layers

__all__ = [
    "Add",
    "ChannelSlice",
    "Concatenate",
    "Multiply",
    "Residual",
    "Subnetwork",
    "Subtract",
    "concatenate",
]


class Add(Layer):
    """Z = a + b for two values, whose shapes are broadcast as in NumPy. `a + b` calls it.

    Args:
        activation: As for `Dense`.
        residual: Require equal shapes, as `Residual` does.
    """

    operation = "add"

    activation: ActivationLike = None
    residual: bool = field(default=False, kw_only=True, metadata=ATTRIBUTE)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("residual", _checks.flag)


class Subtract(Layer):
    """Z = a - b for two values, whose shapes are broadcast as in NumPy. `a - b` calls it."""

    operation = "subtract"


class Multiply(Layer):
    """Z = a * b for two values, whose shapes are broadcast as in NumPy. `a * b` calls it."""

    operation = "multiply"


class Concatenate(Layer):
    """Joins values on the last axis: (..., a) and (..., b) give (..., a + b)."""

    operation = "concatenate"


def concatenate(values: Sequence[Value], *, name: str | None = None) -> Value:
    """Join values on the last axis. All their other axes must be equal.

    Args:
        values: A list of values of the shapes (..., a), (..., b) and so on.
        name: The name of the layer that joins them.

    Returns:
        A value of the shape (..., a + b + ...).
    """
    result: Value = Concatenate(name=name)(values)
    return result


class ChannelSlice(Layer):
    """Z = x[..., start:stop], which `value[..., start:stop]` calls.

    It maps (..., channels) to (..., stop - start).

    Args:
        start, stop: The first channel, and the one after the last.
    """

    operation = "channel_slice"

    start: int
    stop: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("start", _checks.integer, 0)
        self._check("stop", _checks.integer, 0)


def _first_spatial_axes(layers: Sequence[Layer]) -> int | None:
    return next((layer.spatial_axes for layer in layers if layer.spatial_axes is not None), None)


class Residual(Composite):
    """A skip connection: Z = layers(x) + shortcut(x), and A = g(Z).

    Both paths must give the same shape, which is the output's. The weights are those of `layers`,
    then those of `shortcut`.

    Args:
        layers: The main path, as a list.
        shortcut: The other path, as a list. By default it passes x on unchanged.
        activation: The name of g, which follows the sum.
    """

    operation = "residual"

    layers: Sequence[Any]
    shortcut: Sequence[Any] | None = None
    activation: ActivationLike = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("layers", check_layers)
        if self.shortcut is None or self.shortcut in ([], ()):
            object.__setattr__(self, "shortcut", None)
        else:
            self._check("shortcut", check_layers)

    @property
    def spatial_axes(self) -> int | None:  # type: ignore[override]
        return _first_spatial_axes(self.graph.layers)

    @cached_property
    def graph(self) -> Graph:
        layers = (*self.layers, *(self.shortcut or ()), Add(self.activation, residual=True))
        main, last = len(self.layers), len(layers) - 1
        join = Call(last, (main, last if self.shortcut else 0))
        calls = (*chain(0, main), *chain(main, last - main), join)
        return Graph((Port("input", ()),), layers, calls, (("output", last + 1),))

    def _with_layers(self, layers: Sequence[Layer]) -> Self:
        main = len(self.layers)
        return replace(self, layers=layers[:main], shortcut=layers[main:-1])


class Subnetwork(Composite):
    """What a `Network` becomes as a layer of another: its layers, with copies of their weights.

    Args:
        inner: The network's graph of layers.
        feature_names: For each input, the columns of the data frame that it was trained on. A
            network that passes its own input straight to this layer takes them over.
    """

    operation = "subnetwork"

    inner: Graph = field(repr=False)
    feature_names: Sequence[tuple[str, ...] | None] = field(default=(), kw_only=True, compare=False)

    def __repr__(self) -> str:
        name = "" if self.name is None else f", name={self.name!r}"
        return f"Subnetwork({len(self.layers)} layers{name})"

    @property
    def graph(self) -> Graph:
        return self.inner

    @property
    def layers(self) -> tuple[Layer, ...]:
        return self.inner.layers

    @property
    def spatial_axes(self) -> int | None:  # type: ignore[override]
        ports = self.inner.inputs
        return len(ports[0].shape) - 1 if len(ports) == 1 else None

    def _with_layers(self, layers: Sequence[Layer]) -> Self:
        return replace(self, inner=self.inner._replace(layers=tuple(layers)))

    def _ports(self) -> tuple[Sequence[str], Sequence[str] | None]:
        outputs = [name for name, _ in self.inner.outputs] if self.inner.is_keyed else None
        return [port.name for port in self.inner.inputs], outputs
