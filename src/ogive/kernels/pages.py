"""Collected keys, in pages that are added as they fill."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from ogive.core.dtypes import Array, DType
from ogive.kernels.coding import key_dtype

PAGE_KEYS = 1 << 16

# Touching fresh memory costs more than filling it, so a few emptied pages are kept for reuse.
_spare: dict[int, deque[Array]] = {4: deque(maxlen=32), 8: deque(maxlen=16)}


def forget() -> None:
    """Free the pages kept for reuse."""
    for pages in _spare.values():
        pages.clear()


class Allowance:
    """How many more bytes the pages of one pass may take, on all threads together."""

    def __init__(self, nbytes: float) -> None:
        self.left = nbytes


class Pages:
    """A log of records, each a bucket, a count and that many keys. Kernels append to `last`."""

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
            try:
                self.last, self.used = _spare[self.last.itemsize].pop(), 0
            except IndexError:
                self.last, self.used = np.empty(PAGE_KEYS, self.last.dtype), 0
        return not self.overflowed

    def merge(self, other: "Pages") -> None:
        self._full += other
        self.overflowed |= other.overflowed

    def __iter__(self) -> Iterator[tuple[Array, int]]:
        """Yield each page with how much of it is used."""
        return (page for page in [*self._full, (self.last, self.used)] if len(page[0]))

    def drain(self) -> Iterator[tuple[Array, int]]:
        """Like iterating, but give up each page once the next is asked for."""
        pages = list(self)
        self._full, self.last, self.used = [], np.empty(0, self.last.dtype), 0
        while pages:
            yield pages[-1]
            _spare[self.last.itemsize].append(pages.pop()[0])

    def clear(self) -> None:
        deque(self.drain(), maxlen=0)
