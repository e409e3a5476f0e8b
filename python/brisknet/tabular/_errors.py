"""The distribution of a regressor's error in each row.

Small networks learn three quantiles of the out-of-fold errors, which give each row a centre and a
width on either side. The errors, measured in those widths by networks that did not train on them,
then give the shape of the distribution, as in conformal prediction.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from brisknet._base._types import Array
from brisknet.losses import Quantile
from brisknet.tabular._encoding.encoder import Layout
from brisknet.tabular._ensemble import Ensemble
from brisknet.tabular._ensemble_trainer import EnsembleTrainer, Fitted, Rows
from brisknet.tabular._member import Task, View
from brisknet.tabular._recipe import Recipe

SHARE_OF_TIME = 0.1
_LEARNED = (0.1, 0.5, 0.9)
_LEVELS = expit(np.linspace(-10, 10, 401))  # dense in the tails
_LEAST_WIDTH = 0.1
_DOUBT = 4  # a mean of n squared errors is too unsure to be cut by less than this many n-ths
_MOST_AVERAGED_AWAY = 0.25
_MOST_COMPARED = 4096  # rows: enough for a mean, and no time limit cuts their prediction short


def _inputs(X: Array, layout: Layout, predicted: Array) -> Array:
    """Add the predictions, with which errors often grow, in front of the codes."""
    codes = layout.width - len(layout.levels)
    return np.hstack([X[:, :codes], predicted, X[:, codes:]], dtype=np.float32)


def _centre_and_widths(logits: Array) -> tuple[Array, Array, Array]:
    low, centre, high = np.split(logits, len(_LEARNED), axis=1)
    return centre, np.maximum(centre - low, _LEAST_WIDTH), np.maximum(high - centre, _LEAST_WIDTH)


def _quantiles(scores: Array, weights: Array, distinct: float) -> Array:
    """Return quantiles at `_LEVELS`. The k-th of n scores exceeds a new one k / (n + 1) times."""
    order = scores.argsort()
    weights = weights[order] * distinct / weights.sum()
    places = (np.cumsum(weights) - weights / 2 + 0.5) / (distinct + 1)
    return np.asarray(np.interp(_LEVELS, places, scores[order]))


def _disagreement(fitted: Fitted, rows: Rows, chosen: Array) -> Array:
    """Return, for each `chosen` row, the variance among the members that trained on it."""
    each = fitted.ensemble.each(rows.X[chosen])
    count = each.shape[1] - 1
    total, squares = np.zeros((2, len(each), rows.y.shape[1]))
    for index in range(count + 1):
        gap = each[:, index] - fitted.out_of_fold[chosen]
        gap[np.isin(chosen, rows.validation.split_of(index).held_out)] = 0
        total += gap
        squares += gap**2
    return np.asarray((squares - total**2 / count) / max(count - 1, 1))


def _ensemble_factor(
    fitted: Fitted, rows: Rows, weights: Array, scores: Array, widths: Array
) -> Array:
    """Return the size of the ensemble's errors, relative to the single members' `scores`.

    The mean sheds the members' variance, which on new rows is at least their disagreement.
    """
    members = len(fitted.ensemble.members)
    chosen = np.linspace(0, len(scores) - 1, min(len(scores), _MOST_COMPARED), dtype=np.intp)
    variances = _disagreement(fitted, rows, chosen) / widths[chosen] ** 2
    squares = np.average(scores**2, 0, weights).clip(min=1e-12)
    share = (1 - 1 / members) * np.average(variances, 0, weights[chosen]) / squares
    share -= _DOUBT * members / len(scores)
    return np.asarray(np.sqrt(1 - share.clip(0, _MOST_AVERAGED_AWAY)))


class ErrorModel(NamedTuple):
    ensemble: Ensemble
    typical: Array  # each target's mean absolute error, which is the members' unit
    scores: Array  # (targets, levels): quantiles of the error, in widths from the centre

    @classmethod
    def learn(
        cls,
        trainer: EnsembleTrainer,
        recipe: Recipe,
        layout: Layout,
        rows: Rows,
        copies: Array,
        main: Fitted,
    ) -> "ErrorModel":
        """Learn from the held-out rows. A row and its `copies` count as one."""
        held = main.held_out
        predicted, weights = main.out_of_fold[held], rows.weights_of(held) / copies[held]
        errors = rows.y[held] - predicted
        typical = np.average(np.abs(errors), 0, weights).clip(min=1e-12)
        errors /= typical
        targets = errors.shape[1]
        loss = Quantile(np.repeat(_LEARNED, targets).tolist())
        wider = layout._replace(width=layout.width + targets)
        validation = rows.validation.among_held_out(rows.y, rows.random)
        own_rows = Rows(
            _inputs(rows.X[held], layout, predicted),
            np.tile(errors, len(_LEARNED)),
            weights / weights.mean() if np.ptp(weights) else None,
            validation,
            list(map(View, validation.splits)),
            rows.random,
        )
        task = Task(recipe, wider, len(_LEARNED) * targets, loss)
        fitted = trainer.train(task, own_rows, SHARE_OF_TIME)
        centre, below, above = _centre_and_widths(fitted.out_of_fold)
        scores = (errors - centre) / np.where(errors < centre, below, above)
        is_one_recipe = len(main.ensemble.members) == rows.validation.members
        are_single = is_one_recipe and (rows.validation.holders() == 1).all()
        if are_single and not rows.validation.refits:  # the errors are those of single members
            widths = typical * (below + above) / 2
            scores *= _ensemble_factor(main, rows, weights, scores, widths)
        distinct = float(np.sum(1 / copies[held]))
        quantiles = [_quantiles(own, weights, distinct) for own in scores.T]
        return cls(fitted.ensemble, typical, np.array(quantiles))

    def check(self, layout: Layout, targets: int) -> None:
        """Refuse arrays from a file that `learn` cannot have made."""
        if self.typical.shape != (targets,) or self.scores.shape != (targets, len(_LEVELS)):
            raise ValueError("the errors' arrays do not fit the targets.")
        is_finite = np.isfinite(self.typical).all() and np.isfinite(self.scores).all()
        if not is_finite or self.typical.min() <= 0 or np.diff(self.scores).min() < -1e-9:
            raise ValueError("the errors' sizes must be positive, and their quantiles must rise.")
        shapes = {
            (member.input_shape, member.output_shapes[-1]) for member in self.ensemble.members
        }
        if shapes != {((layout.width + targets,), (len(_LEARNED) * targets,))}:
            raise ValueError("the errors' networks do not fit the targets.")

    def quantiles(self, X: Array, layout: Layout, predicted: Array, levels: Array) -> Array:
        """Return the error's quantiles, as (rows, levels, targets)."""
        logits = self.ensemble.mean(_inputs(X, layout, predicted))
        centre, below, above = (part[:, None] for part in _centre_and_widths(logits))
        scores = np.column_stack([np.interp(levels, _LEVELS, own) for own in self.scores])
        return np.asarray(self.typical * (centre + scores * np.where(scores < 0, below, above)))
