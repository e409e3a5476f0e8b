"""The part of `Network` that reads, sets, blends and freezes its weights."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from brisknet._base import _checks
from brisknet._base._types import Array, Data
from brisknet._engine import _weights
from brisknet._engine._holder import ModelHolder
from brisknet._engine._model import Model
from brisknet.layers import _graph
from brisknet.layers._weighted import TrainableLayer


class Adjustable(ModelHolder):
    """A base of `Network`."""

    def get_weights(self, layer: int | str | None = None) -> list[Array]:
        """Return copies of the arrays of `layers`, in order: [W1, b1, W2, b2, ...].

        With `scale_targets`, the targets' mean and deviation come last.

        Args:
            layer: An index in `layers` or a name, for that layer's arrays alone.
        """
        return self._model.engine.get_weights(self._positions("get_weights", layer))

    def set_weights(self, arrays: Sequence[Data], layer: int | str | None = None) -> None:
        """Copy in arrays as `get_weights` lists them, all at once. The optimizer's state stays.

        Args:
            arrays: A list of arrays, each of the shape that it replaces.
            layer: An index in `layers` or a name, to set that layer's arrays alone.
        """
        model, positions = self._model, self._positions("set_weights", layer)
        owner = "the network" if layer is None else f"layer {layer!r}"
        checked = _weights.check_arrays(
            "set_weights", model.architecture, positions, arrays, model.engine.dtype, owner
        )
        model.engine.put_weights(checked)
        while model is not self._model:  # another thread has swapped it meanwhile
            model = self._model
            model.engine.put_weights(checked)

    def blend_weights(self, other: Self, share: float) -> None:
        """Do w += share * (other's w - w) for each array, as for a target network.

        A `Standardize` or a scale of the targets that only the other has measured is copied whole.

        Args:
            other: A network with the same precision and arrays of the same shapes.
            share: From 0, which changes nothing, to 1, which copies the other's weights.
        """
        if not isinstance(other, Adjustable):
            raise TypeError(f"blend_weights: other must be a Network, not {type(other).__name__}.")
        share = _checks.real("blend_weights: share", share, at_least=0, at_most=1)
        self._as_owner("blend_weights", lambda model: model.blend(other._model, share))

    def _positions(self, operation: str, layer: int | str | None) -> range:
        architecture = self._model.architecture
        if layer is None:
            return range(len(architecture.tensors))
        return architecture.positions(architecture.member(operation, layer).span)

    def freeze(self, *layers: int | str) -> None:
        """Stop training some layers. The optimizer starts afresh.

        Args:
            layers: Indices in `layers` or names. With none, it applies to all.
        """
        self._set_trainable("freeze", layers, False)

    def unfreeze(self, *layers: int | str) -> None:
        """Train some layers again. The optimizer starts afresh.

        Args:
            layers: Indices in `layers` or names. With none, it applies to all.
        """
        self._set_trainable("unfreeze", layers, True)

    def _set_trainable(self, operation: str, keys: Sequence[int | str], trainable: bool) -> None:
        architecture = self._model.architecture
        chosen = {index for key in keys for index in architecture.member(operation, key).span}

        def change(model: Model) -> None:
            graph = model.config.graph
            layers = (
                replace(layer, trainable=trainable)
                if isinstance(layer, TrainableLayer) and (index in chosen or not keys)
                else layer
                for index, layer in enumerate(model.architecture.layers)
            )
            graph = graph._replace(layers=_graph.with_primitives(graph.layers, layers))
            self._model = Model.from_state(model.state().without_optimizer_state(), graph=graph)

        self._as_owner(operation, change)
