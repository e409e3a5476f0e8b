"""Overflow, idle rows, rare classes, and edits of the weights between calls."""

import numpy as np
import pytest
from sklearn.base import clone

from brisknet.sklearn import MLPClassifier
from dropin_support import assert_same_weights, ours, pair


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_outputs_that_overflow_name_no_class(task):
    mlp, X, y = ours(task, activation="identity")
    mlp.fit(X, y).coefs_[0][:] = 1e200
    mlp.coefs_[1][:2] = [[1], [-1]]
    with pytest.raises(ValueError, match="overflow"):
        mlp.score(np.abs(X) * 1e200, y)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_a_row_of_weight_zero_adds_nothing(solver):
    mlp, X, y = ours("regression", solver=solver, precision="float32")
    weights = np.arange(len(y)) > 0
    assert_same_weights(clone(mlp).fit(X, np.r_[1e30, y[1:]], weights), mlp.fit(X, y, weights), 0)


def test_classes_of_one_row_do_not_shrink_the_validation_set():
    y, sizes = np.r_[np.arange(50), np.full(50, 50)], []
    options = {"early_stopping": True, "validation_fraction": 0.2, "max_iter": 1}
    MLPClassifier(scoring=lambda _, X, y: sizes.append(len(y)) or 0, **options).fit(y[:, None], y)
    assert sizes == [20]


@pytest.mark.parametrize("scoring", [None, "loss"])
@pytest.mark.parametrize("task", ["multiclass", "multioutput"])
def test_validation_in_pieces_gives_the_same_scores(task, scoring, monkeypatch):
    mlp, X, y = ours(task, early_stopping=True, scoring=scoring, validation_fraction=0.5)
    weights = np.arange(len(y)) % 3
    whole = mlp.fit(X, y, weights).validation_scores_
    monkeypatch.setattr("brisknet._engine._tally.PIECE", 7)
    assert mlp.fit(X, y, weights).validation_scores_ == pytest.approx(whole)


class RandomStateOfWindows(np.random.RandomState):
    """Its default integer is C's long, which has 32 bits there."""

    def permutation(self, x):
        return super().permutation(x).astype(np.int32)

    def randint(self, *bounds, dtype=np.int32, **options):
        return super().randint(*bounds, dtype=dtype, **options)


@pytest.mark.parametrize("task", ["multiclass", "multioutput"])
def test_a_generator_that_counts_in_32_bits_gives_the_same_model(task):
    mlp, X, y = ours(task, early_stopping=True, validation_fraction=0.5)
    usual = mlp.set_params(random_state=np.random.RandomState(0)).fit(X, y).loss_curve_
    assert mlp.set_params(random_state=RandomStateOfWindows(0)).fit(X, y).loss_curve_ == usual


def test_held_arrays_follow_training_and_their_edits_count():
    *both, X, y = pair("regression", shuffle=False)
    held = [mlp.partial_fit(X, y).partial_fit(X, y).coefs_[0] for mlp in both]
    for mlp, W in zip(both, held, strict=True):
        W.ravel()[::2] = 0
        mlp.partial_fit(X, y)
        W *= 2
    np.testing.assert_allclose(*held)
    np.testing.assert_allclose(*(mlp.predict(X) for mlp in both))


def test_assigning_one_list_leaves_the_other_up_to_date():
    *both, X, y = pair("regression", shuffle=False)
    for mlp in both:
        mlp.partial_fit(X, y).intercepts_ = [np.zeros(8), np.ones(1)]
    np.testing.assert_allclose(*(mlp.predict(X) for mlp in both))


def test_partial_fit_is_there_for_lbfgs_where_scikit_learn_has_it():
    mlp, theirs, *_ = pair("regression", solver="lbfgs")
    assert hasattr(mlp, "partial_fit") == hasattr(theirs, "partial_fit")
