"""`NetworkClassifier` and `NetworkRegressor`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import brisknet as bk
from brisknet.sklearn import NetworkClassifier, NetworkRegressor
from support import classification, classifier

X, Y = classification()
NAMES = np.array(["ash", "elm", "oak"])


def for_classes(shape, outputs):
    return bk.Network([bk.Dense(outputs, "softmax")], shape, precision="float64")


def for_numbers(shape, outputs):
    return bk.Network([bk.Dense(outputs)], shape, precision="float64")


@pytest.mark.parametrize(
    ("kind", "build"), [(NetworkClassifier, for_classes), (NetworkRegressor, for_numbers)]
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator(kind, build):
    estimator = kind(build, epochs=60, batch_size=None, optimizer=bk.Adam(0.1, epsilon=1e-16))
    estimator_checks.check_estimator(estimator)
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, estimator)


def test_it_trains_a_copy_as_fit_would():
    net, weights = classifier(), np.arange(len(X)) % 3
    before = pickle.dumps(net)
    options = {"epochs": 3, "validation_fraction": 0.2, "callbacks": bk.EarlyStopping()}
    estimator = NetworkClassifier(net, learning_rate=0.02, class_weight={"elm": 3}, **options)
    estimator.fit(X, NAMES[Y], weights).fit(X, NAMES[Y], weights)
    assert pickle.dumps(net) == before
    net.learning_rate = 0.02
    net.fit(X, Y, sample_weight=weights, class_weight={1: 3}, **options)
    estimator = pickle.loads(pickle.dumps(estimator))
    np.testing.assert_array_equal(estimator.predict_proba(X), net.predict(X))
    np.testing.assert_array_equal(estimator.predict(X), NAMES[net.predict_classes(X)])


@pytest.mark.parametrize(
    ("y", "last", "loss"),
    [
        (Y > 0, bk.Dense(1, "sigmoid"), None),
        (np.sign(Y) * 2 - 1, bk.Dense(1), "binary_cross_entropy"),
        (np.sign(Y), bk.Dense(2, "softmax"), "mse"),
        (NAMES[Y].astype(bytes), bk.Dense(3), "cross_entropy"),
        (pd.Series(NAMES[Y], dtype="category"), bk.Dense(3, "sigmoid"), None),
        (X[:, :2] > 0, bk.Dense(2, "sigmoid"), None),
    ],
)
def test_labels_and_last_layers(y, last, loss):
    net = bk.Network([bk.Dense(16, "relu"), last], 4, loss, bk.Adam(0.03))
    estimator = NetworkClassifier(net, epochs=30).fit(X, y)
    assert estimator.score(X, y) > 0.9
    chances = estimator.predict_proba(X)
    assert chances.shape == (len(X), len(estimator.classes_))
    assert y.ndim == 2 or np.allclose(chances.sum(axis=1), 1)


def test_a_search_over_networks_in_a_pipeline():
    pipeline = make_pipeline(PCA(4), NetworkClassifier(for_classes, learning_rate=0.1))
    grid = {"networkclassifier__network": [classifier(), classifier(bk.Dense(4, "tanh"))]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="roc_auc_ovr", error_score="raise")
    assert search.fit(X, NAMES[Y]).best_score_ > 0.95


def test_sequences_of_different_lengths():
    rows = [np.tile(x, (1 + i % 3, 1)) for i, x in enumerate(X)]

    def pooled(shape, outputs):
        assert shape == (None, 4)
        return bk.Network([bk.GlobalAvgPool1D(), bk.Dense(outputs, "softmax")], shape)

    estimator = NetworkClassifier(pooled, epochs=30, learning_rate=0.1)
    assert cross_val_score(estimator, rows, NAMES[Y], cv=2).min() > 0.85
    steps = [row[:, 0] for row in rows]
    estimator = NetworkRegressor(for_numbers, epochs=30, learning_rate=0.1).fit(rows, steps)
    assert estimator.score(rows, steps, 1 + Y) > 0.99
    assert estimator.predict(rows)[2].shape == (3,)


def test_images_as_inputs_and_targets():
    images = X.reshape(-1, 2, 2)
    net = bk.Network([bk.Conv2D(1, 1)], (2, 2, 1), optimizer=bk.Adam(0.1))
    estimator = NetworkRegressor(net, epochs=30).fit(images, 2 * images)
    assert estimator.predict(images).shape == images.shape
    assert estimator.score(images, 2 * images) > 0.99


def test_several_inputs_and_a_named_output():
    inputs = [bk.Input(2, name="a"), bk.Input(2, name="b")]
    net = bk.Network.from_graph(inputs, {"kind": bk.Dense(3, "softmax")(bk.concatenate(inputs))})
    parts = {"a": X[:, :2], "b": X[:, 2:]}
    assert NetworkClassifier(net, learning_rate=0.1).fit(parts, Y).score(parts, Y) > 0.85


def test_a_trained_network_still_checks_its_columns():
    net, frame = classifier(), pd.DataFrame(X, columns=list("abcd"))
    net.fit(frame, Y, epochs=1)
    assert NetworkClassifier(net, epochs=1).fit(frame, Y).predict(frame).shape == Y.shape
    with pytest.raises(ValueError, match="column"):
        NetworkClassifier(net).fit(frame[list("dcba")], Y)


@pytest.mark.parametrize(
    ("network", "y", "message"),
    [
        (classifier(), Y > 0, "y has 2 classes"),
        (for_numbers, Y, "no probabilities"),
        ([bk.Dense(3)], Y, "must be a brisknet.Network"),
    ],
)
def test_a_network_that_does_not_suit_is_refused(network, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        NetworkClassifier(network).fit(X, y)


@pytest.mark.parametrize(
    ("kind", "build"), [(NetworkClassifier, for_classes), (NetworkRegressor, for_numbers)]
)
def test_rows_in_another_order_are_refused_and_a_failed_fit_loses_nothing(kind, build):
    frame, y = pd.DataFrame(X), pd.Series(Y)
    estimator = kind(build, epochs=1).fit(frame, y)
    before = estimator.predict(frame)
    for method in (estimator.fit, estimator.score):
        for arguments in [(y[::-1],), (y, y[::-1] + 1)]:
            with pytest.raises(ValueError, match="same index"):
                method(frame, *arguments)
    with pytest.raises(ValueError, match="NaN"):
        estimator.fit(X[:, :2] * np.nan, Y)
    assert np.array_equal(estimator.predict(frame), before)


@pytest.mark.parametrize("columns", ["a", ["a", "b"]])
def test_score_takes_the_gaps_that_fit_takes(columns):
    y = pd.DataFrame({"a": X[:, 0], "b": 50 * X[:, 1]})[columns]
    y = y.mask(np.random.default_rng(0).random(y.shape) < 0.3).convert_dtypes()
    estimator = NetworkRegressor(for_numbers, epochs=1).fit(X, y, y.notna())
    expected = estimator.network_.evaluate(X, y, y.notna(), metrics="r2")["r2"]
    assert estimator.score(X, y, y.notna()) == pytest.approx(expected)


def test_score_refuses_targets_whose_columns_have_moved():
    y = pd.DataFrame(X[:, :2], columns=["a", "b"])
    with pytest.raises(ValueError, match="score: y has column 'b'"):
        NetworkRegressor(for_numbers, epochs=1).fit(X, y).score(X, y[["b", "a"]])


def test_score_takes_a_weight_for_each_step():
    rows = [X[:3, :2], X[3:8, :2]]
    y, weights = [row[:, 0] for row in rows], [np.arange(len(row)) for row in rows]
    net = bk.Network([bk.Dense(1)], (None, 2), precision="float64")
    estimator = NetworkRegressor(net, epochs=1).fit(rows, y, weights)
    expected = estimator.network_.evaluate(rows, y, weights, metrics="r2")["r2"]
    assert estimator.score(rows, y, weights) == pytest.approx(expected)
