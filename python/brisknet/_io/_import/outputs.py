"""Finds where a source model's output has its rows and channels."""

from collections.abc import Collection

import numpy as np

from brisknet import layers
from brisknet._base._types import Array
from brisknet._io._import.tensors import Node, Traced, pick, within_rows
from brisknet.layers._images import SpatialLayer


def _is_signal(node: Node, signals: Collection[Node]) -> bool:
    """Whether a node's last axis is the channels of a window or of a channels-first input.

    It is not after a product along the steps, as in models that forecast with a linear layer, nor
    where an image's pixels are laid in one line, as in a detector's head.
    """
    is_multiplied = False
    while (layer := node.layer) is not None and not isinstance(layer, SpatialLayer):
        resizes = isinstance(layer, layers.Dense) and not (layer.trainable or layer.bias)
        is_multiplied |= isinstance(layer, (layers.Dense, layers.MatMul)) and not resizes
        if layer.spatial_axes or (is_multiplied and isinstance(layer, layers.Take)):
            return False
        node = node.inputs[0]
    is_image = len(node.shape) == 3 and node.shape[0] > 1
    return (layer is not None or node in signals) and not is_image


def _is_image(node: Node) -> bool:
    """Whether a node has the axes of an input or a convolution, in their order."""
    while len(node.shape) == 3 and node.layer is not None and node.layer.spatial_axes != 2:
        if isinstance(node.layer, layers.Take):
            return False
        node = node.inputs[0]
    return len(node.shape) == 3


class Output:
    """Puts an output's rows first and its channels last."""

    def __init__(self, x: Traced, channels_first: bool | None, signals: Collection[Node]) -> None:
        """`channels_first` is as for `Source`, and `signals` are the inputs that come so."""
        node, shape = x.node, x.shape
        owners = x.array // node.size
        if node.rows > 1:
            axes = [i for i in range(len(shape)) if np.diff(owners, axis=i).any()]
        else:
            axes = [i for i, extent in enumerate(shape) if extent == 1]
        self._row_axis = axes[0] if axes else None
        self._moves_channels = False
        batch = self.arrange(x.array, node.rows, merges=False)
        if channels_first is not None and batch.ndim in (3, 4):
            first, last = (self._holds_channels(node, batch, axis) for axis in (1, -1))
            if batch.ndim == 3:
                self._moves_channels = first and _is_signal(node, signals)
            else:
                last = last and _is_image(node)
                self._moves_channels = first if first != last else channels_first
        self.node = pick(node, within_rows(node, self.arrange(x.array, node.rows)))

    @staticmethod
    def _holds_channels(node: Node, batch: Array, axis: int) -> bool:
        line = np.moveaxis(batch, axis, -1)[(0,) * (batch.ndim - 1)]
        is_whole = len(node.shape) > 1 and len(line) == node.shape[-1]
        return is_whole and bool((np.diff(line) == 1).all())

    def arrange(self, batch: Array, rows: int, *, merges: bool = True) -> Array:
        batch = batch[None] if self._row_axis is None else np.moveaxis(batch, self._row_axis, 0)
        if len(batch) != rows or batch.ndim == 1:
            batch = batch.reshape(rows, -1, *batch.shape[1:])
        if batch.ndim > 4 and merges:  # an example has at most three axes
            batch = batch.reshape(rows, -1, *batch.shape[-2:])
        return np.moveaxis(batch, 1, -1) if self._moves_channels else batch
