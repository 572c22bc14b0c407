"""Merging tallies in a fixed order, and sending them to other processes."""

import io
import math
import pickle
import threading
from typing import Any

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.kernels.pages import Allowance, Pages, padded
from ogive.stats.plan import Tally


class MergeTree:
    """Merges numbered tallies pairwise, as they arrive, in a tree that their numbers fix."""

    def __init__(self, waiting: dict[tuple[int, int], Tally] | None = None) -> None:
        """`waiting` has tallies by level and number."""
        self._waiting = waiting or {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return MergeTree, (self._waiting,)

    def add(self, index: int, tally: Tally, level: int = 0) -> None:
        while True:
            with self._lock:
                sibling = self._waiting.pop((level, index ^ 1), None)
                if sibling is None:
                    self._waiting[level, index] = tally
                    return
            tally, right = (sibling, tally) if index & 1 else (tally, sibling)
            tally.merge(right)
            level, index = level + 1, index >> 1

    def merge(self, other: "MergeTree") -> None:
        for (level, index), tally in other._waiting.items():
            self.add(index, tally, level)

    def total(self) -> Tally:
        """Return the sum, once all have arrived. There must be at least one."""
        total, *rest = self.roots()
        for root in rest:
            total.merge(root)
        return total

    def roots(self) -> list[Tally]:
        """Return the subtrees that have no sibling once all have arrived, smallest first."""
        return [self._waiting[place] for place in sorted(self._waiting)]


def dumps(value: object, limit: float = math.inf) -> bytes:
    """Pickle something that holds tallies. The copies can be merged and finished, but not scanned.

    Collected keys of more than `limit` bytes are dropped, and their tally is marked as overflowed.
    """
    pickler = _Pickler(stream := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.limit = limit
    pickler.dump(value)
    return stream.getvalue()


class _Pickler(pickle.Pickler):
    limit: float

    def reducer_override(self, value: Any) -> Any:
        """Send only the used part of each page of keys."""
        if type(value) is not Pages:
            return NotImplemented
        logs = [page[:used] for page, used in value if used]
        overflowed = value.overflowed or sum(log.nbytes for log in logs) > self.limit
        return _pages, (dtypes.of(value.last.dtype), [] if overflowed else logs, overflowed)


def _pages(dtype: dtypes.DType, logs: list[Array], overflowed: bool) -> Pages:
    pages = Pages(dtype, Allowance(0))
    pages.lend(padded([log]) for log in logs)
    pages.overflowed = overflowed
    return pages
