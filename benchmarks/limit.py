"""The read limit: a threaded bitwise OR over the same bytes."""

from collections.abc import Iterator, Sequence

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.pool import share
from ogive.kernels.compiler import vectors
from ogive.kernels.compiler.arrays import load
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.cpu.annotations import Ints

_WORDS = 1 << 20


@Kernel
def _or(words: Ints) -> int:
    seen = vectors.splat(0, words, 8)
    quarter = len(words) // 4
    for i in range(quarter // 8):
        for stream in range(4):  # A core reads fastest from several places at once.
            seen |= load(words, stream * quarter + 8 * i, 8)
    return int(vectors.greatest(seen))


def read(arrays: Sequence[Array], threads: int) -> None:
    def work(parts: Iterator[tuple[int, Array]]) -> None:
        for _, part in parts:
            _or(part)

    flat = (x.reshape(-1).view(np.uint8)[: x.nbytes & -8].view(np.int64) for x in arrays)
    share((x[i : i + _WORDS] for x in flat for i in range(0, len(x), _WORDS)), work, threads)
