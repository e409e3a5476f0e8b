"""The installed scikit-learn's tests of its MLP, with our classes in place of its own."""

import pytest
from sklearn.neural_network.tests import test_mlp

from brisknet.sklearn import MLPClassifier, MLPRegressor

OURS = {test_mlp.MLPClassifier: MLPClassifier, test_mlp.MLPRegressor: MLPRegressor}

# test_same_model.py and test_departures.py cover what else these assert.
READ_PRIVATE_ATTRIBUTES = {
    "test_gradient",
    "test_learning_rate_warmstart",
    "test_adaptive_learning_rate",
    "test_n_iter_no_change",
    "test_n_iter_no_change_inf",
}
ASSERT_A_FAULT = {
    "test_mlp_diverging_loss",
    "test_early_stopping_stratified",
    "test_predict_proba_multilabel",
}

globals().update(
    (name, test)
    for name, test in vars(test_mlp).items()
    if name.startswith("test_") and name not in READ_PRIVATE_ATTRIBUTES | ASSERT_A_FAULT
)


@pytest.fixture(autouse=True)
def _swap_classes(request, monkeypatch):
    for theirs, ours in OURS.items():
        monkeypatch.setattr(test_mlp, theirs.__name__, ours)

    def refuse(*_, **__):
        pytest.fail("the test reached scikit-learn's class")

    for theirs in OURS:
        monkeypatch.setattr(theirs, "__init__", refuse)
    # Classes given to `parametrize` were bound when the module was imported.
    arguments = getattr(getattr(request.node, "callspec", None), "params", {})
    for name, value in arguments.items():
        if isinstance(value, type) and value in OURS:
            monkeypatch.setitem(arguments, name, OURS[value])


@pytest.fixture
def global_random_seed():
    return 42
