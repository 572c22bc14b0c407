"""The later passes of histogram select, over the intervals of keys that hold the wanted ranks.

Few keys lie in an interval. So each key only looks up whether its bin of the first pass is flagged.
Those that are, the "hits", are set aside and then sorted into their intervals a batch at a time.
"""

from typing import NamedTuple

import numpy as np

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arithmetic import wrapped
from ogive.kernels.compiler.arrays import compress, get, load, put, store
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.roles import inline, routine
from ogive.kernels.compiler.vectors import LANES
from ogive.kernels.cpu.annotations import Bytes, Counters, Ints, IntTable, Keys
from ogive.kernels.cpu.collecting import HEADER, RESERVE, close_record
from ogive.kernels.cpu.counting import (
    LAG,
    STEP,
    TILE,
    Window,
    bin_of,
    checksum,
    drop_ties,
    extremes,
    find_bins,
    pair,
    prefetch_step,
    upcoming,
    window_of,
)
from ogive.kernels.cpu.loading import AnyView, fetch, slice_length
from ogive.kernels.tables import COLLECTS, DROP, FIRST_BIN, HIGH, INTERVAL, LOW, RECORD, SEEN, TIE

_BATCH = TILE // 2
"""Hits are set aside until there are so many."""
_FEW = 4
"""Up to so many hits among 64 keys are copied one by one."""


class Found(NamedTuple):
    """What a pass has found in each interval. The tables are flattened."""

    seen: Ints
    """The range of the keys of each interval that does not collect them."""
    table: Counters
    waiting: Keys
    """Each interval has RECORD places here, for keys that are not in a page yet."""
    filled: Ints
    """How many of those places are taken."""


@inline
def _surely_misses(tile: Keys, n: int, window: Window, flags: Bytes) -> bool:
    """Tell whether a tile lies within two bins that are not flagged, as in sorted data."""
    # Most other data is ruled out by its ends alone.
    if n == 0 or abs(bin_of(tile[0], tile, window) - bin_of(tile[n - 1], tile, window)) > 1:
        return n == 0
    bottom, top = extremes(tile, n)
    first, last = bin_of(bottom, tile, window), bin_of(top, tile, window)
    return bool(last - first <= 1 and flags[first] + flags[last] == 0)


@inline
def _look_up(
    view: AnyView,
    ahead: int,
    tile: Keys,
    n: int,
    window: Window,
    bins: Counters,
    flags: Bytes,
    masks: Bytes,
) -> None:
    """Give each key a bit of `masks`, which is set if its bin is flagged."""
    find_bins(tile, 0, LAG, window, bins)
    for step in range((n + STEP - 1) // STEP):
        prefetch_step(view, ahead, step * STEP, tile)
        for j in range(STEP // LANES):
            at, bits = step * (STEP // LANES) + j, 0
            for i in range(LANES - 2, -1, -2):
                first, second = pair(bins, at * LANES + i)
                bits = 4 * bits + 2 * get(flags, second) + get(flags, first)
            put(masks, at, bits)
        find_bins(tile, step * STEP + LAG, STEP, window, bins)


@inline
def _copy_hits(tile: Keys, n: int, masks: Bytes, hits: Keys, end: int) -> int:
    """Append to `hits[:end]` the keys whose bits are set in `masks`, and return the new end."""
    for start in range(0, n, 64):
        bits = v.lane(v.reinterpret(load(masks, start // 8, 8), np.int64), 0)
        bits &= v.unsigned_shift(-1, max(start + 64 - n, 0))
        if v.popcount(bits) > _FEW:
            for i in range(0, 64, LANES):
                end = compress(hits, end, load(tile, start + i, LANES), bits >> i)
            continue
        # Always copy a few keys, hits or not, since that costs less than a mispredicted branch.
        at, end = end, end + v.popcount(bits)
        for i in range(_FEW):
            put(hits, at + i, get(tile, start + v.first_bit(bits)))
            bits &= wrapped(bits - 1)
    return end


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


@routine
def _add_hits(
    hits: Keys,
    bins: Counters,
    leads: Counters,
    intervals: Ints,
    stop: int,
    found: Found,
    page: Keys,
    used: int,
) -> int:
    """Count and collect the hits that lie in an interval before `stop`. Return the new `used`.

    As a routine, it does not compete for registers with the loops over all the keys.
    """
    seen, table, waiting, filled = found.seen, found.table, found.waiting, found.filled
    for i in range(len(hits)):
        key, at = get(hits, i), get(leads, get(bins, i))
        if key > get(intervals, INTERVAL * at + HIGH):
            at = _interval(intervals, at + 1, stop, key)
            if at == stop:
                continue
        low = get(intervals, INTERVAL * at + LOW)
        if key < low:
            continue
        step = v.unsigned_shift(wrapped(key - low), get(intervals, INTERVAL * at + DROP))
        finer = get(intervals, INTERVAL * at + FIRST_BIN) + step
        put(table, finer, get(table, finer) + 1)
        if not get(intervals, INTERVAL * at + COLLECTS):
            put(seen, SEEN * at + LOW, min(key, get(seen, SEEN * at + LOW)))
            put(seen, SEEN * at + HIGH, max(key, get(seen, SEEN * at + HIGH)))
            continue
        size = get(filled, at) + 1
        put(waiting, at * RECORD + size - 1, key)
        put(filled, at, size % RECORD)
        if size == RECORD:
            store(page, used + HEADER, load(waiting, at * RECORD, RECORD))
            used = close_record(page, used, used + HEADER + RECORD, at)
    return used


@inline
def _most_hits(room: int, intervals: int) -> int:
    """Return a number of hits whose records are sure to fit in `room`.

    A single hit may complete an interval's first record, but any further one takes RECORD hits.
    """
    records = room // (HEADER + RECORD)
    return max(records, (records - intervals) * RECORD)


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
    found: Found,
    checksums: Counters,
    tile: Keys,
    bins: Counters,
    masks: Bytes,
    hits: Keys,
) -> tuple[int, int]:
    """Count the keys of each interval in finer bins, and record them in its bucket if it collects.

    Like `collect_all`, it starts at value `place`, and returns the new `place` and `used`. The
    intervals of a slice ascend from its entry of `starts` on. `flags` is set for the bins that
    overlap an interval, and `leads` holds the first such interval.
    """
    length, stride = slice_length(view), len(flags) // len(windows)
    while place < length * view.values.shape[1] and used + RESERVE <= len(page):
        k, start = place // length, place % length
        s, held = first + k, 0
        window, own_flags, stop = window_of(windows[s]), flags[s * stride :], starts[s + 1]
        most = _most_hits(len(page) - used, stop - starts[s])
        while start < length and held < min(most // 2, _BATCH):
            count = min(TILE, length - start, most - held)
            n = fetch(view, k, start, count, tile, 0, counts, s)
            start, place = start + count, place + count
            if len(checksums):
                put(checksums, s, checksums[s] + checksum(tile, n))
            if _surely_misses(tile, n, window, own_flags):
                continue
            _look_up(view, upcoming(view, k, start), tile, n, window, bins, own_flags, masks)
            held = _copy_hits(tile, n, masks, hits, held)
        held = drop_ties(hits, held, windows[s, TIE])
        find_bins(hits, 0, held, window, bins)
        used = _add_hits(hits[:held], bins, leads[s * stride :], intervals, stop, found, page, used)
    return place, used
