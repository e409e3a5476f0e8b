"""Scores a network on examples, a piece at a time: its losses and the metrics of each output."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from brisknet import metrics
from brisknet._base import _checks
from brisknet._base._types import Array
from brisknet._data import _arrays
from brisknet._data._examples import Examples, Targets, largest_by_row
from brisknet._data._sequences import Sequences
from brisknet._engine import _tally
from brisknet._engine._engine import Engine, Feed, row_numbers
from brisknet._engine._errors import DivergenceError
from brisknet._engine._objective import Objective, PythonLoss
from brisknet._engine._output_loss import OutputLoss
from brisknet.metrics import Metric, MetricsLike

# For each output, its metrics by the keys under which they are reported.
Chosen: TypeAlias = list[dict[str, Metric]]


def choose_metrics(
    operation: str,
    objective: Objective,
    given: MetricsLike | Mapping[str, MetricsLike],
    is_weighted: bool,
) -> Chosen:
    """Return each classifier's accuracy, and the metrics that the user has given."""
    losses = objective.losses
    chosen: Chosen = [{}] * len(losses)
    if type(given) is not tuple or given:
        chosen = _given_metrics(operation, objective, given, is_weighted)
    for index, loss in enumerate(losses):
        own = (
            {"accuracy": metrics.accuracy} | chosen[index] if loss.is_classifier else chosen[index]
        )
        chosen[index] = {objective.key(index, name): metric for name, metric in own.items()}
    return chosen


def _given_metrics(
    operation: str,
    objective: Objective,
    given: MetricsLike | Mapping[str, MetricsLike],
    is_weighted: bool,
) -> Chosen:
    losses, names = objective.losses, [loss.output.name for loss in objective.losses]
    if objective.is_keyed and isinstance(given, Mapping) and _is_by_output(given, names):
        parts = _checks.by_name(f"{operation}: metrics", given, names, required=False)
        chosen = [metrics.resolve(operation, () if part is None else part) for part in parts]
    else:
        listed = metrics.resolve(operation, given)  # type: ignore[arg-type]
        chosen = [listed]
        if len(losses) > 1:
            chosen = [
                {name: f for name, f in listed.items() if _is_for(f, loss, losses)}
                for loss in losses
            ]
    for own in chosen if is_weighted else ():
        for name, metric in own.items():
            what = f"{operation}: the rows are weighted, but the metric {name!r}"
            _checks.takes_sample_weight(what, metric)
    return chosen


def _is_by_output(given: Mapping[str, object], names: Sequence[str]) -> bool:
    """A dict may also give names to functions, which then serve every output."""
    return any(key in names or not callable(value) for key, value in given.items())


def _is_for(metric: Metric, loss: OutputLoss, losses: Sequence[OutputLoss]) -> bool:
    """A built-in metric goes to the outputs of its kind, if there are any. Others go to all."""
    counts_classes = metric in metrics.OF_CLASSES
    has_kind = metric in metrics.BY_NAME.values()
    suited = [other for other in losses if has_kind and other.is_classifier == counts_classes]
    return not suited or loss in suited


class Piece(NamedTuple):
    """Some rows with their scores. Each list has an entry for each output."""

    examples: Examples
    losses: list[float]  # weighted, as they count in the objective
    outputs: list[Array]  # as (rows, values), or with a free length as (all steps, channels)
    penalty: float


def score_pieces(
    operation: str, engine: Engine, objective: Objective, feed: Feed
) -> Iterator[Piece]:
    count = len(objective.losses)
    taps = engine.outputs + [(objective.losses[i].value, True) for i in objective.in_python]
    size = objective.output_size
    for loss, y in zip(objective.losses, feed.examples.targets, strict=True):
        size += loss.outputs * y.mean_length if loss.is_free else 0
    for piece in _tally.pieces(feed.examples, size):
        rows = row_numbers(piece.rows)
        costs, results = engine.native.evaluate(feed.dataset, objective.native, rows, taps)
        values = [result[0] if type(result) is tuple else result for result in results]
        outputs = [array.reshape(len(array), -1) for array in values[:count]]
        for index, array in enumerate(outputs):
            if _arrays.first_nan_row(array) is not None:
                _refuse_nan(operation, piece.output(index), array)
        for index, raw in zip(objective.in_python, values[count:], strict=True):
            loss, prepared = objective.losses[index], feed.prepared
            function = PythonLoss(loss, prepared.targets[index], prepared.weights[index])
            costs[index] = loss.weight * function(raw, piece.selection)[0]
        yield Piece(piece, costs[:count], outputs, costs[count])


def _refuse_nan(operation: str, piece: Targets, outputs: Array) -> None:
    rows = np.arange(len(piece.values))[piece.selection]
    if isinstance(piece.values, Sequences):
        rows = rows.repeat(piece.values.lengths[rows])
    is_bad = np.isnan(outputs).any(axis=1)
    if piece.weights is not None:
        is_bad &= largest_by_row(piece.weights)[rows] > 0
    if is_bad.any():
        raise DivergenceError.in_outputs(operation, rows[is_bad.argmax()])


def scored_targets(loss: OutputLoss, targets: Targets) -> tuple[Targets, int]:
    """Return the targets as metrics take them, and the outputs that go with each of their rows."""
    if not loss.by_position:
        return targets, loss.outputs
    return targets.by_position(
        0 if loss.are_indices(targets.values) else loss.channels
    ), loss.channels


def _is_plain(objective: Objective, examples: Examples, chosen: Chosen) -> bool:
    """Whether one piece holds all of one unweighted output, and at most its accuracy is wanted."""
    loss = objective.losses[0]
    if len(chosen) > 1 or loss.function or loss.is_free or examples.weights[0] is not None:
        return False
    has_accuracy = loss.is_classifier and not loss.reads_logits
    is_known = [*chosen[0].values()] == [metrics.accuracy] * has_accuracy
    return is_known and examples.size * loss.outputs <= _tally.PIECE


def _evaluate_plainly(
    engine: Engine, objective: Objective, feed: Feed, chosen: dict[str, Metric]
) -> dict[str, float] | None:
    """The usual call. On a few rows, pieces and tallies would take longer than the network.

    Return None if the loss is not finite, since then an output may be NaN.
    """
    examples, (loss,) = feed.examples, objective.losses
    rows, taps = row_numbers(examples.rows), engine.outputs if chosen else []
    (cost, penalty), outputs = engine.native.evaluate(feed.dataset, objective.native, rows, taps)
    if not math.isfinite(cost):
        return None
    scores = {"loss": cost + penalty}
    for name in chosen:  # the loss has checked the targets, so the metric need not
        targets = examples.targets[0][examples.selection]
        lines = targets.reshape(-1 if loss.are_indices(targets) else (-1, loss.channels))
        scores[name] = metrics._plain_accuracy(lines, outputs[0].reshape(-1, loss.channels))
    return scores


def evaluate(
    operation: str, engine: Engine, objective: Objective, feed: Feed, chosen: Chosen
) -> dict[str, float]:
    """Return the "loss" with its penalty, each of several outputs' losses, and the metrics."""
    examples, losses = feed.examples, objective.losses
    is_plain = _is_plain(objective, examples, chosen)
    if is_plain and (scores := _evaluate_plainly(engine, objective, feed, chosen[0])):
        return scores
    tallies = {
        index: _tally.Tally(own, *scored_targets(losses[index], examples.output(index)))
        for index, own in enumerate(chosen)
        if own
    }
    totals, done = [0.0] * len(losses), [0] * len(losses)
    for piece in score_pieces(operation, engine, objective, feed):
        for index, loss in enumerate(piece.losses):
            totals[index] += loss * (piece.examples.size / examples.size)
        for index, tally in tallies.items():
            own, rows, outputs = losses[index], piece.examples.rows, piece.outputs[index]
            if own.by_position:
                outputs = outputs.reshape(-1, own.channels)
                rows = None if piece.examples is examples else done[index] + np.arange(len(outputs))
                done[index] += len(outputs)
            tally.add(rows, own.probabilities(outputs))
    scores = {"loss": sum(totals) + piece.penalty}
    if len(losses) > 1:
        scores |= {objective.key(index, "loss"): total for index, total in enumerate(totals)}
    for tally in tallies.values():
        scores |= tally.scores()
    return scores
