"""`Standardize` and `scale_targets` tell a column's spread from its rounding."""

import numpy as np
import pytest

import brisknet as bk
from support import refused

ROWS = 200
RANDOM = np.random.default_rng(0)
SIGNAL = RANDOM.standard_normal(ROWS)
SHARES = RANDOM.dirichlet(np.ones(7), ROWS).astype(np.float32)
SECONDS = 1_700_000_000 + RANDOM.integers(0, 60, ROWS)


def deviation(column, sample_weight=None, **options):
    net = bk.Network([bk.Standardize(), bk.Dense(1)], 1, **options)
    net.fit(column, SIGNAL, epochs=1, sample_weight=sample_weight)
    return net.get_weights()[1][0]


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize(
    "column",
    [
        np.where(SIGNAL > 0, 0.1 + 0.2, 0.3),
        SHARES.sum(axis=1),
        SHARES.sum(axis=1).astype(np.float64),
        SHARES.sum(axis=1, dtype=np.float64),
        SHARES.astype(np.float16).sum(axis=1),
    ],
)
def test_rounding_counts_as_constant(column, precision):
    assert column.min() < column.max()
    assert deviation(column, precision=precision) == 1


@pytest.mark.parametrize(
    "column",
    [SECONDS, SECONDS.astype(float), 1e-12 * SIGNAL, 1 + 1e-9 * SIGNAL, 52.52 + 1e-6 * SIGNAL],
)
def test_a_small_true_spread_is_measured(column):
    assert deviation(column, precision="float64") == pytest.approx(column.std(), rel=1e-5, abs=0)


def test_the_spread_is_measured_before_the_cast():
    assert deviation(SECONDS) == pytest.approx(SECONDS.std())


def test_one_heavy_row_does_not_hide_the_spread():
    weights = np.ones(ROWS)
    weights[3] = 1e12
    assert deviation(SIGNAL, weights) == pytest.approx(SIGNAL.std())


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_seconds_that_span_a_minute_are_learnt(dtype):
    X, y = SECONDS.astype(dtype), (SECONDS - SECONDS.mean()) / 20
    net = bk.Network([bk.Standardize(), bk.Dense(1)], 1, optimizer=bk.Adam(0.05))
    net.fit(X, y, epochs=50)
    assert net.evaluate(X, y, metrics="r2")["r2"] > 0.99


def test_targets_that_float32_cannot_hold_are_refused():
    layers = [bk.Dense(1)]
    net = bk.Network(layers, 1, scale_targets=True)
    with refused(net, ValueError, r"y varies by .* precision=\"float64\""):
        net.fit(SIGNAL, SECONDS)
    net = bk.Network(layers, 1, optimizer="lbfgs", precision="float64", scale_targets=True)
    net.fit(SECONDS % 100, SECONDS)
    assert net.evaluate(SECONDS % 100, SECONDS, metrics="r2")["r2"] > 0.99


@pytest.mark.parametrize("first", [[bk.BatchNorm()], [bk.Rescale(0.5), bk.Standardize()]])
def test_a_spread_that_the_cast_would_lose_is_refused(first):
    net = bk.Network([*first, bk.Dense(1)], 2)
    with refused(net, ValueError, r"in column 1, .* Standardize\(\) the first layer"):
        net.fit(np.column_stack([SIGNAL, SECONDS]), SIGNAL)


@pytest.mark.parametrize("scale_targets", [False, True])
def test_no_scale_is_measured_on_one_row(scale_targets):
    first = [] if scale_targets else [bk.Standardize()]
    net = bk.Network([*first, bk.Dense(1)], 1, scale_targets=scale_targets)
    with refused(net, ValueError, "one row has no spread"):
        net.train_on_batch(SIGNAL[:1], SIGNAL[:1])
    net.train_on_batch(SIGNAL, SIGNAL)
    net.train_on_batch(SIGNAL[:1], SIGNAL[:1])
    assert net.steps == 2
