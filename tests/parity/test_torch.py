"""The reference and the native code against PyTorch, so that they cannot share a mistake."""

import pytest

pytest.importorskip("torch")

from parity import cases
from parity.checks import as_users_see, assert_same_trace, assert_same_weights
from parity.compare import assert_close, tolerance
from parity.random_graphs import GRAPHS
from parity.torch_twin import TorchTwin

# With a free length, the reference gives each row to the twins that are checked here.
CASES = {name: case for name, case in (cases.CASES | GRAPHS).items() if not case.lengths}

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")


@pytest.mark.parametrize("name", CASES)
def test_one_pass(name):
    problem = CASES[name].problem
    net = problem.network("float64")
    twin, limit = TorchTwin(net), tolerance("float64", problem.depth)
    for training, ours in [(False, problem.inference), (True, problem.training)]:
        expected = twin.trace(*problem.batch, training)
        assert_same_trace(problem, as_users_see(problem, ours), expected, limit)
        assert_same_trace(problem, net.trace(*problem.batch, training=training), expected, limit)


@pytest.mark.parametrize("name", CASES)
def test_trajectory(name):
    problem = CASES[name].problem
    net = problem.network("float64")
    twin, limit = TorchTwin(net), tolerance("float64", problem.depth)
    losses = twin.fit(problem.X, problem.y, **problem.fit_options)
    assert_close(problem.losses, losses, limit, "the reference's losses")
    assert_same_weights(problem.trained.get_weights(), twin.get_weights(), limit)

    history = net.fit(problem.native_X, problem.y, **problem.fit_options)
    assert_close(history["loss"], losses, limit, "the native losses")
    assert_same_weights(net.get_weights(), twin.get_weights(), limit)
