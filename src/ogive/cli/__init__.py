"""The `ogive` command: parse, call, print."""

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
    # All output is flushed. A normal exit would take the compiler apart object by object, under
    # threads that may still be inside it.
    os._exit(status)
