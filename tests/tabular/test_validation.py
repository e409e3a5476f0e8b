"""Scores and intervals that hold: with copies, groups, splitters, few rows and new ranges."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import GroupKFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit

from brisknet.tabular import TabularClassifier, TabularRegressor
from brisknet.tabular._extrapolation import uncertainty
from tabular.support import QUICK, SMALL, coverage, each_library, glance, noisy


def columns(X):
    return dict(zip("abcdef", X.T, strict=False))


@each_library
def test_copies_flatter_neither_the_score_nor_the_intervals(frame):
    X, y = noisy(300)
    twice = columns(np.tile(X, (2, 1))) | {"id": np.arange(600)}
    model = TabularRegressor(**SMALL).fit(frame(twice), np.tile(y, 2))
    assert model.oof_score_ == pytest.approx(
        TabularRegressor(**SMALL).fit(X, y).oof_score_, abs=0.06
    )
    X, y = noisy(3000, seed=1)
    assert coverage(model, frame(columns(X)), y) == pytest.approx(0.9, abs=0.06)


def test_rows_whose_targets_barely_differ_are_copies():
    X, y = noisy(200)
    model = TabularRegressor(**SMALL).fit(np.tile(X, (3, 1)), np.r_[y, y.round(1), y + 0.01])
    assert model.oof_score_ < 0.6
    assert coverage(model, *noisy(3000, seed=1)) > 0.82


def test_copies_do_not_make_a_category_of_names():
    X, y = noisy(100)
    table = pd.DataFrame(columns(X)).assign(name=[f"patient {row}" for row in range(100)], y=y)
    table = pd.concat([table, table])
    assert TabularRegressor(**QUICK).fit(table, table.pop("y")).column_kinds_["name"] == "ignore"


def test_an_oversampled_class_is_not_recognised_by_its_copies():
    rows = np.r_[np.arange(270), np.repeat(np.arange(270, 300), 9)]
    model = TabularClassifier(**SMALL).fit(noisy(300)[0][rows], rows >= 270)
    assert roc_auc_score(rows >= 270, model.oof_proba_[:, 1]) < 0.65


@pytest.mark.parametrize("levels", [4, 24, 100])
def test_a_table_of_few_distinct_rows_is_learned(levels):
    level = np.arange(1200) % levels
    y = np.random.default_rng(0).normal(size=levels)[level]
    assert TabularRegressor(**SMALL).fit({"it": [f"level {n}" for n in level]}, y).oof_score_ > 0.95


def patients(count, seed=0):
    """Return 10 rows for each patient, whose features tell who it is and half of the target."""
    X, y = noisy(count, seed)
    who = np.repeat(np.arange(count), 10)
    return X[who] + 0.01 * noisy(len(who), seed + 1)[0], y[who], who


@pytest.mark.parametrize("cv", [None, 4, GroupKFold(5)])
@pytest.mark.parametrize(
    ("frame", "series"), [(dict, list), (pl.DataFrame, pl.Series), (pa.record_batch, pa.array)]
)
def test_groups_are_held_out_whole(cv, frame, series):
    X, y, who = patients(240)
    model = TabularRegressor(cv=cv, **SMALL).fit(
        frame(columns(X)), y, groups=series([f"no. {n}" for n in who])
    )
    X, y, _ = patients(500, seed=2)
    assert model.oof_score_ == pytest.approx(model.score(X, y), abs=0.15)
    assert coverage(model, X, y) == pytest.approx(0.9, abs=0.06)


def test_groups_keep_a_classifier_modest():
    X, y, who = patients(240)
    model = TabularClassifier(**SMALL).fit(X, y > 0, groups=who)
    X, y, _ = patients(500, seed=2)
    assert model.oof_score_ < 0.85
    assert model.predict_proba(X).max(axis=1).mean() == pytest.approx(
        model.score(X, y > 0), abs=0.08
    )


def test_splits_in_time_measure_and_the_members_then_learn_from_all_rows():
    X, y = noisy(600)
    X[:, 1] = np.arange(600) >= 550  # only the rows that no split trains on show this effect
    y += 8 * X[:, 1]
    model = TabularRegressor(cv=TimeSeriesSplit(5), **SMALL).fit(X, y)
    assert_array_equal(np.isnan(model.oof_prediction_), np.arange(600) < 100)
    assert model.oof_score_ == pytest.approx(r2_score(y[100:], model.oof_prediction_[100:]))
    assert model.oof_score_ < 0.3 < 0.7 < model.score(X, y)


def test_a_row_that_no_split_holds_out_has_no_label():
    X, y = noisy(200)
    cv = ShuffleSplit(3, test_size=0.2, random_state=0)
    model = TabularClassifier(cv=cv, **QUICK).fit(X, y > 0, np.arange(200) > 0)
    held = np.isin(np.arange(200), [0, *np.concatenate([test for _, test in cv.split(X)])])
    assert_array_equal([label is not None for label in model.oof_prediction_], held)


def test_validation_rows_decide_the_score_and_the_intervals():
    (X, y), (X_val, y_val), (X_new, y_new) = noisy(400), noisy(500, 1), noisy(2000, 2)
    model = TabularRegressor(**SMALL).fit(X, y, X_val=X_val, y_val=3 * y_val - 2 * X_val[:, 0])
    assert_allclose(model.oof_prediction_, model.predict(X_val), atol=1e-5)
    assert model.oof_score_ < 0.2
    assert coverage(model, X_new, 3 * y_new - 2 * X_new[:, 0]) == pytest.approx(0.9, abs=0.04)


def test_validation_rows_stop_and_calibrate_a_classifier():
    X, y = noisy(400)
    model = TabularClassifier(**SMALL).fit(X, y > 0, X_val=X, y_val=y < 0)
    assert model.predict_proba(X).max(axis=1).mean() < 0.6


@pytest.mark.parametrize(
    ("cv", "arguments", "message"),
    [
        (None, {"groups": np.zeros(600)}, "at least two groups"),
        (None, {"groups": [1, 2]}, "groups has 2 rows"),
        (None, {"groups": [None] * 600}, "groups is missing"),
        (None, {"X_val": np.eye(6)}, "both X_val and y_val"),
        (None, {"X_val": np.eye(6), "y_val": [7] * 6}, "y_val has the label 7"),
        (3, {"X_val": np.eye(6), "y_val": [0] * 6}, "leave out groups and cv"),
        (None, {"X_val": np.eye(6), "y_val": [0] * 6}, "X_val gives 6 rows .* at least 20"),
        (ShuffleSplit(1, test_size=5), {}, "cv gives 5 rows"),
        (GroupKFold(), {}, "groups"),
        (LeaveOneOut(), {}, "more than 500 splits"),
        ([([0, 1], [1, 2])], {}, "validates on rows that it trains on"),
        ([([0, 1], [600])], {}, "numbers of X's rows"),
    ],
)
def test_unusable_validation_is_refused(cv, arguments, message):
    with pytest.raises(ValueError, match=message):
        TabularClassifier(cv=cv).fit(noisy(600)[0], np.arange(600) % 2, **arguments)


def test_few_rows_of_noise_get_no_flattering_score():
    scores = []
    for seed in range(8):
        labels = np.arange(60) % 2
        model = TabularClassifier(effort=0.05, n_jobs=1).fit(noisy(60, seed)[0], labels)
        scores.append(roc_auc_score(labels, model.oof_proba_[:, 1]))
    assert np.mean(scores) < 0.56


@pytest.mark.parametrize("power", [1, 2])
def test_intervals_widen_beyond_the_training_range(power):
    rng = np.random.default_rng(0)
    x, other = rng.uniform(0, 100, (2, 400))
    model = TabularRegressor(**SMALL).fit(
        {"x": x, "other": other}, 10 * x**power + rng.normal(size=400)
    )
    far = np.linspace(110, 200, 50)
    assert coverage(model, {"x": far, "other": other[:50]}, 10 * far**power) > 0.8
    low, high = model.predict_interval({"x": [50, 50, 150], "other": [50, 150, 50]})
    within, beyond_what_is_useless, beyond = high - low
    assert max(within, beyond_what_is_useless) < beyond / 10


def test_intervals_widen_beyond_the_training_dates():
    rng, days = np.random.default_rng(0), np.repeat(np.arange(400), 3)
    dates = np.datetime64("2020-01-01") + days.astype("m8[D]")
    X = pd.DataFrame({"day": dates, "x": rng.normal(size=1200)})
    y = X.x + days / 50 + rng.normal(0, 0.2, 1200)
    assert coverage(TabularRegressor(**SMALL).fit(X[:900], y[:900]), X[900:], y[900:]) > 0.8


def weekly(weeks, effect):
    """Return a few rows for each week, the week's effect plus a little noise, and their week."""
    rng, week = np.random.default_rng(0), np.repeat(np.arange(weeks), 8)
    X = pd.DataFrame(
        {"day": np.datetime64("2020-01-01") + 7 * week, "x": rng.normal(size=8 * weeks)}
    )
    return X, effect[week] + 0.3 * X.x + rng.normal(0, 0.1, len(X)), week


@pytest.mark.parametrize(("weeks", "is_doubted"), [(52, True), (156, False)])
def test_a_season_is_trusted_only_if_another_year_repeats_it(weeks, is_doubted):
    X, _, week = weekly(weeks + 8, np.zeros(weeks + 8))
    model = glance(X[week < weeks])
    (block,) = model._blocks(X[week == weeks + 7])
    day_of_year = model._encoder.starts(0)[0] + 1  # its rank follows that of the moment
    spread = uncertainty(model._encoder, block, lambda X: np.cos(np.pi * X[:, [day_of_year]]), 1)
    assert (spread > 0.3).all() if is_doubted else (spread < 0.05).all()


def test_a_season_that_repeats_widens_intervals_little():
    X, y, week = weekly(182, 2 * np.cos(2 * np.pi * np.arange(182) * 7 / 365.25))
    model = TabularRegressor(**SMALL).fit(X[week < 156], y[week < 156])
    low, high = model.predict_interval(X[week >= 156])
    assert np.median(high - low) < 1.5  # where the season spans 4
    assert coverage(model, X[week >= 156], y[week >= 156]) > 0.85
