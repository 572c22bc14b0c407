"""The count, minimum, maximum, mean and variance, in one pass."""

from typing import Any

import numpy as np

from ogive.core.block import Block
from ogive.inputs.source import Source
from ogive.kernels.backend import backend_for
from ogive.kernels.coding import coding
from ogive.kernels.moment_sums import MomentSums
from ogive.kernels.tables import COUNT, GREATEST, LEAST, MASKED, MOMENTS, NANS
from ogive.stats.accumulators.base import Accumulator, Retention, TreeAccumulator
from ogive.stats.fields import Field
from ogive.stats.plan import Plan, PlanChoice, PlanOutput, Reduction
from ogive.stats.request import Request
from ogive.stats.statistics.base import Measurement, Statistic

_BYTES_PER_SLICE = 8 * MOMENTS * 4
"""About four tallies wait in the merging tree."""


class MomentsStatistic(Statistic):
    name = "moments"
    fields = (
        *(Field(name, "total") for name in ("count", "nans", "masked")),
        *(Field(name, "element") for name in ("min", "max")),
        *(Field(name) for name in ("mean", "var", "std")),
    )
    survives_widening = True

    def is_requested(self, request: Request) -> bool:
        return request.moments > 0

    def plan(self, reduction: Reduction, source: Source) -> PlanChoice:
        return PlanChoice(lambda part, _: Moments(part), _BYTES_PER_SLICE)

    def accumulator(self, reduction: Reduction, retention: Retention) -> Accumulator:
        return TreeAccumulator(self.name, Moments(reduction))

    def finalize(self, output: PlanOutput, measurement: Measurement) -> dict[str, Any]:
        from ogive.kernels.cpu.sums import conclude

        table, request, scale = output.tables[self.name], measurement.request, measurement.scale
        code, moments = coding(measurement.dtype, request.absolute), np.empty((3, table.shape[1]))
        conclude(code, float(request.ddof), table, moments)
        if scale != 1:
            moments /= [[scale], [scale**2], [scale]]
        extremes = measurement.values_of(table[LEAST : GREATEST + 1])
        return {
            "count": table[COUNT],
            "nans": table[NANS],
            "masked": table[MASKED],
            "min": extremes[0],
            "max": extremes[1],
            "mean": moments[0],
            "var": moments[1],
            "std": moments[2],
        }


class Moments(Plan[MomentSums]):
    ordered = True

    def __init__(self, reduction: Reduction) -> None:
        self._reduction = reduction
        self.footprint = _BYTES_PER_SLICE * reduction.slices

    def start(self) -> MomentSums:
        return MomentSums(self._reduction.code.floating, self._reduction.slices)

    def scan(self, tally: MomentSums, block: Block) -> None:
        backend_for(block.device).scans.moments(block, self._reduction.absolute, tally)

    def finish(self, tally: MomentSums) -> PlanOutput:
        return PlanOutput(tally.counts, {"moments": tally.table})
