"""Prediction a step at a time, for sequences that are still arriving."""

from typing import Any, NamedTuple, Self

import numpy as np

from brisknet._base._types import Array, Data
from brisknet._data import _arrays
from brisknet._data._sequences import is_free
from brisknet._engine._architecture import Architecture
from brisknet._engine._engine import Engine
from brisknet._engine._model import Model
from brisknet._engine._reading import FeatureNames
from brisknet._engine._state import Config


def _with_free_lengths(model: Model) -> Engine:
    """Return an engine with a copy of the weights, whose sequences may have any length."""
    architecture, graph = model.architecture, model.config.graph
    tokens = {vocabulary.input for vocabulary in model.reader.vocabularies}
    ports = tuple(
        port._replace(shape=(None, *port.shape[1:]))
        if len(port.shape) == 2 or i in tokens
        else port
        for i, port in enumerate(graph.inputs)
    )
    if not any(is_free(port.shape) for port in ports):
        raise ValueError("no input is a sequence. Use predict")
    scaled = [output for output in architecture.outputs if output.scale is not None]
    free = Architecture(graph._replace(inputs=ports), [output.name for output in scaled])
    weights = model.engine.get_weights()
    for output in scaled:
        for position in architecture.positions(output.scale or 0):
            steps = weights[position].reshape(-1, *free.tensors[position].shape)
            if (steps != steps[0]).any():
                raise ValueError(
                    f"the targets of {output.name!r} have a scale for each step. Build the network "
                    "with None for its length"
                )
            weights[position] = steps[0]
    engine = Engine(free, model.engine.precision, model.engine.seed)
    engine.put_weights(weights)
    return engine


class _Pickled(NamedTuple):
    config: Config
    weights: list[Array]
    feature_names: FeatureNames
    state: Array | None
    isa: str  # whose vectors set the layout of the state


class Stream:
    """Takes sequences one step at a time, and keeps what the layers remember of the earlier steps.

    `Network.stream` makes one. It uses the weights of that moment, and belongs to one thread.
    `copy.copy` and `copy.deepcopy` give a stream that goes on by itself and shares the weights.
    """

    def __init__(self, model: Model) -> None:
        self._model, self._feature_names = model, model.reader.feature_names
        try:
            self._engine = _with_free_lengths(model)
            self._state_size = self._engine.native.state_size()
        except ValueError as error:
            cause = str(error).removeprefix("Network: ").removesuffix(".")
            raise ValueError(
                f"stream: this network cannot take one step at a time: {cause}."
            ) from None
        shapes = [port.shape for port in self._engine.architecture.graph.inputs]
        self._inputs = [(shape[is_free(shape) :], is_free(shape)) for shape in shapes]
        self._state: Array | None = None

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _state=None if self._state is None else self._state.copy())
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.__copy__()  # a step changes nothing but the state

    def __getstate__(self) -> _Pickled:
        config, engine = self._model.config, self._engine
        return _Pickled(
            config, engine.get_weights(), self._feature_names, self._state, engine.core.isa
        )

    def __setstate__(self, saved: _Pickled) -> None:
        Stream.__init__(self, Model(saved.config))
        if saved.state is not None and saved.isa != (isa := self._engine.core.isa):
            raise ValueError(
                f"Stream: its state was pickled with the instruction set {saved.isa!r}, but this "
                f"process uses {isa!r}. Give the sequences to a new stream, or set BRISKNET_ISA "
                "to the same value in both processes."
            )
        self._engine.put_weights(saved.weights)
        self._feature_names = saved.feature_names
        self._state = None if saved.state is None else saved.state.copy()  # it may be read-only

    def step(self, x: Data) -> Any:
        """Take the next step of each sequence, and return the output for the sequences so far.

        That is what `predict` gives for them, or its last step. Bad input changes nothing.

        Args:
            x: (rows, channels), or (rows,) tokens, or a dict of those by input. Each row is a
                sequence of its own, and their number stays the same until `reset()`.
        """
        reader, core = self._model.reader, self._engine.core
        parts, inputs = reader.parts("step: x", x), []
        if len(parts) > 1:
            _arrays.refuse_misaligned(parts)
        for (what, part), (shape, has_steps), names in zip(
            parts, self._inputs, self._feature_names, strict=True
        ):
            _arrays.refuse_reordered(what, part, names)
            rows = _arrays.as_rows(what, part, shape, "a step")
            inputs.append(rows.reshape(len(rows), 1, -1) if has_steps else rows)
        state = self._state
        if state is None:
            state = np.zeros((len(inputs[0]), self._state_size), self._engine.dtype)
        for (what, _), rows in zip(parts, inputs, strict=True):
            if len(rows) != len(state):
                raise ValueError(
                    f"{what} has {len(rows)} rows, but the stream follows {len(state)} sequences. "
                    "Pass a row for each, or call reset() to begin others."
                )
        try:
            outputs = self._engine.native.stream(tuple(inputs), state)
        except core.NonFiniteError as error:
            what, part = parts[error.args[0]]
            raise self._engine.non_finite_error(what, part, error) from None
        except core.TokenError:
            reader.check_tokens("step: x", x, inputs)
            raise
        self._state = state
        return self._model.by_output(outputs)

    def reset(self, rows: Any = None) -> None:
        """Forget all earlier steps, so that new sequences begin.

        Args:
            rows: Indices or a mask of (rows,), to forget only those sequences.
        """
        if rows is None:
            self._state = None
        elif self._state is not None and np.size(rows):
            try:
                self._state[np.asarray(rows)] = 0
            except IndexError:
                count = len(self._state)
                raise ValueError(
                    f"reset: rows is {rows!r}, but the stream follows {count} sequences. Pass a "
                    f"list of indices from 0 to {count - 1}, or a mask of {count} booleans."
                ) from None
