"""Regression on a table's rows, with quantiles of the outcome."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from brisknet._base import _checks
from brisknet._base._types import Array, Data
from brisknet.losses import Tweedie
from brisknet.network import Network
from brisknet.tabular import _extrapolation, _recipe, _targets
from brisknet.tabular._base import BaseTabular
from brisknet.tabular._encoding.encoder import Block
from brisknet.tabular._ensemble import Ensemble
from brisknet.tabular._ensemble_trainer import EnsembleTrainer
from brisknet.tabular._errors import SHARE_OF_TIME, ErrorModel
from brisknet.tabular._explanation import Explanation, Reading, without_last_axis
from brisknet.tabular._member import Task
from brisknet.tabular._reading.doubts import Doubts
from brisknet.tabular._reading.numbers import NumberNotation
from brisknet.tabular._sample import Sample
from brisknet.tabular._schema import restore
from brisknet.tabular._shrinkage import shrink
from brisknet.tabular._target_scale import TargetScale, find_wild
from brisknet.tabular._targets import Target

if TYPE_CHECKING:
    from brisknet._io._files import Contents
    from brisknet._io._onnx import Value

_WILDEST_SIGNAL = 6  # deviations, lest one row decide a level's statistics
_LOSSES = {
    "squared_error": "mse",
    "absolute_error": "mae",
    "poisson": "poisson",
    "tweedie": "tweedie",
}


def _r2(truth: Array, predicted: Array, weights: Array) -> float:
    largest = np.maximum(np.abs(truth), np.abs(predicted)).max(axis=0)
    unit = largest.clip(min=np.finfo(float).tiny)  # lest squares overflow
    return float(r2_score(truth / unit, predicted / unit, sample_weight=weights))


class TabularRegressor(RegressorMixin, BaseTabular):  # type: ignore[misc]
    """An ensemble of networks that predicts numbers from a table, with intervals.

    Each member holds out one fold of the rows, and training goes on while the loss on those falls.
    A target that is never negative gets no negative prediction.

    Args:
        loss: "squared_error" predicts the mean, and "absolute_error" the median; both learn a
            skewed target on a log scale. "poisson" predicts the mean of counts, and "tweedie" of
            amounts that are often zero; neither takes a negative target.
        tweedie_power: Between 1 and 2: the power of the mean with which the variance grows.
        effort: Trades time for accuracy. From 4 on, several recipes are tried and blended.
        n_members: The number of members, and so of folds.
        cv: A scikit-learn splitter, a list of (train, test) row numbers, or a number of folds.
            Each split gets at least one member. By default the folds are random, but a row's
            copies, or its group, share its fold.
        column_kinds: Overrides how columns are read: {name: kind}, where a kind is "number",
            "boolean", "date", "duration", "category", "text" or "ignore". In place of a kind,
            "1,234.5", "1.234,5", "day/month/year", "month/day/year", "year/month/day" or
            "day/month" also gives the notation. An array's columns are named 0, 1, ...
        time_limit: Seconds within which to finish, by training less, and on a sample if need be.
        precision: "float32", "bfloat16" or "float64", as for `Network`.
        n_jobs: How many members train at once. None takes every core, or the joblib backend's.
        progress: Show a bar. By default, only long fits in a terminal or notebook do.
        random_state: Decides the folds and the members' seeds. None differs from fit to fit.

    Attributes:
        oof_prediction_: For each training row, the prediction of the member that held it out,
            or NaN if none did.
        oof_score_: The weighted R² of `oof_prediction_`.
        feature_importances_: For each column of X, its share of the predictions' variation.
        column_kinds_: How each column was read.
    """

    _file_kind = "tabular_regressor"

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        tweedie_power: float = 1.5,
        effort: float = 1.0,
        n_members: int = 6,
        cv: Any = None,
        column_kinds: Mapping[Any, str] | None = None,
        time_limit: float | None = None,
        precision: str = "float32",
        n_jobs: int | None = None,
        progress: bool | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        super().__init__(
            effort=effort,
            n_members=n_members,
            cv=cv,
            column_kinds=column_kinds,
            time_limit=time_limit,
            precision=precision,
            n_jobs=n_jobs,
            progress=progress,
            random_state=random_state,
        )
        self.loss = loss
        self.tweedie_power = tweedie_power

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self._is_exponential
        return tags

    @property
    def _is_exponential(self) -> bool:
        return self.loss in ("poisson", "tweedie")

    def _check_settings(self) -> None:
        super()._check_settings()
        _checks.choice("TabularRegressor: loss", self.loss, _LOSSES)
        _checks.real("TabularRegressor: tweedie_power", self.tweedie_power, above=1, below=2)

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
            self._require_in_range(name, values)
            # A rare large claim is what these losses are for.
            if not self._is_exponential and len(wild := used[find_wild(values)]):
                weights[wild] = 0
                listed = f"row{'s' * (len(wild) > 1)} {', '.join(map(str, wild[:10]))}"
                self._notes.append(f"Left out, since {name} lies far beyond the rest: {listed}.")
        return truth, weights

    def _require_in_range(self, name: str, values: Array) -> None:
        if self._is_exponential and values.min() < 0:
            raise ValueError(
                f"{name} holds {values.min():g}, but loss={self.loss!r} takes no negative target. "
                "Mend those rows, or use loss='squared_error'."
            )

    def _signals(self, truth: Array, training_rows: int) -> Array:
        scaled = [TargetScale.learn(own[:training_rows]).apply(own) for own in truth.T]
        return np.column_stack(scaled).clip(-_WILDEST_SIGNAL, _WILDEST_SIGNAL)

    def _encode_targets(self, targets: list[Target]) -> tuple[Array, Array]:
        truth = np.column_stack(list(map(_targets.as_numbers, targets, self._notations)))
        return truth, np.ones(len(truth))

    def _train(self, trainer: EnsembleTrainer, sample: Sample) -> None:
        truth, layout = sample.rows.y, self._encoder.layout
        self._require_in_range("y_val", truth)
        learn = TargetScale.proportional if self._is_exponential else TargetScale.learn
        scales = list(map(learn, truth[: sample.training_rows].T))
        rows = sample.rows._replace(
            y=np.column_stack(list(map(TargetScale.apply, scales, truth.T)))
        )

        recipe = _recipe.for_target(sample.training_rows, self.effort, is_classifier=False)
        loss = Tweedie(self.tweedie_power) if self.loss == "tweedie" else _LOSSES[self.loss]
        task = Task(recipe, layout, self.n_outputs_, loss)
        fitted = shrink(trainer.train(task, rows, 1 - SHARE_OF_TIME), rows, loss)
        held = fitted.held_out
        predicted, weights = fitted.out_of_fold[held], rows.weights_of(held)
        if self.loss == "squared_error":  # a median needs no correction for the logarithm
            triples = zip(scales, predicted.T, rows.y[held].T, strict=True)
            scales = [scale.corrected(guess, z, weights) for scale, guess, z in triples]
        self._scales, self._ensembles, self._widens = scales, [fitted.ensemble], True
        self.oof_score_ = _r2(truth[held], self._expected(predicted), weights)
        logits = sample.in_place(fitted.out_of_fold, fitted.ensemble.mean)
        self.oof_prediction_ = self._shaped_as_y(self._expected(logits))
        for name, notation, scale in zip(self._target_names, self._notations, scales, strict=True):
            if phrases := notation.describe() + scale.describe():
                self._notes.append(f"{name}: {'; '.join(phrases)}")

        recipe = _recipe.for_errors(len(held), self.effort)
        self._errors = ErrorModel.learn(trainer, recipe, layout, rows, sample.copies, fitted)

    def _expected(self, logits: Array) -> Array:
        expected = np.empty(logits.shape)
        for target, scale in enumerate(self._scales):
            expected[:, target] = scale.expected(logits[:, target])
        return expected

    def _shaped_as_y(self, values: Array) -> Array:
        return values if self._is_2d else values[..., 0]

    def _predict_columns(self, X: Data) -> Array:
        blocks = list(map(self._predict_encoded, self._matrices(X)))
        return np.concatenate(blocks) if len(blocks) > 1 else blocks[0]

    def _predict_encoded(self, X: Array) -> Array:
        return self._expected(self._ensembles[0].mean(X))

    def predict(self, X: Data) -> Array:
        """Return the mean, or the median under "absolute_error", as (rows,) or (rows, targets)."""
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

        Args:
            quantiles: Levels between 0 and 1.
        """
        what = "predict_quantiles: each quantile"
        levels = np.array([_checks.real(what, q, above=0, below=1) for q in np.ravel(quantiles)])
        return np.concatenate([self._quantiles(block, levels) for block in self._blocks(X)])

    def _quantiles(self, block: Block, levels: Array) -> Array:
        predict = self._ensembles[0].mean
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
        """Return lower and upper bounds, shaped as `predict`, for each outcome.

        Args:
            coverage: The share of the outcomes that they should hold, between 0 and 1.
        """
        tail = (1 - _checks.real("predict_interval: coverage", coverage, above=0, below=1)) / 2
        bounds = self.predict_quantiles(X, (tail, 1 - tail))
        return bounds[:, 0], bounds[:, 1]

    def _readings(self) -> list[Reading]:
        (ensemble,) = self._ensembles

        def link(logits: Array) -> Array:
            return self._expected(np.exp(logits) if ensemble.is_exponential else logits)

        return [Reading(ensemble, np.eye(self.n_outputs_), link, self._predict_encoded)]

    def explain(self, X: Data) -> Explanation:
        """Return each column's contribution to each prediction, in the target's unit.

        `values` is (rows, columns), or (rows, columns, targets), and `base_values +
        values.sum(axis=1)` equals `predict(X)`.
        """
        (parts,) = self._explain(X)
        return parts if self._is_2d else without_last_axis(parts)

    def _add_outputs(self, matrix: "Value") -> None:
        from brisknet.tabular import _export

        _export.add_prediction(matrix, self._ensembles[0], self._scales, self._is_2d)

    def _describe(self) -> tuple[list[Network], dict[str, Any], dict[str, Array]]:
        members, (errors, typical, scores) = self._ensembles[0].members, self._errors
        described = {
            "scales": list(map(asdict, self._scales)),
            "notations": list(map(asdict, self._notations)),
            "members": len(members),
            "widens": self._widens,
        }
        return [*members, *errors.members], described, {"typical": typical, "scores": scores}

    def _restore(self, contents: "Contents[Network]") -> None:
        networks, described, arrays = contents
        self._scales = restore(list[TargetScale], described["scales"], "a target's scale")
        self._notations = restore(list[NumberNotation], described["notations"], "a notation")
        self._widens = restore(bool, described["widens"], "widens")
        self.n_outputs_ = len(self._scales)
        if len(self._notations) != self.n_outputs_ or not (self._is_2d or self.n_outputs_ == 1):
            raise ValueError("the targets' scales, notations and shape do not agree.")
        count = restore(int, described["members"], "members")
        self._restore_ensembles(list(networks[:count]), described["shares"], [self.n_outputs_])
        self._errors = ErrorModel(Ensemble(networks[count:]), arrays["typical"], arrays["scores"])
        self._errors.check(self._encoder.layout, self.n_outputs_)
