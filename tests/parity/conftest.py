import pytest
import threadpoolctl

from brisknet import _cpu
from brisknet._base import _native
from parity.compare import EPSILON


@pytest.fixture(autouse=True, scope="module")
def _one_blas_thread():
    """At these sizes the threads of NumPy and PyTorch only spin, and take cores from the engine."""
    with threadpoolctl.threadpool_limits({"blas": 1, "openmp": 1}):
        yield


@pytest.fixture(params=_cpu.supported_isas())
def isa(request, monkeypatch):
    """Makes new networks use each instruction set that this CPU has."""
    monkeypatch.setattr(_native, "core", _native.load(request.param))
    return request.param


@pytest.fixture(params=list(EPSILON))
def precision(request):
    return request.param
