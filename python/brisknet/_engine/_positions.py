"""Follows the pixels or steps of an output back through the layers that make it."""

import math
from collections.abc import Iterator

from brisknet._engine._architecture import Architecture, Output
from brisknet.layers import Conv1D, Conv2D, Conv2DTranspose, RandomAffine, RandomFlip, RandomShift


def _sources(architecture: Architecture, output: Output) -> Iterator[tuple[int, int, bool]]:
    """Yield the values that an output with several positions is made from.

    Each comes with its layer, and with whether all values on some way to the output have positions.
    """

    def has_positions(value: int) -> bool:
        return math.prod(extent or 2 for extent in architecture.shapes[value][:-1]) > 1

    if not has_positions(output.raw):
        return
    sources, aligned = {output.raw}, {output.raw}
    for value in range(output.raw, -1, -1):
        if value in sources and (operation := architecture.producer(value)):
            yield value, operation.layer, value in aligned
            sources.update(operation.inputs)
            if value in aligned:
                aligned.update(filter(has_positions, operation.inputs))


def is_convolved(architecture: Architecture, output: Output) -> bool:
    """Whether a convolution makes the positions of this output, and so treats them all alike."""
    return any(
        is_aligned and isinstance(architecture.layers[index], (Conv1D, Conv2D, Conv2DTranspose))
        for _, index, is_aligned in _sources(architecture, output)
    )


def moving_layer(architecture: Architecture, output: Output) -> str | None:
    """Return the label of a layer that moves the positions of this output at random, if one does.

    Positions that come back in the same shape after a flat code, as an autoencoder's, count too.
    """
    for value, index, is_aligned in _sources(architecture, output):
        layer = architecture.layers[index]
        moves = isinstance(layer, (RandomAffine, RandomFlip, RandomShift)) and layer.is_random
        if moves and (is_aligned or architecture.shapes[value][:-1] == output.shape[:-1]):
            return architecture.labels[index]
    return None
