"""Speed-ups as a picture."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from .race import Result


def draw(sections: Mapping[str, Sequence[Result]], path: Path) -> None:
    """Draw a panel for each section, with a bar for each network."""
    figure = Figure(figsize=(3.4 * len(sections), 2.9), layout="constrained")
    panels = figure.subplots(1, len(sections), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (title, results) in zip(panels, sections.items(), strict=True):
        speedups = [result.speedup("brisknet") or 0 for result in results]
        bars = axes.barh([result.job.net.name for result in results], speedups, height=0.65)
        axes.bar_label(bars, fmt="%.1f×", padding=3)
        axes.axvline(1, color="0.2", linewidth=0.8, linestyle="--")
        axes.set_title(title, fontsize="medium")
        axes.spines[["top", "right"]].set_visible(False)
        axes.margins(x=0.15)
    panels[0].invert_yaxis()
    figure.supxlabel("Speed-up over the fastest peer, which is the dashed line", fontsize="medium")
    figure.savefig(path, dpi=110)
