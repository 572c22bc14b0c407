"""A buffer for each thread to read into: fresh pages cost more than the read that fills them."""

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
    """Lend `nbytes` bytes that start on a cache line. Loans that overlap in time share nothing."""
    buffer = vars(_spare).pop("buffer", None)
    if buffer is None or buffer.size < nbytes:
        buffer = np.empty(nbytes + _ALIGNMENT, np.uint8)
        buffer = buffer[-buffer.ctypes.data % _ALIGNMENT :][:nbytes]
    try:
        yield buffer[:nbytes]
    finally:
        if nbytes <= _LARGEST_KEPT:
            _spare.buffer = buffer
