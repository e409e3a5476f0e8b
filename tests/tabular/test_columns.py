"""How tables are read."""

import datetime
import decimal
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import brisknet as bk
from brisknet.tabular import TabularRegressor
from brisknet.tabular._encoding.category import MOST_LEVELS
from tabular.support import each_library, encode, glance, matrix

ROWS = 60
RNG = np.random.default_rng(0)
AREAS = RNG.integers(400, 4000, ROWS) / 4
DAYS = pd.to_datetime("2021-01-01") + pd.to_timedelta(RNG.integers(0, 900, ROWS), "D")


def one(values):
    return pd.DataFrame({"it": values})


def mixed():
    """Every kind of column, each with gaps."""
    gaps = np.arange(ROWS) % 7 == 3
    columns = {
        "area": AREAS.tolist(),
        "rooms": [row % 5 for row in range(ROWS)],
        "garden": [row % 3 == 0 for row in range(ROWS)],
        "roof": [("flat", "tiled", "thatched")[row % 3] for row in range(ROWS)],
        "street": [f"street {row % 19}" for row in range(ROWS)],
        "sold": [day.to_pydatetime() for day in DAYS],
        "wait": [datetime.timedelta(hours=row % 11) for row in range(ROWS)],
    }
    return {name: np.where(gaps, None, values).tolist() for name, values in columns.items()}


@pytest.mark.parametrize(
    "hold",
    [
        pl.DataFrame,
        pa.table,
        lambda c: pd.DataFrame(c, dtype=object),
        lambda c: pd.DataFrame(c).convert_dtypes(),
        lambda c: pd.DataFrame(c).convert_dtypes(dtype_backend="pyarrow"),
        lambda c: pd.DataFrame(c).astype({"roof": "category", "area": "float32"}),
        lambda c: pd.DataFrame(c).astype({"area": pd.SparseDtype(float)}),
        lambda c: pd.DataFrame(c, index=[7] * ROWS).iloc[:, ::-1],
        lambda c: pl.DataFrame(c).cast(
            {"roof": pl.Categorical, "sold": pl.Date, "rooms": pl.UInt8}
        ),
        lambda c: pl.DataFrame(c).cast({"area": pl.Decimal(9, 2), "rooms": pl.Int128}),
        lambda c: pd.DataFrame(c).assign(sold=lambda f: f.sold.dt.to_period("D")),
        lambda c: pa.table(c | {"street": pa.array(c["street"]).dictionary_encode()}),
        lambda c: pd.DataFrame(c).assign(sold=lambda f: f.sold.dt.tz_localize("Asia/Tokyo")),
        lambda c: pa.RecordBatch.from_pydict(dict(reversed(c.items()))),
        lambda c: pa.table(c | {"roof": pa.array(c["roof"]).dictionary_encode("encode")}),
        lambda c: dict(reversed(c.items())),
        lambda c: {name: pl.Series(values) for name, values in c.items()},
        lambda c: pa.table(c).to_pylist(),
        lambda c: pd.DataFrame(c).to_records(index=False),
        lambda c: pd.DataFrame(
            c | {"wait": list(pd.Series(c["wait"], dtype="m8[s]"))}, dtype=object
        ),
        lambda c: pd.DataFrame(c | {"area": [a and decimal.Decimal(a) for a in c["area"]]}),
        lambda c: pd.DataFrame(
            c | {"sold": [s and np.datetime64(s) for s in c["sold"]]}, dtype=object
        ),
        lambda c: pd.read_csv(io.StringIO(pd.DataFrame(c).to_csv(index=False))),
        lambda c: pd.read_csv(io.StringIO(pd.DataFrame(c).to_csv(index=False)), dtype=str),
        lambda c: pd.DataFrame(c).assign(roof=lambda f: f.roof.fillna("") + " "),
    ],
)
def test_a_table_reads_the_same_however_it_is_held(hold):
    clean, held = pd.DataFrame(mixed()), hold(mixed())
    assert_array_equal(matrix(held), matrix(clean))
    assert_array_equal(encode(glance(clean), held), matrix(clean))


def test_arrays_and_lists_are_matched_by_position():
    frame = pd.DataFrame(mixed())
    model, rows = glance(frame), list(zip(*mixed().values(), strict=True))
    assert_array_equal(encode(model, rows), matrix(frame))
    assert_array_equal(encode(model, frame.to_numpy()), matrix(frame))
    with pytest.raises(ValueError, match=r"has 6 features.*expecting 7"):
        encode(model, frame.to_numpy()[:, 1:])


def test_a_row_reads_the_same_alone():
    frame = pd.DataFrame(mixed())
    model = glance(frame)
    for row in (0, 3):  # the second is all gaps, so its columns have no type
        alone = pd.DataFrame({name: [values[row]] for name, values in mixed().items()})
        assert_array_equal(encode(model, alone)[0], matrix(frame)[row])


def test_one_record_is_a_row_and_an_absent_key_is_a_gap():
    model, records = glance(pd.DataFrame(mixed())), pa.table(mixed()).to_pylist()
    assert_array_equal(encode(model, records[0]), encode(model, records)[:1])
    assert_array_equal(encode(model, [records[0], {}]), encode(model, records)[[0, 3]])
    with pytest.raises(ValueError, match="lacks the columns 'garden'"):
        model.predict({"area": 80})


def test_a_saved_model_reads_as_before(tmp_path):
    frame = pd.DataFrame(mixed())
    glance(frame).save(tmp_path / "model")
    assert_array_equal(encode(bk.load(tmp_path / "model"), frame), matrix(frame))


@given(st.floats(1e-100, 1e100), st.floats(-1000, 1000))
def test_units_change_nothing(factor, offset):
    values = np.append(np.random.default_rng(1).lognormal(size=300), np.nan)
    assert_array_equal(matrix(one((values + offset) * factor)), matrix(one(values)))


@given(st.lists(st.floats(allow_infinity=False), min_size=2, max_size=30), st.floats(-1e308, 1e308))
def test_any_numbers_are_encoded_within_bounds(values, new):
    model = glance(one([*values, 0, 1]))
    assert (np.abs(encode(model, one([*values, new]))) <= 3).all()
    assert np.isfinite(model.predict_interval(one([new]))).all()


def with_first(values, *first):
    return [*first, *map(str, values[len(first) :])]


@pytest.mark.parametrize("gap", [" ", "", "?", "N/A", "#DIV/0!", "unknown"])
def test_a_few_words_leave_a_column_numbers(gap):
    text = one(with_first(AREAS, gap, gap))
    assert_array_equal(matrix(text), matrix(one([np.nan, np.nan, *AREAS[2:]])))


@pytest.mark.parametrize(
    ("values", "row"), [([np.inf, *AREAS], 0), (with_first(AREAS, "1", "-inf"), 1)]
)
def test_an_infinite_number_is_named(values, row):
    with pytest.raises(ValueError, match=f"Column 'it' holds an infinite number in row {row}"):
        glance(one(values))


@pytest.mark.parametrize(
    ("name", "values", "kind", "note"),
    [
        ("x", [1.5] * ROWS, "ignore", "constant"),
        ("x", ["a"] * ROWS, "ignore", "constant"),
        ("x", [None] * ROWS, "ignore", "empty"),
        ("x", [1.5, None] * 30, "number", ""),
        ("x", [f"name {row}" for row in range(ROWS)], "ignore", "identifier"),
        ("Unnamed: 0", range(ROWS), "ignore", "identifier"),
        ("Row No.", RNG.permutation(ROWS) + 1, "ignore", "identifier"),
        ("temperature", range(20, 20 + ROWS), "number", ""),
        ("age", range(1, 1 + ROWS), "number", ""),
        ("price_index", RNG.permutation(ROWS) * 7 + 95, "number", ""),
        ("price_index", range(20, 20 + ROWS), "number", ""),
        ("atomic number", range(1, 1 + ROWS), "number", ""),
        ("lines_of_code", [70, 30, 120] * 20, "number", ""),
        ("storeID", [7, 3, 12] * 20, "category", "3 levels"),
        ("customerId", RNG.permutation(ROWS) * 977 + 10**6, "ignore", "identifier"),
        ("paid", RNG.permutation(ROWS) * 977 + 10**6, "number", ""),
        ("day", range(ROWS), "number", ""),
        ("x", range(1950, 1950 + ROWS), "number", ""),
        ("x", ["01234", "20500"] * 30, "category", "2 levels"),
        ("x", ["2", "4", "more"] * 20, "category", "3 levels"),
        ("x", pd.Categorical([3, 1, 2] * 20, [9, 3, 2, 1]), "category", "3 levels"),
        ("x", [f"1.{row % 15}.2" for row in range(ROWS)], "category", "15 levels"),
        ("x", pd.Categorical(with_first(AREAS, " ")), "number", "from text"),
        ("x", ["Zürich", "Zu\u0308rich", "Aa", "AA"] * 15, "category", "3 levels"),
        ("x", ["TRUE", "false", ""] * 20, "boolean", "from text"),
    ],
)
def test_what_a_column_is_taken_for(name, values, kind, note):
    model = glance(pd.DataFrame({name: values, "area": AREAS}))
    assert model.column_kinds_[name] == kind
    assert note in model.report().splitlines()[1]


def test_the_user_has_the_last_word():
    frame = pd.DataFrame({"id": range(ROWS), "zip": [10, 20, 30] * 20, "notes": [{}] * ROWS})
    model = glance(frame, {"id": "number", "zip": "category", "notes": "ignore"})
    assert list(model.column_kinds_.values()) == ["number", "category", "ignore"]
    as_floats = frame.drop(columns="notes").astype(float)
    assert_array_equal(encode(model, as_floats), encode(model, frame))
    with pytest.raises(TypeError, match="'notes' holds a dict"):
        glance(frame)
    with pytest.raises(ValueError, match=r"'zap'.*no such column"):
        glance(frame, {"zap": "category"})
    with pytest.raises(ValueError, match="must be one of 'number'"):
        glance(frame, {"zip": "prose"})


def test_many_levels_take_bounded_memory():
    model = glance(one([f"level {row // 10}" for row in range(11 * MOST_LEVELS)]))
    assert model._encoder.layout == (3, 0, (MOST_LEVELS,))  # a code, its mean target and its count


@pytest.mark.parametrize("levels", ["aab", "aaabbc"])
def test_an_unseen_level_is_the_average_one(levels):
    frame = one(list(levels) * 10)
    unseen = encode(glance(frame), one(["z", None]))
    assert_allclose(unseen, [matrix(frame).mean(axis=0)] * 2, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("area", "large"),
        ("area", DAYS[0]),
        ("area", np.inf),
        ("garden", "maybe"),
        ("garden", 7),
        ("roof", 2.5),
        ("sold", 20210101),
        ("sold", "yesterday"),
        ("wait", 3),
        ("rooms", datetime.timedelta(3)),
    ],
)
def test_a_column_that_has_changed_kind_is_named(name, value):
    frame = pd.DataFrame(mixed())
    with pytest.raises(ValueError, match=f"Column '{name}'"):
        encode(glance(frame), frame.assign(**{name: value}))


def test_a_table_with_nothing_to_learn_from_is_refused():
    with pytest.raises(ValueError, match=r"ignored: 'id' \(row identifier\), 'x' \(constant\)"):
        glance({"id": range(ROWS), "x": ["a"] * ROWS})


@each_library
@pytest.mark.parametrize(
    ("trained", "asked"),
    [
        (["3", "4", "many"], ["3.0", "4.0", "MANY"]),
        (["Yes", "No", "Maybe"], ["TRUE", "false", "maybe"]),
        (["Yes", "No"], ["y", "N"]),
        (["Yes", "No"], [1, 0]),
        (["Y", "N"], [True, False]),
        ([True, False], ["yes", "0"]),
        ([1, 0], ["Yes", "No"]),
        (["brick", "wood", None], ["brick", "wood", "None"]),
        (["brick", "wood", "NA"], ["brick", "wood", None]),
    ],
)
def test_a_level_is_known_in_another_spelling(frame, trained, asked):
    model = glance(frame({"it": trained * 20}))
    assert_array_equal(encode(model, frame({"it": asked})), encode(model, frame({"it": trained})))


def test_a_letter_is_no_truth_value_among_other_letters():
    model = glance(one(["F", "M", "X"] * 20))
    assert_array_equal(*encode(model, one(["false", "other"])))


def test_a_large_batch_of_unknown_levels_warns(recwarn):
    model = glance(one(["flat", "tiled"] * 30))
    model.predict(one(["plat"] * 3)), model.predict(one(["flat", *["plat"] * 99]))
    assert not recwarn
    with pytest.warns(UserWarning, match="Column 'it' holds none of the levels"):
        model.predict(one(["plat", "tuiles"] * 50))


@pytest.mark.parametrize("values", [[1.5, 2.5, 4], ["a", "b", "c"], [True]])
def test_a_category_of_gaps_and_single_values_takes_its_training_rows(values):
    frame = one(values + [None] * ROWS)
    assert np.isfinite(glance(frame, {"it": "category"}).predict(frame)).all()


def test_a_level_in_another_case_is_known():
    frame = pd.DataFrame(mixed())
    assert_array_equal(
        encode(glance(frame), frame.assign(roof=frame.roof.str.upper())), matrix(frame)
    )


@pytest.mark.parametrize(
    "hold",
    [
        lambda c: pd.DataFrame(c, dtype="Int64"),
        lambda c: pd.DataFrame(c, dtype=object),
        pl.DataFrame,
        pa.table,
    ],
)
@pytest.mark.parametrize("gap", [[], [None]])
def test_long_integer_codes_stay_apart(hold, gap):
    def read(first):
        held = hold({"it": [first + row % 5 for row in range(ROWS)] + gap})
        return matrix(held, {"it": "category"})

    assert_array_equal(read(2**60), read(0))


def test_codes_are_known_whether_read_as_text_or_as_numbers():
    text = one(["01234", "02134", "20500"] * 20)
    numbers = text.astype(int)
    assert_array_equal(encode(glance(text), numbers), matrix(text))
    model = glance(numbers, {"it": "category"})
    assert_array_equal(encode(model, text), encode(model, numbers))
    with pytest.raises(ValueError, match=r"Column 'it'.*dates in place of numbers"):
        encode(model, one(DAYS))


@pytest.mark.parametrize("kind", ["number", "boolean", "date"])
def test_a_kind_that_would_empty_a_column_is_refused(kind):
    with pytest.raises(ValueError, match=f"column 'it' a {kind}.*'flat'"):
        glance(one(["flat", "tiled"] * 30), {"it": kind})


@pytest.mark.parametrize("form", ["%H:%M", "%H:%M:%S", "%I:%M %p"])
def test_text_times_are_times(form):
    moments = pd.date_range("2024-01-01", periods=ROWS, freq="23min")
    assert_array_equal(
        encode(glance(one(moments.strftime(form))), one(moments.time)), matrix(one(moments.time))
    )


def test_an_absent_column_is_named_and_a_further_one_is_passed_over():
    frame = pd.DataFrame(mixed())
    assert_array_equal(encode(glance(frame), frame.assign(more=1j)), matrix(frame))
    with pytest.raises(ValueError, match="lacks the columns 'area', 'roof'"):
        encode(glance(frame), frame.drop(columns=["roof", "area"]))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "'a'"),
        (pd.DataFrame({"a": []}), "needs rows"),
        (pl.LazyFrame({"a": [1]}), "collect"),
        (np.ones(4), "2D array"),
        ({"a": [1, 2], "b": [1]}, "differ in length"),
        ({"a": [1, 2], "b": 1}, "'b' is no list"),
    ],
)
def test_what_is_no_table_is_refused(X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        TabularRegressor().fit(X, [1, 2])


def test_long_numbers_in_blocks_are_codes_but_quantities_are_not():
    rng = np.random.default_rng(0)
    levels = {
        "role": rng.choice([19_000, 117_000, 290_000], 90) + rng.integers(900, size=90),
        "population": rng.lognormal(11, 1.5, 90).round(),
        "price": rng.choice([20_000, 30_000, 90_000], 90) - 5 * rng.integers(99, size=90),
        "month": 201_001 + np.arange(90) // 12 * 100 + np.arange(90) % 12,
    }
    kinds = glance({name: np.tile(values, 3) for name, values in levels.items()}).column_kinds_
    assert kinds == dict.fromkeys(levels, "number") | {"role": "category"}
