"""Pictures of a network, its training and its results. They need `pip install "brisknet[plot]"`.

Each function returns the Axes that it has drawn on. Red is above zero and blue below, on one scale
for the whole picture. Names are plain text, so a "$" starts no formula, and one of over 28
characters loses its middle.

Args:
    ax: The Axes to draw on. None makes a new figure.
"""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        "import brisknet.plot: it needs matplotlib: pip install 'brisknet[plot]'."
    ) from error

from brisknet.plot._diagram import network
from brisknet.plot._images import feature_maps, filters
from brisknet.plot._results import confusion_matrix, decision_boundary, learning_curves
from brisknet.plot._tables import explanation, importances

__all__ = [
    "confusion_matrix",
    "decision_boundary",
    "explanation",
    "feature_maps",
    "filters",
    "importances",
    "learning_curves",
    "network",
]
