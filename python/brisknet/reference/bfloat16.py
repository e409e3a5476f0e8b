"""What `precision="bfloat16"` does: it rounds the operands of each product, and nothing else."""

from dataclasses import replace

import numpy as np

from .activations import Array
from .layers import Dense, Layer, Mode, Product
from .sequences import Projecting


def to_bfloat16(x: Array) -> Array:
    """Round to float32 and then to 8 significant bits, with ties going to the even neighbour."""
    fraction, exponent = np.frexp(x.astype(np.float32).astype(float))
    return np.asarray(np.ldexp(np.rint(fraction * 256), exponent - 8))


class Bfloat16(Layer):
    """A dense or convolutional layer whose products see x, W and δ rounded."""

    has_matrix = True

    def __init__(self, exact: Product) -> None:
        super().__init__(**{name: getattr(exact, name) for name in vars(Layer())})
        self.exact = exact

    @property
    def weights(self) -> list[Array]:
        return self.exact.weights

    def forward(self, x: Array, mode: Mode) -> Array:
        return self._rounded().forward(to_bfloat16(x), mode)

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        d_x, (d_W, *_) = self._rounded().backward(to_bfloat16(x), to_bfloat16(delta), mode)
        return d_x, self.exact.with_bias_gradient(d_W, delta)

    def _rounded(self) -> Layer:
        return replace(self.exact, W=to_bfloat16(self.exact.W))


def in_bfloat16(layer: Layer) -> Layer:
    """Return a layer as bfloat16 computes it. Of recurrence and attention, only the projections
    round: the product with the state and the mixing of the steps do not."""
    if isinstance(layer, Projecting):
        return replace(layer, dense=lambda W, b: Bfloat16(Dense(W, b)))
    return Bfloat16(layer) if isinstance(layer, Product) else layer
