"""Finds where a fit takes up the work of one that was cut short."""

import zlib
from typing import NamedTuple

import numpy as np

from brisknet._engine._model import Model
from brisknet._engine._state import Bookmark
from brisknet._fit._training_data import TrainingData


class Start(NamedTuple):
    """Where a fit begins.

    Attributes:
        parts_done, steps_done: The chunks of its first epoch that are done, and the steps of the
            next chunk. Data in memory is one chunk.
        steps: How many steps the fit has left to take.
        finishes_earlier: Whether it is to end where an interrupted fit would have.
    """

    bookmark: Bookmark
    parts_done: int
    steps_done: int
    steps: int
    finishes_earlier: bool


def find_start(
    model: Model, data: TrainingData, epochs: int, batch_size: int, shuffle: bool
) -> Start:
    """Go on in mid-epoch if the batches are those of the last fit. Nothing is changed."""
    parts = len(data.sizes)
    # Chunks may come in another order on each pass, so only their totals identify them.
    layout = (parts, sum(data.sizes), batch_size, shuffle, data.is_chunked or data.fingerprint)
    batches = zlib.crc32(repr(layout).encode())
    old, counters = model.bookmark, model.engine.counters
    finished, steps_done = counters.epochs, counters.epoch_steps
    if old is not None and old.batches == batches and finished >= old.first_epoch:
        parts_done = (finished - old.first_epoch) % parts
        first = finished - parts_done
    else:  # the engine will close an unfinished epoch first
        old, first, parts_done, steps_done = None, finished + (steps_done > 0), 0, 0
    end = first + epochs * parts
    finishes_earlier = old is not None and old.end_epoch == end
    if old is not None and finishes_earlier:
        bookmark = old.copy()
    else:
        bookmark = Bookmark(first, end, batches, {}, {})
    counts = [-(-size // batch_size) for size in data.sizes]
    steps = epochs * sum(counts) - sum(counts[:parts_done]) - steps_done
    return Start(bookmark, parts_done, steps_done, steps, finishes_earlier)


def place_bookmark(model: Model, bookmark: Bookmark) -> None:
    """Note the fit before its first step, since a signal handler may save during any step."""
    # EarlyStopping ended the interrupted fit on its best weights. Training goes on from the last
    # ones, unless the user has set others since.
    if (last := bookmark.weights.get("last")) is not None:
        present, unaveraged = model.engine.snapshot(), bookmark.weights.pop("last unaveraged", ())
        candidates = bookmark.weights.values()
        if any(all(map(np.array_equal, kept, present.weights)) for kept in candidates):
            stepped = unaveraged if present.unaveraged else ()  # a new optimizer starts afresh
            model.engine.restore(present._replace(weights=last, unaveraged=stepped))
        del bookmark.weights["last"]
    model.bookmark = bookmark
