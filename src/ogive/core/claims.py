"""Sharing one large block among threads whose kernels claim its pieces themselves.

Python holds the GIL for tens of microseconds around each call of a kernel, because the data has
just emptied the caches. Here each thread makes one call, in which its kernel takes piece after
piece from a shared counter.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.pool import share

R = TypeVar("R")
_ROUND_BYTES = 256 << 20
"""What each thread reads in a round. Between rounds, progress is shown and Ctrl-C is noticed."""


class Claims(NamedTuple):
    piece: int
    """The values in the pieces of an `ordered` plan, whose bounds affect rounding."""
    threads: int
    advance: Callable[[int], None]

    def run(self, work: Callable[[Array], R], pieces: int, nbytes: int) -> list[R]:
        """Call `work` on each thread until so many pieces, of `nbytes` in all, have been claimed.

        It gets the round's counter, which holds the number of the next piece and that of the end.
        """
        step = max(1, _ROUND_BYTES * self.threads * pieces // nbytes)
        results: list[R] = []
        for first in range(0, pieces, step):
            end = min(first + step, pieces)
            results += self._round(work, np.array([first, end]))
            self.advance(nbytes * end // pieces - nbytes * first // pieces)
        return results

    def _round(self, work: Callable[[Array], R], counter: Array) -> list[R]:
        return share((), lambda _: work(counter), self.threads)
