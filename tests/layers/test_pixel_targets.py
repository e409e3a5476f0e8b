"""Targets at each pixel or step: they must lie where the outputs do."""

import numpy as np
import pytest

import brisknet as bk
from support import squared_error

X = np.random.default_rng(0).random((5, 4, 6, 3))
MOVING = [bk.RandomFlip(), bk.RandomShift(1), bk.RandomAffine(10)]


@pytest.mark.parametrize("moving", MOVING, ids=repr)
@pytest.mark.parametrize(
    "rest",
    [
        [bk.Conv2D(2, 1, activation="softmax")],
        [bk.MaxPool2D(), bk.Conv2D(1, 1)],
        [bk.Flatten(), bk.Dense(24), bk.Reshape((4, 6, 1))],
    ],
    ids=["mask", "coarse map", "autoencoder"],
)
def test_training_refuses_to_move_pixels_away_from_their_targets(moving, rest):
    net = bk.Network([moving, *rest], (4, 6, 3))
    y = net.predict(X)
    for train in (net.fit, net.train_on_batch, net.train_on_gradient):
        with pytest.raises(ValueError, match=rf"layer 0 \({type(moving).__name__}\) moves"):
            train(X, y)
    assert net.steps == 0


def test_steps_must_not_move_either():
    net = bk.Network([bk.RandomShift(1), bk.Conv1D(3, 1)], (6, 3))
    with pytest.raises(ValueError, match="moves the input but not y"):
        net.fit(X[:, 0], X[:, 0])


def test_only_the_outputs_after_the_layer_count():
    image = bk.Input((4, 6, 3))
    flipped = bk.RandomFlip()(image)
    outputs = {"label": bk.Dense(1)(bk.Flatten()(flipped)), "copy": bk.Conv2D(3, 1)(image)}
    net = bk.Network.from_graph(image, outputs)
    assert net.train_on_batch(X, net.predict(X)) > 0
    net = bk.Network.from_graph(image, outputs | {"mask": bk.Conv2D(1, 1)(flipped)})
    with pytest.raises(ValueError, match="the output 'mask'"):
        net.fit(X, net.predict(X))


@pytest.mark.parametrize(
    ("layers", "loss"),
    [
        ([bk.RandomErase(), bk.Mixup(), bk.RandomShift(0), bk.Conv2D(3, 1)], None),
        ([bk.RandomFlip(), bk.Conv2D(3, (4, 6))], None),
        ([bk.RandomFlip(), bk.Conv2D(3, 1), bk.Flatten()], None),
        ([bk.RandomShift(1), bk.Flatten(), bk.Dense(20), bk.Reshape((2, 10))], None),
        ([bk.RandomFlip(), bk.Conv2D(3, 1)], squared_error),
    ],
    ids=["nothing moves", "one pixel", "flattened", "two digits", "python loss"],
)
def test_targets_without_a_place_train(layers, loss):
    net = bk.Network(layers, (4, 6, 3), loss)
    net.fit(X, net.predict(X), epochs=1)
    assert net.steps == 1


@pytest.mark.parametrize(
    ("y", "remedy"),
    [
        (np.moveaxis(X, -1, 1), r"np.moveaxis\(y, 1, -1\)"),
        (X[..., :2], "one channel for each of y's"),
        (X[..., 0] > 0.5, "for class indices use 'softmax'"),
        ((255 * X).astype(np.uint8), "by 255"),
    ],
)
def test_images_that_are_no_targets_get_their_own_remedy(y, remedy):
    with pytest.raises(ValueError, match=remedy):
        bk.Network([bk.Conv2D(3, 1, activation="sigmoid")], (4, 6, 3)).fit(X, y)


@pytest.mark.parametrize(
    ("layer", "x"),
    [(bk.Conv2D(3, 1), X), (bk.Conv2DTranspose(3, 1), X), (bk.Conv1D(3, 1), X[:, 0])],
    ids=["image", "transposed", "signal"],
)
def test_a_convolution_can_copy_its_input_to_scaled_targets(layer, x):
    net = bk.Network([layer], x.shape[1:], optimizer="lbfgs", scale_targets=True)
    y = x * [255, 1, 40] + 7
    net.fit(x, y)
    np.testing.assert_allclose(net.predict(x), y, rtol=0.01)


def test_targets_after_a_flat_code_keep_a_scale_each():
    layers = [bk.Conv2D(2, 1), bk.Flatten(), bk.Dense(6), bk.Reshape((6, 1))]
    net, y = bk.Network(layers, (4, 6, 3), scale_targets=True), X[:, 0, :, :1]
    net.fit(X, y, epochs=1)
    np.testing.assert_allclose(net.get_weights()[-1], y.std(axis=0).ravel(), rtol=1e-5)
