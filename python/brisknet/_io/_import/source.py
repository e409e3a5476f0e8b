"""What the importers share: the order of the axes of inputs and outputs, and the final check."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from brisknet import layers
from brisknet._base._types import Array, Shape
from brisknet._engine._output_loss import UNSTATED
from brisknet._io._import.assembly import assemble
from brisknet._io._import.axes import beside
from brisknet._io._import.outputs import Output
from brisknet._io._import.tensors import MisfitError, Node, Tensor, Traced
from brisknet.layers._graph import trace

CHANNELS_FIRST_REMEDY = (
    "move the channels last, in input_shape and in the data: np.moveaxis(X, 1, -1)."
)
# What a rule raises for settings that it lacks or that make no sense.
REFUSALS = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError)
# Stand in for a free length, in turn, until one fits the model's windows and position tables.
_LENGTHS = (23, 7, 263)
_LONG = 1100
_MOST_ATTEMPTS = 64
# Beyond this an output's value is a mask, whose size must not excuse errors in the others.
_MASKED = 1e4
# Of a difference, relative to an output's largest value. Rounding stays far below it.
_TOLERANCES = {"float32": 1e-3, "float64": 1e-6}

# Turns a batch from brisknet's order of axes to the source's, or back.
Order: TypeAlias = Callable[[Array], Array]
ORDERS: dict[str, Order] = {
    "same": lambda batch: batch,
    "channels first": lambda batch: np.moveaxis(batch, -1, 1),
    "steps first": lambda batch: batch.swapaxes(0, 1),
    "one channel": lambda batch: batch[:, None],
    "one value": lambda batch: batch[:, 0],
    "no rows": lambda batch: batch[0],
}


class Reading(NamedTuple):
    """One way in which the source may take an input."""

    shape: Shape
    order: str  # among `ORDERS`
    dtype: Any
    rows: int | None = None  # if the source takes no other number


class UnsupportedError(ValueError):
    """Lists all that keeps a model from being imported."""

    def __init__(self, problems: Mapping[str, Sequence[str]]) -> None:
        """`problems` holds the places in the model for each reason."""
        self.count = sum(map(len, problems.values()))
        lines = [
            f"\n- {reason.rstrip('.')} (at {places[0]}"
            + (f" and {len(places) - 1} more)" if places[1:] else ")")
            for reason, places in problems.items()
        ]
        super().__init__(f"brisknet cannot translate these parts of the model:{''.join(lines)}")


class Source(Protocol):
    """A model in another library.

    Attributes:
        readings: For each input by its name, the ways to try, the likeliest first.
        channels_first: Whether its library holds images so. None if it never does.
        keeps_name: Whether a single output has a name of its own.
    """

    readings: dict[str, list[Reading]]
    precision: str
    channels_first: bool | None
    keeps_name: bool

    def trace(self, inputs: dict[str, Traced], dtypes: Sequence[Any]) -> dict[str, Tensor]: ...

    def run(self, inputs: dict[str, Array]) -> list[Array]: ...


def _excess(ours: Array, theirs: Array, tolerance: float) -> float:
    """Return the largest difference that rounding does not explain, or 0."""
    if ours.shape != theirs.shape:
        return np.inf
    theirs = theirs.astype(np.float64)
    differences, sizes = abs(ours - theirs), abs(theirs)
    is_mask = (sizes >= _MASKED) & (differences <= 1e-6 * sizes)
    allowed = tolerance * sizes[~is_mask].max(initial=1e-3)
    return float(differences[~is_mask & ~(differences <= allowed)].max(initial=0))


class Translation:
    """A source model as values of a graph, for one reading of each input."""

    def __init__(self, source: Source, readings: Sequence[Reading], length: int) -> None:
        self.source, self._length = source, length
        self.readings = dict(zip(source.readings, readings, strict=True))
        self._fixed_rows = next((reading.rows for reading in readings if reading.rows), None)
        self._nodes, traced = {}, {}
        for name, (shape, order, dtype, _) in self.readings.items():
            shape = tuple(extent or length for extent in shape)
            node = self._nodes[name] = Node(None, (), shape, self._fixed_rows or 2)
            node.is_whole = np.dtype(dtype).kind != "f"
            traced[name] = Traced(node, ORDERS[order](node.index()))
        firsts = [
            name
            for name, r in self.readings.items()
            if r.order in ("channels first", "one channel")
        ]
        self._outputs, signals = {}, [self._nodes[name] for name in firsts]
        for name, x in source.trace(traced, [reading.dtype for reading in readings]).items():
            try:
                if not isinstance(x, Traced) and x.shape[:1] == (node.rows,):
                    starts = node.index().reshape(node.rows, -1)[:, 0]
                    x = beside(x, Traced(node, starts.reshape(-1, *[1] * (len(x.shape) - 1))), [])
                if not isinstance(x, Traced):
                    raise ValueError("it has no rows, and does not depend on the input")
                self._outputs[name] = Output(x, source.channels_first, signals)
            except ValueError as error:
                raise UnsupportedError({str(error): [f"the output {name!r}"]}) from None
        inputs = {
            node: layers.Input(self.readings[name].shape, name)
            for name, node in self._nodes.items()
        }
        ends = {name: output.node for name, output in self._outputs.items()}
        is_named = source.keeps_name and len(ends) == 1
        self.inputs = list(inputs.values())
        self.outputs = assemble(inputs, ends, next(iter(ends)) if is_named else None)

    def default_losses(self) -> dict[str, str]:
        """Return the losses of the outputs whose activations do not tell theirs."""
        losses = {}
        for name, output in self._outputs.items():
            layer, shape = output.node.layer, output.node.shape
            activation = layer.activation_name if layer else "linear"
            if activation == "linear":  # classifiers end so too, and leave the rest to the loss
                losses[name] = UNSTATED
            elif activation == "softmax" and (len(shape) > 1 or shape[-1] == 1):
                losses[name] = "mse"
        return losses

    def layers_for_implied_channel(self) -> list[layers.Layer] | None:
        """If the model is a stack that begins by giving its input a channel, return the rest."""
        graph = trace(self.inputs, self.outputs)
        if self.source.keeps_name or not graph.is_stack or graph.inputs[0].name != "input":
            return None
        shape = graph.inputs[0].shape
        shaping = [layer for layer in graph.layers if layer.spatial_axes is not None]
        if len(shaping) < 2 or shaping[1].spatial_axes != len(shape):
            return None
        is_implied = isinstance(shaping[0], layers.Reshape) and shaping[0].shape == (*shape, 1)
        return [layer for layer in graph.layers if layer is not shaping[0]] if is_implied else None

    def _sample(self, length: int, seed: int = 0) -> tuple[dict[str, Array], list[Array]]:
        """Return random inputs, with other rows than were traced, and the source's outputs."""
        random = np.random.default_rng(seed)
        for draw in (random.standard_normal, random.random):  # the second suits logarithms
            X = {}
            for name, (shape, _, dtype, _) in self.readings.items():
                size = (self._fixed_rows or 3, *(extent or length for extent in shape))
                node = self._nodes[name]
                if count := node.tokens or node.is_whole * 100:
                    # Padding and masks are marked by the lowest numbers.
                    values: Array = random.integers(min(count, 3) if seed % 2 else count, size=size)
                else:
                    values = draw(size) * (1 + 2 * seed)
                X[name] = values.astype(dtype)
            given = {name: ORDERS[self.readings[name].order](X[name]).copy() for name in X}
            expected = self.source.run(given)
            if all(np.isfinite(array).all() for array in expected):
                return X, expected
        raise ValueError(
            "the model gives NaN or infinity on random inputs, so its translation cannot be "
            "checked. See that its weights are finite."
        )

    def check(self, predict: Callable[[Any], Any]) -> None:
        """Raise ValueError unless a network that was built from this predicts as the source."""
        self._compare(predict, *self._sample(self._length - 1))
        # Larger values reach further branches, and a second call shows a state that is kept.
        trials = [(self._length - 1, 1)]
        if any(None in reading.shape for reading in self.readings.values()):
            # Other remainders of a stride, and a length that shows a cut such as x[:, :512].
            trials += [(length, 0) for length in (self._length + 1, self._length + 2, _LONG)]
        for length, seed in trials:
            try:
                sample = self._sample(length, seed)
            except ValueError:
                continue  # the source does not take it either
            self._compare(predict, *sample)

    def _compare(
        self, predict: Callable[[Any], Any], X: dict[str, Array], expected: list[Array]
    ) -> None:
        batches = list(X.values())
        found = predict(X if len(X) > 1 else batches[0])
        for (name, output), array in zip(self._outputs.items(), expected, strict=True):
            ours = found[name] if isinstance(found, dict) else found
            theirs = output.arrange(array, len(batches[0])) if array.size == ours.size else array
            difference = _excess(ours, theirs, _TOLERANCES[self.source.precision])
            if difference != 0:
                raise ValueError(
                    f"on a random input, the translation's {name!r} differs from the model's by "
                    f"{difference:.3g}. The model may draw random numbers, keep a state, "
                    "or compute with the number of rows or with a free length. Take that "
                    "out, or give the length as a number in input_shape."
                )


def translate(source: Source) -> Translation:
    """Return the translation for the first reading of the inputs that fits the model."""
    is_free = any(None in r.shape for readings in source.readings.values() for r in readings)
    readings_of_all = itertools.product(*source.readings.values())
    attempts = itertools.product(
        _LENGTHS[: None if is_free else 1], itertools.islice(readings_of_all, _MOST_ATTEMPTS)
    )
    refusals: list[UnsupportedError] = []
    misfits: list[str] = []
    for length, readings in attempts:
        if len({reading.rows for reading in readings} - {None}) > 1:
            misfits.append("its inputs differ in their numbers of rows")
            continue
        # A model that ran has its axes right, unless it took the rows for its steps.
        if refusals and all(reading.order != "steps first" for reading in readings):
            continue
        try:
            with np.errstate(all="ignore"):
                return Translation(source, readings, length)
        except UnsupportedError as error:
            refusals.append(error.with_traceback(None))
        except MisfitError as error:
            misfits.append(str(error))
    if refusals:
        raise min(refusals, key=lambda error: error.count)
    if reason := next((text for text in misfits if text.endswith("for the channels")), None):
        raise ValueError(f"{reason}; {CHANNELS_FIRST_REMEDY}")
    raise ValueError(f"{misfits[0].rstrip('.')}. Check input_shape, which has the channels last.")
