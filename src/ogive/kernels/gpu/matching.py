"""Finding the elements that equal an order statistic: the first, their number, their gradient.

Targets are floats, or integers modulo 2^64. The two zeros are equal, and so are all NaNs.
"""

from typing import Any

import triton
import triton.language as tl

from ogive.core.block import Block
from ogive.kernels.gpu import layout, loading
from ogive.kernels.gpu.launch import Kernel


@triton.jit
def _equal(bits: tl.tensor, wanted: tl.tensor, target: tl.tensor, view: tl.constexpr) -> tl.tensor:
    if view.pooled.kind == "f":
        x = loading.floats_of(bits, view.pooled)
        x = tl.abs(x) if view.absolute else x
        return wanted & ((x == target[None]) | ((x != x) & (target != target)[None]))
    else:
        keys = loading.keys_of(bits, wanted, view)[0]
        return wanted & (loading.integer_of_key(keys, view) == target[None])


@Kernel
def _find(
    table: tl.tensor,
    tiles: tl.tensor,
    parts: tl.tensor,
    slices: tl.tensor,
    start: tl.tensor,
    targets: tl.tensor,
    found: tl.tensor,
    view: tl.constexpr,
) -> None:
    own, exist, part = loading.place(tl.program_id(0), slices, view)
    target, none = tl.load(targets + own, exist, 0), loading.greatest_key(32)
    first, tile = loading.no_counts(view) + none, part.to(tl.int64)
    while tile < tiles:
        index = loading.positions(table, tile, exist, view)[0]
        bits, wanted = loading.load_in_order(table, tile, own, exist, view)
        hits = tl.where(_equal(bits, wanted, target, view), index, none)
        first = tl.minimum(first, tl.min(loading.by_thread(hits, view), 0))
        tile += parts
    first = tl.min(first, 1, keep_dims=True)
    at = (found + own).to(tl.pointer_type(tl.uint64))  # Without a sign, -1 comes last.
    tl.atomic_min(at, (start + first).to(tl.uint64), exist & (first < none), sem="relaxed")


@Kernel
def _count(
    table: tl.tensor,
    tiles: tl.tensor,
    parts: tl.tensor,
    slices: tl.tensor,
    rows: tl.tensor,
    targets: tl.tensor,
    counts: tl.tensor,
    matching: tl.constexpr,
    view: tl.constexpr,
) -> None:
    own, exist, part = loading.place(tl.program_id(0) // rows.to(tl.int32), slices, view)
    at = tl.program_id(0) % rows * slices + own
    target = tl.load(targets + at, exist & matching, 0)
    total, row, tile = loading.no_counts(view), table, part.to(tl.int64)
    while tile < tiles:
        row = loading.row_of(row, tile, view)
        bits, wanted = loading.load_tile(row, tile, own, exist, view)
        if matching:
            total += loading.how_many(_equal(bits, wanted, target, view))
        else:
            total += loading.how_many(loading.keys_of(bits, wanted, view)[1])
        tile += parts
    tl.atomic_add(counts + at, loading.per_slice(total), exist, sem="relaxed")


@Kernel
def _share_out(
    table: tl.tensor,
    tiles: tl.tensor,
    parts: tl.tensor,
    slices: tl.tensor,
    rows: tl.tensor,
    targets: tl.tensor,
    shares: tl.tensor,
    view: tl.constexpr,
) -> None:
    own, exist, part = loading.place(tl.program_id(0), slices, view)
    row, tile = table, part.to(tl.int64)
    while tile < tiles:
        row = loading.row_of(row, tile, view)
        index, inside = loading.positions(row, tile, exist, view)
        bits, wanted = loading.load_in_order(row, tile, own, exist, view)
        x = loading.floats_of(bits, view.pooled)
        total, done = tl.zeros_like(x), tl.zeros_like(rows)
        while done < rows:
            target = tl.load(targets + done * slices + own, exist, 0)
            share = tl.load(shares + done * slices + own, exist, 0)[None]
            total += tl.where(_equal(bits, wanted, target, view), share, 0)
            done += 1
        if view.absolute:
            total = tl.where(x < 0, 0 - total, tl.where(x == 0, 0, total))
        tl.store(loading.pointers(row, own[None], index, layout.OUT, x.dtype, view), total, inside)
        tile += parts


def find(block: Block, absolute: bool, start: int, targets: Any, found: Any) -> None:
    """Lower `found`, which starts as -1, to the first position of each slice's target.

    The block is one segment, whose positions count from `start`.
    """
    segments, view = layout.opened(block, absolute)
    parts = segments.parts()
    programs = segments.groups * parts
    _find(segments.device, programs, *segments.walk(parts), start, targets, found, view=view)


def count(block: Block, absolute: bool, targets: Any, counts: Any) -> None:
    """Add the values that equal `targets[row, slice]`; with no rows, those that count at all."""
    segments, view = layout.opened(block, absolute)
    parts, rows = segments.parts(len(counts)), len(counts)
    _count(
        segments.device, segments.groups * parts * rows, *segments.walk(parts), rows,
        targets if len(targets) else counts, counts, matching=len(targets) > 0, view=view,
    )  # fmt: skip


def share_out(block: Block, absolute: bool, targets: Any, shares: Any) -> None:
    """Set each of the block's outputs to the `shares` of the targets that its value equals."""
    segments, view = layout.opened(block, absolute)
    parts = segments.parts()
    programs, rows = segments.groups * parts, len(targets)
    _share_out(segments.device, programs, *segments.walk(parts), rows, targets, shares, view=view)
