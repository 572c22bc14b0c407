"""Weighted moments of interleaved slices, with one column in each lane.

A column's pivot is the mean of what its slice already holds, so it is no new extreme. The sums of a
tile of ROWS rows then cannot cancel, unless the tile far outweighs the rest of the slice. The
kernel stops at such a tile, and at one that needs scaling or has a bad weight. Its caller gives
those rows to `weighted_runs`.
"""

from typing import NamedTuple

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arrays import get, load, prefetch, put, store
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.roles import inline
from ogive.kernels.compiler.vectors import LANES, Vec
from ogive.kernels.cpu.annotations import Doubles, Floats, IntTable, Keys, Singles, Values
from ogive.kernels.cpu.lanes import CANCELLATION, ROWS, lanes_of, nearest_lane, wide_lane
from ogive.kernels.cpu.loading import View, is_float, item_size, key_lanes, load_filtered
from ogive.kernels.cpu.scalars import from_bits
from ogive.kernels.cpu.weighted_lanes import (
    Sums,
    add_clean,
    add_present,
    no_sums,
    weights_at,
    were_clean,
)
from ogive.kernels.cpu.weighted_sums import absorb, central, scale_for, weight_scale_for
from ogive.kernels.tables import HEAVY, MASKED, NANS, PIVOT, WEIGHT

PANEL = 1024
"""The most columns in a view."""

# Where a panel's state lies in its two buffers. Padding keeps the parts in different cache sets.
_S0, _S1, _S2, FLOAT_STATE = (i * (PANEL + 2 * LANES) for i in range(4))
_LEAST, _GREATEST, _COUNT, _UNMASKED, _PIVOT, LANE_STATE = (
    i * (PANEL + 2 * LANES) for i in range(6)
)


class State(NamedTuple):
    floats: Floats
    lanes: Keys


@inline
def _saved(weights: Values, state: State, c: int) -> Sums:
    floats, lanes = state
    s0, s1, s2 = (
        load(floats, _S0 + c, LANES),
        load(floats, _S1 + c, LANES),
        load(floats, _S2 + c, LANES),
    )
    unused = v.splat(0, floats, LANES)
    least, greatest = load(lanes, _LEAST + c, LANES), load(lanes, _GREATEST + c, LANES)
    count, unmasked = load(lanes, _COUNT + c, LANES), load(lanes, _UNMASKED + c, LANES)
    return (s0, s1, s2, unused, unused), least, greatest, key_lanes(weights), count, unmasked


@inline
def _save(state: State, c: int, sums: Sums) -> None:
    (floats, lanes), (powers, least, greatest, _, count, unmasked) = state, sums
    store(floats, _S0 + c, powers[0])
    store(floats, _S1 + c, powers[1])
    store(floats, _S2 + c, powers[2])
    store(lanes, _LEAST + c, least)
    store(lanes, _GREATEST + c, greatest)
    store(lanes, _COUNT + c, count)
    store(lanes, _UNMASKED + c, unmasked)


@inline
def _sweep(
    view: View, weights: Values, top: int, bottom: int, c: int, pivot: Vec, sums: Sums
) -> Sums:
    """Add some rows of the LANES columns from `c` on."""
    values, live = view.values, view.values.shape[2] - c
    step, weight_step = values.strides[0], weights.strides[0]
    at, weight_at = c * item_size(values), c * weights.strides[2]
    wide = values.shape[2] * item_size(values) >= 2048
    ahead = 256 if wide else (bottom - top) * step
    weights_ahead = 256 if wide else (bottom - top) * weight_step
    # First try as if all values counted, if all those of the tile have so far.
    if live >= LANES and not view.filtered and not v.bitmask(sums[4] != v.lane(sums[5], 0)):
        tried, lightest = sums, v.as_float(key_lanes(weights)) + 1
        for row in range(top, bottom):
            prefetch(values, at + row * step + ahead)
            prefetch(weights, weight_at + row * weight_step + weights_ahead)
            x = lanes_of(view, load(values, at + row * step, LANES))
            w = weights_at(weights, weight_at + row * weight_step, LANES)
            lightest = v.where(lightest < w, lightest, w)
            tried = add_clean(values, tried, x, w, pivot, False)
        if were_clean(tried, lightest):
            return *tried[:4], sums[4] + (bottom - top), sums[5] + (bottom - top)
    for row in range(top, bottom):
        prefetch(values, at + row * step + ahead)
        prefetch(weights, weight_at + row * weight_step + weights_ahead)
        raw, wanted = load_filtered(view, at + row * step, c + row * view.mask.strides[0], live)
        w = weights_at(weights, weight_at + row * weight_step, live)
        present = v.from_bitmask(wanted, pivot) & (w > 0)
        sums = add_present(values, sums, lanes_of(view, raw), w, present, (pivot, 1.0, 1.0), False)
    return sums


@inline
def _sum_tile(view: View, weights: Values, top: int, bottom: int, state: State) -> bool:
    """Sum a few rows at a time, to keep reads in order. Tell whether the weights were good."""
    values, width, check = view.values, view.values.shape[2], key_lanes(weights)
    group = 8 if width > 16 * LANES else 32
    for row in range(top, bottom, group):
        for c in range(0, width, LANES):
            pivot = load(state.lanes, _PIVOT + c, LANES)
            sums = _saved(weights, state, c) if row > top else no_sums(values, weights, pivot)
            sums = _sweep(view, weights, row, min(row + group, bottom), c, pivot, sums)
            _save(state, c, sums)
            check |= sums[3]
    return not v.bitmask(check < 0)


@inline
def _wide(values: Values, state: State, at: int) -> int:
    return wide_lane(values, get(state.lanes, at))


@inline
def _suits(values: Values, state: State, c: int, table: IntTable, s: int) -> bool:
    """Tell whether a column's sums are as accurate as those of its slice must be."""
    if not get(state.lanes, _COUNT + c):
        return True
    floating, weight = is_float(values), from_bits(table[WEIGHT, s])
    least, greatest = _wide(values, state, _LEAST + c), _wide(values, state, _GREATEST + c)
    return (
        state.floats[_S0 + c] <= CANCELLATION * weight
        and not table[HEAVY, s]
        and weight_scale_for(weight) == 1
        and scale_for(floating, least, greatest) == 1
    )


@inline
def _add_view(view: View, weights: Values, first: int, state: State, table: IntTable) -> int:
    """Add the rows of a `(rows, 1, columns)` view, and return how many were added."""
    values, (floats, lanes), (rows, _, width) = view.values, state, view.values.shape
    store(lanes, _PIVOT + width, key_lanes(values))
    for top in range(0, rows, ROWS):
        height = min(ROWS, rows - top)
        for c in range(width):
            put(lanes, _PIVOT + c, nearest_lane(values, table[PIVOT, first + c]))
        if not _sum_tile(view, weights, top, top + height, state):
            return top
        for c in range(width):
            if not _suits(values, state, c, table, first + c):
                return top
        for c in range(width):
            s, n, unmasked = first + c, get(lanes, _COUNT + c), get(lanes, _UNMASKED + c)
            table[NANS, s] += unmasked - n
            table[MASKED, s] += height - unmasked
            if n:
                weight = floats[_S0 + c]
                shape = central(weight, floats[_S1 + c], floats[_S2 + c], 0.0, 0.0)
                least, greatest = (
                    _wide(values, state, _LEAST + c),
                    _wide(values, state, _GREATEST + c),
                )
                extent = least, greatest, _wide(values, state, _PIVOT + c)
                absorb(is_float(values), table, s, n, weight, False, extent, shape)
    return int(rows)


@Kernel
def by_singles(view: View, weights: Singles, first: int, state: State, table: IntTable) -> int:
    return _add_view(view, weights, first, state, table)


@Kernel
def by_doubles(view: View, weights: Doubles, first: int, state: State, table: IntTable) -> int:
    return _add_view(view, weights, first, state, table)
