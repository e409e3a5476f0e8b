import pytest

from brisknet import _cpu, _native
from parity.compare import EPSILON


@pytest.fixture(params=_cpu.supported_isas())
def isa(request, monkeypatch):
    """Makes new networks use each instruction set that this CPU has."""
    monkeypatch.setattr(_native, "core", _native.load(request.param))
    return request.param


@pytest.fixture(params=list(EPSILON))
def precision(request):
    return request.param
