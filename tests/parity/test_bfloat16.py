"""bfloat16 against the reference's model of it.

One last bit of float32 can send an operand to the next bfloat16, so whole networks agree only
loosely. Each layer is therefore checked on the engine's own input and δ, to float32's accuracy.
"""

import copy
import warnings
from dataclasses import replace

import numpy as np
import pytest

import brisknet as bk
from brisknet import reference
from brisknet._base import _native
from brisknet._engine import _architecture
from parity.cases import CASES, DENSE_PATHS, IMAGE_PATHS
from parity.checks import check_places, check_step, check_threads, run
from parity.compare import assert_close, largest, tolerance

needs_instructions = pytest.mark.skipif(
    not bk.build_info()["bfloat16"], reason="this CPU or build has no bfloat16 instructions"
)


def rounding_twins(problem):
    multiplying = reference.Dense | reference.Convolution
    return [
        reference.Bfloat16(layer) if isinstance(layer, multiplying) else layer
        for layer in problem.start.layers
    ]


def check_each_layer(problem, precision):
    net, twins = problem.network(precision), rounding_twins(problem)
    trace, limit = net.trace(*problem.batch), tolerance("float32", 2)
    for i, twin in enumerate(twins):
        if not isinstance(twin, reference.Bfloat16):
            continue
        x = (trace.a[i - 1] if i else problem.X).astype(float)
        delta, mode = trace.delta[i].astype(float), reference.Mode(training=True)
        assert_close(trace.z[i], twin.forward(x, mode), limit, f"Z of layer {i}", 1)

        d_x, (d_W, d_b) = twin.backward(x, delta, mode)
        W, b = (trace.gradients[place] for place in net._model.positions_of(i))
        scale = np.linalg.norm(delta) / np.sqrt(delta.shape[-1])
        assert_close(W, d_W + net.l2 * twin.weights[0], limit, f"dW of layer {i}", scale)
        assert_close(b, d_b, limit, f"db of layer {i}", scale)
        before = trace.delta[i - 1] if i else trace.input_gradient
        expected = twins[i - 1].activation.backward(trace.z[i - 1], d_x) if i else d_x
        assert_close(before, expected, limit, f"δ before layer {i}", largest(d_x))


def check_fused_step(problem, precision):
    """A training step, with its fused kernels, has the gradients of the trace."""
    net, traced = problem.network(precision), copy.copy(problem)
    trace = net.trace(*problem.batch)
    places = map(net._model.positions_of, range(len(net.layers)))
    gradients = [[trace.gradients[place].astype(float) for place in own] for own in places]
    traced.training = replace(problem.training, loss=trace.loss, gradients=gradients)
    check_step(traced, precision)


def check_loosely(problem, precision):
    twin = replace(problem.start, layers=rounding_twins(problem))
    actual = problem.network(precision).predict(problem.native_X)
    assert_close(actual, twin.predict(problem.X), 2.0**-7, "predict", 1)


@needs_instructions
@pytest.mark.parametrize("name", [*DENSE_PATHS, *IMAGE_PATHS])
def test_case(name):
    checks = [check_each_layer, check_fused_step, check_loosely, check_threads, check_places]
    run(checks, CASES[name], "bfloat16")


def test_the_reference_rounds_as_pytorch_does():
    torch = pytest.importorskip("torch")
    bits = np.random.default_rng(0).integers(1 << 23, 0x7F000000, 10_000, np.uint32)
    ties = bits & np.uint32(0xFFFF0000) | np.uint32(0x8000)
    x = np.concatenate([bits, ties]).view(np.float32) * np.resize(np.float32([1, -1]), 20_000)
    expected = torch.from_numpy(x).bfloat16().double().numpy()
    np.testing.assert_array_equal(reference.to_bfloat16(x), expected)


def test_without_the_instructions_it_is_float32_and_says_so_once(monkeypatch):
    monkeypatch.setattr(_native, "core", _native.load(bk.build_info()["supported_isas"][-1]))
    _architecture._warn_of_missing_bfloat16.cache_clear()
    problem = CASES["lenet"].problem
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        net, _ = problem.network("bfloat16"), problem.network("bfloat16")
    assert ["computes in float32" in str(warning.message) for warning in caught] == [True]
    assert net.precision == "bfloat16"
    expected = problem.network("float32").predict(problem.X)
    np.testing.assert_array_equal(net.predict(problem.X), expected)
