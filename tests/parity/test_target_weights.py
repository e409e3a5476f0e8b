"""A weight for each target, step or pixel, with NaN wherever it is 0."""

import functools

import numpy as np
import pytest

import brisknet as bk
from brisknet.reference.lengths import on_steps
from parity.checks import AGAINST_REFERENCE, check_threads
from parity.compare import assert_close, part
from parity.problem import Case, NearKink, Problem, Sample, mlp, probabilities
from parity.random_graphs import GRAPHS
from parity.twins import twin_of


def squared_error(outputs, targets, sample_weight):
    error = outputs - targets
    return np.mean(sample_weight * error**2), 2 * sample_weight * error / error.size


def steps(*last, **options):
    return Case((None, 3), [bk.GRU(5, True), bk.Dense(*last)], lengths=[2, 3, 40], **options)


def pixels(*last, **options):
    return Case((5, 6, 2), [bk.Conv2D(4, 2, activation="tanh"), bk.Dense(*last)], **options)


# These have a weight for each step or pixel, and the others one for each entry of y.
BY_POSITION = {
    "whole pixels": pixels(3),
    "pixel probabilities": pixels(3, "softmax", targets=probabilities),
    "whole steps": steps(2),
    "step probabilities": steps(4, "softmax", targets=probabilities),
}
OWN = BY_POSITION | {
    **{name: mlp(5, loss=name) for name in ("mse", "mae", "huber")},
    "quantiles": mlp(3, loss=bk.Quantile([0.1, 0.5, 0.8])),
    "poisson": mlp(3, "softplus", loss="poisson"),
    "tweedie": mlp(3, "exp", loss="tweedie"),
    "labels": mlp(18, "sigmoid", loss=bk.BinaryCrossEntropy(0.1), targets=probabilities),
    "mse after a softmax": mlp(4, "softmax", loss="mse"),
    "scaled": mlp(4, scale_targets=True),
    "python": mlp(4, loss=squared_error),
    "many rows and outputs": mlp(300, rows=70),
    "mixed": Case(4, [bk.Mixup(1), bk.Dense(3)]),
    "pixels": pixels(3),
    "pixel labels": pixels(3, "softmax", loss=bk.CrossEntropy(0.1)),
    "steps": steps(2, scale_targets=True),
    "python steps": steps(2, loss=squared_error),
    "step labels": steps(4, "softmax"),
    "one against all at each step": steps(4, "sigmoid"),
}


class WithGaps(Sample):
    def __init__(self, case, seed):
        super().__init__(case, seed)
        rng, weights, targets = np.random.default_rng(seed), {}, {}

        def draw(y):
            shape = y.shape[:-1] if case in BY_POSITION.values() else y.shape
            return rng.integers(0, 4, shape) / 2

        def hide(y, weight):
            return np.where(weight.reshape(*weight.shape, *[1] * (y.ndim - weight.ndim)), y, np.nan)

        for output in self.architecture.outputs:
            y = part(self.y, output.name)
            weights[output.name] = on_steps(draw, y)
            targets[output.name] = on_steps(hide, y, weights[output.name])
        self.y, self.sample_weight = (
            data if isinstance(self.y, dict) else data.popitem()[1] for data in (targets, weights)
        )
        self.batch = (self.X, self.y, self.sample_weight)
        self.fit_options["sample_weight"] = self.sample_weight


class ProblemWithGaps(Problem, WithGaps):
    """`Problem`'s constructor calls the next one in line, which makes the gaps."""


ALL_CASES = OWN | GRAPHS


@functools.cache
def problem_of(name):
    for seed in range(30):
        try:
            return ProblemWithGaps(ALL_CASES[name], seed)
        except NearKink:
            continue
    raise NearKink


@pytest.mark.parametrize("name", ALL_CASES)
def test_against_the_reference(name, isa, precision):
    for check in AGAINST_REFERENCE:
        check(problem_of(name), precision)


@pytest.mark.parametrize("name", ["many rows and outputs", "pixel labels", "steps"])
def test_same_bits(name, isa, precision):
    check_threads(problem_of(name), precision)


@pytest.mark.parametrize("name", ["huber", "labels", "pixel labels"])
def test_the_reference_against_pytorch(name):
    torch = pytest.importorskip("torch")
    functional, problem = torch.nn.functional, problem_of(name)
    z = torch.tensor(problem.training.z[-1], requires_grad=True)
    y, weights = torch.tensor(problem.y).double().nan_to_num(), torch.tensor(problem.sample_weight)
    if name == "huber":
        loss = (weights * functional.huber_loss(z, y, reduction="none")).mean()
    elif name == "labels":
        loss = functional.binary_cross_entropy_with_logits(z, 0.9 * y + 0.05, weights) * z.shape[1]
    else:
        options = {"reduction": "none", "label_smoothing": 0.1}
        loss = (weights * functional.cross_entropy(z.movedim(-1, 1), y.long(), **options)).mean()
    loss.backward()
    trace = twin_of(problem.network("float64", l2=0)).trace(*problem.batch)
    assert_close(trace.loss, loss.item(), 1e-13, "loss")
    assert_close(trace.delta[-1], z.grad.numpy(), 1e-13, "delta")
