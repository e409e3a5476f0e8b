"""Saved estimators: of today, of format 1, and malformed ones."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import TimeSeriesSplit

import brisknet as bk
from brisknet._io._files import container
from brisknet.tabular import TabularClassifier, TabularRegressor
from tabular.support import QUICK, houses, noisy

FORMAT_1 = Path(__file__).parent / "format_1"


def test_a_saved_regressor_predicts_the_same(tmp_path):
    regressor = TabularRegressor(**QUICK).fit(*houses(200))
    X = houses(50, seed=1)[0]
    regressor.save(tmp_path / "model")
    for twin in (bk.load(tmp_path / "model"), pickle.loads(pickle.dumps(regressor))):
        assert_array_equal(twin.predict(X), regressor.predict(X))
        assert_array_equal(twin.predict_interval(X), regressor.predict_interval(X))
        assert (twin.report(), twin.get_params()) == (regressor.report(), regressor.get_params())


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["<b>", "é"]),
        np.array(["a", "b"], object),
        np.array([False, True]),
        np.array([2**63 + 1, 3], np.uint64),
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
    ],
)
def test_a_saved_classifier_keeps_its_labels_and_settings(labels, tmp_path):
    X = noisy(40)[0]
    model = TabularClassifier(column_kinds={2: "ignore"}, class_weight="balanced", **QUICK)
    model.fit(X, labels[(X[:, 0] > 0).astype(int)]).save(tmp_path / "model")
    loaded = bk.load(tmp_path / "model")
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.get_params() == model.get_params()


def test_files_of_format_1_still_open():
    """Never write these files anew: they stand for the models that users have saved."""
    folder = Path(__file__).parents[1] / "format_1"
    rows = pd.read_csv(folder / "houses.csv")
    prices, sizes = (bk.load(folder / f"house_{name}.safetensors") for name in ("prices", "sizes"))
    assert_allclose(prices.predict(rows), rows.price, rtol=1e-4)
    assert_allclose(prices.predict_interval(rows)[1], rows.high, rtol=1e-4)
    assert_allclose(sizes.predict_proba(rows)[:, 0], rows.large, rtol=1e-4)


def test_format_1_keeps_its_zone_its_range_and_its_words():
    """Its times were in UTC, its bounds could be negative, and its intervals never widened."""
    rows, model = pd.read_csv(FORMAT_1 / "trips.csv"), bk.load(FORMAT_1 / "trips.safetensors")
    assert_allclose(model.predict(rows), rows.fare, rtol=1e-4)
    assert_allclose(model.predict_interval(rows), [rows.low, rows.high], rtol=1e-4)


def written_table():
    X, y = houses(200)
    X["area"] = [f"{area:.1f} m²".replace(".", ",") for area in X.area]
    X["listed"] = X.sold.dt.strftime("%d/%m/%y")
    X["sold"] = X.sold.dt.tz_localize("Asia/Tokyo")
    return X, [f"${price:,.2f}" for price in np.exp(y / 50)]


def test_a_file_keeps_the_notations_and_the_scale(tmp_path):
    X, y = written_table()
    model = TabularRegressor(cv=TimeSeriesSplit(3), **QUICK).fit(X[:150], y[:150])
    model.save(tmp_path / "model")
    loaded = bk.load(tmp_path / "model")
    asked = X.assign(sold=X.sold.dt.tz_convert("UTC"))
    assert_array_equal(loaded.predict_quantiles(asked), model.predict_quantiles(X))
    assert loaded.score(X, y) == model.score(X, y)
    assert loaded.report() == model.report()
    for phrase in ("in m2; decimal comma", "day/month/year", "in Asia/Tokyo", "in $; on a log"):
        assert phrase in model.report()


def places(value, path=()):
    """Yield the path to everything in nested JSON, but only to the first of a list's numbers."""
    yield path
    if isinstance(value, list):
        value = dict(enumerate(value if value and isinstance(value[0], dict) else value[:1]))
    for key, item in value.items() if isinstance(value, dict) else ():
        yield from places(item, (*path, key))


def load_altered(folder, record, arrays, path, value):
    record = part = copy.deepcopy(record)
    for key in ("description", *path)[:-1]:
        part = part[key]
    part[path[-1]] = value
    (folder / "altered").write_bytes(b"".join(container.pack(record, arrays)))
    return bk.load(folder / "altered")


@pytest.mark.parametrize("kind", [TabularRegressor, TabularClassifier])
def test_a_malformed_description_is_refused_or_predicts(kind, tmp_path):
    X, y = written_table()
    y = y if kind is TabularRegressor else X.roof
    kind(effort=1e-4, n_members=2).fit(X, y).save(tmp_path / "model")
    record, arrays = container.read(tmp_path / "model")
    refusals = []
    for path in list(places(record["description"]))[1:]:
        for value in (None, "xyz", -1, [[]]):
            try:
                model = load_altered(tmp_path, record, arrays, path, value)
            except ValueError as error:
                refusals.append(str(error))
                continue
            if path[-1] != "name" and "units" not in path:  # which merely describe another table
                method = getattr(model, "predict_proba", None) or model.predict_quantiles
                assert np.isfinite(method(X[:3])).all(), (path, value)
            assert model.report()
    assert len(refusals) > 300
    assert all("describes no valid model" in message for message in refusals)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("quantities", 0, "spread"), "wide"),
        (("quantities", 0, "spread"), 0),
        (("quantities", 0, "knots"), [2, 1, 3]),
        (("quantities",), []),
        (("date_order",), "xyz"),
        (("date_order",), None),
        (("gap_words",), 3),
    ],
)
def test_a_malformed_column_of_format_1_is_refused(path, value, tmp_path):
    record, arrays = container.read(FORMAT_1 / "trips.safetensors")
    with pytest.raises(ValueError, match="describes no valid model"):
        load_altered(
            tmp_path,
            record | {"format": container.FORMAT},
            arrays,
            ("encoder", "columns", 0, *path),
            value,
        )


@pytest.mark.parametrize("name", ["arrays/scores", "arrays/typical"])
@pytest.mark.parametrize("spoil", [lambda a: a[..., 1:], lambda a: a * np.nan, np.negative])
def test_malformed_errors_are_refused(name, spoil, tmp_path):
    TabularRegressor(effort=1e-4, n_members=2).fit(*noisy(50)).save(tmp_path / "model")
    record, arrays = container.read(tmp_path / "model")
    with pytest.raises(ValueError, match="describes no valid model"):
        load_altered(tmp_path, record, arrays | {name: spoil(arrays[name])}, ("notes",), [])
