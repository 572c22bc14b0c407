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
from ogive.kernels.cpu.binning import bin_sum
from ogive.kernels.cpu.loading import TILE, AnyView, fetch, slice_length
from ogive.kernels.cpu.records import RecordView, Tile, fetch_records, record_count, tile_length
from ogive.kernels.cpu.scalars import to_bits
from ogive.kernels.tables import COUNT, COUNTS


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
def _find_places(search: Search, keys: Keys, n: int, places: Counters) -> None:
    """Write the places of `n` keys, which must still be clamped to `search.last`.

    Each loop does one step for every key, so that the processor can overlap their loads.
    """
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


@Kernel
def count_places(
    view: AnyView,
    first: int,
    search: Search,
    table: IntTable,
    keys: Keys,
    places: Counters,
    totals: Ints,
) -> None:
    """Add one to `table[COUNTS + place, slice]` for each key.

    A long slice is counted in `totals` first, where its places share cache lines. That must be all
    zeros, and is left so.
    """
    length, last = slice_length(view), search.last
    long = length > 2 * last
    for s in range(first, first + view.values.shape[1]):
        for start in range(0, length, TILE):
            n = fetch(view, s - first, start, min(TILE, length - start), keys, 0, table, s)
            _find_places(search, keys, n, places)
            if long:
                for i in range(n):
                    totals[min(get(places, i), last)] += 1
            else:
                for i in range(n):
                    table[COUNTS + min(get(places, i), last), s] += 1
        for place in range(last + 1 if long else 0):
            table[COUNTS + place, s] += totals[place]
            totals[place] = 0


@Kernel
def count_records(
    view: RecordView, tile: Tile, search: Search, table: IntTable, places: Counters
) -> None:
    """Like `count_places`, for values that have weights or name their own slices."""
    start, weighted = 0, view.weighted
    while start < record_count(view):
        length = tile_length(view, start)
        n, only = fetch_records(view, start, length, tile, table)
        start += length
        _find_places(search, tile.keys, n, places)
        for i in range(n):
            row, s = COUNTS + min(get(places, i), search.last), get(tile.slices, i)
            more = to_bits(tile.weights[i]) if weighted else 1
            table[row, s] = bin_sum(weighted, table[row, s], more)
            if only < 0:
                table[COUNT, s] += 1
        if only >= 0:
            table[COUNT, only] += n
