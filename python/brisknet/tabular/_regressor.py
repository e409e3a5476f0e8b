"""Regression on a table's rows, with quantiles of the outcome."""

import functools
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from brisknet._base import _checks
from brisknet._base._types import Array, Data
from brisknet.network import Network
from brisknet.tabular import _extrapolation, _recipe, _targets
from brisknet.tabular._base import BaseTabular
from brisknet.tabular._encoding.encoder import Block
from brisknet.tabular._ensemble import Workshop, mean_logits
from brisknet.tabular._errors import SHARE_OF_TIME, ErrorModel
from brisknet.tabular._member import Task
from brisknet.tabular._reading.doubts import Doubts
from brisknet.tabular._reading.numbers import NumberNotation
from brisknet.tabular._sample import Sample
from brisknet.tabular._schema import restore
from brisknet.tabular._target_scale import TargetScale, find_wild
from brisknet.tabular._targets import Target

if TYPE_CHECKING:
    from brisknet._io._files import Contents
    from brisknet.network import Network


def _r2(truth: Array, predicted: Array, weights: Array) -> float:
    unit = np.abs(truth).max(axis=0).clip(min=np.finfo(float).tiny)  # lest squares overflow
    return float(r2_score(truth / unit, predicted / unit, sample_weight=weights))


class TabularRegressor(RegressorMixin, BaseTabular):  # type: ignore[misc]
    """An ensemble of networks that predicts numbers from a table, with intervals.

    Each member holds out one fold of the rows, on which its best epoch is chosen. A skewed target
    is learned on a log scale, and one that is never negative gets no negative prediction.

    Args:
        effort: Trades time for accuracy. A fit takes roughly this many times as long as at 1.
        n_members: The number of members, and so of folds.
        cv: A scikit-learn splitter, a list of (train, test) row numbers, or a number of folds.
            Each split gets at least one member. By default the folds are random, but a row's
            copies, or its group, share its fold.
        column_kinds: Overrides how columns are read: {name: kind}, where a kind is "number",
            "boolean", "date", "duration", "category" or "ignore". In place of a kind, "1,234.5",
            "1.234,5", "day/month/year", "month/day/year", "year/month/day" or "day/month" also
            gives the notation. An array's columns are named 0, 1, ...
        time_limit: Seconds within which to finish, by training less, and on a sample if need be.
        precision: "float32", "bfloat16" or "float64", as for `Network`.
        n_jobs: How many members train at once. None takes every core, or the joblib backend's.
        progress: Show a bar. By default, only long fits in a terminal or notebook do.
        random_state: Decides the folds and the members' seeds. None differs from fit to fit.

    Attributes:
        oof_prediction_: For each training row, the prediction of the member that held it out,
            or NaN if none did.
        oof_score_: The weighted R² of `oof_prediction_`.
        column_kinds_: How each column was read.
    """

    _file_kind = "tabular_regressor"

    def _learn_targets(
        self, targets: list[Target], weights: Array, doubts: Doubts
    ) -> tuple[Array, Array]:
        found = [_targets.learn_notation(target, doubts) for target in targets]
        self._notations = [notation for notation in found if notation is not None]
        if len(self._notations) < len(targets):  # the error waits for X's own doubts
            return np.zeros((len(weights), len(targets))), weights
        self._target_names = [target.name for target in targets]
        truth, used = self._encode_targets(targets)[0], np.flatnonzero(weights)
        weights = weights.copy()
        for name, values in zip(self._target_names, truth[used].T, strict=True):
            if len(wild := used[find_wild(values)]):
                weights[wild] = 0
                listed = f"row{'s' * (len(wild) > 1)} {', '.join(map(str, wild[:10]))}"
                self._notes.append(f"Left out, since {name} lies far beyond the rest: {listed}.")
        return truth, weights

    def _encode_targets(self, targets: list[Target]) -> tuple[Array, Array]:
        truth = np.column_stack(list(map(_targets.as_numbers, targets, self._notations)))
        return truth, np.ones(len(truth))

    def _train(self, workshop: Workshop, sample: Sample) -> None:
        truth, layout = sample.rows.y, self._encoder.layout
        scales = list(map(TargetScale.learn, truth[: sample.training_rows].T))
        rows = sample.rows._replace(
            y=np.column_stack(list(map(TargetScale.apply, scales, truth.T)))
        )

        recipe = _recipe.for_target(sample.training_rows, self.effort, is_classifier=False)
        task = Task(recipe, layout, self.n_outputs_, "mse")
        fitted = workshop.train(task, rows, 1 - SHARE_OF_TIME)
        held = fitted.held_out
        predicted, weights = fitted.out_of_fold[held], rows.weights_of(held)
        triples = zip(scales, predicted.T, rows.y[held].T, strict=True)
        self._scales = [scale.corrected(guess, z, weights) for scale, guess, z in triples]
        self._members, self._widens = fitted.members, True
        self.oof_score_ = _r2(truth[held], self._expected(predicted), weights)
        logits = sample.in_place(fitted.out_of_fold, functools.partial(mean_logits, self._members))
        self.oof_prediction_ = self._shaped_as_y(self._expected(logits))
        for name, notation, scale in zip(self._target_names, self._notations, scales, strict=True):
            if phrases := notation.describe() + scale.describe():
                self._notes.append(f"{name}: {'; '.join(phrases)}")

        recipe = _recipe.for_errors(len(held), self.effort)
        self._errors = ErrorModel.learn(workshop, recipe, layout, rows, sample.copies, fitted)

    def _expected(self, logits: Array) -> Array:
        return np.column_stack(list(map(TargetScale.expected, self._scales, logits.T)))

    def _shaped_as_y(self, values: Array) -> Array:
        return values if self._is_2d else values[..., 0]

    def _predict_columns(self, X: Data) -> Array:
        blocks = self._blocks(X)
        return np.concatenate([self._expected(mean_logits(self._members, b.X)) for b in blocks])

    def predict(self, X: Data) -> Array:
        """Return the expected target, as (rows,) or (rows, targets)."""
        return self._shaped_as_y(self._predict_columns(X))

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return R², averaged over the targets. Text in y is read as it was in training."""
        predicted = self._predict_columns(X)
        targets, weights = self._read_for_score(X, y, sample_weight, len(predicted))
        return _r2(self._encode_targets(targets)[0], predicted, weights)

    def predict_quantiles(self, X: Data, quantiles: Data = (0.05, 0.5, 0.95)) -> Array:
        """Return each outcome's quantiles, as (rows, quantiles) or (rows, quantiles, targets).

        They never cross. With n training rows, those beyond 1 / (n + 1) are no further out.
        They spread out for a row whose numbers or dates lie beyond those of training.
        """
        what = "predict_quantiles: each quantile"
        levels = np.array([_checks.real(what, q, above=0, below=1) for q in np.ravel(quantiles)])
        return np.concatenate([self._quantiles(block, levels) for block in self._blocks(X)])

    def _quantiles(self, block: Block, levels: Array) -> Array:
        predict = functools.partial(mean_logits, self._members)
        predicted = predict(block.X)
        z = predicted[:, None] + self._errors.quantiles(
            block.X, self._encoder.layout, predicted, levels
        )
        if self._widens:
            spread = _extrapolation.uncertainty(self._encoder, block, predict, self.n_outputs_)
            z += ndtri(levels)[:, None] * spread[:, None]
        columns = [scale.invert(z[..., target]) for target, scale in enumerate(self._scales)]
        return self._shaped_as_y(np.stack(columns, axis=-1))

    def predict_interval(self, X: Data, coverage: float = 0.9) -> tuple[Array, Array]:
        """Return lower and upper bounds, shaped as `predict`, that hold this share of outcomes."""
        tail = (1 - _checks.real("predict_interval: coverage", coverage, above=0, below=1)) / 2
        bounds = self.predict_quantiles(X, (tail, 1 - tail))
        return bounds[:, 0], bounds[:, 1]

    def _describe(self) -> tuple[list[Network], dict[str, Any], dict[str, Array]]:
        members, typical, scores = self._errors
        described = {
            "scales": list(map(asdict, self._scales)),
            "notations": list(map(asdict, self._notations)),
            "members": len(self._members),
            "widens": self._widens,
        }
        return [*self._members, *members], described, {"typical": typical, "scores": scores}

    def _restore(self, contents: "Contents[Network]") -> None:
        networks, described, arrays = contents
        self._scales = restore(list[TargetScale], described["scales"], "a target's scale")
        self._notations = restore(list[NumberNotation], described["notations"], "a notation")
        self._widens = restore(bool, described["widens"], "widens")
        self.n_outputs_ = len(self._scales)
        if len(self._notations) != self.n_outputs_ or not (self._is_2d or self.n_outputs_ == 1):
            raise ValueError("the targets' scales, notations and shape do not agree.")
        count = restore(int, described["members"], "members")
        self._members = list(networks[:count])
        self._require_fitting(self._members, self.n_outputs_)
        self._errors = ErrorModel(list(networks[count:]), arrays["typical"], arrays["scores"])
        self._errors.check(self._encoder.layout, self.n_outputs_)
