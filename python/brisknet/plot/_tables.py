"""Which columns a tabular estimator relies on, and why it gave a row its prediction."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from brisknet._base import _checks
from brisknet._base._types import Array
from brisknet.plot._common import PLAIN_TEXT, axes, short


def _bars(operation: str, names: list[Any], values: Array, most: int, ax: Axes | None) -> Axes:
    """Draw the largest values from the top down, and the sum of the others below them."""
    most = _checks.integer(f"{operation}: most", most)
    shown, others = np.split(np.argsort(-np.abs(values), kind="stable"), [most])
    labels, lengths = [short(names[at]) for at in shown], values[shown]
    if len(others):
        labels.append(f"{len(others):,} other{'s' * (len(others) > 1)}")
        lengths = np.append(lengths, values[others].sum())
    ax = axes(operation, ax, (6, 1 + 0.3 * len(labels)))
    ax.barh(range(len(labels)), lengths, color=["C0" if own >= 0 else "C1" for own in lengths])
    ax.set_yticks(range(len(labels)), labels, **PLAIN_TEXT)
    ax.yaxis.set_inverted(True)
    return ax


def importances(model: Any, *, most: int = 15, ax: Axes | None = None) -> Axes:
    """Draw a bar for each column's share of `feature_importances_`, the largest first.

    Args:
        model: A fitted `TabularRegressor` or `TabularClassifier`.
        most: The number of columns that get a bar of their own.
    """
    if not (hasattr(model, "feature_importances_") and hasattr(model, "column_kinds_")):
        raise TypeError(
            "importances: model must be a fitted TabularRegressor or TabularClassifier that has "
            "feature_importances_. Fit it first."
        )
    ax = _bars("importances", list(model.column_kinds_), model.feature_importances_, most, ax)
    ax.set_xlabel("share of the importance")
    return ax


def explanation(
    parts: Any, row: int = 0, *, output: int | None = None, most: int = 15, ax: Axes | None = None
) -> Axes:
    """Draw a bar for each column's contribution to one row's result.

    Args:
        parts: What a tabular estimator's `explain` returned.
        row: The position of the row.
        output: The position of the class or the target, where there are several. By default it
            is the one with the largest result, which is the predicted class.
        most: The number of columns that get a bar of their own.
    """
    if not hasattr(parts, "base_values"):
        raise TypeError(
            f"explanation: parts must be what explain returned, not {type(parts).__name__}."
        )
    row = _checks.integer("explanation: row", row, 0, len(parts.values) - 1)
    values = parts.values[row].reshape(len(parts.columns), -1)
    bases = np.ravel(parts.base_values[row])
    results = bases + values.sum(axis=0)
    output = int(results.argmax()) if output is None else output
    output = _checks.integer("explanation: output", output, 0, len(results) - 1)
    ax = _bars("explanation", parts.columns, values[:, output], most, ax)
    ax.axvline(0, color="0.3", linewidth=0.8)
    ax.set_xlabel(f"contribution, from {bases[output]:,.6g} to {results[output]:,.6g}")
    return ax
