"""Pictures of a network, its training and its results. They need `pip install "brisknet[plot]"`.

Each function draws on the Axes `ax`, or on a new figure's, and returns that Axes. Names are shown
as plain text, so a "$" starts no formula.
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
