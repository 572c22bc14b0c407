"""Tables of counts that are small enough for the cache, yet never overflow."""

from typing import Self

import numpy as np

from ogive.core.dtypes import Array

_MOST = np.iinfo(np.uint32).max


class Counters:
    """Kernels count in 32 bits; the table is emptied into 64 bits before it could wrap."""

    def __init__(self, size: int) -> None:
        self._recent: Array = np.zeros(size, np.uint32)
        self._added = 0
        self._earlier: Array | int = 0

    def for_adding(self, values: int) -> Array:
        """Return the table into which up to `values` more may be counted."""
        if self._added + values > _MOST:
            self._earlier, self._added = self.totals(), 0
            self._recent[:] = 0
        self._added += values
        return self._recent

    def merge(self, other: Self) -> None:
        self.for_adding(other._added)[:] += other._recent
        self._earlier = self._earlier + other._earlier

    def totals(self) -> Array:
        totals: Array = np.add(self._recent, self._earlier, dtype=np.int64)
        return totals


def locate(totals: Array, starts: Array, ranks: Array) -> tuple[Array, Array, Array]:
    """Find the bin that holds each rank, among the bins of `totals` from its entry of `starts` on.

    Return the bin, counting from that start, the rank inside it, and its size.
    """
    ends = np.cumsum(totals)
    places = ends[starts] - totals[starts] + ranks
    bins = np.minimum(np.searchsorted(ends, places, side="right"), len(totals) - 1)
    return bins - starts, places - (ends[bins] - totals[bins]), totals[bins]
