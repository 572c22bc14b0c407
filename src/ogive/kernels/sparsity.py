"""Choosing and calling the CPU's kernel for N:M pruning."""

import numpy as np

from ogive.core.dtypes import Array
from ogive.kernels.emit.sparsity import VECTOR_BYTES, columns_kernel, shuffling_kernel

LONGEST_GROUP = 256
"""The kernels count ranks in lanes as narrow as a byte."""
_FEWEST_COLUMNS = 8
_MOST_SHUFFLED = 64


def keep_largest(groups: Array, kept: int, mask: Array | None) -> None:
    """Zero all but the `kept` largest magnitudes along the middle one of three axes.

    `groups` holds the bits of floats as contiguous integers. The contiguous `mask`, of the same
    size, is set where a weight stays.
    """
    count, length, step = groups.shape
    masked = mask is not None
    if step < _FEWEST_COLUMNS and length * step <= _MOST_SHUFFLED:
        kernel = shuffling_kernel(groups.itemsize, length, step, masked)
    elif step < _FEWEST_COLUMNS and count > 1:
        # Too few groups lie side by side to fill a vector, so a copy puts them all side by side.
        columns = np.ascontiguousarray(groups.swapaxes(0, 1))
        stays = np.empty(columns.shape, bool)
        keep_largest(columns.reshape(1, length, -1), kept, stays)
        groups[...] = columns.swapaxes(0, 1)
        if mask is not None:
            mask.reshape(groups.shape)[...] = stays.swapaxes(0, 1)
        return
    else:
        lanes = min(VECTOR_BYTES // groups.itemsize, 1 << step.bit_length() - 1)
        kernel = columns_kernel(groups.itemsize, length, lanes, masked)
    kernel(groups.ctypes.data, count, step, length - kept, 0 if mask is None else mask.ctypes.data)
