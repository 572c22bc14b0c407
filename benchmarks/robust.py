"""The median absolute deviation and the trimmed mean of float32."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ogive as og
from benchmarks.arrays import normal
from benchmarks.limit import read
from benchmarks.timing import THREADS, Case

SIZE = 1 << 24


def _cases(shape: tuple[int, ...]) -> Iterator[Case]:
    x = normal(SIZE).reshape(shape)
    limit = partial(read, [x], THREADS)
    where = f"{' along axis 0' * (x.ndim > 1)}: {x.shape}"
    yield Case(
        f"median absolute deviation{where}",
        partial(og.mad, x, 0, threads=THREADS),
        {"SciPy": partial(stats.median_abs_deviation, x)},
        lambda found: assert_array_equal(found, stats.median_abs_deviation(x.astype(np.float64))),
        limit,
        x.nbytes,
    )
    yield Case(
        f"mean with 10% cut from each end{where}",
        partial(og.trim_mean, x, 0.1, 0, threads=THREADS),
        {"SciPy": partial(stats.trim_mean, x, 0.1)},
        lambda found: assert_allclose(found, stats.trim_mean(x.astype(np.float64), 0.1), 0, 1e-12),
        limit,
        x.nbytes,
    )


def cases() -> Iterator[Case]:
    for shape in (SIZE,), (16, -1), (1024, -1):
        yield from _cases(shape)
