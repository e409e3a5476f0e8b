"""The regressor."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from brisknet._base._types import Array, Data
from brisknet._data import _arrays
from brisknet._engine._reading import read_targets
from brisknet.layers import LeakyReLU
from brisknet.losses import Huber, LossLike, Quantile
from brisknet.sklearn import _inputs, _parameters, _scores
from brisknet.sklearn._base import BaseMLP
from brisknet.sklearn._parameters import Parameters
from brisknet.sklearn._perceptron import Perceptron
from sklearn import neural_network


class MLPRegressor(RegressorMixin, BaseMLP):  # type: ignore[misc]
    """A multilayer perceptron for quantities: `sklearn.neural_network.MLPRegressor`, faster.

    It keeps to that class as `MLPClassifier` does to its own.

    Args:
        hidden_layer_sizes, solver, alpha, batch_size, learning_rate, learning_rate_init, power_t,
            max_iter, shuffle, random_state, tol, verbose, warm_start, momentum, nesterovs_momentum,
            early_stopping, validation_fraction, beta_1, beta_2, epsilon, n_iter_no_change,
            max_fun: As in scikit-learn.
        loss: Also "absolute_error", "huber", "quantile", a `brisknet.Huber` or a
            `brisknet.Quantile`. The names stand for a delta of 1 and the median.
        activation, dropout, precision, n_threads: As for `MLPClassifier`.
        scoring: As for `MLPClassifier`, but None watches R².
    """

    _parameter_checks = _parameters.REGRESSOR
    _counterpart = neural_network.MLPRegressor

    def __init__(
        self,
        loss: str | Huber | Quantile = "squared_error",
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str | LeakyReLU = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: int | np.random.RandomState | None = None,
        tol: float = 1e-4,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        dropout: float = 0.0,
        scoring: str | Callable[..., float] | None = None,
        precision: str | None = None,
        n_threads: int | None = None,
    ) -> None:
        self._store(locals())

    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Train for one epoch on these rows.

        With "lbfgs" it follows the installed scikit-learn: before 1.10 it trains for up to
        `max_iter` iterations, and from then on the method is absent.
        """
        return self._fit(X, y, sample_weight, True)

    if not hasattr(_counterpart(solver="lbfgs"), "partial_fit"):
        partial_fit = available_if(_parameters.is_stochastic)(partial_fit)

    def predict(self, X: Data) -> Array:
        """Return (rows,) for one target, else (rows, outputs)."""
        return self._decode(self._forward(X))

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return R², averaged over the outputs."""
        return _scores.r2(y, self.predict(X), sample_weight)

    def _survey_targets(
        self, y: Array, given: Data, classes: Data, parameters: Parameters, incremental: bool
    ) -> tuple[int, str]:
        _arrays.refuse_time_columns("Input y", given)
        return y.size // len(y), "exp" if parameters.loss == "poisson" else "identity"

    def _encode(self, model: Perceptron, name: str, y: Array, weights: Array | None) -> Array:
        what = f"Input {name}"
        if y.dtype.kind == "O":  # scikit-learn reads numerals too; `as_numbers` names what is left
            with contextlib.suppress(ValueError, TypeError):
                y = y.astype(np.float64)
        targets = _arrays.as_numbers(what, y).reshape(len(y), -1)
        if targets.shape[1] != self.n_outputs_:
            raise ValueError(f"{what} has shape {y.shape}, but y has {self.n_outputs_} column(s).")
        _inputs.require_finite(model, name, targets)  # in any row, as scikit-learn does
        return read_targets(
            model, model.objective.losses[0], what, targets, y, weights, is_finite=True
        )

    def _decode(self, targets: Array) -> Array:
        return targets.ravel() if targets.shape[1] == 1 else targets

    def _loss(self, parameters: Parameters) -> LossLike:
        loss: LossLike = parameters.loss
        return loss

    def _add_onnx_outputs(self, outputs: Any) -> None:
        outputs.graph.output("output", outputs)
