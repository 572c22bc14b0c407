"""Selecting quantiles on the CPU from a block that holds its slices whole."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from ogive.core import dtypes
from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.core.scratch import scratch
from ogive.kernels import coding
from ogive.kernels.compiler.vectors import LANES
from ogive.kernels.cpu import networks as network_kernels
from ogive.kernels.cpu import packing, selection, sorting, strips
from ogive.kernels.cpu.loading import any_view, compiled_as, key_type, view
from ogive.kernels.cpu.packing import runs
from ogive.kernels.methods import Method

_PANEL_BYTES = 1 << 17
"""A panel of interleaved slices fits the L2 cache, and is wide enough to be read in long runs."""
_ROW_PANEL_BYTES = 1 << 12
"""A panel of contiguous slices is sorted while the next ones arrive from memory."""

Panel: TypeAlias = tuple[int, Array, Array]
"""The padded length of a strip, and scratch for the keys of some strips and for their counts."""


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


def strip_tiles(block: Block, absolute: bool) -> Iterator[tuple[Block, Any, Panel]]:
    """Yield tiles of short slices, each with a view that loads it as strips, and scratch."""
    dtype, values, (outer, _, inner) = block.dtype, block.values, block.values.shape
    unfiltered = block.mask is None and block.nodata is None
    in_rows = outer == 1 and values.strides[1] > values.strides[2] == dtype.itemsize
    if unfiltered and in_rows:
        tiles, loader = iter([block]), strips.load_rows
        panel = _panel(dtype, inner, _ROW_PANEL_BYTES, LANES)
    else:
        tiles, loader = packing.columns(block), strips.load_strips
        panel = _panel(dtype, outer * inner, _PANEL_BYTES, 64)
    for tile in tiles:
        yield tile, (*view(tile, absolute), loader[compiled_as(dtype)]), panel


def _panel(dtype: dtypes.DType, length: int, nbytes: int, unit: int) -> Panel:
    """Return a panel of about `nbytes`, whose number of slices is a multiple of `unit`."""
    size, key = sorting.padded(length), coding.key_dtype(dtype)
    width = min(max(nbytes // (size * key.itemsize) & -unit, unit), 512)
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
    singles = out.ravel() if out.itemsize == 4 else np.empty(0, np.uint32)
    doubles = out.ravel() if out.itemsize == 8 else np.empty(0, np.int64)
    kernel, code = network_kernels.networks[key_type(dtype)], coding.coding(dtype, absolute)
    met = 0
    for tile, seen, panel in strip_tiles(block, absolute):
        met |= kernel(
            seen, tile.first, code, method, propagate, ranks, weights,
            out.shape[1], singles, doubles, *panel,
        )  # fmt: skip
    return met
