"""Counting codes, exact or rounded. `kernels/rounding.py` says what a code is.

Unless all the pages would be small together, a first pass marks those in use.
"""

import numpy as np
import torch
import triton
import triton.language as tl

from ogive.core.block import Block
from ogive.core.devices import download
from ogive.core.dtypes import Array
from ogive.kernels import tables
from ogive.kernels.gpu import loading, tallies
from ogive.kernels.gpu.launch import Kernel
from ogive.kernels.gpu.layout import opened
from ogive.kernels.paged import Paged
from ogive.kernels.rounding import Grid

_UNPAGED = 1 << 18


@triton.jit
def _rounded(keys: tl.tensor, scheme: tl.constexpr) -> tl.tensor:
    """Return the codes of the keys of floats."""
    sign = keys >> keys.dtype.primitive_bitwidth - 1
    drop: tl.constexpr = scheme.mantissa - scheme.bits
    size = keys ^ sign
    steps = ((size + (1 << drop - 1)) >> drop) + (scheme.mantissa << scheme.bits)
    steps += (size == scheme.infinity).to(keys.dtype)
    # A subnormal's bits are an integer, which converting normalises.
    normal = size.to(tl.float32 if scheme.mantissa == 23 else tl.float64).to(
        keys.dtype, bitcast=True
    )
    below: tl.constexpr = (scheme.infinity >> scheme.mantissa + 1) - 1 << scheme.bits
    tiny = ((normal + (1 << drop - 1)) >> drop) - below
    steps = tl.where(size == 0, 0, tl.where(size < 1 << scheme.mantissa, tiny, steps))
    return ((steps ^ sign) - sign + scheme.zero).to(tl.uint32)


@triton.jit
def _codes(keys: tl.tensor, scheme: tl.constexpr, view: tl.constexpr) -> tl.tensor:
    if scheme.mantissa == 0:
        return (keys + scheme.zero).to(tl.uint32)
    elif view.pooled.kind == "f":
        return _rounded(keys, scheme)
    else:
        bits = loading.float_of_integer(keys, view).to(tl.int64, bitcast=True)
        return _rounded(bits ^ (bits >> 63 & loading.greatest_key(64)), scheme)


@Kernel
def _count(
    table: tl.tensor,
    tiles: tl.tensor,
    parts: tl.tensor,
    slices: tl.tensor,
    directory: tl.tensor,
    tally: tl.tensor,
    counters: tl.tensor,
    copies: tl.tensor,
    size: tl.tensor,
    marking: tl.constexpr,
    scheme: tl.constexpr,
    view: tl.constexpr,
) -> None:
    """Zeros, which may be half of the data, are counted in the tally."""
    own, exist, part = loading.place(tl.program_id(0), slices, view)
    directory += own.to(tl.int64)[None] * scheme.pages
    counters += part % copies * size
    none = loading.no_counts(view)
    counts, unmasked, zeros = none, none, none
    row, tile = table, part.to(tl.int64)
    while tile < tiles:
        row = loading.row_of(row, tile, view)
        bits, wanted = loading.load_tile(row, tile, own, exist, view)
        keys, counted = loading.keys_of(bits, wanted, view)
        codes = _codes(keys, scheme, view)
        others = counted & (codes != scheme.zero)
        entries = loading.tiled(directory, (codes >> scheme.bits).to(tl.int32), 1, view)
        page = tl.load(entries, others, 0)
        if marking:  # Programs that race all store the same.
            tl.store(entries, 1, others & (page == 0))
        else:
            at = (page.to(tl.int64) - 1 << scheme.bits) + (codes & (1 << scheme.bits) - 1)
            tl.atomic_add(
                loading.tiled(counters, at, 1, view), 1, others & (page > 0), sem="relaxed"
            )
            counts += loading.how_many(counted)
            unmasked += loading.how_many(wanted)
            zeros += loading.how_many(counted & ~others)
        tile += parts
    if not marking:
        loading.add_counts(tally + own * (tables.COUNTS + 1), counts, unmasked, exist)
        loading.add_total(tally + own * (tables.COUNTS + 1) + tables.COUNTS, zeros, exist)


def count_codes(block: Block, absolute: bool, counters: Paged) -> None:
    counters.merge(Paged.of(counters.grid, *occupied(block, absolute, counters.grid)))


def occupied(block: Block, absolute: bool, grid: Grid) -> tuple[Array, Array, Array]:
    """Return a block's counts, and what `Paged.occupied` would, in any order."""
    segments, view = opened(block, absolute)
    device, parts, tally = segments.device, segments.parts(), tallies.per_slice(segments, 0)
    launch = device, segments.groups * parts, *segments.walk(parts)
    paged = segments.slices * grid.pages << grid.bits > _UNPAGED
    marks = torch.full((segments.slices * grid.pages,), not paged, dtype=torch.int32, device=device)
    if paged:
        _count(*launch, marks, tally, marks, 1, 0, marking=True, scheme=grid, view=view)
    entries = marks.nonzero()[:, 0]
    counters = tallies.copies(segments, parts, max(len(entries), 1) << grid.bits)
    directory = marks.cumsum(0, dtype=torch.int32) * marks
    _count(
        *launch, directory, tally, counters, *counters.shape, marking=False, scheme=grid, view=view
    )
    totals = tallies.summed(counters)
    used = totals.nonzero()[:, 0]
    places = (entries[used >> grid.bits] << grid.bits) + (used & (1 << grid.bits) - 1)
    rows = download(tally)
    with_zeros = np.flatnonzero(rows[:, -1])
    return (
        rows[:, :-1].T,
        np.concatenate([download(places), with_zeros * (grid.pages << grid.bits) + grid.zero]),
        np.concatenate([download(totals[used]), rows[with_zeros, -1]]),
    )
