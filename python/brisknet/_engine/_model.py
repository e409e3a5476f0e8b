"""A network's settings, its engine, and what it remembers of its training."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from brisknet._base import _native
from brisknet._base._types import Data
from brisknet._data._sequences import for_user
from brisknet._engine._architecture import Architecture
from brisknet._engine._engine import Engine
from brisknet._engine._objective import Objective
from brisknet._engine._positions import moving_layer
from brisknet._engine._reading import Reader
from brisknet._engine._state import Bookmark, Config, State
from brisknet.layers import Standardize
from brisknet.optimizers import GradientDescent
from brisknet.schedules import Rate


class Model:
    """What stands behind a `Network`. To change a setting, the network swaps it for another.

    Attributes:
        rule: The optimizer as the engine knows it, unless it is L-BFGS.
        plain_shape: The input's shape, if `predict` maps one array to one array.
        fixed_shapes: Each input's by name, unless one has a free length.
    """

    rule: "_native.core.Optimizer"

    def __init__(self, config: Config, architecture: Architecture | None = None) -> None:
        self.architecture = architecture or config.architecture()
        self.objective = Objective.of(
            self.architecture, config.loss, config.loss_weights, config.l2
        )
        self.config = config
        self.engine = Engine(self.architecture, config.precision, config.seed)
        self.reader = Reader(self.engine, self.objective)
        if isinstance(config.optimizer, GradientDescent):
            self.rule = self.engine.core.Optimizer(**config.optimizer._options())
        graph = config.graph
        is_plain = len(graph.inputs) == 1 and not graph.is_keyed
        self.plain_shape = graph.inputs[0].given_shape if is_plain else None
        self.try_predict = self.engine.native.try_predict
        shapes = {port.name: port.given_shape for port in graph.inputs}
        self.fixed_shapes = None if any(None in shape for shape in shapes.values()) else shapes
        self._output_names = [name for name, _ in graph.outputs]
        self.scaling_fitted = False
        self.schedule_span = (0, 0)
        self.bookmark: Bookmark | None = None

    @property
    def learning_rate(self) -> Rate | None:
        return getattr(self.config.optimizer, "learning_rate", None)

    @cached_property
    def moved_outputs(self) -> dict[str, str]:
        """For each output that augmentation parts from its targets, the layer that does it."""
        return {
            loss.output.name: label
            for loss in self.objective.losses
            # A loss in Python may compare the output with anything.
            if loss.weight and loss.function is None
            if (label := moving_layer(self.architecture, loss.output))
        }

    def state(self, *, with_moments: bool = True) -> State:
        bookmark = self.bookmark and self.bookmark.copy()
        snapshot = self.engine.snapshot(with_moments=with_moments)
        memory = self.scaling_fitted, self.reader.feature_names, self.schedule_span, bookmark
        return State(self.config, snapshot, *memory, self.reader.target_names)

    @classmethod
    def from_state(cls, state: State, **changes: Any) -> Self:
        """Return the model that had this state, with some of its settings changed."""
        model = cls(replace(state.config, **changes) if changes else state.config)
        model.engine.restore(state.snapshot)
        model.scaling_fitted, model.reader.feature_names = state.scaling_fitted, state.feature_names
        model.reader.target_names = state.target_names or {}
        model.schedule_span = state.schedule_span
        model.bookmark = state.bookmark and state.bookmark.copy()
        return model

    def forward(
        self,
        operation: str,
        X: Data,
        taps: Sequence[tuple[int, bool]],
        dropout_seed: int | None = None,
    ) -> list[Any]:
        """Return some values for the user's data."""
        what = f"{operation}: X"
        inputs = self.reader.inputs(what, X)
        try:
            return [
                for_user(result, inputs)
                for result in self.engine.predict(inputs, taps, dropout_seed)
            ]
        except ValueError as error:
            raise self.reader.explain(what, X, error) from None

    def is_unmeasured(self, layer: int) -> bool:
        """Whether a `Standardize` layer or a scale of the targets still changes nothing."""
        mean, deviation = self.engine.layer_weights(layer)
        return not mean.any() and bool((deviation == 1).all())

    def unmeasured_scales(self) -> list[int]:
        layers = enumerate(self.architecture.layers)
        scales = [index for index, layer in layers if isinstance(layer, Standardize)]
        return list(filter(self.is_unmeasured, [*scales, *self.objective.scales.values()]))

    def blend(self, other: "Model", share: float) -> None:
        # A scale that was never measured has no value to blend from, so it is taken whole.
        takes_scales = not self.scaling_fitted and other.scaling_fitted and share > 0
        unmeasured = self.unmeasured_scales() if takes_scales else ()
        try:
            self.engine.native.blend_weights(other.engine.native, share)
        except (ValueError, TypeError):
            raise ValueError(
                "blend_weights: the networks must have the same layers and precision. Make the "
                "second with copy.deepcopy."
            ) from None
        if takes_scales:
            for positions in map(self.architecture.positions, unmeasured):
                arrays = other.engine.get_weights(positions)
                self.engine.put_weights(dict(zip(positions, arrays, strict=True)))
            self.scaling_fitted = True

    def by_input(self, values: Sequence[Any]) -> Any:
        """Return a value for each input as users get it: alone, or in a dict."""
        ports = self.config.graph.inputs
        if len(ports) == 1:
            return values[0]
        return {port.name: value for port, value in zip(ports, values, strict=True)}

    def by_output(self, values: Sequence[Any]) -> Any:
        """Return a value for each output as users get it: alone, or in a dict."""
        if not self.config.graph.is_keyed:
            return values[0]
        return dict(zip(self._output_names, values, strict=True))
