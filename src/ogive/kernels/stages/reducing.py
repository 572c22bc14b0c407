"""Planning a reduce stage, which gives one number for each slice of each sample."""

from functools import lru_cache

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.ragged import is_uniform
from ogive.kernels.emit.reducing import MOST_NARROW, Loop, Reduction, reduce_kernel
from ogive.kernels.stages.launch import JOB_BYTES, Launch, cut, table_of
from ogive.kernels.stages.terms import Read

_MOST_INTERLEAVED = 4
"""Up to this many slices may alternate within a vector."""
_SHORT = 8
"""A run of fewer values does not repay the folding of a vector."""
_LEAST_COLUMNS = 4096
"""The fewest columns that a job takes from a wide sample."""


def plan_reduce(
    reduction: Reduction, reads: list[Read], extents: Array, divisors: Array, offsets: Array
) -> Launch:
    """Plan to reduce dense samples, whose `extents` are rows of `(outer, reduced, inner)`.

    `reads` holds the values, and then any centres, which are dense like the output.
    """
    outer, reduced, inner = extents.T
    shapes = extents[:1] if is_uniform(extents) else extents
    chosen = [_loop_for(reduction, *shape) for shape in shapes.tolist()]
    loops = sorted(set(chosen), key=repr)
    zero, numbers = np.zeros(1, np.int64), np.array(list(map(loops.index, chosen)))
    columns = [zero, outer, zero, inner, numbers, reduced, inner, divisors, offsets]
    samples = np.flatnonzero(outer * inner)
    table = table_of(len(extents), columns + [read.offsets for read in reads])[samples]
    pieces = outer * reduced * inner * reduction.source.itemsize // JOB_BYTES
    if pieces.max() > 1:
        unit = max(loop.lanes if loop.along == "outer" else 1 for loop in loops)
        table, samples = cut(table, samples, 0, 1, pieces[samples], unit)
        remaining = (pieces // np.maximum(outer, 1))[samples]
        table, samples = cut(table, samples, 2, 3, remaining, _LEAST_COLUMNS)
    kernel = reduce_kernel(reduction, tuple(loops))
    return Launch(kernel, table, samples, [read.origin for read in reads])


@lru_cache(1024)
def _loop_for(reduction: Reduction, outer: int, reduced: int, inner: int) -> Loop:
    """Choose the loop for a sample. There are few lengths of vector, so that few kernels result."""
    narrow = reduction.narrow
    longest = min(64, 128 // narrow.itemsize)
    if 0 < inner <= _MOST_INTERLEAVED:
        if reduced >= _SHORT:
            lanes = longest if inner == 1 else 64 // narrow.itemsize
            return Loop("reduced", lanes if reduced >= lanes else _SHORT, narrow, inner=inner)
        if reduced and outer >= 16:
            return Loop("outer", 16, narrow, reduced, inner)
    dtype = narrow if reduced <= MOST_NARROW else reduction.total
    return Loop("inner", next(n for n in (longest, 16, 4, 0) if n <= inner), dtype)
