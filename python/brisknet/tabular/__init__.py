"""Estimators that take a table as it is and need no tuning.

They need `pip install "brisknet[sklearn]"`.

Args:
    X: A pandas, polars or Arrow table, a dict of columns, a list of records, or an array.
    y: (rows,) or (rows, targets).
    sample_weight: A factor on each row's loss or score. Only their ratios matter.
    path: The file to write.
"""

try:
    import babel  # noqa: F401
    import narwhals  # noqa: F401

    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError(
        "import brisknet.tabular: it needs scikit-learn, narwhals and Babel: "
        "pip install 'brisknet[sklearn]'."
    ) from error

from brisknet.tabular._classifier import TabularClassifier
from brisknet.tabular._explanation import Explanation
from brisknet.tabular._regressor import TabularRegressor
from brisknet.tabular._targets import read_numbers

__all__ = ["Explanation", "TabularClassifier", "TabularRegressor", "read_numbers"]

# Pickles then name the public module, and so outlive a move of the private ones.
TabularClassifier.__module__ = TabularRegressor.__module__ = __name__
