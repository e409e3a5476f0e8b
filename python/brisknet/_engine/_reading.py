"""Reads and checks users' data for one network."""

import functools
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from brisknet._base import _checks
from brisknet._base._types import Array, Data
from brisknet._data import _arrays, _sequences
from brisknet._data._examples import Examples
from brisknet._data._sequences import is_free
from brisknet._engine import _codes, _targets, _tokens
from brisknet._engine._engine import Engine
from brisknet._engine._objective import Objective
from brisknet._engine._targets import read_targets
from brisknet.layers import Dense, Standardize
from brisknet.layers._int8 import Int8Dense

__all__ = ["FeatureNames", "Reader", "TargetNames", "read_targets", "require_weight"]

# For each input, the columns of the data frame that it was last trained on.
FeatureNames: TypeAlias = tuple[tuple[str, ...] | None, ...]
# The same for the targets, by the names of the outputs that had a frame.
TargetNames: TypeAlias = Mapping[str, tuple[str, ...]]

_NONE: _targets.Given = ("", None)


def _split(what: str, given: Data, names: Sequence[str], role: str) -> Sequence[tuple[str, Data]]:
    """Return the data of each input or output, with the words by which messages name it."""
    if type(given) is not np.ndarray and isinstance(given, Mapping):  # the second test is slow
        parts = _checks.by_name(what, given, names)
    elif len(names) == 1:
        return ((what, given),)
    elif isinstance(given, (list, tuple)) and len(given) == len(names):
        parts = list(given)
    else:
        keys = ", ".join(f"{name!r}: ..." for name in names)
        raise TypeError(f"{what} must be a dict with an entry for each {role}: {{{keys}}}.")
    return [(f"{what}[{name!r}]", part) for name, part in zip(names, parts, strict=True)]


def require_weight(operation: str, total: float) -> None:
    if not total:
        raise ValueError(f"{operation}: every row's weight is zero. Give some a positive weight.")


class Reader:
    """`what` and `prefix` open the messages, as in "predict: X" and "fit:".

    Attributes:
        feature_names, target_names: Data frames must keep these columns in their order.
    """

    def __init__(self, engine: Engine, objective: Objective) -> None:
        self._engine, self._objective = engine, objective
        self._architecture = architecture = engine.architecture
        self._input_names = [port.name for port in architecture.graph.inputs]
        self._output_names = [output.name for output in architecture.outputs]
        # The layers that read each input.
        self._readers: list[list[int]] = [[] for _ in self._input_names]
        for layer, sources, _ in architecture.operations:
            for source in sources:
                if source < len(self._readers):
                    self._readers[source].append(layer)
        self.feature_names: FeatureNames = (None,) * len(self._input_names)
        self.target_names: TargetNames = {}
        self.vocabularies = _tokens.vocabularies(architecture)
        self._free_inputs = [
            i for i in range(len(self._readers)) if is_free(architecture.shapes[i])
        ]

    @functools.cached_property
    def code_columns(self) -> list[_codes.CodeColumn]:
        return _codes.code_columns(self._architecture, is_new=False)

    def parts(self, what: str, X: Data) -> Sequence[tuple[str, Data]]:
        """Return the user's data for each input, with its name for messages."""
        return _split(what, X, self._input_names, "input")

    def column_names(self, X: Data, earlier: FeatureNames) -> FeatureNames:
        """Return the columns of the data frames in X, and `earlier`'s for what is no frame."""
        if type(X) is np.ndarray:
            return earlier
        pairs = zip(self.parts("X", X), earlier, strict=True)
        return tuple([_arrays.column_names(part) or names for (_, part), names in pairs])

    def refuse_reordered(self, what: str, X: Data, expected: FeatureNames) -> None:
        for (name, part), names in zip(self.parts(what, X), expected, strict=True):
            _arrays.refuse_reordered(name, part, names)

    def target_columns(self, what: str, y: Data, earlier: TargetNames) -> TargetNames:
        """Refuse frames in y that have moved `earlier`'s columns, and add their columns to it."""
        if type(y) is np.ndarray:
            return earlier
        found, names = dict(earlier), self._output_names
        for output, (name, part) in zip(names, _split(what, y, names, "output"), strict=True):
            _arrays.refuse_reordered(name, part, earlier.get(output))
            if (columns := _arrays.column_names(part)) is not None:
                found[output] = columns
        return found

    def inputs(self, what: str, X: Data) -> tuple[Data, ...]:
        """Return one example a row for each input, as an array, `Sequences` or a CSR matrix."""
        if type(X) is np.ndarray and len(self._readers) == 1:  # the usual case, a little sooner
            return (self._input(0, what, X),)
        parts = self.parts(what, X)
        inputs = tuple([self._input(index, *part) for index, part in enumerate(parts)])
        if len(parts) > 1:
            _arrays.refuse_misaligned(parts)
        for index in range(1, len(inputs)):
            if inputs[index].shape[0] != inputs[0].shape[0]:
                raise ValueError(
                    f"{parts[index][0]} has {inputs[index].shape[0]} rows, but "
                    f"{self._input_names[0]!r} has {inputs[0].shape[0]}. Pass one row of each "
                    "input for each example."
                )
        return inputs

    def _input(self, index: int, what: str, given: Data) -> Data:
        architecture, readers = self._architecture, self._readers[index]
        shape = architecture.shapes[index]
        label = architecture.labels[readers[0]] if readers else "the network"
        if not _arrays.is_sparse(given):
            _arrays.refuse_reordered(what, given, self.feature_names[index])
            read = _sequences.as_input if is_free(shape) else _arrays.as_rows
            return read(what, given, shape, label)
        if any(isinstance(architecture.layers[reader], Int8Dense) for reader in readers):
            return self._input(index, what, given.toarray())
        for reader in readers:
            if not isinstance(layer := architecture.layers[reader], Dense):
                reason = "Centring would fill in the zeros. " * isinstance(layer, Standardize)
                raise TypeError(
                    f"{what} is sparse, which needs Dense as the first layer, not "
                    f"{architecture.labels[reader]}. {reason}Start with Dense, or pass X.toarray()."
                )
        return _arrays.as_csr(what, given, shape, label)

    def explain(self, what: str, X: Data, error: ValueError) -> ValueError:
        """Return the user's error for one that the core has raised while it read X."""
        core = self._engine.core
        if isinstance(error, core.NonFiniteError):
            name, part = self.parts(what, X)[index := error.args[0]]
            part = self._input(index, name, part) if index in self._free_inputs else part
            return self._engine.non_finite_error(name, part, error)
        try:
            inputs = self.inputs(what, X)
            self.check_tokens(what, X, inputs)
            for index in self._free_inputs[:1]:
                self.lengths(what, inputs, index)
        except ValueError as explained:
            return explained
        return error

    def check_tokens(self, what: str, X: Data, inputs: Sequence[Data]) -> None:
        for vocabulary in self.vocabularies:
            vocabulary.check(self.parts(what, X)[vocabulary.input][0], inputs[vocabulary.input])

    def lengths(self, what: str, inputs: Sequence[Data], value: int) -> Array:
        """Check that the layers can take each row's length, and return a value's."""
        try:
            starts = self._engine.native.step_starts(tuple(map(self._engine.view, inputs)), value)
        except ValueError as error:
            raise ValueError(f"{what}'s {error}") from None
        return np.diff(starts)

    def examples(
        self,
        prefix: str,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        scan: bool = True,
        is_held_out: bool = False,
    ) -> Examples:
        """Check everything about some data.

        Without `scan`, X's values are left to the forward pass, which checks them as it reads.
        """
        engine, what = self._engine, f"{prefix} X"
        inputs = self.inputs(what, X)
        if type(y) is np.ndarray and sample_weight is None and self._takes_as_it_is(inputs, y):
            if scan:
                self.scan(what, X, inputs, is_whole_set=prefix == "fit:", is_held_out=is_held_out)
            own = _targets.read(engine, self._objective.losses[0], y, (f"{prefix} y", y), _NONE)
            return Examples(inputs, own[:1], own[1:])
        rows = inputs[0].shape[0]
        given = _split(f"{prefix} y", y, self._output_names, "output")
        factors = self._weights(f"{prefix} sample_weight", sample_weight)
        if self.target_names:
            self.target_columns(f"{prefix} y", y, self.target_names)
            for output, weights in zip(self._output_names, factors, strict=True):
                _arrays.refuse_reordered(*weights, self.target_names.get(output))
        if type(X) is not np.ndarray or type(y) is not np.ndarray:
            _arrays.refuse_misaligned([*self.parts(what, X), *given, *factors])
        losses = self._objective.losses
        arrays: list[Data] = [
            _sequences.as_sequences(*part, _arrays.with_gaps)
            if loss.is_free
            else _arrays.with_gaps(*part)
            for loss, part in zip(losses, given, strict=True)
        ]
        for (name, _), array in zip(given, arrays, strict=True):
            if array.shape[:1] != (rows,) or 0 in array.shape:
                raise ValueError(
                    f"{name} has shape {array.shape}, but X has {rows} rows. Pass one target a row."
                )
        if self._free_inputs:
            self._check_lengths(what, inputs, [name for name, _ in given], arrays)
            parts = self.parts(what, X)
            _sequences.refuse_misaligned_steps(
                [parts[index] for index in self._free_inputs]
                + [part for loss, part in zip(losses, given, strict=True) if loss.is_free]
            )
        if scan:
            self.scan(what, X, inputs, is_whole_set=prefix == "fit:", is_held_out=is_held_out)
        read = [
            _targets.read(engine, *own) for own in zip(losses, arrays, given, factors, strict=True)
        ]
        targets, weights = zip(*read, strict=True)
        return Examples(inputs, targets, weights)

    def _takes_as_it_is(self, inputs: Sequence[Data], y: Array) -> bool:
        """Whether an array of targets needs no converting, and nothing to be aligned with it."""
        return (
            len(inputs) == len(self._output_names) == 1
            and not self._free_inputs
            and y.dtype.kind in "iuf"
            and y.dtype.isnative
            and y.itemsize <= 8
            and y.shape[:1] == inputs[0].shape[:1]
            and y.size > 0
        )

    def scan(
        self,
        what: str,
        X: Data,
        inputs: Sequence[Data],
        *,
        is_whole_set: bool = False,
        is_held_out: bool = False,
    ) -> None:
        """Check every value of the `inputs` that were read from X."""
        self.check_tokens(what, X, inputs)
        for (name, part), read in zip(self.parts(what, X), inputs, strict=True):
            self._engine.check_finite(name, read, part)
        for codes in self.code_columns:
            name = self.parts(what, X)[codes.input][0]
            codes.check(
                name,
                inputs[codes.input],
                is_whole_set=is_whole_set,
                is_held_out=is_held_out,
            )

    def _check_lengths(
        self, what: str, inputs: Sequence[Data], names: Sequence[str], targets: Sequence[Data]
    ) -> None:
        self.lengths(what, inputs, self._free_inputs[0])
        for loss, name, y in zip(self._objective.losses, names, targets, strict=True):
            if (
                loss.is_free
                and (wrong := y.lengths != (steps := self.lengths(what, inputs, loss.value))).any()
            ):
                row = wrong.argmax()
                raise ValueError(
                    f"{name} has {y.lengths[row]} targets in row {row}, but the output has "
                    f"{steps[row]} steps there. Give a target for each step. For one target a "
                    "row, end the last recurrent layer without return_sequences, or pool."
                )

    def _weights(self, what: str, given: Data) -> Sequence[tuple[str, Data]]:
        """Return each output's weights, from one array for all or a dict with one for some."""
        names = self._output_names
        if given is None or not isinstance(given, Mapping):
            return [(what, given)] * len(names)
        parts = _checks.by_name(what, given, names, required=False)
        return [(f"{what}[{name!r}]", part) for name, part in zip(names, parts, strict=True)]

    def batch(
        self, operation: str, X: Data, y: Data, sample_weight: Data, *, scan: bool = True
    ) -> Examples:
        """As `examples`, for data that stands alone and so must weigh something."""
        examples = self.examples(f"{operation}:", X, y, sample_weight, scan=scan)
        if sample_weight is not None:
            require_weight(operation, examples.total_weight())
        return examples
