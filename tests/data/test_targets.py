"""The shapes of targets, rows that weigh nothing, and the validation split."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import brisknet as bk
from brisknet import metrics
from support import (
    assert_same_weights,
    classification,
    classifier,
    regression,
    regressor,
    squared_error,
)

X, Y = regression()
WEIGHTS = (np.arange(200) > 0).astype(float)


@pytest.mark.parametrize("outputs", [1, 2, 5])
@pytest.mark.parametrize("y", [Y, np.arange(200) % 2])
def test_a_python_loss_gets_one_axis_as_a_column(outputs, y):
    seen = set()

    def loss(outputs, targets):
        seen.add((targets.shape, targets.dtype.name))
        return squared_error(outputs, targets)

    net = bk.Network([bk.Dense(outputs)], 4, loss)
    net.fit(X, y, epochs=1, batch_size=None, validation_data=(X, y))
    assert seen == {((200, 1), "float32")}


def test_images_are_targets_for_a_flat_output():
    images = np.random.default_rng(0).random((20, 4, 6))
    first, second = (bk.Network([bk.Flatten(), bk.Dense(24)], (4, 6)) for _ in range(2))
    assert first.fit(images, images) == second.fit(images, images.reshape(20, 24))


@pytest.mark.parametrize("target", [1e20, -1e300, np.nan])
@pytest.mark.parametrize("options", [{}, {"scale_targets": True}, {"loss": squared_error}])
def test_a_row_of_weight_zero_may_hold_any_target(target, options):
    results = []
    for y in (Y, np.r_[target, Y[1:]]):
        net = regressor(**options)
        history = net.fit(X, y, 2, sample_weight=WEIGHTS, metrics=["r2", "mse"])
        results.append((history, net.train_on_batch(X, y, WEIGHTS), net.evaluate(X, y, WEIGHTS)))
    assert results[0] == results[1]


def test_a_row_of_weight_zero_may_hold_any_label():
    _, labels = classification()
    first, second = classifier(), classifier()
    first.fit(X, labels, sample_weight=WEIGHTS, class_weight="balanced")
    second.fit(X, np.r_[-100, labels[1:]], sample_weight=WEIGHTS, class_weight="balanced")
    assert_same_weights(first, second)


@pytest.mark.parametrize("metric", [metrics.mse, metrics.mae, metrics.r2])
def test_metrics_leave_out_rows_of_weight_zero(metric):
    assert metric(np.r_[1e300, Y[1:]], -Y, WEIGHTS) == pytest.approx(metric(Y[1:], -Y[1:]))


def held_out(counts, fraction):
    labels, seen = np.repeat(np.arange(len(counts)), counts), []
    net = bk.Network([bk.Dense(len(counts), "softmax")], 1)
    spy = {"spy": lambda targets, outputs: seen.append(targets) or 0}
    net.fit(labels, labels, 1, validation_fraction=fraction, metrics=spy)
    return np.bincount(seen[0], minlength=len(counts))


def test_large_classes_make_up_for_classes_of_one_row():
    assert held_out([1] * 500 + [500], 0.2).sum() == 200


@given(st.lists(st.sampled_from([1, 1, 1, 2, 3, 40]), min_size=1), st.floats(0.1, 0.8))
def test_the_split_has_its_size_and_every_class_is_trained_on(counts, fraction):
    counts = np.array([*counts, 30])
    found = held_out(counts, fraction)
    assert found.sum() == min(round(fraction * counts.sum()), (counts - 1).sum())
    assert (found < counts).all()
