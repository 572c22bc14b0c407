"""Arithmetic on the shapes of a batch: an int64 array with a row for each sample."""

import numpy as np

from ogive.core.dtypes import Array


def dense_strides(shapes: Array, itemsize: int) -> Array:
    """Return the strides, in bytes, of samples in C order."""
    strides = np.full_like(shapes, itemsize)
    for axis in range(shapes.shape[1] - 1, 0, -1):
        strides[:, axis - 1] = strides[:, axis] * shapes[:, axis]
    return strides


def dense_offsets(shapes: Array, itemsize: int) -> Array:
    """Return where samples start that lie end to end, and lastly where they end."""
    offsets = np.zeros(len(shapes) + 1, np.int64)
    np.cumsum(shapes.prod(axis=1) * itemsize, out=offsets[1:])
    return offsets


def rounded(values: Array) -> Array:
    """Return the nearest integers, with ties away from zero."""
    values = np.asarray(values, np.float64)
    return np.asarray(np.trunc(values + np.copysign(0.5, values)), np.int64)
