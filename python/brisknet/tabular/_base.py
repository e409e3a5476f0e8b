"""What the tabular regressor and classifier share."""

import numbers
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from brisknet._base import _checks
from brisknet._base._types import Array, Data, PathLike
from brisknet._data import _arrays
from brisknet._engine._state import PRECISIONS
from brisknet.network import Network
from brisknet.tabular._encoder import Encoder
from brisknet.tabular._ensemble import Rows, Workshop
from brisknet.tabular._frames import Table, is_missing

if TYPE_CHECKING:
    from brisknet._io._files import Contents

_MOST_MEMBERS = 100


class Target(NamedTuple):
    """One column of y, and what messages call it."""

    name: str
    values: Array


class Sample(NamedTuple):
    """The encoded training table.

    Attributes:
        used: The rows that count. The others weigh nothing, and are only predicted.
        weights: Of those rows, with a mean of 1; None where all are equal.
    """

    X: Array
    used: Array
    weights: Array | None
    members: int
    random: np.random.RandomState

    def rows(self, y: Array) -> Rows:
        """Pair the used rows with their targets, and deal them out to folds in order of target."""
        order = np.lexsort((self.random.rand(len(y)), y.reshape(len(y), -1)[:, 0]))
        folds = np.empty(len(y), np.intp)
        folds[order] = np.arange(len(y)) % self.members
        X = self.X if len(y) == len(self.X) else self.X[self.used]
        return Rows(X, y, self.weights, folds, self.random)


def read_targets(owner: str, y: Data, rows: int) -> tuple[list[Target], bool]:
    """Return the columns of y, and whether it had two axes."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    y = _arrays.from_tensor(y)
    named: list[tuple[Any, Array]]
    held = nw.from_native(y, pass_through=True, allow_series=True)
    if isinstance(held, (nw.DataFrame, nw.Series)):
        is_2d = isinstance(held, nw.DataFrame)
        series = list(held.iter_columns()) if isinstance(held, nw.DataFrame) else [held]
        # With a gap, NumPy's form of a column may hold a stand-in that looks like a value.
        named = [
            (s.name, _objects(s.to_list()) if s.null_count() else s.to_numpy()) for s in series
        ]
    else:
        _arrays.refuse_masked("y", y)
        array = np.asarray(y.toarray() if _arrays.is_sparse(y) else y)
        if array.dtype.kind == "U" and isinstance(y, (list, tuple)):
            array = np.array(y, object)  # or a NaN among the labels would become "nan"
        if array.ndim not in (1, 2):
            raise ValueError(f"y must have shape (rows,) or (rows, targets), not {array.shape}.")
        is_2d = array.ndim == 2
        named = list(enumerate(array.T)) if is_2d else [(None, array)]
    if not named:
        raise ValueError("y has no columns. Pass at least one target.")
    targets = [
        Target("y" if name in (None, "") else f"y (column {name!r})", v) for name, v in named
    ]
    for target in targets:
        check_target(target, rows)
    return targets, is_2d


def _objects(values: list[Any]) -> Array:
    return np.fromiter(values, object, len(values))


def _is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else is_missing(value)


def check_target(target: Target, rows: int) -> None:
    name, values = target
    if len(values) != rows:
        raise ValueError(f"{name} has {len(values)} rows, but X has {rows}. Pass one target a row.")
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be real.")
    is_text = values.dtype.kind in "OUT"
    missing = np.array(list(map(_is_blank, values))) if is_text else values != values
    if missing.any():
        raise ValueError(
            f"{name} is missing (NaN) in {missing.sum()} of its rows, first in row "
            f"{missing.argmax()}. Drop those rows, or fill them in."
        )
    if values.dtype.kind == "f" and (infinite := np.isinf(values)).any():
        raise ValueError(
            f"{name} holds infinity in row {infinite.argmax()}. Drop or mend that row."
        )


def _read_weights(given: Data, rows: int) -> Array:
    if given is None or isinstance(given, numbers.Real):
        given = np.full(rows, 1.0 if given is None else given)
    finite = _arrays.as_finite("sample_weight", given, np.float64)
    return _arrays.as_sample_weight("sample_weight", finite, rows)


class BaseTabular(BaseEstimator):  # type: ignore[misc]
    _file_kind: ClassVar[str]
    n_outputs_: int

    def __init__(
        self,
        *,
        effort: float = 1.0,
        n_members: int = 10,
        column_kinds: Mapping[Any, str] | None = None,
        time_limit: float | None = None,
        precision: str = "float32",
        n_jobs: int | None = None,
        progress: bool | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.effort = effort
        self.n_members = n_members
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

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Learn from a table. If this fails or is interrupted, an earlier fit stays as it was.

        Args:
            X: A pandas, polars or Arrow table, or an array.
            y: (rows,) or (rows, targets).
            sample_weight: A factor on each row's loss. Only their ratios matter.
        """
        owner = type(self).__name__
        self._check_settings()
        with Workshop(self.precision, self.n_jobs, self.time_limit, self.progress) as workshop:
            table = Table(X)
            targets, is_2d = read_targets(owner, y, table.rows)
            model = type(self)(**self.get_params(deep=False))
            model._is_2d, model.n_outputs_ = is_2d, len(targets)
            weights = _read_weights(sample_weight, table.rows)
            truth, weights = model._learn_targets(targets, weights)
            used = np.flatnonzero(weights)
            if not len(used):
                raise ValueError("fit: every row's weight is zero. Give some a positive weight.")
            if len(used) < 2:
                raise ValueError("fit: 1 sample is too few. Pass at least two rows of some weight.")
            model._adopt_encoder(Encoder.learn(table, self.column_kinds, used))
            relative = weights[used] / weights.max()
            sample = Sample(
                model._encoder.encode(table, owner),
                used,
                None if relative.min() == 1 else relative / relative.mean(),
                min(self.n_members, len(used)),
                check_random_state(self.random_state),
            )
            model._train(workshop, sample, truth)
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(model))
        return self

    def _check_settings(self) -> None:
        owner = type(self).__name__
        _checks.real(f"{owner}: effort", self.effort, above=0, at_most=1000)
        _checks.integer(f"{owner}: n_members", self.n_members, 2, _MOST_MEMBERS)
        _checks.choice(f"{owner}: precision", self.precision, PRECISIONS)
        if self.time_limit is not None:
            _checks.real(f"{owner}: time_limit", self.time_limit, above=0)
        if self.n_jobs is not None and not _checks.integer(f"{owner}: n_jobs", self.n_jobs, -4096):
            raise ValueError(f"{owner}: n_jobs must not be 0. None uses every core.")
        if self.progress is not None:
            _checks.flag(f"{owner}: progress", self.progress)

    def _learn_targets(self, targets: list[Target], weights: Array) -> tuple[Array, Array]:
        """Return the targets as numbers of (rows, targets), and the rows' final weights."""
        raise NotImplementedError

    def _train(self, workshop: Workshop, sample: Sample, truth: Array) -> None:
        raise NotImplementedError

    def _adopt_encoder(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self.column_kinds_ = {column.name: column.kind for column in encoder.columns}
        self.n_features_in_ = len(encoder.columns)
        if all(isinstance(name, str) for name in self.column_kinds_):
            self.feature_names_in_ = np.array(list(self.column_kinds_), object)

    def _blocks(self, X: Data) -> Iterator[Array]:
        check_is_fitted(self)
        return self._encoder.blocks(Table(X), type(self).__name__)

    def report(self) -> str:
        """Return a table of how each column was read. `column_kinds` overrides it."""
        check_is_fitted(self)
        return self._encoder.report()

    # The model file

    def save(self, path: PathLike) -> None:
        """Write a file that `brisknet.load` opens. It holds the categories' names, but no code.

        The out-of-fold predictions are left out, since they tell of the training rows.
        """
        from brisknet._io import _files

        check_is_fitted(self)
        networks, own, arrays = self._describe()
        description = {
            "settings": {k: _to_json(v) for k, v in self.get_params(deep=False).items()},
            "encoder": self._encoder.describe(),
            "is_2d": self._is_2d,
            "oof_score": float(self.oof_score_),
        }
        contents = _files.Contents(networks, description | own, arrays)
        _files.save(path, self._file_kind, contents, optimizer_state=False)

    def _describe(self) -> tuple[list[Network], dict[str, Any], dict[str, Array]]:
        raise NotImplementedError

    def _restore(self, contents: "Contents") -> None:
        raise NotImplementedError

    @classmethod
    def _from_contents(cls, contents: "Contents") -> Self:
        described = contents.description
        model = cls(**{name: _from_json(value) for name, value in described["settings"].items()})
        model._adopt_encoder(Encoder.restore(described["encoder"]))
        model._is_2d, model.oof_score_ = described["is_2d"], described["oof_score"]
        model._restore(contents)
        # One prediction shows that the parts fit together.
        model._predict_encoded(np.zeros((1, model._encoder.layout.width), np.float32))
        return model

    def _predict_encoded(self, X: Array) -> Any:
        raise NotImplementedError


def _to_json(value: Any) -> Any:
    """Keep the types of a dict's keys, which JSON would make text. A generator becomes None."""
    if isinstance(value, Mapping):
        return {"pairs": [[_to_json(key), _to_json(item)] for key, item in value.items()]}
    if isinstance(value, (list, tuple)):
        return list(map(_to_json, value))
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, (str, int, float)) else None


def _from_json(value: Any) -> Any:
    if isinstance(value, dict):
        return dict(value["pairs"])
    return list(map(_from_json, value)) if isinstance(value, list) else value
