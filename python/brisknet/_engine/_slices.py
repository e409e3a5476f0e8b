"""Makes layers and smaller networks of a network, with copies of its weights."""

from dataclasses import replace

from brisknet._engine import _weights
from brisknet._engine._engine import Snapshot
from brisknet._engine._model import Model
from brisknet._engine._reading import FeatureNames
from brisknet._engine._state import State
from brisknet.layers import Layer, Subnetwork
from brisknet.layers._graph import Call, Graph, Port, with_primitives


def layers_of(model: Model) -> tuple[Layer, ...]:
    carrying = _weights.carrying(model.architecture, model.engine.get_weights())
    return with_primitives(model.config.graph.layers, iter(carrying))


def named(model: Model, name: str) -> Layer:
    """Return a layer at any depth, with copies of its weights."""
    member = model.architecture.member("Network", name)
    carrying = _weights.carrying(model.architecture, model.engine.get_weights())
    return with_primitives([member.layer], iter(carrying[member.span.start :]))[0]


def as_layer(model: Model) -> Subnetwork:
    """Return a layer that gives what `predict` does, so with the target scales."""
    architecture, graph = model.architecture, model.config.graph
    carrying = _weights.carrying(architecture, model.engine.get_weights())
    layers = list(with_primitives(graph.layers, iter(carrying)))
    calls, outputs = list(graph.calls), dict(graph.outputs)
    made = sum(len(results) for member in architecture.members for _, results in member.calls)
    for output in architecture.outputs:
        if output.scale is not None:
            calls.append(Call(len(layers), (outputs[output.name],)))
            layers.append(carrying[output.scale])
            outputs[output.name], made = len(graph.inputs) + made, made + 1
    inner = Graph(graph.inputs, tuple(layers), tuple(calls), tuple(outputs.items()), graph.is_keyed)
    return Subnetwork(inner, name=model.config.name, feature_names=model.reader.feature_names)


def inherited_feature_names(graph: Graph) -> FeatureNames:
    """Return the columns that inner networks expect of the inputs that go straight to them."""
    found: dict[int, tuple[str, ...] | None] = {}
    for index, sources in graph.calls:
        if isinstance(layer := graph.layers[index], Subnetwork):
            for source, names in zip(sources, layer.feature_names, strict=False):
                found[source] = found.get(source) or names
    return tuple(map(found.get, range(len(graph.inputs))))


def sliced(model: Model, key: slice) -> State:
    """Return the state of the network of some consecutive layers. Its optimizer starts afresh."""
    config, architecture = model.config, model.architecture
    graph = config.graph
    if not graph.is_stack:
        raise TypeError(
            "Network: only a stack of layers can be sliced, and this graph branches. Take a "
            "layer's output with features, or make the part a network of its own and call that."
        )
    start, stop, step = key.indices(len(graph.layers))
    if step != 1 or start >= stop:
        raise ValueError(
            f"Network: the slice must take consecutive layers, and at least one of the "
            f"{len(graph.layers)}, as in net[:2] or net[2:]."
        )
    first, last = architecture.members[start], architecture.members[stop - 1]
    port = Port("input", architecture.shapes[first.calls[0][0][0]]) if start else graph.inputs[0]
    part = Graph.stack(port, graph.layers[start:stop])
    span = range(first.span.start, last.span.stop)
    if stop == len(graph.layers):  # the loss and the target scale belong to the last layer
        part = part._replace(
            outputs=((graph.outputs[0][0], stop - start),), is_keyed=graph.is_keyed
        )
        config = replace(config, graph=part, name=None)
        span = range(span.start, len(architecture.layers))
    else:
        settings = {"loss": None, "loss_weights": None, "scale_targets": False, "name": None}
        config = replace(config, graph=part, **settings)  # type: ignore[arg-type]
    weights = Snapshot(model.engine.get_weights(architecture.positions(span)))
    names = (None,) if start else model.reader.feature_names
    return State(config, weights, model.scaling_fitted, names)
