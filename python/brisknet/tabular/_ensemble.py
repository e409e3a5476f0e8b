"""Trained networks whose outputs are averaged."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from brisknet import layers
from brisknet._base._types import Array
from brisknet.network import Network

_FEW_ROWS = 16  # for so few, calling each member costs more than its arithmetic
_MOST_JOINED = 64


def linear_layers(member: Network) -> list[layers.Layer]:
    """Return a member's layers, with their weights, but without the last activation."""
    stack: list[Any] = list(member.layers)
    return [*stack[:-1], replace(stack[-1], activation=None)]


def softmax(logits: Array) -> Array:
    """Return probabilities along the last axis, in the memory of the logits."""
    logits -= np.logaddexp.reduce(logits, -1, keepdims=True)
    return np.exp(logits, logits)


class Ensemble:
    """Members and their shares, which sum to 1. A classifier's outputs are its logits."""

    def __init__(self, members: Sequence[Network], shares: Sequence[float] | None = None) -> None:
        self.members = list(members)
        self.shares = np.ones(len(members)) / len(members) if shares is None else np.array(shares)
        are_shares = (self.shares > 0).all() and abs(self.shares.sum() - 1) < 1e-9
        if len(self.shares) != len(members) or not are_shares:
            raise ValueError("each network needs a positive share, and the shares must sum to 1.")
        self.is_exponential = members[0].layers[-1].activation_name == "exp"
        self._most_joined_rows = _FEW_ROWS if 1 < len(members) <= _MOST_JOINED else 0
        self._joined: dict[float | None, Network] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_joined": {}}

    def _join(self, sharpness: float | None) -> Network:
        """Return one network of all members, which ends in their softmaxes or their logits."""
        first = self.members[0]
        x, ends = layers.Input(first.input_shape), []
        for member in self.members:
            stack = linear_layers(member)
            if sharpness is not None:
                factors = np.full(member.output_shapes[-1], sharpness)
                stack.append(layers.Scale("softmax", weights=[factors]))
            ends.append(functools.reduce(lambda a, layer: layer(a), stack, x))
        y = layers.Reshape((len(ends), *ends[0].shape))(layers.concatenate(ends))
        self._joined[sharpness] = Network.from_graph(x, y, precision=first.precision)
        return self._joined[sharpness]

    def each(self, X: Array) -> Array:
        """Return (rows, members, outputs)."""
        if len(X) <= self._most_joined_rows:
            logits = (self._joined.get(None) or self._join(None)).predict(X)
        else:
            logits = np.stack([member.logits(X) for member in self.members], axis=1)
        outputs: Array = logits.astype(np.float64)
        return np.exp(outputs) if self.is_exponential else outputs

    def average(self, values: Array) -> Array:
        """Return (rows, outputs) from (rows, members, outputs)."""
        mean: Array = self.shares @ values
        return mean

    def votes(self, X: Array, sharpness: float) -> Array:
        """Return the mean of softmax(sharpness * logits). It sums to 1 only as well as float32."""
        if len(X) > self._most_joined_rows:
            return self.average(softmax(self.each(X) * sharpness))
        joined = self._joined.get(sharpness) or self._join(sharpness)
        mean: Array = self.shares.dot(joined.predict(X))  # quicker than @, for a few rows
        return mean

    def mean(self, X: Array) -> Array:
        return self.average(self.each(X))
