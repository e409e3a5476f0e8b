"""Results depend on neither the number of threads nor a row's place in its batch."""

import pytest

from parity.cases import CASES, PATHS
from parity.checks import check_places, check_threads, run


@pytest.mark.parametrize("name", PATHS)
def test_same_bits(name, isa, precision):
    run([check_threads, check_places], CASES[name], precision)
