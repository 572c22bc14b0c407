"""The `ogive` command, which parses flags, calls the library and prints the results."""

import gc
import io
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from ogive.core import temporary

_ENDING = "SIGINT", "SIGTERM", "SIGHUP"
_CLEAR_LINE_AND_SHOW_CURSOR = b"\r\x1b[2K\x1b[?25h"


def main() -> NoReturn:
    """Run the command line, and end the process."""
    _handle_signals()
    gc.set_threshold(100_000)  # Importing makes many objects and little garbage.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    from ogive.cli.app import run

    status = run(sys.argv[1:])
    # All output has been flushed. A normal exit would destroy the compiler's objects while other
    # threads may still be using them.
    os._exit(status)


def _handle_signals() -> None:
    """Make Ctrl-C, SIGTERM and SIGHUP remove unfinished output and end the command."""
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
