"""Keeps two threads, or a fit and its callback, from changing one network at once."""

import threading

# Long enough for another thread's short call to end; a fit is reported rather than waited for.
_PATIENCE_SECONDS = 0.5


class Guard:
    """A lock that its thread may take again: `with guard("fit"): ...`.

    Attributes:
        is_fitting: Set while a fit holds the lock and may call back into the network.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.is_fitting = False

    def __call__(self, operation: str, *, in_callback: bool = True) -> "_Hold":
        return _Hold(self, operation, in_callback)


class _Hold:
    def __init__(self, guard: Guard, operation: str, in_callback: bool) -> None:
        self.guard, self.operation, self.in_callback = guard, operation, in_callback

    def __enter__(self) -> None:
        if not self.guard._lock.acquire(timeout=_PATIENCE_SECONDS):
            raise RuntimeError(
                f"{self.operation}: another thread is using this network. Wait for it, or give "
                "each thread its own copy.deepcopy(net)."
            )
        if self.guard.is_fitting and not self.in_callback:
            self.guard._lock.release()
            raise RuntimeError(
                f"{self.operation}: not possible during fit. Stop the fit, and call it again after."
            )

    def __exit__(self, *exception: object) -> None:
        self.guard._lock.release()
