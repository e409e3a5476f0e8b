"""Small tasks for the drop-in estimators, and comparisons with scikit-learn's."""

import numpy as np

import brisknet.sklearn
from sklearn import neural_network
from support import regression

TASKS = ("binary", "multiclass", "multilabel", "regression", "multioutput", "poisson", "poissons")


def problem(task, rows=130):
    """Return the class's name, X, y and the parameters that the task needs."""
    X, y = regression(rows)
    counts = np.random.default_rng(1).poisson(np.exp(X[:, :2] / 2))
    targets = {
        "binary": np.where(y > 1, "yes", "no"),
        "multiclass": X[:, :3].argmax(axis=1) * 10,
        "multilabel": (X[:, :3] > 0.3).astype(int),
        "regression": y,
        "multioutput": np.column_stack([y, X[:, 0] ** 2, -y]),
        "poisson": counts[:, 0],
        "poissons": counts,
    }
    name = "MLPClassifier" if task in TASKS[:3] else "MLPRegressor"
    return name, X, targets[task], {"loss": "poisson"} if "poisson" in task else {}


def pair(task, rows=130, **given):
    """Return our estimator and scikit-learn's with the same parameters, then X and y."""
    name, X, y, needed = problem(task, rows)
    options = {"hidden_layer_sizes": (8,), "max_iter": 8, "random_state": 0} | needed | given
    kinds = (getattr(library, name) for library in (brisknet.sklearn, neural_network))
    return *(kind(**options) for kind in kinds), X, y


def ours(task, rows=130, **given):
    mlp, _, X, y = pair(task, rows)
    return mlp.set_params(**given), X, y


def weights(mlp):
    return np.concatenate([array.ravel() for array in (*mlp.coefs_, *mlp.intercepts_)])


def assert_same_weights(first, second, tolerance=1e-9):
    np.testing.assert_allclose(weights(first), weights(second), tolerance, tolerance, False)


def assert_same_predictions(first, second, X, tolerance=1e-9):
    for method in ("predict", "predict_proba", "predict_log_proba"):
        if hasattr(second, method):
            found, wanted = getattr(first, method)(X), getattr(second, method)(X)
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(found, wanted, tolerance, tolerance, False)
            else:
                np.testing.assert_array_equal(found, wanted)


def assert_same_model(first, second, X, tolerance=1e-9):
    """Compare every public fitted attribute, and the predictions."""
    names, wanted = (
        {n for n in vars(m) if n.endswith("_") and n[0] != "_"} for m in (first, second)
    )
    assert names == wanted
    for name in names - {"coefs_", "intercepts_"}:
        found, wanted = getattr(first, name), getattr(second, name)
        if np.asarray(wanted).dtype.kind == "f":
            np.testing.assert_allclose(found, wanted, tolerance, tolerance, False, name)
        else:
            np.testing.assert_array_equal(found, wanted, name)
    assert_same_weights(first, second, tolerance)
    assert_same_predictions(first, second, X, tolerance)
