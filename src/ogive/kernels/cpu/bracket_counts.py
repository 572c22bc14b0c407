"""Counting 16-bit values around brackets, which are pairs of keys that enclose a wanted rank.

Counting every value takes a store for each. Here whole vectors are compared with the bounds, and
only the few values between them are counted one by one. A "narrow key" fits a signed
16-bit lane: it is the key itself, or the key minus 2^15 if keys run up to 2^16.

A bracket's counters are adjacent: one for all keys below it, and then one for each of its keys.
"""

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arithmetic import wrapped
from ogive.kernels.compiler.arrays import get, load, load_some, prefetch, put, store
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.roles import inline
from ogive.kernels.compiler.vectors import Vec
from ogive.kernels.cpu.annotations import Ints, IntTable, Shorts
from ogive.kernels.cpu.loading import View, is_float, is_signed, largest
from ogive.kernels.tables import COUNT, HIGH, LOW, MASKED, NANS

TILE = 2048
"""The values that all brackets of a slice take in turn, while they are in the L1 cache."""
BUFFER = TILE + 64
"""The size of a buffer, which leaves room to read and write a little past a tile's end."""
FEW = 4
WIDE = 32
"""The lanes of a vector."""
TOP = (1 << 15) - 1
"""The greatest narrow key. It also stands for NaN, masked values and padding."""


@inline
def _narrow_keys(view: View, raw: Vec) -> tuple[Vec, Vec]:
    """Return the narrow keys of raw lanes, and which lanes are NaN."""
    sign, never = raw >> 15, raw != raw
    if is_float(view.values):
        nan = (raw & TOP) > largest(view.values)
        return v.where(nan, TOP, (raw & TOP) ^ (sign & (view.absolute - 1))), nan
    if is_signed(view.values):
        flip = sign & -view.absolute
        return ((raw ^ flip) - flip) ^ (~TOP & -view.absolute), never
    return raw ^ ~TOP, never


@inline
def _load_run(
    view: View, at: int, mask_at: int, count: int, keys: Shorts, end: int
) -> tuple[int, int]:
    """Write the narrow keys of adjacent values from `end` on. Count the NaN and the masked."""
    values, masked = view.values, 0
    nans = v.splat(0, keys, WIDE)
    plain = 0 if view.filtered else count & -WIDE
    for i in range(0, plain, WIDE):
        x, nan = _narrow_keys(view, load(values, at + 2 * i, WIDE))
        store(keys, end + i, x)
        nans -= v.convert(nan, nans)
    for i in range(plain, count, WIDE):
        live = min(count - i, WIDE)
        raw = load_some(values, at + 2 * i, WIDE, live)
        from_nodata = v.as_unsigned((raw & view.nodata_select) - view.nodata_low)
        wanted = (v.iota(raw) < live) & (from_nodata >= view.nodata_span)
        if view.has_mask:
            wanted &= load_some(view.mask, mask_at + i, WIDE, live) != 0
        x, nan = _narrow_keys(view, raw)
        store(keys, end + i, v.where(wanted, x, TOP))
        nans -= v.convert(nan & wanted, nans)
        masked += live - v.popcount(v.bitmask(wanted))
    return v.total(nans), masked


@inline
def _stage(keys: Shorts, at: int, chosen: int, staged: Shorts, end: int) -> int:
    """Append to `staged` those of 64 keys whose bits are set in `chosen`. Return the new end."""
    stop = end + v.popcount(chosen)
    while True:
        # Copy FEW keys, wanted or not, since that costs less than a mispredicted branch.
        for i in range(FEW):
            put(staged, end + i, get(keys, at + v.first_bit(chosen)))
            chosen &= wrapped(chosen - 1)
        end += FEW
        if not chosen:
            return int(stop)


@inline
def _count_tile(
    view: View,
    ahead: int,
    keys: Shorts,
    words: int,
    usable: int,
    bounds: tuple[int, int],
    ties: bool,
    table: Ints,
    staged: Shorts,
) -> None:
    """Add `words` times 64 keys to a bracket's table. All but `usable` of them stand for nothing.

    With `ties`, the keys on the bounds are counted in vectors too. Meanwhile the values from byte
    `ahead` on are prefetched, for the tile after the next.
    """
    (low, high), end = bounds, 0
    below = past_low = above = v.splat(0, keys, WIDE)
    for word in range(words):
        chosen = 0
        for half in range(0, 64, WIDE):
            prefetch(view.values, ahead + 128 * word + 2 * half)
            x = load(keys, 64 * word + half, WIDE)
            below -= v.convert(x < low, x)
            if ties:
                past_low -= v.convert(x > low, x)
                above -= v.convert(x > high, x)
            inside = (x > low) & (x < high) if ties else ~((x < low) | (x > high))
            chosen |= wrapped(v.bitmask(inside) << half)
        end = _stage(keys, 64 * word, chosen, staged, end)
    for i in range(end):
        table[1 + get(staged, i) - low] += 1
    table[0] += v.total(below)
    if ties:  # Stand-ins lie above every bound but TOP, which no usable key exceeds.
        up_to_low = min(64 * words - v.total(past_low), usable)
        up_to_high = min(64 * words - v.total(above), usable)
        table[1] += up_to_low - v.total(below)
        table[1 + high - low] += up_to_high - up_to_low - end


@Kernel
def count_around(
    view: View,
    first: int,
    counts: IntTable,
    bounds: IntTable,
    starts: Ints,
    table: Ints,
    keys: Shorts,
    staged: Shorts,
) -> None:
    """Count a view around `bounds`, which are narrow keys, the same number for each slice.

    The counters of bracket `b` begin at `table[starts[b]]`. Both buffers have BUFFER elements.
    """
    values, mask, brackets = view.values, view.mask, len(bounds) // counts.shape[1]
    outer, kept, inner = values.shape
    for k in range(kept):
        s, o, i = first + k, 0, 0
        while o < outer:
            end, usable = 0, 0
            while o < outer and end < TILE:
                count = min(TILE - end, inner - i)
                at = o * values.strides[0] + k * values.strides[1] + 2 * i
                mask_at = o * mask.strides[0] + k * mask.strides[1] + i
                nans, masked = _load_run(view, at, mask_at, count, keys, end)
                counts[NANS, s] += nans
                counts[MASKED, s] += masked
                end, usable, i = end + count, usable + count - nans - masked, i + count
                if i == inner:
                    o, i = o + 1, 0
            counts[COUNT, s] += usable
            for j in range(0, 64, WIDE):
                store(keys, end + j, v.splat(TOP, keys, WIDE))
            ahead = o * values.strides[0] + k * values.strides[1] + 2 * (i + TILE)
            for b in range(s * brackets, (s + 1) * brackets):
                own, words = table[starts[b] :], (end + 63) // 64
                low, high = bounds[b, LOW], bounds[b, HIGH]
                tile = view, ahead, keys, words, usable, (low, high)
                if high == TOP or own[1] + own[1 + high - low] > counts[COUNT, s] // 64:
                    _count_tile(*tile, True, own, staged)
                else:
                    _count_tile(*tile, False, own, staged)
