"""Work that joblib spreads over a Dask cluster gives the results of one process."""

import os

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

from brisknet.sklearn import MLPClassifier
from brisknet.tabular import TabularClassifier, TabularRegressor
from support import classification, regression

distributed = pytest.importorskip("distributed")

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(scope="module")
def client():
    """Two worker processes. They and the scheduler listen on the loopback interface only."""
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster, timeout=120) as connected,
    ):
        assert len({os.getpid(), *connected.run(os.getpid).values()}) == 3
        yield connected


def fit_on(client, estimator, X, y):
    def tasks_done():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = tasks_done()
    with joblib.parallel_config(backend="dask"):
        estimator.fit(X, y)
    assert tasks_done() > before, "nothing ran on the workers"
    return estimator


def test_a_search(client):
    X, y = classification()

    def search(n_jobs):
        mlp = MLPClassifier((8,), max_iter=20, learning_rate_init=0.02, random_state=0)
        grid = {"alpha": [1e-4, 1], "dropout": [0.0, 0.2]}
        return GridSearchCV(mlp, grid, scoring="neg_log_loss", cv=2, n_jobs=n_jobs)

    local, spread = search(1).fit(X, y), fit_on(client, search(-1), X, y)
    scores = local.cv_results_["mean_test_score"]
    assert len(set(scores)) == 4
    np.testing.assert_array_equal(spread.cv_results_["mean_test_score"], scores)


@pytest.mark.parametrize(
    ("kind", "problem", "method"),
    [
        (TabularRegressor, regression, "predict_quantiles"),
        (TabularClassifier, classification, "predict_proba"),
    ],
)
def test_the_members_of_an_ensemble(client, kind, problem, method):
    X, y = problem()
    frame = pd.DataFrame(X, columns=list("abcd")).assign(sign=np.where(X[:, 0] > 0, "up", "down"))
    local = kind(effort=0.1, n_members=3).fit(frame, y)
    spread = fit_on(client, kind(effort=0.1, n_members=3), frame, y)
    np.testing.assert_array_equal(getattr(spread, method)(frame), getattr(local, method)(frame))
    assert spread.oof_score_ == local.oof_score_
