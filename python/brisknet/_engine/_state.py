"""A network as plain data. It holds no native object, so it moves between processes and CPUs."""

import os
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

from brisknet import optimizers
from brisknet._base import _checks
from brisknet._base._types import Array, Shape
from brisknet._engine._architecture import check_input_shape, check_layers
from brisknet._engine._objective import default_loss
from brisknet.layers._base import Layer, TrainableLayer
from brisknet.losses import LossLike
from brisknet.optimizers import Optimizer

PRECISIONS = ("float32", "float64", "bfloat16")


class Unsaved(_checks.Settings):
    """Stands in a loaded network for a Python loss or schedule, which no model file holds."""

    name: str

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise TypeError(f"Unsaved: name must be a string, not {self.name!r}.")

    def refuse(self, operation: str, attribute: str) -> NoReturn:
        raise ValueError(
            f"{operation}: the {attribute} is the Python function {self.name!r}, and a model file "
            f"holds no code. Assign it again first: net.{attribute} = ..."
        )

    def __call__(self, *arguments: Any, sample_weight: Any = None) -> NoReturn:
        # A schedule is called with a step, and a loss with outputs and targets.
        self.refuse("Network", "learning_rate" if len(arguments) == 1 else "loss")


class Config(_checks.Settings):
    """The arguments of `Network`, with the defaults filled in and no starting weights."""

    layers: tuple[Layer, ...]
    input_shape: Shape
    loss: LossLike
    optimizer: Optimizer
    l2: float
    precision: str
    seed: int
    scale_targets: bool

    def __post_init__(self) -> None:
        layers = tuple(map(_without_weights, check_layers(self.layers)))
        seed = int.from_bytes(os.urandom(4)) if self.seed is None else self.seed
        vars(self).update(
            layers=layers,
            input_shape=check_input_shape(self.input_shape),
            loss=default_loss(layers[-1].activation_name) if self.loss is None else self.loss,
            optimizer=optimizers.resolve(self.optimizer),
            l2=_checks.real("Network: l2", self.l2, at_least=0),
            precision=_checks.choice("Network: precision", self.precision, PRECISIONS),
            seed=_checks.integer("Network: seed", seed, 0, 2**64 - 1),
            scale_targets=_checks.flag("Network: scale_targets", self.scale_targets),
        )


def _without_weights(layer: Layer) -> Layer:
    given = isinstance(layer, TrainableLayer) and layer.weights is not None
    return replace(layer, weights=None) if given else layer  # type: ignore[call-arg]


class Bookmark(NamedTuple):
    """What lets a later fit take up the last one, should that have been cut short."""

    first_epoch: int  # the engine's "epochs" when the fit began; each chunk counts as one
    end_epoch: int  # likewise, when it would have ended
    batches: int  # a checksum of the rows and their division into batches
    # Under each monitoring callback's key, the `cost`, `mark` and `waited` of its `Best`.
    monitors: dict[str, tuple[float, float, int]]
    # Under the same keys their best weights, and under "last" the weights that those replaced.
    weights: dict[str, list[Array]]

    def copy(self) -> "Bookmark":
        return self._replace(monitors=dict(self.monitors), weights=dict(self.weights))


class State(NamedTuple):
    """Everything that the next prediction or training step depends on."""

    config: Config
    # "weights" as `get_weights` lists them. Once the optimizer has taken a step, also its
    # "first_moment" and "second_moment", in the same shapes but without the target scale.
    arrays: dict[str, list[Array]]
    counters: dict[str, int]  # "steps", "epochs", "optimizer_steps" and "epoch_steps"
    scaling_fitted: bool
    feature_names: tuple[str, ...] | None  # of the data frame last trained on
    # The optimizer's steps, first and end, of the last fit under a schedule that spans its fit.
    schedule_span: tuple[int, int] = (0, 0)
    bookmark: Bookmark | None = None

    def without_optimizer_state(self) -> "State":
        return self._replace(
            arrays={"weights": self.arrays["weights"]},
            counters=self.counters | {"optimizer_steps": 0},
            schedule_span=(0, 0),
            bookmark=None,
        )
