"""How long the members train, the search among recipes, and wide tables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import brisknet as bk
from brisknet.tabular import TabularClassifier, TabularRegressor, _recipe, _validation
from brisknet.tabular._ensemble_trainer import Rows, _judge, blend
from brisknet.tabular._member import Task
from tabular.support import QUICK, noisy


def test_training_goes_on_only_while_the_validation_loss_falls():
    X, y = noisy(400)
    rough, smooth = (
        TabularRegressor(n_members=2, n_jobs=1).fit(X, target)._ensembles[0].members[0].steps
        for target in (y, np.sin(2 * X[:, 0]) * X[:, 1])
    )
    assert smooth > 4 * rough


def test_a_plateau_ends_long_rounds_at_once_and_short_ones_later():
    long, short = (_recipe.for_target(rows, 1, is_classifier=False) for rows in (20_000, 200))
    assert sum(long.rounds()) == pytest.approx(long.steps)
    assert not long.has_stalled([1.0])
    assert not long.has_stalled([1.0, 0.9])
    assert long.has_stalled([1.0, 0.999])
    assert not short.has_stalled([1.0, 0.999])


def test_a_round_that_is_more_often_right_wins_though_it_is_too_sure():
    y, places = np.arange(1000) % 2, np.arange(1000)
    random = np.random.RandomState(0)
    rows = Rows(y[:, None], y, None, _validation.deal(places, y[:, None], 2, random), [], random)
    loss = _judge(Task(None, None, 2, "cross_entropy"), rows)
    modest = 1.4 * np.eye(2)[y ^ (places < 200)]  # right in 80% of the rows, and says so
    too_sure = 7.0 * np.eye(2)[y ^ (places < 100)]  # right in 90%, and says 99.9%
    assert loss(too_sure) < 0.7 * loss(modest)


def test_a_blend_weighs_errors_that_cancel_and_drops_the_useless():
    outputs = [np.array([1.0]), np.array([-2.0]), np.array([50.0])]
    assert_allclose(blend(outputs, lambda own: float(own[0] ** 2)), [2 / 3, 1 / 3, 0])


def test_a_blend_keeps_the_default_and_all_that_are_nearly_the_best():
    outputs = [np.array([loss]) for loss in (2.0, 1.0, 1.01, 1.5)]
    assert_allclose(blend(outputs, lambda own: float(own[0])), np.array([1, 9, 1, 0]) / 11)


def test_a_search_starts_from_the_default_recipe_and_adds_longer_ones():
    usual = _recipe.for_target(1000, 1, is_classifier=False)
    few, many = (_recipe.for_target(1000, e, is_classifier=False).candidates() for e in (4, 16))
    assert few[0]._replace(search=0) == many[0]._replace(search=0) == usual
    assert (len(few), len(many)) == (3, 5)
    assert {own.steps for own in many[1:]} == {4 * usual.steps}


@pytest.mark.parametrize("estimator", [TabularRegressor, TabularClassifier])
def test_a_member_ends_with_the_moving_average_of_its_weights(estimator, monkeypatch):
    X, y = noisy(200)
    fit, decays = bk.Network.fit, []

    def recording(network, *arguments, **options):
        history = fit(network, *arguments, **options)
        decays.append(network.optimizer.ema_decay)
        averages.append(network.get_weights(-4)[0])
        return history

    averages = []
    monkeypatch.setattr(bk.Network, "fit", recording)
    kept = estimator(**QUICK).fit(X, y > 0)._ensembles[0].members[0].get_weights(-4)[0]
    assert max(decays) > 0.5
    assert any(np.array_equal(kept, own) for own in averages)


def test_a_large_effort_blends_recipes_and_a_file_keeps_their_shares(tmp_path):
    X, y = noisy(150)
    model = TabularRegressor(effort=8, n_members=2, n_jobs=1).fit(X, y)
    (ensemble,) = model._ensembles
    assert len({repr(member) for member in ensemble.members[::2]}) > 1
    # Each recipe has two members of a fold, with two batches an epoch, and two of all rows.
    assert [member.steps / member.epochs for member in ensemble.members[:4]] == [2, 2, 3, 3]
    assert model.score(*noisy(1000, seed=1)) > 0.35
    model.save(tmp_path / "model")
    assert_array_equal(bk.load(tmp_path / "model").predict(X), model.predict(X))


@pytest.fixture(scope="module")
def wide():
    return np.random.default_rng(0).normal(size=(400, 300))


def test_useless_columns_do_little_harm(wide, tmp_path):
    y = 3 * wide[:, 5] + 2 * wide[:, 50] - wide[:, 100] + noisy(400, seed=1)[0][:, 0]
    model = TabularRegressor(n_members=4, n_jobs=1).fit(wide[:100], y[:100])
    assert model.score(wide[100:], y[100:]) > 0.8
    assert set(np.argsort(model.feature_importances_)[-3:]) == {5, 50, 100}
    assert model.report().count("no sign of use") > 280
    model.save(tmp_path / "model")
    assert_array_equal(bk.load(tmp_path / "model").predict(wide), model.predict(wide))


def test_screening_finds_nothing_in_noise(wide):
    labels = np.random.default_rng(1).integers(2, size=(8, 100))
    areas = [TabularClassifier(**QUICK).fit(wide[:100], y).oof_auc_ for y in labels]
    assert np.mean(areas) < 0.6


@pytest.mark.parametrize(
    ("columns", "loss"),
    [(300, "squared_error"), (10, "squared_error"), (10, "absolute_error"), (10, "poisson")],
)
def test_a_target_of_pure_noise_is_predicted_by_about_a_constant(wide, columns, loss):
    X, y = wide[:, :columns], np.random.default_rng(1).normal(5, size=400)
    model = TabularRegressor(loss=loss, n_members=3, n_jobs=1).fit(X[:100], y[:100])
    assert model.oof_score_ > -0.06
    assert model.predict(X[100:]).std() < 0.2


def test_labels_of_pure_noise_get_about_their_shares(wide):
    rng, excess = np.random.default_rng(1), []
    for _ in range(4):
        model = TabularClassifier(n_members=3, n_jobs=1)
        model.fit(wide[:100, :20], rng.permutation(100) < 20)
        # The log-loss of new rows beyond that of the true shares
        excess.append(np.log([0.8, 0.2] / model.predict_proba(wide[100:, :20])) @ [0.8, 0.2])
    assert np.mean(excess) < 0.04


def test_a_trend_is_not_shrunk_for_lagging_behind_later_rows():
    x = np.arange(200.0)
    model = TabularRegressor(cv=[(np.arange(60), np.arange(60, 200))], **QUICK).fit(x[:, None], x)
    assert model.score(x[:, None], x) > 0.95


def test_columns_that_all_help_a_little_are_kept(wide):
    model = TabularRegressor(**QUICK).fit(wide[:, :100], wide[:, :100].sum(axis=1))
    assert "ignore" not in model.column_kinds_.values()
