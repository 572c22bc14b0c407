"""The histogram of a block, in two passes: one finds each slice's finite range, and one counts."""

import numpy as np
import triton
import triton.language as tl

from ogive.core.block import Block
from ogive.core.devices import download
from ogive.core.dtypes import Array
from ogive.kernels import finish, scan, tables
from ogive.kernels.coding import coding
from ogive.kernels.gpu import loading, tallies
from ogive.kernels.gpu.launch import Kernel, constant
from ogive.kernels.gpu.layout import format_of, opened


@triton.jit
def _finite(keys: tl.tensor, counted: tl.tensor, view: tl.constexpr) -> tl.tensor:
    if view.pooled.kind == "f":
        counted &= (keys < view.pooled.largest) & (keys > -view.pooled.largest - 1)
    return counted


@Kernel
def _survey(
    table: tl.tensor,
    tiles: tl.tensor,
    parts: tl.tensor,
    slices: tl.tensor,
    tally: tl.tensor,
    view: tl.constexpr,
) -> None:
    own, exist, part = loading.place(tl.program_id(0), slices, view)
    counts, unmasked = loading.no_counts(view), loading.no_counts(view)
    least, greatest = loading.no_range(view)
    row, tile = table, part.to(tl.int64)
    while tile < tiles:
        row = loading.row_of(row, tile, view)
        bits, wanted = loading.load_tile(row, tile, own, exist, view)
        keys, counted = loading.keys_of(bits, wanted, view)
        counts += loading.how_many(counted)
        unmasked += loading.how_many(wanted)
        finite = _finite(keys, counted, view)
        least, greatest = loading.extended(least, greatest, keys, finite)
        tile += parts
    at = tally + own * (tables.COUNTS + 2)
    loading.add_counts(at, counts, unmasked, exist)
    loading.widen(at + tables.COUNTS, least, greatest, exist)


@Kernel
def _bin(
    table: tl.tensor,
    tiles: tl.tensor,
    parts: tl.tensor,
    slices: tl.tensor,
    grids: tl.tensor,
    counters: tl.tensor,
    copies: tl.tensor,
    view: tl.constexpr,
) -> None:
    """Count values into bins. `grids` holds each slice's bin width exponent and first bin index."""
    own, exist, part = loading.place(tl.program_id(0), slices, view)
    exponent = tl.load(grids + 2 * own, exist, 0)[None]
    first = tl.load(grids + 2 * own + 1, exist, 0)[None]
    counters += ((part % copies * slices + own) * tables.HISTOGRAM_BINS)[None]
    row, tile = table, part.to(tl.int64)
    while tile < tiles:
        row = loading.row_of(row, tile, view)
        bits, wanted = loading.load_tile(row, tile, own, exist, view)
        keys, counted = loading.keys_of(bits, wanted, view)
        if view.pooled.kind == "f":
            x = loading.float_of_key(keys, view.pooled).to(tl.float64)
            index = tl.floor(x * (1023 - exponent << 52).to(tl.float64, bitcast=True))
            index = tl.where((index == 0) & (x < 0), -1, index)  # The product may have underflowed.
            bins = (index - first.to(tl.float64)).to(tl.int32)
        else:
            bins = ((keys >> exponent) - first).to(tl.int32)
        # The last test matters only if another stream writes to the data between the passes.
        there = _finite(keys, counted, view) & (loading.unsigned(bins) < tables.HISTOGRAM_BINS)
        tl.atomic_add(loading.tiled(counters, bins, 1, view), 1, there, sem="relaxed")
        tile += parts


def bins(block: Block, absolute: bool, precision: int, counts: Array, table: Array) -> None:
    segments, view = opened(block, absolute)
    dtype, device, parts = scan.binned_as(block.dtype), segments.device, segments.parts()
    view, code = view._replace(pooled=format_of(dtype)), coding(dtype, absolute)
    tally = tallies.per_slice(segments, code.high, code.low)
    _survey(device, segments.groups * parts, *segments.walk(parts), tally, view=view)
    rows, own, grids = download(tally), np.zeros_like(table), np.empty((3, len(table)))
    tallies.add_counts(counts, rows)
    own[:, : tables.HISTOGRAM_START] = rows[:, tables.COUNTS :]
    finish.grids(code, precision, own, grids)
    exponents = np.frexp(grids[1])[1].astype(np.int64) - 1
    firsts = grids[0].astype(np.int64) if code.floating else own[:, tables.LOW] >> exponents
    counters = tallies.copies(segments, parts, len(table) * tables.HISTOGRAM_BINS)
    _bin(
        device, segments.groups * parts, *segments.walk(parts),
        constant(np.stack([exponents, firsts], axis=1), device), counters, len(counters), view=view,
    )  # fmt: skip
    own[:, tables.HISTOGRAM_START :] = download(tallies.summed(counters)).reshape(len(table), -1)
    finish.merge_bins(code, precision, False, table, own)
