"""Targets as people hold them: skewed, written as text, out of order or with a wild value."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from brisknet.tabular import TabularClassifier, TabularRegressor
from tabular.support import QUICK, SMALL, coverage, houses, noisy


def test_a_skewed_target_is_right_in_proportion():
    X, _ = noisy(3000)
    y = 1000 * np.exp(2 * X[:, 0] + X[:, 1] + 0.1 * X[:, 5])
    model = TabularRegressor(**SMALL).fit(X[:1000, :3], y[:1000])
    assert np.median(np.abs(model.predict(X[1000:, :3]) / y[1000:] - 1)) < 0.12
    assert coverage(model, X[1000:, :3], y[1000:]) == pytest.approx(0.9, abs=0.04)


def test_a_skewed_target_is_predicted_by_its_mean_and_not_its_median():
    X, z = noisy(3000)
    predicted = TabularRegressor(**SMALL).fit(X, np.exp(z)).predict(X)
    assert np.median(predicted / np.exp(X[:, 0] + 0.5)) == pytest.approx(1, abs=0.12)


def test_counts_get_no_negative_prediction_or_bound():
    X, _ = noisy(500)
    model = TabularRegressor(**QUICK).fit(X, np.random.default_rng(0).poisson(np.exp(X[:, 0] - 1)))
    assert min(model.predict(3 * X).min(), np.min(model.predict_interval(3 * X, 0.99))) >= 0


@pytest.mark.parametrize("sign", [1, -1])
def test_a_row_of_totals_is_left_out_and_reported(sign):
    X, y = houses(150)
    X, y = X.drop(columns="id").astype({"sold": str}), sign * y
    total = pd.DataFrame({"area": [X.area.sum()], "sold": ["Total"]})
    whole = pd.concat([X, total], ignore_index=True)
    model = TabularRegressor(**QUICK).fit(whole, [*y, y.sum()])
    assert_array_equal(model.predict(whole)[:150], TabularRegressor(**QUICK).fit(X, y).predict(X))
    assert "y lies far beyond the rest: row 150." in model.report()


def test_a_small_group_of_large_values_is_learned():
    X, y = noisy(400)
    X[:, 1] = np.arange(400) < 12
    assert TabularRegressor(**SMALL).fit(X, y + 500 * X[:, 1]).predict(X[:12]).min() > 400


@pytest.mark.parametrize("hold", [list, pd.Series, pl.Series, pa.array])
def test_a_target_may_be_written_as_text(hold):
    X, y = houses(100)
    y = y.round().to_numpy() * 10
    text = hold([f"${price / 1000}k" for price in y])
    model, plain = TabularRegressor(**QUICK).fit(X, text), TabularRegressor(**QUICK).fit(X, y)
    assert_allclose(model.predict(X), plain.predict(X))
    assert model.score(X, text) == pytest.approx(plain.score(X, y))


def test_one_index_in_two_orders_is_refused():
    X, y = houses(100)
    moved, model = X.sort_values("area"), TabularRegressor(**QUICK)
    with pytest.raises(ValueError, match=r"same index.*y\.loc\[X\.index\].*y\.to_numpy\(\)"):
        model.fit(moved, y)
    with pytest.raises(ValueError, match=r"X and X\['roof'\] have the same index"):
        model.fit({"area": X.area, "roof": moved.roof}, y)
    with pytest.raises(ValueError, match="X and y have the same index"):
        model.fit(dict(moved), y)
    with pytest.raises(ValueError, match="X and sample_weight have the same index"):
        model.fit(moved, y.loc[moved.index], y)
    with pytest.raises(ValueError, match="X_val and y_val have the same index"):
        model.fit(X, y, X_val=moved, y_val=y)
    with pytest.raises(ValueError, match="same index"):
        model.fit(X, y.set_axis(y.index + 50)).score(moved, y)


@pytest.mark.parametrize("kind", [TabularRegressor, TabularClassifier])
@pytest.mark.parametrize("nulls", ["mask", "encode"])
@pytest.mark.parametrize(
    "hold", [lambda a: a, lambda a: pa.chunked_array([a]), lambda a: pa.record_batch({"y": a})]
)
def test_a_null_in_an_arrow_dictionary_is_no_label(kind, nulls, hold):
    with pytest.raises(ValueError, match=r"missing.*row 1"):
        kind().fit(np.eye(3), hold(pa.array(["1", None, "2"]).dictionary_encode(nulls)))


def test_labels_are_scored_whatever_holds_them():
    X, y = noisy(100)
    labels = pd.Series(y > 0, dtype=object)
    model = TabularClassifier(**QUICK).fit(X, labels)
    assert (
        model.score(X, labels) == model.score(X, 1 * (y > 0)) == np.mean(model.predict(X) == labels)
    )
    with pytest.raises(ValueError, match="Convert them to the type that the fit had"):
        model.score(X, labels.astype(str))
