"""Code that `fit` runs after each epoch."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, TypeAlias

from brisknet import metrics
from brisknet._base import _checks
from brisknet._base._types import Array, PathLike

if TYPE_CHECKING:
    from brisknet.network import Network

__all__ = [
    "Callback",
    "CallbackLike",
    "Checkpoint",
    "EarlyStopping",
    "History",
    "ReduceOnPlateau",
    "Run",
]


class History(dict[str, list[float]]):
    """What `fit` returns: one value per epoch under "loss", "val_loss" and so on.

    Attributes:
        stop_reason: "epochs", "time_limit", "early_stopping", "converged" or "callback".
        best_epoch: The index of the best epoch that `EarlyStopping` saw, or None.
    """

    stop_reason: str = "epochs"
    best_epoch: int | None = None


class Run:
    """One call of `fit`, as a callback sees it.

    Attributes:
        network: The network. A callback may predict, get or set weights, or set `learning_rate`.
        epochs: The most epochs that this call will train.
        epoch: The index of the epoch that just ended, from 0 in each call.
        history: The values so far. Its keys are there before the first epoch.
    """

    def __init__(self, network: "Network", epochs: int, history: History) -> None:
        self.network = network
        self.epochs = epochs
        self.epoch = -1
        self.history = history
        self.stopped = False

    @property
    def logs(self) -> dict[str, float]:
        """The values of the epoch that just ended."""
        return {name: values[-1] for name, values in self.history.items() if values}

    def stop(self, reason: str = "callback") -> None:
        """End the fit after this epoch."""
        self.stopped = True
        self.history.stop_reason = reason


class Callback:
    """Subclass this to act before or after a fit too; for epochs alone, a function will do."""

    def on_fit_begin(self, run: Run) -> None:
        """Called once the data is checked, before anything changes."""

    def on_epoch_end(self, run: Run) -> None:
        """Called after each epoch and its validation."""

    def on_fit_end(self, run: Run) -> None:
        """Called after the last epoch, unless an exception ended the fit."""


CallbackLike: TypeAlias = Callback | Callable[[Run], object]


class Monitor(Callback):
    """The base of the callbacks that wait for a value to improve. Each fit starts afresh."""

    def __init__(
        self, monitor: str, patience: int, min_delta: float, mode: Literal["min", "max"] | None
    ) -> None:
        owner = type(self).__name__
        if not isinstance(monitor, str):
            raise TypeError(f"{owner}: monitor must be a name such as 'val_loss', not {monitor!r}.")
        self.monitor = monitor
        self.patience = _checks.integer(f"{owner}: patience", patience)
        self.min_delta = _checks.real(f"{owner}: min_delta", min_delta, at_least=0)
        name = monitor.removeprefix("val_")
        if mode is None and name != "loss" and name not in metrics.BY_NAME:
            raise ValueError(
                f"{owner}: {monitor!r} is not a built-in metric, so say whether it should fall or "
                "rise: mode='min' or mode='max'."
            )
        default = "max" if name in metrics.SCORES else "min"
        self.mode = _checks.choice(f"{owner}: mode", mode or default, ("min", "max"))

    def on_fit_begin(self, run: Run) -> None:
        if self.monitor not in run.history:
            remedy = "Add it to metrics, or watch one of those."
            if self.monitor.startswith("val_") and "val_loss" not in run.history:
                remedy = "Pass validation_data or validation_fraction, or use monitor='loss'."
            raise ValueError(
                f"fit: {type(self).__name__} watches {self.monitor!r}, but this fit records only "
                f"{', '.join(map(repr, run.history))}. {remedy}"
            )
        self._to_beat = math.inf
        self._waited = 0

    def _cost(self, run: Run) -> float:
        """Return the latest value, signed so that less is better."""
        value = run.history[self.monitor][-1]
        return value if self.mode == "min" else -value

    def _out_of_patience(self, cost: float) -> bool:
        if cost < self._to_beat:
            self._to_beat, self._waited = cost - self.min_delta, 0
        else:
            self._waited += 1
        return self._waited >= self.patience


class EarlyStopping(Monitor):
    """Stops once a value has not improved for `patience` epochs in a row.

    Args:
        monitor: A key of the history, such as "val_loss", "val_accuracy" or "loss".
        patience: How many epochs to wait.
        min_delta: A smaller gain does not renew the patience.
        mode: "min" or "max"; needed only for a metric of your own.
        restore_best: End with the best epoch's weights, also when epochs or time run out.
    """

    def __init__(
        self,
        monitor: str = "val_loss",
        patience: int = 10,
        *,
        min_delta: float = 0.0,
        mode: Literal["min", "max"] | None = None,
        restore_best: bool = True,
    ) -> None:
        super().__init__(monitor, patience, min_delta, mode)
        self.restore_best = _checks.flag("EarlyStopping: restore_best", restore_best)

    def on_fit_begin(self, run: Run) -> None:
        super().on_fit_begin(run)
        self._best = math.inf
        self._weights: list[Array] | None = None

    def on_epoch_end(self, run: Run) -> None:
        cost = self._cost(run)
        if cost < self._best:
            self._best, run.history.best_epoch = cost, run.epoch
            if self.restore_best:
                self._weights = run.network.get_weights()
        if self._out_of_patience(cost):
            run.stop("early_stopping")

    def on_fit_end(self, run: Run) -> None:
        if self._weights is not None:
            run.network.set_weights(self._weights)
            self._weights = None


class ReduceOnPlateau(Monitor):
    """Lowers the network's `learning_rate` whenever a value stalls for `patience` epochs.

    The rate must be a number, not a schedule, and stays lowered after the fit.

    Args:
        monitor, patience, min_delta, mode: As for `EarlyStopping`.
        factor: Multiplies the rate.
        min_rate: The rate is not lowered beyond this.
    """

    def __init__(
        self,
        monitor: str = "val_loss",
        patience: int = 5,
        *,
        factor: float = 0.2,
        min_rate: float = 1e-8,
        min_delta: float = 0.0,
        mode: Literal["min", "max"] | None = None,
    ) -> None:
        super().__init__(monitor, patience, min_delta, mode)
        self.factor = _checks.real("ReduceOnPlateau: factor", factor, above=0, below=1)
        self.min_rate = _checks.real("ReduceOnPlateau: min_rate", min_rate, above=0)

    def on_fit_begin(self, run: Run) -> None:
        super().on_fit_begin(run)
        if not isinstance(run.network.learning_rate, float):
            raise ValueError(
                "fit: ReduceOnPlateau needs an optimizer whose learning_rate is a number, not "
                f"{run.network.optimizer}. Remove the callback or the schedule."
            )

    def on_epoch_end(self, run: Run) -> None:
        if self._out_of_patience(self._cost(run)):
            self._waited = 0
            rate = run.history["learning_rate"][-1]
            if rate > self.min_rate:
                run.network.learning_rate = max(rate * self.factor, self.min_rate)


class Checkpoint(Monitor):
    """Saves the network as training goes. Each save replaces the last one, or fails whole.

    List it last among the callbacks, so that it saves what the others have changed.

    Args:
        path: The file, for `brisknet.load`.
        every: Save after every so many epochs, and when the fit ends.
        monitor: Instead, save whenever this key of the history is the best of this fit.
        mode: As for `EarlyStopping`.
    """

    def __init__(
        self,
        path: PathLike,
        every: int = 1,
        *,
        monitor: str | None = None,
        mode: Literal["min", "max"] | None = None,
    ) -> None:
        super().__init__("loss" if monitor is None else monitor, 1, 0.0, mode)
        self.path = path
        self.every = _checks.integer("Checkpoint: every", every)
        self.keeps_best = monitor is not None
        if self.keeps_best and self.every != 1:
            raise ValueError("Checkpoint: pass every or monitor, not both.")

    def on_fit_begin(self, run: Run) -> None:
        from brisknet._io import _atomic

        super().on_fit_begin(run)
        _atomic.check_target("Checkpoint", self.path)

    def on_epoch_end(self, run: Run) -> None:
        if self.keeps_best:
            is_due = not self._out_of_patience(self._cost(run))
        else:
            is_due = (run.epoch + 1) % self.every == 0
        if is_due:
            run.network.save(self.path)

    def on_fit_end(self, run: Run) -> None:
        if not self.keeps_best:
            run.network.save(self.path)
