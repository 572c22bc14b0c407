"""Moments of values that each name their own slice, as those of groups in random order do.

Each slice has a cell of one cache line, which sums `w * (x - pivot)**k`. The pivot is the mean of
what the slice's column of the table holds, or else one of the cell's own values. The cell is
flushed into that table, which `weighted_sums.py` describes, before it outweighs whatever its pivot
stands for by the factor CANCELLATION. So its sums cannot cancel, and no value is read twice.

Values or weights that need scaling go straight to the table, one at a time.
"""

import math

import numpy as np

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arrays import get, load, prefetch, put, store
from ogive.kernels.compiler.kernel import Kernel, compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.compiler.roles import inline, routine
from ogive.kernels.compiler.vectors import LANES
from ogive.kernels.cpu.annotations import Ints, IntTable
from ogive.kernels.cpu.lanes import CANCELLATION
from ogive.kernels.cpu.records import RecordView, Tile, fetch_records, record_count, tile_length
from ogive.kernels.cpu.scalars import before, difference, float_wides, from_bits, to_bits
from ogive.kernels.cpu.weighted_sums import absorb, central, scale_for, weight_scale_for
from ogive.kernels.tables import COUNT, GREATEST, HEAVY, LEAST, PIVOT, WEIGHT

# A cell is a row of int64. The extremes and the pivot are wide values, and the rest are floats.
_S0, _S1, _S2, _COUNT, _LEAST, _GREATEST, _PIVOT, _LIMIT, _S3, _S4 = range(10)
CELL, HIGHER_CELL = _S3, _S4 + 1
"""The length of a cell, without and with the third and fourth powers. A new cell is all zeros."""
_MOST_VALUES = 512.0
"""A cell is also flushed after so many values, which limits the growth of rounding error."""
_CACHED = 512
"""So many cells stay in the first cache. Prefetching them would only cost time."""


@inline
def _flush(floating: bool, cells: IntTable, table: IntTable, s: int) -> None:
    cell = cells[s]
    if cell[_COUNT]:
        weight, s3, s4 = from_bits(cell[_S0]), 0.0, 0.0
        if len(cell) == HIGHER_CELL:
            s3, s4 = from_bits(cell[_S3]), from_bits(cell[_S4])
            cell[_S3], cell[_S4] = 0, 0
        shape = central(weight, from_bits(cell[_S1]), from_bits(cell[_S2]), s3, s4)
        extent, n = (cell[_LEAST], cell[_GREATEST], cell[_PIVOT]), int(from_bits(cell[_COUNT]))
        absorb(floating, table, s, n, weight, False, extent, shape)
        cell[_S0], cell[_S1], cell[_S2], cell[_COUNT] = 0, 0, 0, 0


@inline
def _widen(floating: bool, cell: Ints, least: int, greatest: int, x: int) -> bool:
    """Set a cell's range to one that also holds `x`, unless that range would need a scale."""
    least = x if before(floating, x, least) else least
    greatest = x if before(floating, greatest, x) else greatest
    infinite = floating and (math.isinf(from_bits(least)) or math.isinf(from_bits(greatest)))
    if scale_for(floating, least, greatest) != 1 and not infinite:
        return False
    cell[_LEAST], cell[_GREATEST] = least, greatest
    return True


@inline
def _is_full(cells: IntTable, at: int, w: float, weighted: bool) -> bool:
    """Without weights the limit is a whole number up to _MOST_VALUES, so it serves for the count.

    Floats that are not negative are compared by their bits, which is faster.
    """
    weight, limit = get(cells, at + _S0), get(cells, at + _LIMIT)
    if not weighted:
        return bool(weight >= limit)
    is_long = get(cells, at + _COUNT) >= to_bits(_MOST_VALUES)
    return bool(is_long or from_bits(weight) + w > from_bits(limit))


@routine
def _make_room(
    floating: bool, weighted: bool, cells: IntTable, table: IntTable, s: int, x: int, w: float
) -> bool:
    """Prepare a cell for a value and return True, or else add the value to the table."""
    cell = cells[s]
    full = _is_full(cells, s * len(cell), w, weighted)
    if not full and _widen(floating, cell, cell[_LEAST], cell[_GREATEST], x):
        return True
    used = cell[_LIMIT] != 0  # A cell's first value is spared the cache misses of the table.
    _flush(floating, cells, table, s)
    least, greatest, pivot, weight = x, x, x, w
    if used and table[COUNT, s] > 0 and not table[HEAVY, s] and from_bits(table[WEIGHT, s]) > w:
        least, greatest, pivot = table[LEAST, s], table[GREATEST, s], table[PIVOT, s]
        weight = from_bits(table[WEIGHT, s])
    if weight_scale_for(weight) == 1 and _widen(floating, cell, least, greatest, x):
        limit = weight * CANCELLATION
        cell[_PIVOT], cell[_LIMIT] = pivot, to_bits(limit if weighted else min(limit, _MOST_VALUES))
        return True
    absorb(floating, table, s, 1, w, False, (x, x, x), (0.0, 0.0, 0.0, 0.0))
    cell[_LIMIT] = to_bits(-1.0)
    return False


@inline
def _add_records(
    floating: bool,
    weighted: bool,
    higher: bool,
    tile: Tile,
    wides: Ints,
    count: int,
    cells: IntTable,
    table: IntTable,
) -> None:
    """The first four sums of a cell are one vector, to which a value adds `w, w*d, w*d*d, 1`."""
    lane = v.iota(v.splat(0, np.int64, 4))
    length = HIGHER_CELL if higher else CELL
    for i in range(count):
        s, w = get(tile.slices, i), tile.weights[i] if weighted else 1.0
        x, at = wides[i], s * length
        if len(cells) > _CACHED:
            prefetch(cells, get(tile.slices, i + LANES) * length)
        unusual = (
            _is_full(cells, at, w, weighted)
            or before(floating, x, get(cells, at + _LEAST))
            or before(floating, get(cells, at + _GREATEST), x)
        )
        if unusual and not _make_room(floating, weighted, cells, table, s, x, w):
            continue
        d = difference(floating, x, get(cells, at + _PIVOT), 1.0)
        ds = v.splat(d, np.float64, 4)
        once = v.where((lane == _S1) | (lane == _S2), ds, 1.0)
        if weighted:
            once *= v.where(lane == _COUNT, 1.0, v.splat(w, np.float64, 4))
        sums = v.as_float(load(cells, at, 4))
        store(cells, at, v.fma(once, v.where(lane == _S2, ds, 1.0), sums))
        if higher:
            cube = w * d * d * d
            put(cells, at + _S3, to_bits(from_bits(get(cells, at + _S3)) + cube))
            put(cells, at + _S4, to_bits(from_bits(get(cells, at + _S4)) + cube * d))


@inline
def _add_view(
    view: RecordView,
    tile: Tile,
    floating: bool,
    higher: bool,
    wides: Ints,
    cells: IntTable,
    table: IntTable,
) -> None:
    place, weighted = 0, view.weighted
    while place < record_count(view):
        length = tile_length(view, place)
        count, _ = fetch_records(view, place, length, tile, table)
        place += length
        for i in range(0, count, LANES):
            keys = load(tile.keys, i, LANES)
            store(wides, i, float_wides(keys) if floating else v.convert(keys, np.int64))
        # Each case gets a loop of its own, without the others' branches.
        if floating and weighted:
            _add_records(True, True, higher, tile, wides, count, cells, table)
        elif floating:
            _add_records(True, False, higher, tile, wides, count, cells, table)
        else:
            _add_records(False, weighted, higher, tile, wides, count, cells, table)


@Kernel
def scatter(
    view: RecordView, tile: Tile, floating: bool, wides: Ints, cells: IntTable, table: IntTable
) -> None:
    """Add a view of integers, float32 or float64. `wides` is scratch space for a tile."""
    _add_view(view, tile, floating, False, wides, cells, table)


@Kernel
def scatter_higher(
    view: RecordView, tile: Tile, floating: bool, wides: Ints, cells: IntTable, table: IntTable
) -> None:
    _add_view(view, tile, floating, True, wides, cells, table)


@compiled_with(Passes.UNROLL)
def flush(floating: bool, cells: IntTable, table: IntTable) -> None:
    """Move what the cells hold to the table."""
    for s in range(len(cells)):
        _flush(floating, cells, table, s)
