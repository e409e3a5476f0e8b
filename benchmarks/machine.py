"""What the race needs to know of the processor and of memory."""

import ctypes
import os
import platform
import re
from pathlib import Path


def _cpuinfo(field: str) -> str:
    path = Path("/proc/cpuinfo")
    found = re.search(rf"^{field}\s*: (.*)", path.read_text() if path.exists() else "", re.M)
    return found[1] if found else ""


def processor() -> str:
    return _cpuinfo("model name") or platform.machine()


def has_bfloat16() -> bool:
    return "avx512_bf16" in _cpuinfo("flags").split()


def peak_megabytes() -> float:
    """Return the most memory that this process has held. It needs Linux."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def reset_peak_megabytes() -> float:
    """Lower the peak to the memory now in use, and return that. It needs glibc."""
    ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be used again unseen
    Path("/proc/self/clear_refs").write_text("5")
    return peak_megabytes()


def thread_counts() -> list[int]:
    """Return the powers of two below the number of cores, and that number."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = cores or 1
    return sorted({cores, *(2**power for power in range(cores.bit_length()))})
