"""Scanning one block on the CPU: each function picks a kernel, gives it buffers and runs it.

Plans that can also run on a GPU call these through `kernels/backend.py`.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.core.scratch import scratch
from ogive.kernels import coding
from ogive.kernels.compiler.vectors import LANES
from ogive.kernels.cpu import (
    binning,
    bracketing,
    collecting,
    columns,
    counting,
    packing,
    power_sums,
    selection,
    sorting,
    uint8,
)
from ogive.kernels.cpu import networks as network_kernels
from ogive.kernels.cpu.loading import TILE, any_view, compiled_as, key_type, view
from ogive.kernels.cpu.packing import adjacent
from ogive.kernels.cpu.packing import converted as converted
from ogive.kernels.cpu.packing import runs as runs
from ogive.kernels.cpu.runs import along_runs
from ogive.kernels.methods import Method
from ogive.kernels.pages import Pages
from ogive.kernels.records import record_views
from ogive.kernels.tables import MOMENTS

_PANEL_BYTES = 1 << 17
_SHORT_RUN = 96
"""Slices shorter than this are summed side by side, even if they must be transposed first."""


def _interleaved(block: Block) -> Array | None:
    """Return the block as `(1, 1, n)` if its slices are interleaved in one contiguous run."""
    values = block.values
    outer, kept, _ = values.shape
    if outer == 1 and kept > 1 and values.strides[1:] == (values.itemsize, kept * values.itemsize):
        return values.transpose(0, 2, 1).reshape(1, 1, -1)
    return None


def _matrix(array: Array) -> Array | None:
    """Return a 2-D view whose contiguous rows each have values of every slice, if there is one."""
    outer, kept, inner = array.shape
    if outer == 1 and kept > 1 and adjacent(array, 1):
        return array.squeeze(0).T
    unbroken = adjacent(array, 2) and (kept == 1 or array.strides[1] == inner * array.itemsize)
    if outer > 1 and inner < 256 and unbroken:
        return array.reshape(outer, kept * inner)
    return None


def _has_short_runs(block: Block) -> bool:
    outer, kept, inner = block.values.shape
    return outer == 1 and inner < _SHORT_RUN <= kept and not adjacent(block.values, 1)


def _column_tiles(block: Block) -> list[Block]:
    """Return the block as `(rows, 1, columns)` tiles, or none if it must be summed along runs."""
    matrix, flags = _matrix(block.values), None if block.mask is None else _matrix(block.mask)
    if matrix is None or (block.mask is not None and flags is None):
        return []
    # Rows that follow each other in memory are joined until they fill whole vectors.
    height, width = matrix.shape
    unbroken = matrix.flags.c_contiguous and (flags is None or flags.flags.c_contiguous)
    fold = LANES // math.gcd(width, LANES) if unbroken and width < 8 * LANES else 1
    cut, found = height - height % fold, []
    for part, joined in ((slice(cut), width * fold), (slice(cut, height), width)):
        if matrix[part].size:
            part_mask = None if flags is None else flags[part].reshape(-1, 1, joined)
            found.append(block.replace(values=matrix[part].reshape(-1, 1, joined), mask=part_mask))
    return found


def moments(block: Block, absolute: bool, tally: Array) -> None:
    """Add a block to a table of moments, which `cpu/sums.py` describes."""
    mask, first = block.mask, block.first
    dtype, (outer, kept, inner) = compiled_as(block.dtype), block.values.shape
    if dtype is dtypes.UINT8 and mask is None and block.nodata is None and _sum_bytes(block, tally):
        return
    if _has_short_runs(block):
        for tile in packing.columns(block):
            moments(tile, absolute, tally)
    elif across := _column_tiles(block):
        floats = scratch("panel floats", columns.FLOAT_STATE, np.float64)
        lanes = scratch("panel lanes", columns.LANE_STATE, coding.key_dtype(dtype))
        for tile in across:
            columns.across_columns[dtype](
                view(tile, absolute), first, kept, inner if outer > 1 else 1, tally, floats, lanes
            )
    else:
        for tile in runs(block):
            _moments_along_runs(tile, absolute, tally)


def higher_moments(block: Block, absolute: bool, tally: Array) -> None:
    """Add a block to a table of central moments, which `cpu/central_moments.py` describes."""
    dtype, (outer, kept, inner) = compiled_as(block.dtype), block.values.shape
    if _has_short_runs(block):
        for tile in packing.columns(block):
            higher_moments(tile, absolute, tally)
    elif across := _column_tiles(block):
        size = len(tally) * (power_sums.PANEL + LANES)  # Padded, so its rows share no cache set.
        panel = scratch("panel table", size, np.int64)[:size].reshape(len(tally), -1)
        floats = scratch("panel floats", power_sums.FLOAT_STATE, np.float64)
        lanes = scratch("panel lanes", power_sums.LANE_STATE, coding.key_dtype(dtype))
        for tile in across:
            power_sums.across_columns[dtype](
                view(tile, absolute), block.first, kept, inner if outer > 1 else 1,
                tally, panel, floats, lanes,
            )  # fmt: skip
    else:
        for tile in runs(block):
            power_sums.along_runs[dtype](view(tile, absolute), tile.first, tally)


def _moments_along_runs(block: Block, absolute: bool, tally: Array) -> None:
    """Like `moments`, for a block that needs no packing."""
    along_runs[compiled_as(block.dtype)](view(block, absolute), block.first, tally)


def small_moments(block: Block, absolute: bool) -> Array:
    """Return the table of moments of one contiguous slice."""
    table = np.zeros((MOMENTS, 1), np.int64)
    _moments_along_runs(block, absolute, table)
    return table


def _sum_bytes(block: Block, tally: Array) -> bool:
    values, channels = _interleaved(block), block.values.shape[1]
    if values is None:
        values, channels = block.values, 1
    width = math.lcm(channels, uint8.STRIP * (1 if channels % 3 == 0 else 2))
    outer, _, inner = values.shape
    if (
        not adjacent(values, 2)
        or inner < 16 * width
        or outer * -(-inner // width) > uint8.MOST_ROWS
    ):
        return False
    sums, extremes = scratch("sums", 2 * width, np.uint32), scratch("ends", 2 * width, np.uint8)
    uint8.sum_bytes[dtypes.UINT8](values, channels, width, block.first, tally, sums, extremes)
    return True


def count_bytes(block: Block, absolute: bool, counts: Array, totals: Array) -> None:
    """Add 8-bit values, without a mask, to `totals[slice, key - least key]`."""
    places = coding.key_columns(block.dtype, absolute, block.nodata)
    tables = scratch("byte tables", uint8.PERIOD * uint8.BYTE_TABLE, np.uint32)
    kernel = uint8.count_bytes[dtypes.UINT8]
    values, channels = _interleaved(block), block.values.shape[1]
    if values is not None and uint8.PERIOD % channels == 0:
        kernel(values.view(np.uint8), channels, block.first, places, counts, totals, tables)
        return
    for tile in runs(block):
        kernel(tile.values.view(np.uint8), 1, tile.first, places, counts, totals, tables)


def tiles(block: Block) -> tuple[Array, Array]:
    """Return scratch for a tile of keys, and for their bins."""
    size = TILE + 2 * LANES
    return scratch("keys", size, coding.key_dtype(block.dtype)), scratch("bins", size, np.uint32)


def count_bins(block: Block, absolute: bool, *tables: Array) -> None:
    """Run `counting.count_bins`, whose arguments from `counts` to `ranges` are `tables`."""
    kernel: Callable[..., None] = counting.count_bins[key_type(block.dtype)]
    for tile in runs(block):
        kernel(any_view(tile, absolute), tile.first, *tables, *tiles(block))


def _log(
    kernel: Callable[..., tuple[int, int]],
    seen: Any,
    first: int,
    pages: Pages,
    buckets: int,
    *tables: Any,
) -> None:
    """Run a kernel that collects keys, with a new page whenever it fills one, until it is done."""
    place = 0
    while place < seen[0].size and pages.make_room(buckets * collecting.RESERVE):
        place, pages.used = kernel(seen, first, place, pages.last, pages.used, *tables)


def collect(block: Block, absolute: bool, pages: Pages, counts: Array) -> None:
    kernel = collecting.collect_all[key_type(block.dtype)]
    for tile in runs(block):
        _log(kernel, any_view(tile, absolute), tile.first, pages, 1, counts)


def bracket(
    block: Block,
    absolute: bool,
    pages: Pages,
    counts: Array,
    bounds: Array,
    about: Array,
    *sums: Array,
) -> None:
    """Count the keys around `bounds`, and collect those between. `sums` is a table of moments."""
    if sums and not (block.values.shape[2] >= bracketing.TILE and adjacent(block.values, 2)):
        moments(block, absolute, *sums)
        sums = ()
    kernel: Any = bracketing.bracket
    if sums:
        kernel = bracketing.bracket_and_sum
    elif block.mask is not None or block.nodata is not None:
        kernel = bracketing.bracket_filtered
    brackets = len(bounds) // counts.shape[1]
    buffer = scratch("keys", brackets * bracketing.STAGE, coding.key_dtype(block.dtype))
    tables = counts, bounds, about, buffer, np.empty(brackets, np.int64), *sums
    for tile in runs(block):
        _log(
            kernel[compiled_as(block.dtype)],
            view(tile, absolute),
            tile.first,
            pages,
            brackets,
            *tables,
        )


def tails(block: Block, absolute: bool, tally: Any) -> None:
    """Collect the keys that lie beyond the inner bounds of `stats.plans.tail.Tails`."""
    bracket(block, absolute, tally, tally.counts, tally.bounds, tally.about)


def refine(block: Block, absolute: bool, pages: Pages, *tables: Array) -> None:
    """Run `counting.refine`, whose arguments from `counts` to `checksums` are `tables`."""
    kernel = counting.refine[key_type(block.dtype)]
    for tile in runs(block):
        _log(kernel, any_view(tile, absolute), tile.first, pages, 1, *tables, *tiles(block))


def rows(block: Block, absolute: bool, method: Method, q: Array, counts: Array, out: Array) -> None:
    """Fill `out[quantile, slice]` for the slices of a block that holds them whole."""
    for tile in runs(block, whole=True):
        short_rows(tile, absolute, method, q, counts, out)


def short_rows(
    block: Block, absolute: bool, method: Method, q: Array, counts: Array, out: Array
) -> None:
    """Like `rows`, for a block that needs no packing."""
    dtype, (outer, _, inner) = block.dtype, block.values.shape
    keys = scratch("keys", 2 * (outer * inner + selection.SLACK), coding.key_dtype(dtype))
    work = scratch("work", selection.WORK * (2 * len(q) + 1), np.int64)
    code, seen = coding.coding(dtype, absolute), any_view(block, absolute)
    selection.rows[key_type(dtype)](seen, block.first, code, method, q, counts, out, keys, work)


def strip_panel(dtype: dtypes.DType, length: int) -> tuple[int, Array, Array]:
    """Return the padded length of a strip, and scratch for a panel's keys and for its counts."""
    size, key = sorting.padded(length), coding.key_dtype(dtype)
    # A panel of strips fits the L2 cache, and is wide enough that rows are read in long runs.
    width = min(max(_PANEL_BYTES // (size * key.itemsize) & -64, 64), 512)
    return size, scratch("keys", width * (size + 1), key), scratch("seen", width, key)[:width]


def networks(
    block: Block,
    absolute: bool,
    method: Method,
    propagate: bool,
    ranks: Array,
    weights: Array,
    out: Array,
) -> int:
    """Like `rows`, for short slices; `out` takes 32 or 64 bits. Return the `MET_` flags."""
    dtype = block.dtype
    size, keys, seen = strip_panel(dtype, len(ranks) - 1)
    singles = out.ravel() if out.itemsize == 4 else np.empty(0, np.uint32)
    doubles = out.ravel() if out.itemsize == 8 else np.empty(0, np.int64)
    kernel, code = network_kernels.networks[key_type(dtype)], coding.coding(dtype, absolute)
    loader, met = network_kernels.load_strips[compiled_as(dtype)], 0
    for tile in packing.columns(block):
        strips: Any = *view(tile, absolute), loader
        met |= kernel(
            strips, tile.first, code, method, propagate, ranks, weights,
            out.shape[1], singles, doubles, size, keys, seen,
        )  # fmt: skip
    return met


def binned_as(dtype: dtypes.DType) -> dtypes.DType:
    """Return the dtype whose keys `bins` records for data of `dtype`."""
    return dtypes.FLOAT32 if dtype.kind == "f" and dtype.itemsize < 4 else dtype


def widened(block: Block) -> Iterable[Block]:
    """Return a block as parts of the dtype that `binned_as` gives."""
    dtype = binned_as(block.dtype)
    return [block] if dtype is block.dtype else packing.converted(block, dtype)


def bins(block: Block, absolute: bool, precision: int, counts: Array, table: Array) -> None:
    dtype = binned_as(block.dtype)
    kernel, code = binning.bin_keys[key_type(dtype)], coding.coding(dtype, absolute)
    buffers = *tiles(block), np.zeros(binning.RECENT, np.uint32)
    for tile in runs(block) if dtype is block.dtype else packing.converted(block, dtype):
        kernel(any_view(tile, absolute), tile.first, code, precision, counts, table, *buffers)


def bin_records(block: Block, absolute: bool, precision: int, counts: Array, table: Array) -> None:
    """Like `bins`, for a block that has weights or `groups`."""
    dtype, known = binned_as(block.dtype), np.zeros((len(table), 3), np.int64)
    kernel, code = binning.bin_records[key_type(dtype)], coding.coding(dtype, absolute)
    for part in widened(block):
        for records, tile in record_views(part, absolute):
            kernel(records, tile, code, precision, counts, table, known)
