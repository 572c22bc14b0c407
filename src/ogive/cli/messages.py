"""Notes and errors on stderr, a line each."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ogive.cli.flags import text_of, with_flags
from ogive.core.errors import OgiveError

COMPILING = "compiling kernels for the first time; later runs reuse them"


def say(kind: str, message: str) -> None:
    from ogive.stats.display.cells import printable

    # A progress bar replaces sys.stderr, to keep lines above itself. With stderr closed or full
    # there is nowhere left to complain.
    with suppress(OSError, AttributeError):
        sys.stderr.write(f"{kind}: {printable(message)}\n")
        sys.stderr.flush()


def explained(error: Exception) -> str:
    """Return the message to print for an error that ended a command."""
    if isinstance(error, OgiveError):
        message = with_flags(error._message)
        return "; ".join([message, *getattr(error, "__notes__", ())])
    if isinstance(error, MemoryError):
        return "out of memory; a lower --memory or fewer --threads needs less"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'cannot write the output'}: {error.strerror}"
    return f"unexpected {type(error).__name__}: {error}"


class Notes(logging.Handler):
    """Prints the library's notes, and counts the kernels that it compiles."""

    def __init__(self, on_compiling: str | None) -> None:
        super().__init__()
        self.compiled = 0
        self._on_compiling = on_compiling

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "ogive.compile":
            self.compiled += 1
            if self.compiled == 1 and self._on_compiling:
                say("note", self._on_compiling)
        elif record.levelno >= logging.WARNING:
            say("note", text_of(record))


@contextmanager
def notes(on_compiling: str | None = None) -> Iterator[Notes]:
    """Print notes for the length of a command, and `on_compiling` before the first compilation."""
    logger, handler = logging.getLogger("ogive"), Notes(on_compiling)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield handler
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
