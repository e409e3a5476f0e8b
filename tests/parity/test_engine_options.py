"""The engine's options that `Network` does not offer: they give scikit-learn's mathematics."""

import pytest

from brisknet import SGD, Adam, schedules
from brisknet._engine._objective import Objective
from parity.checks import assert_same_weights
from parity.compare import assert_close, tolerance
from parity.families.functions import long_run
from parity.problem import mlp
from parity.twins import twin_of

FALLING = schedules.Step(0.02, 7, 0.5)

OPTIMIZER_OPTIONS = [
    ("rate_in_momentum", long_run(SGD(FALLING, 0.9))),
    ("rate_in_momentum", long_run(SGD(FALLING, 0.9, nesterov=True))),
    ("uncorrected_epsilon", long_run(Adam(0.01, epsilon=1e-3))),
]

OBJECTIVES = {
    "plain": mlp(),
    "weighted": mlp(4, "softmax", weighted=True),
    "batches of no weight": mlp(weighted=True, batch_size=1),
}


def assert_same_fit(problem, net, twin):
    limit = tolerance(net.precision, len(net.layers))
    losses = twin.fit(problem.X, problem.y, **problem.fit_options)
    history = net.fit(problem.X, problem.y, **problem.fit_options)
    assert_close(history["loss"], losses, limit, "losses by epoch", 1)
    assert_same_weights(net.get_weights(), twin.get_weights(), limit)


@pytest.mark.parametrize(("option", "case"), OPTIMIZER_OPTIONS)
def test_optimizer_option(option, case, isa, precision):
    net = case.problem.network(precision)
    twin = twin_of(net)
    net._model.rule = net._model.engine.core.Optimizer(**net.optimizer._options() | {option: True})
    setattr(twin.optimizer, option, True)
    assert_same_fit(case.problem, net, twin)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_objective_per_weight(name, isa, precision):
    problem = OBJECTIVES[name].problem
    net = problem.network(precision)
    twin = twin_of(net)
    (loss,) = net._model.objective.losses
    loss.weight = 1.5
    net._model.objective = Objective([loss], net.l2, per_weight=True)
    twin.loss_scale, twin.per_weight = 1.5, True
    assert_same_fit(problem, net, twin)
