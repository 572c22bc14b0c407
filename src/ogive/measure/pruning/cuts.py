"""Counting and removing the small weights of one piece.

The host has kernels. What else there is to do reads the same in NumPy and in torch.
"""

from bisect import bisect_left, bisect_right
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import DType
from ogive.kernels.emit.thresholds import clear_kernel, count_kernel


class Limits(NamedTuple):
    """The first bit patterns of a dtype that reach a threshold, and that pass it."""

    reaching: int
    passing: int


class Cut(NamedTuple):
    """A piece loses all that is `below` the threshold, and the first `taken` of the `tied`."""

    limits: Limits
    below: int
    tied: int
    taken: int = 0


@lru_cache(maxsize=16)
def limits_of(threshold: float, dtype: DType) -> Limits:
    """The two are equal where `dtype` cannot hold the threshold, which a wider tensor set."""

    def value(bits: int) -> float:
        stored = np.array(bits, f"u{dtype.itemsize}").view(dtype.storage)
        return float(dtypes.to_numpy(stored, dtype))

    patterns = range(dtype.largest + 1)
    return Limits(*(find(patterns, threshold, key=value) for find in (bisect_left, bisect_right)))


def count(bits: Any, limits: Limits) -> Cut:
    """Return the cut that takes no ties."""
    if isinstance(bits, np.ndarray):
        counts: Any = np.zeros(2, np.int64)
        count_kernel(bits.itemsize)(bits.ctypes.data, bits.size, *limits, counts.ctypes.data)
    else:
        magnitudes = _magnitudes(bits)
        counts = [(magnitudes < limit).count_nonzero() for limit in limits]
    below, reached = map(int, counts)
    return Cut(limits, below, reached - below)


def remove(bits: Any, cut: Cut, mask: Any = None) -> None:
    """Zero what `cut` says, and set the dense `mask` where a weight stays."""
    limit = cut.limits.passing if cut.taken else cut.limits.reaching
    split = 0 < cut.taken < cut.tied  # True of one piece at most.
    if isinstance(bits, np.ndarray) and not split:
        clear = clear_kernel(bits.itemsize, mask is not None)
        clear(bits.ctypes.data, bits.size, limit, 0 if mask is None else mask.ctypes.data)
        return
    magnitudes = _magnitudes(bits)
    stays = magnitudes >= limit
    if split:
        tied = magnitudes == cut.limits.reaching
        stays |= tied & (tied.cumsum(0) > cut.taken)
    bits *= stays
    if mask is not None:
        mask[:] = stays


def _magnitudes(bits: Any) -> Any:
    return bits & (1 << 8 * bits.itemsize - 1) - 1
