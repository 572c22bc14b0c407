"""Counting and zeroing the small weights of one piece of a tensor.

Floats are compared by their bits, as integers. Arrays in host memory use compiled kernels, and the
other code works for both NumPy and torch.
"""

import sys
from bisect import bisect_left, bisect_right
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import DType
from ogive.kernels.emit.thresholds import clear_kernel, count_kernel
from ogive.kernels.sparsity import keep_largest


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


class GroupCut(NamedTuple):
    """A piece keeps the `kept` largest in each group of `length` weights that lie `step` apart."""

    kept: int
    length: int
    step: int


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


def remove(bits: Any, cut: Cut | GroupCut, mask: Any = None) -> None:
    """Zero what `cut` says, and set the dense `mask` where a weight stays."""
    if isinstance(cut, GroupCut):
        _remove_in_groups(bits.reshape(-1, cut.length, cut.step), cut.kept, mask)
        return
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


def _remove_in_groups(groups: Any, kept: int, mask: Any) -> None:
    if isinstance(groups, np.ndarray):
        keep_largest(groups, kept, mask)
        return
    magnitudes, length = _magnitudes(groups), groups.shape[1]
    # A weight's rank is the number in its group that are smaller, or equal and earlier.
    ranks = groups.new_zeros(groups.shape, dtype=sys.modules["torch"].uint8)
    for i in range(length):
        ranks[:, :i] += magnitudes[:, i : i + 1] < magnitudes[:, :i]
        ranks[:, i + 1 :] += magnitudes[:, i : i + 1] <= magnitudes[:, i + 1 :]
    stays = ranks >= length - kept
    groups *= stays
    if mask is not None:
        mask[:] = stays.ravel()


def _magnitudes(bits: Any) -> Any:
    return bits & (1 << 8 * bits.itemsize - 1) - 1
