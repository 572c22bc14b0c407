"""The counted bracket plan: a few quantiles of long slices of 16-bit values, in one pass.

A sample bounds each quantile, as in the bracket plan. So few keys lie between the bounds that each
gets a counter, and nothing is collected. If a rank lies outside its bounds, every value is counted.
"""

from typing import Any, Self

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.core.scratch import scratch
from ogive.kernels.cpu import bracket_counts
from ogive.kernels.cpu.loading import view
from ogive.kernels.scan import runs
from ogive.kernels.tables import COUNT, HIGH, LOW
from ogive.stats.plan import Plan, PlanOutput, Reduction
from ogive.stats.plans.bracket import Bracket
from ogive.stats.plans.count import Count
from ogive.stats.plans.counters import locate


class CountedAround:
    def __init__(self, reduction: Reduction, counters: int) -> None:
        self.counts = reduction.new_counts()
        self.table = np.zeros(counters, np.int64)

    def merge(self, other: Self) -> None:
        self.counts += other.counts
        self.table += other.table


class CountedBracket(Plan[CountedAround]):
    BYTES_PER_SLICE = 8 << 16
    """A counter for every key, which is enough unless brackets overlap."""
    MOST = 3
    """With more quantiles than this, counting every value is faster."""

    def __init__(self, reduction: Reduction, samples: list[Array]) -> None:
        """`samples` holds some keys of each slice, ascending."""
        bounds = Bracket(reduction, samples).bounds
        self._reduction, self._lows = reduction, bounds[:, LOW, None]
        self._narrow_bounds = bounds - max(reduction.code.high - bracket_counts.TOP, 0)
        self._widths = bounds[:, HIGH, None] - self._lows + 1
        # Before a bracket's keys comes the counter for all below, and after them an empty one.
        self._starts = np.append(0, np.cumsum(self._widths + 2))
        self.footprint = 8 * int(self._starts[-1])

    def start(self) -> CountedAround:
        return CountedAround(self._reduction, self._starts[-1])

    def scan(self, tally: CountedAround, block: Block) -> None:
        kernel, absolute = bracket_counts.count_around[block.dtype], self._reduction.absolute
        tables = tally.counts, self._narrow_bounds, self._starts, tally.table
        buffers = [scratch(use, bracket_counts.BUFFER, np.int16) for use in ("keys", "bins")]
        for tile in runs(block):
            kernel(view(tile, absolute), tile.first, *tables, *buffers)

    def finish(self, tally: CountedAround) -> PlanOutput | Plan[Any]:
        reduction = self._reduction
        ranks, weights = reduction.positions(tally.counts)
        steps = locate(tally.table, self._starts[:-1, None], ranks.reshape(-1, 2))[0] - 1
        hit = (steps >= 0) & (steps < self._widths)
        if not hit.reshape(ranks.shape)[tally.counts[COUNT] > 0].all():
            return Count(reduction)
        keys = (self._lows + steps * hit).reshape(ranks.shape)
        return reduction.quantile_output(tally.counts, keys, weights)
