"""Data as people hold it gives the result of clean data, or an error that names the cause."""

import decimal
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import brisknet as bk
from brisknet.sklearn import MLPClassifier, MLPRegressor
from support import assert_same_weights, classification, classifier, refused, regression, regressor

# Zeros and ones, which every dtype holds exactly.
BITS = np.random.default_rng(0).integers(0, 2, (37, 4)).astype(np.float32)
LABELS = BITS[:, :2].sum(axis=1).astype(np.int64)


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def tensor(array, dtype="float32"):
    torch = pytest.importorskip("torch")
    return torch.tensor(array, dtype=getattr(torch, dtype), requires_grad=True)


def by_name(array):
    return {f"x{i}": column for i, column in enumerate(array.reshape(len(array), -1).T)}


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "sliced": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "unaligned and read-only": unaligned,
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "list": np.ndarray.tolist,
    "objects": lambda a: a.astype(object),
    "unmasked": np.ma.masked_invalid,
}
CONTAINERS = {
    "decimals": np.vectorize(lambda v: decimal.Decimal(int(v))),
    "pandas": lambda a: pd.DataFrame(by_name(a)),
    "nullable pandas": lambda a: pd.DataFrame(by_name(a)).astype("Int64"),
    "polars": lambda a: pl.DataFrame(by_name(a)),
    "arrow": lambda a: pa.table(by_name(a)),
    "tensor": tensor,
    "bfloat16 tensor": lambda a: tensor(a, "bfloat16"),
}
DTYPES = ["f2", "f4", "f8", "g", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


def assert_like_clean_data(X, y, weights):
    clean, net = classifier(), classifier()
    options = {"epochs": 2, "batch_size": 8}
    clean.fit(BITS, LABELS, sample_weight=LABELS + 1.0, **options)
    net.fit(X, y, sample_weight=weights, **options)
    assert_same_weights(net, clean)
    np.testing.assert_array_equal(net.predict(X), clean.predict(BITS))
    assert net.evaluate(X, y) == clean.evaluate(BITS, LABELS)


@given(st.sampled_from(sorted(LAYOUTS)), st.sampled_from([*DTYPES, "?"]), st.sampled_from(DTYPES))
def test_any_array(layout, x_type, y_type):
    arrays = BITS.astype(x_type), LABELS.astype(y_type), (LABELS + 1).astype(y_type)
    assert_like_clean_data(*map(LAYOUTS[layout], arrays))


@pytest.mark.parametrize("container", CONTAINERS)
def test_any_container(container):
    assert_like_clean_data(*map(CONTAINERS[container], (BITS, LABELS, LABELS + 1)))


@given(
    st.permutations(range(4)),
    st.tuples(*[st.sampled_from([1, 2, -1, -3])] * 4),
    st.sampled_from(["<f4", ">f2", ">f4", ">f8", ">i2", ">u8", "u1"]),
    st.sampled_from([(5, 4, 3), (1, 7, 2), (6, 1, 1), (40, 37, 3)]),
    st.sampled_from([1, 2]),
)
def test_images_with_any_strides(order, steps, dtype, shape, epochs):
    clean = np.random.default_rng(0).integers(0, 200, (6, *shape)).astype(np.float32)
    room = np.multiply(clean.shape, np.abs(steps)) + 1
    stored = np.zeros(room[order], dtype).transpose(np.argsort(order))
    X = stored[tuple(slice(None, None, step) for step in steps)][tuple(map(slice, clean.shape))]
    X[...] = clean
    layers, y = [bk.Standardize(), bk.Flatten(), bk.Dense(1)], np.arange(6)
    net, expected = (bk.Network(layers, shape) for _ in range(2))
    assert net.fit(X, y, epochs, 4) == expected.fit(clean, y, epochs, 4)
    np.testing.assert_array_equal(net.predict(X), expected.predict(clean))
    if X.dtype.kind == "f":
        X[4, -1, -1, 0] = np.inf
        with pytest.raises(ValueError, match=f"infinity in row 4, column {X[0].size - shape[2]}"):
            net.fit(X, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
@pytest.mark.parametrize("form", LAYOUTS | CONTAINERS)
def test_the_drop_ins_take_the_same(kind, form):
    def outputs(X, y, weights):
        mlp = kind(hidden_layer_sizes=5, max_iter=2, random_state=0, precision="float32")
        return getattr(mlp.fit(X, y, weights), "predict_proba", mlp.predict)(X)

    clean, hold = (BITS, LABELS, LABELS + 1), (LAYOUTS | CONTAINERS)[form]
    np.testing.assert_array_equal(outputs(*map(hold, clean)), outputs(*clean))


def test_mixed_columns_and_series():
    frame = pd.DataFrame(by_name(BITS)).astype({"x0": bool, "x1": int, "x2": "category"})
    assert_like_clean_data(frame, pd.Series(LABELS, dtype="category"), pl.Series(LABELS + 1))


def with_value(value, dtype=float):
    X = BITS.astype(dtype)
    X[5, 2] = value
    return X


BAD_INPUTS = [
    (with_value(np.nan), ValueError, "NaN.*row 5, column 2"),
    (with_value(-np.inf), ValueError, "infinity in row 5, column 2"),
    (with_value(1e39), ValueError, r"1e\+39 in row 5.*float32"),
    (with_value(None, object), ValueError, "missing.*row 5"),
    (with_value("1.5", object), TypeError, "text.*'1.5'"),
    (with_value(1j, object), TypeError, "complex"),
    (pd.DataFrame(by_name(with_value(np.nan))), ValueError, "column 'x2'"),
    (pd.DataFrame(by_name(with_value(np.nan))).astype("Int64"), ValueError, "missing.*'x2'"),
    (pd.DataFrame(by_name(BITS)).assign(x1="a"), TypeError, "text.*column 'x1'"),
    (pl.DataFrame(by_name(BITS)).with_columns(x3=pl.date(2020, 1, 1)), TypeError, "dates.*'x3'"),
    (pa.table(by_name(BITS) | {"x3": np.zeros(len(BITS), "M8[s]")}), TypeError, "dates.*'x3'"),
    (sparse.csr_array(with_value(np.nan)), ValueError, "NaN.*row 5, column 2"),
    (sparse.csr_array(BITS.astype(complex)), TypeError, "complex"),
    (np.ma.masked_equal(BITS, 0), ValueError, "masked"),
    (list(np.ma.masked_equal(BITS, 0)), ValueError, "masked"),
    (BITS.astype(complex), TypeError, "complex"),
    (BITS.astype(str), TypeError, "text"),
    (BITS.astype(int).astype("m8[s]"), TypeError, "durations"),
    ([[1, 2, 3, 4], [1]], ValueError, "equal length"),
    (BITS[:0], ValueError, "empty"),
    (BITS[0], ValueError, r"X\[None\]"),
    (BITS.T, ValueError, r"X\.T"),
    (BITS[:, :3], ValueError, r"\(37, 3\).*\(rows, 4\)"),
    (3.0, ValueError, "shape"),
    (None, TypeError, "NoneType"),
]


@pytest.mark.parametrize(("X", "error", "message"), BAD_INPUTS, ids=[c[2] for c in BAD_INPUTS])
def test_bad_inputs_are_refused_everywhere(X, error, message):
    net = classifier()
    for operation in ("fit", "train_on_batch", "evaluate", "trace"):
        with refused(net, error, f"^{operation}: X.*{message}"):
            getattr(net, operation)(X, LABELS)
    for operation in ("predict", "logits", "features"):
        with refused(net, error, f"^{operation}: X.*{message}"):
            getattr(net, operation)(X)
    with refused(net, error, f"^fit: validation X.*{message}"):
        net.fit(BITS, LABELS, validation_data=(X, LABELS))


@pytest.mark.parametrize(
    ("last", "loss", "y", "error", "message"),
    [
        (bk.Dense(3, "softmax"), None, LABELS + 1, ValueError, "label 3.*0 to 2"),
        (bk.Dense(3, "softmax"), None, LABELS - 1, ValueError, "label -1"),
        (bk.Dense(3, "softmax"), None, LABELS / 2, ValueError, "whole numbers"),
        (bk.Dense(3, "softmax"), None, LABELS.astype(str), TypeError, "text.*np.unique"),
        (bk.Dense(3, "softmax"), None, LABELS[1:], ValueError, "37 rows"),
        (bk.Dense(4, "softmax"), None, BITS, ValueError, "do not sum to 1"),
        (bk.Dense(1, "sigmoid"), None, BITS[:, 0] * 2 - 1, ValueError, "labels 0 and 1"),
        (bk.Dense(1, "exp"), "poisson", LABELS - 1, ValueError, "negative"),
        (bk.Dense(1), None, BITS, ValueError, r"\(37, 4\).*\(37, 1\)"),
        (bk.Dense(3), None, LABELS, ValueError, "softmax"),
        (bk.Dense(4), None, with_value(np.nan), ValueError, "NaN.*row 5"),
        (bk.Dense(1), None, with_value(1e39)[:, 2], ValueError, "row 5.*float32"),
    ],
)
def test_bad_targets_are_refused(last, loss, y, error, message):
    net = bk.Network([bk.Standardize(), last], 4, loss)
    with refused(net, error, f"^fit: y.*{message}"):
        net.fit(BITS, y)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.zeros(37), "weight is zero"),
        (np.ones(36), "one weight a row"),
        (LABELS - 1, "negative"),
        (with_value(np.nan)[:, 2], "NaN"),
        (with_value(1e39)[:, 2], "float32"),
    ],
)
def test_bad_sample_weights_are_refused(weights, message):
    net = classifier()
    with refused(net, ValueError, message):
        net.fit(BITS, LABELS, sample_weight=weights)


def test_reordered_columns_are_refused():
    frame = pd.DataFrame(by_name(BITS))
    moved = frame[["x1", "x0", "x2", "x3"]]
    net = classifier()
    with refused(net, ValueError, "validation X has column 'x1'"):
        net.fit(frame, LABELS, validation_data=(moved, LABELS))
    with refused(net, ValueError, "chunk 1's X has column 'x1'"):
        net.fit([(frame, LABELS), (moved, LABELS)])
    net.fit(frame, LABELS, epochs=1)
    with pytest.raises(ValueError, match="'x1' at position 0"):
        net.predict(moved)


def test_one_dimensional_data_is_one_column():
    X, y = regression()
    flat, column = (bk.Network([bk.Dense(1)], 1) for _ in range(2))
    assert flat.fit(X[:, 0], y) == column.fit(X[:, :1], y[:, None])
    assert flat.predict(X[:, 0]).shape == (200, 1)


def test_labels_and_one_hot_rows_train_alike():
    X, y = classification()
    for activation in ("softmax", "sigmoid"):
        by_label, by_row = (bk.Network([bk.Dense(3, activation)], 4) for _ in range(2))
        by_label.fit(X, y, class_weight="balanced")
        by_row.fit(X, np.eye(3, dtype=bool)[y], class_weight="balanced")
        assert_same_weights(by_label, by_row, 1e-6)
        assert by_label.evaluate(X, y) == pytest.approx(by_label.evaluate(X, np.eye(3)[y]))


def test_grey_images_may_lack_the_channel_axis():
    images = np.random.default_rng(0).integers(0, 256, (9, 6, 5), np.uint8)
    layers = [bk.Rescale(1 / 255), bk.Conv2D(2, 3), bk.Flatten(), bk.Dense(1)]
    expected = bk.Network(layers, (6, 5, 1)).predict(images[..., None].astype(np.float32))
    for shape in ((6, 5), (6, 5, 1)):
        for X in (images, images[..., None], np.asfortranarray(images)):
            np.testing.assert_array_equal(bk.Network(layers, shape).predict(X), expected)


@pytest.mark.parametrize("channels", [1, 3])
def test_channels_first_images_are_refused(channels):
    net = bk.Network([bk.Conv2D(2, 3)], (6, 5, channels))
    message = rf"\(2, {channels}, 6, 5\).*Conv2D.*\(rows, 6, 5, {channels}\).*moveaxis"
    with pytest.raises(ValueError, match=message):
        net.predict(np.zeros((2, channels, 6, 5)))


@pytest.mark.parametrize(("channels", "found"), [(1, (5, 6)), (1, (5, 6, 1)), (3, (5, 6, 3))])
def test_swapped_height_and_width_are_not_taken_for_a_flat_image(channels, found):
    with pytest.raises(ValueError, match=r"Height and width are swapped.*swapaxes"):
        bk.Network([bk.Conv2D(2, 3)], (6, 5, channels)).predict(np.zeros((2, *found)))


def test_one_channels_first_image_is_refused():
    with pytest.raises(ValueError, match=r"\(3, 6, 5\).*Conv2D.*\(rows, 6, 5, 3\).*moveaxis\(X, 0"):
        bk.Network([bk.Conv2D(2, 3)], (6, 5, 3)).predict(np.zeros((3, 6, 5)))


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_input_trains_like_dense(form):
    dense, net = (classifier(bk.Dense(5), bk.Standardize(), precision="float64") for _ in range(2))
    dense.fit(BITS, LABELS, batch_size=8, validation_fraction=0.2)
    net.fit(form(BITS), LABELS, batch_size=8, validation_fraction=0.2)
    assert_same_weights(net, dense, 1e-9)
    np.testing.assert_allclose(net.predict(form(BITS.astype(int))), dense.predict(BITS), 1e-9)
    with pytest.raises(TypeError, match="Dense as the first layer"):
        regressor(bk.Standardize()).predict(form(BITS))


@pytest.mark.parametrize("kind", ["float32", "float64", "uint8", "fortran memmap"])
def test_large_inputs_are_not_copied(kind, tmp_path):
    shape = (8_000, 500) if kind != "uint8" else (32_000, 500)
    if kind == "fortran memmap":
        X = np.memmap(tmp_path / "X", np.float32, "w+", shape=shape, order="F")
    else:
        X = np.ones(shape, kind)
    y = np.zeros(len(X))
    net = bk.Network([bk.Standardize(), bk.Dense(1)], 500)
    tracemalloc.start()
    try:
        net.fit(X, y, epochs=2, validation_fraction=0.1)
        net.predict(X)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 4


def test_any_byte_but_zero_is_true():
    """Pillow's one-bit pictures are booleans that hold 255."""
    mask = (np.random.default_rng(0).integers(0, 2, (30, 20), np.uint8) * 255).view(bool)
    losses = [
        bk.Network([bk.Dense(20, "sigmoid")], 20).fit(data, data, epochs=2)["loss"]
        for data in (mask, np.where(mask, 1.0, 0.0))
    ]
    assert losses[0] == losses[1]
