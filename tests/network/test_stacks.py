"""Prediction, weights, fine-tuning and copies."""

import copy
import pickle

import numpy as np
import pytest

import brisknet as bk
from support import assert_same_weights, classification, classifier, refused, regression, regressor

X, Y = regression()
_, LABELS = classification()


def test_predict_features_and_logits_follow_the_formulas():
    net = classifier(precision="float64")
    net.fit(X, LABELS)
    W1, b1, W2, b2 = net.get_weights()
    z = X @ W1 + b1
    logits = np.maximum(z, 0) @ W2 + b2
    np.testing.assert_allclose(net.features(X, 0, activated=False), z)
    np.testing.assert_allclose(net.features(X), np.maximum(z, 0))
    np.testing.assert_allclose(net.logits(X), logits)
    np.testing.assert_allclose(net.predict(X), np.exp(logits) / np.exp(logits).sum(1)[:, None])
    np.testing.assert_array_equal(net.predict_classes(X), logits.argmax(axis=1))
    assert net.evaluate(X, LABELS)["accuracy"] == np.mean(logits.argmax(axis=1) == LABELS)
    with pytest.raises(ValueError, match="index must be at most 1"):
        net.features(X, 2)


def test_one_sigmoid_output_is_class_one_from_a_half():
    net = bk.Network([bk.Dense(1, "sigmoid", weights=[[[1]], [0]])], 1)
    assert net.predict_classes([-1, 0, 1]).tolist() == [0, 1, 1]
    with pytest.raises(ValueError, match="names no class"):
        regressor().predict_classes(X)


def test_a_row_predicts_alike_anywhere():
    net = classifier()
    whole = net.predict(X[:199])
    np.testing.assert_array_equal(net.predict(X[198::-1])[::-1], whole)
    np.testing.assert_allclose(net.predict(X[7:8]), whole[7:8], rtol=1e-5)


def test_weights_are_copies_both_ways():
    net = regressor()
    before = net.predict(X)
    weights = net.get_weights()
    weights[-1] += 1
    np.testing.assert_array_equal(net.predict(X), before)
    net.set_weights(weights)
    weights[-1] += 1
    np.testing.assert_allclose(net.predict(X), before + 1, atol=1e-6)


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (1, np.zeros(4), "deviation of layer 0.*positive"),
        (5, -np.ones(4), "variance of layer 1.*negative"),
        (6, np.zeros((8, 4)), "Transpose"),
        (9, [1e39], "too large for float32"),
        (9, [1, 2], r"b of layer 3 \(Dense\) must have shape \(1,\)"),
        (slice(9, None), [], "got 9 arrays"),
    ],
)
def test_bad_weights_change_nothing(position, value, message):
    net = regressor(bk.Standardize(), bk.BatchNorm())
    weights = [array + 1 for array in net.get_weights()]
    weights[position] = value
    with refused(net, ValueError, f"^set_weights: .*{message}"):
        net.set_weights(weights)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda n: pickle.loads(pickle.dumps(n))]
)
@pytest.mark.parametrize(
    "optimizer",
    [
        bk.AdamW(bk.schedules.Cosine(0.01, 30)),
        bk.SGD(momentum=0.9, clip_norm=1),
        bk.RMSprop(momentum=0.5),
    ],
)
def test_a_copy_resumes_to_the_bit(duplicate, optimizer):
    first = bk.Standardize(), bk.Dropout(0.1), bk.BatchNorm()
    net = regressor(*first, optimizer=optimizer, loss=bk.Huber(0.5), scale_targets=True, seed=7)
    net.fit(X, Y, epochs=3)
    resumed = duplicate(net)
    assert resumed.fit(X + 1, Y, epochs=3) == net.fit(X + 1, Y, epochs=3)
    assert_same_weights(resumed, net)


def test_a_convolutional_copy_resumes_to_the_bit():
    images = X.reshape(20, 5, 4, 2)
    layers = [bk.RandomFlip(), bk.RandomShift(1), bk.Conv2D(3, (3, 2)), bk.Flatten(), bk.Dense(1)]
    net = bk.Network(layers, (5, 4, 2))
    net.fit(images, Y[:20], batch_size=7)
    pickled = pickle.dumps(net)
    assert b"brisknet._core" not in pickled
    assert pickle.loads(pickled).fit(images, Y[:20]) == net.fit(images, Y[:20])


def test_freezing_and_unfreezing():
    net = regressor(bk.BatchNorm(), optimizer="adamw", l2=0.1)
    net.fit(X, Y)
    net.freeze()
    with pytest.raises(ValueError, match="unfreeze"):
        net.fit(X, Y)
    net.unfreeze(-1)
    assert [layer.trainable for layer in net.layers] == [False, False, True]

    def changed_by_fit():
        before = net.get_weights()
        net.fit(X, Y)
        return [(a != b).any() for a, b in zip(before, net.get_weights(), strict=True)]

    assert changed_by_fit() == [False] * 6 + [True] * 2
    net.unfreeze()
    assert all(changed_by_fit())


def test_a_new_optimizer_and_loss_start_from_the_present_weights():
    net = regressor()
    net.fit(X, Y)
    optimizer = bk.SGD(bk.schedules.Step(0.1, 3), momentum=0.9)
    fresh = regressor(optimizer=optimizer, loss="mae", l2=0.1)
    fresh.set_weights(net.get_weights())
    net.optimizer, net.loss, net.l2 = optimizer, "mae", 0.1
    assert net.fit(X, Y, shuffle=False) == fresh.fit(X, Y, shuffle=False)


def test_assigning_a_rate_or_a_loss_keeps_the_moments():
    net, unbroken = regressor(), regressor()
    net.fit(X, Y, epochs=5)
    net.learning_rate, net.loss = 1e-3, "mse"
    with refused(net, ValueError, "softmax"):
        net.loss = "cross_entropy"
    net.fit(X, Y, epochs=5)
    unbroken.fit(X, Y)
    assert_same_weights(net, unbroken)
