"""The comparisons between the native code and the reference.

The engine builds a different graph for each purpose: a trace keeps every layer apart, a training
step fuses layers, and a prediction also folds them. So each has a check of its own.
"""

import itertools
from dataclasses import replace

import numpy as np

import brisknet as bk
from brisknet._base import _native
from brisknet.reference.lengths import steps_of
from brisknet.reference.optimizers import trainable_places
from parity.compare import assert_all_close, assert_close, largest, parts, take, tolerance
from parity.problem import Sample


def flat(per_layer):
    return [array for arrays in per_layer for array in arrays]


def delta_scale(problem, trace):
    """An output's δ is small where it is nearly right or saturated, but its rounding is not."""
    first = len(problem.start.inputs)
    deltas = [
        trace.delta[o.value - first] for o in problem.start.outputs.values() if o.value >= first
    ]
    return largest(*deltas, *(1 / steps_of(delta).size for delta in deltas))


def gradient_scales(problem, trace):
    """Return the size of the terms behind each gradient, layer by layer.

    A normalisation can cancel a sum of δ over the rows, and even every δ before it.
    """
    summed = [delta_scale(problem, trace)] * len(trace.gradients)
    for (layer, *_), delta in zip(
        problem.architecture.operations, map(steps_of, trace.delta), strict=True
    ):
        summed[layer] = max(summed[layer], np.linalg.norm(delta) / np.sqrt(delta.shape[-1]))
    return [
        [largest(*own, size)] * len(own) for own, size in zip(trace.gradients, summed, strict=True)
    ]


def as_users_see(problem, trace):
    """Leave out the operations inside composite layers, and put all gradients in one list."""
    shown = [value - len(problem.start.inputs) for value in problem.architecture.results]
    z, a, delta = ([arrays[i] for i in shown] for arrays in (trace.z, trace.a, trace.delta))
    return replace(trace, z=z, a=a, delta=delta, gradients=flat(trace.gradients))


def assert_same_trace(problem, actual, whole, limit):
    """`actual` is as `Network.trace` gives it, and `whole` as `Problem.training`."""
    expected = as_users_see(problem, whole)
    assert_all_close(actual.z, expected.z, limit, "z", [1] * len(expected.z))
    assert_all_close(actual.a, expected.a, limit, "a", [1] * len(expected.a))
    assert_close(actual.loss, expected.loss, limit, "loss", 1)
    last = delta_scale(problem, whole)
    assert_all_close(actual.delta, expected.delta, limit, "delta", [last] * len(expected.delta))
    scales = flat(gradient_scales(problem, whole))
    assert_all_close(actual.gradients, expected.gradients, limit, "gradients", scales)
    readers = zip(problem.start.calls, whole.delta, strict=False)
    first = [delta for call, delta in readers if min(call.inputs) < len(problem.start.inputs)]
    scale = largest(*first, last)
    assert_close(actual.input_gradient, expected.input_gradient, limit, "input gradient", scale)


def check_trace(problem, precision):
    net, limit = problem.network(precision), tolerance(precision, problem.depth)
    assert_same_trace(problem, net.trace(*problem.batch), problem.training, limit)
    assert_same_trace(problem, net.trace(*problem.batch, training=False), problem.inference, limit)


def check_prediction(problem, precision):
    net, X, expected = problem.network(precision), problem.native_X, problem.inference
    limit, outputs = tolerance(precision, problem.depth), problem.start.predict(problem.X)
    assert_close(net.predict(X), outputs, limit, "predict", 1)
    row, last = take((X, outputs), slice(-1, None))
    assert_close(net.predict(row), last, limit, "one row", largest(*parts(outputs), 1))
    for i, member in enumerate(problem.architecture.members):
        values = [value for _, results in member.calls for value in results]
        if len(values) == 1:  # `features` refuses a layer that makes several
            index = values[0] - len(problem.start.inputs)
            assert_close(net.features(X, i), expected.a[index], limit, f"A of layer {i}", 1)
            z = net.features(X, i, activated=False)
            assert_close(z, expected.z[index], limit, f"Z of layer {i}", 1)
    loss = net.evaluate(X, problem.y, problem.sample_weight)["loss"]
    assert_close(loss, expected.loss, limit, "evaluate", 1)


def check_step(problem, precision):
    """Read a training step's gradients off the weights, at a rate so large that no bit is lost."""
    rate = 2.0**20
    net, expected = problem.network(precision, optimizer=bk.SGD(rate)), problem.training
    limit = tolerance(precision, problem.depth)
    loss = net.train_on_batch(problem.native_X, problem.y, problem.sample_weight)
    assert_close(loss, expected.loss, limit, "the step's loss", 1)

    after, scales = net.get_weights(), gradient_scales(problem, expected)
    used = {call.layer for call in problem.start._used_calls()}
    for i, j in trainable_places(problem.start.layers):
        layer, position = problem.start.layers[i], problem.architecture.positions(i)[j]
        gradient = expected.gradients[i][j] * layer.rate_factor_of(j) * (i in used)
        moved = (layer.weights[j] - after[position]) / rate
        scale = max(scales[i][j], 1 / rate)
        assert_close(moved, gradient, limit, f"the step's gradient {j} of layer {i}", scale)


def assert_same_weights(actual, expected, limit):
    # A bias may stay near zero while it collects the rounding of larger numbers.
    assert_all_close(actual, expected, limit, "weights", [0.1] * len(expected))


def check_trajectory(problem, precision):
    net = problem.network(precision)
    limit = tolerance(precision, problem.depth)
    net.predict(problem.native_X)  # fills the caches that training must then drop
    history = net.fit(problem.native_X, problem.y, **problem.fit_options)
    assert_close(history["loss"], problem.losses, limit, "losses by epoch", 1)
    assert_same_weights(net.get_weights(), problem.trained.get_weights(), limit)
    outputs = problem.trained.predict(problem.X)
    assert_close(net.predict(problem.native_X), outputs, limit, "predict after training", 1)


def results_on(threads, division, sample, precision):
    """Return what each kind of call computes, and the number of parts that it was divided into."""
    net, X = sample.network(precision), sample.native_X
    engine, results, parts_used = net._model.engine, {}, {}
    engine.limit_threads(threads)
    engine.native.force_division(division)
    # A whole batch and a part of one are divided among the threads in different ways.
    few, one = take((X, sample.y, sample.sample_weight), slice(5)), take([X], slice(1))
    calls = {
        "step": lambda: [net.train_on_batch(X, sample.y, sample.sample_weight)],
        "fit": lambda: [net.fit(X, sample.y, **sample.fit_options)["loss"], *net.get_weights()],
        "trace": lambda: [(t := net.trace(*sample.batch)).input_gradient, *t.gradients],
        "predict": lambda: [net.predict(X)],
        "evaluate": lambda: [*net.evaluate(X, sample.y, sample.sample_weight).values()],
        "predict a few": lambda: [net.predict(*one), net.predict(few[0])],
        "evaluate a few": lambda: [*net.evaluate(*few).values()],
    }
    for name, call in calls.items():
        results[name], parts_used[name] = call(), engine.native.parts_used
    return results, parts_used


def check_threads(sample, precision, counts=(2, 3), divisions=("rows", "columns")):
    """Return the parts of each call, by the number of threads and the division."""
    alone, parts_used = results_on(1, "rows", sample, precision)
    assert {*parts_used.values()} == {1}
    report = {}
    for setting in itertools.product(counts, divisions):
        results, report[setting] = results_on(*setting, sample, precision)
        for name, expected in alone.items():
            assert_all_close(results[name], expected, 0, f"{name} on {setting}")
    return report


def divisible_sample(case, precision):
    """A small batch is one slice, which no threads share. So take as many rows as it needs."""
    for rows in (40, 100, 200, 400, 1000, 2000, 4000, 10_000):
        sample = Sample(replace(case, rows=rows, batch_size=rows - 3, epochs=1), seed=0)
        net = sample.network(precision)
        net._model.engine.limit_threads(2)
        net._model.engine.native.force_division("rows")
        net.fit(sample.native_X, sample.y, **sample.fit_options)
        if net._model.engine.native.parts_used > 1:
            return sample
    raise AssertionError("no batch is divided among the threads")


def check_divided_rows(problem, precision):
    sample = divisible_sample(problem.case, precision)
    for (threads, _), parts_used in check_threads(sample, precision, divisions=["rows"]).items():
        assert 1 < parts_used["step"] <= threads
        assert parts_used["fit"] > 1
        assert parts_used["predict"] == parts_used["evaluate"] == threads


def check_places(problem, precision):
    net, X, rows = problem.network(precision), problem.native_X, problem.case.rows
    outputs = net.predict(X)
    for order in (np.roll(range(rows), 1), np.random.default_rng(0).permutation(rows)):
        moved, expected = take((X, outputs), order)
        assert_close(net.predict(moved), expected, 0, "predict in another order")


AGAINST_REFERENCE = (check_trace, check_prediction, check_step, check_trajectory)


def run(checks, case, precision):
    for check in checks:
        try:
            check(case.problem, precision)
        except AssertionError as error:
            error.add_note(f"{check.__name__} on {_native.core.isa} in {precision}: {case}")
            raise
