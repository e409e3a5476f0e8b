"""A neutral description of a network and a job, from which each contender builds its own."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from random import Random
from typing import Any, Literal, Self, TypeAlias

Shape: TypeAlias = tuple[int, ...]
Resize: TypeAlias = Callable[[int], int]
Task: TypeAlias = Literal["fit", "predict", "evaluate"]

# Each loss, with the activation that its network ends in.
LOSSES = {
    "cross_entropy": "softmax",
    "binary_cross_entropy": "sigmoid",
    "mse": "linear",
    "mae": "linear",
    "huber": "linear",
    "quantile": "linear",
    "poisson": "exp",
}
# "exp" overflows when stacked, so it appears only as the output under the Poisson loss.
HIDDEN_ACTIVATIONS = (
    *("relu", "linear", "leaky_relu", "tanh", "sigmoid", "softmax"),
    *("elu", "selu", "gelu", "silu", "mish", "softplus"),
)
OPTIMIZERS = ("adam", "adamw", "sgd", "momentum", "nesterov", "rmsprop")

# Settings that do not bear on speed. The rate is low so that no random network diverges.
LEARNING_RATE = 1e-4
MOMENTUM = 0.9
WEIGHT_DECAY = 0.01
QUANTILE = 0.9
NORM_EPSILON = 1e-5


class Dice(Random):
    def size(self, low: int, high: int) -> int:
        """Draw a whole number whose logarithm is uniform."""
        return int(math.exp(self.uniform(math.log(low), math.log(high + 1))))


@dataclass(frozen=True)
class Layer:
    """By itself, only an activation."""

    _: KW_ONLY
    activation: str = "linear"

    def output_shape(self, shape: Shape) -> Shape:
        return shape

    def weight_shape(self, shape: Shape) -> Shape | None:
        return None

    def resized(self, resize: Resize) -> Self:
        return self

    def __str__(self) -> str:
        settings = [str(value) for name, value in vars(self).items() if name != "activation"]
        return type(self).__name__ + (f"({','.join(settings)})" if settings else "")


@dataclass(frozen=True)
class Dense(Layer):
    units: int

    def output_shape(self, shape: Shape) -> Shape:
        return (self.units,)

    def weight_shape(self, shape: Shape) -> Shape:
        return (shape[0], self.units)

    def resized(self, resize: Resize) -> Self:
        return replace(self, units=resize(self.units))

    def __str__(self) -> str:
        return str(self.units)


@dataclass(frozen=True)
class Conv(Layer):
    """Over a signal or an image, with an odd kernel and `kernel // 2` of padding on every side."""

    filters: int
    kernel: int
    stride: int = 1

    def output_shape(self, shape: Shape) -> Shape:
        return (*(-(-n // self.stride) for n in shape[:-1]), self.filters)

    def weight_shape(self, shape: Shape) -> Shape:
        return (*[self.kernel] * (len(shape) - 1), shape[-1], self.filters)

    def resized(self, resize: Resize) -> Self:
        return replace(self, filters=resize(self.filters))


@dataclass(frozen=True)
class Pool(Layer):
    kind: Literal["max", "average"] = "max"
    size: int = 2

    def output_shape(self, shape: Shape) -> Shape:
        return (*(n // self.size for n in shape[:-1]), shape[-1])


class GlobalPool(Layer):
    def output_shape(self, shape: Shape) -> Shape:
        return shape[-1:]


class Flatten(Layer):
    def output_shape(self, shape: Shape) -> Shape:
        return (math.prod(shape),)


class BatchNorm(Layer):
    pass


class LayerNorm(Layer):
    """After a dense layer only."""


@dataclass(frozen=True)
class Dropout(Layer):
    rate: float


@dataclass(frozen=True)
class Rescale(Layer):
    scale: float


class Flip(Layer):
    """Mirrors half of the training images left to right."""


@dataclass(frozen=True)
class Shift(Layer):
    pixels: int


@dataclass(frozen=True)
class Net:
    """The last layer is dense and linear here; the loss decides the activation after it."""

    name: str
    input_shape: Shape
    layers: tuple[Layer, ...]
    batch: int
    loss: str = "cross_entropy"
    optimizer: str = "adam"
    precision: str = "float32"
    nonzeros: int = 0  # per row of a sparse input; 0 for a dense one

    def walk(self) -> Iterator[tuple[Layer, Shape]]:
        """Yield each layer with the shape of its input."""
        shape = self.input_shape
        for layer in self.layers:
            yield layer, shape
            shape = layer.output_shape(shape)

    def resized(self, resize: Resize) -> Self:
        """Return another shape of this kind of network, with each size passed through `resize`."""
        first, *rest = self.input_shape
        side = resize(first)
        shape = (side, side, rest[1]) if len(rest) == 2 else (side, *map(resize, rest))
        layers = tuple(layer.resized(resize) for layer in self.layers)
        return replace(self, input_shape=shape, layers=layers, batch=resize(self.batch))

    @property
    def outputs(self) -> int:
        return self.layers[-1].output_shape(())[0]

    @property
    def output_activation(self) -> str:
        return LOSSES[self.loss]

    @property
    def is_convolutional(self) -> bool:
        return len(self.input_shape) > 1

    @property
    def suits_scan(self) -> bool:
        """Whether JAX trains it fastest as one compiled loop over the epoch."""
        return not self.is_convolutional

    @property
    def multiplications(self) -> int:
        """Those of one row's forward pass, by the direct method."""
        counts = [
            math.prod(weights) * math.prod(layer.output_shape(shape)[:-1])
            for layer, shape in self.walk()
            if (weights := layer.weight_shape(shape))
        ]
        if self.nonzeros:
            counts[0] = counts[0] // self.input_shape[0] * self.nonzeros
        return sum(counts)

    def __str__(self) -> str:
        source = "x".join(map(str, self.input_shape))
        if self.nonzeros:
            source += f"({self.nonzeros} non-zero)"
        activations = sorted({layer.activation for layer in self.layers} - {"linear"})
        chain = "-".join([source, *map(str, self.layers)])
        return ", ".join([chain, *activations, self.loss, self.optimizer, self.precision])


class UnsupportedError(Exception):
    """The library cannot do this job."""


@dataclass(frozen=True, kw_only=True)
class Kind(Net):
    """A network that a module of `kinds` writes out for each library, in place of `layers`.

    Its methods import their library themselves, so that a process loads no other peer. The peers
    start from brisknet's `get_weights`, take the channels last, and end before the last activation.
    """

    layers: tuple[Layer, ...] = ()
    batch: int
    units: int  # of the last layer

    @classmethod
    def random(cls, dice: Dice, **common: Any) -> Self:
        """Draw a network, given the fields that all kinds have except for `input_shape`."""
        raise NotImplementedError

    @property
    def outputs(self) -> int:
        return self.units

    @property
    def multiplications(self) -> int:
        raise NotImplementedError

    def resized(self, resize: Resize) -> Self:
        return replace(super().resized(resize), units=resize(self.units))

    def adapt_data(self, rng: Any, X: Any, y: Any) -> tuple[Any, Any]:
        """Replace normal inputs and one target a row, as for tokens or a label at each step."""
        return X, y

    def in_brisknet(self, **options: Any) -> Any:
        """Return the `Network`, given its loss, optimizer and precision."""
        raise NotImplementedError

    def in_torch(self, weights: Sequence[Any]) -> tuple[Callable[..., Any], list[Any]]:
        """Return forward(x, training), and the parameters that it trains."""
        raise UnsupportedError

    def in_jax(self, weights: Sequence[Any], x: Any) -> Any:
        """Return the forward pass of a batch."""
        raise UnsupportedError

    def __str__(self) -> str:
        own = {
            field.name: value
            for field in fields(self)
            if field.kw_only and field.name != "batch"
            if (value := getattr(self, field.name)) != field.default
        }
        settings = ", ".join(f"{name}={value}" for name, value in own.items())
        chain = f"{'x'.join(map(str, self.input_shape))}-{type(self).__name__}({settings})"
        return ", ".join([chain, self.loss, self.optimizer, self.precision])


@dataclass(frozen=True, kw_only=True)
class SequenceKind(Kind):
    """Its input is (steps, channels), or with `tokens` (steps,) whole numbers."""

    tokens: int = 0
    embedded: int = 0  # the length of a token's vector
    every_step: bool = False  # has a label

    @staticmethod
    def random_input(dice: Dice, loss: str, tokens: bool = False) -> dict[str, Any]:
        """Draw this class's fields and `input_shape`."""
        steps, every_step = dice.size(4, 256), loss == "cross_entropy" and dice.random() < 0.5
        if not tokens and dice.random() < 0.5:
            return {"input_shape": (steps, dice.size(1, 64)), "every_step": every_step}
        table = {"tokens": dice.size(20, 30_000), "embedded": dice.size(4, 192)}
        return {"input_shape": (steps,), "every_step": every_step, **table}

    @property
    def steps(self) -> int:
        return self.input_shape[0]

    @property
    def channels(self) -> int:
        return self.embedded or self.input_shape[1]

    @property
    def suits_scan(self) -> bool:
        return self.multiplications * self.batch < 1e7

    def resized(self, resize: Resize) -> Self:
        sizes = {"tokens": resize(self.tokens), "embedded": resize(self.embedded)}
        return replace(super().resized(resize), **sizes)

    def adapt_data(self, rng: Any, X: Any, y: Any) -> tuple[Any, Any]:
        if self.every_step:
            y = rng.integers(self.outputs, size=(len(X), self.steps))
        return rng.integers(self.tokens, size=X.shape) if self.tokens else X, y


@dataclass(frozen=True)
class Job:
    """What is timed: a step of an epoch over `rows`, or one call on `rows`."""

    net: Net
    task: Task
    rows: int
    bfloat16: bool = False  # products in bfloat16, and all else in the net's float32
    int8: bool = False

    @property
    def lacks_score(self) -> bool:
        """Whether it would ask an estimator for the R² of one row, which is not defined."""
        return self.task == "evaluate" and self.rows == 1 and "entropy" not in self.net.loss

    @property
    def steps(self) -> int:
        return self.rows // self.net.batch if self.task == "fit" else 1


def training(net: Net) -> Job:
    """Choose an epoch of whole batches: long enough to hide a call's cost, yet quick and small."""
    by_work = 2e9 / (net.multiplications * net.batch)
    by_memory = 8e6 / ((net.nonzeros or math.prod(net.input_shape)) * net.batch)
    return Job(net, "fit", net.batch * max(2, int(min(by_work, by_memory, 200))))
