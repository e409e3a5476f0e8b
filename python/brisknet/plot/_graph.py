"""A network that branches, as a box for each call of a layer, joined by arrows."""

from collections import Counter
from collections.abc import Iterator
from itertools import cycle, pairwise
from typing import Any, NamedTuple

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path

from brisknet._engine._architecture import Architecture, Member
from brisknet.plot._common import PLAIN_TEXT, axes, caption, dimensions, short
from brisknet.plot._layout import Spot, lay_out

_FONT_SIZE = 8
_CHARACTER_INCHES, _ROW_INCHES = 0.066, 0.6  # at that size
_MOST_INCHES = 200  # beyond which a figure takes too much memory to draw
_BOX_WIDTH, _BOX_HEIGHT = 0.9, 0.6  # as shares of a column and a row
_END_COLOR, _WEIGHTED_COLOR, _PLAIN_COLOR = "0.85", "#dbe9f6", "white"
_SHARED_COLORS = [colormaps["Pastel1"](index) for index in (4, 2, 3, 0, 5, 6, 7)]


class _Box(NamedTuple):
    lines: tuple[str, str]
    color: Any
    sources: tuple[int, ...] = ()


def _places(members: list[Member]) -> Iterator[list[str]]:
    """Yield the words that say where each of `Architecture.layers` stands among the user's."""
    for index, member in enumerate(members):
        name, kind = member.layer.name, type(member.layer).__name__
        around = f"in {kind} {index}" if name is None else f"in {short(name)}"
        for _ in member.span:
            yield [around] if member.parts else []


def _boxes(architecture: Architecture) -> list[_Box]:
    """Return a box for each value, in their order, and then one for each output."""
    boxes = [
        _Box((short(port.name), dimensions(port.given_shape)), _END_COLOR)
        for port in architecture.graph.inputs
    ]
    places = dict(enumerate(_places(architecture.members)))
    calls = Counter(operation.layer for operation in architecture.operations)
    weighted = {tensor.layer for tensor in architecture.tensors}
    shared = [index for index, count in calls.items() if count > 1 and index in weighted]
    colors = dict(zip(shared, cycle(_SHARED_COLORS), strict=False))
    for index, sources, _ in architecture.operations:
        layer = architecture.layers[index]
        title = caption(layer) if layer.name is None else f"{short(layer.name)}: {caption(layer)}"
        notes = [dimensions(architecture.shapes[len(boxes)]), *places.get(index, [])]
        notes += ["shared"] * (index in colors)
        color = colors.get(index, _WEIGHTED_COLOR if index in weighted else _PLAIN_COLOR)
        boxes.append(_Box((title, ", ".join(notes)), color, sources))
    for output in architecture.outputs:
        lines = short(output.name), dimensions(output.shape)
        boxes.append(_Box(lines, _END_COLOR, (output.value,)))
    return boxes


def draw_graph(architecture: Architecture, ax: Axes | None) -> Axes:
    boxes = _boxes(architecture)
    spots, arrows = lay_out([box.sources for box in boxes])
    every = [spot for arrow in arrows for spot in arrow]
    left = min(spot.x - spot.width / 2 for spot in every)
    right = max(spot.x + spot.width / 2 for spot in every)
    rows = max(spot.row for spot in spots) + 1
    characters = max(len(line) for box in boxes for line in box.lines) + 3
    width = (right - left) * characters * _CHARACTER_INCHES / _BOX_WIDTH
    height = rows * _ROW_INCHES

    ax = axes("network", ax, (min(width + 0.1, _MOST_INCHES), min(height + 0.1, _MOST_INCHES)))
    # A figure of our own has no layout yet, and its Axes will fill it.
    room = ax.bbox if len(ax.figure.axes) > 1 else ax.figure.bbox
    scale = min(1.0, room.width / ax.figure.dpi / width, room.height / ax.figure.dpi / height)
    style: dict[str, Any] = dict(PLAIN_TEXT, ha="center", va="center", size=_FONT_SIZE * scale)
    for box, spot in zip(boxes, spots, strict=True):
        corner = spot.x - _BOX_WIDTH / 2, spot.row - _BOX_HEIGHT / 2
        look: dict[str, Any] = {"facecolor": box.color, "edgecolor": "0.3", "linewidth": 0.7}
        ax.add_artist(FancyBboxPatch(corner, _BOX_WIDTH, _BOX_HEIGHT, "square,pad=0", **look))
        ax.text(spot.x, spot.row, "\n".join(box.lines), in_layout=False, **style)
    for arrow in arrows:
        look = {"mutation_scale": 8 * scale, "color": "0.3", "linewidth": 0.8, "in_layout": False}
        ax.add_artist(FancyArrowPatch(path=_path(arrow), arrowstyle="-|>", **look))
    ax.set(xlim=(left, right), ylim=(rows - 0.5, -0.5))
    ax.set_axis_off()
    return ax


def _path(spots: list[Spot]) -> Path:
    """Go straight down through each row, and curve between the rows."""
    half = _BOX_HEIGHT / 2
    xs = [spot.x for spot in spots]
    # Arrows meet a box on the side that they come from, so that their heads stay apart.
    xs[-1] += max(-0.25, min(0.25, (xs[-2] - xs[-1]) / 2))
    points, codes = [], []
    for (start, end), spot in zip(pairwise(xs), spots, strict=False):
        top, bottom = spot.row + half, spot.row + 1 - half
        bend = top + 0.3 * (bottom - top)
        points += [(start, top), (start, bend), (end, bend), (end, bottom)]
        codes += [Path.LINETO, *[Path.CURVE4] * 3]
    return Path(points, [Path.MOVETO, *codes[1:]])
