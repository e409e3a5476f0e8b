"""Code that `fit` runs after each epoch. Any function of a `Run` is a callback too."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol, TypeAlias

from brisknet import metrics
from brisknet._base import _checks
from brisknet._base._best import Best
from brisknet._base._keywords import translated
from brisknet._base._types import Array, PathLike
from brisknet._engine._state import Bookmark
from brisknet._io import _atomic, _files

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
    """What `fit` returns: a dict of lists with one value per epoch.

    "loss" is the mean over the batches, each from before its step. "learning_rate" is that of the
    last step, and `LBFGS` has none. With validation there is "val_loss", and the name of each
    metric begins with "val_".

    Attributes:
        stop_reason: "epochs", "time_limit", "early_stopping", "callback" or "converged", which
            means that `LBFGS` has met a tolerance or found no lower loss.
        best_epoch: The index of the best epoch that `EarlyStopping` saw, or None.
    """

    stop_reason: str = "epochs"
    best_epoch: int | None = None


class Trainee(Protocol):
    """What the callbacks here need of a `Network`."""

    def get_weights(self) -> list[Array]: ...
    def set_weights(self, arrays: Sequence[Array]) -> None: ...
    def save(self, path: PathLike) -> None: ...
    def _save_with_score(self, path: PathLike, score: dict[str, Any]) -> None: ...
    def _loss_name(self) -> str: ...


class Run:
    """One call of `fit`, as a callback sees it.

    Attributes:
        network: The network. A callback may predict, get or set weights, or set `learning_rate`.
        epochs: The most epochs that this call will train.
        epoch: The index of the epoch that just ended, from 0 in each call.
        history: The values so far. Its keys are there before the first epoch.
        is_mid_epoch: Whether `time_limit` has cut the last epoch short.
    """

    def __init__(
        self,
        network: Trainee,
        epochs: int,
        history: History,
        bookmark: Bookmark,
        fingerprint: Callable[[str], int],
    ) -> None:
        self.network: Any = network  # a user's callback may use all of `Network`
        self._bookmark, self._fingerprint = bookmark, fingerprint
        self.is_mid_epoch = False
        self.epochs = epochs
        self.epoch = -1
        self.history = history
        self.stopped = False

    @property
    def logs(self) -> dict[str, float]:
        """The values of the epoch that just ended."""
        return {name: values[-1] for name, values in self.history.items() if values}

    def stop(self, reason: str = "callback") -> None:
        """End the fit after this epoch.

        Args:
            reason: What the history gets as its `stop_reason`.
        """
        self.stopped = True
        self.history.stop_reason = reason


class Callback:
    """Subclass this to act before or after a fit too; for epochs alone, a function will do.

    Args:
        run: Each method gets the `Run` of the fit that is under way.
    """

    def on_fit_begin(self, run: Run) -> None:
        """Called once the data is checked, before anything changes."""

    def on_epoch_end(self, run: Run) -> None:
        """Called after each epoch and its validation."""

    def on_fit_end(self, run: Run) -> None:
        """Called after the last epoch, unless an exception ended the fit."""


CallbackLike: TypeAlias = Callback | Callable[[Run], object]


class Monitor(Callback):
    """The base of the callbacks that wait for a value to improve.

    Each fit starts afresh, unless it finishes an interrupted one.
    """

    def __init__(
        self, monitor: str, patience: int, min_delta: float, mode: Literal["min", "max"] | None
    ) -> None:
        owner = type(self).__name__
        if not isinstance(monitor, str):
            raise TypeError(f"{owner}: monitor must be a name such as 'val_loss', not {monitor!r}.")
        self.monitor = monitor
        self.patience = _checks.integer(f"{owner}: patience", patience)
        self.min_delta = _checks.real(f"{owner}: min_delta", min_delta, at_least=0)
        # A key may begin with "val_" and with an output's name.
        name = next(
            (n for n in ("loss", *metrics.BY_NAME) if f"_{monitor}".endswith(f"_{n}")), None
        )
        if mode is None and name is None:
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
        data = run._fingerprint(self.monitor)
        self._key = f"{type(self).__name__}/{self.monitor}/{self.mode}/{self.patience}/{data}"
        noted = run._bookmark.monitors.get(self._key)
        self._best = Best() if noted is None else Best(*noted[:3])
        self._best.weights = run._bookmark.weights.get(self._key)
        self._epochs_seen = run._bookmark.first_epoch if noted is None else noted[3]

    def _has_missed(self, epoch_start: int) -> bool:
        """Whether an interrupt kept from it the epoch that began at this value of `net.epochs`."""
        return self._epochs_seen == epoch_start

    def _cost(self, run: Run) -> float:
        """Return the latest value, signed so that less is better."""
        value = run.history[self.monitor][-1]
        return value if self.mode == "min" else -value

    def _remember(self, run: Run) -> None:
        """Put the patience and the best weights where a saved network will hold them."""
        best = self._best
        if best.weights is not None:
            run._bookmark.weights[self._key] = best.weights
        run._bookmark.monitors[self._key] = best.cost, best.mark, best.waited, run.network.epochs


class EarlyStopping(Monitor):
    """Stops once a value has not improved for `patience` epochs in a row.

    Args:
        monitor: A key of the history, such as "val_loss", "val_accuracy" or "loss".
        patience: How many epochs to wait.
        min_delta: A smaller gain does not renew the patience.
        mode: "min" or "max"; needed only for a metric of your own.
        restore_best: End with the best epoch's weights, also when epochs or time run out.
    """

    @translated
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

    def _has_missed(self, epoch_start: int) -> bool:
        # With its patience used up, the interrupt came before the stop that it had asked for.
        return super()._has_missed(epoch_start) or self._best.waited >= self.patience

    def on_epoch_end(self, run: Run) -> None:
        if run.is_mid_epoch:  # a resumed fit will count this epoch, once it is whole
            return
        if self._best.record(self._cost(run), self.min_delta):
            run.history.best_epoch = run.epoch
            if self.restore_best:
                self._best.weights = run.network.get_weights()
        self._remember(run)
        if self._best.waited >= self.patience:
            run.stop("early_stopping")

    def on_fit_end(self, run: Run) -> None:
        weights, self._best.weights = self._best.weights, None
        if run.is_mid_epoch and self._cost(run) < self._best.cost:
            run.history.best_epoch, weights = run.epoch, None
        is_unfinished = run.is_mid_epoch or (run.stopped and run.epoch + 1 < run.epochs)
        if not is_unfinished or run.history.stop_reason == "early_stopping":
            run._bookmark.monitors.pop(self._key, None)
            run._bookmark.weights.pop(self._key, None)
        elif weights is not None and "last" not in run._bookmark.weights:
            last = run.network._model.engine.snapshot()
            run._bookmark.weights["last"] = list(last.weights)
            if last.unaveraged:
                run._bookmark.weights["last unaveraged"] = list(last.unaveraged)
        if weights is not None:
            run.network.set_weights(weights)


class ReduceOnPlateau(Monitor):
    """Lowers the network's `learning_rate` whenever a value stalls for `patience` epochs.

    The rate must be a number, not a schedule, and stays lowered after the fit.

    Args:
        monitor, patience, min_delta, mode: As for `EarlyStopping`.
        factor: Multiplies the rate.
        min_rate: The rate is not lowered beyond this.
    """

    @translated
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
        if run.is_mid_epoch:  # a resumed fit will count this epoch, once it is whole
            return
        self._best.record(self._cost(run), self.min_delta)
        if self._best.waited >= self.patience:
            self._best.waited = 0
            rate = run.history["learning_rate"][-1]
            if rate > self.min_rate:
                run.network.learning_rate = max(rate * self.factor, self.min_rate)
        self._remember(run)


class Checkpoint(Monitor):
    """Saves the network as training goes. Each save replaces the last one, or fails whole.

    List it last among the callbacks, so that it saves what the others have changed.

    Args:
        path: The file, for `brisknet.load`.
        every: Save after every so many epochs, and when the fit ends.
        monitor: Instead, save whenever this key of the history beats the file's. The file holds
            its value. That is ignored only if another `Checkpoint` measured it on other targets or
            with another loss.
        mode: As for `EarlyStopping`.
    """

    @translated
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
        self._written: dict[str, Any] = {}
        if self.keeps_best and self.every != 1:
            raise ValueError("Checkpoint: pass every or monitor, not both.")

    def on_fit_begin(self, run: Run) -> None:
        super().on_fit_begin(run)
        _atomic.check_target("Checkpoint", self.path)
        if self.keeps_best:
            self._measure = f"{self.monitor}/{self.mode}/{run._fingerprint(self.monitor)}"
            if self.monitor.endswith("loss"):
                self._measure += f"/{run.network._loss_name()}"
            saved = _files.saved_score(self.path)
            if saved and (saved == self._written or saved["measure"] == self._measure):
                self._best.cost = saved["cost"]

    def _has_missed(self, epoch_start: int) -> bool:
        return self.keeps_best  # an epoch that it has seen before does not beat the file

    def on_epoch_end(self, run: Run) -> None:
        if not self.keeps_best:
            if (run.epoch + 1) % self.every == 0:
                run.network.save(self.path)
        elif self._best.record(cost := self._cost(run)):
            # JSON has no infinity.
            score = {"measure": self._measure, "cost": max(cost, -sys.float_info.max)}
            run.network._save_with_score(self.path, score)
            self._written = score

    def on_fit_end(self, run: Run) -> None:
        if not self.keeps_best:
            run.network.save(self.path)
