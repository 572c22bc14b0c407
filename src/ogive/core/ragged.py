"""Helpers for the shapes of a ragged batch, held as an int64 array with one row per sample."""

import ctypes
import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from ogive.core.dtypes import Array

_MOST_CACHED = 1 << 12
"""The offsets of uniform batches are cached up to this many samples."""


def is_uniform(rows: Array) -> bool:
    """Tell whether all rows are equal. Comparing bytes is faster than any NumPy reduction."""
    bits, count = rows.tobytes(), len(rows)
    return count < 2 or bits.startswith(bits[len(bits) // count :])


def is_same(a: Array, b: Array) -> bool:
    """Tell whether two arrays of int64 are equal."""
    return a is b or (a.shape == b.shape and a.tobytes() == b.tobytes())


def repeated_row(row: Sequence[int], count: int) -> Array:
    """Return `count` rows that all equal `row`."""
    return np.array([row], np.int64).repeat(count, axis=0)


def stacked_rows(rows: list[Sequence[int]]) -> Array:
    """Stack equally long rows, in half the time of `np.array`."""
    count, length = len(rows), len(rows[0])
    return np.fromiter(chain.from_iterable(rows), np.int64, count * length).reshape(count, length)


def sizes_of(shapes: Array) -> Array:
    """Return how many values each sample has."""
    if len(shapes) and is_uniform(shapes):
        return np.array([math.prod(shapes[0].tolist())], np.int64).repeat(len(shapes))
    return _products(shapes)


def _products(shapes: Array) -> Array:
    # NumPy multiplies whole columns several times faster than it reduces short rows.
    sizes = shapes[:, 0].astype(np.int64) if shapes.shape[1] else np.ones(len(shapes), np.int64)
    for axis in range(1, shapes.shape[1]):
        sizes *= shapes[:, axis]
    return sizes


def dense_strides(shapes: Array, itemsize: int) -> Array:
    """Return the strides, in bytes, of samples in C order."""
    if len(shapes) and is_uniform(shapes):
        return _strides_of_one(itemsize, *shapes[0].tolist()).repeat(len(shapes), axis=0)
    return _strides(shapes, itemsize)


@lru_cache(256)
def _strides_of_one(itemsize: int, *shape: int) -> Array:
    return _strides(np.array([shape], np.int64), itemsize)


def _strides(shapes: Array, itemsize: int) -> Array:
    strides = np.empty(shapes.shape, np.int64)
    strides[:, -1:] = itemsize
    for axis in range(shapes.shape[1] - 1, 0, -1):
        strides[:, axis - 1] = strides[:, axis] * shapes[:, axis]
    return strides


def dense_offsets(shapes: Array, itemsize: int) -> Array:
    """Return the byte offset of each sample, stored back to back, then the total size."""
    if 0 < len(shapes) <= _MOST_CACHED and is_uniform(shapes):
        return _spaced(len(shapes), math.prod(shapes[0].tolist()) * itemsize)
    offsets = np.zeros(len(shapes) + 1, np.int64)
    np.add.accumulate(_products(shapes) * itemsize, out=offsets[1:])
    return offsets


@lru_cache(256)
def _spaced(count: int, size: int) -> Array:
    return frozen(np.arange(count + 1, dtype=np.int64) * size)


def address_of(values: Array) -> int:
    """Return the address of an array's first value, in a third of the time of `ctypes.data`."""
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(values))  # type: ignore[arg-type]
    except (TypeError, ValueError):  # It is read-only, strided or empty.
        return int(values.ctypes.data)


def frozen(values: Array) -> Array:
    """Make an array read-only, so that it can be shared, and return it."""
    values.flags.writeable = False
    return values


def rounded(values: Array) -> Array:
    """Return the nearest integers, with ties away from zero."""
    values = np.asarray(values, np.float64)
    return np.asarray(values + np.copysign(0.5, values), np.int64)


def numbered(counts: Array) -> tuple[Array, Array]:
    """Return the group of each item, and its place there, for groups of `counts` items."""
    groups = np.repeat(np.arange(len(counts)), counts)
    return groups, np.arange(len(groups)) - (np.cumsum(counts) - counts)[groups]
