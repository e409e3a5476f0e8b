"""Where scikit-learn's MLP is wrong, and docs/sklearn.md says what happens instead."""

import copy
import enum
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone

import brisknet as bk
from dropin_support import assert_same_weights, ours, weights


@pytest.mark.parametrize("early_stopping", [False, True])
def test_divergence_is_an_error_that_keeps_finite_weights(early_stopping):
    mlp, X, y = ours("regression", 200, solver="sgd", batch_size=20, early_stopping=early_stopping)
    with pytest.raises(bk.DivergenceError, match=r"in epoch 1.*Scale.*learning_rate_init"):
        mlp.fit(X * 1e6, y * 1e6)
    assert np.isfinite(mlp.predict(X)).all()


@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_warm_start_has_its_own_patience(early_stopping):
    options = {"max_iter": 200, "learning_rate_init": 0.02, "early_stopping": early_stopping}
    mlp, X, y = ours("regression", 200, warm_start=True, **options)
    assert mlp.fit(X, y).fit(X, -y).score(X, -y) > 0.95


def watch_validation(seen):
    return lambda mlp, X, y: seen.append((X, y)) or mlp.score(X, y)


@pytest.mark.parametrize("seed", [0, None, np.random.RandomState(0)])
@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_a_warm_start_validates_on_the_same_rows(task, seed):
    seen = []
    options = {"max_iter": 1, "random_state": seed, "scoring": watch_validation(seen)}
    mlp, X, y = ours(task, warm_start=True, early_stopping=True, **options)
    mlp.fit(X, y).fit(X, y).fit(X, y)
    assert len(seen) == 3
    assert all(np.array_equal(rows, seen[0][0]) for rows, _ in seen)


@pytest.mark.parametrize(
    ("counts", "wanted"),
    [([94, 100, 6], [9, 10, 1]), ([99, 100, 1], [10, 10, 0]), ([199, 1], [20, 0])],
)
def test_the_split_is_stratified_and_a_lone_row_trains(counts, wanted):
    for seed in range(5):
        seen = []
        options = {"max_iter": 1, "random_state": seed, "scoring": watch_validation(seen)}
        mlp, X, _ = ours("multiclass", 200, early_stopping=True, **options)
        mlp.fit(X, np.repeat(np.arange(len(counts)), counts))
        assert np.bincount(seen[0][1], minlength=len(counts)).tolist() == wanted


@pytest.mark.parametrize("rows", [4, 5])
def test_too_few_rows_to_validate_on(rows):
    mlp, X, y = ours("binary", rows, early_stopping=True)
    with pytest.raises(ValueError, match=r"validation set is too small.*X_val"):
        mlp.fit(X, y)
    assert not hasattr(mlp, "coefs_")


@pytest.mark.parametrize("idle", [slice(0, 50), slice(100, 150), slice(150, 200)])
def test_a_batch_without_weight_adds_nothing(idle):
    mlp, X, y = ours("regression", 200, batch_size=50, shuffle=False)
    weight = np.ones(200)
    weight[idle] = 0
    without = clone(mlp).fit(X[weight > 0], y[weight > 0])
    assert_same_weights(mlp.fit(X, y, weight), without)
    np.testing.assert_allclose(mlp.loss_curve_, without.loss_curve_)


def test_partial_fit_moves_the_generator_on_even_through_a_pickle():
    mlp, X, y = ours("regression", batch_size=16)
    moving = clone(mlp).set_params(random_state=np.random.RandomState(0))
    for _ in range(4):
        moving.partial_fit(X, y)
        mlp = pickle.loads(pickle.dumps(mlp.partial_fit(X, y)))
    assert_same_weights(mlp, moving, 0)


def test_warm_starts_repeat_no_shuffle():
    mlp, X, y = ours("regression", batch_size=16, max_iter=1, warm_start=True)
    start = copy.deepcopy((mlp.fit(X, y).coefs_, mlp.intercepts_))
    results = set()
    for _ in range(3):
        mlp.coefs_, mlp.intercepts_ = start
        results.add(weights(mlp.fit(X, y)).tobytes())
    assert len(results) == 3


def test_partial_fit_continues_from_the_restored_weights():
    options = {"max_iter": 200, "learning_rate_init": 0.1, "n_iter_no_change": 3}
    mlp, X, y = ours("regression", early_stopping=True, **options)
    restored = weights(mlp.fit(X, y))
    mlp.set_params(early_stopping=False, learning_rate_init=1e-6).partial_fit(X, y)
    assert 0 < np.abs(weights(mlp) - restored).max() < 1e-5
    assert mlp.best_loss_ == mlp.loss_


def test_ctrl_c_reaches_the_caller_and_the_best_weights_stay():
    seen = []

    def interrupt(mlp, X, y):
        seen.append(weights(mlp))
        if len(seen) == 3:
            raise KeyboardInterrupt
        return -len(seen)

    mlp, X, y = ours("binary", early_stopping=True, scoring=interrupt)
    with pytest.raises(KeyboardInterrupt):
        mlp.fit(X, y)
    np.testing.assert_array_equal(weights(mlp), seen[0])
    assert set(mlp.predict(X)) <= set(y)


def test_a_changed_solver_counts_in_partial_fit():
    mlp, X, y = ours("regression", solver="lbfgs", shuffle=False, warm_start=True)
    mlp.fit(X, y)
    for solver in ("adam", "sgd", "adam"):
        afresh = copy.deepcopy(mlp).set_params(solver=solver, max_iter=1).fit(X, y)
        assert_same_weights(mlp.set_params(solver=solver).partial_fit(X, y), afresh, 0)


@pytest.mark.parametrize("change", [{"hidden_layer_sizes": (9,)}, {"loss": "poisson"}])
def test_a_change_that_the_weights_do_not_fit_is_refused(change):
    mlp, X, y = ours("regression", warm_start=True)
    before = mlp.fit(X, y).predict(X)
    with pytest.raises(ValueError, match="warm_start=False"):
        mlp.set_params(**change).fit(X, np.abs(y))
    np.testing.assert_array_equal(mlp.predict(X), before)


def test_partial_fit_with_warm_start_takes_some_of_the_classes():
    mlp, X, y = ours("multiclass", warm_start=True)
    assert mlp.partial_fit(X[:1], y[:1], classes=[0, 10, 20]).predict_proba(X).shape == (130, 3)


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_log_probabilities_stay_finite(task):
    mlp, X, y = ours(task)
    mlp.fit(X, y)
    np.testing.assert_allclose(mlp.predict_log_proba(X), np.log(mlp.predict_proba(X)), 1e-12)
    assert (mlp.predict_proba(X * 1e5) == 0).any()
    assert np.isfinite(mlp.predict_log_proba(X * 1e5)).all()


def test_multilabel_probabilities_are_one_for_each_label():
    mlp, X, y = ours("multilabel", solver="lbfgs", max_iter=200)
    probabilities = mlp.fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(probabilities > 0.5, y)
    assert np.ptp(probabilities.sum(axis=1)) > 2


def test_minus_one_marks_an_absent_label():
    mlp, X, y = ours("multilabel")
    assert_same_weights(clone(mlp).fit(X, 2 * y - 1), mlp.fit(X, y), 0)


def test_one_class_has_one_column():
    mlp, X, _ = ours("binary")
    mlp.fit(X, ["only"] * len(X))
    np.testing.assert_array_equal(mlp.predict_proba(X), np.ones((len(X), 1)), strict=True)
    assert set(mlp.predict(X * 100)) == {"only"}


@pytest.mark.parametrize(
    "names",
    [
        np.array([3, 5, 8], object),
        np.array([b"a", b"b", b"c"]),
        np.array(["2020-01-01", "2021-01-01", "2022-01-01"], "datetime64[D]"),
        np.array(list(pd.interval_range(0, 3)), object),
    ],
)
def test_labels_of_any_type(names):
    mlp, X, y = ours("multiclass", early_stopping=True)
    wanted = names[clone(mlp).fit(X, y).predict(X) // 10]
    labels = names[y // 10]
    np.testing.assert_array_equal(mlp.fit(X, labels).predict(X), wanted)
    assert mlp.score(X, labels) == np.mean(labels == wanted)


Colour = enum.Enum("Colour", {"A": "blue", "B": "cyan", "C": "gold"}, type=str)
LONG_IDS = [2**60 + 1, 2**60 + 2, 2**60 + 3]


@pytest.mark.parametrize(
    ("names", "hold"),
    [
        (list(Colour), list),
        (list(Colour), lambda labels: np.array(labels, object)),
        (LONG_IDS, lambda labels: pd.Series(labels, dtype="Int64")),
        (LONG_IDS, lambda labels: pd.Series(labels, dtype="int64[pyarrow]")),
    ],
)
def test_distinct_labels_are_never_merged(names, hold):
    mlp, X, y = ours("multiclass")
    labels, plain = hold([names[i] for i in y // 10]), clone(mlp).fit(X, y)
    assert mlp.fit(X, labels).classes_.tolist() == names
    assert_same_weights(mlp, plain, 0)
    assert mlp.score(X, labels) == plain.score(X, y)
    stream = clone(mlp).partial_fit(X, labels, classes=names).partial_fit(X, labels, classes=names)
    assert stream.classes_.tolist() == names


def test_lbfgs_with_several_outputs_finds_a_minimum():
    options = {"solver": "lbfgs", "activation": "tanh", "alpha": 5, "max_iter": 999, "tol": 0}
    mlp, X, y = ours("multioutput", **options)
    network = mlp.fit(X, y).to_network()
    squares = sum((W**2).sum() for W in mlp.coefs_)
    assert mlp.loss_ == pytest.approx(((mlp.predict(X) - y) ** 2).mean() / 2 + 2.5 * squares / 130)
    network.l2 = 5 / 130 * 2 / 3  # its loss is the mean, and not half the sum, of three squares
    assert max(np.abs(gradient).max() for gradient in network.trace(X, y).gradients) < 1e-3


def test_lbfgs_keeps_float32_and_is_verbose(capsys):
    mlp, X, y = ours("binary", solver="lbfgs", verbose=True)
    assert mlp.fit(X.astype(np.float32), y).coefs_[0].dtype == np.float32
    assert capsys.readouterr().out.endswith(f"Iteration 8, loss = {mlp.loss_:.8f}\n")


def test_a_new_fit_leaves_no_old_record():
    mlp, X, y = ours("binary")
    assert not hasattr(mlp.fit(X, y).set_params(solver="lbfgs").fit(X, y), "loss_curve_")


def spoilt(values, value):
    values = values.astype(type(value) if isinstance(value, float) else object)
    values[5] = value
    return values


@pytest.mark.parametrize(
    ("task", "spoil", "message"),
    [
        ("binary", lambda X, y: (spoilt(X[:, :3], np.nan), y), "X contains NaN.*row 5, column 0"),
        ("binary", lambda X, y: (np.ma.masked_less(X, 0), y), "masked"),
        ("binary", lambda X, y: (X.astype(str), y), "X holds text"),
        ("binary", lambda X, y: (pd.DataFrame(X).astype({1: str}), y), "X holds text"),
        ("binary", lambda X, y: (X.astype(int).astype("m8[s]"), y), "durations"),
        ("binary", lambda X, y: (X, spoilt(y, None)), "NoneType, str"),
        ("binary", lambda X, y: (X, pd.Series(spoilt(y, None), dtype="string")), "every row a"),
        ("binary", lambda X, y: (X, [*y[1:], np.nan]), "every row a label"),
        ("binary", lambda X, y: (X, X[:, 0]), "continuous"),
        ("binary", lambda X, y: (X, y[1:]), "inconsistent numbers"),
        ("binary", lambda X, y: (X, y, X[:, 0]), "must not be negative"),
        ("binary", lambda X, y: (X, y, 0), "weight is zero"),
        ("binary", lambda X, y: (X, y, spoilt(X[:, 0] ** 2, np.inf)), "weight contains infinity"),
        ("multiclass", lambda X, y: (X, spoilt(y, np.nan)), "y contains NaN"),
        ("multilabel", lambda X, y: (X, y * np.arange(3)), "MultiOutputClassifier"),
        ("regression", lambda X, y: (X, spoilt(y, np.inf)), "y contains infinity"),
        ("regression", lambda X, y: (X, spoilt(y, None)), "missing values"),
        ("regression", lambda X, y: (X.astype("f4"), y * 1e40), "infinity in float32"),
        ("poisson", lambda X, y: (X, y - 1), "no negative targets"),
    ],
)
def test_bad_data_is_named_and_costs_no_model(task, spoil, message):
    mlp, X, y = ours(task)
    before = mlp.fit(X, y).predict(X)
    with pytest.raises(ValueError, match=f"(?s){message}"):
        mlp.fit(*spoil(X, y))
    np.testing.assert_array_equal(mlp.predict(X), before)


def test_dates_in_a_frame_are_never_read_as_counts():
    mlp, X, y = ours("regression")
    days = np.arange(len(X))
    with pytest.raises(ValueError, match="X holds dates"):
        mlp.fit(pd.DataFrame({"day": pd.to_datetime(days, unit="D", utc=True)}), y)
    counts = pl.DataFrame({"day": days, "x": X[:, 0]})
    dates = counts.with_columns(pl.col("day").cast(pl.Date))
    with pytest.raises(TypeError, match="y holds dates"):
        mlp.fit(X, dates)
    with pytest.raises(TypeError, match="X holds dates"):
        mlp.fit(counts, y).predict(dates)
