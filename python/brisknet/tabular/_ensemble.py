"""Trained networks whose outputs are averaged."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from brisknet import layers
from brisknet._base._types import Array
from brisknet.network import Network

FEW_ROWS = 16  # for so few, calling each member costs more than its arithmetic
_MOST_JOINED = 64


def linear_layers(member: Network) -> list[layers.Layer]:
    """Return a member's layers, with their weights, but without the last activation."""
    stack: list[Any] = list(member.layers)
    return [*stack[:-1], replace(stack[-1], activation=None)]


class Ensemble:
    """Members and their shares, which sum to 1. A classifier's outputs are its logits."""

    def __init__(self, members: Sequence[Network], shares: Sequence[float] | None = None) -> None:
        self.members = list(members)
        self.shares = np.ones(len(members)) / len(members) if shares is None else np.array(shares)
        are_shares = (self.shares > 0).all() and abs(self.shares.sum() - 1) < 1e-9
        if len(self.shares) != len(members) or not are_shares:
            raise ValueError("each network needs a positive share, and the shares must sum to 1.")
        self.is_exponential = members[0].layers[-1].activation_name == "exp"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_joined"}

    @functools.cached_property
    def _joined(self) -> Network:
        first = self.members[0]
        x, ends = layers.Input(first.input_shape), []
        for member in self.members:
            ends.append(functools.reduce(lambda a, layer: layer(a), linear_layers(member), x))
        return Network.from_graph(x, layers.concatenate(ends), precision=first.precision)

    def each(self, X: Array) -> Array:
        """Return (rows, members, outputs)."""
        if len(X) <= FEW_ROWS and 1 < len(self.members) <= _MOST_JOINED:
            logits = self._joined.predict(X).reshape(len(X), len(self.members), -1)
        else:
            logits = np.stack([member.logits(X) for member in self.members], axis=1)
        outputs: Array = logits.astype(np.float64)
        return np.exp(outputs) if self.is_exponential else outputs

    def average(self, values: Array) -> Array:
        """Return (rows, outputs) from (rows, members, outputs)."""
        return np.asarray(self.shares @ values)

    def mean(self, X: Array) -> Array:
        return self.average(self.each(X))
