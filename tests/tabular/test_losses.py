"""The regressor's losses, and the classifier's out-of-fold scores."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, roc_auc_score

import brisknet as bk
from brisknet.tabular import TabularClassifier, TabularRegressor
from tabular.support import QUICK, SMALL, coverage, noisy


def test_the_absolute_error_gives_the_median():
    X, rng = np.arange(2000)[:, None] % 2, np.random.default_rng(0)
    y = rng.exponential(1 + 3 * X[:, 0])
    model = TabularRegressor(loss="absolute_error", **SMALL).fit(X, y)
    assert_allclose(model.predict(X[:2]), np.log(2) * np.array([1, 4]), rtol=0.12)


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_counts_and_claims_get_their_mean(loss, tmp_path):
    X, rng = noisy(2000)[0][:, :2], np.random.default_rng(1)
    mean = np.exp(0.7 * X[:, 0] - 0.5)
    y = rng.poisson(mean) if loss == "poisson" else rng.gamma(4 * rng.poisson(mean), 0.25)
    model = TabularRegressor(loss=loss, tweedie_power=1.3, **SMALL).fit(X, 1000 * y)
    predicted = model.predict(X) / 1000
    assert predicted.min() > 0
    assert np.abs(predicted - mean).mean() < 0.12
    assert coverage(model, X, 1000 * y) > 0.85
    model.save(tmp_path / "model")
    loaded = bk.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.predict_quantiles(X), model.predict_quantiles(X))
    with pytest.raises(ValueError, match=f"y holds -1, but loss='{loss}' takes no negative"):
        model.fit(X, y - 1)
    assert not model.fit(X[:50], np.zeros(50)).predict(X).any()


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_a_small_table_of_claims_is_right_in_total(loss):
    ratios = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(100, 6))
        y = rng.gamma(2 * rng.poisson(np.exp(0.7 * X[:, 0] - 1.5)), 0.5)
        model = TabularRegressor(loss=loss, n_members=4, n_jobs=1).fit(X, y)
        assert model.oof_prediction_.mean() == pytest.approx(y.mean())
        ratios.append(model.predict(rng.normal(size=(2000, 6))).mean() / y.mean())
    assert np.mean(ratios) == pytest.approx(1, abs=0.08)


def test_validation_rows_without_a_claim_leave_the_total_as_it_is():
    X, rng = noisy(330)[0], np.random.default_rng(1)
    y = rng.poisson(np.exp(0.7 * X[:300, 0] - 1.5))
    model = TabularRegressor(loss="tweedie", **QUICK)
    model.fit(X[:300], y, X_val=X[300:], y_val=np.zeros(30))
    assert model.predict(X[:300]).mean() == pytest.approx(y.mean(), rel=1e-3)


@pytest.mark.parametrize("edges", [[0], [-1, 1]])
def test_a_classifier_reports_its_log_loss_and_auc(edges, tmp_path):
    X, y = noisy(300)
    y, weights = np.digitize(y, edges), 1 + np.arange(300) % 3
    model = TabularClassifier(**QUICK).fit(X, y, weights)
    found = model.oof_proba_
    scores = found if edges[1:] else found[:, 1]
    area = roc_auc_score(y, scores, sample_weight=weights, multi_class="ovr")
    assert model.oof_auc_ == pytest.approx(area)
    assert model.oof_log_loss_ == pytest.approx(log_loss(y, found, sample_weight=weights))
    model.save(tmp_path / "model")
    loaded = bk.load(tmp_path / "model")
    assert (loaded.oof_auc_, loaded.oof_log_loss_) == (model.oof_auc_, model.oof_log_loss_)
