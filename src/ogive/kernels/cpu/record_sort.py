"""Sorting collected records: first by bucket, and then, if they have weights, by key."""

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arrays import load
from ogive.kernels.compiler.kernel import compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.compiler.roles import inline
from ogive.kernels.cpu.annotations import Counters, Floats, Ints, Keys
from ogive.kernels.cpu.weighted_ranks import accumulate

RUN = 16
"""So many records are ranked by comparing all pairs. Key buffers need as much padding."""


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


@compiled_with(Passes.UNROLL)
def sort_buckets(keys: Keys, weights: Floats, starts: Ints) -> None:
    """Merge sort each bucket, join the records that have equal keys, and update `starts`.

    After the last bucket, both arrays need room for the largest bucket, and RUN more.
    """
    spare, end = starts[len(starts) - 1], 0
    for bucket in range(len(starts) - 1):
        start, n = starts[bucket], starts[bucket + 1] - starts[bucket]
        _sort_runs(keys, weights, start, n, spare)
        source, to, size = spare, start, RUN
        while size < n:
            for i in range(0, n, 2 * size):
                middle, stop = min(i + size, n), min(i + 2 * size, n)
                _merge(keys, weights, source + i, source + middle, source + stop, to + i)
            source, to, size = to, source, 2 * size
        starts[bucket], at = end, source
        while at < source + n:
            key, total, error = keys[at], weights[at], 0.0
            at += 1
            while at < source + n and keys[at] == key:
                total, error = accumulate(total, error, weights[at])
                at += 1
            keys[end], weights[end] = key, total + error
            end += 1
    starts[len(starts) - 1] = end
