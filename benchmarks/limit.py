"""The read limit: a threaded bitwise OR over the same bytes."""

from collections.abc import Iterator, Sequence

import numba
import numpy as np

from ogive.core.dtypes import Array
from ogive.core.pool import share
from ogive.kernels.cpu import simd
from ogive.kernels.cpu.memory import load

_WORDS = 1 << 20


@numba.njit(nogil=True)
def _or(words: Array) -> int:
    seen = simd.splat(0, words, 8)
    quarter = len(words) // 4
    for i in range(quarter // 8):
        for stream in range(4):  # A core reads fastest from several places at once.
            seen |= load(words, stream * quarter + 8 * i, 8)
    return int(simd.greatest(seen))


def read(arrays: Sequence[Array], threads: int) -> None:
    def work(parts: Iterator[tuple[int, Array]]) -> None:
        for _, part in parts:
            _or(part)

    flat = (x.reshape(-1).view(np.uint8)[: x.nbytes & -8].view(np.int64) for x in arrays)
    share((x[i : i + _WORDS] for x in flat for i in range(0, len(x), _WORDS)), work, threads)
