"""The fast path for records, and the export to ONNX."""

import datetime
import pickle
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import brisknet as bk
from brisknet.tabular import TabularClassifier, TabularRegressor
from tabular.support import QUICK, encode, glance, houses, shops

ROUNDING = 1e-5  # of a text's features, whose sums run in another order


def everything(rows, seed=0):
    (X, y), rng = houses(rows, seed), np.random.default_rng(seed)
    X = X.join(shops(rows, seed)[0]).assign(
        area=X.area.mask(rng.random(rows) < 0.1),
        zip=rng.integers(100, 130, rows),
        garden=rng.random(rows) < 0.3,
        wait=pd.to_timedelta(rng.integers(9999, size=rows), "s"),
        colour=rng.choice(["red", "green", "blue", None], rows),
    )
    return X, y


@pytest.fixture(scope="module")
def model():
    return TabularRegressor(**QUICK).fit(*everything(600))


def test_records_and_single_rows_give_what_a_table_gives(model):
    X = everything(30, seed=1)[0]
    records, whole = X.to_dict("records"), encode(model, X)
    assert any(len(statistic.names) == 2 for statistic in model._encoder.statistics)
    for at, record in enumerate(records):
        for one in (record, X[at : at + 1], pl.from_pandas(X[at : at + 1])):
            assert_allclose(model._records.encode(one), whole[at : at + 1], 0, ROUNDING)
    assert_allclose(model.predict(records[:8]), model.predict(X)[:8], rtol=1e-6)
    assert pickle.loads(pickle.dumps(model)).predict(records[0]) == model.predict(records[0])


VALUES = st.one_of(
    st.floats(),
    st.floats(30, 210),
    st.integers(90, 140),
    st.integers(),
    st.sampled_from([None, True, "", "RED", " i7 ", "s3", "105", "n/a", [1], range(2)]),
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(["area", "zip", "item", "shop", "colour", "garden", "review"]), VALUES)
def test_any_value_is_encoded_alike_or_refused_alike(model, name, value):
    record = everything(1)[0].to_dict("records")[0] | {name: value}
    try:
        expected = encode(model, record)
    except (TypeError, ValueError):
        assert model._records.encode(record) is None
    else:
        assert_allclose(model._records.encode(record), expected, 0, ROUNDING)


WRITTEN = {
    "date": ["2020-01-01 06:00", "2021-03-04 18:00", "2022-07-09 06:00", None, "soon"],
    "zoned": ["2020-01-01T06:00+02:00", "2021-03-04T18:00+02:00", "2022-07-09T07:00+02:00"],
    "yearless": ["23-Oct", "1-Jan", "30-Mar", "2-Feb"],
    "size": ["85 m²", "<20 m²", "90-95 m²", "120 m²", "Basement", None],
    "pair": ["1 kg", "2 kg"],
    "wait": ["2h 50m", "3h 5m", "0h 20m"],
    "dose": [0.5, 3, 7, None],
}
OTHERS = [
    *("2021-03-05", " 5 March 2021 7:30 PM", "2021-03-05T12:00Z", "9999-12-31", "29-Feb", "later"),
    *("77 m²", "<5 m²", ">5 m²", "BASEMENT", "3 kg", "1h", "12", "inf", "1e300", "n/a", "", "0.50"),
    *(datetime.date(2021, 3, 5), datetime.datetime(2021, 3, 5, 7, tzinfo=datetime.UTC)),
    *(pd.Timestamp("2021-03-05 07:00"), pd.NaT, datetime.timedelta(hours=1), 3.0, 4, 2**60),
]


@pytest.mark.parametrize("name", WRITTEN)
def test_written_values_are_encoded_alike_or_refused_alike(name):
    kinds = {"date": "date", "size": "number", "dose": "category"}
    model = glance({name: WRITTEN[name] * 10}, {name: kinds[name]} if name in kinds else None)
    for value in WRITTEN[name] + OTHERS:
        try:
            expected = encode(model, {name: value})
        except ValueError:
            assert model._records.encode({name: value}) is None
        else:
            assert_array_equal(model._records.encode({name: value}), expected, repr(value))


@pytest.mark.parametrize("titles", [5, 40], ids=["one-hot", "embedded"])
def test_a_text_that_repeats_is_encoded_alike(titles):
    jobs = ["clerk", "clerk", "nurse", "chief nurse", "driver"]
    X = {"title": [f"{jobs[n % 5]} of grade {n % titles}" for n in range(400)]}
    model = glance(X, {"title": "text"})
    for title in ("clerk of grade 1", " CLERK of grade 1", "senior clerk", "zzz", "", None, 3):
        record = {"title": title}
        assert_allclose(model._records.encode(record), encode(model, record), 0, ROUNDING)


@pytest.mark.parametrize("classes", [1, 2, 3])
def test_a_record_gets_the_probabilities_of_its_row(classes):
    X, y = houses(200)
    model = TabularClassifier(**QUICK).fit(X, (y // 150).astype(int) % classes)
    records = X.to_dict("records")
    for count in (1, 5):
        found = model.predict_proba(records[:count])
        assert_allclose(found, model.predict_proba(X)[:count], rtol=1e-4)
        assert_allclose(found.sum(axis=1), 1, rtol=1e-12)
        assert_array_equal(model.predict(records[:count]), model.predict(X)[:count])


def test_a_record_that_lacks_a_column_is_refused(model):
    with pytest.raises(ValueError, match="lacks the columns 'area'"):
        model.predict({"roof": "flat"})


def run_exported(model, X, folder):
    model.export_onnx(folder / "model.onnx")
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, feed = onnxruntime.InferenceSession(folder / "model.onnx", options), {}
    for name in (port.name for port in session.get_inputs()):
        column, kind = X[name], model.column_kinds_[name]
        if kind == "date":
            column = pd.to_datetime(column) - pd.Timestamp(0)
        if kind == "category":
            feed[name] = np.array(["" if pd.isna(own) else str(own) for own in column], object)
        else:
            is_time = kind in ("date", "duration")
            feed[name] = (column.dt.total_seconds() if is_time else column).to_numpy(float)
    names = [port.name for port in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


@pytest.mark.parametrize(
    ("options", "target"),
    [
        ({}, lambda y: np.exp(y / 50)),
        ({"loss": "poisson", "precision": "float64"}, lambda y: np.column_stack([y, y**2])),
    ],
)
def test_an_exported_regressor_predicts_the_same(options, target, tmp_path):
    X, y = everything(600)
    model = TabularRegressor(column_kinds={"review": "ignore"}, **options, **QUICK)
    model.fit(X, target(y))
    X = everything(100, seed=1)[0]
    X.loc[:5, ["item", "shop", "roof"]] = ["new", "S3", None]
    X.loc[6:9, ["sold", "area"]] = [pd.NaT, 1e12]
    expected = model.predict(X)
    X.loc[99, "area"], expected[99] = np.inf, np.nan
    assert_allclose(run_exported(model, X, tmp_path)["prediction"], expected, rtol=1e-4)


def test_an_exported_classifier_predicts_the_same(tmp_path):
    X, y = houses(300)
    Y = pd.DataFrame({"size": np.where(y > 250, "large", "small"), "band": (y // 200).astype(int)})
    model = TabularClassifier(**QUICK).fit(X, Y)
    found = run_exported(model, X, tmp_path)
    for at, expected in enumerate(model.predict_proba(X)):
        assert_allclose(found[f"probabilities_{at}"], expected, atol=1e-5)
        assert_array_equal(found[f"label_{at}"], model.predict(X)[:, at])


@pytest.mark.parametrize("count", [3, 20], ids=["one-hot", "embedded"])
@pytest.mark.parametrize("form", [" kind {}", "kind {}  ", "kind\xa0{}", "ｋｉｎｄ{}", "k²{}"])  # noqa: RUF001
def test_an_exported_model_knows_levels_as_training_wrote_them(form, count, tmp_path):
    y = np.arange(200) % count
    X = pd.DataFrame({"it": list(map(form.format, y))})
    TabularRegressor(column_kinds={"it": "category"}, **QUICK).fit(X, y).save(tmp_path / "model")
    model = bk.load(tmp_path / "model")
    assert_allclose(run_exported(model, X, tmp_path)["prediction"], model.predict(X), atol=1e-4)


def test_a_level_of_float32_is_known_by_the_number_that_it_prints_as(tmp_path):
    X = pd.DataFrame({"dose": [0.1, 0.2, 0.7] * 30})
    model = TabularRegressor(column_kinds={"dose": "category"}, **QUICK)
    expected = model.fit(X.astype("float32"), np.arange(90) % 3).predict(X.astype("float32"))
    assert_array_equal(model.predict(X), expected)
    assert_allclose(run_exported(model, X, tmp_path)["prediction"], expected, atol=1e-4)


def test_a_column_without_a_name_is_not_exported(tmp_path):
    with pytest.raises(ValueError, match="a column has no name"):
        glance({"": np.arange(20) / 3}).export_onnx(tmp_path / "model.onnx")


def test_a_model_of_format_1_is_exported(tmp_path):
    folder = Path(__file__).parents[1] / "format_1"
    rows, model = pd.read_csv(folder / "houses.csv"), bk.load(folder / "house_sizes.safetensors")
    assert_allclose(run_exported(model, rows, tmp_path)["probabilities"][:, 0], rows.large, 1e-3)


def test_text_is_refused_by_name(model, tmp_path):
    with pytest.raises(ValueError, match="the kind 'text', which 'review' has"):
        model.export_onnx(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
