"""Skewness and kurtosis, as SciPy's defaults define them, in one pass."""

from typing import Any, Self

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.inputs.source import Source
from ogive.kernels.tables import COUNTS
from ogive.stats.accumulators.base import Accumulator, Retention, TreeAccumulator
from ogive.stats.fields import Field
from ogive.stats.plan import Plan, PlanChoice, PlanOutput, Reduction
from ogive.stats.request import Request
from ogive.stats.statistics.base import Measurement, Statistic


class HigherMomentsStatistic(Statistic):
    """`skew` is the biased skewness, and `kurtosis` is Fisher's excess kurtosis.

    Both are NaN for a slice that is empty, is constant or holds an infinity. `ddof` does not apply.
    """

    name = "higher_moments"
    fields = (Field("skew"), Field("kurtosis"))
    survives_widening = True

    def is_requested(self, request: Request) -> bool:
        return request.moments == 4

    def plan(self, reduction: Reduction, source: Source) -> PlanChoice:
        return PlanChoice(lambda part, _: HigherMoments(part), _bytes_per_slice())

    def accumulator(self, reduction: Reduction, retention: Retention) -> Accumulator:
        return TreeAccumulator(self.name, HigherMoments(reduction))

    def finalize(self, output: PlanOutput, measurement: Measurement) -> dict[str, Any]:
        from ogive.kernels.cpu.central_moments import conclude

        table = output.tables[self.name]
        conclude(table, out := np.empty((2, table.shape[1])))
        return {"skew": out[0], "kurtosis": out[1]}


def _bytes_per_slice() -> int:
    """About four tallies wait in the merging tree."""
    from ogive.kernels.cpu.central_moments import HEIGHT

    return 8 * HEIGHT * 4


class CentralMoments:
    """The table that `kernels/cpu/central_moments.py` describes."""

    def __init__(self, slices: int) -> None:
        from ogive.kernels.cpu.central_moments import HEIGHT

        self.table = np.zeros((HEIGHT, slices), np.int64)

    @property
    def counts(self) -> Array:
        return self.table[:COUNTS]

    def merge(self, other: Self) -> None:
        """Add `other`, which is left as it is."""
        from ogive.kernels.cpu.central_moments import merge

        merge(self.table, other.table)


class HigherMoments(Plan[CentralMoments]):
    ordered = True
    copies = True

    def __init__(self, reduction: Reduction) -> None:
        self._reduction = reduction
        self.footprint = _bytes_per_slice() * reduction.slices

    def start(self) -> CentralMoments:
        return CentralMoments(self._reduction.slices)

    def scan(self, tally: CentralMoments, block: Block) -> None:
        """The kernel is the CPU's, so a block on a GPU is downloaded a chunk at a time."""
        from ogive.kernels import scan
        from ogive.stats.plans.retain import host_chunks

        if not block.device:
            scan.higher_moments(block, self._reduction.absolute, tally.table)
            return
        for first, values, mask, nodata in host_chunks(block):
            flags = None if mask is None else mask[None]
            self.scan(
                tally, block._replace(values=values[None], mask=flags, first=first, nodata=nodata)
            )

    def finish(self, tally: CentralMoments) -> PlanOutput:
        return PlanOutput(tally.counts, {HigherMomentsStatistic.name: tally.table})
