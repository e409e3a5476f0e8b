"""One pass forward and backward, with all that it computes."""

import functools
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from brisknet._base._types import Array, Data
from brisknet._data import _arrays
from brisknet._data._examples import Examples
from brisknet._data._sequences import Sequences, for_user
from brisknet._engine._model import Model

# In bytes. glibc keeps the first anyway, and takes no notice of blocks much beyond the second.
_ALWAYS_KEPT, _LARGEST_KEPT = 2**17, 30 * 2**20


class Trace(NamedTuple):
    """All that one forward and one backward pass compute.

    `z`, `a` and `delta` have an entry for each call of a layer, in the order of `summary`.
    Where X is a list of sequences, each entry that has their steps is a list too.

    Attributes:
        loss: The loss that training minimises, with the penalty.
        z: Each layer's output before its activation, as (rows, *output shape).
        a: Each layer's output.
        delta: Each layer's dLoss/dZ, including the 1 / rows of the mean.
        gradients: dLoss/d(array) for each array of `get_weights`; zeros for statistics.
        input_gradient: dLoss/dX, as (rows, *input_shape), or a dict of them for several inputs.
            With `scale_targets`, this loss compares `predict` with y, in the user's own units.
    """

    loss: float
    z: list[Array]
    a: list[Array]
    delta: list[Array]
    gradients: list[Array]
    input_gradient: Any


def dense_batch(operation: str, model: Model, X: Data, y: Data, sample_weight: Data) -> Examples:
    """Read a batch with sparse inputs filled in."""
    examples = model.reader.batch(operation, X, y, sample_weight)
    return examples._replace(inputs=_arrays.filled_in(examples.inputs))


@functools.cache
def _keep_heap() -> None:
    """Spare later traces fresh pages for their results, which take twice as long as the passes.

    glibc returns freed memory to the system once it exceeds twice the largest block that was ever
    freed, and a trace is many small blocks. So free a large one, untouched.
    """
    np.empty(_LARGEST_KEPT, np.uint8)


def trace(model: Model, X: Data, y: Data, sample_weight: Data, training: bool) -> Trace:
    engine, objective, architecture = model.engine, model.objective, model.architecture
    examples = dense_batch("trace", model, X, y, sample_weight)
    loss, gradients, *per_operation, inputs = engine.trace(objective, examples, training)
    results = chain(gradients, inputs, *per_operation)
    if sum([(r[0] if type(r) is tuple else r).nbytes for r in results]) > _ALWAYS_KEPT:
        _keep_heap()
    ports, given = architecture.graph.inputs, examples.inputs

    def of_value(value: int) -> list[Array]:
        """Return z, a and delta. An inner network's result may be an input that it hands on."""
        if value >= len(ports):
            return [for_user(each[value - len(ports)], given) for each in per_operation]
        rows, shape = given[value], ports[value].shape
        if isinstance(rows, Sequences):
            rows = for_user((rows.steps.astype(engine.dtype), inputs[value][1]), given, shape)
        else:
            rows = for_user(np.array(rows, engine.dtype), given, shape)
        return [rows, rows, for_user(inputs[value], given, shape)]

    z, a, delta = map(list, zip(*map(of_value, architecture.results), strict=True))
    if objective.scales:
        inputs = engine.trace(objective.in_users_units(), examples, training)[-1]
    pairs = zip(ports, inputs, strict=True)
    shaped = [for_user(gradient, given, port.given_shape) for port, gradient in pairs]
    return Trace(loss, z, a, delta, gradients, model.by_input(shaped))
