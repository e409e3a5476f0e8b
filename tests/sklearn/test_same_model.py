"""The same parameters and seed give scikit-learn's own model."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import brisknet as bk
from dropin_support import TASKS, assert_same_model, assert_same_predictions, pair


def fit_both(ours, theirs, X, y, **arguments):
    assert_same_model(ours.fit(X, y, **arguments), theirs.fit(X, y, **arguments), X)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_every_task(task, solver, is_weighted):
    ours, theirs, X, y = pair(task, solver=solver, batch_size=48, alpha=0.3)
    weights = np.random.default_rng(2).integers(0, 4, len(X)) if is_weighted else None
    fit_both(ours, theirs, X, y, sample_weight=weights)


@given(
    task=st.sampled_from(TASKS),
    is_sparse=st.booleans(),
    options=st.fixed_dictionaries(
        {
            "hidden_layer_sizes": st.lists(st.integers(1, 40), max_size=3),
            "activation": st.sampled_from(["identity", "logistic", "tanh", "relu"]),
            "solver": st.sampled_from(["adam", "sgd"]),
            "alpha": st.sampled_from([0, 1e-4, 1]),
            "batch_size": st.just("auto") | st.integers(7, 60),
            "learning_rate": st.sampled_from(["constant", "invscaling", "adaptive"]),
            "power_t": st.floats(0, 1),
            "shuffle": st.booleans(),
            "random_state": st.integers(0, 2**32 - 1),
            "tol": st.sampled_from([1e-4, 0.05]),
            "momentum": st.sampled_from([0, 0.5, 1]),
            "nesterovs_momentum": st.booleans(),
            "beta_1": st.sampled_from([0, 0.9]),
            "beta_2": st.sampled_from([0.5, 0.999]),
            "epsilon": st.sampled_from([1e-8, 0.01]),
            "n_iter_no_change": st.integers(1, 4),
        }
    ),
)
def test_any_parameters(task, is_sparse, options):
    ours, theirs, X, y = pair(task, 60, **options)
    fit_both(ours, theirs, sparse.csr_array(X * (X > 0)) if is_sparse else X, y)


@pytest.mark.parametrize("task", [task for task in TASKS if task != "multiclass"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_early_stopping(task, is_weighted):
    options = {"max_iter": 60, "learning_rate_init": 0.05, "n_iter_no_change": 2, "tol": 0.01}
    ours, theirs, X, y = pair(task, early_stopping=True, validation_fraction=0.25, **options)
    fit_both(ours, theirs, X, y, sample_weight=np.abs(X[:, 3]) if is_weighted else None)
    assert ours.n_iter_ < 60


@pytest.mark.parametrize(
    "options",
    [
        {"max_iter": 3},
        {"max_iter": 2, "batch_size": 500},
        {"tol": 10, "max_iter": 30},
        {"tol": 10, "max_iter": 4, "n_iter_no_change": 2},
        {"tol": 10, "max_iter": 30, "n_iter_no_change": np.inf},
        {"tol": 10, "max_iter": 99, "solver": "sgd", "learning_rate": "adaptive"},
        {"tol": 10, "max_iter": 30, "early_stopping": True},
    ],
    ids=str,
)
def test_output_and_warnings(options, capsys):
    *both, X, y = pair("binary", verbose=True, **options)
    said = []
    for mlp in both:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            mlp.fit(X, y)
        said.append((capsys.readouterr().out, [(w.category, str(w.message)[:70]) for w in caught]))
    assert said[0] == said[1]
    assert_same_model(*both, X)


@pytest.mark.parametrize("schedule", ["constant", "invscaling", "adaptive"])
@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("task", ["multiclass", "multilabel", "multioutput"])
def test_partial_fit(task, solver, schedule):
    *both, X, y = pair(task, solver=solver, learning_rate=schedule, n_iter_no_change=1, tol=1)
    classes = {"multiclass": {"classes": [0, 10, 20]}, "multilabel": {"classes": [0, 1, 2]}}
    for mlp in both:
        mlp.set_params(random_state=np.random.RandomState(3))
        for rows in (slice(0, 50), slice(50, 51), slice(51, 53), slice(53, 130)) * 2:
            mlp.partial_fit(X[rows], y[rows], **classes.get(task, {}))
    assert_same_model(*both, X)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_a_warm_start_then_partial_fit(solver):
    *both, X, y = pair(
        "regression", solver=solver, learning_rate="invscaling", batch_size=32, warm_start=True
    )
    for mlp in both:
        mlp.fit(X, y).fit(X, y).set_params(shuffle=False).partial_fit(X, y)
    assert_same_model(*both, X)


@pytest.mark.parametrize("task", [task for task in TASKS if task != "multioutput"])
def test_lbfgs_takes_the_same_steps(task):
    ours, theirs, X, y = pair(task, solver="lbfgs", activation="tanh", alpha=0.5)
    weights = np.abs(X[:, 3])
    assert_same_model(ours.fit(X, y, weights), theirs.fit(X, y, weights), X, 1e-7)


def test_the_global_generator_is_used_alike():
    *both, X, y = pair("binary", random_state=None, batch_size=32)
    for mlp in both:
        np.random.seed(5)  # noqa: NPY002
        mlp.fit(X, y)
    assert_same_model(*both, X)


@pytest.mark.parametrize("isa", bk.build_info()["supported_isas"])
def test_each_instruction_set(isa, monkeypatch):
    monkeypatch.setattr(bk._base._native, "core", bk._base._native.load(isa))
    for solver in ("adam", "sgd"):
        options = {"solver": solver, "learning_rate": "invscaling", "batch_size": 48, "alpha": 1}
        ours, theirs, X, y = pair("multioutput", **options)
        fit_both(ours, theirs, sparse.csr_array(X), y, sample_weight=np.abs(X[:, 3]))


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_dtypes_follow_the_data(task):
    ours, theirs, X, y = pair(task)
    narrow = X.astype(np.float32)
    assert_same_model(ours.fit(narrow, y), theirs.fit(narrow, y), narrow, 1e-5)
    assert {array.dtype for array in ours.coefs_ + ours.intercepts_} == {np.dtype(np.float32)}
    exact = ours.to_sklearn()
    for wide in (X, X.tolist(), (3 * X).astype(np.int64)):
        assert_same_predictions(ours, exact, wide, 1e-12)
    assert_same_predictions(ours, exact, (3 * X).astype(np.int8), 1e-5)
    fit_both(ours, theirs, (3 * X).astype(np.int8), y)
    assert_same_predictions(ours, theirs, narrow)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        lambda X: X.astype(">f8"),
        lambda X: X.astype(object),
        lambda X: X.astype(np.float16),
        lambda X: X > 0,
        sparse.csc_matrix,
        sparse.coo_array,
        pd.DataFrame,
        lambda X: pd.DataFrame(X, columns=list("abcd")),
        lambda X: pd.DataFrame(X, columns=list("abcd")).astype({"a": "Float64", "b": bool}),
        lambda X: pd.DataFrame(X, columns=list("abcd")).astype(pd.SparseDtype(float, 0)),
    ],
)
def test_forms_of_X(form):
    ours, theirs, X, y = pair("multiclass", max_iter=2)
    fit_both(ours, theirs, form(X), y)


@pytest.mark.parametrize(
    "form",
    [
        lambda y: y > 0,
        lambda y: y.astype(np.float32) - 10,
        lambda y: y.astype(np.uint8),
        lambda y: y.astype(str).tolist(),
        lambda y: tuple(y),
        lambda y: pd.Series(y.astype(str)),
        lambda y: pd.Series(y.astype(str), dtype="category"),
        lambda y: pd.Series(y, dtype="Int64"),
        lambda y: pd.DataFrame({"a": y > 0, "b": y > 10}),
        lambda y: y.astype(str).astype(object),
    ],
)
def test_forms_of_labels(form):
    ours, theirs, X, y = pair("multiclass", max_iter=2)
    fit_both(ours, theirs, X, form(y))


@pytest.mark.parametrize("form", [list, pd.Series, lambda y: y.astype(str).astype(object)])
def test_forms_of_quantities(form):
    ours, theirs, X, y = pair("regression", max_iter=2)
    fit_both(ours, theirs, X, form(y))


def test_a_sparse_indicator_gives_sparse_predictions():
    ours, theirs, X, y = pair("multilabel")
    found, wanted = (mlp.fit(X, sparse.csr_array(y)).predict(X) for mlp in (ours, theirs))
    assert sparse.issparse(found)
    np.testing.assert_array_equal(found.toarray(), wanted.toarray())
