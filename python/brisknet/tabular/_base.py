"""What the tabular regressor and classifier share."""

import numbers
from collections.abc import Iterator, Mapping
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
from brisknet.tabular import _sample, _saving, _targets, _validation
from brisknet.tabular._encoding.encoder import Block, Encoder
from brisknet.tabular._ensemble import Workshop
from brisknet.tabular._reading.doubts import Doubts
from brisknet.tabular._reading.table import Table, require_same_order
from brisknet.tabular._sample import Design, Labelled, Sample
from brisknet.tabular._schema import restore
from brisknet.tabular._targets import Target

if TYPE_CHECKING:
    from brisknet._io._files import Contents

_MOST_MEMBERS = 100


class BaseTabular(BaseEstimator):  # type: ignore[misc]
    _file_kind: ClassVar[str]
    _notes: list[str]  # the lines of the report below the columns
    n_outputs_: int

    def __init__(
        self,
        *,
        effort: float = 1.0,
        n_members: int = 10,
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
            X: A pandas, polars or Arrow table, a dict of columns, a list of records, or an array.
            y: (rows,) or (rows, targets).
            sample_weight: A factor on each row's loss. Only their ratios matter.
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
        with Workshop(self.precision, self.n_jobs, self.time_limit, self.progress) as workshop:
            table = Table(X)
            targets, model._is_2d = _targets.read_targets("y", y, table.rows)
            model.n_outputs_ = len(targets)
            weights = _targets.read_weights(sample_weight, table.rows)
            data = Labelled(table, *model._learn_targets(targets, weights, doubts))
            most = workshop.affordable_rows(self.n_members, len(table.names))
            drawn = _sample.draw_rows(data, most, model._strata(data.truth), random)
            if drawn is not data:
                model._notes.append(
                    f"time_limit allowed {drawn.table.rows:,} of {table.rows:,} rows."
                )
            encoder = _sample.learn_encoder(drawn, self.column_kinds, doubts)
            model._adopt_encoder(encoder)
            design = model._design(X, data, groups, X_val, y_val)
            model._train(workshop, _sample.prepare(drawn, table.rows, encoder, design, random))
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(model))
        return self

    def _design(self, X: Data, data: Labelled, groups: Data, X_val: Data, y_val: Data) -> Design:
        design = Design(self.n_members, self.n_members, None, None, None)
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

    def _strata(self, truth: Array) -> Array:
        """Return a number for each row. A sample of the rows holds enough of each number."""
        return np.zeros(len(truth), np.intp)

    def _train(self, workshop: Workshop, sample: Sample) -> None:
        raise NotImplementedError

    def _adopt_encoder(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self.column_kinds_ = {column.name: column.kind for column in encoder.columns}
        self.n_features_in_ = len(encoder.columns)
        if all(isinstance(name, str) for name in self.column_kinds_):
            self.feature_names_in_ = np.array(list(self.column_kinds_), object)

    def _blocks(self, X: Data) -> Iterator[Block]:
        check_is_fitted(self)
        return self._encoder.blocks(Table(X), type(self).__name__)

    def report(self) -> str:
        """Return a table of how each column was read. `column_kinds` overrides it."""
        check_is_fitted(self)
        rows = [("Column", "Read as", "Missing", "")]
        rows += [(str(c.name), c.kind, f"{c.missing:,}", c.note) for c in self._encoder.columns]
        return Summary("\n".join([format_table(rows, "<<><"), *self._notes]))

    # The model file

    def save(self, path: PathLike) -> None:
        """Write a file that `brisknet.load` opens. It holds the categories' names, but no code.

        The out-of-fold predictions are left out, since they tell of the training rows.
        """
        from brisknet._io import _files

        check_is_fitted(self)
        networks, own, arrays = self._describe()
        # A splitter is code, and a list of splits tells of the training rows.
        is_count = isinstance(self.cv, numbers.Integral)
        settings = self.get_params(deep=False) | {"cv": self.cv if is_count else None}
        description = {
            "settings": {name: _saving.describe_setting(value) for name, value in settings.items()},
            **_saving.describe_encoder(self._encoder),
            "notes": self._notes,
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
        model._adopt_encoder(_saving.restore_encoder(described))
        model._notes = restore(list[str], described["notes"], "notes")
        model._is_2d = restore(bool, described["is_2d"], "is_2d")
        model.oof_score_ = restore(float, described["oof_score"], "oof_score")
        model._restore(contents)
        return model

    def _require_fitting(self, members: list[Network], outputs: int) -> None:
        """Refuse a file whose networks do not go with its columns and targets."""
        shapes = {(member.input_shape, member.output_shapes[-1]) for member in members}
        if shapes != {((self._encoder.layout.width,), (outputs,))}:
            raise ValueError("the networks do not fit the columns and the targets.")
