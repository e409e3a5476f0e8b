"""A network with data for it, and what the reference makes of the two."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

import brisknet as bk
from brisknet import reference
from parity.twins import twin_of

# A value this near a kink, relative to its layer's values, could be rounded to the other side.
CLEARANCE = 1e-5
KINKED_ACTIVATIONS = {"relu", "leaky_relu", "selu"}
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


TARGETS = {"cross_entropy": class_indices, "binary_cross_entropy": class_indices, "poisson": counts}


def name_of(loss):
    return getattr(loss, "name", loss)


@dataclass(eq=False)
class Case:
    """The arguments of `Network` and `fit`. `inputs` and `targets` map (generator, shape) to data.

    One pass takes all rows. A trajectory takes them in batches, by default two and a short one.
    """

    input_shape: int | tuple[int, ...]
    layers: Sequence[Any]
    _: KW_ONLY
    loss: Any = None
    optimizer: Any = bk.SGD(0.02, momentum=0.5)  # noqa: RUF009 (it is immutable)
    l2: float = 0.01
    rows: int = 19
    batch_size: int | None = None
    epochs: int = 3
    shuffle: bool = True
    weighted: bool = False
    sparse: bool = False
    inputs: Callable = normal
    targets: Callable | None = None

    def network(self, precision, seed, **changes):
        options = {"loss": self.loss, "optimizer": self.optimizer, "l2": self.l2} | changes
        return bk.Network(self.layers, self.input_shape, precision=precision, seed=seed, **options)

    @cached_property
    def problem(self):
        """The first draw in which the reference passes no kink too closely."""
        for seed in range(30):
            try:
                return Problem(self, seed)
            except NearKink:
                continue
        raise NearKink("every draw comes near a kink: use fewer rows or a smooth activation")


class NearKink(Exception):
    """The slope jumps at a kink, so two right answers may differ by far more than rounding."""


def _keep_clear(distances, values):
    # A distance of exactly 0 is a tie or a zero that both sides see alike.
    if np.any((distances != 0) & (np.abs(distances) < CLEARANCE * np.std(values))):
        raise NearKink


class Problem:
    """Weights and data for a case, with the reference's results.

    Attributes:
        training, inference: The reference's trace of all rows in each mode.
        losses, trained: Each epoch's loss, and the reference network after the last.
    """

    def __init__(self, case, seed):
        rng = np.random.default_rng(seed)
        self.case, self.seed = case, seed
        net = case.network("float32", seed)
        self.loss_name = name_of(net.loss)
        # Biases, gains and statistics start at 0 or 1, where a mistake would not show.
        self.weights = [
            w + rng.uniform(-0.3, 0.3, w.shape).astype(np.float32)
            if w.ndim == 1 or not w.any()
            else w
            for w in net.get_weights()
        ]
        self.X = case.inputs(rng, (case.rows, *net.input_shape))
        targets = case.targets or TARGETS.get(self.loss_name, normal)
        self.y = targets(rng, (case.rows, int(np.prod(net.output_shapes[-1]))))
        self.sample_weight = np.arange(3, 3 + case.rows) % 7 / 4 if case.weighted else None
        self.batch = (self.X, self.y, self.sample_weight)
        self.fit_options = {
            "epochs": case.epochs,
            "batch_size": case.batch_size or max(case.rows * 3 // 7, 1),
            "shuffle": case.shuffle,
            "sample_weight": self.sample_weight,
        }

        net.set_weights(self.weights)
        self.start, self.trained = twin_of(net), twin_of(net)
        self._watch_kinks(self.trained)
        self.training = self.trained.trace(*self.batch)
        self.inference = self.trained.trace(*self.batch, training=False)
        self.losses = self.trained.fit(self.X, self.y, **self.fit_options)

    @property
    def native_X(self):
        return scipy.sparse.csr_array(self.X) if self.case.sparse else self.X

    def network(self, precision, **changes):
        net = self.case.network(precision, self.seed, **changes)
        net.set_weights(self.weights)
        return net

    def _watch_kinks(self, twin):
        def trace(X, y, *arguments, **options):
            result = reference.Network.trace(twin, X, y, *arguments, **options)
            inputs = [np.asarray(X, float), *result.a]
            for i, (layer, z) in enumerate(zip(self.case.layers, result.z, strict=True)):
                if layer.activation_name in KINKED_ACTIVATIONS:
                    _keep_clear(z, z)
                if isinstance(twin.layers[i], reference.MaxPool):
                    _keep_clear(twin.layers[i].gather(inputs[i], -np.inf) - z, inputs[i])
            if self.loss_name in KINKED_LOSSES:
                outputs = result.a[-1].reshape(len(X), -1)
                _keep_clear(outputs - np.reshape(y, (len(X), -1)), outputs)
            return result

        twin.trace = trace
