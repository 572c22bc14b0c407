"""Ctrl-C, SIGTERM and SIGHUP, each of which removes unfinished output and ends the command."""

import os
import signal
from contextlib import suppress
from typing import NoReturn

from ogive.core import temporary

_ENDING = "SIGINT", "SIGTERM", "SIGHUP"
_CLEAR_LINE_AND_SHOW_CURSOR = b"\r\x1b[2K\x1b[?25h"


def listen() -> None:
    for number in signal.Signals:
        # A signal that the parent ignores, as nohup does, must stay ignored.
        if number.name in _ENDING and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _end)


def _end(number: int, _: object) -> NoReturn:
    """End the process at once.

    An exception would reach only one thread, and is lost in `__del__`.
    """
    temporary.remove_all()
    if os.isatty(2):
        with suppress(OSError):  # A progress bar may be showing.
            os.write(2, _CLEAR_LINE_AND_SHOW_CURSOR)
    os._exit(128 + number)  # This is how a shell reports a signal.
