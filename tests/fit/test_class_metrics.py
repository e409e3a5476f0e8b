"""`f1`, `auc` and `log_loss`, beside scikit-learn's."""

import numpy as np
import pytest
from scipy.special import expit, softmax

import brisknet as bk
from brisknet import metrics
from support import classification, classifier

theirs = pytest.importorskip("sklearn.metrics")

NAMES = ["f1", "auc", "log_loss"]


def expected(y, p, weights):
    options = {"sample_weight": weights}
    if y.ndim == 2:
        predicted = p >= 0.5
        loss = np.mean([theirs.log_loss(*pair, **options) for pair in zip(y.T, p.T, strict=True)])
    else:
        predicted = p[:, 0] >= 0.5 if p.shape[1] == 1 else p.argmax(axis=1)
        p = p[:, -1] if p.shape[1] <= 2 else p
        loss = theirs.log_loss(y, p, **options)
    average = "binary" if p.ndim == 1 else "macro"
    return {
        "f1": theirs.f1_score(y, predicted, average=average, **options),
        "auc": theirs.roc_auc_score(y, p, multi_class="ovr", **options),
        "log_loss": loss,
    }


@pytest.mark.parametrize("in_pieces", [False, True])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("gives_logits", [False, True])
@pytest.mark.parametrize(
    ("width", "activation"), [(1, "sigmoid"), (3, "sigmoid"), (2, "softmax"), (4, "softmax")]
)
def test_evaluate_agrees(width, activation, gives_logits, is_weighted, in_pieces, monkeypatch):
    random = np.random.default_rng(width)
    X = random.integers(-2, 3, (120, 2))  # few distinct rows, so that scores tie
    y = random.integers(0, 2, (120, 3)) if width == 3 else random.integers(0, max(width, 2), 120)
    weights = random.integers(0, 4, 120) / 2 if is_weighted else None
    loss = "cross_entropy" if activation == "softmax" else "binary_cross_entropy"
    layer = bk.Dense(width, None if gives_logits else activation)
    net = bk.Network([layer], 2, loss, precision="float64")
    p = net.predict(X)
    if gives_logits:
        p = softmax(p, axis=1) if activation == "softmax" else expit(p)
    if in_pieces:
        monkeypatch.setattr("brisknet._engine._tally.PIECE", 30)
    scores = net.evaluate(X, y, weights, metrics=NAMES)
    assert {name: scores[name] for name in NAMES} == pytest.approx(expected(y, p, weights))


def test_a_class_that_no_row_has_is_left_out():
    y, p = np.array([0, 0, 2, 2]), np.array([[8, 1, 1], [3, 1, 6], [4, 1, 5], [1, 1, 8]]) / 10
    assert metrics.auc(y, p) == 0.75
    assert metrics.f1(y, p) == metrics.f1(y, p.argmax(axis=1)) == pytest.approx((2 / 3 + 4 / 5) / 2)


def test_log_loss_of_certain_mistakes_and_of_sigmoids():
    wrong = np.float32([1, 0])
    assert metrics.log_loss([0, 1], wrong) == pytest.approx(theirs.log_loss([0, 1], wrong))
    # Outputs that are all high must not pass for right.
    assert metrics.log_loss([0], [[0.9, 0.9]]) == pytest.approx(-np.log(0.9 * 0.1) / 2)
    with pytest.raises(ValueError, match="not probabilities"):
        metrics.log_loss([0, 1], [-1.0, 2.0])


@pytest.mark.parametrize(
    ("name", "best"), [("f1", np.argmax), ("auc", np.argmax), ("log_loss", np.argmin)]
)
def test_callbacks_know_the_direction(name, best):
    stopping = bk.EarlyStopping(f"val_{name}")
    net = classifier(optimizer=bk.Adam(0.02))
    history = net.fit(*classification(), epochs=8, validation_fraction=0.3, callbacks=stopping)
    assert history.best_epoch == best(history[f"val_{name}"]) > 0


def test_auc_of_one_class_is_refused_before_training():
    (X, y), net = classification(), classifier()
    with pytest.raises(ValueError, match="same class"):
        net.fit(X, y, validation_data=(X[y == 0], y[y == 0]), metrics="auc")
    assert net.steps == 0


def test_they_go_to_the_outputs_that_are_classifiers():
    (X, y), rows = classification(), bk.Input(4)
    outputs = {"kind": bk.Dense(3, "softmax")(rows), "size": bk.Dense(1)(rows)}
    net = bk.Network.from_graph(rows, outputs)
    scores = net.evaluate(X, {"kind": y, "size": X[:, 0]}, metrics=NAMES)
    assert [name for name in scores if name.startswith("size")] == ["size_loss"]
    assert scores["kind_log_loss"] == pytest.approx(scores["kind_loss"], rel=1e-5)
