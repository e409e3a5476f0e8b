"""Classification of a table's rows."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import roc_auc_score

from brisknet._base._types import Array, Data
from brisknet._data._examples import Targets
from brisknet.network import Network
from brisknet.sklearn import _labels
from brisknet.tabular import _recipe
from brisknet.tabular._base import BaseTabular
from brisknet.tabular._calibration import find_sharpness
from brisknet.tabular._ensemble import Ensemble, softmax
from brisknet.tabular._ensemble_trainer import EnsembleTrainer
from brisknet.tabular._explanation import Explanation, Reading, without_last_axis
from brisknet.tabular._member import Task
from brisknet.tabular._reading.doubts import Doubts
from brisknet.tabular._sample import Sample
from brisknet.tabular._schema import restore
from brisknet.tabular._shrinkage import shrink
from brisknet.tabular._targets import Target

if TYPE_CHECKING:
    from brisknet._io._files import Contents
    from brisknet._io._onnx import Value

_SCORES = ("oof_log_loss", "oof_auc")
_MOST_SIGNALS = 16  # the commonest classes, for which target statistics are kept


def _probabilities(logits: Array, sharpness: float, classes: Array) -> Array:
    # A lone class still trains two outputs.
    return softmax((logits if len(classes) > 1 else logits[..., :1]) * sharpness)


def _normalised(votes: Array) -> Array:
    votes /= math.fsum(votes[0].tolist()) if len(votes) == 1 else votes.sum(1, keepdims=True)
    return votes


def _reading(ensemble: Ensemble, sharpness: float, classes: Array) -> Reading:
    """Two classes have one logit, the second's log-odds. More have one each, and those sum to 0."""
    count = len(classes)
    contrasts = np.array([[-1.0, 1.0]]) if count == 2 else np.eye(count) - 1 / count

    def logits(X: Array) -> Array:
        probabilities = ensemble.average(_probabilities(ensemble.each(X), sharpness, classes))
        return np.asarray(np.log(probabilities.clip(min=np.finfo(float).tiny)) @ contrasts.T)

    directions = np.zeros((1, 2)) if count == 1 else contrasts
    return Reading(ensemble, directions, lambda z: z * sharpness, logits)


def _log_loss_and_auc(probabilities: Array, truth: Array, weights: Array) -> tuple[float, float]:
    chosen = probabilities[np.arange(len(truth)), truth].clip(min=np.finfo(float).eps)
    present = np.unique(truth)
    areas = [
        roc_auc_score(truth == code, probabilities[:, code], sample_weight=weights)
        for code in (present if len(present) > 1 else [])
    ]
    return -np.average(np.log(chosen), weights=weights), np.mean(areas) if areas else np.nan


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
        oof_log_loss_, oof_auc_: The weighted log-loss and ROC AUC of `oof_proba_`. The AUC is the
            mean over the classes, each against the rest, and NaN for a lone class. Both are
            averaged over the targets.
        feature_importances_: For each column of X, its share of the logits' variation.
        column_kinds_: How each column was read.
    """

    _file_kind = "tabular_classifier"

    def __init__(
        self,
        *,
        effort: float = 1.0,
        n_members: int = 6,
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
                message = str(error).replace("a regressor", "TabularRegressor")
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

    def _per_target(self, values: list[Any]) -> Any:
        return values if len(values) > 1 else values[0]

    def _signals(self, truth: Array, training_rows: int) -> Array:
        signals = []
        for codes in truth.T:
            shares = np.bincount(codes[:training_rows]) / training_rows
            count = 1 if len(shares) <= 2 else _MOST_SIGNALS
            commonest = np.argsort(-shares, kind="stable")[:count]
            spread = max(np.sqrt(shares[commonest[0]] * (1 - shares[commonest[0]])), 0.1)
            signals.append(((codes[:, None] == commonest) - shares[commonest]) / spread)
        return np.hstack(signals)

    def _strata(self, truth: Array) -> Array:
        return truth[:, 0]

    def _train(self, trainer: EnsembleTrainer, sample: Sample) -> None:
        rows = sample.rows
        recipe = _recipe.for_target(sample.training_rows, self.effort, is_classifier=True)
        self._ensembles = []
        self._sharpness: list[float] = []
        probabilities, hits, scores = [], [], []
        for classes, codes in zip(self._classes, rows.y.T, strict=True):
            task = Task(recipe, self._encoder.layout, max(len(classes), 2), "cross_entropy")
            own_rows = rows._replace(y=codes)
            fitted = shrink(trainer.train(task, own_rows, 1 / self.n_outputs_), own_rows, task.loss)
            held = fitted.held_out
            logits, weights = fitted.out_of_fold[held], rows.weights_of(held)
            self._ensembles.append(fitted.ensemble)
            self._sharpness.append(find_sharpness(logits, codes[held], weights))
            hits.append(logits[:, : len(classes)].argmax(axis=1) == codes[held])
            own = _probabilities(logits, self._sharpness[-1], classes)
            scores.append(_log_loss_and_auc(own, codes[held], weights))
            logits = sample.in_place(fitted.out_of_fold, fitted.ensemble.mean)
            with np.errstate(invalid="ignore"):  # the rows that nothing held out are NaN
                probabilities.append(_probabilities(logits, self._sharpness[-1], classes))
        self.oof_score_ = float(np.average(np.all(hits, axis=0), weights=weights))
        self.oof_log_loss_, self.oof_auc_ = np.mean(scores, axis=0).tolist()
        self.oof_proba_ = self._per_target(probabilities)
        self.oof_prediction_ = self._likeliest(probabilities)
        if (unknown := np.isnan(probabilities[0][:, 0])).any():
            self.oof_prediction_ = self.oof_prediction_.astype(object)
            self.oof_prediction_[unknown] = None

    def _votes(self, X: Array, target: int) -> Array:
        if len(self._classes[target]) == 1:
            return np.ones((len(X), 1))
        return self._ensembles[target].votes(X, self._sharpness[target])

    def _predict_encoded(self, X: Array) -> list[Array]:
        return [self._votes(X, target) for target in range(self.n_outputs_)]

    def _one_target_of_records(self, X: Data) -> Array | None:
        """Return the votes by the shortest way, since each call shows in the time of one record."""
        if "_records" not in self.__dict__ or self.n_outputs_ > 1:
            return None
        return None if (matrix := self._records.encode(X)) is None else self._votes(matrix, 0)

    def _likeliest(self, probabilities: list[Array]) -> Array:
        if len(probabilities) == 1:
            return np.asarray(self._classes[0][probabilities[0].argmax(1)])
        pairs = zip(self._classes, probabilities, strict=True)
        labels = [classes[p.argmax(axis=1)] for classes, p in pairs]
        if len({column.dtype.kind for column in labels}) > 1:
            labels = [column.astype(object) for column in labels]
        return np.column_stack(labels)

    def predict(self, X: Data) -> Array:
        """Return each row's likeliest label, as (rows,) or (rows, targets)."""
        if (votes := self._one_target_of_records(X)) is not None:
            labels: Array = self._classes[0][votes.argmax(1)]
            return labels
        blocks = [self._likeliest(self._predict_encoded(own)) for own in self._matrices(X)]
        return np.concatenate(blocks) if len(blocks) > 1 else blocks[0]

    def predict_proba(self, X: Data) -> Any:
        """Return (rows, classes) in the order of `classes_`; a list for several targets."""
        if (votes := self._one_target_of_records(X)) is not None:
            return _normalised(votes)
        blocks = zip(*map(self._predict_encoded, self._matrices(X)), strict=True)
        return self._per_target([_normalised(np.concatenate(parts)) for parts in blocks])

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the share of the rows in which every target is right."""
        blocks = [[p.argmax(axis=1) for p in self._predict_encoded(b.X)] for b in self._blocks(X)]
        predicted = np.hstack(blocks)
        targets, weights = self._read_for_score(X, y, sample_weight, predicted.shape[1])
        hits = predicted == list(map(_codes, targets, self._classes))
        return float(np.average(hits.all(axis=0), weights=weights))

    def _readings(self) -> list[Reading]:
        return list(map(_reading, self._ensembles, self._sharpness, self._classes))

    def explain(self, X: Data) -> Any:
        """Return each column's contribution to the logits; a list for several targets.

        For two classes, `values` is (rows, columns), and `base_values + values.sum(axis=1)` is the
        log-odds of `classes_[1]`. For more it is (rows, columns, classes), and the softmax of that
        sum equals `predict_proba(X)`.
        """
        found: list[Explanation] = self._explain(X)
        return self._per_target(
            [own if own.values.shape[2] > 1 else without_last_axis(own) for own in found]
        )

    def _add_outputs(self, matrix: "Value") -> None:
        from brisknet.tabular import _export

        for at, part in enumerate(
            zip(self._ensembles, self._sharpness, self._classes, strict=True)
        ):
            _export.add_classes(matrix, *part, f"_{at}" if self.n_outputs_ > 1 else "")

    def _describe(self) -> tuple[list[Network], dict[str, Any], dict[str, Array]]:
        networks = [member for ensemble in self._ensembles for member in ensemble.members]
        classes = list(map(_describe_labels, self._classes))
        described: dict[str, Any] = {"classes": classes, "sharpness": self._sharpness}
        for name in _SCORES:
            score = getattr(self, f"{name}_")
            described[name] = None if np.isnan(score) else score
        return networks, described, {}

    def _restore(self, contents: "Contents[Network]") -> None:
        networks, described, _ = contents
        if not described["classes"]:
            raise ValueError("a classifier needs a target.")
        self._adopt_classes(list(map(_restore_labels, described["classes"])))
        self._sharpness = restore(list[float], described["sharpness"], "sharpness")
        if len(self._sharpness) != self.n_outputs_ or min(self._sharpness) <= 0:
            raise ValueError("each target needs a positive sharpness.")
        outputs = [max(len(classes), 2) for classes in self._classes]
        self._restore_ensembles(list(networks), described["shares"], outputs)
        for name in _SCORES:
            score = restore(float | None, described[name], name)
            setattr(self, f"{name}_", np.nan if score is None else score)
