"""Weighted moments of slices that lie in runs, in one read of the values and their weights.

A tile is up to TILE values of one slice, from one run or from several short ones. Its lanes sum
`w * (x - pivot)**k` in float64, with one of the values as the pivot. If that cancels, or if the
values or the weights need scaling, the tile is summed again from the cache. The sums are then
merged into the table that `weighted_sums.py` describes.
"""

from typing import TypeAlias

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arrays import load, prefetch
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.roles import inline
from ogive.kernels.compiler.vectors import LANES, Vec
from ogive.kernels.cpu.annotations import Doubles, IntTable, Singles, Values
from ogive.kernels.cpu.lanes import (
    CANCELLATION,
    ROWS,
    candidates,
    lanes_of,
    nearest_lane,
    wide_lane,
    wide_range,
)
from ogive.kernels.cpu.loading import AHEAD, View, is_float, item_size, key_lanes, load_filtered
from ogive.kernels.cpu.weighted_lanes import (
    Centre,
    Sums,
    add_clean,
    add_present,
    no_sums,
    weights_at,
    were_clean,
)
from ogive.kernels.cpu.weighted_sums import absorb, central, nearest, scale_for, weight_scale_for
from ogive.kernels.tables import COUNT, MASKED, NANS

TILE = ROWS * LANES
_ATTEMPTS = 32
"""The most times that a tile is summed.

An outlier of tiny weight is the worst first pivot. Each attempt then gains 15 digits of the mean.
"""

Tile: TypeAlias = tuple[int, int, int, int, int]
"""`(k, top, bottom, left, right)`, which stands for `values[top:bottom, k, left:right]`."""


@inline
def _offset(array: Values, o: int, k: int, i: int) -> int:
    return int(o * array.strides[0] + k * array.strides[1] + i * array.strides[2])


@inline
def _sweep_clean(
    view: View,
    weights: Values,
    at: int,
    weight_at: int,
    count: int,
    sums: Sums,
    pivot: Vec,
    higher: bool,
) -> tuple[Sums, bool]:
    """Add whole vectors as if all their values counted, and tell whether they did."""
    values, size = view.values, item_size(view.values)
    w = weights_at(weights, weight_at, 1)
    lightest = v.splat(v.lane(w, 0), w, LANES)
    if weights.strides[2] == 0:
        for i in range(0, count, LANES):
            prefetch(values, at + i * size + AHEAD)
            x = lanes_of(view, load(values, at + i * size, LANES))
            sums = add_clean(values, sums, x, lightest, pivot, higher)
    else:
        for i in range(0, count, LANES):
            prefetch(values, at + i * size + AHEAD)
            prefetch(weights, weight_at + i * item_size(weights) + AHEAD)
            x = lanes_of(view, load(values, at + i * size, LANES))
            w = v.as_float(load(weights, weight_at + i * item_size(weights), LANES))
            lightest = v.where(lightest < w, lightest, w)
            sums = add_clean(values, sums, x, w, pivot, higher)
    return (*sums[:4], sums[4] + count // LANES, sums[5] + count // LANES), were_clean(
        sums, lightest
    )


@inline
def _sweep(
    view: View, weights: Values, tile: Tile, centre: Centre, hopeful: bool, higher: bool
) -> Sums:
    """If `hopeful`, first try each run as if it held no NaN and no weight of 0."""
    values, size = view.values, item_size(view.values)
    (k, top, bottom, left, right), (pivot, scale, weight_scale) = tile, centre
    sums = no_sums(values, weights, pivot)
    count, step = right - left, weights.strides[2]
    plain = count & -LANES if not view.filtered and scale == 1 and weight_scale == 1 else 0
    for o in range(top, bottom):
        at, weight_at = _offset(values, o, k, left), _offset(weights, o, k, left)
        mask_at, start = _offset(view.mask, o, k, left), 0
        if hopeful and plain:
            tried, hopeful = _sweep_clean(view, weights, at, weight_at, plain, sums, pivot, higher)
            if hopeful:
                sums, start = tried, plain
        for i in range(start, plain, LANES):
            prefetch(values, at + i * size + AHEAD)
            prefetch(weights, weight_at + i * step + AHEAD)
            x = lanes_of(view, load(values, at + i * size, LANES))
            w = weights_at(weights, weight_at + i * step, LANES)
            sums = add_present(values, sums, x, w, w > 0, (pivot, 1.0, 1.0), higher)
        for i in range(plain, count, LANES):
            prefetch(values, at + i * size + AHEAD)
            prefetch(weights, weight_at + i * step + AHEAD)
            raw, wanted = load_filtered(view, at + i * size, mask_at + i, count - i)
            w = weights_at(weights, weight_at + i * step, count - i)
            present = v.from_bitmask(wanted, pivot) & (w > 0)
            sums = add_present(values, sums, lanes_of(view, raw), w, present, centre, higher)
    return sums


@inline
def _first_counted(view: View, weights: Values, tile: Tile) -> int:
    """Return the lane of a tile's first value that counts, or 0 if none does."""
    values, (k, top, bottom, left, right) = view.values, tile
    for o in range(top, bottom):
        for i in range(left, right, LANES):
            x, usable = candidates(
                view, _offset(values, o, k, i), _offset(view.mask, o, k, i), right - i
            )
            usable &= v.bitmask(weights_at(weights, _offset(weights, o, k, i), right - i) > 0)
            if usable:
                return int(v.lane(x, v.first_bit(usable)))
    return 0


@inline
def _add_tile(
    view: View, weights: Values, tile: Tile, higher: bool, table: IntTable, s: int
) -> bool:
    """Add a tile to slice `s`, and tell whether its weights were all finite and not negative."""
    values, floating = view.values, is_float(view.values)
    pivot, scale, weight_scale = _first_counted(view, weights, tile), 1.0, 1.0
    hopeful = table[NANS, s] + table[MASKED, s] <= table[COUNT, s] >> 13
    for attempt in range(_ATTEMPTS):
        centre = v.splat(pivot, key_lanes(values), LANES), scale, weight_scale
        powers, low, high, check, counts, present = _sweep(
            view, weights, tile, centre, hopeful, higher
        )
        n, unmasked = v.total(counts), v.total(present)
        if attempt == 0:
            if v.bitmask(check < 0):
                return False
            table[NANS, s] += unmasked - n
            table[MASKED, s] += (tile[2] - tile[1]) * (tile[4] - tile[3]) - unmasked
        if n == 0:
            break
        least, greatest = wide_range(values, low, high)
        extent, weight = (least, greatest, wide_lane(values, pivot)), v.total(powers[0])
        if attempt == 0:
            scale, weight_scale = scale_for(floating, least, greatest), weight_scale_for(weight)
            if scale != 1 or weight_scale != 1:
                continue
        s1, s2, s3, s4 = (
            v.total(powers[1]), v.total(powers[2]), v.total(powers[3]), v.total(powers[4])
        )  # fmt: skip
        shape = central(weight, s1, s2, s3, s4)
        if s2 > CANCELLATION * shape[1] * weight and attempt < _ATTEMPTS - 1:
            better = nearest_lane(values, nearest(floating, extent, shape[0], scale))
            if better != pivot:
                pivot = better
                continue
        weight = weight / weight_scale if weight_scale > 1 else weight
        absorb(floating, table, s, n, weight, weight_scale < 1, extent, shape)
        break
    return True


@inline
def _add_view(view: View, weights: Values, higher: bool, first: int, table: IntTable) -> int:
    """Add a view whose weights are adjacent or equal along its runs. Return 1 at a bad weight."""
    outer, kept, inner = view.values.shape
    rows = max(1, TILE // (inner + LANES - 1 & -LANES))
    for top in range(0, outer, rows):
        for k in range(kept):
            for left in range(0, inner, TILE):
                tile = k, top, min(top + rows, outer), left, min(left + TILE, inner)
                if not _add_tile(view, weights, tile, higher, table, first + k):
                    return 1
    return 0


@Kernel
def by_singles(view: View, weights: Singles, first: int, table: IntTable) -> int:
    return _add_view(view, weights, False, first, table)


@Kernel
def by_doubles(view: View, weights: Doubles, first: int, table: IntTable) -> int:
    return _add_view(view, weights, False, first, table)


@Kernel
def higher_by_singles(view: View, weights: Singles, first: int, table: IntTable) -> int:
    return _add_view(view, weights, True, first, table)


@Kernel
def higher_by_doubles(view: View, weights: Doubles, first: int, table: IntTable) -> int:
    return _add_view(view, weights, True, first, table)
