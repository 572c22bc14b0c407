"""Counting the keys of a block around some bounds on the CPU, and collecting those between."""

from typing import Any

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.core.scratch import scratch
from ogive.kernels import coding
from ogive.kernels.cpu import bracketing
from ogive.kernels.cpu.loading import compiled_as, view
from ogive.kernels.cpu.packing import adjacent, runs
from ogive.kernels.moments import moments
from ogive.kernels.pages import Pages
from ogive.kernels.scan import fill_pages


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
        fill_pages(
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
