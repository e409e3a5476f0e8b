from pathlib import Path

import pytest


def pytest_collection_modifyitems(items):
    """Most fits here are cut short on purpose."""
    quiet = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker(quiet)
