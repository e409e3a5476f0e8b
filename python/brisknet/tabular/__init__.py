"""Estimators that take a table as it is and need no tuning."""

try:
    import narwhals  # noqa: F401
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError(
        "import brisknet.tabular: it needs scikit-learn and narwhals: "
        "pip install 'brisknet[sklearn]'."
    ) from error

from brisknet.tabular._classifier import TabularClassifier
from brisknet.tabular._regressor import TabularRegressor

__all__ = ["TabularClassifier", "TabularRegressor"]

# Pickles then name the public module, and so outlive a move of the private ones.
TabularClassifier.__module__ = TabularRegressor.__module__ = __name__
