"""The progress bar."""

import math
import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

QUIET_SECONDS = 1.0  # a fit that ends sooner shows no bar unless asked to
_REDRAW_SECONDS = 0.1


def is_watched() -> bool:
    in_notebook = "ipykernel" in sys.modules
    return in_notebook or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


class Progress:
    """A bar for one fit, which several threads may advance.

    Args:
        total: The whole work, in the units of `advance`.
        show: None shows it only for a long fit in a terminal or notebook.
        logs: Returns the values to print beside the bar.
        style: Further arguments of tqdm, such as `unit` or `bar_format`.
    """

    def __init__(
        self,
        total: float,
        show: bool | None,
        logs: Callable[[], Mapping[str, float]] = dict,
        **style: Any,
    ) -> None:
        self._total, self._logs, self._style, self._forced = total, logs, style, bool(show)
        self._done: float = 0
        self._bar: Any = None
        self._lock = threading.Lock()
        self._next_draw = math.inf if show is False else time.perf_counter() + QUIET_SECONDS
        if show:
            self._draw()

    def advance(self, amount: float = 1) -> None:
        with self._lock:
            self._done += amount
            if time.perf_counter() > self._next_draw:
                self._draw()

    def _draw(self) -> None:
        done = min(self._done, self._total)
        if self._bar is None:
            if not (self._forced or is_watched()):
                self._next_draw = math.inf
                return
            from tqdm.auto import tqdm

            self._bar = tqdm(total=self._total, initial=done, mininterval=0, **self._style)
        self._bar.set_postfix(self._logs(), refresh=done == self._bar.n)
        self._bar.update(done - self._bar.n)
        self._next_draw = time.perf_counter() + _REDRAW_SECONDS

    def close(self) -> None:
        if self._bar is not None:
            self._draw()
            self._bar.close()
