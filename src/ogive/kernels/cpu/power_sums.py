"""Central moments up to the fourth, in one read of a block.

Each lane sums the first four powers of `x - centre` in float64, over a tile of at most ROWS
vectors. The centre starts as one of the values. In the rare case that it is far from their mean,
or that they need scaling, the tile is summed again from the cache. The sums then become central
moments, and are merged into the table that `central_moments.py` describes.
"""

from typing import TypeAlias

import numpy as np

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arrays import load, prefetch, store
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.roles import inline
from ogive.kernels.compiler.vectors import LANES, Vec
from ogive.kernels.cpu.annotations import Floats, IntTable, Keys, Values
from ogive.kernels.cpu.central_moments import (
    Counts,
    Moments,
    absorb,
    absorb_columns,
    scale_for,
    write,
)
from ogive.kernels.cpu.lanes import ATTEMPTS, CANCELLATION, ROWS, candidates, is_nan, lanes_of
from ogive.kernels.cpu.loading import AHEAD, View, is_float, item_size, key_lanes, load_filtered
from ogive.kernels.tables import NANS

PANEL = 1024
"""How many columns are summed side by side."""

# Where a panel's state lies in its two buffers.
_S1, _S2, _S3, _S4, _PEAK, FLOAT_STATE = (i * PANEL for i in range(6))
_NANS, _WANTED, _PIVOT, LANE_STATE = (i * PANEL for i in range(4))

Centre: TypeAlias = tuple[Vec, Vec, Vec]
"""`(high, low, scale)`: a deviation is `x * scale - high - low`.

Only 64-bit integers need `low`, and only float64 needs `scale`.
"""
Sums: TypeAlias = tuple[Vec, Vec, Vec, Vec, Vec, Vec, Vec]
"""For each lane: four power sums, the greatest magnitude, the NaNs and the values not masked."""
Walk: TypeAlias = tuple[int, int, int, int, int, int, int]
"""Where the vectors of a tile lie: `(at, step, mask_at, mask_step, rows, live, fewer)`.

Vector r of `rows` starts at byte `at + r * step`, and has `live - r * fewer` lanes, up to LANES.
"""


@inline
def _is_float64(values: Values) -> bool:
    return is_float(values) and item_size(values) == 8


@inline
def _is_int64(values: Values) -> bool:
    return not is_float(values) and item_size(values) == 8


@inline
def _halves(x: Vec) -> tuple[Vec, Vec]:
    """Return two floats whose sum is exactly an int64, by setting its halves into mantissas."""
    bits = v.as_unsigned(x)
    high = v.as_float((bits >> 32) ^ 0x4530000080000000) - (2.0**84 + 2.0**63)
    return high, v.as_float((bits & 0xFFFFFFFF) | 0x4330000000000000) - 2.0**52


@inline
def _doubles(values: Values, x: Vec) -> Vec:
    return v.convert(v.as_float(x) if is_float(values) else x, np.float64)


@inline
def _centre_at(values: Values, x: Vec, lanes: int) -> Centre:
    one = v.splat(1, np.float64, lanes)
    if _is_int64(values):
        high, low = _halves(x)
        return high, low, one
    return _doubles(values, x), v.splat(0, one, lanes), one


@inline
def _deviation(values: Values, x: Vec, centre: Centre) -> Vec:
    if _is_int64(values):
        high, low = _halves(x)
        return (high - centre[0]) + (low - centre[1])
    if _is_float64(values):
        return v.fma(v.as_float(x), centre[2], centre[0] * -1)
    return _doubles(values, x) - centre[0]


@inline
def _no_sums(values: Values) -> Sums:
    zero, none = v.splat(0, np.float64, LANES), key_lanes(values)
    return zero, zero, zero, zero, zero, none, none


@inline
def _add(values: Values, sums: Sums, x: Vec, d: Vec) -> Sums:
    """Add the deviations `d` of the lanes `x`, and leave the counts alone."""
    s1, s2, s3, s4, peak, nans, wanted = sums
    if _is_float64(values):
        size = v.as_float(x & ~(-1 << 63))
        peak = v.where(peak > size, peak, size)
    square = d * d
    return s1 + d, s2 + square, v.fma(square, d, s3), v.fma(square, square, s4), peak, nans, wanted


@inline
def _add_wanted(values: Values, sums: Sums, x: Vec, wanted: Vec, centre: Centre) -> Sums:
    """Add and count the lanes where `wanted` is -1, except NaN. The other lanes of `x` are 0."""
    nan = v.convert(is_nan(values, x), x)
    d = v.as_signed(_deviation(values, x, centre)) & v.convert(wanted & ~nan, np.int64)
    return (*_add(values, sums, x & ~nan, v.as_float(d))[:5], sums[5] - nan, sums[6] - wanted)


@inline
def _sweep_filtered(view: View, walk: Walk, start: int, centre: Centre, sums: Sums) -> Sums:
    """Add the vectors from the `start`-th on, without NaN or what the view leaves out."""
    values = view.values
    at, step, mask_at, mask_step, rows, live, fewer = walk
    for r in range(start, rows):
        raw, bits = load_filtered(view, at + r * step, mask_at + r * mask_step, live - r * fewer)
        x = lanes_of(view, raw)
        wanted = v.convert(v.from_bitmask(bits, x), x)
        sums = _add_wanted(values, sums, x & wanted, wanted, centre)
    return sums


@inline
def _sweep(view: View, walk: Walk, ahead: int, hopeful: bool, centre: Centre, sums: Sums) -> Sums:
    """Add all the vectors, by the fastest loop that suits each.

    If `hopeful`, first try as if they held no NaN.
    """
    values = view.values
    at, step, _, _, rows, live, fewer = walk
    whole = 0 if view.filtered else live // LANES if fewer else rows * (live >= LANES)
    plain = sums
    for r in range(whole if hopeful else 0):
        prefetch(values, at + r * step + ahead)
        x = lanes_of(view, load(values, at + r * step, LANES))
        plain = _add(values, plain, x, _deviation(values, x, centre))
    if is_float(values) and (not hopeful or v.bitmask(plain[1] != plain[1]) != 0):
        for r in range(whole):
            prefetch(values, at + r * step + ahead)
            x = lanes_of(view, load(values, at + r * step, LANES))
            sums = _add_wanted(values, sums, x, key_lanes(values) - 1, centre)
    else:
        sums = (*plain[:6], plain[6] + whole)
    return _sweep_filtered(view, walk, whole, centre, sums)


@inline
def _pivots(view: View, walk: Walk, enough: int) -> tuple[Vec, int]:
    """Find a usable value in each of `enough` lanes. Return the lanes, and a bit for each find."""
    at, step, mask_at, mask_step, rows, live, fewer = walk
    pivots, found = key_lanes(view.values), 0
    for r in range(rows):
        x, usable = candidates(view, at + r * step, mask_at + r * mask_step, live - r * fewer)
        pivots, found = v.where(v.from_bitmask(usable, x), x, pivots), found | usable
        if v.popcount(found) >= enough:
            break
    return pivots, found


@inline
def _count(sums: Sums) -> Vec:
    """Return how many values were summed, but at least 1, as floats."""
    return v.maximum(v.convert(v.convert(sums[6] - sums[5], np.int32), np.float64), 1.0)


@inline
def _improved(values: Values, centre: Centre, sums: Sums) -> tuple[Centre, int]:
    """Return a better centre, and a bit for each lane that must be summed again about it."""
    high, low, scale = centre
    if _is_float64(values):
        needed = scale_for(sums[4])
        if v.bitmask(needed != scale):
            return (high * (needed / scale), low, needed), int(v.bitmask(needed != scale))
    n = _count(sums)
    far = sums[1] * n > (sums[1] * n - sums[0] * sums[0]) * CANCELLATION
    if v.bitmask(far):
        offset = v.where(far, sums[0] / n, 0.0)
        if _is_int64(values):
            low += v.floor(offset + 0.5)  # A whole number subtracts exactly.
        else:
            high += offset
    return (high, low, scale), int(v.bitmask(far))


@inline
def _central(values: Values, centre: Centre, sums: Sums, seen: int) -> tuple[Counts, Moments]:
    """Return the table's rows for sums of `seen` values in each lane, masked ones included."""
    s1, s2, s3, s4, peak, _, _ = sums
    mean = centre[0] + centre[1]
    offset = s1 / _count(sums)
    m2 = s2 - offset * s1
    m3 = s3 - offset * (s2 * 3 - offset * s1 * 2)
    m4 = s4 - offset * (s3 * 4 - offset * (s2 * 6 - offset * s1 * 3))
    if not _is_float64(values):
        # Any narrower value but 0 has the scale of 1. A meter may add tiny float64 to zeros.
        peak = v.where((mean == 0) & (s2 == 0), peak, 1.0)
    nans, wanted = v.convert(sums[5], np.int64), v.convert(sums[6], np.int64)
    low = centre[1] - (mean - centre[0]) + offset if _is_int64(values) else offset
    return (wanted - nans, nans, wanted * -1 + seen), (peak, mean, low, m2, m3, m4)


@inline
def _pooled(sums: Sums) -> Sums:
    """Return the sums of all lanes together, as vectors of one lane."""
    return (
        v.splat(v.total(sums[0]), np.float64, 1),
        v.splat(v.total(sums[1]), np.float64, 1),
        v.splat(v.total(sums[2]), np.float64, 1),
        v.splat(v.total(sums[3]), np.float64, 1),
        v.splat(v.greatest(sums[4]), np.float64, 1),
        v.splat(v.total(sums[5]), np.int64, 1),
        v.splat(v.total(sums[6]), np.int64, 1),
    )


@inline
def _spread(x: Vec) -> Vec:
    return v.splat(v.lane(x, 0), x, LANES)


@inline
def _absorb_run(view: View, at: int, mask_at: int, count: int, table: IntTable, s: int) -> None:
    """Add `count` adjacent values, at most ROWS to a lane, to slice `s`."""
    values = view.values
    walk = at, LANES * item_size(values), mask_at, LANES, (count + LANES - 1) // LANES, count, LANES
    pivots, found = _pivots(view, walk, 1)
    pivot = v.lane(pivots, v.first_bit(found) & LANES - 1)
    centre = _centre_at(values, v.splat(pivot, pivots, 1), 1)
    hopeful = not is_float(values) or table[NANS, s] == 0
    for attempt in range(ATTEMPTS):
        centres = _spread(centre[0]), _spread(centre[1]), _spread(centre[2])
        sums = _pooled(_sweep(view, walk, AHEAD, hopeful, centres, _no_sums(values)))
        better, again = _improved(values, centre, sums)
        if not again or attempt == ATTEMPTS - 1:
            absorb(table, s, 1, *_central(values, centre, sums, count))
            return
        centre = better


@Kernel
def along_runs(view: View, first: int, table: IntTable) -> None:
    """Add a view whose slices lie in long runs."""
    values, mask = view.values, view.mask
    outer, kept, inner = values.shape
    for o in range(outer):
        for k in range(kept):
            at = o * values.strides[0] + k * values.strides[1]
            mask_at = o * mask.strides[0] + k * mask.strides[1]
            for i in range(0, inner, ROWS * LANES):
                count = min(ROWS * LANES, inner - i)
                _absorb_run(view, at + i * item_size(values), mask_at + i, count, table, first + k)


@inline
def _down(view: View, row: int, rows: int, column: int) -> Walk:
    """Return the walk down a strip of LANES columns."""
    step, mask_step = view.values.strides[0], view.mask.strides[0]
    at, live = row * step + column * item_size(view.values), view.values.shape[2] - column
    return at, step, row * mask_step + column, mask_step, rows, live, 0


@inline
def _saved_sums(values: Values, floats: Floats, lanes: Keys, c: int) -> Sums:
    return (
        load(floats, _S1 + c, LANES),
        load(floats, _S2 + c, LANES),
        load(floats, _S3 + c, LANES),
        load(floats, _S4 + c, LANES),
        load(floats, _PEAK + c, LANES) if _is_float64(values) else v.splat(0, floats, LANES),
        load(lanes, _NANS + c, LANES),
        load(lanes, _WANTED + c, LANES),
    )


@inline
def _save_sums(values: Values, floats: Floats, lanes: Keys, c: int, sums: Sums) -> None:
    store(floats, _S1 + c, sums[0])
    store(floats, _S2 + c, sums[1])
    store(floats, _S3 + c, sums[2])
    store(floats, _S4 + c, sums[3])
    if _is_float64(values):
        store(floats, _PEAK + c, sums[4])
    store(lanes, _NANS + c, sums[5])
    store(lanes, _WANTED + c, sums[6])


@inline
def _sum_panel(
    view: View, top: int, rows: int, left: int, width: int, floats: Floats, lanes: Keys
) -> None:
    """Sum each strip about one of its values, a few rows at a time to keep reads in order."""
    values = view.values
    group = 8 if width > 16 * LANES else 32
    ahead = 256 if width * item_size(values) >= 2048 else group * values.strides[0]
    for c in range(0, width, LANES):
        pivots, _ = _pivots(view, _down(view, top, rows, left + c), min(LANES, width - c))
        store(lanes, _PIVOT + c, pivots)
    for row in range(0, rows, group):
        height = min(group, rows - row)
        for c in range(0, width, LANES):
            sums = _saved_sums(values, floats, lanes, c) if row else _no_sums(values)
            centre = _centre_at(values, load(lanes, _PIVOT + c, LANES), LANES)
            hopeful = not is_float(values) or v.bitmask(sums[5] != 0) == 0
            walk = _down(view, top + row, height, left + c)
            _save_sums(values, floats, lanes, c, _sweep(view, walk, ahead, hopeful, centre, sums))


@inline
def _settled(view: View, walk: Walk, centre: Centre, sums: Sums) -> tuple[Counts, Moments]:
    """Return the table's rows for a strip, which is summed again if its sums will not do."""
    for _ in range(ATTEMPTS - 1):
        centre, again = _improved(view.values, centre, sums)
        if not again:
            break
        sums = _sweep_filtered(view, walk, 0, centre, _no_sums(view.values))
    return _central(view.values, centre, sums, walk[4])


@Kernel
def across_columns(
    view: View,
    first: int,
    kept: int,
    inner: int,
    table: IntTable,
    panel: IntTable,
    floats: Floats,
    lanes: Keys,
) -> None:
    """Add a `(rows, 1, columns)` view whose column c belongs to slice `c // inner % kept`.

    `panel` is a working table for PANEL columns.
    """
    values = view.values
    for left in range(0, values.shape[2], PANEL):
        width = min(PANEL, values.shape[2] - left)
        for top in range(0, values.shape[0], ROWS):
            rows = min(ROWS, values.shape[0] - top)
            _sum_panel(view, top, rows, left, width, floats, lanes)
            for c in range(0, width, LANES):
                centre = _centre_at(values, load(lanes, _PIVOT + c, LANES), LANES)
                walk, sums = _down(view, top, rows, left + c), _saved_sums(values, floats, lanes, c)
                counts, moments = _settled(view, walk, centre, sums)
                if top:
                    absorb(panel, c, LANES, counts, moments)
                else:
                    write(panel, c, counts, moments)
        c = 0
        while c < width:
            k = (left + c) // inner % kept
            count = min(width - c, kept - k) if inner == 1 else 1
            absorb_columns(table, first + k, panel, c, count)
            c += count
