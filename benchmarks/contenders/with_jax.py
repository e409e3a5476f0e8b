"""JAX at its best: a dense net's epoch is one compiled scan with donated state.

Convolutions run many times slower inside a scan, so those nets make one compiled call per step.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .. import nets
from .base import Array, Model, mean_loss, scores

# Handing a small computation to another thread costs more than running it.
jax.config.update("jax_cpu_enable_async_dispatch", False)  # type: ignore[no-untyped-call]

_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "linear": lambda z: z,
    "exp": jnp.exp,
    "gelu": partial(jax.nn.gelu, approximate=False),
}


def _activate(name: str, z: Any) -> Any:
    return (_ACTIVATIONS.get(name) or getattr(jax.nn, name))(z)


def _update(optimizer: str, step: Any, w: Any, g: Any, m: Any, v: Any) -> tuple[Any, Any, Any]:
    """Return one array's new values and moments, by PyTorch's formulas."""
    match optimizer:
        case "sgd":
            direction = g
        case "momentum" | "nesterov":
            m = nets.MOMENTUM * m + g
            direction = m if optimizer == "momentum" else g + nets.MOMENTUM * m
        case "rmsprop":
            v = 0.99 * v + 0.01 * g * g
            direction = g / (jnp.sqrt(v) + 1e-8)
        case _:
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
            first, second = 1 / (1 - 0.9**step), 1 / (1 - 0.999**step)
            direction = m * first / (jnp.sqrt(v * second) + 1e-8)
            if optimizer == "adamw":
                direction += nets.WEIGHT_DECAY * w
    return w - nets.LEARNING_RATE * direction, m, v


def _pool(x: Any, kind: str, size: int) -> Any:
    """Pool by reshaping, whose gradient is much faster than that of `reduce_window`."""
    counts = [n // size for n in x.shape[1:-1]]
    x = x[:, *(slice(count * size) for count in counts)]
    x = x.reshape(len(x), *(n for count in counts for n in (count, size)), -1)
    cells = tuple(range(2, x.ndim - 1, 2))
    return x.max(cells) if kind == "max" else x.mean(cells)


def _shift(x: Any, pixels: int, key: Any) -> Any:
    padded = jnp.pad(x, [(0, 0), (pixels, pixels), (pixels, pixels), (0, 0)])
    corners = jax.random.randint(key, (len(x), 3), 0, jnp.array([2 * pixels + 1] * 2 + [1]))
    return jax.vmap(partial(jax.lax.dynamic_slice, slice_sizes=x.shape[1:]))(padded, corners)


class State(NamedTuple):
    weights: dict[tuple[int, str], Any]
    first_moments: dict[tuple[int, str], Any]
    second_moments: dict[tuple[int, str], Any]
    statistics: dict[int, Any]  # each BatchNorm's running mean and variance
    step: Any


class Jax(Model):
    has_kinds = True

    def build(self) -> None:
        jax.clear_caches()  # type: ignore[no-untyped-call]
        jax.config.update("jax_enable_x64", self.net.precision == "float64")  # type: ignore[no-untyped-call]
        weights, statistics = {}, {}
        for place, (layer, shape) in enumerate(self.net.walk()):
            ones = np.ones(layer.output_shape(shape)[-1], self.net.precision)
            if place in self.matrices or isinstance(layer, nets.BatchNorm | nets.LayerNorm):
                weights[place, "W"], weights[place, "b"] = self.matrices.get(place, ones), 0 * ones
            if isinstance(layer, nets.BatchNorm):
                statistics[place] = (0 * ones, ones)
        if isinstance(self.net, nets.Kind):
            weights = {(i, "W"): array for i, array in enumerate(self.first_weights(self.net))}
            jax.eval_shape(self.net.in_jax, list(weights.values()), self.X)  # it may be unsupported
        zeros = jax.tree.map(np.zeros_like, weights)
        state = State(weights, zeros, zeros, statistics, np.zeros((), self.net.precision))
        self.state = jax.tree.map(jnp.array, state)
        self.data = jax.tree.map(jnp.array, (self.X, self.columns, self.y))
        train = self._epoch if self.net.suits_scan else self._step
        self.train = jax.jit(train, donate_argnums=0)

    def fit(self, epochs: int) -> None:
        for _ in range(epochs):
            batches = self.rng.permutation(self.job.rows).astype("i4").reshape(-1, self.net.batch)
            for rows in [batches] if self.net.suits_scan else batches:
                self.state = self.train(self.state, self.data, rows)
        jax.block_until_ready(self.state)  # type: ignore[no-untyped-call]

    def predict(self) -> Array:
        return np.asarray(self._outputs(self.X, self.columns))

    def evaluate(self) -> dict[str, float]:
        result = self._scores(self.X, self.columns, self.y)
        return {name: float(value) for name, value in result.items()}

    @cached_property
    def _outputs(self) -> Any:
        return jax.jit(lambda *inputs: _activate(self.net.output_activation, self._z(*inputs)))

    @cached_property
    def _scores(self) -> Any:
        return jax.jit(lambda x, columns, y: scores(jnp, self.net.loss, self._z(x, columns), y))

    def _z(self, x: Any, columns: Any) -> Any:
        """The weights are compiled in at the first call, so later calls need not pass them."""
        return self._forward(self.state.weights, self.state.statistics, None, x, columns)[0]

    def _epoch(self, state: State, data: Any, batches: Any) -> State:
        return jax.lax.scan(lambda s, rows: (self._step(s, data, rows), None), state, batches)[0]

    def _step(self, state: State, data: Any, rows: Any) -> State:
        x, columns, y = jax.tree.map(lambda array: array[rows], data)
        key = jax.random.fold_in(jax.random.key(0), state.step.astype("u4"))

        def loss(weights: Any) -> tuple[Any, Any]:
            z, statistics = self._forward(weights, state.statistics, key, x, columns)
            return mean_loss(jnp, self.net.loss, z, y), statistics

        gradients, statistics = jax.grad(loss, has_aux=True)(state.weights)
        new = State({}, {}, {}, statistics, state.step + 1)
        for name, w in state.weights.items():
            moments = state.first_moments[name], state.second_moments[name]
            updated = _update(self.net.optimizer, new.step, w, gradients[name], *moments)
            new.weights[name], new.first_moments[name], new.second_moments[name] = updated
        return new

    def _forward(
        self, weights: Any, statistics: Any, key: Any, x: Any, columns: Any
    ) -> tuple[Any, Any]:
        """Return the last layer's z and the new statistics. `key` is None outside training."""
        if isinstance(self.net, nets.Kind):
            return self.net.in_jax([weights[key] for key in sorted(weights)], x), statistics
        statistics, training = dict(statistics), key is not None
        for place, layer in enumerate(self.net.layers):
            W, b = weights.get((place, "W")), weights.get((place, "b"))
            draw: Any = jax.random.fold_in(key, place) if training else None
            match layer:
                case nets.Dense() if place == 0 and columns is not None:
                    x = jnp.sum(x[:, :, None] * W[columns], axis=1) + b
                case nets.Dense():
                    x = x @ W + b
                case nets.Conv(_, kernel, stride):
                    axes = "HW"[: x.ndim - 2]
                    x = b + jax.lax.conv_general_dilated(
                        x,
                        W,
                        window_strides=[stride] * len(axes),
                        padding=[(kernel // 2, kernel // 2)] * len(axes),
                        dimension_numbers=(f"N{axes}C", f"{axes}IO", f"N{axes}C"),
                    )
                case nets.Pool(kind, size):
                    x = _pool(x, kind, size)
                case nets.GlobalPool():
                    x = x.mean(range(1, x.ndim - 1))
                case nets.Flatten():
                    x = x.reshape(len(x), -1)
                case nets.BatchNorm():
                    mean, variance = old = statistics[place]
                    if training:
                        values = x.reshape(-1, x.shape[-1])
                        mean, variance = values.mean(0), values.var(0)
                        unbiased = variance * len(values) / (len(values) - 1)
                        statistics[place] = 0.9 * old[0] + 0.1 * mean, 0.9 * old[1] + 0.1 * unbiased
                    x = (x - mean) * (W * jax.lax.rsqrt(variance + nets.NORM_EPSILON)) + b
                case nets.LayerNorm():
                    x = jax.nn.standardize(x, epsilon=nets.NORM_EPSILON, algorithm="stable") * W + b
                case nets.Dropout(rate) if training:
                    x = jnp.where(jax.random.bernoulli(draw, rate, x.shape), 0, x / (1 - rate))
                case nets.Rescale(scale):
                    x = x * scale
                case nets.Flip() if training:
                    x = jnp.where(
                        jax.random.bernoulli(draw, 0.5, (len(x), 1, 1, 1)), x[:, :, ::-1], x
                    )
                case nets.Shift(pixels) if training:
                    x = _shift(x, pixels, draw)
            x = _activate(layer.activation, x)
        return x, statistics
