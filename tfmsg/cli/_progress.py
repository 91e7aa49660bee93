"""Progress on standard error, if that is a terminal and the work takes a while."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from tfmsg._progress import Progress

_PATIENCE = 0.5  # Seconds to wait before showing a bar. Quicker work then never has to import tqdm.
_TICK = 1.0

_lock = threading.RLock()
_shown: list[Any] = []


class _Bar:
    """A progress display: the elapsed time at first, and a bar once `report` has been called."""

    def __init__(self, description: str, unit: str) -> None:
        self._description, self._unit = description, unit
        self._shown_from = time.monotonic() + _PATIENCE
        self._done, self._total = 0, 0
        self._tqdm: Any = None
        self.is_over = threading.Event()

    def report(self, done: int, total: int) -> None:
        with _lock:
            self._done, self._total = done, total
            if time.monotonic() >= self._shown_from:
                self._draw()

    def keep_time(self) -> None:
        """Redraw the bar at every tick until the work is over. This runs in its own thread."""
        while not self.is_over.wait(_TICK):
            with _lock:
                self._draw()
                self._tqdm.refresh()

    def _draw(self) -> None:
        from tqdm import tqdm  # type: ignore[import-untyped, unused-ignore]

        layout = None if self._total else "{desc}: {elapsed}"
        if self._tqdm is None:
            self._tqdm = tqdm(
                desc=self._description,
                total=self._total,
                initial=self._done,
                unit=self._unit,
                unit_scale=True,
                bar_format=layout,
                leave=False,
            )
            _shown.append(self._tqdm)
        self._tqdm.total, self._tqdm.bar_format = self._total, layout
        self._tqdm.update(self._done - self._tqdm.n)

    def close(self) -> None:
        if self._tqdm is not None:
            _shown.remove(self._tqdm)
            self._tqdm.close()


@contextlib.contextmanager
def progress_bar(description: str, unit: str = "") -> Iterator[Progress]:
    """Yield a callback `report(done, total)`. If it is never called, only the time is shown.

    The bar leaves no trace when the block ends.
    """
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    bar = _Bar(description, unit)
    clock = threading.Thread(target=bar.keep_time, daemon=True)
    clock.start()
    try:
        yield bar.report
    finally:
        bar.is_over.set()
        clock.join()
        bar.close()


@contextlib.contextmanager
def bars_hidden() -> Iterator[None]:
    """Hide the progress bars during the `with` block, so that a message can be printed.

    The bars reappear at their next periodic redraw.
    """
    with _lock:
        for bar in _shown:
            bar.clear()
        yield
