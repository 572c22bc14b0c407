"""Per-thread scratch buffers, reused because page faults can cost more than a kernel's work."""

import threading
from typing import Any

import numpy as np

from ogive.core.dtypes import Array

_KEPT_BYTES = 4 << 20


class _Buffers(threading.local):
    def __init__(self) -> None:
        self.by_use: dict[tuple[str, Any], Array] = {}


_buffers = _Buffers()


def aligned(size: int, dtype: Any) -> Array:
    """Return new memory that starts on a cache line, so that no vector straddles two."""
    nbytes = size * np.dtype(dtype).itemsize
    raw = np.empty(nbytes + 64, np.uint8)
    start = -raw.ctypes.data % 64
    array: Array = raw[start : start + nbytes].view(dtype)
    return array


def scratch(use: str, size: int, dtype: Any) -> Array:
    """Return at least `size` elements, valid until this thread next asks for the same `use`."""
    buffer = _buffers.by_use.get((use, dtype))
    if buffer is None or len(buffer) < size:
        buffer = aligned(size, dtype)
        if buffer.nbytes <= _KEPT_BYTES:
            _buffers.by_use[use, dtype] = buffer
    return buffer


def forget() -> None:
    """Free every thread's buffers."""
    global _buffers
    _buffers = _Buffers()
