"""Turns a list of layers into a graph, and reads what its input shape leaves unsaid."""

from collections.abc import Sequence
from typing import Any

from brisknet._base._types import Shape
from brisknet.layers import Layer
from brisknet.layers._graph import Graph, Port, check_layers, check_shape


def stack(given_layers: Any, input_shape: Any) -> Graph:
    layers = check_layers("Network: layers", given_layers)
    shape = check_shape("Network: input_shape", input_shape)
    return Graph.stack(_port(layers, shape), layers)


def _port(layers: Sequence[Layer], shape: Shape) -> Port:
    """Give grey images and plain signals their channel, if the first layer to care needs it."""
    augmenting = None
    for index, layer in enumerate(layers):
        if layer.moves_values:
            augmenting = augmenting or layer._label(index)
        elif layer.spatial_axes == 2 and _is_channels_first(shape, layer):
            raise ValueError(
                f"Network: {layer._label(index)} takes (height, width, channels), such as "
                f"{(*shape[1:], shape[0])}, but input_shape {shape} is channels-first; move the "
                "channels last, in input_shape and in the data: np.moveaxis(X, 1, -1). If the "
                "shape is meant as it stands, build the network with Network.from_graph."
            )
        elif layer.spatial_axes:
            is_implied = len(shape) == layer.spatial_axes
            return Port("input", (*shape, 1) if is_implied else shape, is_implied)
        elif layer.spatial_axes == 0:
            break
    if augmenting and len(shape) == 2 and shape[0] is not None and shape[1] > 1:
        raise ValueError(
            f"Network: input_shape {shape} may be a grey image or a signal of (length, channels), "
            f"and {augmenting} would move the values of a signal from one channel to another. For "
            f"images, pass input_shape={(*shape, 1)}. To shift a signal in time, pass that too, "
            "and use RandomShift((steps, 0))."
        )
    return Port("input", shape)


def _is_channels_first(shape: Shape, layer: Layer) -> bool:
    """Whether this is plainly a square grey or RGB picture. Less telling shapes could be meant."""
    if len(shape) != 3 or shape[0] not in (1, 3) or not 20 < shape[1] == shape[2]:
        return False
    size = getattr(layer, "kernel_size", None) or getattr(layer, "size", None)
    # A window of height 1 over a single row is a signal that is held as an image.
    return not (shape[0] == 1 and isinstance(size, tuple) and size[0] == 1 < size[1])
