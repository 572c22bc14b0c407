"""A reusable read buffer for each thread. Faulting in new pages costs more than filling them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ogive.core.dtypes import Array

_LARGEST_KEPT = 64 << 20
_ALIGNMENT = 64
_spare = threading.local()


@contextmanager
def borrowed(nbytes: int) -> Iterator[Array]:
    """Lend a buffer of `nbytes` bytes, aligned to a cache line.

    Nested loans get separate memory.
    """
    buffer = vars(_spare).pop("buffer", None)
    if buffer is None or buffer.size < nbytes:
        buffer = np.empty(nbytes + _ALIGNMENT, np.uint8)
        buffer = buffer[-buffer.ctypes.data % _ALIGNMENT :][:nbytes]
    try:
        yield buffer[:nbytes]
    finally:
        if nbytes <= _LARGEST_KEPT:
            _spare.buffer = buffer
