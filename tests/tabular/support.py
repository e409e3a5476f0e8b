"""Tables and shortcuts that the tabular tests share."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from brisknet.tabular import TabularRegressor

QUICK = {"effort": 0.05, "n_members": 2, "n_jobs": 1}
SMALL = {"effort": 0.1, "n_members": 5, "n_jobs": 1}

# Each makes a table of a dict of lists.
each_library = pytest.mark.parametrize(
    "frame", [pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "polars", "arrow"]
)


def houses(rows, seed=0):
    """Return a table, and prices whose noise is five times larger under a flat roof."""
    rng = np.random.default_rng(seed)
    street = rng.integers(20, size=rows)
    X = pd.DataFrame(
        {
            "id": np.arange(rows),
            "area": rng.uniform(40, 200, rows),
            "roof": rng.choice(["flat", "tiled"], rows),
            "street": [f"street {number}" for number in street],
            "sold": pd.to_datetime("2020-01-01")
            + pd.to_timedelta(rng.integers(999, size=rows), "D"),
        }
    )
    noise = rng.normal(size=rows) * np.where(X.roof == "flat", 25, 5)
    return X, (2 * X.area + 60 * (street % 2) + noise).rename("price")


def shops(rows, seed=0):
    """Return a table with many levels, a pair of columns that matters together, and text."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(99).normal(size=(300, 20))
    item, shop, day = (rng.integers(count, size=rows) for count in (300, 15, 14))
    moods, things = rng.choice(["superb", "awful"], rows), rng.choice(["tea", "soap", "ink"], rows)
    X = pd.DataFrame(
        {
            "item": [f"i{n}" for n in item],
            "shop": [f"s{n}" for n in shop],
            "day": [f"d{n}" for n in day],
            "review": list(map("{} {}, order {}".format, moods, things, rng.permutation(rows))),
        }
    )
    return X, effects[item, 19] + effects[shop, day] + 2 * (moods == "superb")


def noisy(rows, seed=0):
    """Return six features, and a target of which they explain half."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 6))
    return X, X[:, 0] + rng.normal(size=rows)


def coverage(model, X, y):
    low, high = model.predict_interval(X, 0.9)
    return np.mean((low <= y) & (y <= high))


def glance(X, kinds=None):
    """Return a model that has read X, and has trained for about a step."""
    rows = len(next(iter(X.values()))) if isinstance(X, dict) else len(X)
    model = TabularRegressor(effort=1e-5, n_members=2, n_jobs=1, column_kinds=kinds)
    return model.fit(X, np.arange(rows) % 7)


def encode(model, X):
    """Return what the model's networks see of X."""
    return np.concatenate([block.X for block in model._blocks(X)])


def matrix(X, kinds=None):
    return encode(glance(X, kinds), X)
