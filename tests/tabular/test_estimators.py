"""The tabular estimators as users call them, mostly with little effort and few members."""

import queue
import threading

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.utils.estimator_checks import parametrize_with_checks

import brisknet as bk
from brisknet.tabular import TabularClassifier, TabularRegressor, _member, _recipe
from brisknet.tabular._encoding import encoder
from tabular.support import QUICK, houses


def coins(rows, seed=0):
    """Return features, labels, and the true probability of heads."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    chance = expit(2 * X[:, 0] - X[:, 1] - 1)
    return X, np.where(rng.random(rows) < chance, "heads", "tails"), chance


@pytest.fixture(scope="module")
def regressor():
    return TabularRegressor(effort=0.2, n_members=4).fit(*houses(2000))


@pytest.fixture(scope="module")
def classifier():
    return TabularClassifier(effort=0.1, n_members=4).fit(*coins(3000)[:2])


def expected_failures(estimator):
    reason = "a weight is not a repeated row: the folds and the batches differ"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks(
    [TabularRegressor(**QUICK), TabularClassifier(**QUICK)],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_error_is_near_the_noise(regressor):
    X, y = houses(2000, seed=1)
    noise = np.sqrt((25**2 + 5**2) / 2)
    assert np.sqrt(np.mean((regressor.predict(X) - y) ** 2)) < 1.08 * noise
    assert regressor.oof_score_ == pytest.approx(regressor.score(X, y), abs=0.01)
    assert regressor.column_kinds_["id"] == "ignore"


@pytest.mark.filterwarnings("ignore:Column 'street' holds none of the levels")
def test_an_unseen_street_is_priced_between_the_known_ones(regressor):
    X = houses(200, seed=1)[0]
    cheap, new, dear = (regressor.predict(X.assign(street=f"street {n}")) for n in (0, 99, 1))
    assert np.mean(new - cheap) > 10
    assert np.mean(dear - new) > 10


def test_intervals_cover_quiet_and_noisy_rows_alike():
    # One fit's coverage of a group moves by three points with its rows, or with the CPU's rounding.
    models = [
        TabularRegressor(effort=0.2, n_members=4).fit(*houses(2000, seed)) for seed in range(2, 10)
    ]
    X, y = houses(6000, seed=1)
    for coverage in (0.5, 0.8, 0.95):
        inside = sum(y.between(*m.predict_interval(X, coverage)) for m in models) / len(models)
        assert inside.mean() == pytest.approx(coverage, abs=0.03)
        assert_allclose(inside.groupby(X.roof).mean(), coverage, atol=0.07)


def test_quantiles_never_cross(regressor):
    X = houses(300, seed=1)[0].assign(area=np.linspace(-1e4, 1e4, 300))
    assert (np.diff(regressor.predict_quantiles(X, np.linspace(0.01, 0.99, 9))) >= 0).all()
    with pytest.raises(ValueError, match="coverage must be above 0 and below 1"):
        regressor.predict_interval(X, 90)


def test_probabilities_are_near_the_true_ones(classifier):
    X, _, chance = coins(2000, seed=1)
    assert np.abs(classifier.predict_proba(X)[:, 0] - chance).mean() < 0.03


def test_long_tables_are_predicted_in_blocks(regressor, classifier, monkeypatch):
    X, features = houses(50)[0], coins(50)[0]
    whole = regressor.predict_quantiles(X), classifier.predict_proba(features)
    monkeypatch.setattr(encoder, "BLOCK_VALUES", 100)
    assert_allclose(regressor.predict_quantiles(X), whole[0], rtol=1e-5)
    assert_allclose(classifier.predict_proba(features), whole[1], rtol=1e-5)
    X.loc[47, "area"] = np.inf
    with pytest.raises(ValueError, match="'area' holds an infinite number in row 47"):
        regressor.predict(X)


def test_out_of_fold_scores_find_nothing_in_noise():
    rng = np.random.default_rng(0)
    model = TabularRegressor(**QUICK).fit(rng.normal(size=(300, 30)), y := rng.normal(size=300))
    assert -0.2 < model.oof_score_ < 0.05
    assert model.oof_score_ == pytest.approx(
        1 - np.mean((model.oof_prediction_ - y) ** 2) / y.var()
    )


@pytest.mark.parametrize("unit", [1e-200, 1e-3, 1e4, 1e200])
def test_the_model_is_the_same_in_any_unit(unit):
    X, y = houses(200)
    other = X.assign(area=X.area * unit)
    plain, scaled = (
        TabularRegressor(**QUICK).fit(X, y),
        TabularRegressor(**QUICK).fit(other, y / unit),
    )
    assert_allclose(scaled.predict(other) * unit, plain.predict(X), rtol=1e-12)
    assert_allclose(scaled.predict_quantiles(other) * unit, plain.predict_quantiles(X), rtol=1e-12)


def test_several_targets_keep_their_own_scales():
    X, y = houses(500)
    Y = pd.DataFrame({"price": y, "tiny": -X.area * 1e-6, "same": 7.0})
    model = TabularRegressor(**QUICK).fit(X, Y)
    predicted, (low, high) = model.predict(X), model.predict_interval(X)
    assert (np.mean((predicted - Y) ** 2, axis=0) <= 0.15 * Y.var()).all()
    assert (((low <= Y) & (high >= Y)).mean() > 0.8).all()


def test_several_targets_keep_their_own_labels():
    X = coins(400)[0]
    Y = pl.DataFrame(
        {"side": np.where(X[:, 0] > 0, "right", "left"), "band": np.digitize(X[:, 1], [-1, 1])}
    )
    model = TabularClassifier(**QUICK).fit(X, Y)
    assert [p.shape for p in model.predict_proba(X)] == [(400, 2), (400, 3)]
    assert model.score(X, Y) > 0.9
    assert model.score(X, Y.rows()) == model.score(X, Y)
    with pytest.raises(ValueError, match="y has 1 targets, but the fit had 2"):
        model.score(X, Y["side"])


def test_rows_of_no_weight_change_nothing():
    X, y = houses(200)
    weights = np.arange(200) % 4
    kept = TabularRegressor(**QUICK).fit(X[weights > 0], y[weights > 0], weights[weights > 0] * 8)
    model = TabularRegressor(**QUICK).fit(X, y.where(weights > 0, 1e9), weights)
    assert_array_equal(model.predict(X), kept.predict(X))
    assert_array_equal(model.oof_prediction_[weights == 0], kept.predict(X)[weights == 0])


def test_weights_move_the_answer():
    X, y = np.arange(400)[:, None] // 200, np.arange(400) % 4 == 0
    weighted = TabularRegressor(**QUICK).fit(X, y, np.where(y, 9, 1))
    assert weighted.predict(X[:1]) == pytest.approx(0.75, abs=0.05)
    for class_weight, chance in [(None, 0.25), ("balanced", 0.5), ({True: 9}, 0.75)]:
        model = TabularClassifier(class_weight=class_weight, **QUICK).fit(X, y)
        assert model.predict_proba(X[:1])[0, 1] == pytest.approx(chance, abs=0.05)


def test_a_class_of_one_row_and_a_table_of_two_rows_train():
    X, y, _ = coins(50)
    y[0] = "edge"
    assert TabularClassifier(**QUICK).fit(X, y).predict_proba(X).shape == (50, 3)
    assert np.isfinite(TabularRegressor().fit(X[:2], [1, 2]).predict_interval(X)).all()


def test_members_train_side_by_side_by_default(monkeypatch):
    both_began, train = threading.Barrier(2, timeout=60), _member.train

    def meet_and_train(*arguments):
        both_began.wait()
        return train(*arguments)

    monkeypatch.setattr(_member, "train", meet_and_train)
    monkeypatch.setattr(bk._base._native, "get_num_threads", lambda: 2)
    X, y = houses(100)
    assert len(TabularClassifier(**QUICK | {"n_jobs": None}).fit(X, y > y.mean()).classes_) == 2


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_members_are_the_same_wherever_they_train(backend):
    X, y = houses(200)
    with joblib.parallel_config(backend, n_jobs=2):
        shared = TabularRegressor(**QUICK | {"n_jobs": None}).fit(X, y)
    assert_array_equal(
        shared.predict_quantiles(X), TabularRegressor(**QUICK).fit(X, y).predict_quantiles(X)
    )


@pytest.mark.parametrize("precision", ["bfloat16", "float64"])
def test_the_precision_reaches_the_members(precision):
    X, y = houses(500)
    model = TabularRegressor(precision=precision, **QUICK).fit(X, y)
    assert {member.precision for member in model._ensembles[0].members} == {precision}
    assert model.oof_score_ > 0.85


def test_the_seed_decides_the_model():
    X, y, _ = coins(100)
    first, second = (TabularClassifier(random_state=s, **QUICK).fit(X, y) for s in (1, 2))
    assert (first.predict_proba(X) != second.predict_proba(X)).all()


def test_a_time_limit_shortens_the_training():
    X, y = houses(500)
    model = TabularRegressor(effort=1000, n_members=2, time_limit=0.5).fit(X, y)
    planned = _recipe.for_target(500, 1000, is_classifier=False).steps
    assert all(0 < member.steps < planned / 10 for member in model._ensembles[0].members)
    assert np.isfinite(TabularRegressor(time_limit=1e-9).fit(X, y).predict_interval(X)).all()


def test_a_time_limit_trains_a_long_table_on_a_sample():
    X, y, _ = coins(200_000)
    y[:50] = "edge"
    model = TabularClassifier(time_limit=1, n_members=2, n_jobs=1).fit(X, y)
    drawn = np.isfinite(model.oof_proba_[:, 0])
    assert f"time_limit allowed {drawn.sum():,} of 200,000 rows" in model.report()
    assert drawn[:50].all()
    assert drawn.sum() < 20_000
    assert model.score(X[:5000], y[:5000]) > 0.75


def test_the_bar_shows_only_when_asked_for(capsys):
    TabularRegressor(**QUICK).fit(*houses(50))
    assert not capsys.readouterr().err
    TabularRegressor(progress=True, **QUICK).fit(*houses(50))
    assert "100%" in capsys.readouterr().err


def test_an_interrupted_fit_stops_its_members_and_keeps_the_earlier_one(monkeypatch):
    X, y, _ = coins(100)
    model = TabularClassifier(**QUICK).fit(X, y)
    before, train, steps = model.predict_proba(X), _member.train, queue.Queue()
    both_began = threading.Barrier(2, timeout=60)

    def interrupt_one(*arguments):
        if both_began.wait():
            raise KeyboardInterrupt
        steps.put(train(*arguments).network.steps)

    monkeypatch.setattr(_member, "train", interrupt_one)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(effort=1000, n_jobs=2).fit(X[:, :2], y)
    assert steps.get(timeout=60) < _recipe.for_target(100, 1000, is_classifier=True).steps / 2
    assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize(
    ("kind", "y", "message"),
    [
        (TabularRegressor, pd.Series([1, None, 3], name="price"), r"'price'.*missing.*row 1"),
        (TabularRegressor, pl.Series("price", [1, 2, None]), r"'price'.*missing.*row 2"),
        (TabularRegressor, pd.DataFrame({"a": [1, 2, 3], "b": [1, 2, np.inf]}), "'b'.*infinity"),
        (TabularRegressor, pd.Series(["1", "2", "dear"], name="price"), r"'price'.*'dear'"),
        (TabularRegressor, [1, 2], "has 2 rows, but X has 3"),
        (TabularClassifier, ["a", np.nan, "b"], "missing.*row 1"),
        (TabularClassifier, pd.Series(["a", " ", "b"], name="kind"), r"'kind'.*missing.*row 1"),
        (TabularClassifier, pd.Series(["a", None, "b"], dtype="category"), "missing.*row 1"),
        (TabularClassifier, [0.5, 1.5, 2.1], "continuous.*TabularRegressor"),
    ],
)
def test_a_bad_target_is_named(kind, y, message):
    with pytest.raises(ValueError, match=message):
        kind().fit(np.eye(3), y)


@pytest.mark.parametrize(
    "setting",
    [
        {"effort": 0},
        {"n_members": 1},
        {"loss": "huber"},
        {"tweedie_power": 2},
        {"time_limit": -1},
        {"n_jobs": 0},
        {"cv": 1},
        {"progress": "yes"},
        {"precision": "half"},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises((TypeError, ValueError), match=next(iter(setting))):
        TabularRegressor(**setting).fit(np.eye(3), [1, 2, 3])


def test_titanic_works_untouched(data_dir):
    X = pd.read_csv(data_dir / "tables/titanic.csv.gz")
    model = TabularClassifier(effort=0.2, n_members=4).fit(X, X.pop("Survived"))
    assert model.oof_score_ > 0.79
    assert model.column_kinds_["PassengerId"] == "ignore"
    assert model.column_kinds_["Name"] == "text"


def test_telco_read_with_no_options_has_numbers(data_dir):
    X = pd.read_csv(data_dir / "tables/telco.csv.gz")
    model = TabularClassifier(effort=0.01, n_members=2).fit(X, X.pop("Churn"))
    assert model.column_kinds_["TotalCharges"] == "number"
    assert model.column_kinds_["customerID"] == "ignore"


MORE_TABLES = {
    "airfoil": {},
    "amazon_access": {"MGR_ID": "category"},
    "avocado": {"Date": "date", "region": "category"},
    "churn": {},
    "credit_default": {},
    "diabetes130": {"diag_1": "category", "diag_3": "category", "age": "category"},
    "diamonds": {},
    "electricity": {},
    "elevators": {},
    "employee_salaries": {"date_first_hired": "date", "employee_position_title": "text"},
    "german_credit": {"savings_balance": "category"},
    "give_me_credit": {},
    "hr_job_change": {"experience": "number", "city": "category", "company_size": "category"},
    "sms_spam": {"text": "text"},
    "used_cars": {"torque": "text", "mileage": "number", "engine": "number", "max_power": "number"},
    "videogame_sales": {},
}


@pytest.mark.parametrize(("name", "kinds"), MORE_TABLES.items(), ids=MORE_TABLES)
def test_public_tables_fit_as_they_are(data_dir, name, kinds):
    X = pd.read_csv(data_dir / f"more_tables/{name}.csv.gz")
    y = X.pop(X.columns[-1])
    kind = TabularRegressor if y.nunique() > 3 else TabularClassifier
    model = kind(effort=1e-4, n_members=2).fit(X[::2], y[::2])
    assert kinds.items() <= model.column_kinds_.items()
    assert len(model.predict(X)) == len(X)
