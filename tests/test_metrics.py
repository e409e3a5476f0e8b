import numpy as np
import pytest
from sklearn import metrics as theirs

from brisknet import metrics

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
