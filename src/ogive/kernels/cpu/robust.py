"""The median absolute deviation and the trimmed mean, from keys.

Both start from two order statistics of a slice: the middle pair, or the ends of what is kept.

The deviations from the median are float64. They are not negative, so their bits are their keys.

A trimmed mean is summed around a pivot, the kept value that is nearest to zero. So an offset in
the data costs no precision, and no term is greater than the value that it stands for.
"""

import math

import numpy as np

from ogive.kernels.coding import Coding
from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arguments import call_kernel
from ogive.kernels.compiler.arithmetic import wrapped
from ogive.kernels.compiler.arrays import compress, load, store
from ogive.kernels.compiler.kernel import compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.compiler.roles import inline
from ogive.kernels.compiler.vectors import LANES, Vec
from ogive.kernels.cpu.annotations import Floats, FloatTable, Ints, IntTable, Keys
from ogive.kernels.cpu.loading import TILE, AnyView, fetch, slice_length
from ogive.kernels.cpu.networks import float_values
from ogive.kernels.cpu.scalars import from_bits
from ogive.kernels.cpu.selection import select
from ogive.kernels.cpu.sorting import sort_strip
from ogive.kernels.cpu.strips import NAN
from ogive.kernels.methods import Robust
from ogive.kernels.tables import MET_EMPTY, MET_NAN

TOTAL, TO_LOW, FROM_HIGH, SUMS = range(4)
"""The columns of a trimmed mean's sums: the offsets from the pivot of the values strictly between
its ends, the count of those up to the low end, and the count of those from the high end on."""


@inline
def _values(code: Coding, keys: Vec) -> Vec:
    if v.width(keys) == 64 and code.bias:
        return v.convert(v.as_unsigned(keys + code.bias), np.float64)
    return float_values(code, keys)


@inline
def _outer_rank(robust: Robust, n: int) -> int:
    """Return the rank of the lower order statistic. The higher is as far from the other end."""
    return int(robust.proportion * n) if robust.trims else (n - 1) // 2


@inline
def _midpoint(a: Vec, b: Vec) -> Vec:
    middle = (a + b) * 0.5
    return v.where(middle - middle == 0, middle, a * 0.5 + b * 0.5)


@inline
def _centre(code: Coding, low: Vec, high: Vec) -> Vec:
    """Return the median, or NaN if it is infinite, as the deviations of such a median are."""
    middle = _midpoint(_values(code, low), _values(code, high))
    return middle + (middle - middle)


@inline
def _write_deviations(code: Coding, keys: Keys, n: int, centre: Vec, out: Ints, at: int) -> None:
    """Write the bits of the deviations of `n` keys, and up to a vector more."""
    for i in range(0, n, LANES):
        offsets = _values(code, load(keys, i, LANES)) - centre
        store(out, at + i, v.as_signed(offsets) & ~(-1 << 63))


@inline
def _frame(code: Coding, low: Vec, high: Vec) -> tuple[Vec, Vec, Vec]:
    """Return the pivot's key, its scaled value, and the scale that keeps a sum from overflowing."""
    pivot = v.minimum(v.maximum(low, code.low if code.bias else 0), high)
    huge = (_values(code, low) < -(2.0**900)) | (_values(code, high) > 2.0**900)
    scale = v.where(huge, 2.0**-64, v.splat(1.0, np.float64, LANES))
    return pivot, _values(code, pivot) * scale, scale


@inline
def _offsets(code: Coding, keys: Vec, pivot: Vec, origin: Vec, scale: Vec) -> Vec:
    if v.width(keys) == 32:
        return _values(code, keys) - origin
    if code.floating:
        return _values(code, keys) * scale - origin
    # float64 cannot hold these integers, so they are subtracted first.
    size = v.convert(v.as_unsigned(v.maximum(keys, pivot) - v.minimum(keys, pivot)), np.float64)
    return v.where(keys < pivot, size * -1, size)


@inline
def _mean(code: Coding, low: Vec, high: Vec, total: Vec, kept: int) -> Vec:
    """Return the mean of values from `low` to `high`, whose offsets sum to `total`."""
    a, b, frame = _values(code, low), _values(code, high), _frame(code, low, high)
    mean = (frame[1] + total / float(kept)) / frame[2]
    mean = v.where((low == high) | (mean < a), a, v.where(mean > b, b, mean))
    return v.where((a - a) + (b - b) == 0, mean, a + b)


@inline
def _add_between(code: Coding, keys: Keys, n: int, low: Vec, high: Vec, sums: Floats) -> None:
    """Add `n` keys to a row of sums. Up to a vector after them is overwritten."""
    frame = _frame(code, low, high)
    store(keys, n, low)
    for start in range(0, n, TILE):
        total, past_low, under_high = frame[2] * 0, low ^ low, low ^ low
        stop = min(start + TILE, n + LANES - 1 & -LANES)
        for i in range(start, stop, LANES):
            x = load(keys, i, LANES)
            above, below = x > low, x < high
            past_low, under_high = past_low - v.convert(above, x), under_high - v.convert(below, x)
            total += _offsets(code, v.where(above & below, x, frame[0]), *frame)
        sums[TOTAL] += v.total(total)
        sums[TO_LOW] += min(stop, n) - start - v.total(past_low)
        sums[FROM_HIGH] += stop - start - v.total(under_high)


@inline
def _mean_of_sums(code: Coding, low: Vec, high: Vec, sums: Floats, n: int, cut: int) -> float:
    """Of the values that equal an end, only as many count as are not cut."""
    if 2 * cut == n:
        return math.nan
    frame = _frame(code, low, high)
    ends = _offsets(code, low, *frame) * (sums[TO_LOW] - cut)
    ends += _offsets(code, high, *frame) * (sums[FROM_HIGH] - cut)
    return float(v.lane(_mean(code, low, high, ends + sums[TOTAL], n - 2 * cut), 0))


@inline
def _pair(keys: Keys, low: int, high: int) -> tuple[Vec, Vec]:
    return v.splat(low, keys, LANES), v.splat(high, keys, LANES)


# Long slices, whose order statistics an earlier pass has found. `ends` has their keys.


@compiled_with(Passes.UNROLL)
def load_deviations(
    view: AnyView,
    first: int,
    code: Coding,
    ends: IntTable,
    counts: IntTable,
    keys: Keys,
    out: Ints,
) -> None:
    """Write each slice's deviations in turn, with NaN for the values that do not count."""
    length = slice_length(view)
    for k in range(view.values.shape[1]):
        s, at = first + k, k * length
        centre = _centre(code, *_pair(keys, ends[s, 0], ends[s, 1]))
        for start in range(0, length, TILE):
            n = fetch(view, k, start, min(TILE, length - start), keys, 0, counts, 0)
            _write_deviations(code, keys, n, centre, out, at)
            at += n
        for i in range(at, (k + 1) * length, LANES):
            store(out, i, v.splat(math.nan, np.float64, LANES))


@compiled_with(Passes.UNROLL)
def keys_in_ring(
    view: AnyView, k: int, start: int, ring: Ints, counts: IntTable, out: Keys
) -> tuple[int, int, int]:
    """Load the keys from `ring[0]` to `ring[3]`, except for those from `ring[1]` to `ring[2]`.

    Stop when `out` is nearly full. Return where to resume in slice `k`, the number of keys in
    `out`, and how many were in the inner range.
    """
    length, end, inner = slice_length(view), 0, 0
    least, low, high, greatest = ring[0], ring[1], ring[2], ring[3]
    while start < length and end + TILE + 2 * LANES <= len(out):
        count, begin = min(TILE, length - start), end
        stop = fetch(view, k, start, count, out, end, counts, 0)
        # `compress` never stores past the vector that was just loaded.
        for i in range(begin, stop, LANES):
            x, live = load(out, i, LANES), (1 << min(stop - i, LANES)) - 1
            beside = v.bitmask((x < low) | (x > high))
            inner += v.popcount(~beside & live)
            end = compress(out, end, x, beside & live & ~v.bitmask((x < least) | (x > greatest)))
        start += count
    return start, end, inner


@compiled_with(Passes.UNROLL)
def key_deviations(code: Coding, ends: Ints, keys: Keys, n: int, out: Ints) -> None:
    _write_deviations(code, keys, n, _centre(code, *_pair(keys, ends[0], ends[1])), out, 0)


@compiled_with(Passes.UNROLL)
def sum_untrimmed(
    view: AnyView,
    first: int,
    code: Coding,
    ends: IntTable,
    counts: IntTable,
    keys: Keys,
    sums: FloatTable,
) -> None:
    length = slice_length(view)
    for k in range(view.values.shape[1]):
        s = first + k
        low, high = _pair(keys, ends[s, 0], ends[s, 1])
        for start in range(0, length, TILE):
            n = fetch(view, k, start, min(TILE, length - start), keys, 0, counts, s)
            _add_between(code, keys, n, low, high, sums[s])


@compiled_with(Passes.UNROLL)
def means_of_sums(
    code: Coding, robust: Robust, ends: IntTable, n: Ints, sums: FloatTable, like: Keys, out: Floats
) -> None:
    for s in range(len(n)):
        low, high = _pair(like, ends[s, 0], ends[s, 1])
        out[s] = _mean_of_sums(code, low, high, sums[s], n[s], _outer_rank(robust, n[s]))


@compiled_with(Passes.UNROLL)
def sum_hashes(view: AnyView, first: int, counts: IntTable, keys: Keys) -> int:
    """Return a sum of hashes of the keys and their slices, which ignores their order."""
    length, result = slice_length(view), 0
    for k in range(view.values.shape[1]):
        total = v.splat(0, np.int64, LANES)
        for start in range(0, length, TILE):
            n = fetch(view, k, start, min(TILE, length - start), keys, 0, counts, 0)
            for i in range(0, n, LANES):
                x = load(keys, i, LANES)
                mixed = (x + first + k + 1) * 0x2C1B3C6D
                total += v.convert(v.where(v.iota(x) < n - i, mixed ^ (mixed >> 15), 0), total)
        result = wrapped(result + v.total(total))
    return result


# Slices whose keys are all at hand.


@compiled_with(Passes.UNROLL)
def load_whole_slices(
    view: AnyView, first: int, counts: IntTable, keys: Keys, starts: Ints
) -> None:
    """Write each slice's keys in turn, and where they start."""
    starts[0] = 0
    for k in range(view.values.shape[1]):
        starts[k + 1] = fetch(view, k, 0, slice_length(view), keys, starts[k], counts, first + k)


@inline
def _select_pair(keys: Keys, n: int, rank: int, spare: Keys, work: Ints) -> tuple[int, int]:
    """Return the keys that lie `rank` from each end."""
    work[0], work[1] = min(rank, n - 1 - rank), max(rank, n - 1 - rank)
    select(keys, 0, n, work, 2, work[2:], spare, work[4:], None)
    return work[2], work[3]


@compiled_with(Passes.UNROLL)
def of_slices(
    code: Coding,
    robust: Robust,
    keys: Keys,
    starts: Ints,
    copy: Keys,
    spare: Keys,
    wide: Ints,
    wide_spare: Ints,
    work: Ints,
    sums: Floats,
    out: Floats,
) -> None:
    """Compute the statistic of each slice of `keys`, by quickselect.

    Each of the four buffers must hold a slice plus SLACK. The last two may overlap the first two.
    """
    for s in range(len(out)):
        own, n = keys[starts[s] :], starts[s + 1] - starts[s]
        if n == 0:
            continue
        for i in range(0, n, LANES):
            store(copy, i, load(own, i, LANES))
        rank = _outer_rank(robust, n)
        low, high = _pair(keys, *_select_pair(copy, n, rank, spare, work))
        if robust.trims:
            following = load(own, n, LANES)
            sums[TOTAL], sums[TO_LOW], sums[FROM_HIGH] = 0.0, 0.0, 0.0
            _add_between(code, own, n, low, high, sums)
            store(own, n, following)
            out[s] = _mean_of_sums(code, low, high, sums, n, rank)
        else:
            _write_deviations(code, own, n, _centre(code, low, high), wide, 0)
            a, b = _select_pair(wide, n, rank, wide_spare, work)
            out[s] = v.lane(_midpoint(v.splat(from_bits(a), np.float64, LANES), from_bits(b)), 0)


# Short slices, with one in each lane of a sorted strip, as in `networks.py`.


@inline
def _strip_mean(code: Coding, strip: Keys, n: int, cut: int) -> Vec:
    if 2 * cut == n:
        return v.splat(math.nan, np.float64, LANES)
    low, high = load(strip, cut * LANES, LANES), load(strip, (n - 1 - cut) * LANES, LANES)
    frame = _frame(code, low, high)
    total = frame[2] * 0
    for i in range(cut, n - cut):
        total += _offsets(code, load(strip, i * LANES, LANES), *frame)
    return _mean(code, low, high, total, n - 2 * cut)


@inline
def _reach(below: Vec, above: Vec, least: Vec) -> Vec:
    farther = v.where(below > above, below, above)
    return v.where(farther < least, farther, least)


@inline
def _strip_deviation(code: Coding, strip: Keys, n: int) -> Vec:
    """The r + 1 values nearest to the centre are consecutive.

    So the deviation of rank r is the least, over all runs of r + 1, of that of the farther end.
    """
    low, high = (n - 1) // 2, n // 2
    centre = _centre(code, load(strip, low * LANES, LANES), load(strip, high * LANES, LANES))
    first = second = v.splat(math.inf, np.float64, LANES)
    before = first
    for i in range(n - low):
        below = centre - _values(code, load(strip, i * LANES, LANES))
        above = _values(code, load(strip, (i + low) * LANES, LANES)) - centre
        first, second, before = _reach(below, above, first), _reach(before, above, second), below
    # Adding the centre's difference from itself passes on its NaN, and turns -0.0 into 0.0.
    return (first if low == high else _midpoint(first, second)) + (centre - centre)


@compiled_with(Passes.UNROLL)
def of_strips(
    view: AnyView,
    code: Coding,
    robust: Robust,
    propagate: bool,
    size: int,
    keys: Keys,
    seen: Keys,
    out: Floats,
) -> int:
    """Compute the statistic of a view whose loader is one of those in `strips.py`.

    The buffers and the flags that it returns are those of `networks.networks`.
    """
    rows, kept = slice_length(view), view.values.shape[1]
    stride, zero, met = (size + 1) * LANES, v.splat(0, keys, LANES), 0
    for k in range(0, kept, len(seen)):
        width = min(len(seen), kept - k)
        for c in range(0, width, LANES):
            store(seen, c, zero)
        call_kernel(view.loader, 0, view[:-1], k, width, stride, keys, seen)
        for c in range(0, width, LANES):
            at, live, counters = c // LANES * stride, min(LANES, width - c), load(seen, c, LANES)
            sort_strip(keys, at, rows, size, 0, rows - 1)
            counts, nans = counters & NAN - 1, v.bitmask(counters >= NAN)
            waiting = v.bitmask(counts > 0)
            met |= (MET_NAN if nans else 0) | (MET_EMPTY if ~waiting & (1 << live) - 1 else 0)
            waiting &= ~nans if propagate else -1
            results = v.splat(math.nan, np.float64, LANES)
            while waiting:  # The lanes that have the same number of values are taken together.
                n = v.lane(counts, v.first_bit(waiting))
                if robust.trims:
                    found = _strip_mean(code, keys[at:], n, _outer_rank(robust, n))
                else:
                    found = _strip_deviation(code, keys[at:], n)
                alike = v.bitmask(counts == n) & waiting
                results = v.where(v.from_bitmask(alike, v.as_signed(found)), found, results)
                waiting ^= alike
            if live == LANES:
                store(out, k + c, results)
            else:
                for i in range(live):
                    out[k + c + i] = v.lane(results, i)
    return met
