"""Skewness and kurtosis, as SciPy's defaults define them, in one pass."""

from typing import Any, Self

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.inputs.source import Source
from ogive.kernels.tables import CENTRAL_MOMENTS, COUNTS
from ogive.stats.accumulators.base import Accumulator, Retention, TreeAccumulator
from ogive.stats.fields import Field
from ogive.stats.plan import Plan, PlanChoice, PlanOutput, Reduction
from ogive.stats.request import Request
from ogive.stats.statistics.base import Measurement, Statistic

_BYTES_PER_SLICE = 8 * CENTRAL_MOMENTS * 4
"""About four tallies wait in the merging tree."""


class HigherMomentsStatistic(Statistic):
    """Both are NaN for a slice that is empty, is constant or holds an infinity."""

    name = "higher_moments"
    fields = (
        Field("skew", doc="The biased skewness, if `moments=4` was asked for."),
        Field("kurtosis", doc="Fisher's excess kurtosis, if `moments=4` was asked for."),
    )
    survives_widening = True

    def is_requested(self, request: Request) -> bool:
        return request.moments == 4

    def plan(self, reduction: Reduction, source: Source) -> PlanChoice:
        return PlanChoice(lambda part, _: HigherMoments(part), _BYTES_PER_SLICE)

    def accumulator(self, reduction: Reduction, retention: Retention) -> Accumulator:
        return TreeAccumulator(self.name, HigherMoments(reduction))

    def finalize(self, output: PlanOutput, measurement: Measurement) -> dict[str, Any]:
        from ogive.kernels.cpu.central_moments import conclude

        table = output.tables[self.name]
        conclude(table, out := np.empty((2, table.shape[1])))
        return {"skew": out[0], "kurtosis": out[1]}


class CentralMoments:
    """The table that `kernels/cpu/central_moments.py` describes."""

    def __init__(self, slices: int) -> None:
        self.table = np.zeros((CENTRAL_MOMENTS, slices), np.int64)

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
        self.footprint = _BYTES_PER_SLICE * reduction.slices

    def start(self) -> CentralMoments:
        return CentralMoments(self._reduction.slices)

    def scan(self, tally: CentralMoments, block: Block) -> None:
        """The kernel is the CPU's, so a block on a GPU is downloaded a chunk at a time."""
        from ogive.kernels import scan
        from ogive.stats.plans.retain import host_blocks

        for part in host_blocks(block):
            scan.higher_moments(part, self._reduction.absolute, tally.table)

    def finish(self, tally: CentralMoments) -> PlanOutput:
        return PlanOutput(tally.counts, {HigherMomentsStatistic.name: tally.table})
