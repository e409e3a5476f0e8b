"""The reference as a whole: it is complete, stands alone, and follows the rest of `fit`."""

import ast
import doctest
from pathlib import Path

import pytest

import brisknet as bk
from brisknet import reference
from brisknet._base import _native
from parity.cases import CASES, TORCH
from parity.checks import assert_same_weights
from parity.compare import assert_close, tolerance
from parity.families.functions import LOSSES
from parity.twins import twin_of


def test_every_native_function_has_a_twin():
    assert {*reference.ACTIVATIONS} == {*_native.core.activations}
    assert {*reference.LOSSES} == {*LOSSES}
    assert {*reference.OPTIMIZERS} == {*_native.core.optimizers}


def test_every_operation_has_both_twins_and_a_case():
    operations = {*_native.core.operations}
    assert {*reference.TWINS} == operations
    operations -= {name for name in operations if name.startswith("int8")}  # see test_int8.py
    assert {*TORCH} == operations
    networks = [case.network("float32", 0) for case in CASES.values()]
    used = {layer.operation for net in networks for layer in net._model.architecture.layers}
    assert used == operations


def test_the_reference_imports_nothing_else_of_the_package():
    for path in Path(reference.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                assert "brisknet" not in ast.unparse(node), path
                assert getattr(node, "level", 0) < 2, path


def test_the_opening_example_runs():
    failed, attempted = doctest.testmod(reference)
    assert attempted
    assert not failed


def test_a_new_optimizer_restarts_its_schedule_but_not_the_noise(isa):
    problem = CASES["dropout"].problem
    optimizer = bk.Adam(lambda step: 0.01 / (1 + step), epsilon=1e-3)
    net = problem.network("float64", optimizer=optimizer)
    twin = twin_of(net)
    for _ in range(2):
        net.optimizer, twin.optimizer = optimizer, twin_of(net).optimizer
        for each in (net, twin):
            each.fit(problem.X, problem.y, **problem.fit_options)
    assert_same_weights(net.get_weights(), twin.get_weights(), tolerance("float64", 6))


@pytest.mark.parametrize(
    "name", ["batch norm folded", "frozen inner layer", "weighted mse of tanh"]
)
def test_lbfgs(name, isa):
    problem = CASES[name].problem
    net = problem.network("float64", optimizer=bk.LBFGS())
    twin = twin_of(problem.network("float64"))
    history = net.fit(problem.X, problem.y, epochs=8, sample_weight=problem.sample_weight)
    loss = reference.lbfgs(twin, *problem.batch, maxiter=8)
    # The curvature comes from differences of gradients, which magnifies their rounding.
    assert_close(history["loss"][-1], loss, 1e-11, "loss")
    assert_same_weights(net.get_weights(), twin.get_weights(), 1e-11)
