"""The graph as the core takes it. A file carries it for C++, which knows no Python layer.

Python builds its networks from the layers, and only checks that this description agrees.
"""

import json
from typing import Any

from brisknet._base import _native
from brisknet._engine._architecture import Architecture
from brisknet._engine._objective import Objective
from brisknet._engine._output_loss import OutputLoss
from brisknet._engine._state import State


def encode(state: State) -> dict[str, Any]:
    return _describe(state, state.config.architecture())


def check(stored: Any, state: State) -> None:
    """Raise ValueError unless `stored` describes the same network as the state."""
    architecture = state.config.architecture()
    expected = json.loads(json.dumps(_describe(state, architecture)))  # which has no tuples
    if stored == expected:
        return
    # A file lacks the attributes that later releases have added, so the core's defaults count.
    stored, expected = (_with_defaults(graph, architecture) for graph in (stored, expected))
    if differing := [key for key in expected | stored if stored.get(key) != expected.get(key)]:
        raise ValueError(f"its lowered graph and its layers disagree on {differing[0]!r}.")


def _describe(state: State, architecture: Architecture) -> dict[str, Any]:
    config = state.config
    losses = Objective.of(architecture, config.loss, config.loss_weights, config.l2).losses
    return {
        "precision": config.precision,
        "seed": config.seed,
        "inputs": [
            {"name": port.name, "shape": port.shape, "columns": columns or ()}
            for port, columns in zip(config.graph.inputs, state.feature_names, strict=True)
        ],
        "layers": [
            {
                "operation": layer.operation,
                "attributes": layer._attributes(),
                "activation": layer.activation_name,
                **layer._options(),
            }
            for layer in architecture.layers
        ],
        "calls": [(layer, inputs) for layer, inputs, _ in architecture.operations],
        "outputs": [
            {
                "name": loss.output.name,
                "value": loss.output.value,
                "columns": (state.target_names or {}).get(loss.output.name, ()),
                "threshold": _threshold(loss),
            }
            for loss in losses
        ],
    }


def _threshold(loss: OutputLoss) -> float | None:
    """Return the value from which a classifier's only channel means class 1."""
    if loss.channels != 1 or not loss.names_classes:
        return None
    return 0.0 if loss.reads_logits else 0.5


def _with_defaults(graph: dict[str, Any], architecture: Architecture) -> dict[str, Any]:
    shapes = {
        layer: [architecture.shapes[value] for value in inputs]
        for layer, inputs, _ in architecture.operations
    }
    layers = list(graph["layers"])
    for index, (layer, own) in enumerate(zip(layers, architecture.layers, strict=False)):
        # Only what is missing is taken from the core, whose rules may also rewrite attributes.
        given = layer["attributes"]
        try:
            filled = _native.core.infer(own.operation, given, shapes[index])[2]
        except (ValueError, TypeError):
            continue
        layers[index] = layer | {"attributes": filled | given}
    return graph | {"layers": layers}
