"""A network with data for it, and what the reference makes of the two."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

import brisknet as bk
from brisknet import reference
from brisknet.reference.lengths import as_batch, is_ragged, ragged, steps_of
from parity.compare import part
from parity.twins import twin_of

# A value this near a kink, relative to its layer's values, could be rounded to the other side.
CLEARANCE = 1e-5
KINKED_ACTIVATIONS = {
    "relu": [0],
    "leaky_relu": [0],
    "selu": [0],
    "relu6": [0, 6],
    "hard_sigmoid": [-3, 3],
    "hard_swish": [-3, 3],
}
KINKED_LOSSES = {"mae", "quantile"}


def normal(rng, shape):
    """Values that every precision reads alike."""
    return rng.standard_normal(shape, np.float32)


def mostly_zero(rng, shape):
    return normal(rng, shape) * (rng.random(shape) < 0.3)


def class_indices(rng, shape):
    return rng.integers(max(shape[1], 2), size=shape[0])


def probabilities(rng, shape):
    return rng.multinomial(64, np.full(shape[1], 1 / shape[1]), shape[0]) / 64


def counts(rng, shape):
    return rng.poisson(1.5, shape)


def one_column(rng, shape):
    return normal(rng, shape[0])


def few_levels(rng, shape):
    """Many ties and zeros."""
    return rng.integers(-1, 2, shape)


def row_weights(rows):
    """Every seventh is 0."""
    return np.arange(3, 3 + rows) % 7 / 4


TARGETS = {
    "cross_entropy": class_indices,
    "binary_cross_entropy": class_indices,
    "poisson": counts,
    "tweedie": counts,
}


def name_of(loss):
    return getattr(loss, "name", loss)


@dataclass(eq=False)
class Case:
    """The arguments of `Network` and `fit`. `inputs` and `targets` map (generator, shape) to data.

    One pass takes all rows. A trajectory takes them in batches, by default two and a short one.

    For a graph, `layers` is a function from the inputs to the outputs, and `input_shape` may be a
    dict. `inputs` and `targets` may then be dicts too, and `sparse` and `weighted` may name the one
    input or output that they apply to. `unmeasured` leaves running statistics as they start.
    Where a shape has a free length, each row's is drawn from `lengths`.
    """

    input_shape: int | tuple[int, ...] | dict[str, Any]
    layers: Sequence[Any] | Callable
    _: KW_ONLY
    loss: Any = None
    optimizer: Any = bk.SGD(0.02, momentum=0.5)  # noqa: RUF009 (it is immutable)
    l2: float = 0.01
    rows: int = 19
    batch_size: int | None = None
    epochs: int = 3
    shuffle: bool = True
    weighted: bool | str = False
    sparse: bool | str = False
    inputs: Callable | dict[str, Callable] = normal
    targets: Callable | dict[str, Callable] | None = None
    loss_weights: dict[str, float] | None = None
    scale_targets: bool = False
    unmeasured: bool = False
    lengths: Sequence[int] = ()

    def network(self, precision, seed, **changes):
        options = {
            name: getattr(self, name) for name in ("loss", "optimizer", "l2", "scale_targets")
        }
        options |= {"precision": precision, "seed": seed} | changes
        if not callable(self.layers):
            return bk.Network(self.layers, self.input_shape, **options)
        shapes = (
            self.input_shape if isinstance(self.input_shape, dict) else {None: self.input_shape}
        )
        inputs = [bk.Input(shape, name) for name, shape in shapes.items()]
        outputs = self.layers(*inputs)
        return bk.Network.from_graph(inputs, outputs, loss_weights=self.loss_weights, **options)

    @cached_property
    def problem(self):
        """The first draw in which the reference passes no kink too closely."""
        for seed in range(30):
            try:
                return Problem(self, seed)
            except NearKink:
                continue
        raise NearKink("every draw comes near a kink: use fewer rows or a smooth activation")


def mlp(outputs=3, last=None, **options):
    return Case(7, [bk.Dense(21, "tanh"), bk.Dense(outputs, last)], **options)


def images(shape, *layers, **options):
    options = {"rows": 7, "optimizer": bk.SGD(0.004, momentum=0.5)} | options
    return Case(shape, [*layers, bk.Flatten(), bk.Dense(3, "softmax")], **options)


class NearKink(Exception):
    """The slope jumps at a kink, so two right answers may differ by far more than rounding."""


def _keep_clear(distances, values):
    distances, values = steps_of(distances), steps_of(values)
    # A distance of exactly 0 is a tie or a zero that both sides see alike.
    if np.any((distances != 0) & (np.abs(distances) < CLEARANCE * np.std(values))):
        raise NearKink


def _distances(from_kinks, twin, x, z):
    if not is_ragged(x):
        return from_kinks(twin, x, z)
    return ragged([from_kinks(twin, a[None], b[None]).ravel() for a, b in zip(x, z, strict=True)])


def _draw(values, rng, rows, shape, lengths):
    if shape[0] is not None:
        return values(rng, (rows, *shape))
    return ragged([values(rng, (length, *shape[1:])) for length in lengths])


class Sample:
    """Weights and data for a case."""

    def __init__(self, case, seed):
        rng = np.random.default_rng(seed)
        self.case, self.seed = case, seed
        net = case.network("float32", seed)
        self.architecture = architecture = net._model.architecture
        self.depth = len(architecture.operations)
        # Biases, gains and statistics start at 0 or 1, where a mistake would not show.
        self.weights = [
            w.astype(np.float32) + rng.uniform(-0.3, 0.3, w.shape).astype(np.float32)
            if (w.ndim == 1 or not w.any()) and not (case.unmeasured and self._is_running(tensor))
            else w
            for tensor, w in zip(architecture.tensors, net.get_weights(), strict=True)
        ]
        lengths = rng.choice(case.lengths, case.rows) if case.lengths else None
        X = {
            name: _draw(part(case.inputs, name) or normal, rng, case.rows, shape, lengths)
            for name, shape, _ in architecture.graph.inputs
        }
        self.loss_names = {o.name: name_of(part(net.loss, o.name)) for o in architecture.outputs}
        y = {}
        for name, shape, *_ in architecture.outputs:
            targets = part(case.targets, name) or TARGETS.get(self.loss_names[name], normal)
            if shape[0] is None:
                outputs = part(net.predict(X if len(X) > 1 else next(iter(X.values()))), name)
                y[name] = _draw(targets, rng, case.rows, shape, list(map(len, outputs)))
                continue
            if self.loss_names[name] == "cross_entropy" and len(shape) > 1:  # one for each softmax
                drawn = targets(rng, (case.rows * int(np.prod(shape[:-1])), shape[-1]))
                y[name] = drawn.reshape(case.rows, *shape[:-1], *drawn.shape[1:])
                continue
            y[name] = targets(rng, (case.rows, int(np.prod(shape))))
            if y[name].size == case.rows * np.prod(shape) and len(shape) > 1:
                y[name] = y[name].reshape(case.rows, *shape)
        native_X = {
            name: scipy.sparse.csr_array(rows) if case.sparse in (True, name) else rows
            for name, rows in X.items()
        }
        self.X, self.native_X = (
            data if len(X) > 1 else data.popitem()[1] for data in (X, native_X)
        )
        self.y = net._model.by_output(list(y.values()))
        weight = row_weights(case.rows) if case.weighted else None
        self.sample_weight = {case.weighted: weight} if isinstance(case.weighted, str) else weight
        self.batch = (self.X, self.y, self.sample_weight)
        self.fit_options = {
            "epochs": case.epochs,
            "batch_size": case.batch_size or max(case.rows * 3 // 7, 1),
            "shuffle": case.shuffle,
            "sample_weight": self.sample_weight,
        }

    def _is_running(self, tensor):
        """Whether training moves this statistic."""
        return not tensor.is_parameter and hasattr(
            self.architecture.layers[tensor.layer], "momentum"
        )

    def network(self, precision, **changes):
        net = self.case.network(precision, self.seed, **changes)
        net.set_weights(self.weights)
        return net


class Problem(Sample):
    """Weights and data for a case, with the reference's results.

    Attributes:
        start: The reference network before training.
        training, inference: Its trace of all rows in each mode, with an entry for each of the
            engine's layers and operations.
        losses, trained: Each epoch's loss, and the reference network after the last.
    """

    def __init__(self, case, seed):
        super().__init__(case, seed)
        net = self.network("float32")
        self.start, self.trained = twin_of(net), twin_of(net)
        self._watch_kinks(self.trained)
        self.training, self.inference = (self._trace(net, training) for training in (True, False))
        self.losses = self.trained.fit(self.X, self.y, **self.fit_options)

    def _trace(self, net, training):
        trace = self.trained.trace(*self.batch, training=training)
        if not net.scale_targets:
            return trace
        # The library gives the inputs' gradient in the user's units, and lists the scales last.
        shown = twin_of(net, in_users_units=True).trace(*self.batch, training=training)
        return replace(
            shown,
            loss=trace.loss,
            delta=trace.delta + [0 * delta for delta in shown.delta[len(trace.delta) :]],
            gradients=trace.gradients + shown.gradients[len(trace.gradients) :],
        )

    def _watch_kinks(self, twin):
        from parity.cases import KINKS  # the families import this module

        def trace(X, y, *arguments, **options):
            result = reference.Network.trace(twin, X, y, *arguments, **options)
            a = [as_batch(part(X, name)) for name in twin.inputs] + result.a
            for (index, inputs), z in zip(twin.calls, result.z, strict=True):
                layer, x = self.architecture.layers[index], a[inputs[0]]
                for kink in KINKED_ACTIVATIONS.get(layer.activation_name, []):
                    _keep_clear(z - kink, z)
                if layer.operation in KINKS:
                    _keep_clear(_distances(KINKS[layer.operation], twin.layers[index], x, z), x)
            for output, own in zip(self.architecture.outputs, twin.outputs.values(), strict=True):
                if self.loss_names[output.name] in KINKED_LOSSES:
                    outputs, targets = steps_of(a[own.value]), steps_of(part(y, output.name))
                    outputs = outputs.reshape(len(outputs), -1)
                    targets = own.scale.standardize(targets) if own.scale else targets
                    _keep_clear(outputs - targets.reshape(len(outputs), -1), outputs)
            return result

        twin.trace = trace
