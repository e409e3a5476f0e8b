"""Regression on a table's rows, with quantiles of the outcome."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from brisknet._base import _checks
from brisknet._base._types import Array, Data
from brisknet.network import Network
from brisknet.tabular import _recipe
from brisknet.tabular._base import BaseTabular, Sample, Target, check_target
from brisknet.tabular._columns import snap
from brisknet.tabular._ensemble import Workshop, mean_logits
from brisknet.tabular._errors import SHARE_OF_TIME, ErrorModel
from brisknet.tabular._member import Task

if TYPE_CHECKING:
    from brisknet._io._files import Contents


def _as_numbers(target: Target) -> Array:
    name, values = target
    try:
        if values.dtype.kind in "mM":
            raise TypeError("dates and durations need a unit")
        numbers = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must hold numbers ({error}). Convert it; for labels, use TabularClassifier."
        ) from None
    check_target(Target(name, numbers), len(numbers))
    return numbers


class TabularRegressor(RegressorMixin, BaseTabular):  # type: ignore[misc]
    """An ensemble of networks that predicts numbers from a table, with intervals.

    Each member leaves out one fold of the rows, on which its best epoch is chosen.

    Args:
        effort: Trades time for accuracy. A fit takes roughly this many times as long as at 1.
        n_members: The number of members, and so of folds.
        column_kinds: Overrides how columns are read: {name: kind}, where a kind is "number",
            "boolean", "date", "duration", "category" or "ignore". An array's columns are named
            0, 1, ...
        time_limit: Seconds within which to finish, by training less.
        precision: "float32", "bfloat16" or "float64", as for `Network`.
        n_jobs: How many members train at once. None takes every core, or the joblib backend's.
        progress: Show a bar. By default, only long fits in a terminal or notebook do.
        random_state: Decides the folds and the members' seeds. None differs from fit to fit.

    Attributes:
        oof_prediction_: For each training row, the prediction of the member that left it out.
        oof_score_: The weighted R² of `oof_prediction_`.
        column_kinds_: How each column was read.
    """

    _file_kind = "tabular_regressor"

    def _learn_targets(self, targets: list[Target], weights: Array) -> tuple[Array, Array]:
        return np.column_stack(list(map(_as_numbers, targets))), weights

    def _train(self, workshop: Workshop, sample: Sample, truth: Array) -> None:
        y, layout = truth[sample.used], self._encoder.layout
        largest = np.abs(y).max(axis=0).clip(min=np.finfo(float).tiny)  # lest squares overflow
        self._mean, self._deviation = largest * [np.mean(y / largest, 0), np.std(y / largest, 0)]
        rows = sample.rows(snap((y - self._mean) / np.where(self._deviation, self._deviation, 1)))

        recipe = _recipe.for_target(len(y), self.effort, is_classifier=False)
        task = Task(recipe, layout, self.n_outputs_, "mse")
        fitted = workshop.train(task, rows, 1 - SHARE_OF_TIME)
        self._members = fitted.members
        self.oof_prediction_ = self._in_units(fitted.for_all_rows(sample.X, sample.used))
        self.oof_score_ = float(r2_score(rows.y, fitted.out_of_fold, sample_weight=rows.weights))

        recipe = _recipe.for_errors(len(y), self.effort)
        self._errors = ErrorModel.learn(workshop, recipe, layout, rows, fitted)

    def _in_units(self, scaled: Array) -> Array:
        """Map (..., targets) to the targets' units, and to the shape that y had."""
        values = scaled * self._deviation + self._mean
        return values if self._is_2d else values[..., 0]  # type: ignore[no-any-return]

    def _predict_encoded(self, X: Array) -> Array:
        return self._in_units(mean_logits(self._members, X))

    def predict(self, X: Data) -> Array:
        """Return the expected target, as (rows,) or (rows, targets)."""
        return np.concatenate([self._predict_encoded(block) for block in self._blocks(X)])

    def predict_quantiles(self, X: Data, quantiles: Data = (0.05, 0.5, 0.95)) -> Array:
        """Return each outcome's quantiles, as (rows, quantiles) or (rows, quantiles, targets).

        They never cross. With n training rows, those beyond 1 / (n + 1) are no further out.
        """
        what = "predict_quantiles: each quantile"
        levels = np.array([_checks.real(what, q, above=0, below=1) for q in np.ravel(quantiles)])
        return np.concatenate([self._quantiles(block, levels) for block in self._blocks(X)])

    def _quantiles(self, X: Array, levels: Array) -> Array:
        predicted = mean_logits(self._members, X)
        errors = self._errors.quantiles(X, self._encoder.layout, predicted, levels)
        return self._in_units(predicted[:, None] + errors)

    def predict_interval(self, X: Data, coverage: float = 0.9) -> tuple[Array, Array]:
        """Return lower and upper bounds, shaped as `predict`, that hold this share of outcomes."""
        tail = (1 - _checks.real("predict_interval: coverage", coverage, above=0, below=1)) / 2
        bounds = self.predict_quantiles(X, (tail, 1 - tail))
        return bounds[:, 0], bounds[:, 1]

    def _describe(self) -> tuple[list[Network], dict[str, Any], dict[str, Array]]:
        members, typical, scores = self._errors
        arrays = {"mean": self._mean, "deviation": self._deviation}
        return [*self._members, *members], {}, arrays | {"typical": typical, "scores": scores}

    def _restore(self, contents: "Contents") -> None:
        networks, _, arrays = contents
        if not networks or len(networks) % 2:
            raise ValueError("a regressor needs two networks for each fold.")
        half = len(networks) // 2
        self._members = list(networks[:half])
        self._errors = ErrorModel(list(networks[half:]), arrays["typical"], arrays["scores"])
        self._mean, self._deviation = arrays["mean"], arrays["deviation"]
        self.n_outputs_ = len(self._mean)
