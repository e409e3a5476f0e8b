"""When two results count as equal. Data and results are an array, or a dict of them by name."""

import numpy as np

from brisknet.reference.lengths import is_ragged, ragged, steps_of

# The gap between 1 and the next number. A precision listed here runs through the whole suite.
EPSILON = {"float32": 2.0**-23, "float64": 2.0**-52}

# Rounding errors add up through the layers. Winograd's transforms lose the most.
ROUNDINGS_PER_LAYER = 32


def part(data, name):
    """Return one input's or output's part. What is not a dict serves them all."""
    return data.get(name) if isinstance(data, dict) else data


def parts(data):
    return list(data.values()) if isinstance(data, dict) else [data]


def has_steps(data):
    """Whether this is a batch of sequences, as the reference or the library holds one."""
    return (
        isinstance(data[0], np.ndarray) if isinstance(data, list) else is_ragged(np.asarray(data))
    )


def each(function, data):
    if isinstance(data, dict):
        return {name: function(array) for name, array in data.items()}
    return None if data is None else function(data)


def take(batch, rows):
    """Return some rows of each of X, y and the like."""
    return [
        each(lambda array: (ragged(array) if isinstance(array, list) else array)[rows], data)
        for data in batch
    ]


def tolerance(precision, layers):
    """bfloat16 sums in float32, and its tests allow for the rounded operands by other means."""
    return ROUNDINGS_PER_LAYER * layers * EPSILON[precision.replace("bfloat16", "float32")]


def largest(*arrays):
    return max(float(np.abs(steps_of(np.asarray(array))).max()) for array in arrays)


def assert_close(actual, expected, tolerance, what, scale=0.0):
    """Bound the error by `tolerance` times the largest expected value.

    A sum that cancels is no more exact than its terms, so `scale` may give their size.
    """
    if isinstance(expected, dict):
        assert list(actual) == list(expected), f"{what}: keys differ"
        for name in expected:
            assert_close(actual[name], expected[name], tolerance, f"{what} of {name!r}", scale)
        return
    if has_steps(expected):
        assert list(map(len, actual)) == list(map(len, expected)), f"{what}: lengths differ"
        actual, expected = np.concatenate(list(actual)), np.concatenate(list(expected))
    assert np.shape(actual) == np.shape(expected), f"{what}: shapes differ"
    error = np.abs(np.asarray(actual, float) - expected)
    bound = tolerance * max(largest(expected), scale)
    if not error.max() <= bound:
        worst = tuple(map(int, np.unravel_index(error.argmax(), error.shape)))
        raise AssertionError(
            f"{what}: {np.sum(~(error <= bound))} of {error.shape} differ by more than "
            f"{bound:.2g}; at {worst}, {np.asarray(actual)[worst]} is not "
            f"{np.asarray(expected)[worst]}"
        )


def assert_all_close(actual, expected, tolerance, what, scales=None):
    scales = scales or [0.0] * len(expected)
    for i, (ours, theirs, scale) in enumerate(zip(actual, expected, scales, strict=True)):
        assert_close(ours, theirs, tolerance, f"{what}[{i}]", scale)
