"""Picks the build of the extension module that suits this CPU, and controls its threads."""

import importlib
import os
from typing import TYPE_CHECKING, Any

import threadpoolctl

from brisknet._base import _checks
from brisknet._base._version import VERSION

__all__ = ["build_info", "core", "get_num_threads", "load", "set_num_threads"]

_cpu: Any = importlib.import_module("brisknet._cpu")

ISAS = ("avx512", "avx2", "baseline", "neon")


def load(isa: str) -> Any:
    """Import the extension module built for an instruction set."""
    runnable = _cpu.supported_isas()
    if isa not in runnable:
        cause = "this CPU cannot run" if isa in ISAS else "there is no instruction set named"
        raise ImportError(
            f"import brisknet: {cause} {isa!r}. "
            f"Unset BRISKNET_ISA, or set it to one of {', '.join(runnable)}."
        )
    return importlib.import_module(f"brisknet._core_{isa}")


# Other modules write `_native.core` at the point of use, so that one process can compare builds.
if TYPE_CHECKING:
    from brisknet._base import _core as core
else:
    core = load(os.environ.get("BRISKNET_ISA") or _cpu.supported_isas()[0])


def build_info() -> dict[str, Any]:
    """Describe the native code in use, such as its "isa" and whether it has "bfloat16"."""
    return {
        "isa": core.isa,
        "supported_isas": _cpu.supported_isas(),
        "bfloat16": core.bfloat16,
        "lanes": core.lanes,
        "compiler": core.compiler,
        "eigen": core.eigen,
    }


def set_num_threads(count: int | None) -> None:
    """Limit the threads of later calls. No result depends on it.

    Args:
        count: The most threads that a call may use. None restores the default.
    """
    core.set_num_threads(0 if count is None else _checks.integer("set_num_threads: count", count))


def get_num_threads() -> int:
    """Return the most threads that a call may use."""
    return core.get_num_threads()


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    """Lets threadpoolctl list and limit the thread team."""

    user_api = internal_api = "brisknet"
    filename_prefixes = ("_core_",)
    check_symbols = ("brisknet_get_num_threads", "brisknet_set_num_threads")

    def get_num_threads(self) -> int:
        return int(self.dynlib.brisknet_get_num_threads())

    def set_num_threads(self, num_threads: int) -> None:
        self.dynlib.brisknet_set_num_threads(num_threads)

    def get_version(self) -> str:
        return VERSION


threadpoolctl.register(_Controller)
