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
from brisknet.network import Network
from brisknet.tabular._encoder import Layout
from brisknet.tabular._ensemble import Fitted, Rows, Workshop, mean_logits
from brisknet.tabular._member import Task
from brisknet.tabular._recipe import Recipe

SHARE_OF_TIME = 0.1
_LEARNED = (0.1, 0.5, 0.9)
_LEVELS = expit(np.linspace(-10, 10, 401))  # dense in the tails
_LEAST_WIDTH = 0.1
_FLATTERY = 4  # choosing an epoch on n rows hides about this many n-ths of their squared error
_MOST_AVERAGED_AWAY = 0.25
_MOST_COMPARED = 4096  # rows: enough for a mean, and no time limit cuts their prediction short


def _inputs(X: Array, layout: Layout, predicted: Array) -> Array:
    """Add the predictions, with which errors often grow, in front of the codes."""
    codes = layout.width - len(layout.levels)
    return np.hstack([X[:, :codes], predicted, X[:, codes:]], dtype=np.float32)


def _centre_and_widths(logits: Array) -> tuple[Array, Array, Array]:
    low, centre, high = np.split(logits, len(_LEARNED), axis=1)
    return centre, np.maximum(centre - low, _LEAST_WIDTH), np.maximum(high - centre, _LEAST_WIDTH)


def _quantiles(scores: Array, weights: Array | None) -> Array:
    """Return quantiles at `_LEVELS`. The k-th of n scores exceeds a new one k / (n + 1) times."""
    order = scores.argsort()
    weights = np.ones(len(scores)) if weights is None else weights[order]
    places = (np.cumsum(weights) - weights / 2 + 0.5) / (len(scores) + 1)
    return np.asarray(np.interp(_LEVELS, places, scores[order]))


def _ensemble_factor(ensemble: Fitted, rows: Rows, scores: Array, widths: Array) -> Array:
    """Return the size of the ensemble's errors, relative to the single members' `scores`.

    The mean sheds the members' variance, which on new rows is at least their disagreement.
    """
    members = len(ensemble.members)
    chosen = np.linspace(0, len(scores) - 1, min(len(scores), _MOST_COMPARED), dtype=np.intp)
    weights = None if rows.weights is None else rows.weights[chosen]
    variance = np.average(ensemble.disagreement(rows.X, chosen) / widths[chosen] ** 2, 0, weights)
    squares = np.average(scores**2, 0, rows.weights)
    share = (1 - 1 / members) * variance / squares.clip(min=1e-12)
    share -= _FLATTERY * members / len(scores)
    return np.asarray(np.sqrt(1 - share.clip(0, _MOST_AVERAGED_AWAY)))


class ErrorModel(NamedTuple):
    members: list[Network]
    typical: Array  # each target's mean absolute error, which is the members' unit
    scores: Array  # (targets, levels): quantiles of the error, in widths from the centre

    @classmethod
    def learn(
        cls, workshop: Workshop, recipe: Recipe, layout: Layout, rows: Rows, ensemble: Fitted
    ) -> "ErrorModel":
        """Learn from the out-of-fold predictions of `rows`."""
        predicted = ensemble.out_of_fold
        errors = rows.y - predicted
        typical = np.average(np.abs(errors), 0, rows.weights).clip(min=1e-12)
        errors /= typical
        targets = errors.shape[1]
        loss = Quantile(np.repeat(_LEARNED, targets).tolist())
        wider = layout._replace(width=layout.width + targets)
        fitted = workshop.train(
            Task(recipe, wider, len(_LEARNED) * targets, loss),
            rows._replace(X=_inputs(rows.X, layout, predicted), y=np.tile(errors, len(_LEARNED))),
            SHARE_OF_TIME,
        )
        centre, below, above = _centre_and_widths(fitted.out_of_fold)
        scores = (errors - centre) / np.where(errors < centre, below, above)
        scores *= _ensemble_factor(ensemble, rows, scores, typical * (below + above) / 2)
        return cls(
            fitted.members, typical, np.array([_quantiles(s, rows.weights) for s in scores.T])
        )

    def quantiles(self, X: Array, layout: Layout, predicted: Array, levels: Array) -> Array:
        """Return the error's quantiles, as (rows, levels, targets)."""
        logits = mean_logits(self.members, _inputs(X, layout, predicted))
        centre, below, above = (part[:, None] for part in _centre_and_widths(logits))
        scores = np.column_stack([np.interp(levels, _LEVELS, own) for own in self.scores])
        return np.asarray(self.typical * (centre + scores * np.where(scores < 0, below, above)))
