"""Layers for sequences of (steps, channels). The number of steps may be None, for any length."""

from dataclasses import field

from brisknet._base import _checks
from brisknet.layers._base import ATTRIBUTE
from brisknet.layers._weighted import ProductLayer, TrainableLayer

__all__ = ["GRU", "LSTM", "RNN", "Embedding", "PositionEmbedding", "SelfAttention"]


class Recurrent(TrainableLayer):
    """The base of `RNN`, `GRU` and `LSTM`, which map (steps, channels) to the last h, (units,).

    Args:
        units: The size of h.
        return_sequences: Return every step's h, as (steps, units), as another recurrent layer or a
            target at each step needs it.
        bidirectional: Also run from the last step to the first, with a second W, U, b and c, and
            join both results on the last axis. That direction's last h is the one at step 0.
    """

    spatial_axes = 1

    units: int
    return_sequences: bool = False
    bidirectional: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("units", _checks.integer)
        self._check("return_sequences", _checks.flag)
        self._check("bidirectional", _checks.flag)


class RNN(Recurrent):
    """A recurrent layer: h[t] = tanh(x[t] @ W + b + h[t - 1] @ U + c), starting from h = 0.

    It maps (steps, channels) to the last h, as (units,). W is (channels, units), U is
    (units, units), and b and c are (units,). They are PyTorch's arrays, transposed, and start as
    there: uniform within 1 / sqrt(units) of zero.

    Args:
        nonlinearity: "tanh" or "relu".
    """

    operation = "rnn"

    nonlinearity: str = field(default="tanh", kw_only=True, metadata=ATTRIBUTE)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("nonlinearity", _checks.choice, ("tanh", "relu"))


class GRU(Recurrent):
    """A gated recurrent unit. With p = x[t] @ W + b and q = h[t - 1] @ U + c, each in three parts:

        r = sigmoid(p_r + q_r)
        z = sigmoid(p_z + q_z)
        n = tanh(p_n + r * q_n)
        h[t] = (1 - z) * n + z * h[t - 1]

    The arrays have 3 * units columns, in the order r, z, n. The rest is as for `RNN`.
    """

    operation = "gru"


class LSTM(Recurrent):
    """Long short-term memory. With x[t] @ W + b + h[t - 1] @ U + c in the four parts i, f, g, o:

        cell[t] = sigmoid(f) * cell[t - 1] + sigmoid(i) * tanh(g)
        h[t] = sigmoid(o) * tanh(cell[t])

    The arrays have 4 * units columns, in that order. The rest is as for `RNN`.
    """

    operation = "lstm"


class SelfAttention(ProductLayer):
    """Lets each step take a weighted mean of all steps. It keeps the shape (steps, channels).

    x @ W_in + b_in gives the queries Q, the keys K and the values V, side by side. Each head takes
    its d = channels / heads columns of the three and computes softmax(Q @ K.T / sqrt(d)) @ V. The
    heads' results are joined, multiplied by W_out and added to b_out. W_in is
    (channels, 3 * channels) and W_out is (channels, channels).

    Args:
        heads: Must divide the channels.
        causal: Each step sees only itself and earlier steps.
    """

    operation = "self_attention"
    spatial_axes = 1

    heads: int
    causal: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("heads", _checks.integer)
        self._check("causal", _checks.flag)


class Embedding(TrainableLayer):
    """Looks up a learned vector for each token: Z[t] = W[x[t]].

    It maps (steps,) whole numbers to (steps, size), and must come straight after an input, since it
    reads them as they are given. W is (tokens, size), and starts uniform with a deviation of 0.05.

    Args:
        tokens: The size of the vocabulary. Tokens run from 0 to one less.
        size: The length of each vector.
    """

    operation = "embedding"
    spatial_axes = 0

    tokens: int
    size: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("tokens", _checks.integer)
        self._check("size", _checks.integer)


class PositionEmbedding(TrainableLayer):
    """Adds a learned vector to each step, Z[t] = x[t] + W[t], which tells attention their order.

    It keeps the shape (steps, channels). W is (longest, channels), and starts as `Embedding`'s.

    Args:
        longest: The most steps that a sequence may have.
    """

    operation = "position_embedding"
    spatial_axes = 1

    longest: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("longest", _checks.integer)
