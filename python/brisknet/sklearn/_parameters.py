"""Checks the constructor's parameters, and translates them into the engine's terms."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names

from brisknet._base import _checks, _native
from brisknet._engine._state import PRECISIONS
from brisknet.layers import LeakyReLU
from brisknet.losses import Huber, LossLike, Quantile

Check = Callable[[str, Any], Any]

# scikit-learn's names for ours.
ACTIVATIONS = {"identity": "linear", "logistic": "sigmoid"}
_LOSSES = {"squared_error": "mse", "absolute_error": "mae"}


class ParameterError(ValueError, TypeError):
    """A parameter is not valid. Like scikit-learn's, it can be caught as either kind."""


def _one_of(*names: str) -> Check:
    return partial(_checks.choice, names=names)


def _optional(check: Check) -> Check:
    return lambda what, value: None if value is None else check(what, value)


def _sizes(what: str, value: Any) -> tuple[int, ...]:
    sizes = value if isinstance(value, Iterable) else [value]
    return tuple(_checks.integer(what, size) for size in sizes)


def _activation(what: str, value: Any) -> str | LeakyReLU:
    if isinstance(value, LeakyReLU):
        return value
    name = _checks.choice(what, value, [*ACTIVATIONS, *_native.core.activations])
    return ACTIVATIONS.get(name, name)


def _loss(what: str, value: Any) -> LossLike:
    if isinstance(value, (Huber, Quantile)):
        return value
    name = _checks.choice(
        what, value, [*_LOSSES, *_LOSSES.values(), "poisson", "huber", "quantile"]
    )
    return _LOSSES.get(name, name)


def _batch_size(what: str, value: Any) -> int | None:
    if isinstance(value, str) and value == "auto":
        return None
    return _count(f"{what}, unless 'auto',", value)


def _patience(what: str, value: Any) -> float:
    return math.inf if isinstance(value, float) and value == math.inf else _count(what, value)


def _verbosity(what: str, value: Any) -> bool:
    return bool(value if isinstance(value, (bool, np.bool_)) else _checks.integer(what, value, 0))


def _random_state(what: str, value: Any) -> int | np.random.RandomState:
    if isinstance(value, np.random.RandomState):
        return value
    return _checks.integer(f"{what}, unless None or a RandomState,", value, 0, 2**32 - 1)


def _scoring(what: str, value: Any) -> Any:
    if callable(value) or (isinstance(value, str) and value in ("loss", *get_scorer_names())):
        return value
    raise ValueError(
        f"{what} must be None, 'loss', a scorer or one of sklearn.metrics.get_scorer_names(), "
        f"not {value!r}."
    )


def _class_weight(what: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return value
    return _checks.choice(f"{what}, unless a dict by label,", value, ["balanced"])


_count = partial(_checks.integer, at_most=2**63 - 1)
_positive = partial(_checks.real, above=0)
_not_negative = partial(_checks.real, at_least=0)
_share = partial(_checks.real, at_least=0, below=1)

_SHARED: dict[str, Check] = {
    "hidden_layer_sizes": _sizes,
    "activation": _activation,
    "solver": _one_of("lbfgs", "sgd", "adam"),
    "alpha": _not_negative,
    "batch_size": _batch_size,
    "learning_rate": _one_of("constant", "invscaling", "adaptive"),
    "learning_rate_init": _positive,
    "power_t": _not_negative,
    "max_iter": _count,
    "shuffle": _checks.flag,
    "random_state": _optional(_random_state),
    "tol": _not_negative,
    "verbose": _verbosity,
    "warm_start": _checks.flag,
    "momentum": partial(_checks.real, at_least=0, at_most=1),
    "nesterovs_momentum": _checks.flag,
    "early_stopping": _checks.flag,
    "validation_fraction": _share,
    "beta_1": _share,
    "beta_2": _share,
    "epsilon": _positive,
    "n_iter_no_change": _patience,
    "max_fun": _count,
    "dropout": _share,
    "scoring": _optional(_scoring),
    "precision": _optional(_one_of(*PRECISIONS)),
    "n_threads": _optional(_checks.integer),
}
CLASSIFIER: dict[str, Check] = _SHARED | {
    "class_weight": _optional(_class_weight),
    "label_smoothing": _share,
}
REGRESSOR: dict[str, Check] = _SHARED | {"loss": _loss}


class Parameters(SimpleNamespace):
    """An estimator's parameters as attributes, checked and with the engine's names."""

    def __init__(self, estimator: Any, checks: Mapping[str, Check]) -> None:
        self._read = operator.attrgetter(*checks)
        self._given = self._read(estimator)
        owner = type(estimator).__name__
        try:
            for (name, check), value in zip(checks.items(), self._given, strict=True):
                setattr(self, name, check(f"The '{name}' parameter of {owner}", value))
        except (ValueError, TypeError) as error:
            raise ParameterError(str(error)) from None
        if self.dropout and self.solver == "lbfgs":
            raise ParameterError(
                f"The 'dropout' parameter of {owner} needs solver='adam' or 'sgd': lbfgs must get "
                "the same loss at each try."
            )

    def still_describe(self, estimator: Any) -> bool:
        """Checking them all again would take longer than a `partial_fit` on one row."""
        return all(map(operator.is_, self._read(estimator), self._given))


def is_stochastic(mlp: Any) -> bool:
    """Hide `partial_fit` from a solver that takes no single steps."""
    if mlp.solver == "lbfgs":
        raise AttributeError("partial_fit needs solver='adam' or 'sgd'; lbfgs is not stochastic.")
    return True
