"""Targets with gaps: a weight for each target, step or pixel."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.metrics
from hypothesis import given
from hypothesis import strategies as st

import brisknet as bk
from brisknet import metrics
from brisknet._engine import _tally
from brisknet._fit import _scaling
from support import assert_same_weights, refused

random = np.random.default_rng(0)
X = random.standard_normal((120, 4))
Y = X[:, :3] * [1, 50, 0.01] + [0, 1000, 3]
KNOWN = random.random(Y.shape) < 0.6
GAPS = np.where(KNOWN, Y, np.nan)
NAMES = ["a", "b", "c"]

SIGNALS = random.standard_normal((30, 6, 2))
LABELS = random.integers(3, size=(30, 6))
LABELLED = random.random(LABELS.shape) < 0.7


def regressor(**options):
    layers = [bk.Standardize(), bk.Dense(8, "tanh"), bk.Dense(3)]
    return bk.Network(layers, 4, scale_targets=True, **options)


def tagger(length, *last, **options):
    return bk.Network([bk.GRU(4, True), bk.Dense(*last or (3, "softmax"))], (length, 2), **options)


def results(net, X, y, weights, **options):
    history = net.fit(X, y, 2, sample_weight=weights, validation_fraction=0.2, **options)
    again = net.fit([(X, y, weights)], epochs=1, validation_data=(X, y, weights), **options)
    scores = net.evaluate(X, y, weights, **options)
    return history, again, scores, net.train_on_batch(X, y, weights), net.trace(X, y, weights).loss


def logarithmic(outputs, targets, sample_weight):
    error = outputs - np.log(targets)
    return np.mean(sample_weight * error**2), 2 * sample_weight * error / error.size


HELD = {
    "NaN": (GAPS, KNOWN),
    "infinity": (np.where(KNOWN, Y, np.inf), KNOWN.astype(np.float16)),
    "huge": (np.where(KNOWN, Y, -1e300), np.asfortranarray(KNOWN, ">i4")),
    "None": (np.where(KNOWN, Y, None).tolist(), KNOWN.tolist()),
    "masked": (np.ma.array(Y, mask=~KNOWN), KNOWN[..., None]),
    "pandas": ((frame := pd.DataFrame(GAPS, columns=NAMES).astype("Float64")), frame.notna()),
    "polars": (pl.DataFrame(GAPS, NAMES).fill_nan(None), pl.DataFrame(KNOWN, NAMES)),
    "arrow": (pa.Table.from_pandas(pd.DataFrame(GAPS, columns=NAMES)), KNOWN),
}


@pytest.mark.parametrize("name", HELD)
def test_what_a_gap_holds_changes_nothing(name):
    first, second, options = regressor(), regressor(), {"metrics": ["r2", "mae", "rmse"]}
    assert results(first, X, *HELD[name], **options) == results(
        second, X, Y, 1.0 * KNOWN, **options
    )
    assert_same_weights(first, second)


@pytest.mark.parametrize("length", [6, None])
@pytest.mark.parametrize("ignored", [-100, 255, 0.5, np.nan])
def test_an_ignored_label(length, ignored):
    first, second, options = tagger(length), tagger(length), {"metrics": ["f1", "auc", "log_loss"]}
    y = np.where(LABELLED, LABELS, ignored)
    found = results(first, SIGNALS, y, LABELLED, **options)
    assert found == results(second, SIGNALS, np.eye(3)[LABELS], LABELLED, **options)
    hits = first.predict_classes(SIGNALS) == LABELS
    assert first.evaluate(SIGNALS, y, LABELLED)["accuracy"] == pytest.approx(hits[LABELLED].mean())


def test_lists_of_steps_are_scored_in_pieces(monkeypatch):
    lengths = random.integers(1, 7, 30)
    X, y, weights = (
        [row[:length] for row, length in zip(data, lengths, strict=True)]
        for data in (SIGNALS, np.where(LABELLED, LABELS, None), LABELLED)
    )
    net = tagger(None)
    whole = net.evaluate(X, y, weights, metrics="f1")
    monkeypatch.setattr(_tally, "PIECE", 40)
    assert net.evaluate(X, y, pd.Series(weights), metrics="f1") == pytest.approx(whole)
    counts = np.concatenate(weights)
    hits = np.concatenate(net.predict_classes(X))[counts] == np.concatenate(y)[counts]
    assert whole["accuracy"] == pytest.approx(hits.mean())


def test_weights_that_are_equal_within_each_row_are_the_rows_weights():
    weights, options = random.integers(0, 3, 120), {"metrics": ["r2", "mse"]}
    first, second = (regressor(precision="float64") for _ in range(2))
    by_row = results(first, X, Y, weights, **options)
    by_target = results(second, X, Y, np.broadcast_to(weights[:, None], Y.shape), **options)
    assert by_target[2] == pytest.approx(by_row[2])
    assert_same_weights(first, second, 1e-9)


@given(st.integers(0, 2**32), st.sampled_from([8, 60, 2**17]))
def test_each_column_is_scaled_by_its_own_targets(seed, block):
    weights = np.random.default_rng(seed).integers(0, 3, Y.shape)
    weights[:40, 0] = 0
    net = regressor(precision="float64")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_scaling, "_BLOCK", block)
        net.train_on_batch(X, np.where(weights, Y, np.nan), weights)
    mean = np.average(Y, 0, weights)
    expected = [mean, np.average((Y - mean) ** 2, 0, weights) ** 0.5]
    assert_same_weights(net.get_weights()[-2:], expected, 1e-11)


@given(st.integers(0, 2**32))
def test_metrics_agree_with_scikit_learn_on_the_known_targets(seed):
    rng = np.random.default_rng(seed)
    labels, chances = rng.integers(2, size=(60, 4)), rng.random((60, 4))
    weights = rng.integers(0, 3, (60, 4)) * [1, 1, 0, 2]
    y, theirs = np.where(weights, labels, np.nan), sklearn.metrics
    for ours, peer, outputs, is_pooled in [
        (metrics.mse, theirs.mean_squared_error, chances, True),
        (metrics.mae, theirs.mean_absolute_error, chances, True),
        (metrics.accuracy, theirs.accuracy_score, chances >= 0.5, True),
        (metrics.log_loss, theirs.log_loss, chances, True),
        (metrics.r2, theirs.r2_score, chances, False),
        (metrics.f1, theirs.f1_score, chances >= 0.5, False),
        (metrics.auc, theirs.roc_auc_score, chances, False),
    ]:
        parts = [weights > 0] if is_pooled else [np.s_[:, column] for column in (0, 1, 3)]
        scores = [peer(labels[part], outputs[part], sample_weight=weights[part]) for part in parts]
        assert ours(y, chances, weights) == pytest.approx(np.mean(scores)), ours


def test_a_metric_of_ones_own_gets_a_mask_as_numbers():
    def known(targets, outputs, sample_weight):
        assert targets.shape == outputs.shape == sample_weight.shape
        return np.sum(sample_weight + sample_weight) / 2

    assert regressor().evaluate(X, GAPS, KNOWN, metrics=known)["known"] == KNOWN.sum()


def test_a_python_loss_sees_only_real_targets_and_has_the_right_gradients():
    net = bk.Network([bk.Dense(3)], 4, logarithmic)
    assert bk.check_gradients(net, X, np.where(KNOWN, np.abs(Y), 0), KNOWN)


def test_the_input_gradient_of_scaled_counts_leaves_the_gaps_out():
    net = bk.Network([bk.Dense(3, "exp")], 4, "poisson", precision="float64", scale_targets=True)
    net.fit(X, np.abs(GAPS), 1, sample_weight=KNOWN)
    slopes = KNOWN * (1 - np.abs(Y) / net.predict(X)) / Y.size
    found = net.trace(X, np.abs(GAPS), KNOWN).input_gradient
    np.testing.assert_allclose(found, net.input_gradient(X, slopes), atol=1e-12)


def test_gaps_do_not_bias_what_is_learned():
    net = bk.Network([bk.Dense(3)], 4, optimizer="lbfgs", precision="float64", scale_targets=True)
    net.fit(X, GAPS, sample_weight=KNOWN)
    np.testing.assert_allclose(net.predict(X), Y, atol=1e-3)


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        (GAPS, None, r"NaN.*row 0.*sample_weight=~np.isnan\(y\)"),
        (GAPS, np.ones(120), "weight 0"),
        (GAPS, ~KNOWN, "weight 0"),
        (HELD["pandas"][0], None, r"column '.'.*weight 0"),
        (HELD["masked"][0], None, "weight 0"),
        (Y, KNOWN[:, :2], r"\(120, 2\).*\(120,\).*\(120, 3\)"),
        (Y, np.ones(3), "one weight a row"),
        (Y, 1.0, "one weight a row"),
        (Y, np.where(KNOWN, 1, np.nan), "sample_weight has NaN"),
        (Y, np.eye(120, 3, -7) * -2, "row 7 has -2"),
        (Y, 0 * KNOWN, "weight is zero"),
        (Y, KNOWN * [1, 0, 1], "column 1 of y has the weight 0"),
        (HELD["pandas"][0], HELD["pandas"][1][NAMES[::-1]], "sample_weight has column 'c'"),
    ],
)
def test_bad_weights(y, weights, message):
    net = regressor()
    with refused(net, ValueError, message):
        net.fit(X, y, sample_weight=weights)


def test_weights_that_do_not_suit_the_loss():
    one_hot = np.eye(3)[Y.argmax(axis=1)]
    with pytest.raises(ValueError, match="differs among the classes of one softmax"):
        bk.Network([bk.Dense(3, "softmax")], 4).fit(X, one_hot, sample_weight=KNOWN)
    net = bk.Network([bk.Dense(3, "sigmoid")], 4)
    for setting in ("balanced", {0: 2}):
        with pytest.raises(ValueError, match="weight for each label"):
            net.fit(X, one_hot, sample_weight=KNOWN, class_weight=setting)
    with pytest.raises(ValueError, match="5 steps in row 29, but y has 6"):
        tagger(None).fit(SIGNALS, LABELS, sample_weight=[*LABELLED[:-1], LABELLED[-1, :5]])


def test_a_missing_distribution_is_a_row_of_weight_zero():
    one_hot = np.where(KNOWN[:, :1], np.eye(3)[X[:, :3].argmax(axis=1)], np.nan)
    net = bk.Network([bk.Dense(3, "softmax")], 4)
    assert net.evaluate(X, one_hot, ~np.isnan(one_hot)) == net.evaluate(X, one_hot, KNOWN[:, 0])


@pytest.mark.parametrize("label", [3, -1, 0.5])
def test_a_bad_label_is_reported_with_its_place(label):
    y = LABELS.astype(float)
    y[17, 4] = label
    rows = [[row[: 1 + i % 6] for i, row in enumerate(data)] for data in (SIGNALS, y)]
    for net, data in [
        (tagger(6), (SIGNALS, y)),
        (tagger(None), (SIGNALS, y)),
        (tagger(None), rows),
    ]:
        with pytest.raises(ValueError, match=f"{label} in row 17, step 4"):
            net.fit(*data)
    with pytest.raises(ValueError, match=rf"{label} in row 17, pixel \(1, 1\)"):
        bk.Network([bk.Conv2D(3, 1, activation="softmax")], (2, 3, 2)).fit(
            SIGNALS.reshape(30, 2, 3, 2), y.reshape(30, 2, 3)
        )
