"""Checks what import-linter's contracts cannot: circles of modules, and the C++ includes."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import grimp

SOURCE = Path(__file__).parents[1] / "cpp/src"
# From the bottom up. A file may include from its own part and from lower layers. The first part is
# a single header, which gives the compilers' extensions one spelling.
LAYERS = [
    ["platform/compiler.hpp"],
    ["base"],
    ["platform"],
    ["simd", "parallel"],
    ["kernels"],
    ["ops"],
    ["graph"],
    ["train", "infer"],
    ["api"],
    ["io"],
]
LEVELS = {part: level for level, parts in enumerate(LAYERS) for part in parts}
WITHOUT_PUBLIC_HEADERS = {"platform/compiler.hpp", "base", "platform", "simd"}


def part_of(path: str) -> str:
    return path if path in LEVELS else path.split("/")[0]


def wrong_includes() -> Iterator[str]:
    for file in sorted(SOURCE.rglob("*.[ch]pp")):
        name = file.relative_to(SOURCE).as_posix()
        if (own := part_of(name)) not in LEVELS:
            yield f"{name} is in no layer. Add its folder to LAYERS."
            continue
        for header in re.findall(
            r'#include (?:"|<(?=brisknet/))(.+\.hpp)[">]', file.read_text("utf-8")
        ):
            other = part_of(header)
            if other == "brisknet":
                is_allowed = own not in WITHOUT_PUBLIC_HEADERS
            else:
                is_allowed = other == own or LEVELS.get(other, len(LAYERS)) < LEVELS[own]
            if not is_allowed:
                yield f"{name} must not include {header}, which is not in a layer below it."


def circles() -> Iterator[str]:
    graph = grimp.build_graph("brisknet", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        yield f"These modules import each other: {' -> '.join(reversed(error.args[1]))}"


if __name__ == "__main__":
    sys.exit("\n".join([*wrong_includes(), *circles()]) or None)
