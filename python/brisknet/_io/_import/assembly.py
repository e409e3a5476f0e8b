"""Turns the nodes that a model's outputs depend on into layers that are called on values."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from brisknet import layers
from brisknet._io._files.networks import MOST_PIXELS, check_count
from brisknet._io._import.tensors import Node, final_places, take


def _in_order(outputs: Iterable[Node]) -> list[Node]:
    found, pending = set(), list(outputs)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += node.inputs
    return sorted((node for node in found if node.inputs), key=lambda node: node.time)


def _read_final_states_from_steps(nodes: list[Node]) -> None:
    """Where a recurrent layer's steps are computed anyway, let no second layer repeat them."""
    live = set(nodes)
    for node in nodes:
        if node.sequence is not None and node.sequence in live:
            last = take(node.sequence, final_places(node.sequence))
            node.layer, node.inputs, node.origin = last.layer, last.inputs, None


def _share_layers(nodes: list[Node]) -> None:
    """Give calls of one module one layer, so that training keeps their weights tied."""
    by_origin: dict[object, list[Any]] = defaultdict(list)
    for node in nodes:
        layer: Any = node.layer
        if node.origin is not None:
            known = by_origin[node.origin]
            equal = (
                k
                for k in known
                if k == layer and all(map(np.array_equal, k.weights, layer.weights))
            )
            node.layer = next(equal, layer)
            known += [layer] if node.layer is layer else []


def _fuse_activations(nodes: list[Node], outputs: Iterable[Node]) -> None:
    """Move each activation into the layer before it, where nothing else needs that one's result."""
    readers = Counter([*outputs, *(source for node in nodes for source in node.inputs)])
    calls = Counter(id(node.layer) for node in nodes)
    for node in nodes:
        source = node.inputs[0]
        earlier: Any = source.layer
        is_free = readers[source] == 1 and getattr(earlier, "activation", "absent") is None
        if isinstance(node.layer, layers.Activation) and is_free and calls[id(earlier)] == 1:
            node.layer = replace(earlier, activation=node.layer.activation)
            node.inputs = source.inputs


def _padded_pixels(node: Node) -> int:
    """The engine keeps a table of these, and padding can make them far more than a tensor has."""
    if node.layer is None or not hasattr(node.layer, "padding"):
        return 0
    shape = node.inputs[0].shape
    padding = node.layer._signature("its layer", [shape]).attributes["padding"]
    return int(math.prod(map(sum, zip(shape[:-1], padding[::2], padding[1::2], strict=True))))


def assemble(
    inputs: Mapping[Node, layers.Input], outputs: Mapping[str, Node], name: str | None
) -> dict[str, layers.Value]:
    """Return the outputs' values. `name` is for the layer that makes a single output."""
    has_free_length = any(None in value.shape for value in inputs.values())
    ends = list(outputs.values())
    if not has_free_length:
        _read_final_states_from_steps(_in_order(ends))
    _share_layers(nodes := _in_order(ends))
    _fuse_activations(nodes, ends)
    nodes = _in_order(ends)
    check_count("pixels in its windows' inputs", sum(map(_padded_pixels, nodes)), MOST_PIXELS)
    values: dict[Node, layers.Value] = dict(inputs)
    calls = Counter(id(node.layer) for node in nodes)
    for node in nodes:
        layer = node.layer
        assert layer is not None
        if name and node in ends and calls[id(layer)] == 1:
            layer, name = replace(layer, name=name), None
        try:
            values[node] = layer(*(values[source] for source in node.inputs))
        except ValueError:
            if not has_free_length:
                raise
            raise ValueError(
                f"the model needs a {type(layer).__name__} layer, which takes no free length. Give "
                "the length as a number in input_shape."
            ) from None
    if name or not nodes:
        return {key: layers.Activation(None, name=name)(values[n]) for key, n in outputs.items()}
    return {key: values[node] for key, node in outputs.items()}
