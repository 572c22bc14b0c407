"""The progress bar, which appears on stderr only once the work has proved long."""

import sys
import threading
import time
from typing import Any, Self

PATIENCE = 0.7
"""Seconds before an unrequested bar appears."""


class Progress:
    def __init__(self, nbytes: int, show: bool | None, label: str = "measuring") -> None:
        """`nbytes` is what a pass reads, if known; `show=None` means on a terminal, if long."""
        self._total, self._show, self._label = nbytes or None, show, label
        self._since = time.monotonic()
        self._done = 0
        self._bar: Any = None
        self._pass = 0
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._show = False
            if self._bar is not None:
                self._bar.stop()

    def restart(self) -> None:
        self._done, self._pass = 0, -1

    def advance(self, nbytes: int) -> None:
        if self._show is False:
            return
        with self._lock:
            self._done += nbytes
            if self._show is None and time.monotonic() - self._since > PATIENCE:
                self._show = sys.stderr is not None and sys.stderr.isatty()
            if self._show:
                self._draw()

    def _draw(self) -> None:
        if self._bar is None:
            self._bar = _new_bar()
            self._task = self._bar.add_task(self._label, total=self._total)
            self._bar.start()
        number, done = divmod(max(self._done - 1, 0), self._total or 1 << 62)
        if number != self._pass:
            self._pass = number
            label = f"pass {number + 1}" if number else self._label
            self._bar.reset(self._task, description=label)
        self._bar.update(self._task, completed=done + 1)


def _new_bar() -> Any:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    return progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(30),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=console.is_terminal,
        redirect_stdout=False,
    )
