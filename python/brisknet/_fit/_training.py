"""The loop over epochs. Each epoch of gradient descent is one native call."""

import math
from collections.abc import Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from brisknet import metrics
from brisknet._base import _checks
from brisknet._base._types import Array, Data
from brisknet._data import _arrays
from brisknet._engine._model import DivergenceError, Model
from brisknet._fit import _lbfgs
from brisknet._fit._progress import Progress
from brisknet._fit._scaling import fit_scaling
from brisknet._fit._training_data import TrainingData
from brisknet.callbacks import Callback, CallbackLike, History, Monitor, Run
from brisknet.metrics import Metric, MetricsLike
from brisknet.optimizers import LBFGS
from brisknet.schedules import FiniteSchedule, Schedule

if TYPE_CHECKING:
    from brisknet.network import Network


def check_epochs(model: Model, epochs: int | None) -> int:
    if epochs is None:
        return 1000 if isinstance(model.config.optimizer, LBFGS) else 10
    return _checks.integer("fit: epochs", epochs, 1, 2**63 - 1)


def choose_metrics(
    operation: str, model: Model, given: MetricsLike, is_weighted: bool
) -> dict[str, Metric]:
    """Return a classifier's accuracy, and the metrics that the user has given."""
    chosen = metrics.resolve(operation, given)
    for name, metric in chosen.items() if is_weighted else ():
        what = f"{operation}: the rows are weighted, but the metric {name!r}"
        _checks.takes_sample_weight(what, metric)
    return {"accuracy": metrics.accuracy, **chosen} if model.objective.is_classifier else chosen


def _scheduled_rates(operation: str, rate: Any, first: int, count: int) -> Array:
    if isinstance(rate, Schedule):
        return np.asarray(rate(np.arange(first, first + count)))
    rates = list(map(rate, range(first, first + count)))
    for step, value in enumerate(rates, first):
        # A step may take less time than the full check, so plain floats pass on sight.
        if not (isinstance(value, float) and 0 <= value < math.inf):
            what = f"{operation}: the learning rate of step {step}"
            _checks.real(what, np.asarray(value)[()], at_least=0)
    return np.array(rates, np.float64)


def _require_trainable(operation: str, model: Model) -> None:
    if not any(tensor.trainable for tensor in model.architecture.tensors):
        raise ValueError(
            f"{operation}: no layer has weights to train. Add one, or call net.unfreeze()."
        )


def train_on_batch(model: Model, X: Data, y: Data, sample_weight: Data) -> float:
    rates: Any = model.learning_rate
    if rates is None:
        raise ValueError("train_on_batch: LBFGS takes no single steps. Use fit, or Adam.")
    _require_trainable("train_on_batch", model)
    examples = model.batch("train_on_batch", X, y, sample_weight)
    if callable(rates):
        rates = _scheduled_rates("train_on_batch", rates, model.engine.optimizer_steps, 1)
    fit_scaling("train_on_batch", model, [examples])
    model.feature_names = _arrays.column_names(X) or model.feature_names
    try:
        return model.train(model.feed(examples), examples.size, rates, False)[0]
    except model.core.DivergenceError:
        raise DivergenceError.during("train_on_batch", "in this step") from None


def _check_callbacks(given: Any) -> list[CallbackLike]:
    listed = list(given) if isinstance(given, (list, tuple)) else [given]
    for callback in listed:
        if isinstance(callback, type) or not (isinstance(callback, Callback) or callable(callback)):
            raise TypeError(
                "fit: callbacks must be functions or objects such as EarlyStopping(), "
                f"not {callback!r}."
            )
    return listed


class Trainer:
    """One call of `fit`. The constructor checks the settings; `run` trains."""

    def __init__(
        self,
        network: "Network",
        data: TrainingData,
        epochs: int,
        batch_size: int | None,
        shuffle: bool,
        given_metrics: MetricsLike,
        callbacks: CallbackLike | Sequence[CallbackLike],
        time_limit: float | None,
        progress: bool | None,
    ) -> None:
        self.model, self.data = data.model, data
        _require_trainable("fit", self.model)
        self.batch_size = 2**63 - 1
        if batch_size is not None:
            self.batch_size = _checks.integer("fit: batch_size", batch_size, 1, self.batch_size)
        self.shuffle = _checks.flag("fit: shuffle", shuffle)
        self.seconds = math.inf
        if time_limit is not None:
            self.seconds = _checks.real("fit: time_limit", time_limit, above=0)
        self.show_progress = None if progress is None else _checks.flag("fit: progress", progress)

        listed = _check_callbacks(callbacks)
        self.callbacks = [callback for callback in listed if isinstance(callback, Callback)]
        self.epoch_hooks = [c.on_epoch_end if isinstance(c, Callback) else c for c in listed]
        self.metrics = self._choose_metrics(given_metrics)

        self.history = History(loss=[])
        if isinstance(self.model.config.optimizer, LBFGS):
            _lbfgs.check_usable(self.model, data.is_chunked)
        else:
            self.history["learning_rate"] = []
        if data.validation is None:
            self.history.update({name: [] for name in self.metrics})
        else:
            self.history.update({f"val_{name}": [] for name in ("loss", *self.metrics)})
        self.state = Run(network, epochs, self.history)

    def _choose_metrics(self, given: MetricsLike) -> dict[str, Metric]:
        validation = self.data.validation
        is_weighted = (
            self.data.is_weighted if validation is None else validation.weights is not None
        )
        chosen = choose_metrics("fit", self.model, given, is_weighted)
        if validation is None and not given:
            chosen = {}  # scoring the training rows costs a pass of its own, so only on request
        for callback in self.callbacks:
            if isinstance(callback, Monitor):
                name = callback.monitor.removeprefix("val_")
                if name in metrics.BY_NAME and (name == callback.monitor) == (validation is None):
                    chosen.setdefault(name, metrics.BY_NAME[name])
        if chosen and validation is None and self.data.is_chunked:
            raise ValueError("fit: with chunks, metrics need validation_data.")
        self._check_targets(chosen)
        return chosen

    def _check_targets(self, chosen: dict[str, Metric]) -> None:
        """Let built-in metrics refuse their targets now, and not after an epoch of training."""
        objective, validation = self.model.objective, self.data.validation
        # Each try costs a pass over the targets, so skip what the loss's own checks have settled.
        doubtful: list[Metric] = [metrics.balanced_accuracy]
        if not objective.is_classifier:
            doubtful += metrics.BY_NAME.values() if objective.function else [metrics.accuracy]
        for metric in chosen.values():
            if metric in doubtful:
                (scored,) = self.data.parts if validation is None else [validation]
                outputs = np.broadcast_to(0.0, (scored.size, objective.outputs))
                metric(scored.targets[scored.selection], outputs)

    def run(self) -> History:
        self.deadline = perf_counter() + self.seconds
        for callback in self.callbacks:
            callback.on_fit_begin(self.state)
        self.data.prepare()
        self.progress = Progress(self.state, self.show_progress)
        try:
            optimizer = self.model.config.optimizer
            if isinstance(optimizer, LBFGS):
                self._minimize(optimizer)
            else:
                self._descend()
        finally:
            self.progress.close()
        for callback in self.callbacks:
            callback.on_fit_end(self.state)
        return self.history

    def _minimize(self, optimizer: LBFGS) -> None:
        (feed,) = self.data.feeds()
        outcome = _lbfgs.minimize(self.model, feed, optimizer, self.state.epochs, self._end_epoch)
        is_converged = not self.state.stopped and outcome.iterations < self.state.epochs
        if not outcome.iterations:  # it began at the minimum; the history still gets that loss
            self._end_epoch(outcome.loss)
        if is_converged:
            self.history.stop_reason = "converged"

    def _descend(self) -> None:
        model, batch_size, rate_history = self.model, self.batch_size, self.history["learning_rate"]
        self.first_step = model.engine.optimizer_steps
        for epoch in range(self.state.epochs):
            total, seen = 0.0, 0
            rate: Any = model.learning_rate
            rates = rate
            for feed in self.data.feeds():
                size = feed.examples.size
                if type(rate) is not float:
                    rates = self._rates(rate, -(-size // batch_size))
                seconds = max(self.deadline - perf_counter(), 0.0)
                try:
                    loss, rows = model.train(
                        feed, min(batch_size, size), rates, self.shuffle, seconds
                    )
                except model.core.DivergenceError:
                    raise DivergenceError.during("fit", f"in epoch {epoch + 1}") from None
                if rows:
                    total, seen = total + loss * rows, seen + rows
                if rows < size or not seconds:
                    self.state.stop("time_limit")
                    break
            if not seen:
                return
            rate_history.append(
                rate if rates is rate else float(rates[max(rows - 1, 0) // batch_size])
            )
            if not self._end_epoch(total / seen):
                return

    def _rates(self, rate: Any, count: int) -> Array:
        first = self.model.engine.optimizer_steps
        if isinstance(rate, FiniteSchedule) and rate.steps is None:
            steps_per_epoch = sum(-(-size // self.batch_size) for size in self.data.sizes)
            end = self.first_step + self.state.epochs * steps_per_epoch
            start, planned_end = self.model.schedule_span
            if end != planned_end:  # else this fit finishes an interrupted one, on the same curve
                start = self.first_step
            self.model.schedule_span = start, end
            rate, first = rate.spanning(end - start), first - start
        return _scheduled_rates("fit", rate, first, count)

    def _end_epoch(self, loss: float) -> bool:
        """Record an epoch and run the callbacks. Return whether to go on."""
        history, state = self.history, self.state
        history["loss"].append(loss)
        if (validation := self.data.validation_feed) is not None:
            for name, value in self.model.evaluate(validation, self.metrics).items():
                history[f"val_{name}"].append(value)
        elif self.metrics:
            (feed,) = self.data.feeds()
            scores = self.model.evaluate(feed, self.metrics)
            for name in self.metrics:
                history[name].append(scores[name])
        state.epoch += 1
        for hook in self.epoch_hooks:
            hook(state)
        now = perf_counter()
        if now > self.progress.next_draw:
            self.progress.draw()
        if now > self.deadline and not state.stopped and state.epoch + 1 < state.epochs:
            state.stop("time_limit")
        return not state.stopped
