"""What all contenders share: the same data, the same first weights and the same three calls."""

import math
from abc import ABC, abstractmethod
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..nets import LOSSES, QUANTILE, Job, Kind, UnsupportedError

Array: TypeAlias = NDArray[Any]

_SAMPLE_ROWS = 256


class Model(ABC):
    """A job's network, built in one library.

    Sparse input is held as each row's values in `X` and their columns in `columns`. PyTorch, JAX
    and ONNX Runtime read that layout faster than CSR, and are not charged for the conversion.
    """

    has_bfloat16 = False
    has_int8 = False
    has_kinds = False

    def __init__(self, job: Job, threads: int, folder: Path) -> None:
        """`folder` is shared by the processes of one race."""
        if (job.bfloat16 and not self.has_bfloat16) or (job.int8 and not self.has_int8):
            raise UnsupportedError
        if isinstance(job.net, Kind) and not self.has_kinds:
            raise UnsupportedError
        self.job, self.net, self.threads, self.folder = job, job.net, threads, folder
        self.rng = np.random.default_rng(0)
        net = job.net
        example = (net.nonzeros,) if net.nonzeros else net.input_shape
        self.X: Array = self.rng.standard_normal((job.rows, *example), dtype=net.precision)
        self.y = self._draw_targets()
        if isinstance(net, Kind):
            self.X, self.y = net.adapt_data(self.rng, self.X, self.y)
        self.columns = self._draw_columns() if net.nonzeros else None
        # Each Dense and Conv layer's matrix, by its place. Every library starts the rest alike.
        self.matrices = {
            place: self._draw_matrix(weights)
            for place, (layer, shape) in enumerate(net.walk())
            if (weights := layer.weight_shape(shape))
        }
        self.build()

    @abstractmethod
    def build(self) -> None:
        """Make the network, with `matrices` and zero biases, or raise UnsupportedError."""

    @abstractmethod
    def fit(self, epochs: int) -> None:
        """Train on shuffled batches, and return only when the work is done."""

    @abstractmethod
    def predict(self) -> Array:
        """Return the outputs for all rows, from NumPy arrays to a NumPy array."""

    @abstractmethod
    def evaluate(self) -> dict[str, float]:
        """Return the "loss" over all rows, and a classifier's "accuracy"."""

    def loss(self) -> float:
        """Return what `evaluate` must agree on with the other contenders."""
        return float(self.evaluate()["loss"])

    def first_weights(self, kind: Kind) -> list[Array]:
        """Return the arrays with which brisknet starts that network."""
        return list(kind.in_brisknet(precision=kind.precision).get_weights())

    def sample(self) -> Array:
        """Return other rows like those of `X`, on which to calibrate int8."""
        shape = (_SAMPLE_ROWS, *self.X.shape[1:])
        return np.random.default_rng(1).standard_normal(shape, self.X.dtype)

    def array_or_csr(self) -> Any:
        """Return the input as a user of scikit-learn or brisknet holds it."""
        if self.columns is None:
            return self.X
        from scipy.sparse import csr_matrix

        starts = np.arange(self.job.rows + 1) * self.net.nonzeros
        shape = (self.job.rows, *self.net.input_shape)
        return csr_matrix((self.X.ravel(), self.columns.ravel(), starts), shape=shape)

    def _draw_targets(self) -> Array:
        net, shape = self.net, (self.job.rows, self.net.outputs)
        if net.loss == "cross_entropy":
            return self.rng.permutation(self.job.rows) % net.outputs
        if net.loss in ("binary_cross_entropy", "poisson"):
            return self.rng.integers(2, size=shape).astype(net.precision)
        return self.rng.standard_normal(shape).astype(net.precision)

    def _draw_columns(self) -> Array:
        """Draw one column from each of equal bands, so that a row's are sorted and distinct."""
        band = self.net.input_shape[0] // self.net.nonzeros
        return self.rng.integers(band, size=self.X.shape) + band * np.arange(self.net.nonzeros)

    def _draw_matrix(self, shape: tuple[int, ...]) -> Array:
        values: Array = self.rng.standard_normal(shape, dtype=self.net.precision)
        return values / math.sqrt(math.prod(shape[:-1]))


def mean_loss(xp: ModuleType, loss: str, z: Any, y: Any) -> Any:
    """Return the loss of the last layer's values before its activation, in NumPy or JAX."""
    match loss:
        case "cross_entropy":
            z = z - z.max(axis=-1, keepdims=True)
            chosen = xp.take_along_axis(z, y[..., None], axis=-1)[..., 0]
            return xp.mean(xp.log(xp.exp(z).sum(axis=-1)) - chosen)
        case "binary_cross_entropy":
            return xp.sum(xp.maximum(z, 0) + xp.log1p(xp.exp(-xp.abs(z))) - y * z) / len(z)
        case "poisson":  # y * log(y) is 0 for targets of 0 and 1
            return xp.mean(xp.exp(z) - y * z - y)
        case "mse":
            return xp.mean((z - y) ** 2)
        case "mae":
            return xp.mean(xp.abs(z - y))
        case "huber":
            size = xp.abs(z - y)
            return xp.mean(xp.where(size < 1, size**2 / 2, size - 0.5))
        case "quantile":
            return xp.mean(xp.maximum(QUANTILE * (y - z), (QUANTILE - 1) * (y - z)))
    raise UnsupportedError(loss)


def scores(xp: ModuleType, loss: str, z: Any, y: Any) -> dict[str, Any]:
    """Return what `Model.evaluate` reports, in NumPy or JAX."""
    result = {"loss": mean_loss(xp, loss, z, y)}
    if loss == "cross_entropy":
        result["accuracy"] = xp.mean(z.argmax(axis=-1) == y)
    elif loss == "binary_cross_entropy":
        result["accuracy"] = xp.mean((z >= 0) == y)
    return result


def scores_of_outputs(loss: str, a: Array, y: Array) -> dict[str, Any]:
    """As `scores`, from the last layer's values after its activation."""
    if LOSSES[loss] == "linear":
        return scores(np, loss, a, y)
    return scores(np, loss, np.log(a / (1 - a) if LOSSES[loss] == "sigmoid" else a), y)
