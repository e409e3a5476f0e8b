"""A network whose dense and convolutional layers compute in int8."""

import math
import warnings
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from brisknet._base._types import Array, Data, PathLike
from brisknet._data._sequences import for_user
from brisknet._engine import _calibration
from brisknet._engine._architecture import Architecture
from brisknet._engine._model import Model
from brisknet._engine._output_loss import OutputLoss
from brisknet._engine._state import State
from brisknet._engine._summary import Summary, layer_table
from brisknet._io import _files
from brisknet.metrics import MetricsLike

__all__ = ["Departure", "QuantizedNetwork"]

# Beyond these, int8 has cost far more than it usually does.
_WORST_RELATIVE, _WORST_AGREEMENT = 0.15, 0.95
_FEW_ROWS = 100  # so few may miss much of a range


class Departure(NamedTuple):
    """How far an output in int8 is from the float network's, on the sample.

    Attributes:
        largest: The largest absolute difference, in the output's own units.
        relative: The root mean square of the differences, over that of the float output around
            its mean.
        agreement: For a classifier, the share of its predicted classes that are the same.
    """

    largest: float
    relative: float
    agreement: float | None

    def __str__(self) -> str:
        classes = "" if self.agreement is None else f", and {self.agreement:.2%} of classes agree"
        return f"{self.relative:.2%} of the output's spread, at most {self.largest:.3g}{classes}"


class _Network(Protocol):
    """What is needed here of `Network`, whose module imports this one."""

    _model: Model
    loss: Any

    @classmethod
    def _from_state(cls, state: State) -> Self: ...
    def predict(self, X: Data) -> Any: ...
    def predict_classes(self, X: Data) -> Any: ...
    def logits(self, X: Data) -> Any: ...
    def evaluate(
        self, X: Data, y: Data, sample_weight: Data = None, *, metrics: MetricsLike = ()
    ) -> dict[str, float]: ...


class QuantizedNetwork:
    """What `Network.quantize` returns. It takes the same data as that network, and does not learn.

    Attributes:
        departure: A `Departure` from the float network, or a dict of them by output.
    """

    def __init__(self, network: _Network, departures: Sequence[Departure]) -> None:
        self._network, self._departures = network, list(departures)
        self.departure = network._model.by_output(departures)

    def predict(self, X: Data) -> Any:
        """As `Network.predict`, in float32.

        Args:
            X: Rows like those of the sample. Values far outside its range are clipped.
        """
        return self._network.predict(X)

    def predict_classes(self, X: Data) -> Any:
        """As `Network.predict_classes`.

        Args:
            X: As for `predict`.
        """
        return self._network.predict_classes(X)

    def logits(self, X: Data) -> Any:
        """As `Network.logits`.

        Args:
            X: As for `predict`.
        """
        return self._network.logits(X)

    def evaluate(
        self, X: Data, y: Data, sample_weight: Data = None, *, metrics: MetricsLike = ()
    ) -> dict[str, float]:
        """As `Network.evaluate`, but the loss has no penalty on the weights.

        Args:
            X, y, sample_weight, metrics: As for `Network.evaluate`.
        """
        return self._network.evaluate(X, y, sample_weight, metrics=metrics)

    @property
    def loss(self) -> Any:
        """The loss that `evaluate` reports. Assign a Python function again after loading."""
        return self._network.loss

    @loss.setter
    def loss(self, loss: Any) -> None:
        self._network.loss = loss

    def summary(self) -> str:
        """Return a table of the layers, which shows those in int8, and the departures."""
        architecture = self._network._model.architecture
        pairs = zip(architecture.outputs, self._departures, strict=True)
        lines = [f"{output.name!r} departs by {departure}" for output, departure in pairs]
        return Summary("\n".join([layer_table(architecture), *lines]))

    def __repr__(self) -> str:
        return f"<QuantizedNetwork that departs by {'; '.join(map(str, self._departures))}>"

    def save(self, path: PathLike) -> None:
        """Write a file that `brisknet.load` opens, with one byte for each int8 weight.

        Args:
            path: Any name. If saving fails, an earlier file stays whole.
        """
        state = self._network._model.state(with_moments=False)
        _files.save(
            path, "quantized_network", _files.Contents([state], {"departures": self._departures})
        )

    @classmethod
    def _from_contents(cls, contents: _files.Contents[_Network]) -> Self:
        (network,) = contents.networks
        pairs = zip(
            contents.description["departures"], network._model.architecture.outputs, strict=True
        )
        departures = [
            Departure(float(largest), float(relative), None if same is None else float(same))
            for (largest, relative, same), _ in pairs
        ]
        return cls(network, departures)


def _lines(outputs: Any) -> Array:
    """Return an output's rows, or the steps of its sequences, as one array."""
    return np.asarray(np.concatenate(outputs) if isinstance(outputs, list) else outputs, float)


def _departure(loss: OutputLoss, exact: Array, rounded: Array) -> Departure:
    if not (np.isfinite(exact).all() and np.isfinite(rounded).all()):
        raise ValueError(
            f"quantize: the output {loss.output.name!r} is NaN or infinite for this sample. Pass "
            "rows that the network can predict in float32."
        )
    spread = math.sqrt(exact.var(axis=0).mean()) or float(np.abs(exact).max()) or 1.0
    relative = math.sqrt(np.square(rounded - exact).mean()) / spread
    same = np.mean(loss.classes(exact) == loss.classes(rounded)) if loss.names_classes else None
    return Departure(
        float(np.abs(rounded - exact).max()), relative, None if same is None else float(same)
    )


def _departures(model: Model, small: Model, inputs: Sequence[Data]) -> list[Departure]:
    exact, rounded = (
        [
            _lines(for_user(result, inputs))
            for result in each.engine.predict(inputs, each.engine.outputs)
        ]
        for each in (model, small)
    )
    return list(map(_departure, model.objective.losses, exact, rounded))


def _warn_if_far(architecture: Architecture, departures: Sequence[Departure], advice: str) -> bool:
    for output, departure in zip(architecture.outputs, departures, strict=True):
        _, relative, agreement = departure
        if relative > _WORST_RELATIVE and (agreement is None or agreement < _WORST_AGREEMENT):
            message = f"quantize: in int8, {output.name!r} departs by {departure}. {advice}"
            warnings.warn(message, RuntimeWarning, stacklevel=4)
            return True
    return False


def _index_of_first(architecture: Architecture, layers: Collection[int]) -> int:
    """Return the index by which a user names the first of some layers, or the block around it."""
    return next(i for i, member in enumerate(architecture.members) if min(layers) in member.span)


def _without_kept(architecture: Architecture, layers: set[int], keys: Sequence[Any]) -> set[int]:
    kept = [architecture.member("quantize: keep", key) for key in keys]
    left = layers.difference(*(member.span for member in kept))
    if not left:
        raise ValueError(
            "quantize: no layer is left that has an int8 form. Those are Dense on dense input, and "
            "Conv1D and Conv2D without groups on a fixed size. Use the network as it is."
        )
    if kept and left == layers:
        raise ValueError(
            f"quantize: keep changes nothing, as {kept[0].label} stays in float anyway. For the "
            f"first layer that does not, pass keep=[{_index_of_first(architecture, layers)}]."
        )
    return left


def quantize(network: _Network, X: Data, keep: Sequence[int | str] | int | str) -> QuantizedNetwork:
    model = Model.from_state(network._model.state(with_moments=False))  # training may go on
    architecture = model.architecture
    model.forward("quantize", X, model.engine.outputs)  # it words the errors in the user's data
    inputs = model.reader.inputs("quantize: X", X)
    if (rows := inputs[0].shape[0]) < 2:
        raise ValueError(
            "quantize: one row does not show the range of any value. Pass a few hundred rows that "
            "are typical of what the network will meet."
        )
    keys = keep if isinstance(keep, (list, tuple, range)) else [keep]
    layers = _without_kept(architecture, _calibration.chosen_layers(model, inputs), keys)
    small = network._from_state(_calibration.quantized_state(model, inputs, layers))
    departures = _departures(model, small._model, inputs)
    advice = (
        "Outliers in X are the usual cause. To leave the first int8 layer in float, pass "
        f"keep={[*keys, _index_of_first(architecture, layers)]}."
    )
    if not _warn_if_far(architecture, departures, advice) and rows < _FEW_ROWS:
        # On the rows that set the ranges nothing is clipped, so a small sample flatters itself.
        state = _calibration.quantized_state(model, [part[::2] for part in inputs], layers)
        advice = (
            f"That is on X when only half of its {rows} rows set the ranges, so they are too few. "
            "Pass a few hundred, drawn at random."
        )
        _warn_if_far(architecture, _departures(model, Model.from_state(state), inputs), advice)
    return QuantizedNetwork(small, departures)
