"""The `ogive` command: parse, call, print."""

import gc
import io
import os
import sys
from contextlib import suppress
from typing import NoReturn

_INTERRUPTED = 130
_CLEAR_LINE_AND_SHOW_CURSOR = b"\r\x1b[2K\x1b[?25h"


def main() -> NoReturn:
    """Run the command line, and end the process."""
    try:
        gc.set_threshold(100_000)  # Importing makes many objects and little garbage.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        from ogive.cli.app import run

        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = _INTERRUPTED
    if status == _INTERRUPTED and os.isatty(2):
        with suppress(OSError):  # The thread that drew the progress bar will not get to do this.
            os.write(2, _CLEAR_LINE_AND_SHOW_CURSOR)
    # All output is flushed. A normal exit would take the compiler apart object by object, under
    # threads that may still be inside it.
    os._exit(status)
