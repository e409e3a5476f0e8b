"""`Network`'s `fit` and `train_on_batch`: their checks, history and callbacks."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from brisknet import metrics
from brisknet._base import _checks
from brisknet._base._types import Data
from brisknet._engine import _derivatives, _scoring, _tally
from brisknet._engine._engine import Feed
from brisknet._engine._errors import DivergenceError
from brisknet._engine._model import Model
from brisknet._engine._objective import Objective
from brisknet._fit import _lbfgs, _rates, _resuming
from brisknet._fit._epochs import EpochLoop
from brisknet._fit._progress import Progress
from brisknet._fit._scaling import fit_scaling, refuse_one_row, refuse_unmeasured
from brisknet._fit._training_data import TrainingData
from brisknet.callbacks import Callback, CallbackLike, History, Monitor, Run, Trainee
from brisknet.metrics import Metric, MetricsLike
from brisknet.optimizers import LBFGS


def check_epochs(model: Model, epochs: int | None) -> int:
    if epochs is None:
        return 1000 if isinstance(model.config.optimizer, LBFGS) else 10
    return _checks.integer("fit: epochs", epochs, 1, 2**63 - 1)


def _require_trainable(operation: str, model: Model) -> None:
    if not any(tensor.trainable for tensor in model.architecture.tensors):
        raise ValueError(
            f"{operation}: no layer has weights to train. Add one, or call net.unfreeze()."
        )
    for name, label in model.moved_outputs.items():
        output = f"the output {name!r}" if model.objective.is_keyed else "the output"
        raise ValueError(
            f"{operation}: {label} moves the input but not y, and {output} has a target at each "
            "pixel or step, so the two would no longer match. Remove the layer, and move X and y "
            "together before training. If y is meant to stay, end the network with Flatten()."
        )


def train_on_batch(model: Model, X: Data, y: Data, sample_weight: Data) -> float:
    rates = _rate_of_one_step("train_on_batch", model)
    examples = model.reader.batch("train_on_batch", X, y, sample_weight)
    if not model.scaling_fitted:
        refuse_one_row("train_on_batch", model, examples)
        fit_scaling("train_on_batch", model, [examples], sample_weight is not None)
    model.reader.target_names = model.reader.target_columns(
        "train_on_batch: y", y, model.reader.target_names
    )
    feed = model.engine.feed(model.objective, examples)
    return _take_step("train_on_batch", model, X, model.objective, feed, rates)


def train_on_gradient(model: Model, X: Data, output_gradient: Data) -> None:
    rates = _rate_of_one_step("train_on_gradient", model)
    if not model.scaling_fitted:
        refuse_unmeasured("train_on_gradient", model)
    objective, feed = _derivatives.given_gradient(model, X, output_gradient)
    _take_step("train_on_gradient", model, X, objective, feed, rates)


def _rate_of_one_step(operation: str, model: Model) -> Any:
    rate = model.learning_rate
    if rate is None:
        raise ValueError(f"{operation}: LBFGS takes no single steps. Use fit, or Adam.")
    _require_trainable(operation, model)
    if not callable(rate):
        return rate
    step = model.engine.counters.optimizer_steps
    _rates.refuse_ended(operation, rate, step)
    return _rates.scheduled(operation, rate, step, 1)


def _take_step(
    operation: str, model: Model, X: Data, objective: Objective, feed: Feed, rates: Any
) -> float:
    engine, reader = model.engine, model.reader
    model.bookmark = None
    reader.feature_names = reader.column_names(X, reader.feature_names)
    try:
        return engine.train(objective, model.rule, feed, feed.examples.size, rates)[0]
    except engine.core.DivergenceError:
        raise DivergenceError.during(operation, "in this step") from None


def _check_callbacks(given: Any) -> list[CallbackLike]:
    listed = list(given) if isinstance(given, (list, tuple)) else [given]
    for callback in listed:
        if isinstance(callback, type) or not (isinstance(callback, Callback) or callable(callback)):
            raise TypeError(
                "fit: callbacks must be functions or objects such as EarlyStopping(), "
                f"not {callback!r}."
            )
    return listed


def _shown_logs(run: Run) -> dict[str, float]:
    return {name: value for name, value in run.logs.items() if name != "learning_rate"}


class Trainer(EpochLoop):
    """One call of `fit`. The constructor checks the settings; `run` trains."""

    def __init__(
        self,
        network: Trainee,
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
        self.engine, self.objective = self.model.engine, self.model.objective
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
        self.metrics: _scoring.Chosen = []
        if given_metrics or self.callbacks or data.validation is not None:
            self.metrics = self._choose_metrics(given_metrics)

        self.history = History(loss=[])
        if isinstance(self.model.config.optimizer, LBFGS):
            _lbfgs.check_usable(self.model.architecture, data.is_chunked)
        else:
            self.rule = self.model.rule
            self.history["learning_rate"] = []
        self.scored = [name for own in self.metrics for name in own]
        for name in self.scored if data.validation is None else ():
            self.history[name] = []
        if data.validation is not None:
            losses = [self.objective.key(i, "loss") for i in range(len(self.objective.losses))]
            self.history.update({f"val_{name}": [] for name in ("loss", *losses, *self.scored)})
        self.parts = len(data.sizes)
        self.start = _resuming.find_start(self.model, data, epochs, self.batch_size, self.shuffle)
        if callable(rate := self.model.learning_rate) and not self.start.finishes_earlier:
            _rates.refuse_ended("fit", rate, self.engine.counters.optimizer_steps)
        self.state = Run(network, epochs, self.history, self.start.bookmark, data.fingerprint_of)

    def _choose_metrics(self, given: MetricsLike) -> _scoring.Chosen:
        objective, validation = self.objective, self.data.validation
        is_weighted = self.data.is_weighted if validation is None else validation.is_weighted
        chosen: _scoring.Chosen = [{} for _ in objective.losses]
        if given or validation is not None:  # scoring the training rows costs a pass of its own
            chosen = _scoring.choose_metrics("fit", objective, given, is_weighted)
        watched = {callback.monitor for callback in self.callbacks if isinstance(callback, Monitor)}
        for index, own in enumerate(chosen if watched else ()):
            for name, metric in metrics.BY_NAME.items():
                key = objective.key(index, name)
                if (key if validation is None else f"val_{key}") in watched:
                    own.setdefault(key, metric)
        if any(chosen) and validation is None and self.data.is_chunked:
            raise ValueError("fit: with chunks, metrics need validation_data.")
        for index, own in enumerate(chosen):
            if own:
                self._check_targets(index, own)
        return chosen

    def _check_targets(self, index: int, chosen: dict[str, Metric]) -> None:
        """Let built-in metrics refuse their targets now, and not after an epoch of training."""
        loss, validation = self.objective.losses[index], self.data.validation
        # Each try costs a pass over the targets, so skip what the loss's own checks have settled.
        doubtful: list[Metric] = [metrics.balanced_accuracy, metrics.auc]
        if not loss.is_classifier:
            doubtful += metrics.BY_NAME.values() if loss.function else metrics.OF_CLASSES
        if tried := {name: metric for name, metric in chosen.items() if metric in doubtful}:
            (scored,) = self.data.parts if validation is None else [validation]
            targets, width = _scoring.scored_targets(loss, scored.output(index))
            tally = _tally.Tally(tried, targets, width)
            for piece in _tally.pieces(targets, width):
                tally.add(piece.rows, np.zeros((piece.size, width)))
            tally.scores()

    def run(self) -> History:
        self.deadline = perf_counter() + self.seconds
        for callback in self.callbacks:
            callback.on_fit_begin(self.state)
        self.data.prepare()
        self.progress = Progress(
            self.state.epochs, self.show_progress, partial(_shown_logs, self.state), unit="epoch"
        )
        try:
            optimizer = self.model.config.optimizer
            if isinstance(optimizer, LBFGS):
                self._minimize(optimizer)
            else:
                start = self.start
                _resuming.place_bookmark(self.model, start.bookmark)
                self._rates = _rates.Rates(self.model, start.steps)
                if not self.callbacks or self._catch_up():
                    self.descend(self.state.epochs, start.parts_done, start.steps_done)
        finally:
            self.progress.close()
        for callback in self.callbacks:
            callback.on_fit_end(self.state)
        return self.history

    def _catch_up(self) -> bool:
        """Show the monitors an epoch that was interrupted after its last step and before its score.

        The engine had counted that epoch, so it is not trained again. Return whether to go on.
        """
        start, state = self.start, self.state
        epoch_start = self.engine.counters.epochs - self.parts
        is_between_epochs = start.finishes_earlier and not (start.parts_done or start.steps_done)
        if not is_between_epochs or epoch_start < start.bookmark.first_epoch:
            return True
        behind = [
            callback
            for callback in self.callbacks
            if isinstance(callback, Monitor)
            and callback.monitor not in ("loss", "learning_rate")  # those cannot be scored again
            and callback._has_missed(epoch_start)
        ]
        if not behind:
            return True
        rate = self.model.learning_rate
        logs = {"loss": math.nan, "learning_rate": rate if isinstance(rate, float) else math.nan}
        history = History({name: [value] for name, value in (logs | self._scores()).items()})
        missed = Run(state.network, state.epochs, history, start.bookmark, self.data.fingerprint_of)
        for callback in behind:
            callback.on_epoch_end(missed)
        if missed.stopped:
            self.history.update(history)
            state.stop(history.stop_reason)
        return not missed.stopped

    def _minimize(self, optimizer: LBFGS) -> None:
        (feed,) = self.data.feeds()
        outcome = _lbfgs.minimize(
            self.engine, self.objective, feed, optimizer, self.state.epochs, self._record
        )
        is_converged = not self.state.stopped and outcome.iterations < self.state.epochs
        if not outcome.iterations:  # it began at the minimum; the history still gets that loss
            self._record(outcome.loss)
        if is_converged:
            self.history.stop_reason = "converged"

    def feeds(self) -> Iterable[Feed]:
        return self.data.feeds()

    def rates(self, steps: int) -> Any:
        return self._rates(steps)

    def divergence(self, moment: str) -> DivergenceError:
        self.model.bookmark = None  # the optimizer has started afresh, so this fit cannot go on
        return DivergenceError.during("fit", moment)

    def end_epoch(self, loss: float, rows: int, rate: float, is_whole: bool) -> bool:
        self.history["learning_rate"].append(rate)
        if not is_whole:
            self.state.is_mid_epoch = True
            self.state.stop("time_limit")
        return self._record(loss)

    def _scores(self) -> dict[str, float]:
        """Score the present weights, under the keys of the history."""
        if (validation := self.data.validation_feed) is not None:
            scores = _scoring.evaluate(
                "fit: validation", self.engine, self.objective, validation, self.metrics
            )
            return {f"val_{name}": value for name, value in scores.items()}
        if not self.scored:
            return {}
        (feed,) = self.data.feeds()
        scores = _scoring.evaluate("fit", self.engine, self.objective, feed, self.metrics)
        return {name: scores[name] for name in self.scored}

    def _record(self, loss: float) -> bool:
        """Record an epoch and run the callbacks. Return whether to go on."""
        history, state = self.history, self.state
        history["loss"].append(loss)
        for name, value in self._scores().items():
            history[name].append(value)
        state.epoch += 1
        for hook in self.epoch_hooks:
            hook(state)
        self.progress.advance()
        if perf_counter() > self.deadline and not state.stopped and state.epoch + 1 < state.epochs:
            state.stop("time_limit")
        return not state.stopped
