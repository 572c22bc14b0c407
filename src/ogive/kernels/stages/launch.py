"""`Launch`, a kernel together with its table of jobs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.ragged import numbered
from ogive.kernels.compiler.machine import Compiled

JOB_BYTES = 1 << 20
"""A sample much larger than this is split into several jobs, so that threads can share it."""
STREAMED_BYTES = 6 << 20
"""A larger output would leave the cache before it is read, so it is written by non-temporal stores.
"""
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4)}


class Launch(NamedTuple):
    kernel: Compiled
    """The function that was compiled from a `StageCode`."""
    table: Array
    samples: Array
    """The sample of each row, in ascending order. An empty sample needs no row."""
    origins: Sequence[Any]
    working_bytes: int = 0
    keeps: Any = None
    """The objects that the table holds addresses of, which must stay alive."""


def table_of(count: int, columns: Sequence[Array]) -> Array:
    """Stack vectors and matrices as the columns of an int64 table. Each has `count` rows or one."""
    width = sum([x.shape[1] if x.ndim > 1 else 1 for x in columns])
    table, at = np.empty((count, width), np.int64), 0
    for x in columns:
        if x.ndim > 1:
            table[:, at : (at := at + x.shape[1])] = x
        else:
            table[:, at], at = x, at + 1
    return table


def as_fields(values: Array) -> Array:
    """Return the bits of each value in the low bytes of an int64."""
    if values.itemsize == 8:
        return values.view(np.int64)
    return values.view(_UNSIGNED[values.itemsize]).astype(np.int64)


def cut(
    table: Array, samples: Array, begin: int, end: int, pieces: Array, unit: int
) -> tuple[Array, Array]:
    """Split each job into about `pieces` jobs, at multiples of `unit`.

    A job's range is in the columns `begin` and `end`, and must start at 0.
    """
    if not np.count_nonzero(pieces > 1):
        return table, samples
    units = np.maximum(table[:, end] // unit, 1)
    pieces = np.minimum(np.maximum(pieces, 1), units)
    row, piece = numbered(pieces)
    table, units, pieces = table[row], units[row], pieces[row]
    table[:, begin] = units * piece // pieces * unit
    table[:, end] = np.where(
        piece + 1 < pieces, units * (piece + 1) // pieces * unit, table[:, end]
    )
    return table, samples[row]
