"""Live weights, copies, conversions, and scikit-learn's tools."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import brisknet as bk
import sklearn
from brisknet.sklearn import MLPClassifier, MLPRegressor
from dropin_support import (
    TASKS,
    assert_same_model,
    assert_same_predictions,
    assert_same_weights,
    ours,
    pair,
)


def in_place(mlp):
    mlp.coefs_[0][1] = 0
    mlp.intercepts_[1] += 1


def one_item(mlp):
    mlp.coefs_[1] = mlp.coefs_[1] * 2


def whole_lists(mlp):
    mlp.coefs_, mlp.intercepts_ = [W / 2 for W in mlp.coefs_], [-b for b in mlp.intercepts_]


def other_activation(mlp):
    mlp.set_params(activation="tanh")


@pytest.mark.parametrize("edit", [in_place, one_item, whole_lists, other_activation])
def test_edits_count_as_in_scikit_learn(edit):
    *both, X, y = pair("multiclass", shuffle=False)
    for mlp in both:
        mlp.fit(X, y).predict(X)
    for _ in range(2):
        for mlp in both:
            edit(mlp)
        assert_same_predictions(*both, X)
        assert_same_predictions(pickle.loads(pickle.dumps(both[0])), both[1], X)
    for mlp in both:
        in_place(mlp)
    assert_same_predictions(*both, X)
    assert_same_model(*(mlp.partial_fit(X, y) for mlp in both), X)


def test_weights_that_were_set_aside_are_left_alone():
    mlp, X, y = ours("regression")
    before, kept = mlp.fit(X, y).predict(X), (mlp.coefs_, mlp.intercepts_)
    for use in (mlp.predict, lambda X: mlp.partial_fit(X, y), lambda X: mlp.fit(X, -y)):
        whole_lists(mlp)
        use(X)
        mlp.coefs_, mlp.intercepts_ = kept
        np.testing.assert_array_equal(mlp.predict(X), before)


def test_pruning_units_and_a_mistake_in_it():
    *both, X, y = pair("regression")
    for mlp in both:
        W1, W2 = mlp.fit(X, y).coefs_
        mlp.coefs_, mlp.intercepts_[0] = [W1[:, :5], W2[:5]], mlp.intercepts_[0][:5]
    assert_same_predictions(*both, X)
    both[0].intercepts_[0] = np.zeros(8)
    with pytest.raises(ValueError, match="make no network"):
        both[0].predict(X)


def through_a_mapped_file(mlp, folder):
    joblib.dump(mlp, folder / "mlp")
    return joblib.load(folder / "mlp", mmap_mode="r")


@pytest.mark.parametrize(
    "duplicate",
    [
        lambda mlp, _: pickle.loads(pickle.dumps(mlp)),
        lambda mlp, _: copy.deepcopy(mlp),
        through_a_mapped_file,
    ],
)
def test_a_copy_trains_on_to_the_bit(duplicate, tmp_path):
    mlp, X, y = ours("multiclass", dropout=0.2, batch_size=32)
    twin = duplicate(mlp.fit(X, y), tmp_path)
    assert_same_model(twin.partial_fit(X, y), mlp.partial_fit(X, y), X, 0)
    assert len(mlp.loss_curve_) == 9
    assert b"brisknet._core" not in pickle.dumps(mlp)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
@pytest.mark.parametrize("task", TASKS)
def test_conversion_both_ways(task, solver):
    mlp, theirs, X, y = pair(task, solver=solver, activation="logistic", max_iter=3, shuffle=False)
    X = pd.DataFrame(X, columns=list("abcd"))
    converted = type(mlp).from_sklearn(theirs.fit(X, y))
    assert_same_model(converted, theirs, X)
    back = converted.to_sklearn()
    assert (type(back), back.get_params()) == (type(theirs), theirs.get_params())
    assert_same_predictions(back, theirs, X, 0)
    assert b"brisknet" not in pickle.dumps(back)
    for model in (converted, back, theirs):
        model.set_params(warm_start=True).fit(X, y)
    assert_same_weights(back, theirs)
    if (task, solver) != ("multioutput", "lbfgs"):
        assert_same_weights(converted, theirs, 1e-7)


def test_conversions_that_cannot_work():
    mlp, theirs, X, y = pair("binary")
    with pytest.raises(NotFittedError):
        MLPClassifier.from_sklearn(theirs)
    with pytest.raises(TypeError, match=r"neural_network\.MLPRegressor"):
        MLPRegressor.from_sklearn(theirs.fit(X, y))
    with pytest.raises(ValueError, match="no activation 'gelu'"):
        mlp.set_params(activation="gelu").fit(X, y).to_sklearn()


def test_the_network_is_a_copy():
    mlp, X, y = ours("multiclass", dropout=0.1)
    network, wanted = mlp.fit(X, y).to_network(), mlp.predict_proba(X)
    np.testing.assert_array_equal(network.predict(X), wanted)
    network.fit(X, y // 10)
    np.testing.assert_array_equal(mlp.predict_proba(X), wanted)


def test_the_network_knows_the_order_of_the_columns(tmp_path):
    mlp, X, y = ours("regression")
    table = pd.DataFrame(X, columns=list("abcd"))
    mlp.fit(table, y).to_network().save(tmp_path / "mlp")
    with pytest.raises(ValueError, match="earlier order"):
        bk.load(tmp_path / "mlp").predict(table[list("bacd")])


def test_a_converted_model_still_predicts_a_sparse_indicator():
    _, theirs, X, y = pair("multilabel")
    table = pd.DataFrame(X, columns=list("abcd"))
    wanted = theirs.fit(table, sparse.csr_array(y)).predict(table)
    found = MLPClassifier.from_sklearn(theirs).predict(table)
    assert type(found) is type(wanted)
    np.testing.assert_array_equal(found.toarray(), wanted.toarray())


@pytest.mark.parametrize(
    ("names", "exported"),
    [
        (np.array([3, 5, 8], ">i4"), [3, 5, 8]),
        (np.array([3, 5, 8], np.longdouble), [3, 5, 8]),
        (np.array(["a", "b", "é"], getattr(np.dtypes, "StringDType", str)), ["a", "b", "é"]),
        (np.array([b"a", "é".encode(), b"\xff"]), ["a", "é", r"\xff"]),
        (np.array(["2020", "2021", "2022"], "datetime64[Y]"), ["2020", "2021", "2022"]),
    ],
)
def test_onnx_labels_of_any_type(names, exported, tmp_path):
    mlp, X, y = ours("multiclass")
    mlp.fit(X, names[y // 10]).export_onnx(tmp_path / "mlp.onnx")
    (found,) = onnxruntime.InferenceSession(tmp_path / "mlp.onnx").run(["label"], {"input": X})
    assert found.tolist() == [exported[i] for i in mlp.predict_proba(X).argmax(axis=1)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("task", TASKS)
def test_onnx_export(task, dtype, tmp_path):
    mlp, X, y = ours(task, dropout=0.1)
    X = X.astype(dtype)
    mlp.fit(X, y).export_onnx(tmp_path / "mlp.onnx")
    found = onnxruntime.InferenceSession(tmp_path / "mlp.onnx").run(None, {"input": X})
    if isinstance(mlp, MLPClassifier):
        np.testing.assert_array_equal(found[0], mlp.predict(X))
        np.testing.assert_allclose(found[1], mlp.predict_proba(X), atol=1e-6, strict=True)
    else:
        np.testing.assert_allclose(found[0], mlp.predict(X).reshape(len(X), -1), atol=1e-5)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_feature_names(frame):
    mlp, X, y = ours("regression")
    table = frame(dict(zip("abcd", X.T, strict=True)))
    wanted = clone(mlp).fit(X, y).predict(X)
    np.testing.assert_array_equal(mlp.fit(table, y).predict(table), wanted)
    with pytest.raises(ValueError, match="same order"):
        mlp.predict(table[list("bacd")])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        mlp.predict(X)
    assert not hasattr(mlp.fit(X, y), "feature_names_in_")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        mlp.predict(table)


def test_grid_search_over_a_pipeline_in_two_processes():
    *both, X, y = pair("multiclass")
    grid = {"mlpclassifier__learning_rate_init": [0.001, 0.1]}
    found, wanted = (
        GridSearchCV(make_pipeline(StandardScaler(), mlp), grid, cv=2, n_jobs=jobs).fit(X, y)
        for mlp, jobs in zip(both, (2, 1), strict=True)
    )
    np.testing.assert_allclose(*(s.cv_results_["mean_test_score"] for s in (found, wanted)))
    assert_same_predictions(found, wanted, X)


def test_calibration_and_permutation_importance():
    *both, X, y = pair("binary", learning_rate_init=0.05, max_iter=30)
    assert CalibratedClassifierCV(both[0], cv=2).fit(X, y).score(X, y) > 0.9
    found, wanted = (permutation_importance(m.fit(X, y), X, y, random_state=0) for m in both)
    np.testing.assert_allclose(found.importances, wanted.importances)


def test_a_pipeline_scales_the_validation_rows():
    mlp, X, y = ours("regression")
    with sklearn.config_context(enable_metadata_routing=True):
        mlp.set_fit_request(X_val=True, y_val=True)
        pipeline = make_pipeline(StandardScaler(), mlp, transform_input=["X_val"])
        pipeline.fit(X * 50, y, X_val=X[:20] * 50, y_val=y[:20])
    assert mlp.validation_scores_[-1] == pytest.approx(pipeline.score(X[:20] * 50, y[:20]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_threads_predict_at_once(dtype):
    mlp, X, y = ours("regression", 2000, max_iter=1)
    wanted = mlp.fit(X.astype(dtype), y).predict(X)
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(found, wanted) for found in pool.map(mlp.predict, [X] * 40))
