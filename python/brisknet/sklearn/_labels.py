"""Class labels of any type, and their positions among the classes."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from brisknet._base import _checks
from brisknet._base._types import Array
from brisknet._data import _arrays, _examples
from brisknet._data._examples import Targets


def find_classes(labels: Array) -> Array:
    """Return the sorted classes of one label a row, or the column numbers of an indicator."""
    if labels.ndim == 2:
        return np.arange(labels.shape[1])
    if labels.dtype.kind == "O":
        labels = _narrow(labels)
    classes = np.unique(labels)
    if classes.dtype.kind in "fcmM" and not np.isfinite(classes).all():
        raise ValueError("Input y contains NaN or infinity. Drop the rows that have no label.")
    if classes.dtype.kind == "c" or (classes.dtype.kind == "f" and (classes % 1).any()):
        raise ValueError(
            "Unknown label type: continuous. A classifier takes whole numbers or text as labels; "
            "for quantities, use a regressor."
        )
    return classes


def _narrow(labels: Array) -> Array:
    """Give text and numbers their own dtypes, and refuse objects that make no labels."""
    kinds = set(map(type, labels))
    if all(issubclass(kind, str) for kind in kinds):
        return np.array(list(map(str.__str__, set(labels))))  # `str` gives an enum's name
    if all(issubclass(kind, (numbers.Real, np.bool_)) for kind in kinds):
        return np.array(list(set(labels)))
    if len(kinds) == 1 and _can_be_sorted(labels[0]):
        return labels
    names = ", ".join(sorted(kind.__name__ for kind in kinds))
    raise ValueError(
        f"Unknown label type: y holds {names}. Give every row a label, all of one sortable type. "
        "For several labels a row, pass the output of MultiLabelBinarizer."
    )


def _can_be_sorted(label: Any) -> bool:
    try:
        return not isinstance(label, (list, tuple, set, np.ndarray)) and not label < label
    except TypeError:
        return False


def encode(name: str, labels: Array, classes: Array, is_multilabel: bool) -> Array:
    """Return targets: (rows,) positions for a softmax, else (rows, outputs) of 0 and 1."""
    if is_multilabel or labels.ndim == 2:
        return _indicator(name, labels, len(classes), is_multilabel)
    try:
        positions = classes.searchsorted(labels)
        is_known = not np.count_nonzero(classes.take(positions, mode="clip") != labels)
    except TypeError:  # labels that cannot be compared with the classes
        is_known = False
    if not is_known:
        remedy = "Name every class in the first call to partial_fit."
        if name == "y_val":
            remedy = "Move those rows to the training data, or drop them."
        raise ValueError(
            f"`{name}` has classes not in `self.classes_`, which are {classes}: it has "
            f"{find_classes(labels)}. {remedy}"
        )
    return positions if len(classes) > 2 else positions[:, None]


def _indicator(name: str, labels: Array, columns: int, is_multilabel: bool) -> Array:
    if not is_multilabel or labels.shape[1:] != (columns,):
        wanted = f"(rows, {columns})" if is_multilabel else "(rows,)"
        raise ValueError(f"{name} has shape {labels.shape}, but this model was fitted to {wanted}.")
    present: Array = labels == 1
    absent = labels[~present]
    if not ((absent == 0).all() or (absent == -1).all()):
        raise ValueError(
            "Multioutput target data is not supported: a y of several columns must hold 0 and 1, "
            "a column for each label. For several classes a column, use MultiOutputClassifier."
        )
    return present


def decide(scores: Array, is_multilabel: bool, threshold: float) -> Array:
    """Return what `encode` would for the likeliest labels, from logits or probabilities."""
    return scores > threshold if is_multilabel or scores.shape[1] == 1 else scores.argmax(axis=1)


def for_metrics(labels: Array, predicted: Array) -> tuple[Array, Array]:
    """Return both as text or numbers, since scikit-learn's metrics take no bytes or objects."""
    if labels.dtype.kind == "O":
        classes = find_classes(labels)
        labels = classes[classes.searchsorted(labels)]
    if labels.dtype.kind in "OS":
        _, codes = np.unique(np.concatenate([labels, predicted]), return_inverse=True)
        return codes[: len(labels)], codes[len(labels) :]
    return labels, predicted


def for_onnx(classes: Array) -> Array:
    """Return the classes in a type that ONNX has: plain numbers, or else Unicode text."""
    if classes.dtype.kind in "biuf":
        return _arrays.as_numbers("classes_", classes)
    return np.array(
        [c.decode(errors="backslashreplace") if isinstance(c, bytes) else str(c) for c in classes]
    )


def by_position(setting: Any, classes: Array) -> Any:
    """Key a `class_weight` by position. It may name absent classes, as in a fold, if it has all."""
    if not isinstance(setting, Mapping):
        return setting
    labels = classes.tolist()
    strays = setting.keys() - set(labels)
    if strays and not all(label in setting for label in labels):
        raise ValueError(f"class_weight has the keys {strays}, but the classes are {classes}.")
    return {
        position: _checks.real(f"class_weight[{label!r}]", setting[label], at_least=0)
        for position, label in enumerate(labels)
        if label in setting
    }


def class_weights(setting: Any, classes: Array, examples: Targets) -> Array:
    """Return each class's weight."""
    return _examples.class_weights(by_position(setting, classes), max(len(classes), 2), [examples])
