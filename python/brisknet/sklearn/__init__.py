"""scikit-learn's `MLPClassifier` and `MLPRegressor` on brisknet, and estimators of any network.

They need `pip install "brisknet[sklearn]"`.

Args:
    X: (rows, features), as an array, data frame or sparse matrix; or whatever the `network` takes.
    y: (rows,), or (rows, outputs) for several labels or targets a row.
    sample_weight: A weight for each row, (rows,).
"""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError(
        "import brisknet.sklearn: it needs scikit-learn: pip install 'brisknet[sklearn]'."
    ) from error

from brisknet.sklearn._classifier import MLPClassifier
from brisknet.sklearn._networks import NetworkClassifier, NetworkRegressor
from brisknet.sklearn._regressor import MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor", "NetworkClassifier", "NetworkRegressor"]
