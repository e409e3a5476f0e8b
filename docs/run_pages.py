"""Run the Python blocks of the docs. `python docs/run_pages.py` redraws docs/pictures/.

A page's blocks run in order, as one script. A link to pictures/NAME.png shows the figure that the
code before it left open.
"""

import contextlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.figure import Figure
from PIL import Image

DOCS = Path(__file__).resolve().parent
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.rglob("*.md"))]
_BLOCK_OR_PICTURE = re.compile(
    r"^```python\n(?P<code>.*?)^```|^!\[[^\]]*\]\(pictures/(?P<picture>[^)]+)\)", re.S | re.M
)


def run(page: Path) -> Iterator[tuple[Path, Figure]]:
    """Run a page in an empty folder, and yield each of its pictures' path and figure."""
    plt.switch_backend("agg")
    text = page.read_text("utf-8")
    namespace: dict[str, Any] = {"__name__": "__main__"}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        try:
            for match in _BLOCK_OR_PICTURE.finditer(text):
                if match["picture"] is None:
                    lines_before = "\n" * text.count("\n", 0, match.start("code"))  # for tracebacks
                    exec(compile(lines_before + match["code"], page, "exec"), namespace)
                elif plt.get_fignums():
                    yield DOCS / "pictures" / match["picture"], plt.gcf()
                    plt.close("all")
                else:
                    raise ValueError(f"{page.name}: no code draws {match['picture']}.")
        finally:
            plt.close("all")


def save(figure: Figure, path: Path) -> None:
    """Write a PNG with a palette, which takes a third of the space."""
    figure.canvas.draw()
    picture = Image.fromarray(np.asarray(figure.canvas.buffer_rgba())).convert("RGB")  # type: ignore[attr-defined]
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        path, optimize=True
    )


if __name__ == "__main__":
    for page in PAGES:
        if "](pictures/" in page.read_text("utf-8"):
            for path, figure in run(page):
                save(figure, path)
