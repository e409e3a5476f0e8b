"""The options and methods that scikit-learn's MLP lacks."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn.base import clone
from sklearn.utils.class_weight import compute_sample_weight
from threadpoolctl import threadpool_info, threadpool_limits

import brisknet as bk
from brisknet._engine._state import PRECISIONS
from brisknet.sklearn import MLPClassifier, MLPRegressor
from dropin_support import assert_same_weights, ours, weights
from sklearn import metrics


def test_dropout_acts_in_training_alone_and_follows_the_seed():
    mlp, X, y = ours("regression", hidden_layer_sizes=(8, 5), dropout=0.5)
    plain = clone(mlp).set_params(dropout=0).fit(X, y)
    assert_same_weights(mlp.fit(X, y), clone(mlp).fit(X, y), 0)
    assert mlp.loss_curve_[0] != plain.loss_curve_[0]
    np.testing.assert_allclose(mlp.predict(X), mlp.to_sklearn().predict(X))


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_class_weights_multiply_sample_weights(task):
    mlp, X, y = ours(task, batch_size=32)
    given = np.abs(X[:, 3])
    for setting, weight in (({y[0]: 7}, given), ("balanced", None)):
        product = compute_sample_weight(setting, y) * (1 if weight is None else weight)
        weighted = clone(mlp).set_params(class_weight=setting).fit(X, y, weight)
        assert_same_weights(weighted, mlp.fit(X, y, product))


@pytest.mark.parametrize("activation", ["gelu", "leaky_relu", bk.LeakyReLU(0.3), "sigmoid"])
def test_more_activations(activation):
    mlp, X, y = ours("regression", activation=activation)
    formulas = {
        "gelu": lambda z: z * special.ndtr(z),
        "leaky_relu": lambda z: np.maximum(z, 0.01 * z),
        bk.LeakyReLU(0.3): lambda z: np.maximum(z, 0.3 * z),
        "sigmoid": special.expit,
    }
    mlp = clone(mlp).fit(X, y)
    wanted = formulas[activation](X @ mlp.coefs_[0] + mlp.intercepts_[0])
    np.testing.assert_allclose(mlp.hidden_features(X), wanted, atol=1e-12)


@pytest.mark.parametrize(
    ("loss", "formula"),
    [
        ("absolute_error", np.abs),
        ("huber", lambda r: special.huber(1, r)),
        (bk.Huber(0.2), lambda r: special.huber(0.2, r)),
        (bk.Quantile(0.9), lambda r: np.maximum(0.9 * r, -0.1 * r)),
    ],
)
def test_more_losses(loss, formula):
    mlp, X, y = ours("multioutput", loss=loss, alpha=0)
    wanted = formula(y - mlp.fit(X, y).predict(X)).mean()
    assert mlp.partial_fit(X, y).loss_ == pytest.approx(wanted)
    assert mlp.loss_ < mlp.loss_curve_[0]


def test_label_smoothing():
    mlp, X, y = ours("multiclass", label_smoothing=0.3, alpha=0)
    targets = 0.7 * (y[:, None] == [0, 10, 20]) + 0.1
    wanted = -(targets * mlp.fit(X, y).predict_log_proba(X)).sum(axis=1).mean()
    assert mlp.partial_fit(X, y).loss_ == pytest.approx(wanted)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("task", "scoring", "scorer"),
    [
        ("multiclass", None, "accuracy"),
        ("multilabel", None, "accuracy"),
        ("binary", "loss", "neg_log_loss"),
        ("binary", "roc_auc", "roc_auc"),
        ("multioutput", None, "r2"),
        ("regression", "neg_mean_absolute_error", "neg_mean_absolute_error"),
    ],
)
def test_early_stopping_on_given_rows(task, scoring, scorer):
    options = {"max_iter": 300, "learning_rate_init": 0.1, "n_iter_no_change": 3, "tol": 0.01}
    mlp, X, y = ours(task, early_stopping=True, scoring=scoring, **options)
    X, weight = pd.DataFrame(X, columns=list("abcd")), np.arange(30)
    mlp.fit(X[:100], y[:100], X_val=X[100:], y_val=y[100:], sample_weight_val=weight)
    score = metrics.get_scorer(scorer)(mlp, X[100:], y[100:], sample_weight=weight)
    assert mlp.best_validation_score_ == max(mlp.validation_scores_) == pytest.approx(score)
    assert mlp.t_ == 100 * mlp.n_iter_


def test_given_rows_without_early_stopping_are_only_scored():
    mlp, X, y = ours("regression")
    assert_same_weights(mlp.fit(X, y, X_val=X[:9], y_val=-y[:9]), clone(mlp).fit(X, y), 0)
    assert mlp.validation_scores_[-1] == pytest.approx(mlp.score(X[:9], -y[:9]))


def test_stopping_on_the_loss_finds_a_rare_class():
    options = {"max_iter": 200, "learning_rate_init": 0.01}
    mlp, X, _ = ours("binary", 1000, early_stopping=True, scoring="loss", **options)
    y = X[:, 0] > 1.65
    assert metrics.recall_score(y, mlp.fit(X, y).predict(X)) > 0.8


@pytest.mark.parametrize("precision", PRECISIONS)
def test_precision_overrides_the_data_and_edits_count(precision):
    mlp, X, y = ours("regression", hidden_layer_sizes=(64, 64), precision=precision)
    exact = clone(mlp).set_params(precision=None).fit(X, y).predict(X)
    found = mlp.fit(X, y).predict(X)
    assert found.dtype == mlp.coefs_[0].dtype == precision.replace("bfloat16", "float32")
    np.testing.assert_allclose(found, exact, atol=0.1 if precision == "bfloat16" else 1e-4)
    mlp.coefs_[1][...] = 0
    assert np.ptp(mlp.predict(X)) == 0


def test_the_thread_count_reaches_the_engine_and_changes_no_bit():
    mlp, X, y = ours("multiclass", 600, hidden_layer_sizes=(128, 128), max_iter=2, n_threads=1)
    assert_same_weights(mlp.fit(X, y), clone(mlp).set_params(n_threads=3).fit(X, y), 0)
    assert mlp._model.native.max_threads == 1
    mlp.set_params(n_threads=2).predict(X)
    assert mlp._model.native.max_threads == 2


def test_lbfgs_does_not_depend_on_the_threads_of_blas():
    mlp, X, y = ours("regression", 30, hidden_layer_sizes=(110, 110), solver="lbfgs")
    results = []
    for count in (1, 2):
        with threadpool_limits(count, "blas"):
            before = threadpool_info()
            results.append(weights(mlp.fit(X, y)))
            assert threadpool_info() == before
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_hidden_features_and_logits(task):
    mlp, X, y = ours(task, hidden_layer_sizes=(8, 5), dropout=0.1)
    (W1, W2, W3), (b1, b2, b3) = mlp.fit(X, y).coefs_, mlp.intercepts_
    first = np.maximum(X @ W1 + b1, 0)
    second = np.maximum(first @ W2 + b2, 0)
    np.testing.assert_allclose(mlp.hidden_features(X, 0), first, atol=1e-12)
    np.testing.assert_allclose(mlp.hidden_features(sparse.csr_array(X)), second, atol=1e-12)
    np.testing.assert_allclose(mlp.decision_function(X), (second @ W3 + b3).squeeze(), atol=1e-12)
    with pytest.raises(ValueError, match="layer must be at most 1"):
        mlp.hidden_features(X, 2)


def test_sparse_input_is_never_made_dense():
    rows, columns = 300_000, 300_000  # 720 GB if it were
    X = sparse.eye_array(rows, columns, format="csc")
    mlp = MLPRegressor(hidden_layer_sizes=1, batch_size=100_000, max_iter=1, early_stopping=True)
    assert mlp.set_params(random_state=0).fit(X, np.arange(rows) % 2).predict(X).shape == (rows,)


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_every_parameter_is_checked(kind):
    _, X, y = ours("multiclass")
    for name in kind().get_params():
        for value in ("nonsense", -1, np.nan):
            with pytest.raises(ValueError, match=f"The '{name}' parameter of {kind.__name__}"):
                kind(**{name: value}).fit(X, y)


@pytest.mark.parametrize(
    ("task", "options", "arguments", "message"),
    [
        ("binary", {"solver": "lbfgs", "dropout": 0.1}, {}, "needs solver='adam'"),
        ("binary", {"solver": "lbfgs"}, {"X_val": [[0] * 4], "y_val": ["no"]}, "does not validate"),
        ("binary", {}, {"X_val": [[0] * 4]}, "both X_val and y_val"),
        ("binary", {}, {"X_val": [[0] * 3], "y_val": ["no"]}, "expecting 4 features"),
        ("binary", {}, {"X_val": [[0] * 4], "y_val": [1]}, "classes not in"),
        ("regression", {}, {"X_val": [[np.nan] * 4], "y_val": [1]}, "X_val contains NaN"),
        ("regression", {}, {"X_val": [[0] * 4], "y_val": [[1, 2]]}, "y_val has shape"),
        ("regression", {}, {"X_val": [[0] * 4], "y_val": [1]}, "needs two rows"),
        ("binary", {"early_stopping": True, "scoring": lambda *_: np.nan}, {}, "another score"),
        ("binary", {"class_weight": {1: 2}}, {}, "the classes are"),
        ("binary", {"class_weight": {"no": -1}}, {}, r"class_weight\['no'\]"),
        ("multilabel", {"class_weight": "balanced"}, {}, "one class a row"),
    ],
)
def test_options_that_cannot_work_are_refused(task, options, arguments, message):
    mlp, X, y = ours(task, **options)
    with pytest.raises(ValueError, match=message):
        mlp.fit(X, y, **arguments)


def test_partial_fit_refuses_before_it_changes_anything():
    mlp, X, y = ours("binary")
    before = weights(mlp.fit(X, y))
    for rows, labels in ((X[:1] * np.nan, ["no"]), (X[:1], ["nope"]), (X[:1], [[0, 1]])):
        with pytest.raises(ValueError, match=r"NaN|classes not in|has shape"):
            mlp.partial_fit(rows, labels)
    with pytest.raises(ValueError, match="compute_class_weight"):
        mlp.set_params(class_weight="balanced").partial_fit(X, y)
    np.testing.assert_array_equal(weights(mlp), before)


def test_a_class_that_only_validates_is_named():
    mlp, X, y = ours("binary")
    with pytest.raises(ValueError, match=r"`y_val` has classes.*'maybe'.*to the training data"):
        mlp.fit(X, y, X_val=X[:2], y_val=["yes", "maybe"])
    assert type(mlp.fit(X, y, X_val=X, y_val=y).validation_scores_[0]) is float
