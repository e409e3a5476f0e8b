"""Compare the tabular estimators with CatBoost, each with its defaults and on one thread.

    python -m benchmarks.tables DATA [--splits 3] [--tables churn airfoil] [--cache results.json]
    python -m benchmarks.tables DATA --effort 8 --tables churn
    python -m benchmarks.tables DATA --special

DATA is the folder of the public tables that docs/tables.md lists, each as NAME.csv.gz with the
target last. A split keeps a quarter of the rows for testing. Times are the process's CPU time.
--effort compares that effort with brisknet's default. --special measures text, a wide table,
intervals for later dates and the time to predict one row; it needs LightGBM too.
"""

import argparse
import json
import time
import timeit
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import train_test_split

import brisknet as bk
from brisknet.tabular import TabularClassifier, TabularRegressor

from . import machine

# The defaults were chosen on the first tables, and the others were kept aside.
CHOSEN_ON = [
    *("airfoil", "avocado", "employee_salaries", "used_cars"),
    *("amazon_access", "churn", "credit_default", "electricity", "german_credit"),
]
KEPT_ASIDE = [
    *("diamonds", "elevators", "videogame_sales"),
    *("diabetes130", "give_me_credit", "hr_job_change"),
]
REGRESSIONS = {*CHOSEN_ON[:4], *KEPT_ASIDE[:3]}


def fitted(
    contender: str, folder: Path, name: str, seed: int, effort: float = 1
) -> tuple[Any, Any, Any, float]:
    """Return a model, its test rows and targets, and the seconds that it took."""
    X = pd.read_csv(folder / f"{name}.csv.gz")
    y = X.pop(X.columns[-1])
    if contender == "brisknet":
        kind = TabularRegressor if name in REGRESSIONS else TabularClassifier
        model = kind(effort=effort, progress=False, random_state=seed)
    else:
        from catboost import CatBoostClassifier, CatBoostRegressor

        # CatBoost must be told which columns are categories, and refuses a gap among them.
        X = X.astype(str) if name == "amazon_access" else X
        text = list(X.select_dtypes(exclude="number"))
        X = X.fillna(dict.fromkeys(text, "missing"))
        model = (CatBoostRegressor if name in REGRESSIONS else CatBoostClassifier)(
            cat_features=text,
            random_seed=seed,
            thread_count=1,
            silent=True,
            allow_writing_files=False,
        )
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.25, random_state=seed)
    start = time.process_time()
    model.fit(X, y)
    return model, X_test, y_test, time.process_time() - start


def measure(contender: str, folder: Path, name: str, seed: int, effort: float = 1) -> list[float]:
    """Return the test RMSE or log-loss, and the fit's seconds."""
    model, X, y, seconds = fitted(contender, folder, name, seed, effort)
    if name in REGRESSIONS:
        return [root_mean_squared_error(y, model.predict(X)), seconds]
    return [log_loss(y, model.predict_proba(X), labels=model.classes_), seconds]


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def compare(folder: Path, names: list[str], splits: int, cache: Path | None) -> None:
    known = json.loads(cache.read_text()) if cache and cache.exists() else {}

    def mean_result(contender: str, name: str) -> Any:
        keys = [f"{contender} {name} {seed}" for seed in range(splits)]
        for seed, key in enumerate(keys):
            if key not in known:
                known[key] = measure(contender, folder, name, seed)
                if cache:
                    cache.write_text(json.dumps(known))
        return np.mean([known[key] for key in keys], axis=0)

    print_row("Table", "Loss", "brisknet", "CatBoost", "Ratio", "brisknet's fit", "CatBoost's fit")
    print_row("---", "---", *["---:"] * 5)
    ratios = []
    for name in names:
        ours, theirs = mean_result("brisknet", name), mean_result("catboost", name)
        ratios.append(ours / theirs)
        losses = (f"{x:,.0f}" if x >= 1000 else f"{x:#.4g}" for x in (ours[0], theirs[0]))
        times = f"{ours[1]:.1f} s", f"{theirs[1]:.1f} s"
        loss = "RMSE" if name in REGRESSIONS else "log-loss"
        print_row(name + " †" * (name in KEPT_ASIDE), loss, *losses, f"{ratios[-1][0]:.3f}", *times)
    errors, durations = np.transpose(ratios)
    print(f"\nGeometric mean of the loss ratios: {np.exp(np.log(errors).mean()):.3f}")
    print(f"Median ratio of the fit times: {np.median(durations):.2f}")


def compare_effort(folder: Path, names: list[str], splits: int, effort: float) -> None:
    for name in names:
        usual, more = (
            np.array([measure("brisknet", folder, name, seed, own) for seed in range(splits)])
            for own in (1, effort)
        )
        losses = ", ".join(f"{ratio:.3f}" for ratio in more[:, 0] / usual[:, 0])
        print(f"{name}: loss ratios {losses}; {more[:, 1].sum() / usual[:, 1].sum():.1f}x the time")


def microseconds(predict: Callable[[Any], Any], inputs: list[Any]) -> float:
    seconds = timeit.repeat(lambda: list(map(predict, inputs)), number=1, repeat=50)
    return min(seconds) / len(inputs) * 1e6


def latency(name: str, ours: Any, theirs: Any, X: pd.DataFrame) -> None:
    frames, records = [X[at : at + 1] for at in range(20)], X[:20].to_dict("records")
    peer = partial(theirs.predict, thread_count=1)
    times = {
        "a record": microseconds(ours.predict, records),
        "CatBoost's list": microseconds(peer, [list(record.values()) for record in records]),
        "a frame": microseconds(ours.predict, frames),
        "CatBoost's frame": microseconds(peer, frames),
    }
    print(f"{name}:", ", ".join(f"{what} {time:.0f} µs" for what, time in times.items()))


def later_dates(folder: Path) -> None:
    X = pd.read_csv(folder / "avocado.csv.gz")
    y, dates = X.pop("AveragePrice"), sorted(set(X.Date))
    is_early = X.Date <= dates[len(dates) * 3 // 4]
    model = TabularRegressor(progress=False).fit(X[is_early], y[is_early])
    covered = y[~is_early].between(*model.predict_interval(X[~is_early]))
    print(f"avocado: the 90% interval covers {covered.mean():.1%} of the last quarter's rows")


def text(folder: Path, splits: int) -> None:
    runs = (fitted("brisknet", folder, "sms_spam", seed) for seed in range(splits))
    areas = [roc_auc_score(y, model.predict_proba(X)[:, 1]) for model, X, y, _ in runs]
    print(f"sms_spam: AUC {np.mean(areas):.4f}")


def wide(splits: int) -> None:
    from lightgbm import LGBMRegressor

    scores = []
    for seed in range(splits):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1100, 2000))
        y = X[:, :3] @ [3, 2, 1] + rng.normal(size=len(X))
        models = TabularRegressor(progress=False), LGBMRegressor(n_jobs=1, verbose=-1)
        scores.append([model.fit(X[:100], y[:100]).score(X[100:], y[100:]) for model in models])
    print("100 rows of 2,000 columns: R² {:.2f}, LightGBM {:.2f}".format(*np.mean(scores, axis=0)))


def main(arguments: list[str] | None = None) -> None:
    tables = CHOSEN_ON + KEPT_ASIDE
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--cache", type=Path, help="a file of results that need not be repeated")
    parser.add_argument("--effort", type=float)
    parser.add_argument("--special", action="store_true")
    options = parser.parse_args(arguments)
    bk.set_num_threads(1)

    if options.special:
        text(options.data, options.splits)
        wide(options.splits)
        later_dates(options.data)
        for name in ("churn", "credit_default", "diamonds"):
            ours, X, *_ = fitted("brisknet", options.data, name, 0)
            latency(name, ours, fitted("catboost", options.data, name, 0)[0], X)
    elif options.effort:
        compare_effort(options.data, options.tables, options.splits, options.effort)
    else:
        compare(options.data, options.tables, options.splits, options.cache)
    print(f"\n{machine.processor()}, one thread; CatBoost {version('catboost')}")


if __name__ == "__main__":
    main()
