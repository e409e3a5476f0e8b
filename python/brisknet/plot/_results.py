"""How training went, and what a classifier answers."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from brisknet._base import _checks
from brisknet._base._types import Array, Data
from brisknet._data import _arrays
from brisknet._data._labels import classes_of, is_multilabel
from brisknet._engine._output_loss import OutputLoss
from brisknet.network import Network
from brisknet.plot._common import PLAIN_TEXT, axes, listed, short, thinned, view_of

_MOST_NUMBERED_CLASSES = 20
_MOST_NAMED_CLASSES = 50
_MOST_CLASSES = 5000  # the matrix grows with the square, and more are most likely row ids


def learning_curves(
    history: Mapping[str, Sequence[float]], metric: str = "loss", *, ax: Axes | None = None
) -> Axes:
    """Draw a value by epoch, for the training rows and the validation rows.

    It marks `EarlyStopping`'s best epoch. The scale is logarithmic where the values span more than
    a factor of 100.

    Args:
        history: What `fit` returned.
        metric: "loss", "learning_rate" or a metric's name, with or without "val_".
    """
    if not isinstance(history, Mapping):
        raise TypeError(
            f"learning_curves: history must be what fit returned, not {type(history).__name__}."
        )
    known = dict.fromkeys([*(key.removeprefix("val_") for key in history), *history])
    metric = _checks.choice("learning_curves: metric", metric, known).removeprefix("val_")
    keys = {"training": metric, "validation": f"val_{metric}"}
    curves = {label: np.asarray(history[key]) for label, key in keys.items() if key in history}
    values = np.concatenate(list(curves.values()))
    if not values.size:
        raise ValueError("learning_curves: the history is empty. Train for an epoch or more.")

    ax = axes("learning_curves", ax, (6, 3.6))
    for label, curve in curves.items():
        marker = "." if len(curve) <= 30 else ""
        ax.plot(np.arange(1, len(curve) + 1), curve, marker=marker, label=label)
    if (best := getattr(history, "best_epoch", None)) is not None:
        ax.axvline(best + 1, color="0.4", linestyle=":", label="best epoch")
    if 0 < 100 * values.min() < values.max():
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(
        MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
    )
    ax.set_xlabel("epoch")
    ax.set_ylabel(short(metric), **PLAIN_TEXT)
    ax.grid(alpha=0.3)
    ax.legend()
    return ax


def decision_boundary(
    net: Network,
    X: Data,
    y: Data = None,
    *,
    class_names: Iterable[Any] | None = None,
    feature_names: Iterable[Any] | None = None,
    resolution: int = 300,
    output: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Colour the plane by a classifier's answer, paler where it is less sure, and draw the rows.

    Args:
        net: A classifier of two features.
        X: The rows, (rows, 2). They set the limits of the picture.
        y: Their classes. Without it they take the colour of their predicted class.
        class_names: A name for each class, for the legend.
        feature_names: The labels of the two axes. The default is a frame's column names.
        resolution: The number of predictions along each axis.
        output: The name of the output to draw, where several are classifiers.
    """
    operation = "decision_boundary"
    view = view_of(operation, net)
    if net.input_shape != (2,):
        raise ValueError(
            f"{operation}: the network takes {net.input_shape}, and a plane has room for (2,). "
            "Train a network on two of the features."
        )
    loss = _choose_classifier(operation, view.losses, output)
    ((_, X),) = view.parts(f"{operation}: X", X)
    if isinstance(y, Mapping):
        names = [each.output.name for each in view.losses]
        y = _checks.by_name(f"{operation}: y", y, names, required=False)[view.losses.index(loss)]
    _arrays.refuse_misaligned([(f"{operation}: X", X), (f"{operation}: y", y)])
    resolution = _checks.integer(f"{operation}: resolution", resolution, 2, 2000)
    outputs = view.probabilities(operation, X, loss)
    points = _arrays.as_numbers(f"{operation}: X", X).reshape(-1, 2).astype(np.float64)
    count = max(outputs.shape[1], 2)
    classes = classes_of(outputs) if y is None else _labels(f"{operation}: y", y)
    if len(classes) != len(points):
        raise ValueError(f"{operation}: X has {len(points)} rows, but y has {len(classes)}.")
    _require_indices(f"{operation}: y", classes, count)
    if class_names is None:
        class_names = range(count)
    if feature_names is None:
        feature_names = _arrays.column_names(X) or ("feature 0", "feature 1")
    class_names = listed(f"{operation}: class_names", class_names, count)
    feature_names = listed(f"{operation}: feature_names", feature_names, 2)

    low, high = points.min(axis=0), points.max(axis=0)
    margin = 0.08 * np.where(high > low, high - low, np.maximum(np.abs(high), 1))
    xs, ys = np.linspace(low - margin, high + margin, resolution).T
    grid = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    scores = view.probabilities(operation, grid, loss)
    if scores.shape[1] == 1:
        scores = np.hstack([1 - scores, scores])
    scores = scores.reshape(resolution, resolution, count)
    winner = scores.argmax(axis=-1)
    runner_up, top = np.moveaxis(np.sort(scores, axis=-1)[..., -2:], -1, 0)
    colors = _class_colors(count)

    legend_width = (0.5 + max(len(short(name)) for name in class_names) / 13) * (1 + (count > 25))
    ax = axes(operation, ax, (5.4 + legend_width, 4.4))
    shading = np.dstack([colors[winner], 0.08 + 0.27 * (top - runner_up)])
    ax.imshow(shading, extent=(xs[0], xs[-1], ys[0], ys[-1]), origin="lower", aspect="auto")
    for index in np.unique(winner)[1:]:
        lead = scores[..., index] - np.where(winner == index, runner_up, top)
        ax.contour(xs, ys, lead, levels=[0], colors="0.2", linewidths=0.9)
    area = float(np.clip(8000 / len(points), 3, 28))
    x0, x1 = points.T
    ax.scatter(x0, x1, s=area, c=colors[classes], edgecolors="white", linewidths=area / 50)
    ax.set_xlabel(short(feature_names[0]), **PLAIN_TEXT)
    ax.set_ylabel(short(feature_names[1]), **PLAIN_TEXT)
    if count <= _MOST_NAMED_CLASSES:
        _legend(ax, class_names, colors)
    return ax


def _choose_classifier(
    operation: str, losses: Sequence[OutputLoss], name: str | None
) -> OutputLoss:
    if name is not None:
        by_name = {loss.output.name: loss for loss in losses}
        losses = [by_name[_checks.choice(f"{operation}: output", name, by_name)]]
    classifiers = [loss for loss in losses if loss.names_classes]
    if not classifiers:
        raise ValueError(
            f"{operation}: a {losses[0].activation!r} output names no class. End the network with "
            "'sigmoid' or 'softmax'."
        )
    if len(classifiers) > 1:
        raise ValueError(
            f"{operation}: several outputs are classifiers. Choose one, as with "
            f"output={classifiers[0].output.name!r}."
        )
    return classifiers[0]


def _class_colors(count: int) -> Array:
    if count <= 10:
        return np.asarray(colormaps["tab10"](np.arange(count)))[:, :3]
    # Steps of the golden ratio keep classes with neighbouring indices apart.
    return np.asarray(colormaps["turbo"](np.arange(count) * 0.618034 % 1))[:, :3]


def _legend(ax: Axes, names: Sequence[Any], colors: Array) -> None:
    dots = [Line2D([], [], linestyle="", marker="o", color=color) for color in colors]
    # The names go in afterwards, since a legend drops those that begin with an underscore.
    legend = ax.legend(
        dots,
        [""] * len(dots),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=math.ceil(len(dots) / 25),
        fontsize="medium" if len(dots) <= 10 else "x-small",
        labelspacing=0.3,
        handletextpad=0.2,
        frameon=False,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=short(name), **PLAIN_TEXT)


def confusion_matrix(
    y_true: Data,
    y_predicted: Data,
    *,
    class_names: Iterable[Any] | None = None,
    normalize: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw how often each true class (a row) got each answer (a column).

    The cells show their numbers for up to 20 classes, and up to 50 classes are all named.

    Args:
        y_true, y_predicted: A label for each row, as numbers or text, or a score for each class.
            Or a sequence of those for each row, whose every step counts once.
        class_names: The name of each class index; for labels that are text, their order.
            The default is the labels that occur, sorted.
        normalize: Show shares of each true class instead of counts.
    """
    operation = "confusion_matrix"
    normalize = _checks.flag(f"{operation}: normalize", normalize)
    names, counts = _count_pairs(operation, y_true, y_predicted, class_names)
    values = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1) if normalize else counts
    largest = 1 if normalize else counts.max()
    ticks = thinned(len(names), _MOST_NAMED_CLASSES)
    labels = [short(names[tick]) for tick in ticks]
    longest = max(map(len, labels))

    side = min(3.2 + 0.22 * len(names), 8) + 0.06 * longest
    ax = axes(operation, ax, (side + 0.6, side))
    image = ax.imshow(values, cmap="Blues", vmin=0, vmax=largest, interpolation="nearest")
    fontsize = 10 if len(labels) <= _MOST_NUMBERED_CLASSES else 7
    style: dict[str, Any] = dict(PLAIN_TEXT, fontsize=fontsize)
    slanted = dict(
        style, rotation=45 if len(labels) <= 25 else 70, ha="right", rotation_mode="anchor"
    )
    ax.set_xticks(ticks, labels, **(slanted if longest > 2 else style))
    ax.set_yticks(ticks, labels, **style)
    ax.set(xlabel="predicted", ylabel="true", title=f"accuracy {counts.trace() / counts.sum():.1%}")
    if len(names) > _MOST_NUMBERED_CLASSES:
        label = "share of the true class" if normalize else "rows"
        ax.figure.colorbar(image, ax=ax, shrink=0.7, label=label)
        return ax
    spec = ".0%" if normalize else "d"
    size = min(10, 520 / len(names) / len(format(largest, spec)))
    for row, column in np.argwhere(counts):
        value = values[row, column]
        color = "white" if value > 0.55 * largest else "black"
        ax.text(column, row, format(value, spec), ha="center", va="center", size=size, color=color)
    return ax


def _count_pairs(
    operation: str, y_true: Data, y_predicted: Data, class_names: Iterable[Any] | None
) -> tuple[list[Any], Array]:
    """Return the names of the classes and the matrix of counts."""
    _arrays.refuse_misaligned(
        [(f"{operation}: y_true", y_true), (f"{operation}: y_predicted", y_predicted)]
    )
    true, predicted = _pairs(operation, y_true, y_predicted)
    if true.dtype.kind != predicted.dtype.kind:
        raise TypeError(
            f"{operation}: one of y_true and y_predicted holds text and the other numbers. Turn "
            "class indices into labels first: np.asarray(class_names)[indices]."
        )
    found, codes = np.unique([true, predicted], return_inverse=True)
    names = found.tolist()
    if class_names is not None:
        names = listed(f"{operation}: class_names", class_names)
        if found.dtype.kind == "U":
            places = {str(name): place for place, name in enumerate(names)}
            if missing := [label for label in found.tolist() if label not in places]:
                raise ValueError(f"{operation}: class_names lacks the label {missing[0]!r}.")
            found = np.array([places[label] for label in found])
        _require_indices(
            f"{operation}: with class_names, y_true and y_predicted", found, len(names)
        )
        codes = found[codes]
    if len(names) > _MOST_CLASSES:
        raise ValueError(
            f"{operation}: there are {len(names):,} classes, and room for {_MOST_CLASSES:,}. "
            "Group the rare ones."
        )
    counts = np.zeros((len(names), len(names)), np.int64)
    np.add.at(counts, tuple(codes.reshape(2, -1)), 1)
    return names, counts


def _pairs(operation: str, y_true: Data, y_predicted: Data) -> tuple[Array, Array]:
    """Return the true and the predicted label of each row, or of each step of all rows."""
    true, predicted = (
        _rows(f"{operation}: y_true", y_true),
        _rows(f"{operation}: y_predicted", y_predicted),
    )
    if len(true) != len(predicted):
        raise ValueError(
            f"{operation}: y_true has {len(true)} rows, but y_predicted has {len(predicted)}."
        )
    parts = [("", true, predicted)]
    if _has_steps(true) or _has_steps(predicted) or _holds_labels_of_steps(true):
        parts = [(f"[{row}]", *pair) for row, pair in enumerate(zip(true, predicted, strict=True))]
    pairs = []
    for place, ours, theirs in parts:
        ours = _labels(f"{operation}: y_true{place}", ours)
        theirs = _labels(f"{operation}: y_predicted{place}", theirs, is_prediction=True)
        if len(ours) != len(theirs):
            raise ValueError(
                f"{operation}: y_true{place} has {len(ours)} steps, but y_predicted{place} has "
                f"{len(theirs)}."
            )
        pairs.append((ours, theirs))
    true, predicted = map(np.concatenate, zip(*pairs, strict=True))
    return true, predicted


def _rows(what: str, value: Data) -> Array:
    """Return an array, whose items are sequences if those differ in length."""
    is_nested = isinstance(value, (list, tuple)) and value and np.ndim(value[0])
    if is_nested and len(set(map(np.shape, value))) > 1:
        return np.fromiter(value, object)
    rows = _arrays.unwrap(what, value)
    if not rows.ndim or not rows.size:
        raise ValueError(f"{what} has shape {rows.shape}; pass one label a row: (rows,).")
    is_column_of_lists = rows.ndim == 1 and np.ndim(rows[0]) > 0
    return _rows(what, list(rows)) if is_column_of_lists else rows


def _has_steps(rows: Array) -> bool:
    return rows.ndim == 3 or (rows.ndim == 1 and np.ndim(rows[0]) > 0)


def _holds_labels_of_steps(true: Array) -> bool:
    """Whether a matrix is (rows, steps). One of zeros and ones may as well be (rows, classes)."""
    is_matrix, kind = true.ndim == 2 and true.shape[1] > 1, true.dtype.kind
    return is_matrix and (kind == "U" or (kind in "iu" and bool(true.max() > 1)))


def _labels(what: str, value: Data, is_prediction: bool = False) -> Array:
    """Return each row's label, as int64 or as text."""
    labels = _arrays.unwrap(what, value)
    if labels.ndim not in (1, 2) or not labels.size:
        raise ValueError(f"{what} has shape {labels.shape}; pass one label a row: (rows,).")
    if labels.size > len(labels):
        scores = _arrays.as_finite(what, labels, np.float64)
        if not is_prediction and is_multilabel(scores):
            raise ValueError(
                f"{what} has rows that do not sum to 1. Pass one class a row; if each step has "
                "one, join the rows with np.concatenate."
            )
        return classes_of(scores)
    labels = labels.ravel()
    if labels.dtype.kind in "USTO":
        is_text = [isinstance(label, (str, bytes)) for label in labels]
        if all(is_text):
            return np.array(labels.tolist()).astype(str)
        if any(is_text):
            row = is_text.index(False)
            raise ValueError(
                f"{what} holds {labels[row]!r} among text in row {row}. Fill it in or drop the row."
            )
    labels = _arrays.as_numbers(what, labels)
    if labels.dtype.kind == "f" and (_arrays.as_finite(what, labels, np.float64) % 1).any():
        raise ValueError(f"{what} holds fractions. Pass classes, as predict_classes returns them.")
    return labels.astype(np.int64)


def _require_indices(what: str, labels: Array, count: int) -> None:
    if labels.dtype.kind == "U" or labels.min() < 0 or labels.max() >= count:
        raise ValueError(
            f"{what} must hold class indices from 0 to {count - 1}. "
            "np.unique(labels, return_inverse=True) gives names and indices."
        )
