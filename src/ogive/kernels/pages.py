"""Collected keys, in pages that are added as they fill."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from ogive.core.dtypes import Array, DType
from ogive.kernels.coding import key_dtype

PAGE_KEYS = 1 << 16
_LARGE_BYTES = 2 << 20
"""The size of a page where many keys are expected. Each new page costs a return to Python."""
_RECORD_KEYS = 2048
_BEYOND = 16
_KEPT_BYTES = 8 << 20

# Touching fresh memory costs more than filling it, so a few emptied pages are kept for reuse.
# They are listed by the bytes of a key and of a page.
_spare: dict[tuple[int, int], deque[Array]] = {
    (width, nbytes): deque(maxlen=_KEPT_BYTES // nbytes)
    for width in (4, 8)
    for nbytes in (width * PAGE_KEYS, _LARGE_BYTES)
}


def forget() -> None:
    """Free the pages kept for reuse."""
    for pages in _spare.values():
        pages.clear()


def logged(keys: Array, sizes: Array) -> Array:
    """Return the log of `keys`, which are in order of bucket and number `sizes` in each."""
    records = -(-sizes // _RECORD_KEYS)
    buckets = np.repeat(np.arange(len(sizes)), records)
    within = (np.arange(len(buckets)) - (np.cumsum(records) - records)[buckets]) * _RECORD_KEYS
    starts = (np.cumsum(sizes) - sizes)[buckets] + within
    headers = np.stack([buckets, np.minimum(sizes[buckets] - within, _RECORD_KEYS)], axis=1)
    return padded([np.insert(keys, np.repeat(starts, 2), headers.ravel())])


def padded(logs: list[Array]) -> Array:
    """Return logs as one, to `lend`. It ends in room for the vector that a kernel may read."""
    return np.concatenate([*logs, np.zeros(_BEYOND, logs[0].dtype)])[:]


class Allowance:
    """How many more bytes the pages of one pass may take, on all threads together."""

    def __init__(self, nbytes: float) -> None:
        self.left = nbytes


class Pages:
    """A log of records, each a bucket, a count and that many keys. Kernels append to `last`."""

    expected = 0
    """About how many keys will be added, if that is known."""

    def __init__(self, dtype: DType, allowance: Allowance) -> None:
        self.last: Array = np.empty(0, key_dtype(dtype))
        self.used = 0
        self.overflowed = False
        self._full: list[tuple[Array, int]] = []
        self._allowance = allowance

    def make_room(self, keys: int) -> bool:
        """Leave room for `keys` in the last page; past the allowance, give up and return False."""
        if self.used + keys > len(self.last) and not self.overflowed:
            self._full.append((self.last, self.used))
            self._allowance.left -= self.used * self.last.itemsize
            self.overflowed = self._allowance.left < 0
            width = self.last.itemsize
            many = min(self.expected * width, self._allowance.left) > _LARGE_BYTES
            nbytes = _LARGE_BYTES if many else width * PAGE_KEYS
            try:
                self.last, self.used = _spare[width, nbytes].pop(), 0
            except IndexError:
                self.last, self.used = np.empty(nbytes // width, self.last.dtype), 0
        return not self.overflowed

    def merge(self, other: "Pages") -> None:
        self._full += other
        self.overflowed |= other.overflowed

    def lend(self, logs: Iterable[Array]) -> None:
        """Add `padded` logs that belong to someone else. They are only ever read."""
        self._full += ((log, len(log) - _BEYOND) for log in logs)

    def __iter__(self) -> Iterator[tuple[Array, int]]:
        """Yield each page with how much of it is used."""
        return (page for page in [*self._full, (self.last, self.used)] if len(page[0]))

    def drain(self) -> Iterator[tuple[Array, int]]:
        """Like iterating, but give up each page once the next is asked for."""
        pages = list(self)
        self._full, self.last, self.used = [], np.empty(0, self.last.dtype), 0
        while pages:
            yield pages[-1]
            if (page := pages.pop()[0]).base is None:  # One that was lent is a view.
                _spare.get((page.itemsize, page.nbytes), deque()).append(page)

    def clear(self) -> None:
        deque(self.drain(), maxlen=0)
