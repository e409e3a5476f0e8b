"""The native code against the reference, on each instruction set and in each precision."""

import pytest

from parity.cases import CASES
from parity.checks import check_all


@pytest.mark.parametrize("name", CASES)
def test_case(name, isa, precision):
    check_all(CASES[name], precision)
