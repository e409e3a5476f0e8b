"""Predict house prices from a CSV file, with their error and an interval for each.

    python examples/house_prices.py houses.csv SalePrice [--plot prices.png]

The file is used as it is: text, units, dates, gaps and row numbers may all stay in. Its first line
names the columns. A quarter of the houses are kept back to measure the error. Needs pandas, and
matplotlib for --plot.
"""

import argparse
import csv
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from brisknet.tabular import TabularRegressor, read_numbers

COVERAGE = 0.9
LEAST_HOUSES = 4


def read_houses(path: Path, target: str, encoding: str) -> tuple[pd.DataFrame, Any]:
    """Return the table without its prices, and the prices."""
    header = "The first line must name the columns: remove any title or notes around the table."
    try:
        # As text, so that the estimator sees "1.200" and "01234" as they are written.
        houses = pd.read_csv(
            path, sep=None, engine="python", encoding=encoding, dtype=str, skipinitialspace=True
        )
    except UnicodeError:
        raise ValueError(
            f"it is not in {encoding}. Pass its --encoding, such as cp1252 or utf-16."
        ) from None
    except (csv.Error, pd.errors.ParserError) as error:
        raise ValueError(f"its lines do not form one table ({error}). {header}") from None
    houses = houses.dropna(how="all").rename(columns=str.strip)
    if target not in houses:
        raise ValueError(f"there is no column {target!r}, only {list(houses)}. {header}")
    if len(houses) < LEAST_HOUSES:
        raise ValueError(f"it has {len(houses)} houses, and {LEAST_HOUSES} are the least to go on.")
    prices = read_numbers(houses.pop(target))
    if np.isclose(prices[-1], prices[:-1].sum()):
        print("The last row is a total, and is left out.")
        return houses[:-1], prices[:-1]
    return houses, prices


def draw(prices: Any, predicted: Any, low: Any, high: Any, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 4.5), layout="constrained")
    axes, order = figure.subplots(), np.argsort(predicted)
    inside = (low <= prices) & (prices <= high)
    axes.vlines(predicted, low, high, color="0.85", label=f"{COVERAGE:.0%} interval", zorder=0)
    axes.plot(predicted[order], predicted[order], color="0.3", linewidth=1)
    axes.scatter(predicted[inside], prices[inside], s=6, label="inside it")
    axes.scatter(predicted[~inside], prices[~inside], s=14, marker="x", label="outside it")
    axes.set(xlabel="Predicted price", ylabel="True price")
    axes.legend()
    figure.savefig(path, dpi=120)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", type=Path, help="a CSV file with a header")
    parser.add_argument("target", help="the name of the column of prices")
    parser.add_argument("--encoding", default="utf-8-sig", help="of the file; UTF-8 by default")
    parser.add_argument("--effort", type=float, default=1.0, help="trades time for accuracy")
    parser.add_argument("--plot", type=Path, help="draw the predictions into this picture")
    parser.add_argument("--save", type=Path, help="write the model to this file")
    options = parser.parse_args(arguments)

    try:
        houses, prices = read_houses(options.table, options.target, options.encoding)
        X, X_test, y, truth = train_test_split(houses, prices, random_state=0)
        start = time.perf_counter()
        model = TabularRegressor(effort=options.effort).fit(X, y)
        seconds = time.perf_counter() - start
        predicted, (low, high) = model.predict(X_test), model.predict_interval(X_test, COVERAGE)
    except (OSError, LookupError, ValueError) as error:
        raise SystemExit(f"{options.table}: {error}") from None

    print(model.report())
    print(f"\nFitted {len(X):,} houses in {seconds:.1f} s; out-of-fold R² {model.oof_score_:.3f}")
    print(f"On {len(truth):,} other houses:")
    print(f"  root mean squared error  {np.sqrt(np.mean((predicted - truth) ** 2)):,.0f}")
    print(f"  median absolute error    {np.median(np.abs(predicted - truth)):,.0f}")
    print(f"  inside the {COVERAGE:.0%} interval  {np.mean((low <= truth) & (truth <= high)):.1%}")
    print(f"  its median width         {np.median(high - low):,.0f}")
    if options.plot:
        draw(truth, predicted, low, high, options.plot)
    if options.save:
        model.save(options.save)


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # for consoles that know only ASCII
    main()
