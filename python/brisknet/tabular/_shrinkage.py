"""Draws an ensemble towards the best constant, as far as its held-out rows ask.

On a small table even the shortest round learns noise. The out-of-fold outputs show how much of
their spread holds on new rows, and the members' last layers are scaled down to that.
"""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, logsumexp

from brisknet._base._types import Array
from brisknet.losses import LossLike
from brisknet.tabular._ensemble import Ensemble
from brisknet.tabular._ensemble_trainer import Fitted, Rows
from brisknet.tabular._recipe import last_activation

_LEAST_ROWS = 20  # fewer cannot tell noise from a pattern


def _constant(loss: LossLike, outputs: int, y: Array, weights: Array) -> Array:
    """Return the best logits that ignore X. One more row, an average one, keeps them finite."""
    match last_activation(loss):
        case "softmax":
            counts = np.bincount(y, weights, outputs) + 1 / outputs
            logits: Array = np.log(counts) - np.log(counts).mean()
        case "exp":
            logits = np.log((weights @ y + 1) / (weights.sum() + 1))
        case _ if loss == "mae":
            order = y.argsort(axis=0)
            middle = (weights[order].cumsum(axis=0) < weights.sum() / 2).sum(axis=0)
            logits = np.take_along_axis(y, order, axis=0)[middle, np.arange(outputs)]
        case _:
            logits = np.average(y, 0, weights)
    return logits


def _slope(loss: LossLike, base: Array, logits: Array, y: Array, weights: Array) -> float:
    """Return the share of the way from `base` to `logits` that serves one target best."""

    def total(slope: float) -> float:
        z = base + slope * (logits - base)
        match last_activation(loss):
            case "softmax":
                return float(-weights @ log_softmax(z, axis=1)[np.arange(len(y)), y])
            case "exp":  # Poisson's loss at the best level, which `_balance` sets afterwards
                return float((weights * y) @ (logsumexp(z, b=weights) - z))
        return float(weights @ np.abs(y - z) ** (1 if loss == "mae" else 2))

    if len(y) < _LEAST_ROWS:
        return 1.0
    # About half a standard error is added, since a pattern that is lost costs more than noise kept.
    slope = min(minimize_scalar(total, bounds=(0, 1), method="bounded").x + len(y) ** -0.5, 1)
    # The slope is signal / (signal + noise) for one member, and the mean has about half the noise.
    return float(2 * slope / (1 + slope))


def _rescale(ensemble: Ensemble, factors: Array, offsets: Array) -> Ensemble:
    for member in ensemble.members:
        *others, matrix, bias = member.get_weights()
        member.set_weights([*others, matrix * factors, bias * factors + offsets])
    return Ensemble(ensemble.members, ensemble.shares.tolist())


def _balance(fitted: Fitted, rows: Rows, trained: Array) -> Fitted:
    """Make the predicted total the observed one. Noise in a logarithm tends to leave it low."""
    ensemble, out_of_fold = fitted
    are_folds = np.isin(trained, fitted.held_out).all()
    predicted = out_of_fold[trained] if are_folds else ensemble.mean(rows.X[trained])
    found, wanted = (rows.weights_of(trained) @ own for own in (predicted, rows.y[trained]))
    ratios = np.divide(wanted, found, out=np.ones_like(found), where=(wanted > 0) & (found > 0))
    return Fitted(_rescale(ensemble, np.ones_like(ratios), np.log(ratios)), out_of_fold * ratios)


def shrink(fitted: Fitted, rows: Rows, loss: LossLike) -> Fitted:
    """Return the shrunken ensemble, whose members are changed in place, and its outputs."""
    ensemble, logits = fitted
    held, outputs, splits = fitted.held_out, logits.shape[1], rows.validation.splits
    if ensemble.is_exponential:
        logits = np.log(logits.clip(min=1e-300))

    def constant(chosen: Array) -> Array:
        return _constant(loss, outputs, rows.y[chosen], rows.weights_of(chosen))

    # A row is judged against a constant that has not seen it either, nor its group or its future.
    base = np.zeros_like(logits)
    for split in splits:
        base[split.held_out] = constant(split.train)
    parts, weights = (base[held], logits[held], rows.y[held]), rows.weights_of(held)
    if last_activation(loss) == "softmax":
        slopes = np.full(outputs, _slope(loss, *parts, weights))
    else:
        targets = zip(*(part.T for part in parts), strict=True)
        slopes = np.array([_slope(loss, own, z, y, weights) for own, z, y in targets])

    trained = np.unique(np.concatenate([view.split.train for view in rows.views]))
    ensemble = _rescale(ensemble, slopes, (1 - slopes) * constant(trained))
    logits = slopes * logits + (1 - slopes) * base
    if ensemble.is_exponential:
        return _balance(Fitted(ensemble, np.exp(logits)), rows, trained)
    return Fitted(ensemble, logits)
