"""Metrics and given gradients hold frames and gaps to the same rules as `fit`."""

import numpy as np
import pytest

import brisknet as bk
from brisknet import metrics
from sklearn import metrics as theirs

pd = pytest.importorskip("pandas")
every_metric = pytest.mark.parametrize("metric", metrics.BY_NAME.values(), ids=metrics.BY_NAME)
LABELS, CHANCES = [0, 1, 1, 0, 1], [0.1, 0.8, 0.4, 0.6, 0.9]


@every_metric
@pytest.mark.parametrize("gap", [np.nan, np.inf, None, pd.NA])
def test_a_missing_target_needs_the_weight_zero(metric, gap):
    targets, outputs = [*LABELS, gap], [*CHANCES, 0.3]
    assert metric(targets, outputs, [1, 1, 1, 1, 1, 0]) == pytest.approx(metric(LABELS, CHANCES))
    for weights in (None, np.ones(6)):
        with pytest.raises(ValueError, match="missing or infinite value in row 5"):
            metric(targets, outputs, weights)


@every_metric
@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_a_weight_is_finite_and_not_negative(metric, weight):
    with pytest.raises(ValueError, match="metric: sample_weight"):
        metric(LABELS, CHANCES, [1, 1, 1, 1, weight])


@every_metric
def test_frames_in_another_order_are_refused(metric):
    frame = pd.DataFrame({"a": LABELS, "b": [1, 1, 0, 0, 1]})
    for moved, cause in [(frame[::-1], "same index"), (frame[["b", "a"]], "column 'b'")]:
        for arguments in [(frame, moved), (frame, frame, moved)]:
            with pytest.raises(ValueError, match=cause):
                metric(*arguments)


def test_outputs_of_nan_do_not_explain_a_constant():
    assert np.isnan(metrics.r2([1, 1], [1, np.nan]))


@pytest.mark.parametrize("metric", metrics.OF_CLASSES)
@pytest.mark.parametrize("weights_shape", [(6,), (6, 5)])
def test_each_step_has_a_class_of_its_own(metric, weights_shape):
    random = np.random.default_rng(0)
    labels, chances = random.integers(3, size=(6, 5)), random.dirichlet([1, 1, 1], (6, 5))
    weights = random.integers(3, size=weights_shape)
    flat = labels.ravel(), chances.reshape(-1, 3), weights.repeat(30 // weights.size)
    for targets in (labels, np.eye(3)[labels]):
        assert metric(targets, chances, weights) == pytest.approx(metric(*flat))


def test_predicted_classes_of_steps_are_not_read_as_labels():
    labels, predicted = np.array([[0, 1, 1], [1, 0, 1]]), np.array([[0, 2, 1], [2, 0, 0]])
    assert metrics.accuracy(labels, predicted) == 0.5
    expected = theirs.f1_score(labels.ravel(), predicted.ravel(), average="macro")
    assert metrics.f1(labels, predicted) == pytest.approx(expected)


@pytest.fixture
def fitted():
    values = np.random.default_rng(0).random((2, 8, 2))
    X, y = pd.DataFrame(values[0], columns=["p", "q"]), pd.DataFrame(values[1], columns=["a", "b"])
    net = bk.Network([bk.Dense(2)], 2)
    net.fit(X, y, epochs=1)
    return net, X, y


@pytest.mark.parametrize("method", ["input_gradient", "train_on_gradient"])
def test_a_gradient_in_another_order_is_refused(fitted, method):
    net, X, y = fitted
    before = net.predict(X)
    for moved, cause in [(y[::-1], "same index"), (y[["b", "a"]], "column 'b'")]:
        with pytest.raises(ValueError, match=f"output_gradient has.* {cause}"):
            getattr(net, method)(X, moved)
    assert np.array_equal(net.predict(X), before)
    getattr(net, method)(X, y)


def test_weights_keep_the_columns_of_training(fitted):
    net, X, y = fitted
    with pytest.raises(ValueError, match="sample_weight has column 'b'"):
        net.evaluate(X, y.to_numpy(), y[["b", "a"]])
