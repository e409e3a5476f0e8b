"""The part of `Network` that shows the values and the derivatives inside it."""

from typing import Any

from brisknet._base import _checks
from brisknet._base._types import Data
from brisknet._engine import _derivatives, _trace
from brisknet._engine._holder import ModelHolder
from brisknet._engine._state import Unsaved


class Inspectable(ModelHolder):
    """A base of `Network`. None of its methods changes anything."""

    def features(self, X: Data, layer: int | str = -2, *, activated: bool = True) -> Any:
        """Return a layer's A, or its Z if not `activated`, as (rows, *that layer's shape).

        Args:
            X: As for `predict`.
            layer: An index in `layers` or a name.
            activated: False gives the values from before the layer's activation.
        """
        model = self._model
        tap = (
            model.architecture.value_of("features", layer),
            _checks.flag("features: activated", activated),
        )
        return model.forward("features", X, [tap])[0]

    def logits(self, X: Data) -> Any:
        """Return the last layer's Z, before its activation, shaped as the result of `predict`.

        Args:
            X: As for `predict`.
        """
        model = self._model
        taps = [(output.raw, False) for output in model.architecture.outputs]
        return model.by_output(model.forward("logits", X, taps))

    def trace(
        self, X: Data, y: Data, sample_weight: Data = None, *, training: bool = True
    ) -> _trace.Trace:
        """Run one batch forward and backward, as the next training step would, and change nothing.

        Args:
            X, y, sample_weight: One batch, as for `fit`.
            training: False turns off dropout, augmentation and batch statistics, as in `predict`.
        """
        self._require_functions("trace")
        training = _checks.flag("trace: training", training)
        return _trace.trace(self._model, X, y, sample_weight, training)

    def jacobian(self, X: Data) -> Any:
        """Return d(`predict`)/dX as (rows, outputs, *input_shape), in the user's own units.

        Several outputs give a dict by output, and several inputs a dict by input within that.

        Args:
            X: As for `predict`.
        """
        return _derivatives.jacobian(self._model, X)

    def input_gradient(self, X: Data, output_gradient: Data) -> Any:
        """Return dL/dX in the shape of X, from dL/d(`predict(X)`) in the shape of that.

        This is the vector-Jacobian product, and costs one backward pass however many outputs
        there are.

        Args:
            X: As for `predict`.
            output_gradient: dL/d(`predict(X)`). For several outputs it is a dict, which may leave
                some out.
        """
        return _derivatives.input_gradient(self._model, X, output_gradient)

    def _require_functions(
        self, operation: str, *, trains: bool = False, uses_loss: bool = True
    ) -> None:
        for loss in self._model.objective.losses if uses_loss else ():
            if type(loss.function) is Unsaved:
                loss.function.refuse(operation, "loss")
        if trains and type(rate := self._model.learning_rate) is Unsaved:
            rate.refuse(operation, "learning_rate")
