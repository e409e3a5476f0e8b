"""Random graphs against the reference, and on several threads. `test_torch.py` takes them too."""

import pytest

from parity.checks import AGAINST_REFERENCE, check_divided_rows, check_places, check_threads, run
from parity.random_graphs import GRAPHS


@pytest.mark.parametrize("name", GRAPHS)
def test_against_the_reference(name, isa, precision):
    run(AGAINST_REFERENCE, GRAPHS[name], precision)


@pytest.mark.parametrize("name", GRAPHS)
def test_same_bits(name, isa, precision):
    run([check_threads, check_divided_rows, check_places], GRAPHS[name], precision)
