"""The filtering pass of sampling-based selection, as in `cpu/bracketing.py`.

It counts the keys below or on a bracket's two bounds, and collects those between them. Each program
writes to its own region of the output, so none waits for another. Tiles are assigned to programs
round-robin, which keeps the regions equally full even if the data is sorted.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torch
import triton.language as tl

from ogive.core.block import Block
from ogive.core.devices import download
from ogive.core.dtypes import Array
from ogive.kernels import tables
from ogive.kernels.gpu import layout, loading
from ogive.kernels.gpu.launch import Kernel

# The fields of a bracket's tally: the value counts, the counts around its bounds, the size of its
# fullest region, its bounds, and two selected keys.
_STARTS = 0, 3, 7, 8, 10, 12
ABOUT, FULLEST, BOUNDS, SELECTED, FIELDS = map(tl.constexpr, _STARTS[1:])
_FIELDS = [slice(*ends) for ends in pairwise(_STARTS)]


class Collected(NamedTuple):
    tally: Any
    steps: Any
    """The collected keys as unsigned distances from the low bound, indexed `[bracket, region, i]`.
    """
    sizes: Any
    """The number of keys that each region received. Those beyond its capacity are lost."""
    length: int


class Tallied(NamedTuple):
    """The results of the pass on the host. Each array has one row per bracket."""

    counts: Array
    about: Array
    bounds: Array
    selected: Array
    fullest: int


@Kernel
def _bracket(
    table: tl.tensor,
    tiles: tl.tensor,
    parts: tl.tensor,
    slices: tl.tensor,
    brackets: tl.tensor,
    bounds: tl.tensor,
    tally: tl.tensor,
    steps: tl.tensor,
    sizes: tl.tensor,
    first: tl.tensor,
    regions: tl.tensor,
    room: tl.tensor,
    view: tl.constexpr,
) -> None:
    """A slice's brackets get consecutive programs, so that all but one read the data from cache."""
    own, exist, part = loading.place(tl.program_id(0) // brackets.to(tl.int32), slices, view)
    bracket = own * brackets + tl.program_id(0) % brackets
    key: tl.constexpr = loading.key_type(view.pooled.bits)
    low, high = tl.load(bounds + 2 * bracket, exist, 0), tl.load(bounds + 2 * bracket + 1, exist, 0)
    tally += bracket * FIELDS
    tl.store(tally + BOUNDS + tables.LOW, low, exist & (part == 0))
    tl.store(tally + BOUNDS + tables.HIGH, high, exist & (part == 0))
    # Reduce the bounds to scalars. As tensors, they would be loaded and compared again for each
    # layout.
    if view.height == 1:
        low, high = tl.max(low).to(key), tl.max(high).to(key)
    else:
        low, high = low.to(key)[None], high.to(key)[None]
    region = bracket * regions + first + part
    steps += (region * room)[None]
    none = loading.no_counts(view)
    unmasked, below, on_low, on_high, above = none, none, none, none, none
    used = tl.zeros([view.height, 1], tl.int32)
    tile = part.to(tl.int64)
    row = loading.row_of(table, tile, view)
    stored = loading.fetch(row, tile, own, exist, view)
    while tile < tiles:
        # Start loading the next tile before processing this one.
        next_row = loading.row_of(row, tl.minimum(tile + parts, tiles - 1), view)
        following = loading.fetch(next_row, tile + parts, own, exist, view)
        bits, wanted = loading.settle_tile(row, tile, own, exist, stored, view)
        keys, counted = loading.keys_of(bits, wanted, view)
        # One word counts all five cases for a thread's part of the tile, with 6 bits for each.
        case = tl.where(keys < high, 1 << 24, tl.where(keys == high, 1 << 12, 1 << 18))
        case = tl.where(keys < low, 1, tl.where(keys == low, 1 << 6, case))
        case = tl.where(counted, case, 0)
        cases = tl.sum(case, 0)
        below, on_low = below + (cases & 63), on_low + (cases >> 6 & 63)
        on_high, above = on_high + (cases >> 12 & 63), above + (cases >> 18 & 63)
        unmasked += loading.how_many(wanted)
        ends = used + tl.cumsum(cases >> 24, 1)
        at = (ends - (cases >> 24))[None] + (tl.cumsum(case, 0) - case >> 24)
        kept = (case == 1 << 24) & (ends <= room.to(tl.int32))[None]
        tl.store(loading.tiled(steps, loading.unsigned(at), 1, view), keys - low, kept)
        used += loading.per_slice(cases >> 24)
        row, tile, stored = next_row, tile + parts, following
    tl.store(sizes + region, used, exist)
    lane = tl.arange(0, none.shape[1])[None, :]
    counts = below + on_low + on_high + above + tl.where(lane == 0, used, 0)
    loading.add_counts(tally, counts, unmasked, exist)
    loading.add_total(tally + ABOUT + tables.BELOW, below, exist)
    loading.add_total(tally + ABOUT + tables.ON_LOW, on_low, exist)
    loading.add_total(tally + ABOUT + tables.INSIDE, used, exist)
    loading.add_total(tally + ABOUT + tables.ON_HIGH, on_high, exist)
    tl.atomic_max(tally + FULLEST, used.to(tl.int64), exist, sem="relaxed")


def _dealt(blocks: Sequence[Block], brackets: int) -> list[tuple[layout.Segments, int]]:
    """Return each block's segments and number of regions. A region spans many tiles."""
    opened = [layout.opened(block, False)[0] for block in blocks]
    return [(x, max(1, min(x.parts(brackets), x.tiles // 16))) for x in opened]


def room_for(blocks: Sequence[Block], brackets: int, share: float) -> int:
    """Return how many keys a region needs, for brackets that hold at most `share` of a slice."""
    rooms = []
    for segments, parts in _dealt(blocks, brackets):
        tile = segments.view.depth * segments.view.width
        values = min(-(-segments.tiles // parts) * tile, segments.length)
        likely = share * values + 6 * math.sqrt(share * values) + (parts > 1) * tile
        rooms.append(min(math.ceil(likely), values))
    return max(rooms)


def nbytes(blocks: Sequence[Block], brackets: int, room: int) -> int:
    """Return the memory that the regions need."""
    dealt = _dealt(blocks, brackets)
    regions = dealt[0][0].slices * brackets * sum(parts for _, parts in dealt)
    return regions * room * max(blocks[0].dtype.itemsize, 2)


def collect(blocks: Sequence[Block], absolute: bool, bounds: Any, room: int) -> Collected:
    """Queue the pass over one device's blocks. `bounds[slice]` has a pair for each bracket."""
    (slices, sides), device = bounds.shape, bounds.device
    dealt, rows = _dealt(blocks, sides // 2), slices * sides // 2
    regions, first = sum(parts for _, parts in dealt), 0
    wide = getattr(torch, f"int{max(8 * blocks[0].dtype.itemsize, 16)}")
    tally = torch.zeros((rows, FIELDS.value), dtype=torch.int64, device=device)
    steps = torch.empty((rows, regions, room), dtype=wide, device=device)
    sizes = torch.empty((rows, regions), dtype=torch.int32, device=device)
    for block, (segments, parts) in zip(blocks, dealt, strict=True):
        _bracket(
            device, segments.groups * parts * sides // 2, *segments.walk(parts), sides // 2, bounds,
            tally, steps, sizes, first, regions, room, view=layout.opened(block, absolute)[1],
        )  # fmt: skip
        first += parts
    return Collected(tally, steps, sizes, sum(segments.length for segments, _ in dealt))


def tallied(collected: Collected) -> Tallied:
    """Download the tally, which waits for the pass and for any selection that was queued."""
    rows = download(collected.tally)
    rows[:, tables.MASKED] += collected.length
    counts, about, fullest, bounds, selected = (rows[:, field] for field in _FIELDS)
    return Tallied(counts, about, bounds, selected, int(fullest.max()))
