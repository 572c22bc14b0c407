"""The passes that find the quantiles of weighted or grouped data.

`bin_records` counts records in bins, which shows the intervals of keys that hold the quantiles.
`sift` copies out the records of those intervals, to be kept or to be given to `count_finer`.
"""

from typing import NamedTuple

import numpy as np

from ogive.kernels.coding import Coding
from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arithmetic import wrapped
from ogive.kernels.compiler.arrays import compress, get, load, put, store
from ogive.kernels.compiler.kernel import Kernel, compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.compiler.roles import inline
from ogive.kernels.compiler.vectors import LANES, Vec
from ogive.kernels.cpu.annotations import Bytes, Counters, Floats, FloatTable, Ints, IntTable, Keys
from ogive.kernels.cpu.counting import increment, widen_ranges, window_bins
from ogive.kernels.cpu.loading import TILE, slice_length
from ogive.kernels.cpu.records import (
    RecordView,
    Tile,
    fetch_keys,
    fetch_records,
    record_count,
    tile_length,
)
from ogive.kernels.cpu.scalars import value_of, wide_of
from ogive.kernels.cpu.weighted_ranks import accumulate, add_to_totals, add_weight
from ogive.kernels.tables import BASE, GAP, HIGH, LOW, SHIFT

_PLAIN_SUMS = 256
"""The most weights that a bin adds up without compensation. Their error stays below 3e-14."""
_FEW_INTERVALS = 6
"""Up to this many intervals are tested one after another, before any weight is read."""
SMALLEST = 2.0**-1000
"""Scaling takes no weight below this, so that its value still counts."""


class Windows(NamedTuple):
    """Maps from keys to bins, as `kernels/tables.py` describes."""

    table: IntTable
    """It has one row that all slices share, or, if the data has no labels, a row for each."""
    bins: int
    narrow: bool
    """Whether most keys lie beyond the windows' ends. Only weighted data without labels has it."""


class Bins(NamedTuple):
    counts: Counters
    recent: Floats
    earlier: Floats
    """A bin's weight is the sum of these two. Both are empty if there are no weights."""
    ranges: Keys
    """The least and greatest key of each bin, unless this is empty."""


class Reading(NamedTuple):
    """What every pass does to the records that it fetches."""

    counts: IntTable
    scales: Floats
    """A factor for the weights of each slice, unless this is empty."""
    checksum: Counters
    """Has the sum of the records' hashes, unless it is empty."""


class Intervals(NamedTuple):
    """Closed ranges of keys, which ascend in each slice. Slice `s` has them from `starts[s]`."""

    starts: Ints
    lows: Ints
    highs: Ints
    flags: Bytes
    """Whether each bin of the window, in each slice, overlaps an interval."""


class Records(NamedTuple):
    keys: Keys
    buckets: Counters
    """The number of each record's interval."""
    weights: Floats


@inline
def _checksum(tile: Tile, n: int, weighted: bool) -> int:
    """Return a sum of hashed records, which does not depend on their order."""
    sums = v.splat(0, np.uint32, LANES)
    for i in range(0, n, LANES):
        key = v.convert(load(tile.keys, i, LANES), np.int64)
        x = v.convert(key, sums) + v.convert(key >> 32, sums) * 0x2C1B3C6D
        x = (x ^ (x >> 16)) * 0x45D9F3B + load(tile.slices, i, LANES)
        if weighted:
            bits = v.as_signed(load(tile.weights, i, LANES))
            x = (x ^ (x >> 15)) * 0x297A2D39 + v.convert(bits, sums)
            x = (x ^ (x >> 15)) * 0x2C1B3C6D + v.convert(bits >> 32, sums)
        x = (x ^ (x >> 16)) * 0x45D9F3B
        sums += v.where(v.iota(x) < n - i, x ^ (x >> 15), 0)
    return int(v.total(sums))


@inline
def _read(
    view: RecordView, place: int, count: int, tile: Tile, reading: Reading
) -> tuple[int, int]:
    n, only = fetch_records(view, place, count, tile, reading.counts)
    if len(reading.checksum):
        put(reading.checksum, 0, reading.checksum[0] + _checksum(tile, n, view.weighted))
    if len(reading.scales):
        for i in range(n):
            tile.weights[i] = max(tile.weights[i] * reading.scales[tile.slices[i]], SMALLEST)
    return n, only


@inline
def _tile_length(view: RecordView, place: int, windows: Windows) -> int:
    """Like `tile_length`, but slices with windows of their own never share a tile."""
    length, count = slice_length(view.source), tile_length(view, place)
    return count if len(windows.table) == 1 else min(count, length - place % length)


@inline
def _window(windows: Windows, only: int) -> Ints:
    return windows.table[0 if len(windows.table) == 1 else only]  # type: ignore[no-any-return]


@inline
def _find_bins(tile: Tile, n: int, windows: Windows, only: int, out: Counters) -> None:
    row = _window(windows, only)
    window = row[LOW], row[HIGH], row[GAP], row[BASE], row[SHIFT]
    for i in range(0, n, LANES):
        own = window_bins(load(tile.keys, i, LANES), *window)
        store(out, i, own + load(tile.slices, i, LANES) * windows.bins)


@inline
def _add(bins: Bins, at: int, weight: float) -> None:
    count = get(bins.counts, at) + 1
    put(bins.counts, at, count)
    bins.recent[at] += weight
    if count & _PLAIN_SUMS - 1 == 0:
        bins.earlier[at], bins.recent[at] = accumulate(bins.earlier[at], 0.0, bins.recent[at])


@inline
def _add_many(bins: Bins, at: int, count: int, weight: float) -> None:
    bins.counts[at] += count
    bins.earlier[at], bins.recent[at] = accumulate(bins.earlier[at], 0.0, bins.recent[at] + weight)


@inline
def _add_totals(tile: Tile, n: int, only: int, totals: FloatTable) -> float:
    """Add the weights to the totals of their slices, and return their sum."""
    whole, total = n & -LANES if only >= 0 else 0, 0.0
    if whole:
        least = greatest = load(tile.weights, 0, LANES)
        sums = squares = v.splat(0.0, tile.weights, LANES)
        for i in range(0, whole, LANES):
            x = load(tile.weights, i, LANES)
            sums, squares = sums + x, squares + x * x
            least, greatest = v.minimum(least, x), v.maximum(greatest, x)
        total = v.total(sums)
        add_to_totals(totals[only], total, v.total(squares), v.least(least), v.greatest(greatest))
    for i in range(whole, n):
        add_weight(totals[tile.slices[i]], tile.weights[i])
        total += tile.weights[i]
    return total


@inline
def _add_beyond(bins: Bins, at: int, count: int, weight: float, low: int, high: int) -> None:
    """Add records of which it is known only that their keys are from `low` to `high`."""
    if count:
        _add_many(bins, at, count, weight)
    if count and len(bins.ranges):
        bins.ranges[2 * at + LOW] = min(bins.ranges[2 * at + LOW], low)
        bins.ranges[2 * at + HIGH] = max(bins.ranges[2 * at + HIGH], high)


@inline
def _keep_inside(
    view: RecordView,
    tile: Tile,
    n: int,
    total: float,
    windows: Windows,
    s: int,
    bins: Bins,
    chosen: Counters,
) -> int:
    """Add the records beyond the window to its end bins, all at once. Return how many remain.

    Those above it get what is left of the `total` weight, which is exact for integers.
    """
    row, keys, weights = _window(windows, s), tile.keys, tile.weights
    low, high, end = row[LOW], row[HIGH], 0
    sums, higher = v.splat(0.0, weights, LANES), v.splat(0, keys, LANES)
    index = v.iota(v.splat(0, chosen, LANES))
    store(keys, n, v.splat(low, keys, LANES))
    store(weights, n, sums)
    for i in range(0, n, LANES):
        x = load(keys, i, LANES)
        sums += v.where(x > low, 0.0, load(weights, i, LANES))
        higher -= v.convert(x > low, higher)
        end = compress(chosen, end, index, v.bitmask((x > low) & (x < high)))
        index += LANES
    under, inside = v.total(sums), 0.0
    for i in range(end):
        keys[i], weights[i] = keys[chosen[i]], weights[chosen[i]]
        inside += weights[i]
    top = window_bins(v.splat(high, keys, LANES), low, high, row[GAP], row[BASE], row[SHIFT])
    first, over = s * windows.bins, max(total - under - inside, SMALLEST)
    _add_beyond(bins, first, n - v.total(higher), under, view.lowest, low)
    _add_beyond(bins, first + v.lane(top, 0), v.total(higher) - end, over, high, view.highest)
    return end


@inline
def _are_alike(places: Counters, n: int) -> bool:
    if n < TILE // 2 or places[0] != places[n - 1]:
        return False
    store(places, n, v.splat(places[0], places, LANES))
    i = 0
    while i < n and not v.bitmask(load(places, i, LANES) != places[0]):
        i += LANES
    return i >= n


@Kernel
def bin_records(
    view: RecordView,
    tile: Tile,
    reading: Reading,
    windows: Windows,
    bins: Bins,
    totals: FloatTable,
    places: Counters,
) -> None:
    """Add each record to its bin, and its weight to the `totals` of its slice."""
    place = 0
    while place < record_count(view):
        count = _tile_length(view, place, windows)
        loaded, only = _read(view, place, count, tile, reading)
        place += count
        if loaded == 0:
            continue
        total = _add_totals(tile, loaded, only, totals) if view.weighted else 0.0
        n = loaded
        if windows.narrow:
            n = _keep_inside(view, tile, n, total, windows, only, bins, places)
        _find_bins(tile, n, windows, only, places)
        if len(bins.ranges):
            widen_ranges(bins.ranges, tile.keys, places, n)
        if not view.weighted:
            increment(bins.counts, 0, places, n)
        elif only >= 0 and n == loaded and _are_alike(places, n):
            # As in sorted data. One addition replaces n that would each wait for the last.
            _add_many(bins, places[0], n, total)
        else:
            for i in range(0, n & -4, 4):
                for j in range(4):
                    _add(bins, get(places, i + j), tile.weights[i + j])
            for i in range(n & -4, n):
                _add(bins, get(places, i), tile.weights[i])


@inline
def _inside(x: Vec, intervals: Intervals, at: int) -> Vec:
    low = intervals.lows[at]
    return v.as_unsigned(x - low) <= v.as_unsigned(v.splat(intervals.highs[at], x, LANES) - low)


@inline
def _misses(view: RecordView, place: int, count: int, tile: Tile, intervals: Intervals) -> bool:
    """Tell, from the keys alone if that is cheap, that a tile has nothing in any interval."""
    length = slice_length(view.source)
    if view.grouped or length < TILE:
        return False
    s = view.grouping.first + place // length
    start, stop = intervals.starts[s], intervals.starts[s + 1]
    if start == stop or stop - start > _FEW_INTERVALS:
        return bool(start == stop)
    fetch_keys(view, place, count, tile)
    store(tile.keys, count, v.splat(tile.keys[0], tile.keys, LANES))
    for at in range(start, stop):
        hits = v.splat(0, tile.keys, LANES)
        for i in range(0, count, LANES):
            hits |= v.convert(_inside(load(tile.keys, i, LANES), intervals, at), hits)
        if v.bitmask(hits < 0):
            return False
    return True


@inline
def _copy_inside(tile: Tile, n: int, intervals: Intervals, s: int, out: Records, end: int) -> int:
    """Append the records of one slice to `out`, an interval at a time. Return its new end."""
    for at in range(intervals.starts[s], intervals.starts[s + 1]):
        for i in range(0, n, LANES):
            x = load(tile.keys, i, LANES)
            chosen = v.bitmask(_inside(x, intervals, at))
            if chosen:
                chosen &= (1 << min(n - i, LANES)) - 1
                store(out.buckets, end, v.splat(at, out.buckets, LANES))
                compress(out.weights, end, v.as_signed(load(tile.weights, i, LANES)), chosen)
                end = compress(out.keys, end, x, chosen)
    return end


@inline
def _interval(intervals: Intervals, s: int, key: int) -> int:
    """Return the interval of slice `s` that holds a key, or -1. The slice must have one."""
    at, size = intervals.starts[s], intervals.starts[s + 1] - intervals.starts[s]
    while size > 1:
        half = size >> 1
        at, size = at + half * (intervals.lows[at + half] <= key), size - half
    return at if intervals.lows[at] <= key and key <= intervals.highs[at] else -1


@Kernel
def sift(
    view: RecordView,
    tile: Tile,
    place: int,
    reading: Reading,
    windows: Windows,
    intervals: Intervals,
    out: Records,
    places: Counters,
) -> tuple[int, int]:
    """Copy the records in `intervals` to `out`, from value `place` on, until that is nearly full.

    Return the new `place`, and their number. If there are no `intervals`, each slice is one.
    """
    end, everything = 0, len(intervals.starts) == 0
    while place < record_count(view) and end + TILE + LANES <= len(out.keys):
        start, count = place, _tile_length(view, place, windows)
        place += count
        skips = not everything and len(reading.checksum) == 0
        if skips and _misses(view, start, count, tile, intervals):
            continue
        n, only = _read(view, start, count, tile, reading)
        if n == 0:
            continue
        if everything:
            for i in range(0, n, LANES):
                store(out.keys, end + i, load(tile.keys, i, LANES))
                store(out.buckets, end + i, load(tile.slices, i, LANES))
                if view.weighted:
                    store(out.weights, end + i, load(tile.weights, i, LANES))
            end += n
            continue
        if only >= 0 and intervals.starts[only + 1] - intervals.starts[only] <= _FEW_INTERVALS:
            end = _copy_inside(tile, n, intervals, only, out, end)
            continue
        _find_bins(tile, n, windows, only, places)
        store(places, n, v.splat(0, places, LANES))
        for i in range(0, n, LANES):
            chosen = 0
            for j in range(LANES):
                chosen = 2 * chosen + get(intervals.flags, get(places, i + LANES - 1 - j))
            while chosen:
                at, chosen = i + v.first_bit(chosen), chosen & chosen - 1
                bucket = _interval(intervals, tile.slices[at], tile.keys[at]) if at < n else -1
                if bucket >= 0:
                    out.keys[end], out.buckets[end] = tile.keys[at], bucket
                    out.weights[end] = tile.weights[at]
                    end += 1
    return place, end


@compiled_with(Passes.UNROLL)
def count_finer(
    records: Records, n: int, lows: Ints, drops: Ints, first_bins: Ints, bins: Bins
) -> int:
    """Count each record in a bin of its interval, by its key less the `lows` and `drops` bits.

    Move the records of the intervals that have no bins to the front, and return their number.
    """
    end = 0
    for i in range(n):
        key, bucket, weight = records.keys[i], records.buckets[i], records.weights[i]
        if first_bins[bucket] == first_bins[bucket + 1]:
            records.keys[end], records.buckets[end], records.weights[end] = key, bucket, weight
            end += 1
            continue
        at = first_bins[bucket] + v.unsigned_shift(wrapped(key - lows[bucket]), drops[bucket])
        if key < bins.ranges[2 * at + LOW]:
            bins.ranges[2 * at + LOW] = key
        if key > bins.ranges[2 * at + HIGH]:
            bins.ranges[2 * at + HIGH] = key
        if len(bins.recent):
            _add(bins, at, weight)
        else:
            bins.counts[at] += 1
    return end


@compiled_with(Passes.UNROLL)
def sum_intervals(records: Records, n: int, code: Coding, widths: Floats, bins: Bins) -> None:
    """Give each interval two bins: its weight as a share of its width, and share times value."""
    for i in range(n):
        bucket = records.buckets[i]
        share = records.weights[i] / widths[bucket]
        _add(bins, 2 * bucket, share)
        _add(bins, 2 * bucket + 1, share * value_of(code, wide_of(code, records.keys[i])))
