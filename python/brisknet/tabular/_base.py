"""What the tabular regressor and classifier share."""

import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from brisknet._base import _checks
from brisknet._base._types import Array, Data, PathLike
from brisknet._engine._state import PRECISIONS
from brisknet._engine._summary import Summary, format_table
from brisknet.network import Network
from brisknet.tabular import _explanation, _sample, _saving, _targets, _validation
from brisknet.tabular._encoding.encoder import Block, Encoder
from brisknet.tabular._encoding.records import RecordEncoder
from brisknet.tabular._ensemble import Ensemble
from brisknet.tabular._ensemble_trainer import EnsembleTrainer
from brisknet.tabular._explanation import Explanation, Reading
from brisknet.tabular._reading.doubts import Doubts
from brisknet.tabular._reading.table import Table, require_same_order
from brisknet.tabular._recipe import SEARCH_EFFORT
from brisknet.tabular._sample import Design, Labelled, Sample
from brisknet.tabular._schema import restore
from brisknet.tabular._targets import Target

if TYPE_CHECKING:
    from brisknet._io._files import Contents
    from brisknet._io._onnx import Value

_MOST_MEMBERS = 100


class BaseTabular(BaseEstimator):  # type: ignore[misc]
    _file_kind: ClassVar[str]
    _notes: list[str]  # the lines of the report below the columns
    _ensembles: list[Ensemble]  # one, or for a classifier one for each target
    n_outputs_: int

    def __init__(
        self,
        *,
        effort: float = 1.0,
        n_members: int = 6,
        cv: Any = None,
        column_kinds: Mapping[Any, str] | None = None,
        time_limit: float | None = None,
        precision: str = "float32",
        n_jobs: int | None = None,
        progress: bool | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.effort = effort
        self.n_members = n_members
        self.cv = cv
        self.column_kinds = column_kinds
        self.time_limit = time_limit
        self.precision = precision
        self.n_jobs = n_jobs
        self.progress = progress
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.multi_output = True
        return tags

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        groups: Data = None,
        X_val: Data = None,
        y_val: Data = None,
    ) -> Self:
        """Learn from a table. If this fails or is interrupted, an earlier fit stays as it was.

        Args:
            groups: A label for each row, such as its patient. A group is held out as a whole. With
                a splitter as `cv`, the groups are passed to it.
            X_val, y_val: Rows to validate on, in place of folds. They are never trained on, and
                the attributes that begin with `oof_` then describe them.
        """
        self._check_settings()
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        for what, given in {"y": y, "sample_weight": sample_weight, "groups": groups}.items():
            require_same_order(X, what, given)
        model = type(self)(**self.get_params(deep=False))
        model._notes, random, doubts = [], check_random_state(self.random_state), Doubts()
        with EnsembleTrainer(
            self.precision, self.n_jobs, self.time_limit, self.progress
        ) as trainer:
            table = Table(X)
            targets, model._is_2d = _targets.read_targets("y", y, table.rows)
            model.n_outputs_ = len(targets)
            weights = _targets.read_weights(sample_weight, table.rows)
            data = Labelled(table, *model._learn_targets(targets, weights, doubts))
            most = trainer.affordable_rows(self.n_members, len(table.names))
            drawn = _sample.draw_rows(data, most, model._strata(data.truth), random)
            if drawn is not data:
                model._notes.append(
                    f"time_limit allowed {drawn.table.rows:,} of {table.rows:,} rows."
                )
            # Where rows come in groups, any number that tells the groups apart acts as a code.
            signals = model._signals if groups is None else None
            encoder = _sample.learn_encoder(drawn, self.column_kinds, signals, doubts)
            design = model._design(X, data, groups, X_val, y_val)
            sample = _sample.prepare(drawn, table.rows, encoder, design, model._signals, random)
            model._adopt_encoder(sample.encoder)
            model._train(trainer, sample)
        rows, encoder = sample.rows.X[: sample.training_rows], sample.encoder
        model._average_row = _explanation.average_row(rows, encoder)
        model.feature_importances_ = _explanation.importances(
            model._readings(), encoder, rows, random
        )
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(model))
        return self

    def _design(self, X: Data, data: Labelled, groups: Data, X_val: Data, y_val: Data) -> Design:
        searches = self.effort >= SEARCH_EFFORT
        design = Design(self.n_members, self.n_members, None, None, None, searches)
        if X_val is not None or y_val is not None:
            return design._replace(rows=self._validation_rows(groups, X_val, y_val))
        if groups is not None:
            design = design._replace(groups=_targets.read_groups(groups, data.table.rows))
        if self.cv is None or isinstance(self.cv, numbers.Integral):
            return design._replace(folds=int(self.cv or self.n_members))
        rows = data.truth if isinstance(X, Mapping) else X  # a dict's length is not its rows
        labels = groups if np.ndim(groups) < 2 else design.groups
        return design._replace(splits=_validation.ask_splitter(self.cv, rows, data.truth, labels))

    def _validation_rows(self, groups: Data, X_val: Data, y_val: Data) -> Labelled:
        if X_val is None or y_val is None:
            raise ValueError("fit: pass both X_val and y_val, or neither.")
        if groups is not None or self.cv is not None:
            raise ValueError("fit: X_val takes the place of folds, so leave out groups and cv.")
        table = Table(X_val)
        require_same_order(X_val, "y_val", y_val, "X_val")
        return Labelled(table, *self._encode_targets(self._read_like_y("y_val", y_val, table.rows)))

    def _read_like_y(self, what: str, y: Data, rows: int) -> list[Target]:
        targets, _ = _targets.read_targets(what, y, rows)
        if len(targets) != self.n_outputs_:
            raise ValueError(
                f"{what} has {len(targets)} targets, but the fit had {self.n_outputs_}."
            )
        return targets

    def _read_for_score(
        self, X: Data, y: Data, sample_weight: Data, rows: int
    ) -> tuple[list[Target], Array]:
        require_same_order(X, "y", y)
        require_same_order(X, "sample_weight", sample_weight)
        return self._read_like_y("y", y, rows), _targets.read_weights(sample_weight, rows)

    def _check_settings(self) -> None:
        owner = type(self).__name__
        _checks.real(f"{owner}: effort", self.effort, above=0, at_most=1000)
        _checks.integer(f"{owner}: n_members", self.n_members, 2, _MOST_MEMBERS)
        if isinstance(self.cv, (numbers.Number, str)):
            _checks.integer(f"{owner}: cv", self.cv, 2, _validation.MOST_SPLITS)
        _checks.choice(f"{owner}: precision", self.precision, PRECISIONS)
        if self.time_limit is not None:
            _checks.real(f"{owner}: time_limit", self.time_limit, above=0)
        if self.n_jobs is not None and not _checks.integer(f"{owner}: n_jobs", self.n_jobs, -4096):
            raise ValueError(f"{owner}: n_jobs must not be 0. None uses every core.")
        if self.progress is not None:
            _checks.flag(f"{owner}: progress", self.progress)

    def _learn_targets(
        self, targets: list[Target], weights: Array, doubts: Doubts
    ) -> tuple[Array, Array]:
        """Return the targets as numbers of (rows, targets), and the rows' final weights."""
        raise NotImplementedError

    def _encode_targets(self, targets: list[Target]) -> tuple[Array, Array]:
        """As `_learn_targets`, for further rows."""
        raise NotImplementedError

    def _signals(self, truth: Array, training_rows: int) -> Array:
        """Return the targets as standardised numbers of (rows, signals), the weightiest first."""
        raise NotImplementedError

    def _strata(self, truth: Array) -> Array:
        """Return a number for each row. A sample of the rows holds enough of each number."""
        return np.zeros(len(truth), np.intp)

    def _train(self, trainer: EnsembleTrainer, sample: Sample) -> None:
        raise NotImplementedError

    def _adopt_encoder(self, encoder: Encoder) -> None:
        self._encoder, self._records = encoder, RecordEncoder(encoder)
        self.column_kinds_ = {column.name: column.kind for column in encoder.columns}
        self.n_features_in_ = len(encoder.columns)
        if all(isinstance(name, str) for name in self.column_kinds_):
            self.feature_names_in_ = np.array(list(self.column_kinds_), object)

    def _blocks(self, X: Data) -> Iterator[Block]:
        check_is_fitted(self)
        return self._encoder.blocks(Table(X), type(self).__name__)

    def _matrices(self, X: Data) -> Iterable[Array]:
        if "_records" in vars(self) and (matrix := self._records.encode(X)) is not None:
            return [matrix]
        return (block.X for block in self._blocks(X))

    def _readings(self) -> list[Reading]:
        raise NotImplementedError

    def _explain(self, X: Data) -> list[Explanation]:
        """Return an explanation for each ensemble, with an axis for its results."""
        matrices, found = list(self._matrices(X)), []
        for reading in self._readings():
            parts = [
                _explanation.explain(reading, self._encoder, matrix, self._average_row)
                for matrix in matrices
            ]
            values = np.concatenate([own for own, _ in parts])
            bases = np.tile(parts[0][1], (len(values), 1))
            found.append(Explanation(values, bases, list(self.column_kinds_)))
        return found

    def export_onnx(self, path: PathLike) -> None:
        """Write an ONNX model that holds the preprocessing too. A text column is refused.

        It has an input of (rows,) for each column that is not ignored, under the column's name:
        text for a category, with "" for a gap, and else float64, with NaN for a gap. Dates are the
        seconds since 1970 on training's clock, and durations are seconds. A regressor's output is
        "prediction". A classifier's are "label" and "probabilities", with "_0", "_1", ... after
        them for several targets.
        """
        from brisknet.tabular import _export  # slow to import

        check_is_fitted(self)
        matrix = _export.encode(self._encoder)
        self._add_outputs(matrix)
        matrix.graph.write(path)

    def _add_outputs(self, matrix: "Value") -> None:
        raise NotImplementedError

    def report(self) -> str:
        """Return a table of how each column was read. `column_kinds` overrides it."""
        check_is_fitted(self)
        rows = [("Column", "Read as", "Missing", "")]
        rows += [(str(c.name), c.kind, f"{c.missing:,}", c.note) for c in self._encoder.columns]
        return Summary("\n".join([format_table(rows, "<<><"), *self._notes]))

    # The model file

    def save(self, path: PathLike) -> None:
        """Write a file that `brisknet.load` opens. It holds levels and n-grams, but no code.

        The out-of-fold predictions are left out, since they tell of the training rows.
        """
        from brisknet._io import _files

        check_is_fitted(self)
        networks, own, arrays = self._describe()
        # A splitter is code, and a list of splits tells of the training rows.
        is_count = isinstance(self.cv, numbers.Integral)
        settings = self.get_params(deep=False) | {"cv": self.cv if is_count else None}
        importances = getattr(self, "feature_importances_", None)
        description = {
            "settings": {name: _saving.describe_setting(value) for name, value in settings.items()},
            **_saving.describe_encoder(self._encoder, arrays),
            "shares": [ensemble.shares.tolist() for ensemble in self._ensembles],
            "notes": self._notes,
            "importances": None if importances is None else importances.tolist(),
            "average_row": self._average_row.tolist(),
            "is_2d": self._is_2d,
            "oof_score": float(self.oof_score_),
        }
        states = [network.__getstate__().without_optimizer_state() for network in networks]
        contents = _files.Contents(states, description | own, arrays)
        _files.save(path, self._file_kind, contents)

    def _describe(self) -> tuple[list[Network], dict[str, Any], dict[str, Array]]:
        raise NotImplementedError

    def _restore(self, contents: "Contents[Network]") -> None:
        raise NotImplementedError

    @classmethod
    def _from_contents(cls, contents: "Contents[Network]") -> Self:
        from brisknet.tabular._migration import migrate

        contents = migrate(contents)
        described = contents.description
        settings = described["settings"].items()
        model = cls(**{name: _saving.restore_setting(value) for name, value in settings})
        model._adopt_encoder(_saving.restore_encoder(described, contents.arrays))
        model._notes = restore(list[str], described["notes"], "notes")
        model._is_2d = restore(bool, described["is_2d"], "is_2d")
        model.oof_score_ = restore(float, described["oof_score"], "oof_score")
        model._restore(contents)
        model._restore_explanations(described["average_row"], described["importances"])
        return model

    def _restore_explanations(self, average_row: Any, importances: Any) -> None:
        """Format 1 has neither. There, every feature is taken to be 0 on average."""
        width = self._encoder.layout.width
        row = [0] * width if average_row is None else restore(list[float], average_row, "a row")
        if importances is not None:
            self.feature_importances_ = np.array(restore(list[float], importances, "importances"))
        if len(row) != width or (
            importances is not None and len(importances) != self.n_features_in_
        ):
            raise ValueError("the average row and the importances must fit the columns.")
        self._average_row = _explanation.average_row(np.array([row]), self._encoder)

    def _restore_ensembles(self, members: list[Network], shares: Any, outputs: list[int]) -> None:
        """Deal a file's networks out to ensembles that have so many outputs each."""
        if shares is None:  # as in format 1
            size = len(members) // len(outputs)
            shares = [[1 / max(size, 1)] * size] * len(outputs)
        shares = restore(list[list[float]], shares, "shares")
        if len(shares) != len(outputs) or sum(map(len, shares)) != len(members):
            raise ValueError("each target needs its networks, and each network a share.")
        self._ensembles, left = [], iter(members)
        for own, count in zip(shares, outputs, strict=True):
            networks = [next(left) for _ in own]
            shapes = {(member.input_shape, member.output_shapes[-1]) for member in networks}
            if shapes != {((self._encoder.layout.width,), (count,))}:
                raise ValueError("the networks do not fit the columns and the targets.")
            self._ensembles.append(Ensemble(networks, own))
