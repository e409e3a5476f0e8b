"""Scores in pieces, and outputs that overflow."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest

import brisknet as bk
from brisknet import metrics
from support import classification, classifier, regression, squared_error


def test_many_classes_are_validated_in_little_memory():
    X, _ = regression(1000)
    y = np.arange(1000) * 50
    net = bk.Network([bk.Dense(50_000, "softmax")], 4)
    tracemalloc.start()
    try:
        net.fit(X[:2], y[:2], epochs=1, validation_data=(X, y), metrics="balanced_accuracy")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 50e6  # all outputs would take 200 MB


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("task", ["classes", "labels", "python loss"])
def test_pieces_score_as_the_whole_does(task, is_weighted, monkeypatch):
    X, y = classification()
    net, chosen = classifier(precision="float64"), dict(metrics.BY_NAME)
    if task != "classes":
        y, loss = np.eye(3)[y], squared_error if task == "python loss" else None
        y[-1] = 1  # the only row with several labels
        net = bk.Network([bk.Dense(3, "sigmoid")], 4, loss, precision="float64")
        del chosen["balanced_accuracy"]
    chosen["median"] = lambda targets, outputs, sample_weight=None: np.median(outputs)
    weights = np.maximum(np.arange(200.0) - 20, 0) if is_weighted else None
    whole = net.evaluate(X, y, weights, metrics=chosen)
    monkeypatch.setattr("brisknet._engine._tally.PIECE", 40)
    assert net.evaluate(X, y, weights, metrics=chosen) == pytest.approx(whole, rel=1e-12)


def test_outputs_that_overflow_name_no_class():
    net = bk.Network([bk.Dense(2, "softmax", weights=[np.full((1, 2), 1e30), np.zeros(2)])], 1)
    X, y = np.array([[0.0], [1e30]]), [0, 0]
    for call in (
        lambda: net.predict_classes(X),
        lambda: net.evaluate(X, y),
        lambda: net.fit(X[:1], y[:1], validation_data=(X, y)),
    ):
        with pytest.raises(ValueError, match="row 1 overflow"):
            call()
    with pytest.raises(ValueError, match="NaN"):
        metrics.accuracy(y, net.predict(X))


def test_a_fit_leaves_no_cycle_that_holds_the_network():
    net = classifier()
    gc.disable()
    try:
        net.fit(*classification(), validation_fraction=0.2, callbacks=bk.EarlyStopping())
        reference = weakref.ref(net)
        del net
        assert reference() is None
    finally:
        gc.enable()
