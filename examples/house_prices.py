"""Predict house prices from a CSV file, with their error and an interval for each.

    python examples/house_prices.py houses.csv SalePrice [--plot prices.png]

The file is used as it is: text, dates, gaps and row numbers may all stay in. A quarter of the
houses are kept back to measure the error. Needs pandas, and matplotlib for --plot.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from brisknet.tabular import TabularRegressor

COVERAGE = 0.9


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
    parser.add_argument("--effort", type=float, default=1.0, help="trades time for accuracy")
    parser.add_argument("--plot", type=Path, help="draw the predictions into this picture")
    parser.add_argument("--save", type=Path, help="write the model to this file")
    options = parser.parse_args(arguments)

    try:
        houses = pd.read_csv(options.table)
        if options.target not in houses:
            raise ValueError(f"there is no column {options.target!r}, only {list(houses)}.")
        prices = houses.pop(options.target)
        X, X_test, y, y_test = train_test_split(houses, prices, random_state=0)
        start = time.perf_counter()
        model = TabularRegressor(effort=options.effort).fit(X, y)
        seconds = time.perf_counter() - start
        predicted, (low, high) = model.predict(X_test), model.predict_interval(X_test, COVERAGE)
        truth = np.asarray_chkfinite(y_test, float)
    except (OSError, ValueError) as error:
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
    main()
