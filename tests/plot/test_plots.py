"""The plots show the right numbers, and refuse what they cannot draw."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import brisknet as bk
import zoo
from support import classification, classifier, run_python

plt = pytest.importorskip("matplotlib.pyplot")
plot = pytest.importorskip("brisknet.plot")
plt.switch_backend("agg")

# Drawing fails if the first is read as a formula, and legends tend to drop the second.
AWKWARD = [r"$\nonsense{$", "_private"]
POINTS = np.random.default_rng(0).uniform(-1, 1, (40, 2))


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def texts(artists):
    return [artist.get_text() for artist in artists]


def drawn(ax):
    return np.ma.filled(ax.images[0].get_array().astype(float), np.nan)


def line_classifier():
    """Answers 1 where x0 > 2 * x1 + 0.25."""
    return bk.Network([bk.Dense(1, "sigmoid", weights=[[[4], [-8]], [-1]])], 2)


def convolutional(channels=1):
    layers = [bk.Conv2D(2, (2, 3)), bk.Conv2D(3, 2, activation="relu"), bk.Flatten(), bk.Dense(2)]
    return bk.Network(layers, (6, 8, channels))


def test_without_matplotlib_the_error_names_the_extra():
    result = run_python("""
        import sys
        sys.modules["matplotlib"] = None
        from brisknet import plot
    """)
    assert "pip install 'brisknet[plot]'" in result.stderr


def test_each_plot_draws_on_the_given_axes_and_keeps_names_as_text():
    figure, (a, b, c, d, e, f) = plt.subplots(1, 6)
    net, names = line_classifier(), AWKWARD
    assert plot.learning_curves({names[0]: [1, 2]}, names[0], ax=a) is a
    assert plot.decision_boundary(net, POINTS, class_names=names, feature_names=names, ax=b) is b
    assert plot.confusion_matrix(names, names, ax=c) is c
    assert plot.network(net, input_names=names, output_names=names[:1], ax=d) is d
    assert plot.filters(convolutional(), ax=e) is e
    assert plot.feature_maps(convolutional(), np.ones((6, 8)), ax=f) is f
    figure.canvas.draw()
    assert plt.get_fignums() == [figure.number]
    assert texts(b.get_legend().get_texts()) == texts(c.get_xticklabels()) == names
    assert set(names) <= set(texts(d.texts))


def test_learning_curves_are_the_history():
    history = classifier().fit(
        *classification(), epochs=3, validation_fraction=0.2, callbacks=bk.EarlyStopping()
    )
    training, validation, best = plot.learning_curves(history).lines
    assert training.get_xydata().T.tolist() == [[1, 2, 3], history["loss"]]
    assert list(validation.get_ydata()) == history["val_loss"]
    assert best.get_xdata()[0] == history.best_epoch + 1
    assert (
        list(plot.learning_curves(history, "accuracy").lines[0].get_ydata())
        == history["val_accuracy"]
    )


@pytest.mark.parametrize(("last", "scale"), [(0.5, "linear"), (1e-4, "log"), (0, "linear")])
def test_a_wide_range_of_losses_gets_a_log_scale(last, scale):
    assert plot.learning_curves({"loss": [1, last]}).get_yscale() == scale


def test_the_boundary_lies_where_the_answer_changes():
    net = line_classifier()
    ax = plot.decision_boundary(net, POINTS)
    boundary, dots = ax.collections
    x0, x1 = boundary.get_paths()[0].vertices.T
    np.testing.assert_allclose(x0, 2 * x1 + 0.25, atol=1e-3)
    np.testing.assert_array_equal(dots.get_offsets(), POINTS)
    corner = dots.get_facecolors()[net.predict_classes(POINTS).argmax(), :3]
    np.testing.assert_allclose(drawn(ax)[0, -1, :3], corner, atol=1e-6)  # bottom right is class 1


def test_the_boundary_takes_frames_and_a_single_point():
    pandas = pytest.importorskip("pandas")
    ax = plot.decision_boundary(line_classifier(), pandas.DataFrame({"a": [5], "b": [0]}), [True])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")
    assert ax.get_xlim()[0] < 5 < ax.get_xlim()[1]


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=30))
def test_the_confusion_matrix_counts_pairs(pairs):
    ax = plot.confusion_matrix(*zip(*pairs, strict=True), class_names=list("abcd"))
    assert drawn(ax).tolist() == [[pairs.count((t, p)) for p in range(4)] for t in range(4)]
    plt.close(ax.figure)


@pytest.mark.parametrize(
    "hold",
    [
        lambda y: y.astype(np.float32)[:, None],
        lambda y: np.eye(3)[y],
        lambda y: np.fromiter(np.eye(3)[y], object),
        lambda y: y.astype(object),
        lambda y: 10 * y - 5,
        lambda y: np.array(["a", "b", "c"], object)[y],
        lambda y: np.array([b"a", b"b", b"c"])[y],
    ],
)
def test_labels_may_be_held_in_any_way(hold):
    true, predicted = np.array([0, 0, 1, 2]), np.array([0, 1, 1, 0])
    ax = plot.confusion_matrix(hold(true), hold(predicted), normalize=True)
    assert drawn(ax).tolist() == [[0.5, 0.5, 0], [0, 1, 0], [1, 0, 0]]
    assert ax.get_title() == "accuracy 50.0%"


@pytest.mark.parametrize("ends", [[1, 4], [2, 4]], ids=["ragged", "equal"])
@pytest.mark.parametrize(
    "hold",
    [
        lambda rows: rows,
        lambda rows: [row.tolist() for row in rows],
        lambda rows: [np.eye(3)[row] for row in rows],
        lambda rows: [np.array(["a", "b", "c"])[row] for row in rows],
        lambda rows: pytest.importorskip("pandas").Series(rows),
    ],
)
def test_the_confusion_matrix_counts_each_step(hold, ends):
    true, predicted = np.array([0, 0, 1, 2, 2, 1]), np.array([0, 1, 1, 0, 2, 1])
    ax = plot.confusion_matrix(hold(np.split(true, ends)), hold(np.split(predicted, ends)))
    assert drawn(ax).tolist() == [[1, 1, 0], [0, 2, 0], [1, 0, 1]]


def test_the_confusion_matrix_names_steps_that_do_not_pair():
    with pytest.raises(ValueError, match=r"y_true\[0\] has 2 steps, but y_predicted\[0\] has 1"):
        plot.confusion_matrix([[0, 1], [1]], [[0], [1, 1]])
    with pytest.raises(ValueError, match="if each step has one, join the rows"):
        plot.confusion_matrix([[1, 1], [0, 1]], [[1, 1], [0, 1]])


def test_class_names_order_text_labels():
    ax = plot.confusion_matrix(["low", "low"], ["low", "high"], class_names=["low", "high"])
    assert drawn(ax).tolist() == [[1, 1], [0, 0]]


def test_many_classes_and_long_names_are_thinned():
    names = [f"{'long ' * 20}{index}" for index in range(200)]
    ax = plot.confusion_matrix(range(200), range(200), class_names=names)
    labels = texts(ax.get_yticklabels())
    assert len(set(labels)) == len(labels) == 50
    assert max(map(len, labels)) <= 28
    assert not ax.texts


def test_the_diagram_joins_each_pair_of_units_by_its_weight():
    W = np.array([[1, -2, 3], [-4, 5, -6]])
    ax = plot.network(bk.Network([bk.Dense(3, weights=[W, np.zeros(3)])], 2))
    lines = ax.collections[2]
    for (start, end), color, text in zip(
        lines.get_segments(), lines.get_colors(), ax.texts, strict=True
    ):
        weight = W[int(0.5 - start[1]), int(1 - end[1])]
        assert float(text.get_text()) == weight
        assert (color[0] > color[2]) == (weight > 0)


def test_the_diagram_of_a_wide_layer_keeps_its_ends():
    net = bk.Network([bk.Standardize(), bk.Dense(2000, "relu"), bk.Dropout(0.1)], 500)
    ax = plot.network(net, input_names=range(500), max_units=5)
    assert texts(ax.texts) == ["0", "1", "2", "498", "499"]
    assert texts(ax.get_xticklabels()) == ["500\nInput\nStandardize", "2000\nDense, relu\nDropout"]


def test_the_diagram_of_convolutions_has_a_unit_for_each_channel():
    ax = plot.network(convolutional(3))
    units = [len(c.get_offsets()) for c in ax.collections if not hasattr(c, "get_segments")]
    assert units == [3, 2, 3, 2]


def arrows_of(ax):
    """Return the first lines of the boxes at the two ends of each arrow."""
    boxes = {text.get_position(): text.get_text().split("\n")[0] for text in ax.texts}

    def nearest(point):
        return boxes[min(boxes, key=lambda box: np.abs(box - point).sum())]

    paths = [patch.get_path() for patch in ax.patches if hasattr(patch, "get_arrowstyle")]
    return sorted((nearest(path.vertices[0]), nearest(path.vertices[-2])) for path in paths)


def test_the_diagram_of_a_graph_has_an_arrow_for_each_use_of_a_value():
    x, z = bk.Input(3, name=AWKWARD[0]), bk.Input(3, name="z")
    shared = bk.Dense(3, name="d")
    h = bk.Residual([bk.LayerNorm(), bk.Scale()], activation="relu")(shared(x))
    ax = plot.network(bk.Network.from_graph([x, z], {"y": h * shared(z)}))
    ax.figure.canvas.draw()
    assert arrows_of(ax) == sorted(
        [
            (AWKWARD[0], "d: Dense"),
            ("z", "d: Dense"),
            ("d: Dense", "LayerNorm"),
            ("LayerNorm", "Scale"),
            ("Scale", "Add, relu"),
            ("d: Dense", "Add, relu"),
            ("Add, relu", "Multiply"),
            ("d: Dense", "Multiply"),
            ("Multiply", "y"),
        ]
    )
    assert texts(ax.texts).count("d: Dense\n3, shared") == 2
    assert "Scale\n3, in Residual 1" in texts(ax.texts)


@pytest.mark.parametrize("name", zoo.NETWORKS)
def test_every_network_has_a_diagram_whose_words_stay_in_their_boxes(name):
    ax = plot.network(zoo.build(name))
    ax.figure.canvas.draw()
    boxes = [patch.get_window_extent() for patch in ax.patches if hasattr(patch, "get_boxstyle")]
    assert boxes or ax.collections
    for box, text in zip(boxes, ax.texts, strict=False):
        assert box.count_overlaps(boxes) == 1
        assert box.count_contains(text.get_window_extent().corners()) == 4


def test_a_stack_within_a_stack_and_a_layer_without_a_bias_have_columns():
    net = bk.Network([bk.Network([bk.Dense(3, bias=False)], 2), bk.Dense(1)], 2)
    assert texts(plot.network(net).get_xticklabels()) == ["2\nInput\n", "3\nDense", "1\nDense"]


def test_filters_and_maps_find_layers_by_name_and_within_others():
    image, extra = bk.Input((6, 8, 1), name="image"), bk.Input(1, name="extra")
    inner = [bk.Conv2D(2, (2, 3), padding="same"), bk.Conv2D(1, 1, name=AWKWARD[0])]
    net = bk.Network.from_graph([image, extra], bk.Residual(inner, name="block")(image) * extra)
    first, _, second, _ = net.get_weights()
    for layer in (None, 0, "block"):
        np.testing.assert_array_equal(drawn(plot.filters(net, layer))[1:3, 5:8], first[:, :, 0, 1])
    ax = plot.filters(net, AWKWARD[0])
    ax.figure.canvas.draw()
    np.testing.assert_array_equal(drawn(ax)[1::2, 1], second[0, 0, :, 0])
    X = {"image": np.random.default_rng(0).standard_normal((1, 6, 8, 1)), "extra": [[2.0]]}
    for layer in (AWKWARD[0], "block", -1):
        maps = drawn(plot.feature_maps(net, X, layer))
        np.testing.assert_array_equal(maps[1:7, 1:9], net.features(X, layer)[0, ..., 0])
    assert "(Conv2D) in layer 'block'" in plot.feature_maps(net, X).get_title()


def test_the_boundary_of_one_output_among_several():
    x = bk.Input(2)
    outputs = {"size": bk.Dense(1)(x), "side": line_classifier()(x)}
    y = {"size": POINTS[:, 0], "side": POINTS[:, 0] > 0}
    expected = drawn(plot.decision_boundary(line_classifier(), POINTS, resolution=20))
    ax = plot.decision_boundary(bk.Network.from_graph(x, outputs), POINTS, y, resolution=20)
    np.testing.assert_array_equal(drawn(ax), expected)
    net = bk.Network.from_graph(x, {"kind": bk.Dense(3, "softmax")(x)} | outputs)
    with pytest.raises(ValueError, match="output='kind'"):
        plot.decision_boundary(net, POINTS)
    ax = plot.decision_boundary(net, POINTS, output="side", resolution=20)
    np.testing.assert_array_equal(drawn(ax), expected)


def test_filters_are_the_kernels():
    net = convolutional()
    first, _, second, *_ = net.get_weights()
    np.testing.assert_array_equal(drawn(plot.filters(net))[1:3, 5:8], first[:, :, 0, 1])
    np.testing.assert_array_equal(drawn(plot.filters(net, 1))[4:6, 7:9], second[:, :, 1, 2])
    assert "2 of 3 filters" in plot.filters(net, 1, max_filters=2).get_title()


def test_filters_on_colour_are_in_colour():
    net = convolutional(3)
    W = net.get_weights()[0]
    expected = 0.5 + W[..., 1] / (2 * np.abs(W).max())
    np.testing.assert_allclose(drawn(plot.filters(net))[1:3, 5:8], expected, atol=1e-6)


def test_feature_maps_are_the_layer_s_output():
    net, image = convolutional(), np.random.default_rng(0).standard_normal((6, 8))
    expected = net.features(image[None], 1)[0, :, :, 1]
    assert expected.any()
    for example in (image, image[None], image[..., None], image.tolist()):
        np.testing.assert_array_equal(
            drawn(plot.feature_maps(net, example, 1))[1:5, 7:12], expected
        )


def test_signals_have_filters_and_feature_maps():
    net, signal = bk.Network([bk.Conv1D(4, 3)], (9, 2)), np.arange(18).reshape(9, 2)
    np.testing.assert_array_equal(
        drawn(plot.filters(net))[1:3, 1:4], net.get_weights()[0][..., 0].T
    )
    maps = drawn(plot.feature_maps(net, signal))
    np.testing.assert_array_equal(maps, net.features(signal[None], 0)[0].T)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.learning_curves(classifier()), "what fit returned"),
        (lambda: plot.learning_curves({"loss": [1]}, "r2"), "one of 'loss'"),
        (lambda: plot.learning_curves({"loss": []}), "empty"),
        (lambda: plot.learning_curves({"loss": [1]}, ax=[]), "one matplotlib Axes"),
        (lambda: plot.decision_boundary(classifier(), POINTS), "two of the features"),
        (lambda: plot.decision_boundary(bk.Network([bk.Dense(1)], 2), POINTS), "names no class"),
        (lambda: plot.decision_boundary(line_classifier(), [[0, np.nan]]), "NaN"),
        (lambda: plot.decision_boundary(line_classifier(), POINTS, [0]), "40 rows"),
        (lambda: plot.decision_boundary(line_classifier(), [[0, 0]], [-1]), "from 0 to 1"),
        (lambda: plot.confusion_matrix([], []), "one label a row"),
        (lambda: plot.confusion_matrix([0, 1], [0]), "2 rows"),
        (lambda: plot.confusion_matrix([0, 1], [[0.2], [0.9]]), "predict_classes"),
        (lambda: plot.confusion_matrix([0, np.nan], [0, 1]), "NaN"),
        (lambda: plot.confusion_matrix(["a", None], ["a", "a"]), "None among text"),
        (lambda: plot.confusion_matrix(["a"], [0]), "text and the other numbers"),
        (lambda: plot.confusion_matrix([[1, 1]], [[1, 0]]), "one class a row"),
        (lambda: plot.confusion_matrix([2], [0], class_names=["a", "b"]), "from 0 to 1"),
        (lambda: plot.confusion_matrix(["c"], ["a"], class_names=["a"]), "lacks the label 'c'"),
        (lambda: plot.confusion_matrix(range(6000), range(6000)), "6,000 classes"),
        (lambda: plot.network("net"), "must be a brisknet.Network"),
        (lambda: plot.network(classifier(), input_names=["a"]), "pass 4"),
        (lambda: plot.network(classifier(), input_names="abcd"), "list of names"),
        (lambda: plot.network(zoo.build("shared tower"), input_names=["a"]), "no units to name"),
        (lambda: plot.filters(convolutional(), "stem"), "no layer is named 'stem'"),
        (lambda: plot.filters(classifier()), "no Conv2D"),
        (lambda: plot.filters(convolutional(), -1), r"layer 3 \(Dense\) has no kernels"),
        (lambda: plot.feature_maps(convolutional(), np.ones((6, 8)), 2), "before Flatten"),
        (lambda: plot.feature_maps(convolutional(3), np.ones((3, 6, 8))), "channels last"),
    ],
)
def test_bad_input_is_refused_before_a_figure_opens(call, message):
    with pytest.raises((ValueError, TypeError), match=rf"^[a-z_]+: .*{message}"):
        call()
    assert not plt.get_fignums()


def test_feature_maps_take_a_sequence_of_any_length():
    net = zoo.build("signal of any length")
    for steps in (1, 7):
        x = np.random.default_rng(0).normal(size=(steps, 3))
        (image,) = plot.feature_maps(net, x).images
        np.testing.assert_array_equal(image.get_array(), net.features([x], 1)[0].T)
    with pytest.raises(ValueError, match="channels last"):
        plot.feature_maps(net, x.T)


def test_rows_in_another_order_are_refused():
    pd = pytest.importorskip("pandas")
    X, y = pd.DataFrame([[0, 1], [1, 0], [2, 2]]), pd.Series([0, 1, 1])
    with pytest.raises(ValueError, match="same index"):
        plot.confusion_matrix(y, y[::-1])
    with pytest.raises(ValueError, match="same index"):
        plot.decision_boundary(bk.Network([bk.Dense(1, "sigmoid")], 2), X, y[::-1])
