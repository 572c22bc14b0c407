"""Minimum, maximum, mean and variance in one pass: the arithmetic that `runs` and `columns` share.

This is the shifted-data algorithm. Each lane sums `x - pivot` and its square in float64, over at
most ROWS values. The pivot starts as one of the values. It also replaces NaN and masked values,
since it adds nothing to the sums and is never a new extreme. A lane holds an integer's key or a
float's bits.
"""

import math
from typing import TypeAlias

import numpy as np

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arrays import load, prefetch
from ogive.kernels.compiler.roles import inline
from ogive.kernels.compiler.vectors import LANES, Vec
from ogive.kernels.cpu.annotations import IntTable, Values
from ogive.kernels.cpu.loading import (
    STREAMS,
    View,
    integer_keys,
    is_float,
    item_size,
    key_lanes,
    largest,
    load_filtered,
)
from ogive.kernels.cpu.scalars import from_bits, to_bits
from ogive.kernels.cpu.sums import absorb, moved, scale_for

ROWS = 256
"""Together with CANCELLATION, this keeps the standard deviation's rounding error below 1e-12."""
CANCELLATION = 16
"""If the sum of squares exceeds M2 by this factor, the values are summed again about their mean."""
ATTEMPTS = 3
"""The most times that values are summed: once, again to rescale, and again to move the pivot."""

Sums: TypeAlias = tuple[Vec, Vec, Vec, Vec, Vec, Vec]
"""Per lane: the sum, sum of squares, minimum, maximum, count of NaNs and count of unmasked values.
"""
Walk: TypeAlias = tuple[int, int, int, int, int]
"""The first byte, the number of rounds, and in bytes the round step, stream step and prefetch."""


@inline
def float_bits(values: Values, raw: Vec) -> Vec:
    """Convert raw floats to the bits of float32. float64 is left as it is."""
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
def lanes_of(view: View, raw: Vec) -> Vec:
    if not is_float(view.values):
        return integer_keys(view.values, raw, view.absolute)
    x = float_bits(view.values, raw)
    sign = -1 << v.width(x) - 1
    return x & ~(sign & -view.absolute)  # With `absolute`, this clears the sign bit.


@inline
def is_nan(values: Values, x: Vec) -> Vec:
    return v.as_float(x) != v.as_float(x) if is_float(values) else x != x


@inline
def wide_lanes(values: Values, x: Vec) -> Vec:
    if is_float(values):
        return v.as_signed(v.convert(v.as_float(x), np.float64))
    return v.convert(x, np.int64)


@inline
def wide_lane(values: Values, lane: int) -> int:
    return int(v.lane(wide_lanes(values, v.splat(lane, key_lanes(values), LANES)), 0))


@inline
def nearest_lane(values: Values, wide: int) -> int:
    if not is_float(values):
        return wide
    return int(v.lane(v.as_signed(v.splat(from_bits(wide), v.as_float(key_lanes(values)), 1)), 0))


@inline
def deviation(values: Values, x: Vec, pivot: Vec, scale: Vec) -> Vec:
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
def widened_range(values: Values, least: Vec, greatest: Vec, x: Vec) -> tuple[Vec, Vec]:
    """Return each lane's least and greatest value, once it has seen `x`, which is not NaN."""
    if not is_float(values):
        return v.minimum(least, x), v.maximum(greatest, x)
    low, high = v.as_float(least), v.as_float(greatest)
    return v.as_signed(v.minimum(low, v.as_float(x))), v.as_signed(v.maximum(high, v.as_float(x)))


@inline
def wide_range(values: Values, least: Vec, greatest: Vec) -> tuple[int, int]:
    """Return the least and the greatest value of all lanes, as wide values."""
    if not is_float(values):
        return v.least(least), v.greatest(greatest)
    return to_bits(v.least(v.as_float(least))), to_bits(v.greatest(v.as_float(greatest)))


@inline
def _add(values: Values, sums: Sums, x: Vec, pivot: Vec, scale: Vec) -> Sums:
    total, squares, least, greatest, nans, wanted = sums
    nan = is_nan(values, x)
    x = v.where(nan, pivot, x)
    least, greatest = widened_range(values, least, greatest, x)
    d = deviation(values, x, pivot, scale)
    return total + d, v.fma(d, d, squares), least, greatest, nans - v.convert(nan, x), wanted


@inline
def _sweep_clean(values: Values, walk: Walk, sums: Sums, pivot: Vec, scale: Vec) -> Sums:
    """The fast path of `sweep`, which is a third faster because it ignores `abs` and NaN."""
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
            d = deviation(values, x, pivot, scale)
            total, squares = total + d, v.fma(d, d, squares)
    if is_float(values):
        least, greatest = v.as_signed(low), v.as_signed(high)
    return total, squares, least, greatest, nans, wanted + STREAMS * rounds


@inline
def _sweep_without_nodata(view: View, walk: Walk, sums: Sums, pivot: Vec, scale: Vec) -> Sums:
    """It gives the sums of `add_filtered`, but its flags never leave the vector registers."""
    at, rounds, step, apart, ahead = walk
    values, wanted = view.values, sums[5] + STREAMS * rounds
    for turn in range(rounds):
        for stream in range(STREAMS):
            prefetch(values, at + turn * step + stream * apart + ahead)
            raw = load(values, at + turn * step + stream * apart, LANES)
            if is_float(values):
                bits = v.convert(raw, pivot) & view.nodata_select
                gone = v.as_unsigned(bits - view.nodata_low) < view.nodata_span
                x = float_bits(values, raw)
            else:
                x = integer_keys(values, raw, False)
                gone = x == integer_keys(values, v.splat(view.nodata_low, raw, LANES), False)
            sums = _add(values, sums, v.where(gone, pivot, x), pivot, scale)
            wanted += v.convert(gone, pivot)
    return sums[0], sums[1], sums[2], sums[3], sums[4], wanted


@inline
def can_sweep(view: View) -> bool:
    """Tell whether `sweep` takes the view. Any other needs `add_filtered`."""
    return not (view.has_mask or (view.filtered and view.absolute))


@inline
def sweep(view: View, walk: Walk, expect_no_nan: bool, sums: Sums, pivot: Vec, scale: Vec) -> Sums:
    """Add whole vectors to `sums`.

    If `expect_no_nan`, try the fast path first, and fall back if its sum is NaN.
    """
    if view.filtered:
        return _sweep_without_nodata(view, walk, sums, pivot, scale)
    if expect_no_nan and not view.absolute:
        clean = _sweep_clean(view.values, walk, sums, pivot, scale)
        if not v.bitmask(clean[0] != clean[0]):
            return clean
    at, rounds, step, apart, ahead = walk
    for turn in range(rounds):
        for stream in range(STREAMS):
            prefetch(view.values, at + turn * step + stream * apart + ahead)
            x = lanes_of(view, load(view.values, at + turn * step + stream * apart, LANES))
            sums = _add(view.values, sums, x, pivot, scale)
    return sums[0], sums[1], sums[2], sums[3], sums[4], sums[5] + STREAMS * rounds


@inline
def add_filtered(
    view: View, at: int, mask_at: int, live: int, sums: Sums, pivot: Vec, scale: Vec
) -> Sums:
    raw, bits = load_filtered(view, at, mask_at, live)
    wanted = v.from_bitmask(bits, pivot)
    sums = _add(view.values, sums, v.where(wanted, lanes_of(view, raw), pivot), pivot, scale)
    return sums[0], sums[1], sums[2], sums[3], sums[4], sums[5] - v.convert(wanted, pivot)


@inline
def candidates(view: View, at: int, mask_at: int, live: int) -> tuple[Vec, int]:
    """Load a vector, and return it with a bit mask of the lanes that can serve as a pivot."""
    raw, wanted = load_filtered(view, at, mask_at, live)
    x = lanes_of(view, raw)
    return x, wanted & ~v.bitmask(is_nan(view.values, x))


@inline
def improve(
    values: Values,
    n: int,
    least: int,
    greatest: int,
    pivot: int,
    scale: float,
    total: float,
    squares: float,
) -> tuple[int, float]:
    """Return a better pivot and scale to sum again with, or the same ones if the sums are good."""
    floating = is_float(values)
    if n == 0 or (floating and (math.isinf(from_bits(least)) or math.isinf(from_bits(greatest)))):
        return pivot, scale
    if floating and item_size(values) == 8 and scale != scale_for(True, least, greatest):
        return pivot, scale_for(True, least, greatest)
    if squares * n <= CANCELLATION * (squares * n - total * total):
        return pivot, scale
    return nearest_lane(values, moved(floating, wide_lane(values, pivot), total / n, scale)), scale


@inline
def absorb_sums(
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
    absorb(is_float(values), tally, s, n, least, greatest, wide_lane(values, pivot), offset, m2)
