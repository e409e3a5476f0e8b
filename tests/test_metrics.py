import numpy as np
import pytest

from brisknet import metrics
from sklearn import metrics as theirs

RANDOM = np.random.default_rng(0)
OUTPUTS, TARGETS = RANDOM.uniform(size=(2, 50, 3))
LABELS = RANDOM.integers(0, 3, 50)


@pytest.mark.parametrize("weights", [None, RANDOM.uniform(size=50)])
@pytest.mark.parametrize(
    ("metric", "targets", "outputs", "oracle", "oracle_arguments"),
    [
        (metrics.mse, TARGETS, OUTPUTS, theirs.mean_squared_error, None),
        (metrics.mae, TARGETS[:, 0], OUTPUTS[:, :1], theirs.mean_absolute_error, None),
        (metrics.rmse, TARGETS[:, :1], OUTPUTS[:, :1], theirs.root_mean_squared_error, None),
        (metrics.r2, TARGETS, OUTPUTS, theirs.r2_score, None),
        (metrics.accuracy, LABELS, OUTPUTS, theirs.accuracy_score, (LABELS, OUTPUTS.argmax(1))),
        (
            metrics.balanced_accuracy,
            np.eye(3)[LABELS],
            OUTPUTS,
            theirs.balanced_accuracy_score,
            (LABELS, OUTPUTS.argmax(1)),
        ),
    ],
)
def test_metrics_are_scikit_learns(metric, targets, outputs, oracle, oracle_arguments, weights):
    expected = oracle(*(oracle_arguments or (targets, outputs)), sample_weight=weights)
    assert metric(targets, outputs, weights) == pytest.approx(expected)


def test_multilabel_accuracy_counts_labels():
    expected = 1 - theirs.hamming_loss(TARGETS > 0.5, OUTPUTS > 0.5)
    assert metrics.accuracy(TARGETS > 0.5, OUTPUTS) == pytest.approx(expected)


def test_r2_of_a_constant_target():
    constant = np.full((50, 3), 0.1)
    assert (metrics.r2(constant, constant), metrics.r2(constant, OUTPUTS)) == (1, 0)


@pytest.mark.parametrize("metric", metrics.BY_NAME.values())
def test_one_column_may_have_its_axis_or_not(metric):
    for targets, outputs in [(LABELS, OUTPUTS), (LABELS % 2, OUTPUTS[:, :1])]:
        expected = metric(targets, outputs)
        assert metric(targets[:, None].astype(float), outputs) == expected
        assert metric(targets.tolist(), outputs.squeeze().tolist()) == expected


@pytest.mark.parametrize("metric", [metrics.accuracy, metrics.balanced_accuracy])
def test_accuracies_take_predicted_classes(metric):
    assert metric(LABELS, OUTPUTS.argmax(axis=1)) == metric(LABELS, OUTPUTS)


@pytest.mark.parametrize(
    ("metric", "targets", "outputs", "message"),
    [
        (metrics.mse, TARGETS[:1], OUTPUTS, r"\(1, 3\) and outputs \(50, 3\)"),
        (metrics.mse, [], [], "one or more rows"),
        (metrics.mae, TARGETS[:, 0], OUTPUTS, "a target for each output"),
        (metrics.r2, TARGETS, OUTPUTS[:, 0], "a target for each output"),
        (metrics.accuracy, LABELS + 1, OUTPUTS, "class index"),
        (metrics.accuracy, LABELS, OUTPUTS[:, 0], "not from 0 to 2"),
        (metrics.accuracy, np.sign(TARGETS - 0.5), OUTPUTS, "not from -1 to 1"),
        (metrics.accuracy, 100 * TARGETS, OUTPUTS, "score a regression"),
        (metrics.balanced_accuracy, TARGETS > 0.5, OUTPUTS, "one class"),
    ],
)
def test_targets_that_do_not_match_the_outputs_are_refused(metric, targets, outputs, message):
    with pytest.raises(ValueError, match=message):
        metric(targets, outputs)
