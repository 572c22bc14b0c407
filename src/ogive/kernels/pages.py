"""Collected keys, in pages that grow with what is found."""

import numpy as np

from ogive.core.dtypes import Array, DType
from ogive.kernels.coding import key_dtype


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
        self._full: list[Array] = []
        self._size = 0
        self._allowance = allowance

    def make_room(self, keys: int) -> bool:
        """Leave room for `keys` in the last page; past the allowance, give up and return False."""
        if self.used + keys > len(self.last) and not self.overflowed:
            self._full.append(self.last[: self.used])
            self._size += self.used
            self._allowance.left -= self.used * self.last.itemsize
            self.overflowed = self._allowance.left < 0
            size = max(8 * keys, min(self._size // 2, 1 << 17))
            self.last, self.used = np.empty(size, self.last.dtype), 0
        return not self.overflowed

    def merge(self, other: "Pages") -> None:
        self._full += other.release()
        self.overflowed |= other.overflowed

    def release(self) -> list[Array]:
        """Hand over the used part of every page."""
        pages = [*self._full, self.last[: self.used]]
        self._full, self.last, self.used = [], np.empty(0, self.last.dtype), 0
        return pages
