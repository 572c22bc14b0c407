"""Keeping decoders' log lines off stderr, without silencing them for the rest of the program."""

import logging
import threading

_thread = threading.local()


class quiet:
    """Drop what imagecodecs and tifffile log in this thread. Real faults are raised instead."""

    def __enter__(self) -> None:
        _thread.quiet = True

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        _thread.quiet = False


def _passes(record: logging.LogRecord) -> bool:
    return not getattr(_thread, "quiet", False)


logging.getLogger("imagecodecs").addFilter(_passes)
logging.getLogger("tifffile").addFilter(_passes)
