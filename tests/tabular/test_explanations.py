"""Importances, explanations and their plots."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.feature_selection import SelectFromModel

import brisknet as bk
from brisknet import plot
from brisknet.tabular import TabularClassifier, TabularRegressor
from tabular.support import QUICK, SMALL, houses, noisy, shops


def total(parts):
    return parts.base_values + parts.values.sum(axis=1)


@pytest.fixture(scope="module")
def model():
    return TabularRegressor(**SMALL).fit(*houses(1000))


def test_each_column_gets_its_true_effect(model):
    X = houses(200, seed=1)[0]
    parts = model.explain(X[X.columns[::-1]])
    assert_allclose(total(parts), model.predict(X))
    values = pd.DataFrame(parts.values, columns=parts.columns)
    assert not values.id.any()
    assert np.polyfit(X.area, values.area, 1)[0] == pytest.approx(2, rel=0.1)
    even, odd = values.street.groupby(X.street.str[-1].astype(int) % 2).mean()
    assert odd - even == pytest.approx(60, rel=0.15)
    assert values.sold.std() < 5


def test_importances_follow_the_effects_and_are_saved(model, tmp_path):
    key, area, roof, street, sold = model.feature_importances_
    assert area > street > 4 * max(roof, sold) > key == 0
    assert model.feature_importances_.sum() == pytest.approx(1)
    model.save(tmp_path / "model")
    loaded, X = bk.load(tmp_path / "model"), houses(5)[0]
    assert_array_equal(loaded.feature_importances_, model.feature_importances_)
    assert_array_equal(loaded.explain(X).values, model.explain(X).values)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_skewed_targets_add_up_in_their_own_units(loss):
    X = noisy(400)[0]
    model = TabularRegressor(loss=loss, **QUICK).fit(X, np.exp(X[:, :2]))
    parts = model.explain(X[:50])
    assert_allclose(total(parts), model.predict(X[:50]), atol=1e-9)
    assert np.abs(parts.values).mean(axis=0).argmax(axis=0).tolist() == [0, 1]


def test_a_classifier_adds_up_to_its_logits():
    X, y = shops(400)
    model = TabularClassifier(**QUICK).fit(X, np.column_stack([y > 1, np.digitize(y, [0, 2])]))
    (two, three), expected = model.explain(X[:30]), model.predict_proba(X[:30])
    assert (two.values.shape, three.values.shape) == ((30, 4), (30, 4, 3))
    assert_allclose(expit(total(two)), expected[0][:, 1])
    assert_allclose(softmax(total(three), axis=1), expected[1])
    assert two.values[X.review[:30].str.startswith("superb"), 3].mean() > 0


def test_a_model_of_format_1_explains_itself():
    folder = Path(__file__).parents[1] / "format_1"
    rows, model = pd.read_csv(folder / "houses.csv"), bk.load(folder / "house_prices.safetensors")
    assert_allclose(total(model.explain(rows)), rows.price, rtol=1e-4)
    with pytest.raises(TypeError, match="has feature_importances_"):
        plot.importances(model)


def test_select_from_model_keeps_the_useful_columns():
    X, y = houses(400)
    selector = SelectFromModel(TabularRegressor(**QUICK), threshold=0.15)
    kept = selector.set_output(transform="pandas").fit(X, y).transform(X)
    assert list(kept) == ["area", "street"]


def bars(ax):
    labels = [label.get_text() for label in ax.get_yticklabels()]
    found = dict(zip(labels, (bar.get_width() for bar in ax.patches), strict=True))
    ax.figure.canvas.draw()
    return found


def test_the_plots_show_the_largest_first(model):
    from matplotlib.figure import Figure

    shown = bars(plot.importances(model, most=2, ax=Figure().add_subplot()))
    assert list(shown) == ["area", "street", "3 others"]
    assert sum(shown.values()) == pytest.approx(1)
    parts = model.explain(houses(3)[0])._replace(columns=["id", r"$\nope$", "a", "b", "c"])
    shown = bars(plot.explanation(parts, 2, ax=Figure().add_subplot()))
    assert shown == dict(zip(parts.columns, parts.values[2], strict=True))
    with pytest.raises(ValueError, match="row"):
        plot.explanation(parts, 3)
