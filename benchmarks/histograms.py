"""Histograms of float32 in bins that the caller gives."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.testing import assert_array_equal

import ogive as og
from benchmarks.arrays import normal
from benchmarks.limit import read
from benchmarks.timing import THREADS, Call, Case


def cases() -> Iterator[Case]:
    x, edges = normal(1 << 24), np.linspace(-4, 4, 257)
    peers: dict[str, Call] = {"np.histogram": partial(np.histogram, x, edges)}

    def check(stats: og.Stats) -> None:
        assert stats.histogram is not None
        assert_array_equal(stats.histogram.counts, np.histogram(x, edges)[0])

    call = partial(og.summarize, x, histogram=edges, threads=THREADS)
    work = f"histogram in 256 given bins: {x.shape}"
    yield Case(work, call, peers, check, partial(read, [x], THREADS), x.nbytes)
