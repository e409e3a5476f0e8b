"""Layers for rows of a table: embeddings of some columns, and a learned factor for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .activations import ACTIVATIONS, Activation, Array
from .layers import Layer, Mode, OneMatrix, all_but_last


@dataclass
class CategoryEmbedding(OneMatrix, twin_of="category_embedding"):
    """Each of the last columns holds a code, which picks a row from its own part of W."""

    levels: Sequence[int]

    def forward(self, x: Array, mode: Mode) -> Array:
        vectors = self._one_hot(x) @ self.W
        return np.hstack([x[:, : -len(self.levels)], vectors.reshape(len(x), -1)])

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        kept = x.shape[1] - len(self.levels)
        d_vectors = delta[:, kept:].reshape(len(x), len(self.levels), -1)
        d_x = np.hstack([delta[:, :kept], np.zeros_like(x[:, kept:])])
        return d_x, [np.einsum("rcl,rcs->ls", self._one_hot(x), d_vectors)]

    def _one_hot(self, x: Array) -> Array:
        """Return (rows, columns of codes, rows of W). A value that is no code matches nothing."""
        columns = np.arange(len(self.levels))
        owner = np.repeat(columns, self.levels)
        code = np.concatenate([np.arange(count) for count in self.levels])
        matches = (x[:, -len(columns) :, None] == code) & (columns[:, None] == owner)
        return np.asarray(matches, dtype=float)


@dataclass
class _NumberEmbedding(OneMatrix):
    """Appends sum(basis[k](x) * W[k]) for some columns. W is (terms, size, columns)."""

    start: int

    def basis(self, x: Array) -> Array:
        """Map (rows, 1, columns) to (rows, terms, columns)."""
        raise NotImplementedError

    def through_basis(self, x: Array, d_basis: Array) -> tuple[Array, list[Array]]:
        """Return each term's part of dL/dx, and the gradients of the basis's own weights."""
        raise NotImplementedError

    def forward(self, x: Array, mode: Mode) -> Array:
        functions = np.einsum("rkc,ksc->rsc", self.basis(x[:, None, self._columns]), self.W)
        return np.hstack([x, functions.reshape(len(x), -1)])

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        chosen = x[:, None, self._columns]
        d_functions = delta[:, x.shape[1] :].reshape(len(x), *self.W.shape[1:])
        d_W = np.einsum("rkc,rsc->ksc", self.basis(chosen), d_functions)
        d_basis = np.einsum("rsc,ksc->rkc", d_functions, self.W)
        d_chosen, d_others = self.through_basis(chosen, d_basis)
        d_x = delta[:, : x.shape[1]].copy()
        d_x[:, self._columns] += d_chosen.sum(axis=1)
        return d_x, [d_W, *d_others]

    @property
    def _columns(self) -> slice:
        return slice(self.start, self.start + self.W.shape[2])


class PiecewiseEmbedding(_NumberEmbedding, twin_of="piecewise_embedding"):
    """Term k rises from -1 to 1 across the k-th of equal parts of [-1, 1]."""

    def basis(self, x: Array) -> Array:
        terms = len(self.W)
        return np.clip(terms * (x + 1) - 2 * np.arange(terms)[:, None] - 1, -1, 1)

    def through_basis(self, x: Array, d_basis: Array) -> tuple[Array, list[Array]]:
        return d_basis * len(self.W) * (np.abs(self.basis(x)) < 1), []


@dataclass
class PeriodicEmbedding(_NumberEmbedding, twin_of="periodic_embedding"):
    """Term k is cos(2π (frequency[k] * x + phase[k]))."""

    phase: Array
    frequency: Array

    @property
    def weights(self) -> list[Array]:
        return [self.W, self.phase, self.frequency]

    def basis(self, x: Array) -> Array:
        return np.asarray(np.cos(2 * np.pi * (self.frequency * x + self.phase)))

    def through_basis(self, x: Array, d_basis: Array) -> tuple[Array, list[Array]]:
        d_turns = d_basis * -2 * np.pi * np.sin(2 * np.pi * (self.frequency * x + self.phase))
        return d_turns * self.frequency, [d_turns.sum(axis=0), np.sum(d_turns * x, axis=0)]


class Scale(OneMatrix, twin_of="scale"):
    """Z = x * W, with a factor for each channel."""

    def forward(self, x: Array, mode: Mode) -> Array:
        return np.asarray(x * self.W)

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        return delta * self.W, [np.sum(delta * x, axis=all_but_last(x))]


@dataclass
class Blend(Layer, twin_of="blend"):
    """Z = x + share * (f(x) - x), with a share for each channel."""

    share: Array
    function: Activation

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        return super().from_settings({**settings, "function": ACTIVATIONS[settings["function"]]})

    @property
    def weights(self) -> list[Array]:
        return [self.share]

    def forward(self, x: Array, mode: Mode) -> Array:
        return np.asarray(x + self.share * (self.function.forward(x) - x))

    def backward(self, x: Array, delta: Array, mode: Mode) -> tuple[Array, list[Array]]:
        d_x = delta * (1 - self.share) + self.function.backward(x, delta * self.share)
        return d_x, [np.sum(delta * (self.function.forward(x) - x), axis=all_but_last(x))]
