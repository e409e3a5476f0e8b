"""The part of `Network` that holds its model, and shows and changes its settings."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self, TypeVar

from brisknet._base._types import Shape
from brisknet._engine import _slices
from brisknet._engine._model import Model
from brisknet._engine._state import State
from brisknet.layers import Layer
from brisknet.losses import LossLike
from brisknet.optimizers import GradientDescent, Optimizer
from brisknet.schedules import Rate

T = TypeVar("T")
_SWAPPED: Any = object()


class ModelHolder:
    """The base of `Network`. To change a setting, it swaps its model for another."""

    _model: Model

    @classmethod
    def _from_state(cls, state: State) -> Self:
        network = cls.__new__(cls)
        network.__setstate__(state)
        return network

    def _as_owner(self, operation: str, function: Callable[[Model], T]) -> T:
        """Call a function while no other thread may change the network."""
        result: T = _SWAPPED
        while result is _SWAPPED:  # by the thread that this one has waited for
            model = self._model
            result = model.engine.reserve(
                operation,
                lambda: function(model) if model is self._model else _SWAPPED,  # noqa: B023
            )
        return result

    def _change(self, setting: str, value: Any, *, keeps_optimizer_state: bool = True) -> None:
        """Swap in a whole new model, so that an interrupt leaves the old one or the new."""

        def change(model: Model) -> None:
            state = (
                model.state() if keeps_optimizer_state else model.state().without_optimizer_state()
            )
            self._model = Model.from_state(state, **{setting: value})

        self._as_owner(setting, change)

    def __getstate__(self) -> State:
        return self._model.state()

    def __setstate__(self, state: State) -> None:
        self._model = Model.from_state(state)

    # Settings

    @property
    def optimizer(self) -> Optimizer:
        """Assigning one keeps the weights, and clears the moments and the schedule's step."""
        return self._model.config.optimizer

    @optimizer.setter
    def optimizer(self, optimizer: Optimizer | str) -> None:
        self._change("optimizer", optimizer, keeps_optimizer_state=False)

    @property
    def learning_rate(self) -> Rate | None:
        """The optimizer's rate or schedule; None for `LBFGS`. Assigning keeps its state."""
        return self._model.learning_rate

    @learning_rate.setter
    def learning_rate(self, rate: Rate) -> None:
        model = self._model
        if not isinstance(optimizer := model.config.optimizer, GradientDescent):
            raise ValueError("learning_rate: LBFGS has none. Assign another optimizer.")
        config = model.config.with_optimizer(replace(optimizer, learning_rate=rate))
        model.schedule_span, model.config = (0, 0), config

    @property
    def loss(self) -> Any:
        """The loss, or a dict of them. Assigning keeps the weights and the optimizer's state."""
        return self._model.by_output([loss.setting for loss in self._model.objective.losses])

    @loss.setter
    def loss(self, loss: LossLike | Mapping[str, LossLike]) -> None:
        if isinstance(loss, Mapping) and self._model.objective.is_keyed:
            loss = self.loss | dict(loss)  # the other outputs keep theirs
        self._keep_target_scales(loss)
        self._change("loss", loss)

    def _keep_target_scales(self, loss: LossLike | Mapping[str, LossLike]) -> None:
        """The losses decide which outputs are scaled, and the weights were trained for those."""
        model = self._model
        if not model.config.scale_targets:
            return
        outputs = replace(model.config, loss=loss).architecture().outputs
        for old, new in zip(model.architecture.outputs, outputs, strict=True):
            if (old.scale is None) != (new.scale is None):
                raise ValueError(
                    f"loss: with scale_targets, the output {old.name!r} cannot change between "
                    "regression and classes. Build a new network with that loss."
                )

    @property
    def loss_weights(self) -> dict[str, float]:
        """Each output's factor. Assigning keeps the weights and the optimizer's state."""
        return {loss.output.name: loss.weight for loss in self._model.objective.losses}

    @loss_weights.setter
    def loss_weights(self, weights: Mapping[str, float]) -> None:
        if isinstance(weights, Mapping):
            weights = self.loss_weights | dict(weights)  # the other outputs keep theirs
        self._change("loss_weights", weights)

    @property
    def l2(self) -> float:
        """Assigning it keeps the weights and the optimizer's state."""
        return self._model.config.l2

    @l2.setter
    def l2(self, l2: float) -> None:
        self._change("l2", l2)

    @property
    def layers(self) -> tuple[Layer, ...]:
        """The layers in the order of their first calls, each with a copy of its present weights."""
        return _slices.layers_of(self._model)

    @property
    def input_shape(self) -> Any:
        """One example's shape, or for several inputs a dict of those by name."""
        shapes = {port.name: port.given_shape for port in self._model.config.graph.inputs}
        return shapes if len(shapes) > 1 else shapes.popitem()[1]

    @property
    def output_shapes(self) -> tuple[Shape, ...]:
        """The output shape of each call of a layer, without the rows."""
        architecture = self._model.architecture
        return tuple(architecture.shapes[value] for value in architecture.results)

    @property
    def name(self) -> str | None:
        return self._model.config.name

    @property
    def precision(self) -> str:
        return self._model.config.precision

    @property
    def seed(self) -> int:
        return self._model.config.seed

    @property
    def scale_targets(self) -> bool:
        return self._model.config.scale_targets

    @property
    def steps(self) -> int:
        """The gradient-descent steps taken so far."""
        return self._model.engine.counters.steps

    @property
    def epochs(self) -> int:
        """The epochs of gradient descent finished so far. A chunk or `train_on_batch` is one."""
        return self._model.engine.counters.epochs
