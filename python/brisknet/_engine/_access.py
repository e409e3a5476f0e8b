"""All that the estimators may do with a network beyond its public methods."""

from collections.abc import Sequence

from brisknet._base._types import Array
from brisknet._engine._holder import ModelHolder
from brisknet._engine._output_loss import OutputLoss
from brisknet._engine._state import State
from brisknet.layers._graph import Port


def losses(network: ModelHolder) -> Sequence[OutputLoss]:
    return network._model.objective.losses


def inputs(network: ModelHolder) -> Sequence[Port]:
    return network._model.config.graph.inputs


def state(network: ModelHolder) -> State:
    """Return the settings and the weights, without the optimizer's moments."""
    return network._model.state(with_moments=False)


def knows_columns(network: ModelHolder) -> bool:
    """Whether it has been trained on a data frame."""
    return any(network._model.reader.feature_names)


def name_columns(network: ModelHolder, names: Sequence[object]) -> None:
    """Let a network of one input refuse frames that have moved these columns."""
    network._model.reader.feature_names = (tuple(map(str, names)),)


def put_weights(network: ModelHolder, arrays: Sequence[Array]) -> None:
    """As `set_weights`, but unchecked."""
    network._model.engine.put_weights(arrays)


def limit_threads(network: ModelHolder, count: int | None) -> None:
    network._model.engine.limit_threads(count)
