"""Holds out some of the training rows for validation."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from brisknet._base._types import Array
from brisknet._data._examples import Examples
from brisknet._data._labels import classes_of, is_multilabel

# Takes the number of rows to hold out, and returns the training and the validation rows.
Draw: TypeAlias = Callable[[int], tuple[Array, Array]]


def hold_out(
    examples: Examples, fraction: float, wanted: int, draw: Draw, alternative: str
) -> tuple[Examples, Examples]:
    """Return the training and the validation examples.

    Args:
        fraction, wanted: The share to hold out, and the rows to which the caller rounds it.
        alternative: The arguments by which a user passes validation data instead.
    """
    total = examples.size
    if total == 1:
        raise ValueError(f"fit: 1 sample cannot be split for validation. Pass {alternative}.")
    if not 2 <= wanted < total:
        raise ValueError(
            f"The {'validation' if wanted < 2 else 'training'} set is too small: "
            f"validation_fraction={fraction:g} of {total} rows leaves {wanted} to validate "
            f"and {total - wanted} to train on, but it takes at least 2 and 1. Use more rows, "
            f"another fraction, or {alternative}."
        )
    training, validation = draw(wanted)
    if not len(validation):
        raise ValueError(
            f"fit: every class has one row, so none can be held out. Pass {alternative}."
        )
    return examples._replace(rows=training), examples._replace(rows=validation)


def strata(targets: Array, is_classifier: bool) -> Array:
    """Return each row's class, or zeros where rows do not have one class each."""
    if is_classifier and not is_multilabel(targets):
        return classes_of(targets)
    return np.zeros(len(targets), np.int64)


def stratified(classes: Array, seed: int, wanted: int) -> tuple[Array, Array]:
    """Draw from each class in proportion. The same classes and seed split alike."""
    total, counts = len(classes), np.bincount(classes)
    shuffled = np.random.default_rng(seed).permutation(total)
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    ends = np.cumsum(counts) - counts + _quotas(counts, wanted)
    held_out = np.zeros(total, bool)
    held_out[by_class] = np.arange(total) < np.repeat(ends, counts)
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def _quotas(counts: Array, wanted: int) -> Array:
    """Share out the validation rows in proportion. Every class keeps a row to train on."""
    quotas, remainders = np.divmod(counts * wanted, counts.sum())
    # Spare rows go first to the classes that have none yet, then by the largest remainder.
    order = np.lexsort((-remainders, quotas > 0))
    order = order[quotas[order] + 1 < counts[order]]
    quotas[order[: wanted - quotas.sum()]] += 1
    # The larger classes make up for those that are too small to give their share.
    room = np.maximum(counts - 1 - quotas, 0)
    if missing := min(wanted - quotas.sum(), room.sum()):
        extra, remainders = np.divmod(room * missing, room.sum())
        extra[np.argsort(-remainders, kind="stable")[: missing - extra.sum()]] += 1
        quotas += extra
    return np.asarray(quotas)
