"""Numbers and dates that arrive as text, and the clock by which times are told."""

import ast
import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from brisknet.tabular import TabularRegressor, read_numbers
from tabular.support import QUICK, each_library, encode, glance, matrix

ROWS = 60
RNG = np.random.default_rng(0)
AMOUNTS = RNG.integers(400, 40_000, ROWS) / 4
DAYS = pd.to_datetime("2021-01-01") + pd.to_timedelta(RNG.integers(0, 900, ROWS), "D")
MONTHS = pd.date_range("1997-01-01", periods=ROWS, freq="MS")
MOMENTS = pd.date_range("2021-01-01", periods=ROWS, freq="101h")


def continental(text):
    return text.translate(str.maketrans(",.", ".,"))


WRITINGS = [
    "{}kg".format,
    "{} m²".format,
    "{} km/h".format,
    "{} l/100km".format,
    "{} °C".format,
    "{} sq. ft.".format,
    "{} m".format,
    "{} K".format,
    "{}%".format,
    "pH {}".format,
    "R {:,.2f}".format,
    "ca. {} m²".format,
    "CHF {:,.2f}".format,
    "Rs. {}".format,
    "Rs.{}".format,
    "R$ {:.2f}".format,
    "${:,.2f}".format,
    "£{:.2f} per day".format,
    "{:.6e} Pa".format,
    lambda x: f"{x / 1e3}k",
    lambda x: f"${x / 1e3}M"[:-1] + "K" if x > 2000 else f"${x}",
    lambda x: f"€{x / 1e6:.8f}m",
    lambda x: f"{x / 1e5:.7f} lakh",
    lambda x: continental(f"{x:,.2f}"),
    lambda x: continental(f"{x:,.2f} €"),
    lambda x: continental(f"{x:_.2f} zł").replace("_", "\N{NARROW NO-BREAK SPACE}"),
    lambda x: f"{x:_.2f}".replace("_", "'"),
]


@pytest.mark.parametrize("write", WRITINGS, ids=lambda write: write(1234.5))
def test_written_numbers_have_their_values(write):
    assert_allclose(read_numbers(list(map(write, AMOUNTS))), AMOUNTS)


@each_library
@pytest.mark.parametrize("write", WRITINGS[::4], ids=lambda write: write(1234.5))
def test_written_numbers_train_and_predict_as_plain_ones(frame, write):
    text, plain = frame({"it": list(map(write, AMOUNTS))}), frame({"it": AMOUNTS})
    model = glance(text)
    assert_allclose(encode(model, text), matrix(plain), atol=1e-5)
    assert_allclose(encode(model, plain), matrix(plain), atol=1e-5)


@pytest.mark.parametrize(
    ("words", "values"),
    [
        (["$1,200", "$45,000"], [1200, 45_000]),
        (["1.200 €", "45.000 €"], [1200, 45_000]),
        (["950 km", "1,200 km"], [950, 1200]),
        (["950", "1.200", "3.456"], [950, 1200, 3456]),
        (["950", "1.200", "0.456"], [950, 1.2, 0.456]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["₹12,34,567", "₹1,000"], [1_234_567, 1000]),
        (["-$5", "$-6", "($7.50)", "−$8", "$9-"], [-5, -6, -7.5, -8, -9]),
        (["45k", "1.2M", "800", "2bn"], [45e3, 1.2e6, 800, 2e9]),
        (["1 year", "2 Years", "10+ years"], [1, 2, 10]),
        (["1st", "2nd", "11th"], [1, 2, 11]),
        (["318-323", "300", "2 to 5", "900\N{EN DASH}1,200.5"], [320.5, 300, 3.5, 1050.25]),
        (["$40K-$60K", "$40 - 50K", "$70K"], [50e3, 45e3, 70e3]),
        (["[0-10)", "(10-20]"], [5, 15]),
        (["4.5/5", "3/5"], [4.5, 3]),
        (["5'11\"", "6' 0''", "5 ft 2 in"], [71, 72, 62]),
    ],
)
def test_custom_settles_a_notation(words, values):
    assert_allclose(read_numbers(words), values)


@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1),
    st.sampled_from(["{}", "{} kr", "€{}"]),
    st.booleans(),
)
def test_any_amount_of_money_is_read(cents, dress, has_comma):
    numerals = [f"{amount / 100:,.2f}" for amount in cents]
    words = [dress.format(continental(text) if has_comma else text) for text in numerals]
    assert_array_equal(read_numbers(words), np.array(cents) / 100)


@given(st.lists(st.text("0123456789 .,:/-+()$%ekMQT", max_size=11), min_size=1, max_size=12))
def test_any_text_is_read_or_named(words):
    X = {"it": words * 2, "x": range(2 * len(words))}
    try:
        outcome = np.isfinite(glance(X).predict(X)).all()
    except ValueError as error:
        outcome = str(error).startswith("Column 'it'")
    assert outcome


DOUBTFUL = {
    "comma": [f"{row % 9 + 1},{row + 101}" for row in range(ROWS)],
    "point": [f"{row % 9 + 1}.{row + 101} kg" for row in range(ROWS)],
    "bare": ["950", *(f"{row % 9 + 1}.{row + 11}1" for row in range(1, ROWS))],
    "units": [f"{amount} {('kg', 'lb')[row % 2]}" for row, amount in enumerate(AMOUNTS)],
    "money": [f"{'$€'[row % 2]}{amount}" for row, amount in enumerate(AMOUNTS)],
    "share": [f"{amount}{'%' * (row % 2)}" for row, amount in enumerate(AMOUNTS)],
    "typo": ["12O.5", *map(str, AMOUNTS[1:])],
    "day": [f"{row % 12 + 1}/{row % 5 + 1}/2024" for row in range(ROWS)],
    "lap": ["1:7O", *(f"{row // 2}:{row:02}" for row in range(1, ROWS))],
}


@each_library
def test_one_error_names_every_doubtful_column_and_a_remedy_that_works(frame):
    X = frame(DOUBTFUL | {"clear": AMOUNTS})
    with pytest.raises(ValueError, match="column_kinds=") as refusal:
        TabularRegressor().fit(X, DOUBTFUL["units"])
    target, *lines, remedy = str(refusal.value).splitlines()
    assert target.startswith("y holds text such as")
    for line, (name, words) in zip(lines, DOUBTFUL.items(), strict=True):
        assert line.startswith(f"Column {name!r}")
        assert any(repr(word) in line for word in words)
    model = glance(X, ast.literal_eval(remedy.partition("column_kinds=")[2]))
    assert np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize(
    ("name", "pattern", "word", "value"),
    [
        ("comma", "1,234.5", "2,150", 2150),
        ("comma", "1.234,5", "2,150", 2.15),
        ("day", "day/month/year", "3/4/2024", datetime.date(2024, 4, 3)),
        ("day", "month/day/year", "3/4/2024", datetime.date(2024, 3, 4)),
    ],
)
def test_a_pattern_settles_the_notation(name, pattern, word, value):
    model = glance({"it": DOUBTFUL[name]}, {"it": pattern})
    assert_array_equal(encode(model, {"it": word}), encode(model, {"it": value}))


def test_the_notation_of_training_holds_at_prediction():
    model = glance({"it": [continental(f"{amount:,.2f} kg") for amount in AMOUNTS]})
    assert_array_equal(encode(model, {"it": "1.234 KG"}), encode(model, {"it": 1234}))
    for word in ("12 lb", "1,234.50 kg"):
        with pytest.raises(ValueError, match=f"'it' .* in kg; decimal comma.*{word}"):
            model.predict({"it": word})
    with pytest.raises(ValueError, match="'1,234'"):  # training gave no hint of what this means
        glance({"it": AMOUNTS}).predict({"it": "1,234"})


@each_library
def test_words_and_limits_among_numbers_keep_their_meaning(frame):
    worth = {str(floor): floor for floor in range(1, 31)}
    worth |= {"Ground": 0, "Basement": -20, "Penthouse": 60, "<0.5": 0.25, ">30": 45}
    floors = list(worth) * 12
    model = TabularRegressor(**QUICK).fit(frame({"floor": floors}), [worth[f] for f in floors])
    assert model.column_kinds_ == {"floor": "number"}
    assert_allclose(model.predict(frame({"floor": list(worth)})), list(worth.values()), atol=3)


@pytest.mark.parametrize(
    "words",
    [
        ["V57", "E888", *(f"{400 + row}" for row in range(57)), "250.01"],
        [f"{row}{'ACF'[row % 3]}" for row in range(ROWS)],
        [f"{'EI'[row % 2]}{row}.9" for row in range(ROWS)],
        [f"{200 + row}-{1000 + 97 * row}" for row in range(ROWS)],
        [f"{row % 7}-{row % 6}" for row in range(ROWS)],
        [f"ward {row}" for row in range(ROWS)],
        [f"{row % 3}.{row % 11}.{row}" for row in range(ROWS)],
    ],
    ids=lambda words: words[1],
)
def test_codes_are_categories(words):
    assert glance({"it": words * 3}).column_kinds_ == {"it": "category"}


def test_addresses_are_text():
    words = [f"{row} {'ABCDEFG'[row % 7]}ton Road" for row in range(ROWS)]
    assert glance({"it": words * 3}).column_kinds_ == {"it": "text"}


@each_library
@pytest.mark.parametrize(
    ("dates", "form"),
    [
        *((DAYS, form) for form in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%Y/%m/%d")),
        *((DAYS, form) for form in ("%d-%b-%y", "%B %d, %Y", "%d%b%Y", "%Y年%m月%d日")),
        *((MONTHS, form) for form in ("%Y-%m", "%b %Y", "%m/%Y", "%b-%y", "%B %Y", "%YM%m")),
        *((MONTHS, form) for form in ("%y-%b", "%m/%y")),
        (MOMENTS, "%d/%b/%Y:%H:%M:%S +0000"),
        (MOMENTS, "%a %b %d %Y %H:%M:%S GMT+0000 (Coordinated Universal Time)"),
        (MOMENTS, "%m/%d/%Y %H:%M"),
        (MOMENTS, "%Y-%m-%dT%H:%M:%SZ"),
        (MOMENTS, "%Y%m%dT%H%M%S"),
        (MOMENTS, "%d.%m.%Y %H:%M:%S.000000000+01"),
        (MOMENTS, "%a %b %d %H:%M:%S %Y"),
        (MOMENTS, "%d %m %Y, %I:%M %p EST"),
        (MOMENTS, "%m/%d/%y %I:%M %p"),
        (MOMENTS, "%a, %d %b %Y %H:%M:%S GMT"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_text_dates_are_dates(frame, dates, form):
    text, typed = frame({"it": list(dates.strftime(form))}), {"it": dates.to_numpy()}
    model = glance(text)
    for X in (text, typed, {"it": list(map(str, dates))}):
        assert_array_equal(encode(model, X), matrix(typed))


@pytest.mark.parametrize(
    ("word", "day"),
    [
        ("3rd March 2021", "2021-03-03"),
        ("14. März 2021", "2021-03-14"),
        ("1 févr. 2022", "2022-02-01"),
        ("2021-Q3", "2021-07-01"),
        ("Q4 2021", "2021-10-01"),
    ],
)
def test_dates_that_need_no_order_are_read_after_any_training(word, day):
    model = glance({"it": list(DAYS.strftime("%m/%d/%Y"))})
    assert_array_equal(*encode(model, {"it": [word, day]}))


def test_an_order_that_training_never_showed_is_not_guessed():
    with pytest.raises(ValueError, match=r"Column 'it'.*'03/04/2021'"):
        glance({"it": list(map(str, DAYS))}).predict({"it": "03/04/2021"})


@pytest.mark.parametrize(
    "write", ["{}h {}m".format, "{} hours, {} min".format, "{}:{:02}:00".format, "PT{}H{}M".format]
)
def test_text_durations_are_durations(write):
    minutes = np.arange(ROWS) * 47
    text = [write(*divmod(length, 60)) for length in minutes]
    assert_array_equal(matrix({"it": text}), matrix({"it": minutes.astype("m8[m]")}))


def test_years_of_two_digits_stay_together():
    births = pd.date_range("1938-01-20", "2004-01-01", periods=ROWS).normalize()
    assert_array_equal(
        matrix({"it": list(births.strftime("%d/%m/%y"))}), matrix({"it": births.to_numpy()})
    )


@each_library
def test_clock_time_means_the_same_with_and_without_a_zone(frame):
    def table(moments):
        return frame({"it": pd.Series(moments)})

    zoned, clocks = MOMENTS.tz_localize("America/New_York"), matrix(table(MOMENTS))
    assert_array_equal(encode(glance(table(MOMENTS)), table(zoned)), clocks)
    model = glance(table(zoned))
    for moments in (
        zoned,
        MOMENTS,
        zoned.tz_convert("Asia/Kolkata"),
        zoned.tz_convert("UTC").astype(str),
    ):
        assert_array_equal(encode(model, table(moments)), clocks)


def test_offsets_in_text_are_a_zone_too():
    fixed, seasonal = MOMENTS.tz_localize("Asia/Kolkata"), MOMENTS.tz_localize("Europe/Berlin")
    clocks, model = matrix({"it": list(MOMENTS)}), glance({"it": list(map(str, fixed))})
    assert "in UTC+05:30" in model.report()
    assert_array_equal(encode(model, {"it": list(fixed.tz_convert("UTC"))}), clocks)
    assert_array_equal(matrix({"it": list(map(str, seasonal))}), clocks)


def test_a_column_of_ranges_is_numbers():
    model = glance({"it": [f"{amount}-{amount + 5} km" for amount in AMOUNTS]})
    assert model.column_kinds_ == {"it": "number"}
    assert_array_equal(*encode(model, {"it": ["900-1100 km", "990 to 1010"]}))


@pytest.mark.parametrize("form", ["%d-%b", "%b %d", "%d %B"])
def test_days_without_a_year_keep_their_order(form):
    days = pd.date_range("2000-01-01", periods=ROWS, freq="5D")
    text = {"it": list(days.strftime(form))}
    for X in (text, {"it": list(days.strftime("%d %b 2023"))}):
        assert_array_equal(encode(glance(text), X), matrix({"it": days.to_numpy()}))


def test_a_stopwatch_shows_minutes_until_the_hour_is_full():
    seconds = 600 + np.arange(ROWS) * 71
    text = [str(datetime.timedelta(seconds=int(s))).removeprefix("0:") for s in seconds]
    assert_array_equal(matrix({"it": text}), matrix({"it": seconds.astype("m8[s]")}))


@pytest.mark.parametrize("unit", [" m²", "m²", " m2", " M2", " m³"])
@pytest.mark.parametrize("sizes", [range(1, 29), range(20, 130), range(1850, 2100)])
def test_areas_and_volumes_are_no_months(sizes, unit):
    assert_array_equal(matrix({"it": [f"{n}{unit}" for n in sizes]}), matrix({"it": list(sizes)}))


@pytest.mark.parametrize(
    ("form", "kind"), [("20{1}m{0}", "date"), ("20{1} M{0:02}", "date"), ("M{}-{}", "category")]
)
def test_the_letter_m_marks_a_month_only_beside_a_full_year(form, kind):
    words = [form.format(month, year) for month in range(1, 13) for year in (16, 20, 25)]
    assert glance({"it": words * 2}).column_kinds_ == {"it": kind}
