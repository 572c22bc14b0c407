"""The first pass of histogram select, which counts keys into the bins of a window.

The counts show which bins hold the wanted ranks. `refining.py` has the later passes.
"""

from typing import TypeAlias

import numpy as np

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arrays import compress, get, load, prefetch, put, store
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.roles import inline
from ogive.kernels.compiler.vectors import LANES, Vec
from ogive.kernels.cpu.annotations import Counters, Ints, IntTable, Keys
from ogive.kernels.cpu.loading import AHEAD, AnyView, fetch, slice_length
from ogive.kernels.tables import BASE, GAP, HIGH, LOW, SHIFT, SPARE, TIE, UNDER_TIE

TILE = 1024
"""The keys that a pass loads at a time. It prefetches the next ones while it looks these up."""
STEP = 2 * LANES
LAG = 4 * STEP
"""One loop computes bins, and looks up those of LAG keys earlier.

The first keeps the vector units busy and the second the scalar ones, so they overlap.
"""
ROOM = 2 * TILE
"""The size of the buffers for keys and bins, which are read and written past a tile's end."""

Window: TypeAlias = tuple[int, int, int, int, int]


@inline
def window_bins(x: Vec, low: int, high: int, gap: int, base: int, shift: int) -> Vec:
    """Return the bin of each key. `kernels/tables.py` describes a window."""
    x = v.minimum(v.maximum(x, low), high)
    x -= v.minimum(v.maximum(x, -gap), gap)
    return v.convert(v.as_unsigned(x - base) >> shift, np.uint32)


@inline
def window_of(row: Ints) -> Window:
    """Return the arguments of `window_bins` from a row of the table of windows."""
    return row[LOW], row[HIGH], row[GAP], row[BASE], row[SHIFT]


@inline
def pair(bins: Counters, at: int) -> tuple[int, int]:
    """Return two neighbouring bins with one load, since loads limit the speed of lookups."""
    both = v.lane(v.reinterpret(load(bins, at, 2), np.int64), 0)
    return both & 0xFFFFFFFF, v.unsigned_shift(both, 32)


@inline
def _increment_step(table: Counters, bins: Counters, at: int) -> None:
    for i in range(0, STEP, 2):
        first, second = pair(bins, at + i)
        put(table, first, get(table, first) + 1)
        put(table, second, get(table, second) + 1)


@inline
def increment(table: Counters, offset: int, bins: Counters, n: int) -> None:
    """Add one to `table[offset + bin]` for each of `n` bins."""
    part = table[offset:]
    for i in range(0, n & -STEP, STEP):
        _increment_step(part, bins, i)
    for i in range(n & -STEP, n):
        at = get(bins, i)
        put(part, at, get(part, at) + 1)


@inline
def widen_ranges(ranges: Keys, tile: Keys, bins: Counters, n: int) -> None:
    """Extend each bin's range to its keys. Most bins hold one key, so check for that first."""
    for start in range(0, n, STEP):
        differs = 1
        if start + STEP <= n:
            differs = 0
            for j in range(STEP):
                at, key = 2 * get(bins, start + j), get(tile, start + j)
                differs |= (get(ranges, at + LOW) ^ key) | (get(ranges, at + HIGH) ^ key)
        if differs:
            for i in range(start, min(start + STEP, n)):
                at, key = 2 * get(bins, i), get(tile, i)
                if key < get(ranges, at + LOW):
                    put(ranges, at + LOW, key)
                if key > get(ranges, at + HIGH):
                    put(ranges, at + HIGH, key)


@inline
def checksum(tile: Keys, n: int) -> int:
    """Return a sum of hashed keys, which does not depend on their order or on the tile size."""
    sums = v.splat(0, np.uint32, LANES)
    store(tile, n, v.splat(0, tile, LANES))  # The hash of zero is zero.
    for i in range(0, n, LANES):
        keys = load(tile, i, LANES)
        x = v.convert(keys, sums)
        if v.width(tile) == 64:
            x += v.convert(keys >> 32, sums) * 0x2C1B3C6D
        x = (x ^ (x >> 16)) * 0x45D9F3B
        sums += x ^ (x >> 15)
    return int(v.total(sums))


@inline
def upcoming(view: AnyView, k: int, start: int) -> int:
    """Return where the bytes begin that `fetch` will prefetch when it loads from index `start` on.

    Asking for them earlier, between table lookups, hides the time that they take to arrive.
    """
    inner, strides = view.values.shape[2], view.values.strides
    return int(start // inner * strides[0] + k * strides[1] + start % inner * strides[2] + AHEAD)


@inline
def prefetch_step(view: AnyView, ahead: int, i: int, tile: Keys) -> None:
    """Prefetch STEP values from the `i`th after byte `ahead`. They are no wider than their keys."""
    for line in range(0, STEP * v.width(tile) // 8, 64):
        prefetch(view.values, ahead + i * view.values.strides[2] + line)


@inline
def find_bins(keys: Keys, start: int, count: int, window: Window, bins: Counters) -> None:
    """Store the bins of `count` keys from `start` on, and of those that fill the last vector."""
    for i in range(0, count, LANES):
        store(bins, start + i, window_bins(load(keys, start + i, LANES), *window))


@inline
def bin_of(key: int, like: Keys, window: Window) -> int:
    return int(v.lane(window_bins(v.splat(key, like, 1), *window), 0))


@inline
def extremes(tile: Keys, n: int) -> tuple[int, int]:
    least = greatest = v.splat(tile[0], tile, STEP)
    store(tile, n, least)
    for i in range(0, n, STEP):
        x = load(tile, i, STEP)
        least, greatest = v.minimum(least, x), v.maximum(greatest, x)
    return v.least(least), v.greatest(greatest)


@inline
def _count_ties(tile: Keys, n: int, tie: int) -> tuple[int, int, int]:
    """Return how many keys lie below `tie`, on it, and on the key after it."""
    store(tile, n, v.splat(tie, tile, STEP))
    below = above = beyond = v.splat(0, tile, STEP)
    for i in range(0, n, STEP):
        x = load(tile, i, STEP)
        below -= v.convert(x < tie, x)
        above -= v.convert(x > tie, x)
        beyond -= v.convert(x > tie + 1, x)
    return v.total(below), n - v.total(below + above), v.total(above - beyond)


@inline
def drop_ties(keys: Keys, n: int, tie: int) -> int:
    """Remove the two tied keys, and return how many keys are left."""
    store(keys, n, v.splat(tie, keys, LANES))
    left = 0
    for i in range(0, n, LANES):
        x = load(keys, i, LANES)
        left = compress(keys, left, x, v.bitmask((x < tie) | (x > tie + 1)))
    return left


@inline
def _count(
    view: AnyView, ahead: int, tile: Keys, n: int, window: Window, bins: Counters, table: Counters
) -> None:
    """Find the bins of a tile's keys, and add one to each in `table`."""
    find_bins(tile, 0, min(n, LAG), window, bins)
    done = 0
    while done + LAG < n:
        prefetch_step(view, ahead, done, tile)
        _increment_step(table, bins, done)
        find_bins(tile, done + LAG, STEP, window, bins)
        done += STEP
    increment(table, 0, bins[done:], n - done)


@Kernel
def count_bins(
    view: AnyView,
    first: int,
    counts: IntTable,
    windows: IntTable,
    seen: IntTable,
    table: Counters,
    checksums: Counters,
    ranges: Keys,
    tile: Keys,
    bins: Counters,
) -> None:
    """Count each key in its bin of `table`, which has the same number of bins for each slice.

    Also update each slice's entry in `checksums` and each bin's minimum and maximum in `ranges`,
    unless those arrays are empty.
    """
    length, stride = slice_length(view), len(table) // len(windows)
    for k in range(view.values.shape[1]):
        s = first + k
        window, tie, own = window_of(windows[s]), windows[s, TIE], table[s * stride :]
        for start in range(0, length, TILE):
            n = fetch(view, k, start, min(TILE, length - start), tile, 0, counts, s)
            if n == 0:
                continue
            if len(checksums):
                put(checksums, s, checksums[s] + checksum(tile, n))
            bottom, top = extremes(tile, n)
            seen[s, LOW], seen[s, HIGH] = min(seen[s, LOW], bottom), max(seen[s, HIGH], top)
            under, on_tie, past_tie = n * (top < tie), 0, 0
            if top >= tie and bottom <= tie + 1:
                under, on_tie, past_tie = _count_ties(tile, n, tie)
                own[stride - SPARE] += on_tie
                own[stride - 1] += past_tie
            seen[s, UNDER_TIE] += under
            # A few ties are counted with the rest and taken off again. Many would be slow to count,
            # as each addition waits for the last, and any would widen their bin's range.
            if on_tie + past_tie > (0 if len(ranges) else n // 8):
                n = drop_ties(tile, n, tie)
            elif on_tie + past_tie:
                for i in range(2):
                    at = bin_of(tie + i, tile, window)
                    put(own, at, own[at] - (past_tie if i else on_tie))
            at = bin_of(top, tile, window)
            if at == bin_of(bottom, tile, window) and on_tie + past_tie == 0:
                # As in sorted data. One addition replaces n that would each wait for the last.
                put(own, at, own[at] + n)
                # The least and the greatest key then stand for all in the bin's range.
                n, tile[0], tile[1], bins[0], bins[1] = 2, bottom, top, at, at
            else:
                _count(view, upcoming(view, k, start + TILE), tile, n, window, bins, own)
            if len(ranges):
                widen_ranges(ranges[2 * s * stride :], tile, bins, n)
