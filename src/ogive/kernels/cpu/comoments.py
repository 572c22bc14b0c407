"""The table of co-moments, from which covariances come, and the kernels that fill it.

An observation is one value of every channel, and it is complete if none of them is left out. The
table is of int64, with a column for each channel:

- COUNT has the number of complete observations, and NANS each channel's NaNs.
- WEIGHT has the bits of the sum of those observations' weights, which are 0 if they have none.
- PEAK, HIGH and LOW are as in `central_moments.py`: the mean is `HIGH + LOW`, and a channel's
  values are multiplied by `scale_for(PEAK)`, so that products neither overflow nor vanish.
- The rows from HEAD on, read as one run, have the lower triangle of the matrix of the sums of
  `(x - mean of x) * (y - mean of y)`, row by row. With weights, it has their weighted means
  instead, so that the size of the weights cannot make them overflow or vanish.

A table of several groups has their tables side by side.

Each tile of observations is centred on its own means before anything is multiplied, so no offset
in the data can cancel. Tiles are then merged by the pairwise formula of Chan, Golub and LeVeque.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arrays import get, load, load_some, prefetch, store
from ogive.kernels.compiler.kernel import Kernel, compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.compiler.roles import inline
from ogive.kernels.compiler.vectors import LANES, Vec
from ogive.kernels.cpu.annotations import Floats, FloatTable, Ints, IntTable, Values
from ogive.kernels.cpu.central_moments import HIGH, LOW, PEAK, scale_for
from ogive.kernels.cpu.lanes import is_nan, lanes_of, wide_lane, wide_lanes
from ogive.kernels.cpu.loading import View, is_float, item_size, key_lanes, load_filtered
from ogive.kernels.cpu.scalars import from_bits, to_bits
from ogive.kernels.tables import COUNT, MASKED, NANS

WEIGHT = MASKED
"""It takes the place of a count that this table does not need."""
HEAD = LOW + 1
_PANEL = 8
"""So many rows of a tile stay in the first cache, while all the others are multiplied by them."""
_FEW_ROWS = 4
"""So many interleaved observations are summed in registers, before the sums are stored."""
_OWN_FACTOR, _OTHER_FACTOR, _GAP, WORK_ROWS = range(4)
"""The rows of the working table of a merge."""
_SCALE, _SUM, _PEAK, _OFFSET, STATE_ROWS = range(5)
"""The rows of the working table of `centre_interleaved`."""

Parts: TypeAlias = tuple[float, float, float]
"""What multiplies each side's products in a merge, and the product of the gaps of the means."""


class Tile(NamedTuple):
    """Some observations, centred. Its arrays have room for a whole number of vectors."""

    deviations: FloatTable
    """A row for each channel. An incomplete observation is all zeros."""
    complete: Ints
    """For each observation, -1 if it is complete, and otherwise 0."""
    head: IntTable
    """The first HEAD rows of its table."""
    shares: FloatTable
    """For weighted observations, rows of their shares of the tile's weight, and of the roots."""


class Buffers(NamedTuple):
    tile: Tile
    products: Floats
    """A square matrix, for the tile's products."""
    work: FloatTable
    """The working table of a merge."""


def table_rows(channels: int) -> int:
    return HEAD + channels // 2 + 1


@inline
def _scale(peak: float) -> float:
    return float(v.lane(scale_for(v.splat(peak, np.float64, 1)), 0))


@inline
def _find_complete(
    view: View, at: int, mask_at: int, count: int, omit_nan: bool, tile: Tile
) -> tuple[int, int]:
    """Mark the complete observations, and count NaN. Return their number and the place of one."""
    values, size, complete = view.values, item_size(view.values), tile.complete
    # At first, a vector's marks are the bits of its first entry.
    for i in range(0, count, LANES):
        complete[i] = (1 << min(LANES, count - i)) - 1
    for c in range(values.shape[1]):
        row, mask_row = at + c * values.strides[1], mask_at + c * view.mask.strides[1]
        nans = 0
        for i in range(0, count if is_float(values) or view.filtered else 0, LANES):
            prefetch(values, row + (i + count) * size)
            raw, wanted = load_filtered(view, row + i * size, mask_row + i, count - i)
            nan = wanted & v.bitmask(is_nan(values, lanes_of(view, raw)))
            nans += v.popcount(nan)
            complete[i] &= wanted & ~(nan & -omit_nan)
        tile.head[NANS, c] = nans
    found, place, like = 0, 0, v.splat(0, np.int64, LANES)
    for i in range(0, count, LANES):
        bits = complete[i]
        store(complete, i, v.convert(v.from_bitmask(bits, like), np.int64))
        if found == 0:
            place = i + (v.first_bit(bits) & LANES - 1)
        found += v.popcount(bits)
    return found, place


@inline
def _is_float64(values: Values) -> bool:
    return is_float(values) and item_size(values) == 8


@inline
def _deviation(values: Values, x: Vec, pivot: Vec, scale: Vec) -> Vec:
    """Return `(x - pivot) * scale`, rounded once. Only float64 can need a scale."""
    if _is_float64(values):
        return v.fma(v.as_float(x), scale, v.as_float(pivot) * scale * -1)
    if is_float(values):
        return v.as_float(wide_lanes(values, x)) - v.as_float(wide_lanes(values, pivot))
    if item_size(values) < 8:
        return v.convert(x, np.float64) - v.convert(pivot, np.float64)
    distance = v.convert(v.as_unsigned(v.maximum(x, pivot) - v.minimum(x, pivot)), np.float64)
    return v.where(x < pivot, distance * -1, distance)


@inline
def _raised(values: Values, peak: Vec, wide: Vec) -> Vec:
    """Return the greater of `peak` and the magnitudes of wide floats. NaN does not count."""
    if not is_float(values):
        return peak
    size = v.as_float(wide & ~(-1 << 63))
    return v.where(size > peak, size, peak)


@inline
def _lanes(view: View, at: int, live: int) -> Vec:
    return lanes_of(view, load_some(view.values, at, LANES, live))


@inline
def _subtract_pivot(
    view: View, at: int, count: int, pivot: Vec, scale: float, complete: Ints, row: Floats
) -> tuple[float, float]:
    """Fill a row with the deviations from `pivot`. Return their sum, and the peak of floats."""
    values, scales = view.values, v.splat(scale, np.float64, LANES)
    total, peak = v.splat(0, np.float64, LANES), v.splat(0, np.float64, LANES)
    for i in range(0, count, LANES):
        x, wanted = _lanes(view, at + i * item_size(values), count - i), load(complete, i, LANES)
        peak = _raised(values, peak, wide_lanes(values, x) & wanted)
        d = v.as_float(v.as_signed(_deviation(values, x, pivot, scales)) & wanted)
        store(row, i, d)
        total += d
    return v.total(total), v.greatest(peak)


@inline
def _subtract_mean(row: Floats, count: int, mean: float, complete: Ints) -> float:
    """Centre a row. Return its new sum, which shows how the mean was rounded."""
    total = v.splat(0, np.float64, LANES)
    for i in range(0, count, LANES):
        d = v.as_float(v.as_signed(load(row, i, LANES) - mean) & load(complete, i, LANES))
        store(row, i, d)
        total += d
    return float(v.total(total))


@inline
def _set_mean(table: IntTable, c: int, high: float, low: float, more: float) -> None:
    """Store `high + low + more`, of which `more` is too small to affect the first two's sum."""
    mean = high + low
    table[HIGH, c], table[LOW, c] = to_bits(mean), to_bits(low - (mean - high) + more)


@inline
def _set_head(
    values: Values, head: IntTable, c: int, pivot: Vec, offset: float, peak: float
) -> None:
    """Record a channel whose scaled mean lies `offset` above the first lane of `pivot`."""
    wide = wide_lane(values, v.lane(pivot, 0))
    head[PEAK, c] = to_bits(peak)
    if is_float(values):
        _set_mean(head, c, from_bits(wide) * _scale(peak), 0.0, offset)
    else:  # A float holds each of these two parts exactly.
        _set_mean(head, c, float(wide & -2048), float(wide & 2047), offset)


@inline
def _share_weight(weights: Floats, count: int, tile: Tile) -> int:
    """Fill the tile's shares and weight, and return the place of its heaviest observation."""
    shares, total, most, place = tile.shares, 0.0, 0.0, 0
    store(shares[0], count - 1 & -LANES, v.splat(0, np.float64, LANES))
    store(shares[1], count - 1 & -LANES, v.splat(0, np.float64, LANES))
    for i in range(count):
        shares[0, i] = weight = weights[i] if tile.complete[i] else 0.0
        total += weight
        if weight > most:
            most, place = weight, i
    for i in range(count):
        shares[0, i] /= total
        shares[1, i] = math.sqrt(shares[0, i])
    tile.head[WEIGHT, 0] = to_bits(total)
    return place


@inline
def _subtract_weighted_mean(row: Floats, count: int, shares: FloatTable) -> float:
    """Centre a row, multiply it by the roots of the shares, and return the mean that it had."""
    total = rest = v.splat(0, np.float64, LANES)
    for i in range(0, count, LANES):
        total = v.fma(load(row, i, LANES), load(shares[0], i, LANES), total)
    mean = v.total(total)
    for i in range(0, count, LANES):
        d = load(row, i, LANES) - mean
        rest = v.fma(d, load(shares[0], i, LANES), rest)
        store(row, i, d * load(shares[1], i, LANES))
    return float(mean + v.total(rest))


@inline
def _centre(
    view: View, at: int, mask_at: int, count: int, omit_nan: bool, weights: Floats, tile: Tile
) -> None:
    """`weights` is empty, or starts with those of the observations. A complete one's is not 0."""
    values, complete = view.values, tile.complete
    found, place = _find_complete(view, at, mask_at, count, omit_nan, tile)
    tile.head[COUNT, 0] = found
    if found and len(weights):
        place = _share_weight(weights, count, tile)
    for c in range(values.shape[1] if found else 0):
        start, row = at + c * values.strides[1], tile.deviations[c]
        # No value outweighs the pivot, so it lies within sqrt(count) deviations of their mean.
        first = _lanes(view, start + place * item_size(values), 1)
        pivot = v.splat(v.lane(first, 0), first, LANES)
        total, peak = _subtract_pivot(view, start, count, pivot, 1.0, complete, row)
        if _is_float64(values) and _scale(peak) != 1:
            total, peak = _subtract_pivot(view, start, count, pivot, _scale(peak), complete, row)
        if len(weights):
            offset = _subtract_weighted_mean(row, count, tile.shares)
        else:
            offset = total / found
            offset += _subtract_mean(row, count, offset, complete) / found
        _set_head(values, tile.head, c, pivot, offset, peak)


@inline
def _is_complete(view: View, at: int, mask_at: int, omit_nan: bool, head: IntTable) -> bool:
    """Tell whether an observation whose channels are adjacent is complete, and count its NaNs."""
    values, channels, passed, nans = view.values, view.values.shape[2], 0, 0
    if not view.filtered:  # The usual case needs no branch and no count.
        seen = key_lanes(values)
        for c in range(0, channels & -LANES if is_float(values) else 0, LANES):
            x = lanes_of(view, load(values, at + c * item_size(values), LANES))
            seen |= v.convert(is_nan(values, x), seen)
        passed = 0 if v.bitmask(seen != 0) else channels & -LANES
    for c in range(passed, channels, LANES):
        raw, wanted = load_filtered(view, at + c * item_size(values), mask_at + c, channels - c)
        passed += v.popcount(wanted)
        nan = wanted & v.bitmask(is_nan(values, lanes_of(view, raw)))
        nans |= nan
        while nan:
            head[NANS, c + v.first_bit(nan)] += 1
            nan &= nan - 1
    return passed == channels and not (omit_nan and nans != 0)


@inline
def _sum_observations(view: View, starts: Ints, pivot_at: int, state: FloatTable) -> None:
    """Add to each channel's sum of deviations from its pivot, and raise its peak."""
    values, channels = view.values, view.values.shape[2]
    for c in range(0, channels, LANES):
        step, live = c * item_size(values), channels - c
        pivot, scale = _lanes(view, pivot_at + step, live), load(state[_SCALE], c, LANES)
        total, peak = load(state[_SUM], c, LANES), load(state[_PEAK], c, LANES)
        for i in range(len(starts)):
            prefetch(values, starts[i] + _FEW_ROWS * values.strides[1] + step)
            x = _lanes(view, starts[i] + step, live)
            total += _deviation(values, x, pivot, scale)
            peak = _raised(values, peak, wide_lanes(values, x))
        store(state[_SUM], c, total)
        store(state[_PEAK], c, peak)


@inline
def _centre_observations(view: View, first: int, stop: int, state: FloatTable, tile: Tile) -> None:
    values, channels, starts = view.values, view.values.shape[2], tile.complete
    for c in range(0, channels, LANES):
        step, live = c * item_size(values), channels - c
        pivot, scale = _lanes(view, starts[0] + step, live), load(state[_SCALE], c, LANES)
        total, offset = load(state[_SUM], c, LANES), load(state[_OFFSET], c, LANES)
        for i in range(first, stop):
            d = _deviation(values, _lanes(view, starts[i] + step, live), pivot, scale) - offset
            store(tile.deviations[i], c, d)
            total += d
        store(state[_SUM], c, total)


@inline
def _multiply_pairs(rows: FloatTable, count: int, i: int, j: int, products: Floats) -> None:
    """Taking two rows by two halves the loads, and gives the processor independent sums."""
    channels, zero = rows.shape[0], v.splat(0, np.float64, LANES)
    k, m = min(i + 1, channels - 1), min(j + 1, channels - 1)
    ij, im, kj, km = zero, zero, zero, zero
    for at in range(0, count, LANES):
        x, y = load(rows[i], at, LANES), load(rows[k], at, LANES)
        p, q = load(rows[j], at, LANES), load(rows[m], at, LANES)
        ij, im, kj, km = v.fma(x, p, ij), v.fma(x, q, im), v.fma(y, p, kj), v.fma(y, q, km)
    products[i * channels + j], products[i * channels + m] = v.total(ij), v.total(im)
    products[k * channels + j], products[k * channels + m] = v.total(kj), v.total(km)


@inline
def _multiply(rows: FloatTable, count: int, products: Floats) -> None:
    """Fill the lower triangle of a square matrix with the dot products of the rows."""
    channels = rows.shape[0]
    for left in range(0, channels, _PANEL):
        for i in range(left, channels, 2):
            for j in range(left, min(left + _PANEL, i + 1), 2):
                _multiply_pairs(rows, count, i, j, products)


@inline
def _merge_means(
    table: IntTable, own_weight: float, other: IntTable, other_weight: float, work: FloatTable
) -> None:
    """Merge the first rows. `work` gets how each side must be rescaled, and the means' gaps."""
    count, weight = table[COUNT, 0] + other[COUNT, 0], own_weight + other_weight
    for c in range(table.shape[1]):
        own_peak, other_peak = from_bits(table[PEAK, c]), from_bits(other[PEAK, c])
        peak = max(own_peak, other_peak)
        a, b = _scale(peak) / _scale(own_peak), _scale(peak) / _scale(other_peak)
        high_a, low_a = from_bits(table[HIGH, c]) * a, from_bits(table[LOW, c]) * a
        high_b, low_b = from_bits(other[HIGH, c]) * b, from_bits(other[LOW, c]) * b
        gap = (high_b - high_a) + (low_b - low_a)
        if own_weight >= other_weight:  # Start from the heavier side, whose mean moves less.
            _set_mean(table, c, high_a, low_a + gap * (other_weight / weight), 0.0)
        else:
            _set_mean(table, c, high_b, low_b - gap * (own_weight / weight), 0.0)
        table[COUNT, c], table[PEAK, c] = count, to_bits(peak)
        table[WEIGHT, c] = to_bits(weight) if other[WEIGHT, 0] else 0
        work[_OWN_FACTOR, c], work[_OTHER_FACTOR, c], work[_GAP, c] = a, b, gap


@inline
def _merge_products(
    table: IntTable, at: int, row: Floats, i: int, j: int, parts: Parts, work: FloatTable, n: int
) -> None:
    """Merge `n` entries of row `i`, from column `j` on. The table's row starts at `at`."""
    # The product of two factors may overflow where a sum is 0, so apply them one at a time.
    own = v.as_float(load(table, at + j, n)) * work[_OWN_FACTOR, i] * load(work[_OWN_FACTOR], j, n)
    other = load(row, j, n) * work[_OTHER_FACTOR, i] * load(work[_OTHER_FACTOR], j, n)
    between = load(work[_GAP], j, n) * (work[_GAP, i] * parts[2])
    store(table, at + j, own * parts[0] + (other * parts[1] + between))


@inline
def _merge(table: IntTable, head: IntTable, products: Floats, pitch: int, work: FloatTable) -> None:
    channels, own, other = table.shape[1], float(table[COUNT, 0]), float(head[COUNT, 0])
    for c in range(channels):
        table[NANS, c] += head[NANS, c]
    if other == 0:
        return
    parts = 1.0, 1.0, own * other / (own + other)
    if head[WEIGHT, 0]:
        own, other = from_bits(table[WEIGHT, 0]), from_bits(head[WEIGHT, 0])
        p, q = own / (own + other), other / (own + other)
        parts = p, q, p * q
    _merge_means(table, own, head, other, work)
    for i in range(channels):
        before, whole = i * (i + 1) // 2, (i + 1) & -LANES
        at, row = HEAD * channels + before, products[(i * pitch if pitch else before) :]
        for j in range(0, whole, LANES):
            _merge_products(table, at, row, i, j, parts, work, LANES)
        for j in range(whole, i + 1):
            _merge_products(table, at, row, i, j, parts, work, 1)


@inline
def _copy_group(table: IntTable, group: int, own: IntTable) -> None:
    """Copy the columns of one group to a table of its own."""
    for row in range(len(own)):
        for c in range(own.shape[1]):
            own[row, c] = table[row, group * own.shape[1] + c]


@inline
def _restore_group(table: IntTable, group: int, own: IntTable) -> None:
    for row in range(len(own)):
        for c in range(own.shape[1]):
            table[row, group * own.shape[1] + c] = own[row, c]


@Kernel
def merge_groups(
    table: IntTable,
    other: IntTable,
    own: IntTable,
    theirs: IntTable,
    products: Floats,
    work: FloatTable,
) -> None:
    """Add a table of as many groups. `own` and `theirs` are scratch tables for one group.

    `products` is the rows of `theirs` from HEAD on.
    """
    for group in range(table.shape[1] // own.shape[1]):
        _copy_group(table, group, own)
        _copy_group(other, group, theirs)
        _merge(own, theirs, products, 0, work)
        _restore_group(table, group, own)


@Kernel
def merge_tables(
    table: IntTable, head: IntTable, products: Floats, pitch: int, work: FloatTable
) -> None:
    """Add more observations, given the first rows of their table and their sums of products.

    The rows of `products` start `pitch` apart, or are packed as in a table if that is 0.
    """
    _merge(table, head, products, pitch, work)


@Kernel
def centre(view: View, omit_nan: bool, weights: Floats, tile: Tile) -> None:
    """Fill a tile from a `(1, channels, observations)` view."""
    _centre(view, 0, 0, view.values.shape[2], omit_nan, weights, tile)


@Kernel
def centre_interleaved(view: View, omit_nan: bool, tile: Tile, state: FloatTable) -> None:
    """Like `centre`, for a `(1, observations, channels)` view. `state` starts as zeros.

    The tile gets a row for each complete observation, and `tile.complete` where each starts.
    """
    values, starts, found, summed = view.values, tile.complete, 0, 0
    _, count, channels = values.shape
    for c in range(channels):
        tile.head[NANS, c], state[_SCALE, c] = 0, 1.0
    for i in range(count):
        if _is_complete(view, i * values.strides[1], i * view.mask.strides[1], omit_nan, tile.head):
            starts[found] = i * values.strides[1]
            found += 1
        if found > summed and (found == summed + _FEW_ROWS or i == count - 1):
            _sum_observations(view, starts[summed:found], starts[0], state)
            summed = found
    tile.head[COUNT, 0] = found
    if found == 0:
        return
    scaled = False
    for c in range(channels):
        state[_SCALE, c] = _scale(state[_PEAK, c])
        scaled = scaled or state[_SCALE, c] != 1
    if _is_float64(values) and scaled:
        for c in range(channels):
            state[_SUM, c] = 0.0
        _sum_observations(view, starts[:found], starts[0], state)
    for c in range(channels):
        state[_OFFSET, c], state[_SUM, c] = state[_SUM, c] / found, 0.0
    for i in range(0, found, _FEW_ROWS):
        _centre_observations(view, i, min(i + _FEW_ROWS, found), state, tile)
    for c in range(channels):
        pivot = _lanes(view, starts[0] + c * item_size(values), 1)
        offset = state[_OFFSET, c] + state[_SUM, c] / found
        _set_head(values, tile.head, c, pivot, offset, state[_PEAK, c])


@inline
def _add_run(
    view: View,
    o: int,
    start: int,
    stop: int,
    omit_nan: bool,
    weights: Floats,
    buffers: Buffers,
    table: IntTable,
) -> None:
    """Add the observations `[o, :, start:stop]`, in as many tiles as it takes."""
    values, (tile, products, work) = view.values, buffers
    for i in range(start, stop, len(tile.complete)):
        at, count = o * values.strides[0] + i * item_size(values), min(len(tile.complete), stop - i)
        _centre(view, at, o * view.mask.strides[0] + i, count, omit_nan, weights[i:], tile)
        _multiply(tile.deviations, count if tile.head[COUNT, 0] else 0, products)
        _merge(table, tile.head, products, values.shape[1], work)


@Kernel
def add_view(
    view: View, omit_nan: bool, weights: Floats, buffers: Buffers, table: IntTable
) -> None:
    """Add a view of every channel. `weights` has one for each observation, or is empty."""
    outer, _, inner = view.values.shape
    for o in range(outer):
        _add_run(view, o, 0, inner, omit_nan, weights[o * inner :], buffers, table)


@Kernel
def add_groups(
    view: View,
    omit_nan: bool,
    weights: Floats,
    ends: Ints,
    buffers: Buffers,
    own: IntTable,
    table: IntTable,
) -> None:
    """Add one run of observations that are sorted by group, given where each group's end."""
    for group in range(len(ends)):
        start = ends[group - 1] if group else 0
        if start < ends[group]:
            _copy_group(table, group, own)
            _add_run(view, 0, start, ends[group], omit_nan, weights, buffers, own)
            _restore_group(table, group, own)


@inline
def _unscaled(x: float, a: float, b: float) -> float:
    """Return `x / (a * b)` for two powers of two, with no overflow or underflow on the way."""
    return x / (a * b) if (a < 1) != (b < 1) else x / a / b


@inline
def _divisor(table: IntTable, ddof: float) -> float:
    """Return what turns the table's products into covariances."""
    if not table[WEIGHT, 0]:
        return table[COUNT, 0] - ddof if table[COUNT, 0] > ddof else math.nan
    weight = from_bits(table[WEIGHT, 0])
    return (weight - ddof) / weight if weight > ddof else math.nan


@inline
def _fill_matrices(
    table: IntTable, divisor: float, work: FloatTable, first: int, cov: FloatTable, corr: FloatTable
) -> None:
    """Fill both matrices from their row `first` on."""
    channels = table.shape[1]
    start, scales, roots = HEAD * channels, work[0], work[1]
    for c in range(channels):
        squares = from_bits(get(table, start + c * (c + 3) // 2))
        scales[c] = _scale(from_bits(table[PEAK, c]))
        roots[c] = math.sqrt(squares) if squares > 0 else math.nan
    # Taking a few rows at a time lets the mirrored writes fill whole cache lines.
    for top in range(0, channels, LANES):
        end = min(top + LANES, channels)
        for j in range(end):
            for i in range(max(top, j), end):
                total = from_bits(get(table, start + i * (i + 1) // 2 + j))
                covariance = _unscaled(total / divisor, scales[i], scales[j])
                r = total / (roots[i] * roots[j])
                r = 1.0 if r > 1 or (i == j and r > 0) else -1.0 if r < -1 else r
                cov[first + i, j], cov[first + j, i] = covariance, covariance
                corr[first + i, j], corr[first + j, i] = r, r


@compiled_with(Passes.UNROLL)
def fill_matrices(
    table: IntTable,
    ddof: float,
    unit: float,
    own: IntTable,
    work: FloatTable,
    cov: FloatTable,
    corr: FloatTable,
) -> None:
    """Fill both matrices of each group, one below the other, for the values over `unit`.

    `own` is a scratch table for one group, or `table` itself if that has only one.
    """
    channels = own.shape[1]
    for group in range(table.shape[1] // channels):
        _copy_group(table, group, own)
        _fill_matrices(own, _divisor(own, ddof) * (unit * unit), work, group * channels, cov, corr)
