"""`Network.quantize`, as users meet it. tests/parity/test_int8.py checks the arithmetic."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import brisknet as bk
import zoo


def regression(X, **options):
    layers = [bk.Dense(32, "relu"), bk.Dense(16, "relu"), bk.Dense(1)]
    return bk.Network(layers, X.shape[1], **options)


@pytest.fixture
def X():
    return np.random.default_rng(0).normal(size=(600, 12)).astype(np.float32)


def relative_error(small, net, X):
    return np.sqrt(np.mean((small.predict(X) - net.predict(X)) ** 2)) / net.predict(X).std()


def as_dict(outputs):
    return outputs if isinstance(outputs, dict) else {"output": outputs}


@pytest.mark.filterwarnings("ignore:quantize. in int8")
@pytest.mark.parametrize("name", zoo.NETWORKS)
def test_every_kind_of_network_stays_close_and_survives_a_file(name, tmp_path):
    net, X, y = zoo.trained(name)
    before = net.get_weights()
    try:
        small = net.quantize(X)
    except ValueError as error:
        assert "no layer is left" in str(error)  # noqa: PT017
        assert not any(isinstance(layer, bk.Dense) for layer in net._model.architecture.layers)
        return
    small.save(tmp_path / "small")
    exact, rounded = as_dict(net.predict(X)), as_dict(small.predict(X))
    for twin in bk.load(tmp_path / "small"), pickle.loads(pickle.dumps(small)), copy.copy(small):
        np.testing.assert_equal(twin.predict(X), small.predict(X))
        assert twin.departure == small.departure
    for output, departure in as_dict(small.departure).items():
        assert departure.largest == pytest.approx(np.abs(exact[output] - rounded[output]).max())
        assert departure.relative < (0.15 if name == "general layers" else 0.1)  # it is steep
    assert small.evaluate(X, y).keys() == net.evaluate(X, y).keys()
    np.testing.assert_equal(net.get_weights(), before)


def test_the_units_of_a_column_do_not_matter(X):
    net = regression(X)
    units, shifts = 10.0 ** np.arange(-6, 6), 30 * 10.0 ** np.arange(-6, 6)
    W, b, *rest = net.get_weights()
    other = regression(X)
    other.set_weights([W / units[:, None], b - shifts / units @ W, *rest])
    raw = X * units + shifts
    error = relative_error(other.quantize(raw[:300]), other, raw[300:])
    assert error == pytest.approx(relative_error(net.quantize(X[:300]), net, X[300:]), rel=0.1)
    assert error < 0.06


def test_a_column_that_the_sample_never_showed_still_counts(X):
    net, sample = bk.Network([bk.Dense(8)], 12), X.copy()
    sample[:, 3] = 0
    X[:, 3] = 1
    assert relative_error(net.quantize(sample), net, X) < 0.03


def standardized(X):
    net = bk.Network([bk.Standardize(), bk.Dense(32, "relu"), bk.Dense(1)], X.shape[1])
    net.fit(X, X[:, 0], epochs=1)
    return net


@pytest.mark.parametrize(("usual", "rare"), [(0, 1), (1, 0), (2020, 2021)])
def test_rare_categories_that_the_sample_missed_are_not_clipped(X, usual, rare):
    categories = np.where(np.arange(600)[:, None] // 2 == 200 + np.arange(40), rare, usual)
    table = np.c_[X, categories]
    net = standardized(table)
    assert relative_error(net.quantize(table[:300]), net, table[400:480]) < 0.03


def test_a_sample_from_the_top_of_a_sorted_table_serves_the_rest(X):
    X[:, 0] = np.arange(600) // 200
    net = standardized(X)
    assert relative_error(net.quantize(X[:200]), net, X[200:400]) < 0.06


@pytest.mark.filterwarnings("ignore:quantize. in int8")
def test_a_value_too_rare_to_pay_for_its_room_is_left_out():
    X = np.random.default_rng(0).uniform(size=(50_000, 4))
    X[:, 3] = np.arange(len(X)) == 500
    net = standardized(X)
    assert net.quantize(X[:500]).departure.relative < net.quantize(X[:501]).departure.relative / 3


def test_a_standardized_column_may_also_be_a_code():
    X = np.repeat([0.0, 1, 2], 200)[:, None]
    x = bk.Input(1)
    joined = bk.concatenate([bk.Standardize()(x), bk.Flatten()(bk.Embedding(3, 2)(x))])
    net = bk.Network.from_graph(x, bk.Dense(1)(joined))
    net.fit(X, X, epochs=1)
    np.testing.assert_allclose(net.quantize(X[:200]).predict(X[:1]), net.predict(X[:1]), atol=1e-4)


def test_a_convolution_without_padding_spends_no_steps_on_zero(X):
    W = np.array([1.0, -2, 1]).reshape(3, 1, 1)
    net, signals = bk.Network([bk.Conv1D(1, 3, weights=[W, [0]])], (12, 1)), 1013 + X[..., None]
    assert relative_error(net.quantize(signals), net, signals) < 0.05


def test_too_few_rows_get_a_warning(X):
    with pytest.warns(RuntimeWarning, match="half of its 3 rows") as caught:
        regression(X).quantize(X[:3])
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("ignore:quantize. in int8")
def test_one_hot_columns_are_exact():
    X = np.eye(6, dtype=np.float32)
    _, _, _, scale, offset = bk.Network([bk.Dense(4)], 6).quantize(X)._network.get_weights()
    np.testing.assert_allclose(X * scale + offset, np.rint(X * scale + offset), atol=1e-4)


@pytest.mark.parametrize("weights", [0, 1e-30, 1e15])
@pytest.mark.parametrize("values", [0, 1, 1e-20])
def test_constant_samples_and_extreme_weights(weights, values):
    net = bk.Network([bk.Dense(3, weights=[np.full((4, 3), weights), [1, 2, 3]])], 4)
    X = np.full((5, 4), values)
    np.testing.assert_allclose(net.quantize(X).predict(X), net.predict(X), rtol=1e-4)


@pytest.mark.parametrize(
    "form", [np.asfortranarray, np.ndarray.tolist, pd.DataFrame, lambda X: X.astype(">f8")]
)
def test_any_form_of_the_data_gives_the_same(X, form):
    expected = regression(X).quantize(X).predict(X)
    np.testing.assert_array_equal(regression(X).quantize(form(X)).predict(form(X)), expected)


def test_sparse_data(X):
    sparse, net = scipy.sparse.csr_array(X), regression(X)
    np.testing.assert_array_equal(net.quantize(X).predict(sparse), net.quantize(X).predict(X))
    assert net.quantize(sparse).summary().count("Int8Dense") == 2  # zeros are best skipped
    assert relative_error(net.quantize(sparse), net, sparse) < 0.05


def test_a_frame_must_keep_its_columns(X):
    frame, net = pd.DataFrame(X).add_prefix("x"), regression(X)
    net.fit(frame, X[:, 0], epochs=1)
    with pytest.raises(ValueError, match="column"):
        net.quantize(frame).predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_scaled_targets_come_in_their_own_units(X, precision):
    net = regression(X, scale_targets=True, precision=precision)
    net.fit(X, 1e6 + 1e4 * X[:, 0])
    assert relative_error(net.quantize(X), net, X) < 0.03


def test_outliers_get_a_warning_and_a_remedy(X):
    net = bk.Network([bk.Standardize(), bk.Dense(32, "tanh"), bk.Dense(1)], 12)
    X[0] = 1e4
    with pytest.warns(RuntimeWarning, match=r"departs by.*keep=\[1\]"):
        net.quantize(X)
    assert net.quantize(X, keep=[1]).departure.relative < 0.03
    with pytest.raises(ValueError, match=r"keep changes nothing.*Standardize.*keep=\[1\]"):
        net.quantize(X, keep=[0])


def test_the_file_has_a_byte_for_each_weight(X, tmp_path):
    net = bk.Network([bk.Dense(500, "relu"), bk.Dense(500)], 12)
    net.quantize(X).save(tmp_path / "small")
    assert (tmp_path / "small").stat().st_size < 1.1 * 512 * 500


def test_bad_input_is_refused(X):
    net, broken = regression(X), X.copy()
    broken[7, 2] = np.nan
    for call, message in [
        (lambda: net.quantize(broken), "quantize: X.*row 7"),
        (lambda: net.quantize(X[:, :5]), "quantize: X"),
        (lambda: net.quantize(X[:1]), "one row does not show"),
        (lambda: net.quantize(X[:0]), "quantize: X"),
        (lambda: net.quantize(X, keep=[0, 1, 2]), "no layer is left"),
        (lambda: net.quantize(X, keep="head"), "no layer is named 'head'"),
        (lambda: net.quantize(X).predict(broken), "predict: X.*row 7"),
        (lambda: net.quantize(X)._network.fit(X, X[:, 0]), "only predicts|train"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
