"""Counting or collecting the keys of one block on the CPU.

Each function picks a kernel, gives it buffers and runs it. Plans that can also run on a GPU call
these through `kernels/backend.py`.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.core.scratch import scratch
from ogive.kernels import coding
from ogive.kernels.cpu import binning, collecting, counting, packing, refining, uint8
from ogive.kernels.cpu.loading import any_view, key_type
from ogive.kernels.cpu.packing import converted as converted
from ogive.kernels.cpu.packing import runs as runs
from ogive.kernels.pages import Pages
from ogive.kernels.records import record_views


def count_bytes(block: Block, absolute: bool, counts: Array, totals: Array) -> None:
    """Add 8-bit values, without a mask, to `totals[slice, key - least key]`."""
    places = coding.key_columns(block.dtype, absolute, block.nodata)
    tables = scratch("byte tables", uint8.PERIOD * uint8.BYTE_TABLE, np.uint32)
    kernel, values = uint8.count_bytes[dtypes.UINT8], block.values
    outer, channels, _ = values.shape
    if outer == 1 and values.strides[1:] == (1, channels) and uint8.PERIOD % channels == 0:
        # Pixels come here with cold caches, in which each view that NumPy makes is costly.
        values = values if block.dtype is dtypes.UINT8 else values.view(np.uint8)
        kernel(values, channels, block.first, places, counts, totals, tables)
        return
    for tile in runs(block):
        kernel(tile.values.view(np.uint8), 1, tile.first, places, counts, totals, tables)


def tiles(block: Block) -> tuple[Array, Array]:
    """Return scratch for a tile of keys, and for their bins."""
    size = counting.ROOM
    return scratch("keys", size, coding.key_dtype(block.dtype)), scratch("bins", size, np.uint32)


def count_bins(block: Block, absolute: bool, *tables: Array) -> None:
    """Run `counting.count_bins`, whose arguments from `counts` to `ranges` are `tables`."""
    kernel: Callable[..., None] = counting.count_bins[key_type(block.dtype)]
    for tile in runs(block):
        kernel(any_view(tile, absolute), tile.first, *tables, *tiles(block))


def fill_pages(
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
        fill_pages(kernel, any_view(tile, absolute), tile.first, pages, 1, counts)


def refine(block: Block, absolute: bool, pages: Pages, *tables: Any) -> None:
    """Run `refining.refine`, whose arguments from `counts` to `checksums` are `tables`."""
    kernel, (keys, bins) = refining.refine[key_type(block.dtype)], tiles(block)
    masks = scratch("masks", counting.TILE // 8, np.uint8)
    buffers = keys, bins, masks, scratch("hits", counting.ROOM, coding.key_dtype(block.dtype))
    for tile in runs(block):
        fill_pages(kernel, any_view(tile, absolute), tile.first, pages, 1, *tables, *buffers)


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
