"""bfloat16 against the reference's model of it.

One last bit of float32 can send an operand to the next bfloat16, so whole networks agree only
loosely. Each layer is therefore checked on the engine's own input and δ, to float32's accuracy.
"""

import copy
import warnings
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import brisknet as bk
from brisknet import reference
from brisknet._base import _native
from brisknet._data._sequences import for_user
from brisknet._engine import _engine
from brisknet._engine._trace import dense_batch
from brisknet.reference import lengths
from brisknet.reference.lengths import as_batch, on_steps, steps_of
from brisknet.reference.sequences import Projecting
from parity.cases import CASES, PATHS
from parity.checks import check_divided_rows, check_places, check_step, check_threads, run
from parity.compare import assert_close, largest, parts, tolerance
from parity.random_graphs import GRAPHS

needs_instructions = pytest.mark.skipif(
    not bk.build_info()["bfloat16"], reason="this CPU or build has no bfloat16 instructions"
)


def rounding_twins(problem):
    return list(map(reference.in_bfloat16, problem.start.layers))


def assert_mostly_close(actual, expected, limit, what, scale):
    """Where a layer rounds what it has computed itself, a few operands go the other way."""
    assert_close(actual, expected, 2.0**-7, what, scale)
    errors = np.abs(steps_of(actual) - steps_of(expected))
    assert np.median(errors) <= limit * largest(expected, scale), what


def check_each_layer(problem, precision):
    net, twins, calls = problem.network(precision), rounding_twins(problem), problem.start.calls
    model, limit, first = net._model, tolerance("float32", 2), len(problem.start.inputs)
    batch = dense_batch("trace", model, *problem.batch)
    _, gradients, z, a, deltas, d_inputs = model.engine.trace(model.objective, batch, True)
    inputs = parts(problem.X)
    shapes = problem.architecture.shapes
    z, a, deltas = (
        [
            as_batch(for_user(x, batch.inputs, shape))
            for x, shape in zip(values, shapes[-len(values) :], strict=True)
        ]
        for values in (z, a, (*d_inputs, *deltas))
    )
    z, a = ([*map(as_batch, inputs), *values] for values in (z, a))
    g = [reference.linear] * first + [twins[call.layer].activation for call in calls]
    readers = Counter(value for call in calls for value in call.inputs)
    readers.update(output.value for output in problem.start.outputs.values())

    for index, twin in enumerate(twins):
        if not isinstance(twin, (reference.Bfloat16, Projecting)):
            continue
        check = assert_mostly_close if isinstance(twin, Projecting) else assert_close
        own = [(call.inputs[0], first + i) for i, call in enumerate(calls) if call.layer == index]
        totals, scale = [net.l2 * w * twin.is_matrix(j) for j, w in enumerate(twin.weights)], 0
        for before, value in own:
            x, delta, mode = a[before], deltas[value], reference.Mode(training=True)
            check(z[value], lengths.forward(twin, [x], mode), limit, f"Z of layer {index}", 1)
            (d_x,), terms = lengths.backward(twin, [x], delta, mode)
            totals = [total + term for total, term in zip(totals, terms, strict=True)]
            scale += np.linalg.norm(steps_of(delta)) / np.sqrt(shapes[value][-1])
            if readers[before] == 1:
                expected = on_steps(g[before].backward, z[before], d_x)
                check(deltas[before], expected, limit, f"δ before {index}", largest(d_x))
        for position, total in zip(problem.architecture.positions(index), totals, strict=True):
            check(gradients[position], total, limit, f"a gradient of layer {index}", scale)


def check_fused_step(problem, precision):
    """A training step, with its fused kernels, has the gradients of the trace."""
    net, traced = problem.network(precision), copy.copy(problem)
    trace = net.trace(*problem.batch)
    places = map(problem.architecture.positions, range(len(problem.architecture.layers)))
    gradients = [[trace.gradients[place].astype(float) for place in own] for own in places]
    traced.training = replace(problem.training, loss=trace.loss, gradients=gradients)
    check_step(traced, precision)


def folding_twins(problem):
    """Prediction multiplies a BatchNorm's factors into the W before it, and only then rounds W."""
    twins, calls, first = rounding_twins(problem), problem.start.calls, len(problem.start.inputs)
    for call in calls:
        norm, value = twins[call.layer], call.inputs[0]
        if not isinstance(norm, reference.BatchNorm) or value < first:
            continue
        twin = twins[index := calls[value - first].layer]
        if isinstance(twin, reference.Bfloat16) and twin.activation is reference.linear:
            factor = norm.gain / np.sqrt(norm.variance + norm.epsilon)
            exact = problem.start.layers[index]
            bias = None if exact.b is None else exact.b * factor
            twins[index] = reference.Bfloat16(replace(exact, W=exact.W * factor, b=bias))
            twins[call.layer] = reference.Standardize(
                norm.mean * factor - norm.bias, np.ones_like(factor), activation=norm.activation
            )
    return twins


def check_loosely(problem, precision):
    twin = replace(problem.start, layers=folding_twins(problem))
    actual = problem.network(precision).predict(problem.native_X)
    assert_close(actual, twin.predict(problem.X), 2.0**-7, "predict", 1)


@needs_instructions
@pytest.mark.parametrize("name", PATHS)
def test_case(name):
    checks = [check_each_layer, check_fused_step, check_loosely]
    run([*checks, check_threads, check_divided_rows, check_places], CASES[name], "bfloat16")


@needs_instructions
@pytest.mark.parametrize("name", GRAPHS)
def test_random_graph(name):
    checks = [check_each_layer, check_fused_step, check_threads, check_divided_rows, check_places]
    run(checks, GRAPHS[name], "bfloat16")


def test_the_reference_rounds_as_pytorch_does():
    torch = pytest.importorskip("torch")
    bits = np.random.default_rng(0).integers(1 << 23, 0x7F000000, 10_000, np.uint32)
    ties = bits & np.uint32(0xFFFF0000) | np.uint32(0x8000)
    x = np.concatenate([bits, ties]).view(np.float32) * np.resize(np.float32([1, -1]), 20_000)
    expected = torch.from_numpy(x).bfloat16().double().numpy()
    np.testing.assert_array_equal(reference.to_bfloat16(x), expected)


def test_without_the_instructions_it_is_float32_and_says_so_once(monkeypatch):
    monkeypatch.setattr(_native, "core", _native.load(bk.build_info()["supported_isas"][-1]))
    _engine._warn_of_missing_bfloat16.cache_clear()
    problem = CASES["lenet"].problem
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        net, _ = problem.network("bfloat16"), problem.network("bfloat16")
    assert ["computes in float32" in str(warning.message) for warning in caught] == [True]
    assert net.precision == "bfloat16"
    expected = problem.network("float32").predict(problem.X)
    np.testing.assert_array_equal(net.predict(problem.X), expected)
