"""Categories of many levels, integer codes and text."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import roc_auc_score

import brisknet as bk
from brisknet._io._files import container
from brisknet.tabular import TabularClassifier, TabularRegressor
from brisknet.tabular._cross_fitting import CrossFitter
from brisknet.tabular._encoding.encoder import Encoder
from brisknet.tabular._reading.table import Table
from tabular.support import QUICK, SMALL, encode, glance, shops

GENRES = ["Action", "Comedy", "Crime", "Drama", "Horror", "Music", "War", "Western"]


@pytest.fixture(scope="module")
def model():
    return TabularRegressor(**QUICK).fit(*shops(2000))


def test_rare_levels_pairs_and_words_are_learned(model):
    assert list(model.column_kinds_.values()) == ["category"] * 3 + ["text"]
    score = model.score(*shops(1000, seed=1))
    assert score > 0.8  # each of the three effects is a third of the variance
    assert score - 0.15 < model.oof_score_ < score


def test_no_row_sees_its_own_target_nor_a_held_out_one(model):
    X, y = shops(2000)
    columns, train = model._encoder.used, np.arange(1500)
    read = [block.read for block in Encoder(columns, True).blocks(Table(X), "fit")]

    def features(y):
        fitter = CrossFitter(columns, read, y[:, None], np.ones(2000), np.arange(2000), 2000)
        return fitter.features(train, np.random.RandomState(0))

    plain, one_changed = features(y), features(y + 50 * (np.arange(2000) == 7))
    assert_array_equal(one_changed[7], plain[7])
    assert (one_changed != plain).any(axis=1).mean() > 0.8
    assert_array_equal(features(y + 50 * (np.arange(2000) >= 1500)), plain)


def test_a_table_read_in_blocks_gets_the_same_statistics(model, monkeypatch):
    monkeypatch.setattr("brisknet.tabular._encoding.encoder.BLOCK_VALUES", 20_000)
    pieced = TabularRegressor(**QUICK | {"effort": 1e-4}).fit(*shops(2000))
    X = shops(50, seed=1)[0]
    np.testing.assert_allclose(encode(pieced, X), encode(model, X), atol=0.01)


def test_levels_and_words_find_nothing_in_noise():
    X, y = shops(1500)[0], np.random.default_rng(5).integers(2, size=1500)
    model = TabularClassifier(**QUICK).fit(X, y)
    assert model.oof_auc_ == pytest.approx(0.5, abs=0.05)
    assert model.predict_proba(shops(500, seed=1)[0]).std() < 0.1


def test_a_group_does_not_see_its_own_targets():
    who = np.repeat(np.arange(100), 6)
    y = np.random.default_rng(0).normal(size=100)[who]
    X = {"who": [f"p{n}" for n in who]}
    assert TabularRegressor(**QUICK).fit(X, y, groups=who).oof_score_ < 0.05


def test_a_file_keeps_the_statistics_and_the_text(model, tmp_path):
    X = shops(50, seed=1)[0]
    model.save(tmp_path / "model")
    loaded = bk.load(tmp_path / "model")
    assert_array_equal(loaded.predict_quantiles(X), model.predict_quantiles(X))
    assert loaded.report() == model.report()


def test_malformed_statistics_and_texts_are_refused(model, tmp_path):
    model.save(tmp_path / "model")
    record, arrays = container.read(tmp_path / "model")
    names = [name for name in arrays if name.startswith("arrays/encoder/")]
    assert len(names) > 8
    for name in names:
        for spoiled in (arrays[name][1:], arrays[name] * np.nan):
            packed = container.pack(record, arrays | {name: spoiled})
            (tmp_path / "altered").write_bytes(b"".join(packed))
            with pytest.raises(ValueError, match="describes no valid model"):
                bk.load(tmp_path / "altered")


@pytest.mark.parametrize(
    ("effect", "kind"),
    [
        (lambda n: np.random.default_rng(1).normal(size=60)[n], "category"),
        (lambda n: n / 20, "number"),
        (lambda n: np.sin(n / 3), "number"),
        (lambda n: 2.0 * (n > 30), "number"),
        (lambda n: 0 * n, "number"),
    ],
    ids=["codes", "line", "wave", "step", "nothing"],
)
def test_whole_numbers_are_codes_if_their_order_tells_nothing(effect, kind):
    rng = np.random.default_rng(0)
    numbers = rng.integers(60, size=900)
    model = TabularRegressor(effort=1e-4, n_members=2, n_jobs=1)
    model.fit({"it": numbers}, effect(numbers) + rng.normal(size=900))
    assert model.column_kinds_ == {"it": kind}


def titles(rows, seed, typos=False):
    rng = np.random.default_rng(seed)
    ranks = {"Junior": 0, "Assistant": 1, "Senior": 3, "Principal": 6}
    trades = ["Nurse", "Clerk", "Driver", "Analyst", "Planner", "Welder", "Chemist", "Ranger"]
    rank, trade = rng.choice(list(ranks), rows), rng.choice(trades, rows)
    spelled = [word.upper()[:-1] for word in rank] if typos else rank
    text = list(map("{} {} {}".format, spelled, trade, rng.choice(["I", "II"], rows)))
    return {"title": text}, np.array([ranks[word] for word in rank])


def test_a_title_is_known_by_its_spelling():
    model = TabularRegressor(**SMALL).fit(*titles(500, 0))
    assert model.column_kinds_ == {"title": "text"}
    assert model.score(*titles(200, 1, typos=True)) > 0.7


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        ([f"{'好坏'[n % 2]}{chr(0x4E00 + n)}{chr(0x5E00 + n % 9)}" for n in range(60)], "text"),
        ([f"{n * 2654435761 % 2**32:08x}-ab" for n in range(60)], "ignore"),
        *(
            ([mark.join(tags) for tags in itertools.combinations(GENRES, 3)], "text")
            for mark in ",;|"
        ),
        (["very good", "very bad", "not good"] * 20, "category"),
    ],
)
def test_only_many_phrases_are_text(words, kind):
    assert glance({"it": words, "x": np.arange(len(words)) / 7}).column_kinds_["it"] == kind


def test_any_column_can_be_text_and_a_gap_is_an_empty_one():
    model = glance({"it": [f"AB-{n}" for n in range(40)] + [None]}, {"it": "text"})
    assert model.column_kinds_ == {"it": "text"}
    gap, empty, unknown, known = encode(model, {"it": [None, " ", "zzz", "AB-3"]})
    assert_array_equal([gap, gap], [empty, unknown])
    assert (known != gap).any()


@pytest.mark.parametrize("share", [0.2, 0.5, 0.8])
def test_a_text_that_says_nothing_gets_the_classes_shares(share):
    X = shops(400)[0][["review"]]
    y = np.arange(400) < 400 * share
    X["review"] = np.where(y, "loved it: ", "sent back: ") + X.review.str.partition(" ")[2]
    model = TabularClassifier(n_members=3, n_jobs=1).fit(X, y)
    silent = model.predict_proba({"review": ["", None, "ξψζ"]})[:, 1]
    np.testing.assert_allclose(silent, share, atol=0.1)
    assert model.oof_auc_ == 1


def test_spam_is_recognised(data_dir):
    X = pd.read_csv(data_dir / "more_tables/sms_spam.csv.gz")
    y = X.pop("type")
    model = TabularClassifier(**QUICK).fit(X[:2000], y[:2000])
    assert roc_auc_score(y[2000:], model.predict_proba(X[2000:])[:, 1]) > 0.98
