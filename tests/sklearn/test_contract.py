"""scikit-learn's own checks and tests, run on our classes."""

import inspect

import pytest
from sklearn.utils import estimator_checks

from brisknet.sklearn import MLPClassifier, MLPRegressor
from sklearn import neural_network


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator(kind):
    estimator_checks.check_estimator(kind())
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, kind(max_iter=5))


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_the_signatures_begin_with_scikit_learns(kind):
    theirs = getattr(neural_network, kind.__name__)
    for name in dir(theirs()):
        if name != "__init__" and name.startswith(("_", "set_")):
            continue
        if not callable(method := getattr(theirs, name, None)):
            assert hasattr(kind(), name)
            continue
        wanted, found = (
            [(p.name, p.kind, p.default) for p in inspect.signature(f).parameters.values()]
            for f in (method, getattr(kind, name))
        )
        assert found[: len(wanted)] == wanted
        assert all(p[1] is inspect.Parameter.KEYWORD_ONLY for p in found[len(wanted) :])
