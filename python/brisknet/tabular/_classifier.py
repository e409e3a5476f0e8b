"""Classification of a table's rows."""

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin

from brisknet._base._types import Array, Data
from brisknet._data._examples import Targets
from brisknet.network import Network
from brisknet.sklearn import _labels
from brisknet.tabular import _recipe
from brisknet.tabular._base import BaseTabular
from brisknet.tabular._ensemble import Workshop, mean_logits
from brisknet.tabular._member import Task
from brisknet.tabular._reading.doubts import Doubts
from brisknet.tabular._sample import Sample
from brisknet.tabular._schema import restore
from brisknet.tabular._targets import Target

if TYPE_CHECKING:
    from brisknet._io._files import Contents
    from brisknet.network import Network


def _sharpness(logits: Array, truth: Array, weights: Array) -> float:
    """Return the factor on the logits that makes these rows likeliest: 1 / temperature."""

    def loss(factor: float) -> float:
        chosen = log_softmax(logits * factor, axis=1)[np.arange(len(truth)), truth]
        # The second term is a prior, which keeps a few rows from moving the factor far from 1.
        return float(-np.average(chosen, weights=weights) + 8 * np.log(factor) ** 2 / len(truth))

    return float(minimize_scalar(loss, bounds=(0.25, 4), method="bounded").x)


def _probabilities(logits: Array, sharpness: float, classes: Array) -> Array:
    # A lone class still trains two outputs.
    return np.asarray(softmax(logits[:, : len(classes)].astype(np.float64) * sharpness, axis=1))


def _mean_probabilities(
    X: Array, members: list[Network], sharpness: float, classes: Array
) -> Array:
    each = (_probabilities(member.logits(X), sharpness, classes) for member in members)
    return np.asarray(sum(each) / len(members))


def _codes(target: Target, classes: Array) -> Array:
    """Return each label's position among the classes, or -1."""
    labels = _labels.find_classes(target.values)
    if (labels.dtype.kind == "U") != (classes.dtype.kind == "U"):
        raise ValueError(
            f"{target.name} has labels such as {labels[:3]}, but the classes are such as "
            f"{classes[:3]}. Convert them to the type that the fit had."
        )
    places = classes.searchsorted(labels).clip(max=len(classes) - 1)
    return np.where(classes[places] == labels, places, -1)[labels.searchsorted(target.values)]


def _describe_labels(classes: Array) -> dict[str, Any]:
    values = classes.view(np.int64).tolist() if classes.dtype.kind in "mM" else classes.tolist()
    if odd := [value for value in values if not isinstance(value, (str, int, float))]:
        raise TypeError(
            f"save: a model file holds no code, so it cannot hold labels of the class "
            f"{type(odd[0]).__name__}. Fit with text or numbers as labels, or pickle the estimator."
        )
    # The width of text follows from the labels, so that a file cannot ask for a vast one.
    return {"dtype": "U" if classes.dtype.kind == "U" else classes.dtype.str, "values": values}


def _restore_labels(described: dict[str, Any]) -> Array:
    dtype = np.dtype(described["dtype"])
    if dtype.kind not in "biufUOmM" or dtype.itemsize > 16:
        raise ValueError(f"labels cannot be of the type {dtype}.")
    classes = np.array(restore(list[str | float | bool], described["values"], "a label"), dtype)
    if not 0 < len(np.unique(classes)) == len(classes):
        raise ValueError("a target needs distinct labels.")
    return classes


class TabularClassifier(ClassifierMixin, BaseTabular):  # type: ignore[misc]
    """An ensemble of networks that predicts classes, with calibrated probabilities.

    Args:
        effort, n_members, cv, column_kinds, time_limit, precision, n_jobs, progress, random_state:
            As for `TabularRegressor`.
        class_weight: "balanced" or a weight by label; for several targets, also a list of those.
            The probabilities are then those of a world where the classes have these weights.

    Attributes:
        classes_: The sorted labels; for several targets, a list with each one's.
        oof_proba_, oof_prediction_: For each training row, what the member that held it out says.
            Where none did, they are NaN and None.
        oof_score_: The weighted accuracy of `oof_prediction_`.
        column_kinds_: How each column was read.
    """

    _file_kind = "tabular_classifier"

    def __init__(
        self,
        *,
        effort: float = 1.0,
        n_members: int = 10,
        cv: Any = None,
        column_kinds: Mapping[Any, str] | None = None,
        class_weight: str | Mapping[Any, float] | Sequence[Any] | None = None,
        time_limit: float | None = None,
        precision: str = "float32",
        n_jobs: int | None = None,
        progress: bool | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        super().__init__(
            effort=effort,
            n_members=n_members,
            cv=cv,
            column_kinds=column_kinds,
            time_limit=time_limit,
            precision=precision,
            n_jobs=n_jobs,
            progress=progress,
            random_state=random_state,
        )
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _learn_targets(
        self, targets: list[Target], weights: Array, doubts: Doubts
    ) -> tuple[Array, Array]:
        settings: Any = self.class_weight
        settings = settings if isinstance(settings, (list, tuple)) else [settings] * len(targets)
        if len(settings) != len(targets):
            raise ValueError(
                f"class_weight has {len(settings)} entries for {len(targets)} targets."
            )
        found, columns = [], []
        self._class_weights: list[Array] = []
        for (name, values), setting in zip(targets, settings, strict=True):
            try:
                classes = _labels.find_classes(values)
            except ValueError as error:
                message = str(error).replace("MLPRegressor", "TabularRegressor")
                raise ValueError(f"{message} The target is {name}.") from None
            codes = classes.searchsorted(values)
            factors = np.ones(len(classes))
            if setting is not None:
                factors = _labels.class_weights(setting, classes, Targets(codes, weights))
            self._class_weights.append(factors)
            found.append(classes)
            columns.append(codes)
        self._adopt_classes(found)
        return np.column_stack(columns), weights * self._weights_by_class(columns)

    def _weights_by_class(self, columns: list[Array]) -> Array:
        pairs = zip(self._class_weights, columns, strict=True)
        return np.asarray(np.prod([factors[codes] for factors, codes in pairs], axis=0))

    def _encode_targets(self, targets: list[Target]) -> tuple[Array, Array]:
        columns = list(map(_codes, targets, self._classes))
        for (name, values), codes in zip(targets, columns, strict=True):
            if codes.min() < 0:
                raise ValueError(
                    f"{name} has the label {values[codes < 0].tolist()[0]!r}, which y lacks. Move "
                    "those rows to the training data, or drop them."
                )
        return np.column_stack(columns), self._weights_by_class(columns)

    def _adopt_classes(self, classes: list[Array]) -> None:
        self._classes, self.n_outputs_ = classes, len(classes)
        self.classes_ = self._per_target(classes)

    def _per_target(self, values: list[Array]) -> Any:
        return values if len(values) > 1 else values[0]

    def _strata(self, truth: Array) -> Array:
        return truth[:, 0]

    def _train(self, workshop: Workshop, sample: Sample) -> None:
        rows = sample.rows
        recipe = _recipe.for_target(sample.training_rows, self.effort, is_classifier=True)
        self._ensembles: list[list[Network]] = []
        self._sharpness: list[float] = []
        probabilities, hits = [], []
        for classes, codes in zip(self._classes, rows.y.T, strict=True):
            task = Task(recipe, self._encoder.layout, max(len(classes), 2), "cross_entropy")
            fitted = workshop.train(task, rows._replace(y=codes), 1 / self.n_outputs_)
            held = fitted.held_out
            logits, weights = fitted.out_of_fold[held], rows.weights_of(held)
            self._ensembles.append(fitted.members)
            self._sharpness.append(_sharpness(fitted.final[held], codes[held], weights))
            hits.append(logits[:, : len(classes)].argmax(axis=1) == codes[held])
            logits = sample.in_place(
                fitted.out_of_fold, functools.partial(mean_logits, fitted.members)
            )
            probabilities.append(_probabilities(logits, self._sharpness[-1], classes))
        self.oof_score_ = float(np.average(np.all(hits, axis=0), weights=weights))
        self.oof_proba_ = self._per_target(probabilities)
        self.oof_prediction_ = self._likeliest(probabilities)
        if (unknown := np.isnan(probabilities[0][:, 0])).any():
            self.oof_prediction_ = self.oof_prediction_.astype(object)
            self.oof_prediction_[unknown] = None

    def _predict_encoded(self, X: Array) -> list[Array]:
        parts = zip(self._ensembles, self._sharpness, self._classes, strict=True)
        return [_mean_probabilities(X, *part) for part in parts]

    def _likeliest(self, probabilities: list[Array]) -> Array:
        pairs = zip(self._classes, probabilities, strict=True)
        labels = [classes[p.argmax(axis=1)] for classes, p in pairs]
        if len({column.dtype.kind for column in labels}) > 1:
            labels = [column.astype(object) for column in labels]
        return np.column_stack(labels) if len(labels) > 1 else labels[0]

    def predict(self, X: Data) -> Array:
        """Return each row's likeliest label, as (rows,) or (rows, targets)."""
        return np.concatenate(
            [self._likeliest(self._predict_encoded(b.X)) for b in self._blocks(X)]
        )

    def predict_proba(self, X: Data) -> Any:
        """Return (rows, classes) in the order of `classes_`; a list for several targets."""
        blocks = [self._predict_encoded(block.X) for block in self._blocks(X)]
        return self._per_target([np.concatenate(parts) for parts in zip(*blocks, strict=True)])

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the share of the rows in which every target is right."""
        blocks = [[p.argmax(axis=1) for p in self._predict_encoded(b.X)] for b in self._blocks(X)]
        predicted = np.hstack(blocks)
        targets, weights = self._read_for_score(X, y, sample_weight, predicted.shape[1])
        hits = predicted == list(map(_codes, targets, self._classes))
        return float(np.average(hits.all(axis=0), weights=weights))

    def _describe(self) -> tuple[list[Network], dict[str, Any], dict[str, Array]]:
        networks = [member for members in self._ensembles for member in members]
        classes = list(map(_describe_labels, self._classes))
        return networks, {"classes": classes, "sharpness": self._sharpness}, {}

    def _restore(self, contents: "Contents[Network]") -> None:
        networks, described, _ = contents
        if not described["classes"]:
            raise ValueError("a classifier needs a target.")
        self._adopt_classes(list(map(_restore_labels, described["classes"])))
        self._sharpness = restore(list[float], described["sharpness"], "sharpness")
        size, rest = divmod(len(networks), self.n_outputs_)
        if rest or not size or len(self._sharpness) != self.n_outputs_ or min(self._sharpness) <= 0:
            raise ValueError("each target needs as many networks, and a positive sharpness.")
        self._ensembles = [list(networks[i : i + size]) for i in range(0, len(networks), size)]
        for members, classes in zip(self._ensembles, self._classes, strict=True):
            self._require_fitting(members, max(len(classes), 2))
