"""The two passes of histogram select, which finds order statistics without sorting.

`count_bins` counts keys into the bins of a window, which shows the bins that hold the wanted ranks.
`refine` is the refine pass: it collects the keys of those bins, or counts them in finer bins.
"""

import numpy as np

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arithmetic import wrapped
from ogive.kernels.compiler.arrays import compress, get, load, put, store
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.roles import inline
from ogive.kernels.compiler.vectors import LANES, Vec
from ogive.kernels.cpu.annotations import Bytes, Counters, Ints, IntTable, Keys
from ogive.kernels.cpu.collecting import HEADER, RESERVE, close_record
from ogive.kernels.cpu.loading import TILE, AnyView, fetch, slice_length
from ogive.kernels.tables import (
    BASE,
    COLLECTS,
    DROP,
    FIRST_BIN,
    GAP,
    HIGH,
    INTERVAL,
    LOW,
    SEEN,
    SHIFT,
    SPARE,
    TIE,
    UNDER_TIE,
)


@inline
def window_bins(x: Vec, low: int, high: int, gap: int, base: int, shift: int) -> Vec:
    x = v.minimum(v.maximum(x, low), high)
    x -= v.minimum(v.maximum(x, -gap), gap)
    return v.convert(v.as_unsigned(x - base) >> shift, np.uint32)


@inline
def increment(table: Counters, offset: int, bins: Counters, n: int) -> None:
    """Add one to `table[offset + bin]` for each of `n` bins."""
    part = table[offset:]
    for i in range(n // LANES):
        for j in range(LANES):
            at = get(bins, i * LANES + j)
            put(part, at, get(part, at) + 1)
    for i in range(n & -LANES, n):
        at = get(bins, i)
        put(part, at, get(part, at) + 1)


@inline
def widen_ranges(ranges: Keys, tile: Keys, bins: Counters, n: int) -> None:
    for i in range(n):
        at, key = 2 * get(bins, i), get(tile, i)
        if key < get(ranges, at + LOW):
            put(ranges, at + LOW, key)
        if key > get(ranges, at + HIGH):
            put(ranges, at + HIGH, key)


@inline
def _checksum(tile: Keys, n: int) -> int:
    """Return a sum of hashed keys, which does not depend on their order or on the tile size."""
    sums = v.splat(0, np.uint32, LANES)
    for i in range((n + LANES - 1) // LANES):
        wide = v.convert(load(tile, i * LANES, LANES), np.int64)
        x = v.convert(wide, sums)
        if v.width(tile) == 64:
            x += v.convert(wide >> 32, sums) * 0x2C1B3C6D
        x = (x ^ (x >> 16)) * 0x45D9F3B
        sums += v.where(v.iota(x) < n - i * LANES, x ^ (x >> 15), 0)
    return int(v.total(sums))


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
        low, high, gap = windows[s, LOW], windows[s, HIGH], windows[s, GAP]
        base, shift, tie = windows[s, BASE], windows[s, SHIFT], windows[s, TIE]
        spare = v.iota(v.splat(0, bins, LANES)) + (stride - SPARE)
        for start in range(0, length, TILE):
            n = fetch(view, k, start, min(TILE, length - start), tile, 0, counts, s)
            if n == 0:
                continue
            if len(checksums):
                put(checksums, s, checksums[s] + _checksum(tile, n))
            least = greatest = v.splat(tile[0], tile, LANES)
            store(tile, n, least)
            under = v.splat(0, tile, LANES)
            for i in range((n + LANES - 1) // LANES):
                x = load(tile, i * LANES, LANES)
                least, greatest = v.minimum(least, x), v.maximum(greatest, x)
                under -= v.convert(x < tie, x)
                step = v.as_unsigned(x - tie)
                tied = spare + v.convert(step, bins) * LANES
                own = window_bins(x, low, high, gap, base, shift)
                store(bins, i * LANES, v.where(step < 2, tied, own))
            if len(ranges):
                widen_ranges(ranges[2 * s * stride :], tile, bins, n)
            bottom, top = v.least(least), v.greatest(greatest)
            seen[s, LOW], seen[s, HIGH] = min(seen[s, LOW], bottom), max(seen[s, HIGH], top)
            seen[s, UNDER_TIE] += v.total(under) - (tile[0] < tie) * (-n % LANES)
            ends = window_bins(
                v.where(v.iota(least) == 0, bottom, least * 0 + top), low, high, gap, base, shift
            )
            if v.lane(ends, 0) == v.lane(ends, 1) and (top < tie or bottom > tie + 1):
                # All keys fall in one bin, as in sorted data. One addition replaces n dependent
                # ones.
                table[s * stride + v.lane(ends, 0)] += n
            else:
                increment(table, s * stride, bins, n)


@inline
def _interval(intervals: Ints, at: int, stop: int, key: int) -> int:
    """Return the first interval from `at` on that does not end below `key`, or `stop`."""
    while at < stop:
        middle = (at + stop) // 2
        if intervals[INTERVAL * middle + HIGH] < key:
            at = middle + 1
        else:
            stop = middle
    return at


@inline
def _refine_key(
    key: int, at: int, stop: int, intervals: Ints, seen: Ints, table: Counters, page: Keys, end: int
) -> int:
    """Collect or count a key, searching from interval `at`. Return the page's new end."""
    if key > get(intervals, INTERVAL * at + HIGH):
        at = _interval(intervals, at + 1, stop, key)
        if at == stop:
            return end
    low = get(intervals, INTERVAL * at + LOW)
    if key < low:
        return end
    # Always both count and write the key, since a branch between the two would be mispredicted.
    step = v.unsigned_shift(wrapped(key - low), get(intervals, INTERVAL * at + DROP))
    finer = get(intervals, INTERVAL * at + FIRST_BIN) + step
    put(table, finer, get(table, finer) + 1)
    put(page, end, key)
    if key < get(seen, SEEN * at + LOW):
        put(seen, SEEN * at + LOW, key)
    if key > get(seen, SEEN * at + HIGH):
        put(seen, SEEN * at + HIGH, key)
    return int(end + get(intervals, INTERVAL * at + COLLECTS))


@Kernel
def refine(
    view: AnyView,
    first: int,
    place: int,
    page: Keys,
    used: int,
    counts: IntTable,
    windows: IntTable,
    flags: Bytes,
    leads: Counters,
    intervals: Ints,
    starts: Ints,
    seen: Ints,
    table: Counters,
    sizes: Ints,
    checksums: Counters,
    tile: Keys,
    bins: Counters,
) -> tuple[int, int]:
    """The refine pass: like `collect_all`, but only for the keys in `intervals`.

    Intervals ascend within each slice. Each one either counts its keys in finer bins of `table`, or
    records them in `page`. `flags` is set for the bins that overlap an interval, and `leads` holds
    the first such interval. `intervals` and `seen` are flattened tables.
    """
    length, stride = slice_length(view), len(flags) // len(windows)
    while place < length * view.values.shape[1] and used + RESERVE <= len(page):
        k, start = place // length, place % length
        s, end = first + k, used + HEADER
        low, high, gap = windows[s, LOW], windows[s, HIGH], windows[s, GAP]
        base, shift, tie = windows[s, BASE], windows[s, SHIFT], windows[s, TIE]
        marked, stop = flags[s * stride :], starts[s + 1]
        while start < length and end + 2 * TILE <= len(page):
            count = min(TILE, length - start)
            n = fetch(view, k, start, count, tile, 0, counts, s)
            start, place = start + count, place + count
            if len(checksums):
                put(checksums, s, checksums[s] + _checksum(tile, n))
            vectors = (n + LANES - 1) // LANES
            store(tile, n, v.splat(tie, tile, LANES))
            for i in range(vectors):
                x = load(tile, i * LANES, LANES)
                own = window_bins(x, low, high, gap, base, shift)
                store(bins, i * LANES, v.where(v.as_unsigned(x - tie) < 2, stride - 1, own))
            n = 0
            for i in range(vectors):
                chosen = 0
                for j in range(LANES):
                    chosen = 2 * chosen + get(marked, get(bins, i * LANES + LANES - 1 - j))
                compress(bins, n, load(bins, i * LANES, LANES), chosen)
                n = compress(tile, n, load(tile, i * LANES, LANES), chosen)
            for i in range(n):
                at = get(leads, s * stride + get(bins, i))
                end = _refine_key(get(tile, i), at, stop, intervals, seen, table, page, end)
        sizes[s] += end - used - HEADER
        used = close_record(page, used, end, s)
    return place, used
