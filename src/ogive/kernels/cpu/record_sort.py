"""Sorting collected records: first by bucket, and then, if they have weights, by key."""

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arithmetic import wrapped
from ogive.kernels.compiler.arrays import load
from ogive.kernels.compiler.kernel import compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.compiler.roles import inline
from ogive.kernels.cpu.annotations import Counters, Floats, Ints, Keys
from ogive.kernels.cpu.weighted_ranks import accumulate

RUN = 16
"""So many records are ranked by comparing all pairs. Key buffers need as much padding."""
PART = 6
"""A large bucket is first split into parts that have at least so many records on average."""


@compiled_with(Passes.UNROLL)
def count_buckets(buckets: Counters, sizes: Ints) -> None:
    for i in range(len(buckets)):
        sizes[buckets[i]] += 1


@compiled_with(Passes.UNROLL)
def distribute(
    keys: Keys, buckets: Counters, weights: Floats, cursors: Ints, out: Keys, out_weights: Floats
) -> None:
    """Copy each record to the cursor of its bucket. `weights` may be empty."""
    for i in range(len(keys)):
        to = cursors[buckets[i]]
        cursors[buckets[i]], out[to] = to + 1, keys[i]
        if len(weights):
            out_weights[to] = weights[i]


@inline
def _sort_runs(keys: Keys, weights: Floats, start: int, n: int, to: int) -> None:
    for run in range(0, n, RUN):
        x, size = load(keys, start + run, RUN), min(RUN, n - run)
        for i in range(size):
            key = keys[start + run + i]
            before = v.bitmask(x < key) | v.bitmask(x == key) & (1 << i) - 1
            at = to + run + v.popcount(before & (1 << size) - 1)
            keys[at], weights[at] = key, weights[start + run + i]


@inline
def _merge(keys: Keys, weights: Floats, a: int, middle: int, stop: int, to: int) -> None:
    b = middle
    while a < middle and b < stop:
        later = int(keys[b] < keys[a])
        at = a + ((b - a) & -later)
        keys[to], weights[to] = keys[at], weights[at]
        a, b, to = a + 1 - later, b + later, to + 1
    if a == middle:
        a, middle = b, stop
    for i in range(middle - a):
        keys[to + i], weights[to + i] = keys[a + i], weights[a + i]


@inline
def _sort(keys: Keys, weights: Floats, start: int, n: int, spare: int, end: int) -> int:
    """Merge sort `n` records, and append one for each distinct key at `end`; return the new end."""
    _sort_runs(keys, weights, start, n, spare)
    at, to, size = spare, start, RUN
    while size < n:
        for i in range(0, n, 2 * size):
            _merge(keys, weights, at + i, at + min(i + size, n), at + min(i + 2 * size, n), to + i)
        at, to, size = to, at, 2 * size
    stop = at + n
    while at < stop:
        key, total, error = keys[at], weights[at], 0.0
        at += 1
        while at < stop and keys[at] == key:
            total, error = accumulate(total, error, weights[at])
            at += 1
        keys[end], weights[end] = key, total + error
        end += 1
    return end


@inline
def _split(keys: Keys, weights: Floats, start: int, n: int, to: int, ends: Ints) -> int:
    """Copy records in order of their leading bits. Fill the parts' `ends`; return their number."""
    low = high = keys[start]
    for i in range(start, start + n):
        low, high = min(low, keys[i]), max(high, keys[i])
    span, shift = wrapped(high - low), 0
    while v.unsigned_float(v.unsigned_shift(span, shift)) >= n // PART:
        shift += 1
    parts, total = v.unsigned_shift(span, shift) + 1, 0
    for part in range(parts):
        ends[part] = 0
    for i in range(start, start + n):
        ends[v.unsigned_shift(wrapped(keys[i] - low), shift)] += 1
    for part in range(parts):
        ends[part], total = total, total + ends[part]
    for i in range(start, start + n):
        part = v.unsigned_shift(wrapped(keys[i] - low), shift)
        keys[to + ends[part]], weights[to + ends[part]] = keys[i], weights[i]
        ends[part] += 1
    return int(parts)


@compiled_with(Passes.UNROLL)
def sort_buckets(keys: Keys, weights: Floats, starts: Ints, ends: Ints) -> None:
    """Sort each bucket, join the records that have equal keys, and update `starts`.

    After the last bucket, both arrays need room for the largest bucket, and RUN more. `ends` is
    scratch space, with an element for each PART records of that bucket and one more.
    """
    room, end = starts[len(starts) - 1], 0
    for bucket in range(len(starts) - 1):
        start, spare, n = starts[bucket], room, starts[bucket + 1] - starts[bucket]
        starts[bucket], ends[0], parts, done = end, n, 1, 0
        if n > 4 * RUN:
            parts, start, spare = _split(keys, weights, start, n, room, ends), room, start
        for part in range(parts):
            end = _sort(keys, weights, start + done, ends[part] - done, spare + done, end)
            done = ends[part]
    starts[len(starts) - 1] = end
