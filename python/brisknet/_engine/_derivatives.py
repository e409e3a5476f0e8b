"""Derivatives of `predict` with respect to X, and gradients that users work out themselves."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from brisknet._base import _checks
from brisknet._base._types import Array, Data, Shape
from brisknet._data import _arrays, _sequences
from brisknet._data._examples import Examples
from brisknet._data._sequences import Sequences, for_user
from brisknet._engine._engine import Feed
from brisknet._engine._model import Model
from brisknet._engine._objective import Objective
from brisknet._engine._output_loss import OutputLoss


def _read_gradient(what: str, model: Model, loss: OutputLoss, given: Data, rows: int) -> Data:
    gradient: Data = (_sequences.as_sequences if loss.is_free else _arrays.as_numbers)(what, given)
    wanted = (rows, *loss.output.shape)
    if wanted not in (gradient.shape, (*gradient.shape, 1)):
        raise ValueError(
            f"{what} has shape {gradient.shape}, but must have the output's: {wanted}."
        )
    gradient = gradient if loss.is_free else gradient.reshape(rows, -1)
    model.engine.check_finite(what, gradient, given)
    return gradient


def _check_steps(what: str, gradient: Sequences, steps: Array) -> None:
    if (wrong := gradient.lengths != steps).any():
        row = wrong.argmax()
        raise ValueError(
            f"{what} has {gradient.lengths[row]} steps in row {row}, but the output has "
            f"{steps[row]} there. Give a gradient for each step."
        )


def _read(
    operation: str, model: Model, X: Data, inputs: tuple[Data, ...], given: Data
) -> tuple[list[OutputLoss], Feed]:
    """Return the outputs that have a gradient, and the data with those as its targets."""
    what, engine, losses = f"{operation}: output_gradient", model.engine, model.objective.losses
    parts = [given]
    if isinstance(given, Mapping):
        parts = _checks.by_name(what, given, [loss.output.name for loss in losses], required=False)
    elif len(losses) > 1:
        raise TypeError(
            f"{what} must be a dict by output, as in {{{losses[0].output.name!r}: ...}}."
        )
    chosen, gradients = [], []
    for loss, part in zip(losses, parts, strict=True):
        if part is not None:
            name = f"{what}[{loss.output.name!r}]" if part is not given else what
            _arrays.refuse_misaligned([*model.reader.parts(f"{operation}: X", X), (name, part)])
            _arrays.refuse_reordered(name, part, model.reader.target_names.get(loss.output.name))
            chosen.append(loss)
            gradients.append(_read_gradient(name, model, loss, part, inputs[0].shape[0]))
            if loss.is_free:
                _check_steps(
                    name, gradients[-1], model.reader.lengths(f"{operation}: X", inputs, loss.value)
                )
    if not chosen:
        raise ValueError(f"{what} is empty. Pass the gradient of at least one output.")
    examples = Examples(inputs, tuple(gradients), (None,) * len(chosen))
    targets = tuple([(engine.view(gradient), False, None) for gradient in gradients])
    dataset = engine.core.Dataset(tuple(map(engine.view, inputs)), targets)
    return chosen, Feed(examples, examples, dataset)


def given_gradient(model: Model, X: Data, output_gradient: Data) -> tuple[Objective, Feed]:
    """Check the arguments of `train_on_gradient`."""
    if any(layer.operation == "mixup" for layer in model.architecture.layers):
        raise ValueError(
            "train_on_gradient: Mixup would blend rows whose gradients are given. Remove it."
        )
    what = "train_on_gradient: X"
    inputs = model.reader.inputs(what, X)
    model.reader.scan(what, X, inputs)
    losses, feed = _read("train_on_gradient", model, X, inputs, output_gradient)
    return Objective.of_gradients(losses, model.objective.l2), feed


def input_gradient(model: Model, X: Data, output_gradient: Data) -> Any:
    what = "input_gradient: X"
    inputs = _arrays.filled_in(model.reader.inputs(what, X))
    losses, feed = _read("input_gradient", model, X, inputs, output_gradient)
    try:
        results = model.engine.native.input_gradients(
            feed.dataset, [f.output.value for f in losses]
        )
    except ValueError as error:
        raise model.reader.explain(what, X, error) from None
    pairs = zip(results, model.config.graph.inputs, strict=True)
    return model.by_input([for_user(result, inputs, port.given_shape) for result, port in pairs])


def _as_jacobian(result: Any, rows: Data, outputs: int, shape: Shape) -> Any:
    if not isinstance(rows, Sequences):
        return result.reshape(-1, outputs, *shape)
    values, starts = result
    if rows.starts is None:
        return values.reshape(len(rows), outputs, -1, *shape[1:])
    bounds = pairwise(np.multiply(starts, outputs).tolist())
    return [values[start:end].reshape(outputs, -1, *shape[1:]) for start, end in bounds]


def jacobian(model: Model, X: Data) -> Any:
    what, engine = "jacobian: X", model.engine
    inputs = _arrays.filled_in(model.reader.inputs(what, X))
    jacobians = []
    for loss in model.objective.losses:
        if loss.is_free:
            raise ValueError(
                f"jacobian: the output {loss.output.name!r} has a free length. Use input_gradient, "
                "or give the input a fixed length."
            )
        try:
            results = engine.native.jacobians(tuple(map(engine.view, inputs)), loss.output.value)
        except ValueError as error:
            raise model.reader.explain(what, X, error) from None
        parts = zip(results, inputs, model.config.graph.inputs, strict=True)
        shaped = [_as_jacobian(r, rows, loss.outputs, port.given_shape) for r, rows, port in parts]
        jacobians.append(model.by_input(shaped))
    return model.by_output(jacobians)
