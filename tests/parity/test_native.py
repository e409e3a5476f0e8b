"""The native code against the reference, on each instruction set and in each precision."""

import pytest

from parity.cases import CASES
from parity.checks import AGAINST_REFERENCE, run


@pytest.mark.parametrize("name", CASES)
def test_case(name, isa, precision):
    run(AGAINST_REFERENCE, CASES[name], precision)
