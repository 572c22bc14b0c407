"""Keeping decoders' log lines off stderr, without silencing them for the rest of the program."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_thread = threading.local()


@contextmanager
def quiet() -> Iterator[None]:
    """Drop what imagecodecs and tifffile log in this thread. Real faults are raised instead."""
    _thread.quiet = True
    try:
        yield
    finally:
        _thread.quiet = False


def _passes(record: logging.LogRecord) -> bool:
    return not getattr(_thread, "quiet", False)


logging.getLogger("imagecodecs").addFilter(_passes)
logging.getLogger("tifffile").addFilter(_passes)
