"""What the plots may read of a network."""

from typing import Any

from brisknet._base._types import Array, Data
from brisknet._engine._holder import ModelHolder
from brisknet._engine._output_loss import OutputLoss


class View:
    """A network's structure, its present weights, and any of its values. It changes nothing.

    Attributes:
        architecture: Its layers at every depth, their calls and their shapes.
        losses: One for each output.
    """

    def __init__(self, network: ModelHolder) -> None:
        self._model = model = network._model
        self._weights = model.engine.get_weights()
        self.architecture, self.losses = model.architecture, model.objective.losses

    def arrays(self, layer: int) -> dict[str, Array]:
        """Return the arrays of one of `architecture.layers`, by name."""
        tensors = self.architecture.tensors
        return {tensors[i].name: self._weights[i] for i in self.architecture.positions(layer)}

    def parts(self, what: str, X: Data) -> list[tuple[str, Data]]:
        """Return the user's data for each input, with its name for messages."""
        return list(self._model.reader.parts(what, X))

    def value(self, operation: str, X: Data, value: int) -> Any:
        return self._model.forward(operation, X, [(value, True)])[0]

    def probabilities(self, operation: str, X: Data, loss: OutputLoss) -> Array:
        """Return a classifier's output as (rows, classes), even if it ends in logits."""
        outputs = self.value(operation, X, loss.output.value)
        return loss.probabilities(outputs.reshape(len(outputs), -1))
