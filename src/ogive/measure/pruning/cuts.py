"""Counting and zeroing the small weights of one piece of a tensor.

Floats are compared by their bits, as integers. Arrays in host memory use compiled kernels, and the
other code works for both NumPy and torch.
"""

from bisect import bisect_left, bisect_right
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import DType
from ogive.kernels.emit.thresholds import clear_kernel, count_kernel


class Limits(NamedTuple):
    """The least bit patterns of a dtype whose values are >= a threshold, and > it."""

    reaching: int
    passing: int


class Cut(NamedTuple):
    """A piece loses the `below` weights under the threshold, and the first `taken` of `tied`."""

    limits: Limits
    below: int
    tied: int
    taken: int = 0


@lru_cache(maxsize=16)
def limits_of(threshold: float, dtype: DType) -> Limits:
    """Return the limits of a threshold. They are equal if `dtype` cannot represent it."""

    def value(bits: int) -> float:
        stored = np.array(bits, f"u{dtype.itemsize}").view(dtype.storage)
        return float(dtypes.to_numpy(stored, dtype))

    patterns = range(dtype.largest + 1)
    return Limits(*(find(patterns, threshold, key=value) for find in (bisect_left, bisect_right)))


def count(bits: Any, limits: Limits) -> Cut:
    """Count the weights below the threshold and equal to it. No ties are taken yet."""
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
    split = 0 < cut.taken < cut.tied  # This is true of at most one piece in the model.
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
