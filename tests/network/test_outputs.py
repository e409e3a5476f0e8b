"""Several outputs, each with its own loss, weights and metrics."""

import numpy as np
import pytest

import brisknet as bk
from support import assert_same_weights, classification, refused, regression, squared_error

X, KIND = classification(60)
PRICE = 100 + 20 * regression(60)[1]
Y = {"kind": KIND, "price": PRICE}
WEIGHTS = np.random.default_rng(0).uniform(0, 2, 60)


def two_heads(**options):
    x = bk.Input(4)
    h = bk.Dense(8, "tanh", name="trunk")(x)
    heads = {"kind": bk.Dense(3, "softmax", name="k")(h), "price": bk.Dense(1, name="p")(h)}
    return bk.Network.from_graph(x, heads, **{"precision": "float64"} | options)


def row_losses(net):
    outputs = net.predict(X)
    return -np.log(outputs["kind"][np.arange(60), KIND]), np.abs(outputs["price"][:, 0] - PRICE)


@pytest.mark.parametrize(
    ("given", "on_kind", "on_price"),
    [
        (None, 1, 1),
        (WEIGHTS, WEIGHTS, WEIGHTS),
        ({"price": WEIGHTS}, 1, WEIGHTS),
        ({"kind": WEIGHTS, "price": 2 - WEIGHTS}, WEIGHTS, 2 - WEIGHTS),
        ({"price": 0 * WEIGHTS}, 1, 0),
    ],
)
def test_the_loss_is_the_weighted_sum_of_the_outputs_losses(given, on_kind, on_price):
    net = two_heads(loss={"price": "mae"}, loss_weights={"price": 0.25})
    kind, price = row_losses(net)
    kind, price = np.mean(on_kind * kind), 0.25 * np.mean(on_price * price)
    scores = net.evaluate(X, Y, given)
    hits = net.predict_classes(X)["kind"] == KIND
    accuracy = np.average(hits, weights=on_kind * np.ones(60))
    assert scores == pytest.approx(
        {"loss": kind + price, "kind_loss": kind, "price_loss": price, "kind_accuracy": accuracy}
    )
    assert net.trace(X, Y, given).loss == pytest.approx(kind + price)
    assert bk.check_gradients(net, X, Y, given)
    assert net.train_on_batch(X, Y, given) == pytest.approx(kind + price)


def test_a_target_may_be_missing_where_its_weight_is_zero():
    known = {"kind": np.arange(60) % 2, "price": np.arange(60) % 3 > 0}
    gaps = {name: np.where(known[name], Y[name], np.nan) for name in Y}
    nets = [two_heads(scale_targets=True) for _ in range(2)]
    for net, y in zip(nets, (Y, gaps), strict=True):
        net.fit(X, y, 2, 16, sample_weight=known)
    assert_same_weights(*nets)
    assert nets[0].get_weights()[-2] == pytest.approx(PRICE[known["price"]].mean())


def test_an_output_of_weight_zero_moves_nothing():
    net = two_heads(loss_weights={"price": 0})
    alone = bk.Network(net.layers[:2], 4, precision="float64")
    head = net.get_weights("p")
    net.fit(X, Y, 3, 16)
    alone.fit(X, KIND, 3, 16)
    assert_same_weights(net, [*alone.get_weights(), *head], 1e-12)


@pytest.mark.parametrize(
    "setting", [{1: 3.0}, {"kind": {1: 3.0}}, "balanced", {"kind": "balanced"}]
)
def test_class_weights_are_sample_weights_of_their_output(setting):
    weights = 20 / np.bincount(KIND) if "balanced" in str(setting) else np.array([1, 3.0, 1])
    by_class, by_row = two_heads(), two_heads()
    by_class.fit(X, Y, 2, class_weight=setting)
    by_row.fit(X, Y, 2, sample_weight={"kind": weights[KIND]})
    assert_same_weights(by_class, by_row, 1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_weight": {"kinds": "balanced"}}, "class_weight has the key 'kinds'.*'kind'"),
        ({"class_weight": {"price": "balanced"}}, "use sample_weight"),
        ({"sample_weight": {"prize": WEIGHTS}}, "sample_weight has the key 'prize'.*'price'"),
        ({"sample_weight": {"price": -WEIGHTS}}, r"sample_weight\['price'\]"),
        ({"metrics": {"kind": "accuracy", "prize": "mae"}}, "metrics has the key 'prize'"),
        ({"metrics": {"prize": "mae"}}, "metrics has the key 'prize'"),
        ({"metrics": {"prize": ["mae"]}}, "metrics has the key 'prize'"),
        ({"callbacks": bk.EarlyStopping("prize_loss")}, "prize_loss"),
    ],
)
def test_a_misspelt_output_is_refused(options, message):
    net = two_heads()
    with refused(net, (TypeError, ValueError), message):
        net.fit(X, Y, **options)


def test_metrics_go_to_the_outputs_that_they_suit_or_name():
    net = two_heads(scale_targets=True)
    history = net.fit(X, Y, 2, validation_data=(X, Y), metrics=["mae", "balanced_accuracy"])
    scores = net.evaluate(X, Y, metrics={"price": "mae", "kind": ["balanced_accuracy"]})
    assert scores["price_mae"] == pytest.approx(row_losses(net)[1].mean())
    assert {key: values[-1] for key, values in history.items() if "val" in key} == {
        f"val_{key}": value for key, value in scores.items()
    }


@pytest.mark.parametrize(
    ("monitor", "best"),
    [("val_price_loss", np.argmin), ("val_kind_accuracy", np.argmax), ("val_price_r2", np.argmax)],
)
def test_a_callback_watches_one_output(monitor, best):
    net, held = two_heads(optimizer=bk.Adam(0.1), scale_targets=True), (X + 0.7, Y)
    history = net.fit(X, Y, 15, validation_data=held, callbacks=bk.EarlyStopping(monitor, 20))
    assert history.best_epoch == best(history[monitor]) > 0
    scores = net.evaluate(*held, metrics="r2")
    assert scores[monitor.removeprefix("val_")] == history[monitor][history.best_epoch]


def test_a_python_loss_on_one_output_trains_as_the_native_one():
    nets = [
        two_heads(loss={"price": loss}, loss_weights={"price": 0.3}, scale_targets=True)
        for loss in ("mse", squared_error)
    ]
    first, second = (net.fit(X, Y, 2, 16, sample_weight={"price": WEIGHTS}) for net in nets)
    assert first["loss"] == pytest.approx(second["loss"])
    assert_same_weights(*nets, 1e-10)
    assert nets[0].evaluate(X, Y) == pytest.approx(nets[1].evaluate(X, Y))


def test_assigning_to_one_output_leaves_the_others():
    net = two_heads(loss={"price": "mae"}, loss_weights={"kind": 2})
    net.loss = {"kind": bk.CrossEntropy(0.1)}
    net.loss_weights = {"price": 0.5}
    assert net.loss == {"kind": bk.CrossEntropy(0.1), "price": "mae"}
    assert net.loss_weights == {"kind": 2, "price": 0.5}


@pytest.mark.parametrize("loss", [{"b": "mse"}, {"a": "binary_cross_entropy", "b": "mse"}])
def test_a_new_loss_cannot_move_the_scale_of_the_targets(loss):
    x = bk.Input(4)
    outputs = {"a": bk.Dense(1)(x), "b": bk.Dense(1)(x)}
    net = bk.Network.from_graph(x, outputs, {"b": "binary_cross_entropy"}, scale_targets=True)
    with refused(net, ValueError, "cannot change between regression and classes"):
        net.loss = loss
    net.loss = {"a": "mae"}
    assert net.loss == {"a": "mae", "b": "binary_cross_entropy"}


def test_both_outputs_are_learned_in_their_own_units():
    net = two_heads(optimizer=bk.LBFGS(), scale_targets=True, l2=1e-5)
    net.fit(X, Y, 100)
    scores = net.evaluate(X, Y, metrics="r2")
    assert scores["kind_accuracy"] == 1
    assert scores["price_r2"] > 0.99


def test_a_forgotten_flatten_before_a_softmax_is_named():
    net = bk.Network([bk.Conv2D(2, 3), bk.Dense(3, "softmax")], (8, 8, 1))
    with pytest.raises(ValueError, match=r"\(4, 6, 6, 3\).*Flatten"):
        net.fit(np.zeros((4, 8, 8)), [0, 1, 2, 0])


def test_a_scale_is_not_measured_on_an_output_without_weight():
    net = two_heads(scale_targets=True)
    with refused(net, ValueError, "weight 0 for the output 'price'"):
        net.fit(X, Y, 1, sample_weight={"price": 0 * WEIGHTS})


def test_pandas_objects_with_one_index_in_two_orders_are_refused():
    pd = pytest.importorskip("pandas")
    frame, price, net = pd.DataFrame(X), pd.Series(PRICE), two_heads()
    shuffled, targets = frame.sort_values(0), {"kind": KIND, "price": price}
    with refused(net, ValueError, r"fit: y\['price'\] has the same index as X in another order"):
        net.fit(shuffled, targets, 1)
    with refused(net, ValueError, r"validation y\['price'\] has the same index"):
        net.fit(frame, targets, 1, validation_data=(shuffled, targets))
    with pytest.raises(ValueError, match=r"sample_weight.* has the same index"):
        net.evaluate(X, targets, {"kind": pd.Series(WEIGHTS)[::-1]})
    unrelated = frame.set_axis(frame.index + 7)
    assert net.evaluate(unrelated, targets) == net.evaluate(X, Y)

    a, b = bk.Input(4, name="a"), bk.Input(4, name="b")
    with pytest.raises(ValueError, match=r"X\['b'\] has the same index as X\['a'\]"):
        bk.Network.from_graph([a, b], a - b).predict({"a": frame, "b": shuffled})


def test_a_frame_of_targets_may_not_move_its_columns(tmp_path):
    pd = pytest.importorskip("pandas")
    X, y = np.eye(4), pd.DataFrame(np.eye(4)[:, :2], columns=["low", "high"])
    moved, message = y[["high", "low"]], "y has column 'high' at position 0"
    net = bk.Network([bk.Dense(2)], 4)
    with pytest.raises(ValueError, match=message):
        net.fit(X, y, validation_data=(X, moved))
    with pytest.raises(ValueError, match=message):
        net.fit([(X, y), (X, moved)])
    net.train_on_batch(X, y)
    net.save(tmp_path / "net")
    for call in (net.fit, net.train_on_batch, bk.load(tmp_path / "net").evaluate):
        with pytest.raises(ValueError, match=message):
            call(X, moved)


def test_the_accuracy_of_a_mask_counts_pixels_even_if_each_has_one_set():
    net = bk.Network([bk.Activation("sigmoid")], (2, 2, 1))
    masks = np.eye(4).reshape(4, 2, 2)
    scores = net.evaluate(masks - 2, masks, metrics="balanced_accuracy")
    assert (scores["accuracy"], scores["balanced_accuracy"]) == (0.75, 0.5)
