"""Layers for sequences (rows, steps, channels): recurrence, attention and embeddings.

A recurrent layer is one cell, used at every step. Its backward pass, backpropagation through time,
visits the steps from last to first. Each state gets slope from two places: from the layer's output
at that step, and from the next step, which read it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .activations import ACTIVATIONS, Array, log_softmax, sigmoid
from .layers import Dense, Layer, Mode, OneMatrix


@dataclass
class Projecting(Layer):
    """A layer with dense layers inside. `dense` makes them, so that bfloat16 can bring its own."""

    dense: Callable[[Array, Array | None], Layer] = field(default=Dense, kw_only=True)


@dataclass
class Recurrent(Projecting):
    """At each step a cell reads p = x[t] @ W + b, q = h @ U + c and its state, which starts at 0.

    `arrays` holds W, U, b and c, and four more if the layer also runs from the end to the start.
    A state is a pair: h, and the memory that only an LSTM uses.
    """

    arrays: list[Array]
    return_sequences: bool = False

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        names = [prefix + name for prefix in ("", "reverse_") for name in "WUbc"]
        arrays = [settings[name] for name in names if name in settings]
        return super().from_settings({**settings, "arrays": arrays})

    @property
    def weights(self) -> list[Array]:
        return self.arrays

    def is_matrix(self, index: int) -> bool:
        return index % 4 < 2

    def is_bias(self, index: int) -> bool:
        return index % 4 >= 2

    def cell(self, p: Array, q: Array, h: Array, memory: Array) -> tuple[Array, Array]:
        """Return the next state."""
        raise NotImplementedError

    def cell_backward(
        self, p: Array, q: Array, h: Array, memory: Array, d_h: Array, d_memory: Array
    ) -> tuple[Array, Array, Array, Array]:
        """Take the slopes along the next state, and return those along the cell's arguments."""
        raise NotImplementedError

    def forward(self, x: Array, mode: Mode) -> Array:
        results = []
        for order, arrays in self._directions():
            h, _ = self._run(x[:, order], arrays, mode)
            results.append(h[:, order] if self.return_sequences else h[:, -1])
        return np.concatenate(results, axis=-1)

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        d_x, gradients, directions = np.zeros_like(x), [], self._directions()
        parts = np.split(delta, len(directions), axis=-1)
        for (order, arrays), part in zip(directions, parts, strict=True):
            if self.return_sequences:
                d_outputs = part[:, order]
            else:
                d_outputs = np.pad(part[:, None], [(0, 0), (x.shape[1] - 1, 0), (0, 0)])
            d_steps, own = self._through_time(x[:, order], d_outputs, arrays, mode)
            d_x[:, order] += d_steps
            gradients += own
        return d_x, gradients

    def _directions(self) -> list[tuple[slice, list[Array]]]:
        """Return the order of the steps and the arrays of each direction."""
        both = [(slice(None), self.arrays[:4]), (slice(None, None, -1), self.arrays[4:])]
        return both[: len(self.arrays) // 4]

    def _run(self, x: Array, arrays: list[Array], mode: Mode) -> tuple[Array, list[Any]]:
        """Return every step's h, and the arguments that the cell had there."""
        W, U, b, c = arrays
        h = memory = np.zeros((len(x), len(U)))
        outputs, arguments = [], []
        for p in self.dense(W, b).forward(x, mode).swapaxes(0, 1):
            arguments.append((p, h @ U + c, h, memory))
            h, memory = self.cell(*arguments[-1])
            outputs.append(h)
        return np.stack(outputs, axis=1), arguments

    def _through_time(
        self, x: Array, d_outputs: Array, arrays: list[Array], mode: Mode
    ) -> tuple[Array, list[Array]]:
        W, U, b, c = arrays
        _, arguments = self._run(x, arrays, mode)
        d_p, d_U, d_c = np.zeros((*x.shape[:2], len(b))), np.zeros_like(U), np.zeros_like(c)
        d_h = d_memory = np.zeros((len(x), len(U)))
        for t, (p, q, h, memory) in reversed(list(enumerate(arguments))):
            d_h = d_h + d_outputs[:, t]
            d_p[:, t], d_q, d_h, d_memory = self.cell_backward(p, q, h, memory, d_h, d_memory)
            d_h = d_h + d_q @ U.T
            d_U += h.T @ d_q
            d_c += d_q.sum(axis=0)
        d_x, (d_W, d_b) = self.dense(W, b).backward(x, d_p, mode)
        return d_x, [d_W, d_U, d_b, d_c]


@dataclass
class RNN(Recurrent, twin_of="rnn"):
    """The next h is tanh(p + q), or relu(p + q)."""

    nonlinearity: str = "tanh"

    def cell(self, p: Array, q: Array, h: Array, memory: Array) -> tuple[Array, Array]:
        return ACTIVATIONS[self.nonlinearity].forward(p + q), memory

    def cell_backward(
        self, p: Array, q: Array, h: Array, memory: Array, d_h: Array, d_memory: Array
    ) -> tuple[Array, Array, Array, Array]:
        d_sum = ACTIVATIONS[self.nonlinearity].backward(p + q, d_h)
        return d_sum, d_sum, np.zeros_like(h), d_memory


class GRU(Recurrent, twin_of="gru"):
    """The gate z blends h with a new value n, and the gate r decides how much of h goes into n."""

    def cell(self, p: Array, q: Array, h: Array, memory: Array) -> tuple[Array, Array]:
        _, z, n, _ = self._gates(p, q)
        return (1 - z) * n + z * h, memory

    def cell_backward(
        self, p: Array, q: Array, h: Array, memory: Array, d_h: Array, d_memory: Array
    ) -> tuple[Array, Array, Array, Array]:
        r, z, n, q_n = self._gates(p, q)
        # Each is the slope along what goes into that gate's sigmoid or tanh.
        d_n = d_h * (1 - z) * (1 - n**2)
        d_z = d_h * (h - n) * z * (1 - z)
        d_r = d_n * q_n * r * (1 - r)
        return np.hstack([d_r, d_z, d_n]), np.hstack([d_r, d_z, d_n * r]), d_h * z, d_memory

    def _gates(self, p: Array, q: Array) -> tuple[Array, Array, Array, Array]:
        (p_r, p_z, p_n), (q_r, q_z, q_n) = np.hsplit(p, 3), np.hsplit(q, 3)
        r, z = sigmoid.forward(p_r + q_r), sigmoid.forward(p_z + q_z)
        return r, z, np.tanh(p_n + r * q_n), q_n


class LSTM(Recurrent, twin_of="lstm"):
    """The gate f keeps some of the memory, i lets some of g in, and o lets some out as h."""

    def cell(self, p: Array, q: Array, h: Array, memory: Array) -> tuple[Array, Array]:
        i, f, g, o = self._gates(p, q)
        memory = f * memory + i * g
        return o * np.tanh(memory), memory

    def cell_backward(
        self, p: Array, q: Array, h: Array, memory: Array, d_h: Array, d_memory: Array
    ) -> tuple[Array, Array, Array, Array]:
        i, f, g, o = self._gates(p, q)
        squashed = np.tanh(f * memory + i * g)
        d_memory = d_memory + d_h * o * (1 - squashed**2)
        d_i = d_memory * g * i * (1 - i)
        d_f = d_memory * memory * f * (1 - f)
        d_g = d_memory * i * (1 - g**2)
        d_o = d_h * squashed * o * (1 - o)
        d_sum = np.hstack([d_i, d_f, d_g, d_o])
        return d_sum, d_sum, np.zeros_like(h), d_memory * f

    def _gates(self, p: Array, q: Array) -> tuple[Array, Array, Array, Array]:
        i, f, g, o = np.hsplit(p + q, 4)
        return sigmoid.forward(i), sigmoid.forward(f), np.tanh(g), sigmoid.forward(o)


@dataclass
class SelfAttention(Projecting, twin_of="self_attention"):
    """A dense layer makes Q, K and V. In each head of d channels, a step takes the mean of V with
    the weights P = softmax(Q @ K.T / sqrt(d)). Another dense layer mixes the heads' results."""

    W_in: Array
    W_out: Array
    heads: int
    causal: bool = False
    b_in: Array | None = None
    b_out: Array | None = None

    @property
    def weights(self) -> list[Array]:
        return [w for w in (self.W_in, self.b_in, self.W_out, self.b_out) if w is not None]

    def is_matrix(self, index: int) -> bool:
        return self.weights[index].ndim == 2

    def is_bias(self, index: int) -> bool:
        return not self.is_matrix(index)

    def forward(self, x: Array, mode: Mode) -> Array:
        _, _, V, P = self._attend(x, mode)
        return self.dense(self.W_out, self.b_out).forward(self._joined(P @ V), mode)

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        Q, K, V, P = self._attend(x, mode)
        last = self.dense(self.W_out, self.b_out)
        d_joined, d_last = last.backward(self._joined(P @ V), delta, mode)
        d_means = self._by_head(d_joined)
        d_P, d_V = d_means @ V.swapaxes(2, 3), P.swapaxes(2, 3) @ d_means
        d_scores = P * (d_P - np.sum(P * d_P, axis=-1, keepdims=True)) / np.sqrt(Q.shape[-1])
        d_Q, d_K = d_scores @ K, d_scores.swapaxes(2, 3) @ Q
        d_projected = np.concatenate([self._joined(d) for d in (d_Q, d_K, d_V)], axis=-1)
        d_x, d_first = self.dense(self.W_in, self.b_in).backward(x, d_projected, mode)
        return d_x, d_first + d_last

    def _attend(self, x: Array, mode: Mode) -> tuple[Array, Array, Array, Array]:
        """Return Q, K and V as (rows, heads, steps, d), and P as (rows, heads, steps, steps)."""
        projected = self.dense(self.W_in, self.b_in).forward(x, mode)
        Q, K, V = map(self._by_head, np.split(projected, 3, axis=-1))
        scores = Q @ K.swapaxes(2, 3) / np.sqrt(Q.shape[-1])
        if self.causal:
            scores = np.where(np.tri(x.shape[1], dtype=bool), scores, -np.inf)
        return Q, K, V, np.exp(log_softmax(scores))

    def _by_head(self, x: Array) -> Array:
        return x.reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)

    def _joined(self, x: Array) -> Array:
        return x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1)


class Embedding(OneMatrix, twin_of="embedding"):
    """Z[t] = W[x[t]]. A row of W collects the δ of every step that picked it."""

    def forward(self, x: Array, mode: Mode) -> Array:
        return np.asarray(self.W[x.astype(int)])

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        d_W = np.zeros_like(self.W)
        np.add.at(d_W, x.astype(int), delta)
        return np.zeros_like(x), [d_W]


class PositionEmbedding(OneMatrix, twin_of="position_embedding"):
    """Z[t] = x[t] + W[t]."""

    def forward(self, x: Array, mode: Mode) -> Array:
        return x + self.W[: x.shape[1]]

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        d_W = np.zeros_like(self.W)
        d_W[: x.shape[1]] = delta.sum(axis=0)
        return delta, [d_W]
