"""Forecast the next rows of a table of measurements, such as ETTh1 by Zhou et al. (2021).

    python examples/forecast.py CSV

CSV has a row for each moment, in order and evenly spaced. All its columns of numbers are forecast.
The first 60% of the rows train, the next 20% decide when to stop, and the rest test. Needs pandas.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

import brisknet as bk


def build_network(columns: int, past: int, horizon: int, seed: int = 0) -> bk.Network:
    """The forecast is the window's mean plus a change, so the level may drift to new values."""
    window = bk.Input((past, columns))
    level = bk.GlobalAvgPool1D()(window)
    summary = bk.GRU(32)(window - level)
    change = bk.Reshape((horizon, columns))(bk.Dense(horizon * columns)(summary))
    return bk.Network.from_graph(window, level + change, optimizer=bk.Adam(0.003), seed=seed)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("csv", type=Path)
    parser.add_argument("--past", type=int, default=96, help="how many rows the network sees")
    parser.add_argument("--horizon", type=int, default=24, help="how many rows it forecasts")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(argv)
    past, horizon = options.past, options.horizon
    try:
        series = pd.read_csv(options.csv).select_dtypes("number").to_numpy(float)
    except (OSError, ValueError) as error:
        parser.error(f"{error}. Name a CSV file.")
    if not series.size or len(series) < 5 * (past + horizon):
        parser.error(f"the file needs a column of numbers, and {5 * (past + horizon)} rows.")
    if not np.isfinite(series).all():
        parser.error("a value is missing or infinite. Fill the gaps first.")

    ends = [len(series) * 3 // 5, len(series) * 4 // 5]
    known = series[: ends[0]]
    series = (series - known.mean(axis=0)) / np.where(np.ptp(known, axis=0), known.std(axis=0), 1)
    # The series is split before it is windowed, so that no row is in two parts. Nothing is copied.
    windows = [
        sliding_window_view(part, past + horizon, axis=0).swapaxes(1, 2)
        for part in np.split(series, ends)
    ]
    training, validation, (X, y) = ((part[:, :past], part[:, past:]) for part in windows)

    net = build_network(series.shape[1], past, horizon, options.seed)
    start, stopping = time.perf_counter(), bk.EarlyStopping(patience=3)
    net.fit(*training, options.epochs, validation_data=validation, callbacks=[stopping])
    print(f"Trained in {time.perf_counter() - start:.0f} s")
    print("Mean squared error on the test rows, in deviations of the training rows:")
    forecasts = {
        "the network": net.predict(X),
        "the last row, repeated": X[:, -1:],
        "the window's mean": X.mean(axis=1, keepdims=True),
    }
    for name, forecast in forecasts.items():
        print(f"  {name:24}{np.mean((forecast - y) ** 2):.3f}")


if __name__ == "__main__":
    main()
