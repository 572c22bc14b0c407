"""Counting the keys of a block around some bounds on the CPU, and collecting those between."""

from typing import Any

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.core.scratch import scratch
from ogive.kernels import coding
from ogive.kernels.compiler.vectors import LANES
from ogive.kernels.cpu import bracketing, claiming, sampling
from ogive.kernels.cpu.collecting import RESERVE
from ogive.kernels.cpu.loading import compiled_as, key_type, view
from ogive.kernels.cpu.packing import adjacent, runs
from ogive.kernels.moments import moments
from ogive.kernels.pages import Pages
from ogive.kernels.scan import fill_pages

PIECE = 1 << 18
"""The values that a thread claims at a time."""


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
    kernel = bracketing.bracket_and_sum[compiled_as(block.dtype)] if sums else _kernel(block)
    tables = _tables(block, counts, bounds, about)
    for tile in runs(block):
        seen = view(tile, absolute)
        fill_pages(kernel, seen, tile.first, pages, len(tables[-1]), *tables, *sums)


def bracket_claimed(
    block: Block,
    absolute: bool,
    counter: Array,
    pages: Pages,
    counts: Array,
    bounds: Array,
    about: Array,
) -> None:
    """Like `bracket`, for the pieces of `PIECE` values that this thread claims from `counter`."""
    kernel: Any = claiming.bracket_pieces[key_type(block.dtype)]
    seen, tables = (*view(block, absolute), _kernel(block)), _tables(block, counts, bounds, about)
    number, place = claiming.NO_PIECE, 0
    while pages.make_room(len(tables[-1]) * RESERVE):
        number, place, pages.used = kernel(
            seen, counter, PIECE, number, place, pages.last, pages.used, *tables
        )
        if number == claiming.NO_PIECE:
            return


def _kernel(block: Block) -> Any:
    plain = block.mask is None and block.nodata is None
    return (bracketing.bracket if plain else bracketing.bracket_filtered)[compiled_as(block.dtype)]


def _tables(block: Block, counts: Array, bounds: Array, about: Array) -> tuple[Array, ...]:
    """Return a kernel's arguments from `counts` to `waiting`, whose length counts the brackets."""
    brackets = len(bounds) // counts.shape[1]
    buffer = scratch("keys", brackets * bracketing.STAGE, coding.key_dtype(block.dtype))
    return counts, bounds, about, buffer, np.empty(brackets, np.int64)


def sample(block: Block, absolute: bool, count: int) -> list[Array]:
    """Return up to `count` random keys of each slice, sorted. The block has no mask or nodata."""
    kernel, seen = sampling.draw[block.dtype], view(block, absolute)
    samples = []
    for k in range(block.values.shape[1]):
        keys = np.empty(count + LANES, coding.key_dtype(block.dtype))
        samples.append(keys[: kernel(seen, k, count, keys)])
        samples[-1].sort()
    return samples


def tails(block: Block, absolute: bool, tally: Any) -> None:
    """Collect the keys that lie beyond the inner bounds of `stats.plans.tail.Tails`."""
    bracket(block, absolute, tally, tally.counts, tally.bounds, tally.about)
