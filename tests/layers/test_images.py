"""The image layers as users meet them: their errors, their draws, and networks that draw images."""

import numpy as np
import pytest

import brisknet as bk
from brisknet import reference
from support import squared_error


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (bk.Conv2D(8, 3, groups=4), r"Conv2D.*\(7, 9, 6\).*4 groups.*\(5, 7, 8\)"),
        (bk.Conv2D(8, 3, groups=3), r"Conv2D.*\(7, 9, 6\).*3 groups.*\(5, 7, 8\)"),
        (bk.Conv2D(8, 3, dilation=4), r"Conv2D.*\(7, 9, 6\).*\(3, 3\), dilated to \(9, 9\)"),
        (bk.Conv2D(8, 3, 1, "same", dilation=2**26), "Conv2D.*smaller dilation"),
        (bk.Reshape((7, 9, 5)), r"Reshape.*\(7, 9, 6\).*\(7, 9, 5\)"),
        (bk.Reshape((-1, 4)), r"Reshape.*\(7, 9, 6\).*-1.*4 does not divide 378"),
        (bk.Reshape((2**30, -1, 2**30)), "Reshape.*limit"),
        (bk.Conv2DTranspose(2, 3, 1, 5), r"Conv2DTranspose.*\(7, 9, 6\).*crops the whole"),
        (bk.Conv2DTranspose(2, 3, 2, output_padding=2), "Conv2DTranspose.*smaller than the stride"),
        (bk.Conv2DTranspose(2, 3, 2, "same", output_padding=1), "leave out output_padding"),
        (bk.Conv2DTranspose(2, 3, 2**30), "Conv2DTranspose.*limit"),
        (bk.UpSampling2D(2**30), "UpSampling2D.*limit"),
    ],
)
def test_a_layer_that_does_not_fit_is_named_with_the_shapes(layer, message):
    with pytest.raises(ValueError, match=message):
        bk.Network([layer], (7, 9, 6))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: bk.Conv2D(2, 3, padding="causal"), "padding"),
        (lambda: bk.Conv1D(2, 3, groups=0), "groups"),
        (lambda: bk.RandomErase(min_area=0.5), "max_area"),
        (lambda: bk.RandomAffine(scale=1), "scale"),
        (lambda: bk.Mixup(-1), "alpha"),
        (lambda: bk.Reshape((-1, 3, -1)), "only one axis may be -1"),
        (lambda: bk.Reshape((-2, 3)), "at least -1"),
        (lambda: bk.Reshape((-1, 0)), "at least 1"),
        (lambda: bk.Reshape((-1, 4, 4, 1)), "without the rows"),
        (lambda: bk.RandomErase(max_area=0.01), "below min_area"),
    ],
)
def test_a_bad_setting_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize("shape", [-1, (-1, 6), (2, -1), (-1, 3, 2), (3, -1, 8), (1, 2, -1)])
def test_reshape_infers_one_axis_as_numpy_does(shape, tmp_path):
    X = np.arange(48.0).reshape(2, 2, 3, 4)
    bk.Network([bk.Reshape(shape)], X.shape[1:]).save(tmp_path / "net.safetensors")
    net = bk.load(tmp_path / "net.safetensors")
    np.testing.assert_array_equal(net.predict(X), [row.reshape(shape) for row in X])


def test_a_causal_convolution_ignores_later_steps():
    net = bk.Network([bk.Conv1D(3, 3, padding="causal", dilation=2)], (12, 2))
    X = np.random.default_rng(0).normal(size=(1, 12, 2)).repeat(2, axis=0)
    X[1, 7:] += 1
    first, second = net.predict(X)
    assert (first != second).any(axis=1).tolist() == [False] * 7 + [True] * 5


def in_training(layer, X):
    net = bk.Network([layer], X.shape[1:], precision="float64")
    return net.trace(X, X).a[0]


def test_erasing_takes_the_stated_share_of_the_images_and_of_their_area():
    erased = 1 - in_training(bk.RandomErase(0.3, 0.1, 0.2), np.ones((1000, 30, 30, 1)))
    areas = erased.mean(axis=(1, 2, 3))
    assert np.mean(areas > 0) == pytest.approx(0.3, abs=0.04)
    assert np.percentile(areas[areas > 0], [0, 50, 100]) == pytest.approx(
        [0.1, 0.15, 0.2], abs=0.02
    )


def test_warps_stay_within_their_angles_and_scales():
    X = np.zeros((300, 41, 41, 1))
    X[:, 19:22, 31:34] = 1  # twelve pixels to the right of the centre
    moved = in_training(bk.RandomAffine(30, 0.25), X)[..., 0]
    y, x = np.indices((41, 41)) - 20
    places = np.sum(moved * (x + 1j * y), axis=(1, 2)) / moved.sum(axis=(1, 2))
    assert np.percentile(np.angle(places, deg=True), [0, 100]) == pytest.approx([-30, 30], abs=1.5)
    assert np.percentile(abs(places), [0, 100]) == pytest.approx([9, 15], abs=0.2)


@pytest.mark.parametrize("alpha", [0.01, 0.2, 1, 8])
def test_mixup_draws_from_the_beta_distribution(alpha):
    modes = [reference.Mode(True, step=step) for step in range(2000)]
    shares = np.array([reference.Mixup(alpha).own_share(mode) for mode in modes])
    draws = np.random.default_rng(0).beta(alpha, alpha, 100_000)
    levels = [10, 30, 50, 70, 90]
    expected = np.percentile(np.maximum(draws, 1 - draws), levels)
    assert np.percentile(shares, levels) == pytest.approx(expected, abs=0.025)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("has_untrained_output", [False, True])
@pytest.mark.parametrize("weighs_each_target", [False, True])
def test_a_row_of_weight_zero_has_no_effect_through_mixup(
    seed, has_untrained_output, weighs_each_target
):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(41, 3)), random.normal(size=(41, 2))
    weight = random.integers(0, 2, y.shape if weighs_each_target else 41)
    counts = weight.reshape(41, -1).any(axis=1, keepdims=True)

    def fitted(X):
        x = bk.Input(3)
        h = bk.Mixup(1.0)(bk.Dense(5, "tanh")(x))
        outputs = {"a": bk.Dense(2)(h), "b": bk.Dense(2)(h)}
        shares = {"a": 1, "b": 0 if has_untrained_output else 1}
        net = bk.Network.from_graph(x, outputs, loss_weights=shares, seed=seed)
        weights = {"a": weight} if has_untrained_output else weight
        net.fit(X, {"a": y, "b": y}, epochs=2, batch_size=7 + seed, sample_weight=weights)
        return np.concatenate([w.ravel() for w in net.get_weights()])

    np.testing.assert_array_equal(fitted(np.where(counts, X, -X)), fitted(X))


def test_mixup_leaves_the_whole_weight_to_the_partner_of_a_row_of_weight_zero():
    X, y = np.array([[1.0], [5.0]]), np.array([[3.0], [0.0]])
    net = bk.Network([bk.Mixup(8.0), bk.Dense(1, weights=[[[1.0]], [0.0]])], 1)
    assert net.fit(X, y, epochs=1, sample_weight=[1, 0])["loss"] == pytest.approx(
        [(3 - 1) ** 2 / 2]
    )


def test_mixup_refuses_what_it_cannot_blend():
    X = np.ones((4, 3))
    with pytest.raises(ValueError, match="one Mixup"):
        bk.Network([bk.Mixup(), bk.Dense(3), bk.Mixup()], 3).fit(X, X)
    net = bk.Network([bk.Mixup(), bk.Dense(3)], 3, loss=squared_error)
    with pytest.raises(ValueError, match="use a built-in loss"):
        net.fit(X, X)
    assert net.steps == 0


def test_a_u_net_learns_a_class_at_each_pixel():
    random = np.random.default_rng(0)
    y, x = np.mgrid[:12, :12][:, None] - random.uniform(3, 9, (2, 200, 1, 1))
    masks = (np.hypot(y, x) < 3).astype(int) + (np.hypot(y, x) < 1.5)
    X = (masks > 0) + random.normal(0, 0.1, masks.shape)  # the core looks like the ring
    image = bk.Input((12, 12, 1))
    fine = bk.Conv2D(8, 3, padding="same", activation="relu")(image)
    coarse = bk.Conv2D(16, 3, padding="same", activation="relu")(bk.MaxPool2D()(fine))
    joined = bk.concatenate([fine, bk.Conv2DTranspose(8, 2, 2, activation="relu")(coarse)])
    net = bk.Network.from_graph(
        image, bk.Conv2D(3, 1, activation="softmax")(joined), optimizer=bk.Adam(0.02)
    )
    net.fit(X[:160, ..., None], masks[:160], epochs=25, batch_size=16)
    found = net.predict_classes(X[160:, ..., None])
    assert found.shape == (40, 12, 12)
    assert np.mean(found == masks[160:]) > 0.97
    assert np.mean(found[masks[160:] == 2] == 2) > 0.8
