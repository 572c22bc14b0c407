"""Minimum, maximum, mean and variance in one read, along runs or across columns.

Each lane sums `x - pivot` and its square in float64 over at most ROWS values. The pivot starts as
one of the values, and stands in for those that do not count: it adds nothing to the sums and is
never a new extreme. Lanes hold integers' keys or floats' bits.
"""

import math
from typing import TypeAlias

import numpy as np

from ogive.kernels.cpu import simd as v
from ogive.kernels.cpu.jit import Floats, IntTable, Kernel, Keys, Values, inline, routine
from ogive.kernels.cpu.loading import (
    AHEAD,
    STREAMS,
    View,
    integer_keys,
    is_float,
    item_size,
    key_lanes,
    largest,
    load_filtered,
    stream_length,
)
from ogive.kernels.cpu.memory import load, prefetch, store
from ogive.kernels.cpu.scalars import from_bits
from ogive.kernels.cpu.simd import LANES, Vec
from ogive.kernels.cpu.sums import absorb, moved, scale_for
from ogive.kernels.tables import MASKED, NANS

ROWS = 256
"""With CANCELLATION, this bounds the rounding error of the deviation below 1e-12."""
RUN = ROWS * LANES // STREAMS
CANCELLATION = 16
"""Sums are made again about their own mean if the squares exceed M2 by this factor."""
ATTEMPTS = 3
"""The first, one to rescale and one to move the pivot."""
PANEL = 1024
"""How many columns are summed side by side."""

Sums: TypeAlias = tuple[Vec, Vec, Vec, Vec, Vec, Vec]
"""For each lane: the sum, the sum of squares, the least, the greatest, NaNs and values wanted."""
Walk: TypeAlias = tuple[int, int, int, int, int]
"""The first byte; the rounds; the bytes between rounds, between streams, and to prefetch ahead."""


@inline
def float_bits(values: Values, raw: Vec) -> Vec:
    """Return raw floats as the bits of float32, or of float64 if that is what they are."""
    x = v.convert(v.as_unsigned(raw), key_lanes(values))
    if item_size(values) >= 4:
        return x
    if largest(values) == 0x7F80:  # bfloat16
        return x << 16
    half = v.convert(x, np.int32) << 16 - v.width(raw)
    if largest(values) != 0x7E:  # float16, or float8_e5m2, which is its upper byte
        return v.convert(v.as_signed(v.from_half(half)), x)
    value = v.from_half((half & 0x8000) | ((half & 0x7F00) >> 1)) * 256
    return v.convert(v.as_signed(v.where((half & 0x7F00) == 0x7F00, math.nan, value)), x)


@inline
def _lanes(view: View, raw: Vec) -> Vec:
    if not is_float(view.values):
        return integer_keys(view.values, raw, view.absolute)
    x = float_bits(view.values, raw)
    return x & ~(int(view.absolute) << v.width(x) - 1)


@inline
def _is_nan(values: Values, x: Vec) -> Vec:
    return v.as_float(x) != v.as_float(x) if is_float(values) else x != x


@inline
def _marks(values: Values, x: Vec) -> Vec:
    if is_float(values):
        return v.as_signed(v.convert(v.as_float(x), np.float64))
    return v.convert(x, np.int64)


@inline
def _mark(values: Values, lane: int) -> int:
    return int(v.lane(_marks(values, v.splat(lane, key_lanes(values), LANES)), 0))


@inline
def _nearest_lane(values: Values, mark: int) -> int:
    if not is_float(values):
        return mark
    return int(v.lane(v.as_signed(v.splat(from_bits(mark), v.as_float(key_lanes(values)), 1)), 0))


@inline
def _deviation(values: Values, x: Vec, pivot: Vec, scale: Vec) -> Vec:
    if is_float(values):
        a, b = v.convert(v.as_float(x), np.float64), v.convert(v.as_float(pivot), np.float64)
        return v.fma(a, scale, b * scale * -1) if item_size(values) == 8 else a - b
    if item_size(values) < 4:
        return v.convert(x - pivot, np.float64)
    if item_size(values) == 4:
        return v.convert(x, np.float64) - v.convert(pivot, np.float64)
    # Each half, set into the mantissa of a power of two, subtracts exactly.
    a, b = v.convert(x, np.uint64), v.convert(pivot, np.uint64)
    upper, lower = 0x4530000080000000, 0x4330000000000000
    high = v.as_float((a >> 32) ^ upper) - v.as_float((b >> 32) ^ upper)
    return high + (v.as_float((a & 0xFFFFFFFF) | lower) - v.as_float((b & 0xFFFFFFFF) | lower))


@inline
def _add(values: Values, sums: Sums, x: Vec, pivot: Vec, scale: Vec) -> Sums:
    total, squares, least, greatest, nans, wanted = sums
    nan = _is_nan(values, x)
    x = v.where(nan, pivot, x)
    if is_float(values):
        least = v.as_signed(v.minimum(v.as_float(least), v.as_float(x)))
        greatest = v.as_signed(v.maximum(v.as_float(greatest), v.as_float(x)))
    else:
        least, greatest = v.minimum(least, x), v.maximum(greatest, x)
    d = _deviation(values, x, pivot, scale)
    return total + d, v.fma(d, d, squares), least, greatest, nans - v.convert(nan, x), wanted


@inline
def _sweep_clean(values: Values, walk: Walk, sums: Sums, pivot: Vec, scale: Vec) -> Sums:
    """Like `_sweep`, but a third faster for knowing nothing of `abs` or NaN."""
    at, rounds, step, apart, ahead = walk
    total, squares, least, greatest, nans, wanted = sums
    low, high = v.as_float(least), v.as_float(greatest)
    for turn in range(rounds):
        for stream in range(STREAMS):
            prefetch(values, at + turn * step + stream * apart + ahead)
            raw = load(values, at + turn * step + stream * apart, LANES)
            x = float_bits(values, raw) if is_float(values) else integer_keys(values, raw, False)
            least, greatest = v.minimum(least, x), v.maximum(greatest, x)
            low = v.where(low < v.as_float(x), low, v.as_float(x))
            high = v.where(high > v.as_float(x), high, v.as_float(x))
            d = _deviation(values, x, pivot, scale)
            total, squares = total + d, v.fma(d, d, squares)
    if is_float(values):
        least, greatest = v.as_signed(low), v.as_signed(high)
    return total, squares, least, greatest, nans, wanted + STREAMS * rounds


@inline
def _sweep(view: View, walk: Walk, hopeful: bool, sums: Sums, pivot: Vec, scale: Vec) -> Sums:
    """Add whole, unfiltered vectors; if `hopeful`, first try as if none held NaN."""
    if hopeful and not view.absolute:
        clean = _sweep_clean(view.values, walk, sums, pivot, scale)
        if not v.bitmask(clean[0] != clean[0]):
            return clean
    at, rounds, step, apart, ahead = walk
    for turn in range(rounds):
        for stream in range(STREAMS):
            prefetch(view.values, at + turn * step + stream * apart + ahead)
            x = _lanes(view, load(view.values, at + turn * step + stream * apart, LANES))
            sums = _add(view.values, sums, x, pivot, scale)
    return sums[0], sums[1], sums[2], sums[3], sums[4], sums[5] + STREAMS * rounds


@inline
def _add_filtered(
    view: View, at: int, mask_at: int, live: int, sums: Sums, pivot: Vec, scale: Vec
) -> Sums:
    raw, bits = load_filtered(view, at, mask_at, live)
    wanted = v.from_bitmask(bits, pivot)
    sums = _add(view.values, sums, v.where(wanted, _lanes(view, raw), pivot), pivot, scale)
    return sums[0], sums[1], sums[2], sums[3], sums[4], sums[5] - v.convert(wanted, pivot)


@inline
def _candidates(view: View, at: int, mask_at: int, live: int) -> tuple[Vec, int]:
    """Return lanes, and a bit for each that could be a pivot."""
    raw, wanted = load_filtered(view, at, mask_at, live)
    x = _lanes(view, raw)
    return x, wanted & ~v.bitmask(_is_nan(view.values, x))


@inline
def _improve(
    values: Values,
    n: int,
    least: int,
    greatest: int,
    pivot: int,
    scale: float,
    total: float,
    squares: float,
) -> tuple[int, float]:
    """Return the pivot lane and scale with which to sum again, or the same if the sums will do."""
    floating = is_float(values) != 0
    if n == 0 or (floating and (math.isinf(from_bits(least)) or math.isinf(from_bits(greatest)))):
        return pivot, scale
    if floating and item_size(values) == 8 and scale != scale_for(True, least, greatest):
        return pivot, scale_for(True, least, greatest)
    if squares * n <= CANCELLATION * (squares * n - total * total):
        return pivot, scale
    return _nearest_lane(values, moved(floating, _mark(values, pivot), total / n, scale)), scale


@inline
def _absorb_sums(
    values: Values,
    tally: IntTable,
    s: int,
    n: int,
    least: int,
    greatest: int,
    pivot: int,
    total: float,
    squares: float,
) -> None:
    offset = total / max(n, 1)
    m2 = squares - total * offset
    absorb(is_float(values) != 0, tally, s, n, least, greatest, _mark(values, pivot), offset, m2)


@inline
def _run(
    view: View, at: int, mask_at: int, count: int, apart: int, tally: IntTable, s: int
) -> None:
    """Absorb `count` values, at most ROWS to a lane: adjacent, or in streams that lie `apart`."""
    values, size = view.values, item_size(view.values)
    pivot, scale = 0, 1.0
    for i in range(0, count, LANES):
        j = i % RUN + i // RUN * apart if apart else i
        x, usable = _candidates(view, at + j * size, mask_at + j, count - i)
        if usable:
            pivot = v.lane(x, v.first_bit(usable))
            break
    rounds, vector = 0 if view.filtered else count // (STREAMS * LANES), LANES * size
    walk = (
        (at, rounds, vector, apart * size, 512)
        if apart
        else (at, rounds, STREAMS * vector, vector, AHEAD)
    )
    none, zero = key_lanes(values), v.splat(0, np.float64, LANES)
    for attempt in range(ATTEMPTS):
        pivots, scales = none + pivot, v.splat(scale, zero, LANES)
        empty, hopeful = (zero, zero, pivots, pivots, none, none), tally[NANS, s] == 0
        sums = _sweep(view, walk, hopeful, empty, pivots, scales)
        for i in range(rounds * STREAMS * LANES, count, LANES):
            prefetch(values, at + i * size + AHEAD)
            sums = _add_filtered(view, at + i * size, mask_at + i, count - i, sums, pivots, scales)
        total, squares, nans, wanted = (
            v.total(sums[0]),
            v.total(sums[1]),
            v.total(sums[4]),
            v.total(sums[5]),
        )
        if is_float(values):
            least = v.reinterpret(v.least(v.as_float(sums[2])), np.int64)
            greatest = v.reinterpret(v.greatest(v.as_float(sums[3])), np.int64)
        else:
            least, greatest = v.least(sums[2]), v.greatest(sums[3])
        n = wanted - nans
        better = _improve(values, n, least, greatest, pivot, scale, total, squares)
        if better == (pivot, scale) or attempt == ATTEMPTS - 1:
            tally[NANS, s] += nans
            tally[MASKED, s] += count - wanted
            _absorb_sums(values, tally, s, n, least, greatest, pivot, total, squares)
            return
        pivot, scale = better


@Kernel
def along_runs(view: View, first: int, tally: IntTable) -> None:
    values, mask = view.values, view.mask
    outer, kept, inner = values.shape
    apart = 0 if view.filtered else stream_length(inner, RUN)
    for o in range(outer):
        for k in range(kept):
            at = o * values.strides[0] + k * values.strides[1]
            mask_at = o * mask.strides[0] + k * mask.strides[1]
            for i in range(0, inner, STREAMS * RUN):
                count, streamed = min(STREAMS * RUN, inner - i), i < STREAMS * apart
                j = i // STREAMS if streamed else i
                _run(
                    view,
                    at + j * item_size(values),
                    mask_at + j,
                    count,
                    apart * streamed,
                    tally,
                    first + k,
                )


# Where a panel's state lies in its two buffers.
_TOTAL, _SQUARES, _SCALE = (i * PANEL for i in range(3))
_LEAST, _GREATEST, _NANS, _WANTED, _PIVOT, _PENDING = (i * PANEL for i in range(6))
FLOAT_STATE, LANE_STATE = 3 * PANEL, 6 * PANEL


@inline
def _store(floats: Floats, lanes: Keys, c: int, sums: Sums) -> None:
    store(floats, _TOTAL + c, sums[0])
    store(floats, _SQUARES + c, sums[1])
    store(lanes, _LEAST + c, sums[2])
    store(lanes, _GREATEST + c, sums[3])
    store(lanes, _NANS + c, sums[4])
    store(lanes, _WANTED + c, sums[5])


@inline
def _sum_panel(
    view: View, at: int, mask_at: int, rows: int, width: int, floats: Floats, lanes: Keys
) -> None:
    """Sum the pending strips of LANES columns, a few rows at a time to keep reads in order."""
    size, step, mask_step = item_size(view.values), view.values.strides[0], view.mask.strides[0]
    group = 8 if width > 16 * LANES else 32
    ahead = 256 if width * size >= 2048 else group * step
    none, zero = key_lanes(view.values), v.splat(0, np.float64, LANES)
    for row in range(0, rows, group):
        height = min(group, rows - row)
        for strip in range((width + LANES - 1) // LANES):
            c = strip * LANES
            if not lanes[_PENDING + strip]:
                continue
            pivots, scales = load(lanes, _PIVOT + c, LANES), load(floats, _SCALE + c, LANES)
            sums = (zero, zero, pivots, pivots, none, none)
            if row > 0:
                sums = (
                    load(floats, _TOTAL + c, LANES),
                    load(floats, _SQUARES + c, LANES),
                    load(lanes, _LEAST + c, LANES),
                    load(lanes, _GREATEST + c, LANES),
                    load(lanes, _NANS + c, LANES),
                    load(lanes, _WANTED + c, LANES),
                )
            here = at + row * step + c * size
            rounds = 0 if view.filtered or c + LANES > width else height // STREAMS
            walk, hopeful = (here, rounds, STREAMS * step, step, ahead), not v.bitmask(sums[4] != 0)
            sums = _sweep(view, walk, hopeful, sums, pivots, scales)
            for r in range(STREAMS * rounds, height):
                prefetch(view.values, here + r * step + ahead)
                flags_at = mask_at + (row + r) * mask_step + c
                sums = _add_filtered(
                    view, here + r * step, flags_at, width - c, sums, pivots, scales
                )
            _store(floats, lanes, c, sums)


@routine
def _seek_pivots(view: View, at: int, mask_at: int, rows: int, live: int) -> Vec:
    """Return a usable value in each of `live` columns."""
    pivots, found = key_lanes(view.values), 0
    for row in range(rows):
        here, flags_at = at + row * view.values.strides[0], mask_at + row * view.mask.strides[0]
        x, usable = _candidates(view, here, flags_at, live)
        pivots, found = v.where(v.from_bitmask(usable, x), x, pivots), found | usable
        if v.popcount(found) == min(live, LANES):
            break
    return pivots


@Kernel
def across_columns(
    view: View, first: int, kept: int, inner: int, tally: IntTable, floats: Floats, lanes: Keys
) -> None:
    """Absorb a `(rows, 1, columns)` view whose column c belongs to slice `c // inner % kept`."""
    values, size = view.values, item_size(view.values)
    for row in range(0, values.shape[0], ROWS):
        rows = min(ROWS, values.shape[0] - row)
        for left in range(0, values.shape[2], PANEL):
            width = min(PANEL, values.shape[2] - left)
            at, mask_at = row * values.strides[0] + left * size, row * view.mask.strides[0] + left
            for c in range(0, width, LANES):
                pivots = _seek_pivots(view, at + c * size, mask_at + c, rows, width - c)
                store(lanes, _PIVOT + c, pivots)
                store(floats, _SCALE + c, v.splat(1, floats, LANES))
                lanes[_PENDING + c // LANES] = 1
            for attempt in range(ATTEMPTS):
                _sum_panel(view, at, mask_at, rows, width, floats, lanes)
                if attempt == ATTEMPTS - 1 or not _improve_panel(values, width, floats, lanes):
                    break
            k, i = left // inner % kept, left % inner
            for c in range(width):
                n = lanes[_WANTED + c] - lanes[_NANS + c]
                least, greatest = (
                    _mark(values, lanes[_LEAST + c]),
                    _mark(values, lanes[_GREATEST + c]),
                )
                total, squares = floats[_TOTAL + c], floats[_SQUARES + c]
                tally[NANS, first + k] += lanes[_NANS + c]
                tally[MASKED, first + k] += rows - lanes[_WANTED + c]
                _absorb_sums(
                    values, tally, first + k, n, least, greatest, lanes[_PIVOT + c], total, squares
                )
                i += 1
                if i == inner:
                    k, i = 0 if k + 1 == kept else k + 1, 0


@routine
def _improve_panel(values: Values, width: int, floats: Floats, lanes: Keys) -> bool:
    """Leave pending only the strips that must be summed again; return whether there are any."""
    again = False
    for c in range(width):
        if c % LANES == 0:
            lanes[_PENDING + c // LANES] = 0
        n = lanes[_WANTED + c] - lanes[_NANS + c]
        least, greatest = _mark(values, lanes[_LEAST + c]), _mark(values, lanes[_GREATEST + c])
        pivot, scale = np.int64(lanes[_PIVOT + c]), floats[_SCALE + c]
        better = _improve(
            values, n, least, greatest, pivot, scale, floats[_TOTAL + c], floats[_SQUARES + c]
        )
        if better != (pivot, scale):
            lanes[_PIVOT + c], floats[_SCALE + c] = better
            lanes[_PENDING + c // LANES], again = 1, True
    return again
