"""Skewness and kurtosis, as SciPy's defaults define them, in one pass."""

from typing import Any

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.inputs.source import Source
from ogive.kernels.table_tally import TableTally
from ogive.kernels.tables import CENTRAL_MOMENTS
from ogive.stats.accumulators.base import Accumulator, Retention, TreeAccumulator
from ogive.stats.fields import Field
from ogive.stats.plan import ORDERED_TALLIES, Plan, PlanChoice, PlanOutput, Reduction
from ogive.stats.plans.weighted_moments import WeightedMoments
from ogive.stats.request import Request
from ogive.stats.statistics.base import Measurement, Statistic

_BYTES_PER_SLICE = 8 * CENTRAL_MOMENTS * ORDERED_TALLIES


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
        if reduction.weighted or reduction.groups:
            return WeightedMoments.choice(self.name, reduction, higher=True)
        return PlanChoice(lambda part, _: HigherMoments(part), _BYTES_PER_SLICE)

    def accumulator(self, reduction: Reduction, retention: Retention) -> Accumulator:
        if reduction.weighted or reduction.groups:
            return TreeAccumulator(self.name, WeightedMoments(self.name, reduction, higher=True))
        return TreeAccumulator(self.name, HigherMoments(reduction))

    def finalize(self, output: PlanOutput, measurement: Measurement) -> dict[str, Any]:
        from ogive.kernels.cpu import central_moments, weighted_sums

        table = output.tables[self.name]
        plain = len(table) == CENTRAL_MOMENTS
        conclude = central_moments.conclude if plain else weighted_sums.conclude_higher
        conclude(table, out := np.empty((2, table.shape[1])))
        return {"skew": out[0], "kurtosis": out[1]}


def _merge(table: Array, other: Array) -> None:
    from ogive.kernels.cpu.central_moments import merge

    merge(table, other)


class HigherMoments(Plan[TableTally]):
    """Its table is the one that `kernels/cpu/central_moments.py` describes."""

    ordered = True
    copies = True

    def __init__(self, reduction: Reduction) -> None:
        self._reduction = reduction
        self.footprint = _BYTES_PER_SLICE * reduction.slices

    def start(self) -> TableTally:
        return TableTally(CENTRAL_MOMENTS, self._reduction.slices, _merge)

    def scan(self, tally: TableTally, block: Block) -> None:
        """The kernel is the CPU's, so a block on a GPU is downloaded a chunk at a time."""
        from ogive.kernels import moments
        from ogive.stats.plans.retain import host_blocks

        for part in host_blocks(block):
            moments.higher_moments(part, self._reduction.absolute, tally.table)

    def finish(self, tally: TableTally) -> PlanOutput:
        return PlanOutput(tally.counts, {HigherMomentsStatistic.name: tally.table})
