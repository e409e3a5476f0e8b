"""Each column's part in a prediction, by integrated gradients (Sundararajan et al. 2017).

A level's code has no gradient, so the path runs between two rows after their embeddings.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from brisknet import layers
from brisknet._base._types import Array
from brisknet.layers._tables import NumberEmbedding
from brisknet.network import Network
from brisknet.tabular._encoding.encoder import Encoder
from brisknet.tabular._ensemble import Ensemble, linear_layers
from brisknet.tabular._reading.table import Name

_POINTS = 8  # on the path, for an explanation
_MOST_SAMPLED, _MOST_TRACED = 512, 1024  # rows


class Explanation(NamedTuple):
    """What `explain` returns. `base_values + values.sum(axis=1)` is what it explains.

    Attributes:
        values: (rows, columns), or (rows, columns, outputs): each column's contribution.
        base_values: (rows,) or (rows, outputs): the result for an average training row.
        columns: The names of the training table's columns, in its order.
    """

    values: Array
    base_values: Array
    columns: list[Name]


def without_last_axis(parts: Explanation) -> Explanation:
    return parts._replace(values=parts.values[..., 0], base_values=parts.base_values[..., 0])


class Reading(NamedTuple):
    """How an estimator reads one ensemble.

    Attributes:
        directions: (results, outputs): each result as a weighted sum of a member's logits.
        link: Turns those sums into the user's units. It may be approximate.
        exact: Gives the results for a matrix, as (rows, results).
    """

    ensemble: Ensemble
    directions: Array
    link: Callable[[Array], Array]
    exact: Callable[[Array], Array]


def _along(outputs: Array, directions: Array) -> tuple[float, Array]:
    """A loss whose gradient is that of each row's outputs times its direction."""
    return 0.0, directions


class _Member:
    """A member, cut in two before the scale that it has learned for its inputs."""

    def __init__(self, member: Network, encoder: Encoder) -> None:
        stack, owners = linear_layers(member), encoder.owners
        cut = max(at for at, layer in enumerate(stack) if isinstance(layer, layers.Scale))
        for layer in stack[:cut]:
            if isinstance(layer, layers.CategoryEmbedding):
                kept, coded = np.split(owners, [len(owners) - len(layer.counts)])
                owners = np.vstack([kept, coded.repeat(layer.size, axis=0)])
            elif isinstance(layer, NumberEmbedding):
                embedded = owners[layer.start : layer.start + layer.columns]
                owners = np.vstack([owners, *[embedded] * layer.size])
        self._owners, self._columns = owners, len(encoder.columns)
        self._embed = member[:cut].predict if cut else np.asarray
        self._rest = Network(stack[cut:], len(owners), _along, precision=member.precision)

    def contributions(self, X: Array, starts: Array, directions: Array, points: int) -> Array:
        """Return (rows, columns), for the way from each of `starts` to its row of X."""
        origin = self._embed(starts)
        way = self._embed(X) - origin
        slopes = np.zeros(way.shape)
        for node, weight in zip(*np.polynomial.legendre.leggauss(points), strict=True):
            on_the_way = origin + float(node + 1) / 2 * way
            trace = self._rest.trace(on_the_way, directions, training=False)
            slopes += weight / 2 * trace.input_gradient
        parts = np.zeros((self._columns, len(X)))
        for owners in self._owners.T:  # the two columns of a pair share its part
            np.add.at(parts, owners, (slopes * way).T / 2)
        return parts.T


def average_row(X: Array, encoder: Encoder) -> Array:
    """Return the mean of the rows, with an unknown level in place of every code."""
    row: Array = X.mean(axis=0, dtype=np.float64).astype(np.float32)
    row[len(row) - len(encoder.layout.levels) :] = -1
    return row


def explain(reading: Reading, encoder: Encoder, X: Array, average: Array) -> tuple[Array, Array]:
    """Return the contributions as (rows, columns, results), and the average row's results."""
    ensemble, start = reading.ensemble, average[None]
    values = np.zeros((len(X), len(encoder.columns), len(reading.directions)))
    base = np.zeros(len(reading.directions))
    for network, share in zip(ensemble.members, ensemble.shares, strict=True):
        member = _Member(network, encoder)
        base += share * reading.directions @ network.logits(start)[0]
        for first in range(0, len(X), _MOST_TRACED):
            rows = slice(first, first + _MOST_TRACED)
            for result, direction in enumerate(reading.directions):
                each = np.tile(direction, (len(X[rows]), 1))
                values[rows, :, result] += share * member.contributions(
                    X[rows], start, each, _POINTS
                )
    # The link's mean slope over the way brings the parts to the user's units.
    ends = base + values.sum(axis=1)
    low, high = np.minimum(ends, base) - 1e-4, np.maximum(ends, base) + 1e-4
    values *= ((reading.link(high) - reading.link(low)) / (high - low))[:, None]
    # What the finite number of points has missed is shared out by size.
    base_values, sizes = reading.exact(start), np.abs(values)
    missed = reading.exact(X) - base_values - values.sum(axis=1)
    shares = sizes / sizes.sum(axis=1, keepdims=True).clip(min=np.finfo(float).tiny)
    return values + missed[:, None] * shares, base_values[0]


def importances(
    readings: list[Reading], encoder: Encoder, X: Array, random: np.random.RandomState
) -> Array:
    """Return each column's share of the mean size of the contributions between random rows."""
    total = np.zeros(len(encoder.columns))
    for ensemble, directions, _, _ in readings:
        rows, starts = X[random.randint(len(X), size=(2, min(_MOST_SAMPLED, 4 * len(X))))]
        each = directions[np.arange(len(rows)) % len(directions)]
        parts = sum(
            share * _Member(network, encoder).contributions(rows, starts, each, 1)
            for network, share in zip(ensemble.members, ensemble.shares, strict=True)
        )
        total += np.abs(parts).mean(axis=0)
    return total / total.sum() if total.any() else total
