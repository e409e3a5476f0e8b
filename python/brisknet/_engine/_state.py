"""A network as plain data. It holds no native object, so it moves between processes and CPUs."""

import copy
import os
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

from brisknet import optimizers
from brisknet._base import _checks
from brisknet._base._types import Array
from brisknet._engine._architecture import Architecture
from brisknet._engine._engine import Snapshot
from brisknet._engine._objective import scalable_outputs
from brisknet._engine._reading import FeatureNames, TargetNames
from brisknet._engine._weights import without_weights
from brisknet.layers._base import check_name
from brisknet.layers._graph import Graph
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
    """The arguments of `Network`, checked, and without starting weights.

    `loss` is one for all outputs, or a dict with some by name. None leaves it to the activation.
    """

    graph: Graph
    loss: LossLike | Mapping[str, LossLike] | None
    loss_weights: Mapping[str, float] | None
    optimizer: Optimizer
    l2: float
    precision: str
    seed: int
    scale_targets: bool
    name: str | None

    def __post_init__(self) -> None:
        seed = int.from_bytes(os.urandom(4)) if self.seed is None else self.seed
        weights = self.loss_weights
        if weights is not None:
            if not isinstance(weights, Mapping):
                raise TypeError(f"Network: loss_weights must be a dict by output, not {weights!r}.")
            weights = {
                name: _checks.real(f"Network: loss_weights[{name!r}]", weight, at_least=0)
                for name, weight in weights.items()
            }
        vars(self).update(
            graph=without_weights(self.graph),
            loss=dict(self.loss) if isinstance(self.loss, Mapping) else self.loss,
            loss_weights=weights,
            optimizer=optimizers.resolve(self.optimizer),
            l2=_checks.real("Network: l2", self.l2, at_least=0),
            precision=_checks.choice("Network: precision", self.precision, PRECISIONS),
            seed=_checks.integer("Network: seed", seed, 0, 2**64 - 1),
            scale_targets=_checks.flag("Network: scale_targets", self.scale_targets),
            name=check_name("Network: name", self.name),
        )

    def architecture(self) -> Architecture:
        plain = Architecture(self.graph)
        if not self.scale_targets:
            return plain
        return Architecture(self.graph, scalable_outputs(plain, self.loss))

    def with_optimizer(self, optimizer: Optimizer) -> "Config":
        """As `dataclasses.replace`, without going through all the layers again."""
        config = copy.copy(self)
        vars(config).update(optimizer=optimizer)
        return config


class Bookmark(NamedTuple):
    """What lets a later fit take up the last one, should that have been cut short."""

    first_epoch: int  # the engine's "epochs" when the fit began; each chunk counts as one
    end_epoch: int  # likewise, when it would have ended
    batches: int  # a checksum of the rows and their division into batches
    # Under each monitoring callback's key, the `cost`, `mark` and `waited` of its `Best`, and
    # the engine's "epochs" when it last looked.
    monitors: dict[str, tuple[float, float, int, int]]
    # Under the same keys their best weights, and under "last" the weights that those replaced.
    # If these were a moving average, "last unaveraged" holds the weights that the steps moved.
    weights: dict[str, list[Array]]

    def copy(self) -> "Bookmark":
        return self._replace(monitors=dict(self.monitors), weights=dict(self.weights))


class State(NamedTuple):
    """Everything that the next prediction or training step depends on."""

    config: Config
    snapshot: Snapshot
    scaling_fitted: bool
    feature_names: FeatureNames
    # The optimizer's steps, first and end, of the last fit under a schedule that spans its fit.
    schedule_span: tuple[int, int] = (0, 0)
    bookmark: Bookmark | None = None
    target_names: TargetNames | None = None

    def without_optimizer_state(self) -> "State":
        snapshot = self.snapshot.without_optimizer_state()
        return self._replace(snapshot=snapshot, schedule_span=(0, 0), bookmark=None)
