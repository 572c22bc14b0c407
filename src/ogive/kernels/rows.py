"""Selecting quantiles on the CPU from a block that holds its slices whole."""

from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.core.scratch import scratch
from ogive.kernels import coding
from ogive.kernels.cpu import networks as network_kernels
from ogive.kernels.cpu import packing, selection, sorting
from ogive.kernels.cpu.loading import any_view, compiled_as, key_type, view
from ogive.kernels.cpu.packing import runs
from ogive.kernels.methods import Method

_PANEL_BYTES = 1 << 17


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
