"""Every small and odd size, so that each edge of a vector and of a register tile is met.

A vector holds 2 to 16 values, and a tile is up to 8 rows high and 5 vectors wide.
"""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import brisknet as bk
from brisknet import AvgPool2D, BatchNorm, Conv2D, Dense, Dropout, LayerNorm, MaxPool2D
from parity.checks import check_prediction, check_step, run
from parity.problem import Case, images, mostly_zero

# Each width up to two vectors, then both sides of each further vector's edge.
WIDTHS = [*range(1, 35), *(edge + side for edge in range(48, 161, 16) for side in (0, 1))]
CHANNELS = [*range(1, 10), 15, 16, 17, 33]
TILES = list(itertools.product((3, 7, 11, 19, 39, 63, 79), range(1, 10)))


def dense(inputs, units, rows, **options):
    """The inner layer has this size in all three of its products."""
    return Case(2, [Dense(inputs, "relu"), Dense(units, "tanh"), Dense(1)], rows=rows, **options)


def inner(shape, *layers, rows=3):
    """A first layer passes no gradient back, so another comes before."""
    return images((*shape[:2], 2), Conv2D(shape[2], 1), *layers, rows=rows)


def stored_as(dtype, order):
    return lambda rng, shape: rng.integers(4, size=shape).astype(dtype, order)


def windows():
    """Every size, stride and padding along one axis, paired with a different one on the other."""
    axes = [
        (size, stride, (before, after))
        for size, stride in itertools.product(range(1, 5), range(1, 4))
        for before, after in itertools.product(range(min(size, 3)), repeat=2)
    ]
    for i, vertical in enumerate(axes):
        yield tuple(zip(vertical, axes[(7 * i + 11) % len(axes)], strict=True))


SWEEPS = {
    "units": [dense(19, n, 9) for n in WIDTHS],
    "inputs": [dense(n, 19, 9) for n in WIDTHS],
    "tiles": [dense(n, n, rows) for n, rows in TILES],
    "tiles of pixels": [Case((rows, 1, 2), [Conv2D(n, 1)], rows=1) for n, rows in TILES],
    "input types": [
        Case(n, [Dense(3)], inputs=stored_as(dtype, order))
        for dtype in "bhilBHILefd?"
        for n, order in [(37, "C"), (5, "F")]
    ],
    "rows": [dense(20, 37, rows, weighted=True) for rows in (*range(10, 20), 31, 33, 95, 97, 289)],
    "copied operands": [
        dense(inputs, units, rows)
        for inputs, units, rows in [(193, 257, 24), (271, 263, 23), (523, 280, 61), (200, 530, 301)]
    ],
    # Behind and before a ReLU, these strips are wide enough for the zeros to be skipped.
    "skipped zeros": [
        Case(inputs, [Dense(n, "relu"), Dense(units, "relu"), Dense(2)], rows=rows)
        for inputs, n, units, rows in [(150, 129, 97, 9), (2, 65, 200, 25), (290, 140, 131, 70)]
    ],
    "narrow": [dense(n, units, 5) for n in (33, 64, 257) for units in range(1, 14)],
    "classes": [Case(5, [Dense(n, "softmax")], rows=n % 19 + 1) for n in WIDTHS[1:36]],
    "sparse": [
        Case(23, [Dense(n)], sparse=True, inputs=mostly_zero) for n in (*CHANNELS, 97, 185, 209)
    ],
    "normalization": [
        Case(3, [Dense(n), LayerNorm(0.1), Dropout(0.2), BatchNorm(0.1, 0.1), Dense(2)])
        for n in (*CHANNELS, 31, 32, 65)
    ],
    "channels": [inner((4, 5, n), Conv2D(5, 2, activation="relu"), MaxPool2D()) for n in CHANNELS],
    "pooled input deltas": [
        inner((9, 11, n), Conv2D(filters, size, 1, padding), MaxPool2D(*pool))
        for n, filters, size, padding, pool in [
            (3, 2, 5, 2, (2,)),
            (6, 3, 5, ((0, 3), (4, 1)), (3, 2)),
            (7, 4, (2, 4), 0, (3,)),
            (16, 2, (7, 2), 6, (2,)),
        ]
    ],
    "odd images under a pool": [
        inner((9, 13, n), Conv2D(n, 3, 1, padding, groups=groups), MaxPool2D(*pool), rows=2)
        for n, groups, padding, pool in [
            (8, 1, 1, (2,)),
            (8, 1, ((2, 0), (0, 2)), (5,)),
            (3, 1, 1, (5,)),
            (4, 4, 1, (2, 3)),
            (4, 2, 2, (4,)),
        ]
    ],
    "filters": [inner((4, 5, 3), Conv2D(n, 2), BatchNorm(), AvgPool2D()) for n in CHANNELS],
    "kernels": [inner((7, 8, 3), Conv2D(2, *window)) for window in windows()],
    "max pools": [inner((7, 8, 3), MaxPool2D(*window)) for window in windows()],
    "average pools": [inner((7, 8, 3), AvgPool2D(*window)) for window in windows()],
    "winograd channels": [
        inner((4, 8, n), Conv2D(41 - n, 3, 1, 1)) for n in (8, 9, 15, 16, 17, 24, 32, 33)
    ],
    "winograd edges": [
        inner((height, width, 8), Conv2D(9, 3, 1, padding), rows=2)
        for (height, width), padding in zip(
            itertools.product(range(9, 13), repeat=2),
            itertools.cycle([0, 1, 2, ((0, 1), (3, 0)), 1]),
        )
    ],
}


# A sweep takes one step, so the reference need not train.
SWEEPS = {name: [replace(case, epochs=0) for case in cases] for name, cases in SWEEPS.items()}


@pytest.mark.parametrize("name", SWEEPS)
def test_sweep(name, isa, precision):
    for case in SWEEPS[name]:
        run([check_prediction, check_step], case, precision)


@pytest.mark.parametrize("width", [256, 272, 301])
@pytest.mark.parametrize("units", [2, 70])
@pytest.mark.parametrize("is_int8", [False, True])
def test_wide_rows_read_in_place_give_the_bits_of_a_copy(isa, precision, width, units, is_int8):
    net = bk.Network([bk.Dense(units, "tanh"), bk.Dense(3)], width, precision=precision)
    dtype = np.float64 if precision == "float64" and not is_int8 else np.float32
    wider = np.random.default_rng(0).normal(size=(700, width + 5)).astype(dtype)
    wider[:, width:] = np.nan  # which the padding of a row read in place then holds
    X = wider[:, :width]
    net = net.quantize(X) if is_int8 else net
    for rows in (X, np.ascontiguousarray(X), np.maximum(X - 1, 0)):
        np.testing.assert_array_equal(net.predict(rows), net.predict(np.asfortranarray(rows)))
    X[41, -1] = np.inf
    with pytest.raises(ValueError, match="row 41"):
        net.predict(X)
