"""The `ogive` command, which parses flags, calls the library and prints the results."""

import gc
import io
import os
import sys
from typing import NoReturn

from ogive.cli import signals


def main() -> NoReturn:
    """Run the command line, and end the process."""
    signals.listen()
    gc.set_threshold(100_000)  # Importing makes many objects and little garbage.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    from ogive.cli.app import run

    status = run(sys.argv[1:])
    # All output has been flushed. A normal exit would destroy the compiler's objects while other
    # threads may still be using them.
    os._exit(status)
