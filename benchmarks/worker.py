"""A process that times one contender at one thread count, and the race's handle on it.

It lives for the whole race, so the library is imported once. It is stopped whenever it is not
being asked something, because the idle threads of most pools spin.
"""

import importlib
import math
import os
import signal
import subprocess
import sys
import time
import traceback
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from .contenders import CONTENDERS
from .contenders.base import Array, Model
from .nets import Job, UnsupportedError

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "PJRT_NPROC")
# These would force a slower kernel on NumPy and scikit-learn.
_UNSET_VARIABLES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
# ONNX Runtime has no such switch, and JAX's does not reach the library that does its products.
_AVX2_VARIABLES = {
    "BRISKNET_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


class Stopwatch:
    """The worker's side. Each public method is a request."""

    def __init__(self, contender: str, threads: int, folder: Path) -> None:
        entry = CONTENDERS[contender]
        module = importlib.import_module(f"{__package__}.contenders.{entry.module}")
        self.model_type: type[Model] = getattr(module, entry.model)
        self.library = importlib.import_module(entry.library)
        self.threads, self.folder = threads, folder

    def version(self) -> str:
        return f"{self.library.__name__} {self.library.__version__.partition('-')[0]}"

    def prepare(self, job: Job) -> bool:
        """Build the job's model, and return whether this library can."""
        try:
            self.model = self.model_type(job, self.threads, self.folder)
        except UnsupportedError:
            return False
        self.count = 1
        return True

    def answer(self, epochs: int = 0) -> Array | float:
        """Return a result that all contenders should agree on, after any `epochs` of training."""
        if epochs:
            self.model.fit(epochs)
        if self.model.job.task == "evaluate":
            return self.model.loss()
        return self.model.predict()[:64]

    def warm_up(self) -> None:
        """Do the job once, so that compiling and first allocations are not timed."""
        self._run(1)

    def measure(self, seconds: float) -> float:
        """Return the seconds per step or call, from one run of about `seconds` or more."""
        while (elapsed := self._run(self.count)) < 0.7 * seconds:
            self.count = math.ceil(self.count * min(seconds / elapsed, 30))
        return elapsed / self.count / self.model.job.steps

    def _run(self, count: int) -> float:
        task = self.model.job.task
        call = getattr(self.model, task)
        start = time.perf_counter()
        if task == "fit":
            call(count)
        else:
            for _ in range(count):
                call()
        return time.perf_counter() - start


class Worker:
    """The race's side. With `threads` of 0, brisknet chooses as it does for a user."""

    def __init__(self, contender: str, threads: int, avx2: bool, folder: str) -> None:
        self.contender, self.threads = contender, threads
        environment = {k: v for k, v in os.environ.items() if k not in _UNSET_VARIABLES}
        environment |= dict.fromkeys(_THREAD_VARIABLES, str(threads)) if threads else {}
        environment |= _AVX2_VARIABLES if avx2 else {}
        environment["ORT_DISABLE_TELEMETRY"] = "1"  # it reports to its maker otherwise
        self._connection, theirs = Pipe()
        arguments = [contender, str(threads), folder, str(theirs.fileno())]
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, *arguments],
                cwd=Path(__file__).parents[1],
                env=environment,
                pass_fds=[theirs.fileno()],
                # In a group of its own, a stopped worker is hung up on if the race is killed.
                process_group=0,
            )

    def wait_until_ready(self) -> None:
        self._receive()

    def ask(self, request: str, *arguments: Any) -> Any:
        """Call a method of the worker's Stopwatch."""
        self._process.send_signal(signal.SIGCONT)
        self._connection.send((request, arguments))
        return self._receive()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()

    def _receive(self) -> Any:
        try:
            reply = self._connection.recv()
        except EOFError:
            raise SystemExit(f"The process of {self.contender} ended; see above.") from None
        self._process.send_signal(signal.SIGSTOP)
        if isinstance(reply, RuntimeError):
            raise RuntimeError(f"{self.contender} failed:\n{reply}")
        return reply


def _serve(stopwatch: Stopwatch, connection: Connection) -> None:
    connection.send(None)
    while True:
        request, arguments = connection.recv()
        try:
            connection.send(getattr(stopwatch, request)(*arguments))
        except Exception:
            connection.send(RuntimeError(traceback.format_exc()))


if __name__ == "__main__":
    _serve(
        Stopwatch(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])), Connection(int(sys.argv[4]))
    )
