"""The progress bar of `fit`."""

import math
import sys
import time
from typing import Any

from brisknet.callbacks import Run

QUIET_SECONDS = 1.0  # a fit that ends sooner shows no bar unless asked to
_REDRAW_SECONDS = 0.1


def is_watched() -> bool:
    in_notebook = "ipykernel" in sys.modules
    return in_notebook or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


class Progress:
    """Call `draw` once `time.perf_counter()` has passed `next_draw`."""

    def __init__(self, run: Run, show: bool | None) -> None:
        self._run = run
        self._bar: Any = None
        self._forced = bool(show)
        self.next_draw = math.inf if show is False else time.perf_counter() + QUIET_SECONDS
        if show:
            self.draw()

    def draw(self) -> None:
        done = self._run.epoch + 1
        if self._bar is None:
            if not (self._forced or is_watched()):
                self.next_draw = math.inf
                return
            from tqdm.auto import tqdm

            self._bar = tqdm(total=self._run.epochs, initial=done, unit="epoch", mininterval=0)
        logs = {name: value for name, value in self._run.logs.items() if name != "learning_rate"}
        self._bar.set_postfix(logs, refresh=done == self._bar.n)
        self._bar.update(done - self._bar.n)
        self.next_draw = time.perf_counter() + _REDRAW_SECONDS

    def close(self) -> None:
        if self._bar is not None:
            self.draw()
            self._bar.close()
