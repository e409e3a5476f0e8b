"""The table that `Network.summary` prints."""

from collections.abc import Iterator, Sequence

from brisknet._engine._architecture import Architecture, Member
from brisknet.layers._graph import Composite


class Summary(str):
    """Text that shows as it is at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return str(self)


def format_table(rows: Sequence[Sequence[str]], alignments: str) -> str:
    """Lay out text in columns, each aligned by one character of `alignments`: < or >."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    line = "  ".join(f"{{:{side}{width}}}" for side, width in zip(alignments, widths, strict=True))
    return "\n".join(line.format(*row).rstrip() for row in rows)


def _rows(
    architecture: Architecture, member: Member, call: int, depth: int = 0
) -> Iterator[tuple[str, str, str]]:
    """Yield the title, the output and the weights of a layer, then of the layers within it."""
    layer, title = member.layer, repr(member.layer)
    if isinstance(layer, Composite):
        title = type(layer).__name__ + ("" if layer.name is None else f"(name={layer.name!r})")
    shapes = ", ".join(str(architecture.shapes[value]) for value in member.calls[call][1])
    count = architecture.size(architecture.positions(member.span))
    yield "  " * depth + title, shapes, "shared" if call and count else f"{count:,}"
    for part in () if call else member.parts:
        yield from _rows(architecture, part, 0, depth + 1)


def layer_table(architecture: Architecture) -> str:
    """List each call's output shape and number of weights, and in a graph what it reads."""
    graph = architecture.graph
    rows = [["", "Layer", "Output", "Weights", "Reads"]]
    for port in graph.inputs:
        title = "Input" if port.name == "input" else f"Input(name={port.name!r})"
        rows.append(["", title, str(port.shape), "", ""])
    calls = [0] * len(graph.layers)

    def add_call(index: int, sources: list[str]) -> list[str]:
        member, call = architecture.members[index], calls[index]
        calls[index] += 1
        place = str(index) if len(member.calls) == 1 else f"{index}.{call}"
        first, *inner = _rows(architecture, member, call)
        rows.extend([[place, *first, ", ".join(sources)], *(["", *row, ""] for row in inner)])
        return [place] * len(member.calls[call][1])

    places = graph.walk([port.name for port in graph.inputs], add_call)
    if graph.is_stack:
        table = format_table([row[:-1] for row in rows], "><<>")
    else:
        for output, place in zip(architecture.outputs, places, strict=True):
            rows.append(["", f"Output {output.name!r}", str(output.shape), "", place])
        table = format_table(rows, "><<><")
    positions = architecture.positions(range(architecture.members[-1].span.stop))
    trainable = architecture.size([p for p in positions if architecture.tensors[p].trainable])
    return f"{table}\n{architecture.size(positions):,} weights, {trainable:,} trainable"
