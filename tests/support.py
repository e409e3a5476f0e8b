"""Small problems and networks that many tests share."""

import contextlib
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import brisknet as bk

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def regression(rows=200):
    X = np.random.default_rng(0).standard_normal((rows, 4))
    return X, X @ [1, 2, -1, 0.5]


def classification(rows=200):
    X, _ = regression(rows)
    return X, X[:, :3].argmax(axis=1)


def regressor(*first, **options):
    return bk.Network([*first, bk.Dense(8, "relu"), bk.Dense(1)], 4, **options)


def classifier(*first, classes=3, **options):
    return bk.Network([*first, bk.Dense(8, "relu"), bk.Dense(classes, "softmax")], 4, **options)


def squared_error(outputs, targets, sample_weight=None):
    """The loss "mse", written as a user would."""
    error = outputs - targets
    weighted = error if sample_weight is None else sample_weight[:, None] * error
    return np.mean(weighted * error), 2 * weighted / error.size


def assert_same_weights(first, second, tolerance=0.0):
    first, second = (w.get_weights() if isinstance(w, bk.Network) else w for w in (first, second))
    for ours, theirs in zip(first, second, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=False)


def by_name(arrays, name="output"):
    """Return the data of a network's inputs or outputs as a dict, even where there is only one."""
    return arrays if isinstance(arrays, dict) else {name: arrays}


def rows_of(arrays, rows):
    if isinstance(arrays, dict):
        return {name: array[rows] for name, array in arrays.items()}
    return arrays[rows]


def assert_same_outputs(first, second, tolerance=0.0):
    """Compare two arrays, or two dicts of them, in names, shapes, types and values."""
    assert type(first) is type(second)
    assert list(by_name(first)) == list(by_name(second))
    for ours, theirs in zip(by_name(first).values(), by_name(second).values(), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=False)


@contextlib.contextmanager
def refused(net, error, match):
    """Expect an error that leaves the network as it was."""
    weights, steps = net.get_weights(), net.steps
    with pytest.raises(error, match=match):
        yield
    assert_same_weights(net, weights)
    assert net.steps == steps


def run_python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
