"""`score` gives what scikit-learn's metrics give, or refuses what they refuse."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, r2_score

from brisknet.sklearn import _scores
from dropin_support import ours

SHAPES = [(1,), (2,), (9,), (9, 1), (1, 3), (9, 3)]


def outcome(metric, *arguments, **options):
    with warnings.catch_warnings(action="ignore"):
        try:
            return metric(*arguments, **options)
        except (ValueError, TypeError) as error:
            return type(error)


def assert_alike(own, theirs, y, predicted):
    expected = outcome(theirs, y, predicted)
    if isinstance(expected, float):
        expected = pytest.approx(expected, rel=1e-5, abs=1e-6, nan_ok=True)
    assert outcome(own, y, predicted, None) == expected, (y, predicted)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("values", [(0, 1), (-1, 1), (0, 1, 2), (0, 0.5), (1, np.nan), ("0", "1")])
def test_accuracy(shape, values):
    rng = np.random.default_rng(0)
    for dtype in (int, bool, float, str) if len(shape) == 1 else [int]:
        y, predicted = rng.choice(values, shape), rng.integers(2, size=shape).astype(dtype)
        assert_alike(_scores.accuracy, accuracy_score, y, predicted)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", ["f4", ">f8", "i1"])
def test_r2(shape, dtype):
    y, predicted = np.random.default_rng(0).normal(0, 30, (2, *shape))
    y, predicted, one = y.astype(dtype), predicted.astype("f4"), np.ones(shape, dtype)
    for pair in [(y, predicted), (one, predicted), (one, one * 1.0), (y * np.nan, predicted)]:
        assert_alike(_scores.r2, r2_score, *pair)
    assert_alike(_scores.r2, r2_score, one * np.inf, predicted)
    assert_alike(_scores.r2, r2_score, y, predicted * np.inf)


@pytest.mark.parametrize("dtype", [int, float, bool, object, "Int64", "category"])
def test_a_series_or_a_column(dtype):
    y, predicted = pd.Series([0, 1, 1, 0, 1], list("edcba")).astype(dtype), np.arange(5) % 2
    for form in (y, y.to_numpy()[:, None], y[:4], y.to_frame()):
        assert_alike(_scores.accuracy, accuracy_score, form, predicted)
        assert_alike(_scores.r2, r2_score, form, predicted / 2)


@pytest.mark.parametrize(
    "task", ["binary", "multiclass", "multilabel", "regression", "multioutput"]
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_estimators_use_them(task):
    mlp, X, y = ours(task, max_iter=3)
    metric = accuracy_score if hasattr(mlp, "predict_proba") else r2_score
    predicted = mlp.fit(X, y).predict(X)
    for weights in (None, np.arange(len(X))):
        expected = metric(y, predicted, sample_weight=weights)
        assert mlp.score(X, y, weights) == pytest.approx(expected, rel=1e-12)
