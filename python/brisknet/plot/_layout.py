"""Places the boxes of a graph in rows, so that arrows point down and pass no box."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from statistics import fmean

_LANE = 0.2  # the room of an arrow that passes a row, where a box takes 1
_SWEEPS = 4


@dataclass(eq=False)
class Spot:
    """A box, or the point at which an arrow passes a row."""

    row: int
    width: float
    x: float = 0.0
    above: list["Spot"] = field(default_factory=list)
    below: list["Spot"] = field(default_factory=list)


def lay_out(sources: Sequence[Sequence[int]]) -> tuple[list[Spot], list[list[Spot]]]:
    """Return each box's spot, and the spots along each arrow.

    Args:
        sources: For each box, the earlier boxes from which an arrow leads to it.
    """
    boxes = [Spot(row, 1.0) for row in _rows(sources)]
    rows: list[list[Spot]] = [[] for _ in range(max(box.row for box in boxes) + 1)]
    for box in boxes:
        rows[box.row].append(box)
    arrows = []
    lanes: dict[tuple[int, int], Spot] = {}  # the arrows from one box run together
    for box, own in zip(boxes, sources, strict=True):
        for source in dict.fromkeys(own):
            passed = range(boxes[source].row + 1, box.row)
            for row in passed:
                if (source, row) not in lanes:
                    rows[row].append(lanes.setdefault((source, row), Spot(row, _LANE)))
            arrows.append([boxes[source], *(lanes[source, row] for row in passed), box])
            for upper, lower in pairwise(arrows[-1]):
                if lower not in upper.below:
                    upper.below.append(lower)
                    lower.above.append(upper)
    for _ in range(_SWEEPS):
        for spots in rows:
            _place(spots, [_beside(spot, spot.above) for spot in spots])
        for spots in reversed(rows):
            _place(spots, [_beside(spot, spot.below) for spot in spots])
    for spots in rows:
        _place(spots, [_beside(spot, spot.above) for spot in spots])
    return boxes, arrows


def _rows(sources: Sequence[Sequence[int]]) -> list[int]:
    """Put each box as low as its readers allow, which keeps a short branch beside its end."""
    rows: list[int] = []
    readers: list[list[int]] = [[] for _ in sources]
    for index, own in enumerate(sources):
        rows.append(max((rows[source] + 1 for source in own), default=0))
        for source in own:
            readers[source].append(index)
    for index in reversed(range(len(rows))):
        rows[index] = min((rows[reader] - 1 for reader in readers[index]), default=rows[index])
    return rows


def _beside(spot: Spot, neighbours: list[Spot]) -> float:
    """Boxes line up with boxes, so that a skip connection does not bend the main path."""
    alike = [other for other in neighbours if other.width == spot.width] or neighbours
    return fmean(other.x for other in alike) if alike else spot.x


def _place(spots: list[Spot], wishes: list[float]) -> None:
    """Put a row's spots as near their wishes as they go without overlap: isotonic regression."""
    order = sorted(zip(spots, wishes, strict=True), key=lambda pair: (round(pair[1], 3), pair[0].x))
    gaps = ((a.width + b.width) / 2 for (a, _), (b, _) in pairwise(order))
    offsets = list(accumulate(gaps, initial=0.0))
    runs: list[tuple[float, float, int]] = []  # of touching spots: their shift, weight and number
    for (spot, wish), offset in zip(order, offsets, strict=True):
        shift, weight, count = wish - offset, 1.0 if spot.width > _LANE else 1e-6, 1
        while runs and runs[-1][0] > shift:
            earlier, other, more = runs.pop()
            shift = (shift * weight + earlier * other) / (weight + other)
            weight, count = weight + other, count + more
        runs.append((shift, weight, count))
    shifts = [shift for shift, _, count in runs for _ in range(count)]
    for (spot, _), shift, offset in zip(order, shifts, offsets, strict=True):
        spot.x = shift + offset
