"""A kernel with the table of jobs that it walks."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.kernels.compiler.machine import Compiled

JOB_BYTES = 1 << 20
"""A sample that takes much more is cut into jobs, which threads can share."""


class Launch(NamedTuple):
    kernel: Compiled
    """Takes the address of some rows of the table, their count, the address of its working
    memory, and the base addresses of its output and of each origin."""
    table: Array
    samples: Array
    """To which each row belongs, in order. An empty sample needs none."""
    origins: Sequence[Any]
    working_bytes: int = 0
    keeps: Any = None
    """What the table points into."""

    def bound(self) -> Callable[..., None]:
        """Return `run(first row, end row, working memory, output, *origins)`, on addresses."""
        kernel, table, pitch = self.kernel, self.table.ctypes.data, self.table.strides[0]
        return lambda first, end, *rest: kernel(table + first * pitch, end - first, *rest)


def table_of(count: int, columns: Sequence[Array]) -> Array:
    """Lay vectors and matrices, each with `count` rows or one, side by side as int64."""
    blocks = [x[:, None] if x.ndim == 1 else x for x in columns]
    table = np.empty((count, sum(block.shape[1] for block in blocks)), np.int64)
    at = 0
    for block in blocks:
        table[:, at : (at := at + block.shape[1])] = block
    return table


def as_fields(values: Array) -> Array:
    """Return the bits of each value in the low bytes of an int64."""
    return values.view(f"u{values.itemsize}").astype(np.uint64, copy=False).view(np.int64)


def cut(
    table: Array, samples: Array, begin: int, end: int, pieces: Array, unit: int
) -> tuple[Array, Array]:
    """Cut each row's range, which starts at 0, into about `pieces` rows of `unit` or more."""
    units = np.maximum(table[:, end] // unit, 1)
    pieces = np.minimum(np.maximum(pieces, 1), units)
    if not (pieces > 1).any():
        return table, samples
    row = np.repeat(np.arange(len(table)), pieces)
    piece = np.arange(len(row)) - (np.cumsum(pieces) - pieces)[row]
    table, units, pieces = table[row], units[row], pieces[row]
    table[:, begin] = units * piece // pieces * unit
    table[:, end] = np.where(
        piece + 1 < pieces, units * (piece + 1) // pieces * unit, table[:, end]
    )
    return table, samples[row]
