"""Summing a panel of adjacent columns, with one column per lane.

A "strip" is LANES adjacent columns of a panel, which fill one vector. `lanes.py` describes the
arithmetic.
"""

import numpy as np

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arrays import get, load, prefetch, store
from ogive.kernels.compiler.roles import inline
from ogive.kernels.compiler.vectors import LANES, Vec
from ogive.kernels.cpu.annotations import Floats, Keys, Values
from ogive.kernels.cpu.lanes import (
    ATTEMPTS,
    CANCELLATION,
    ROWS,
    Sums,
    add_filtered,
    can_sweep,
    candidates,
    deviation,
    float_bits,
    improve,
    sweep,
    wide_lane,
    widened_range,
)
from ogive.kernels.cpu.loading import (
    STREAMS,
    View,
    integer_keys,
    is_float,
    item_size,
    key_lanes,
)

PANEL = 1024
"""How many columns are summed side by side."""

_UNROLLED = 8
"""How many rows of a strip `_sum_clean` adds before it takes the next strip."""
_AHEAD = 512
"""How many bytes ahead to prefetch in each row of a wide panel."""

# The offset of each field of a panel's state, in the buffers `floats` and `lanes`. The fields are
# padded, so that those of one strip do not compete for one set of the cache. `AT_DONE` has a number
# for each strip: how many of its rows are summed.
_FIELD = PANEL + 6 * LANES
AT_TOTAL, AT_SQUARES, AT_SCALE = (i * _FIELD for i in range(3))
AT_LEAST, AT_GREATEST, AT_NANS, AT_WANTED, AT_PIVOT, AT_DONE = (i * _FIELD for i in range(6))
FLOAT_STATE, LANE_STATE = 3 * _FIELD, 6 * _FIELD


@inline
def sum_panel(
    view: View, at: int, mask_at: int, rows: int, width: int, floats: Floats, lanes: Keys
) -> None:
    """Leave the sums of at most ROWS rows, from byte `at` on, in the state of a panel."""
    values, size = view.values, item_size(view.values)
    none, zero = key_lanes(values), v.splat(0, np.float64, LANES)
    for c in range(0, width, LANES):
        pivots = _seek_pivots(view, at + c * size, mask_at + c, rows, width - c)
        store(lanes, AT_PIVOT + c, pivots)
        store(floats, AT_SCALE + c, v.splat(1, floats, LANES))
        lanes[AT_DONE + c // LANES] = 0
        _store(floats, lanes, c, (zero, zero, pivots, pivots, none, none))
    if not (view.filtered or view.absolute):
        _sum_clean(values, at, rows, width, floats, lanes)
    for attempt in range(ATTEMPTS):
        _sum_rest(view, at, mask_at, rows, width, floats, lanes)
        if attempt == ATTEMPTS - 1 or not _improve_panel(values, width, floats, lanes):
            break


@inline
def _store(floats: Floats, lanes: Keys, c: int, sums: Sums) -> None:
    store(floats, AT_TOTAL + c, sums[0])
    store(floats, AT_SQUARES + c, sums[1])
    store(lanes, AT_LEAST + c, sums[2])
    store(lanes, AT_GREATEST + c, sums[3])
    store(lanes, AT_NANS + c, sums[4])
    store(lanes, AT_WANTED + c, sums[5])


@inline
def _ahead(at: int, span: int, step: int, group: int, row: int, rows: int) -> int:
    """Return how far to prefetch from byte `at` of a panel's rows, which are `span` bytes long.

    It follows the reads: along a group of rows, then the next group, then the next panel.
    """
    if span <= 2 * _AHEAD:
        return group * step
    if at + _AHEAD < span:
        return _AHEAD
    return _AHEAD - span + group * step if row + group < rows else _AHEAD - row * step


@inline
def _group(width: int) -> int:
    """Return how many rows of a strip `_sum_rest` adds at a time. Few keep the reads in order."""
    return _UNROLLED if width > 16 * LANES else 4 * _UNROLLED


@inline
def _sum_clean(values: Values, at: int, rows: int, width: int, floats: Floats, lanes: Keys) -> None:
    """Sum the whole strips of an unfiltered panel, until a group of rows has a NaN.

    It gives the sums that `_sum_rest` would, but loads, stores and tests much less.
    """
    size, step, unscaled = item_size(values), values.strides[0], v.splat(1, np.float64, LANES)
    group, span, row, clean = _group(width), width * size, 0, True
    while row < rows & -group and (clean or row & group - 1):
        for c in range(0, width & -LANES, LANES):
            total, squares = load(floats, AT_TOTAL + c, LANES), load(floats, AT_SQUARES + c, LANES)
            least, greatest = load(lanes, AT_LEAST + c, LANES), load(lanes, AT_GREATEST + c, LANES)
            pivots, here = load(lanes, AT_PIVOT + c, LANES), at + row * step + c * size
            if step == span:  # Memory is fastest if it is prefetched in its own order.
                later = at + row * step + max(_UNROLLED * step, 4 * _AHEAD) + _UNROLLED * c * size
                for line in range(size):
                    prefetch(values, later + 64 * line)
            elif c * size & 63 == 0:
                later = here + _ahead(c * size, span, step, _UNROLLED, row, rows)
                for r in range(_UNROLLED):
                    prefetch(values, later + r * step)
            for r in range(_UNROLLED):
                x = _plain_lanes(values, load(values, here + r * step, LANES))
                least, greatest = _widened(values, least, greatest, x)
                d = deviation(values, x, pivots, unscaled)
                total, squares = total + d, v.fma(d, d, squares)
            store(floats, AT_TOTAL + c, total)
            store(floats, AT_SQUARES + c, squares)
            store(lanes, AT_LEAST + c, least)
            store(lanes, AT_GREATEST + c, greatest)
            clean &= not v.bitmask(total != total)
        row += _UNROLLED
    for c in range(0, width & -LANES, LANES):
        total = load(floats, AT_TOTAL + c, LANES)
        lanes[AT_DONE + c // LANES] = 0 if v.bitmask(total != total) else row
        store(lanes, AT_WANTED + c, key_lanes(values) + row)


@inline
def _plain_lanes(values: Values, raw: Vec) -> Vec:
    return float_bits(values, raw) if is_float(values) else integer_keys(values, raw, False)


@inline
def _widened(values: Values, least: Vec, greatest: Vec, x: Vec) -> tuple[Vec, Vec]:
    """Like `widened_range`, but `x` may be NaN, which spoils the range."""
    if not is_float(values):
        return widened_range(values, least, greatest, x)
    below, above = v.as_float(least) < v.as_float(x), v.as_float(greatest) > v.as_float(x)
    low = v.where(below, v.as_float(least), v.as_float(x))
    return v.as_signed(low), v.as_signed(v.where(above, v.as_float(greatest), v.as_float(x)))


@inline
def _sum_rest(
    view: View, at: int, mask_at: int, rows: int, width: int, floats: Floats, lanes: Keys
) -> None:
    """Sum the rows of each strip that are not yet done."""
    size, step, mask_step = item_size(view.values), view.values.strides[0], view.mask.strides[0]
    group, none, zero = _group(width), key_lanes(view.values), v.splat(0, np.float64, LANES)
    for row in range(0, rows, group):
        height = min(group, rows - row)
        for strip in range((width + LANES - 1) // LANES):
            c = strip * LANES
            if lanes[AT_DONE + strip] > row:
                continue
            pivots, scales = load(lanes, AT_PIVOT + c, LANES), load(floats, AT_SCALE + c, LANES)
            sums = (zero, zero, pivots, pivots, none, none)
            if row > 0:
                sums = (
                    load(floats, AT_TOTAL + c, LANES),
                    load(floats, AT_SQUARES + c, LANES),
                    load(lanes, AT_LEAST + c, LANES),
                    load(lanes, AT_GREATEST + c, LANES),
                    load(lanes, AT_NANS + c, LANES),
                    load(lanes, AT_WANTED + c, LANES),
                )
            here = at + row * step + c * size
            ahead = _ahead(c * size, width * size, step, group, row, rows)
            rounds = height // STREAMS if can_sweep(view) and c + LANES <= width else 0
            walk, expect_no_nan = (
                (here, rounds, STREAMS * step, step, ahead),
                not v.bitmask(sums[4] != 0),
            )
            sums = sweep(view, walk, expect_no_nan, sums, pivots, scales)
            for r in range(STREAMS * rounds, height):
                prefetch(view.values, here + r * step + ahead)
                flags_at = mask_at + (row + r) * mask_step + c
                sums = add_filtered(
                    view, here + r * step, flags_at, width - c, sums, pivots, scales
                )
            _store(floats, lanes, c, sums)


@inline
def _seek_pivots(view: View, at: int, mask_at: int, rows: int, live: int) -> Vec:
    """Return a pivot for each of `live` columns: a value that is neither NaN nor masked."""
    pivots, found = key_lanes(view.values), 0
    for row in range(rows):
        here, flags_at = at + row * view.values.strides[0], mask_at + row * view.mask.strides[0]
        x, usable = candidates(view, here, flags_at, live)
        pivots, found = v.where(v.from_bitmask(usable, x), x, pivots), found | usable
        if v.popcount(found) == min(live, LANES):
            break
    return pivots


@inline
def usable_counts(lanes: Keys, c: int) -> Vec:
    n = load(lanes, AT_WANTED + c, LANES) - load(lanes, AT_NANS + c, LANES)
    return v.convert(v.convert(n, np.int32), np.float64)


@inline
def _is_accurate(values: Values, floats: Floats, lanes: Keys, c: int) -> bool:
    """A vectorised test that `improve` would change nothing for any column of a strip."""
    total, squares = load(floats, AT_TOTAL + c, LANES), load(floats, AT_SQUARES + c, LANES)
    scaled = squares * usable_counts(lanes, c)
    good = scaled <= (scaled - total * total) * CANCELLATION
    if is_float(values) and item_size(values) == 8:
        good &= (
            (squares > 2.0**-700) & (squares < 2.0**700) & (load(floats, AT_SCALE + c, LANES) == 1)
        )
    return bool(v.bitmask(good) == 255)


@inline
def _improve_panel(values: Values, width: int, floats: Floats, lanes: Keys) -> bool:
    """Choose better pivots, mark their strips as not done, and return whether there are any."""
    again = False
    for strip in range(0, width, LANES):
        lanes[AT_DONE + strip // LANES] = ROWS
        if _is_accurate(values, floats, lanes, strip):
            continue
        for c in range(strip, min(strip + LANES, width)):
            n = lanes[AT_WANTED + c] - lanes[AT_NANS + c]
            least, greatest = (
                wide_lane(values, lanes[AT_LEAST + c]),
                wide_lane(values, lanes[AT_GREATEST + c]),
            )
            pivot, scale = get(lanes, AT_PIVOT + c), floats[AT_SCALE + c]
            better = improve(
                values,
                n,
                least,
                greatest,
                pivot,
                scale,
                floats[AT_TOTAL + c],
                floats[AT_SQUARES + c],
            )
            if better != (pivot, scale):
                lanes[AT_PIVOT + c], floats[AT_SCALE + c] = better
                lanes[AT_DONE + c // LANES], again = 0, True
    return again
