"""Counting keys between given bounds.

A key's place is the number of bounds that do not exceed it. The range of the bounds is cut into
equal cells, and a table has the place at which each cell starts. Few bounds share a cell, so a step
or two of a binary search then finish the job.
"""

from typing import NamedTuple

import numpy as np

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arrays import get, load, put, store
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.roles import inline
from ogive.kernels.compiler.vectors import LANES
from ogive.kernels.cpu.annotations import Counters, Ints, IntTable, Keys
from ogive.kernels.cpu.loading import TILE, AnyView, fetch, slice_length


class Search(NamedTuple):
    bounds: Ints
    """Ascending keys, and then enough of the greatest int64 that no search runs out."""
    last: int
    """The greatest place, which is the number of bounds before that padding."""
    starts: Counters
    """For each cell, how many bounds lie below it."""
    low: int
    high: int
    shift: int
    """A key's cell is `(key - low) >> shift`, once the key is clamped to `low..high`."""
    step: int
    """The first step of the binary search, which is a power of two."""


@inline
def _count_tile(search: Search, keys: Keys, n: int, places: Counters, totals: Ints) -> None:
    """Each loop does one step for every key, so that the processor can overlap their loads."""
    bounds, step = search.bounds, search.step
    for i in range(0, n, LANES):
        x = v.minimum(v.maximum(load(keys, i, LANES), search.low), search.high)
        store(places, i, v.convert(v.as_unsigned(x - search.low) >> search.shift, np.uint32))
    for i in range(n):
        at = get(search.starts, get(places, i))
        put(places, i, at + (step & -(get(keys, i) >= bounds[at + step - 1])))
    while step > 1:
        step >>= 1
        for i in range(n):
            at = get(places, i)
            put(places, i, at + (step & -(get(keys, i) >= bounds[at + step - 1])))
    for i in range(n):
        totals[min(get(places, i), search.last)] += 1


@Kernel
def count_places(
    view: AnyView,
    first: int,
    search: Search,
    counts: IntTable,
    totals: IntTable,
    keys: Keys,
    places: Counters,
) -> None:
    """Add one to `totals[slice, place]` for each key."""
    length = slice_length(view)
    for k in range(view.values.shape[1]):
        for start in range(0, length, TILE):
            n = fetch(view, k, start, min(TILE, length - start), keys, 0, counts, first + k)
            _count_tile(search, keys, n, places, totals[first + k])
