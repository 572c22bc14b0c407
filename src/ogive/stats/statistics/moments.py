"""The count, minimum, maximum, mean and variance, in one pass."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ogive.core.block import Block
from ogive.core.claims import Claims
from ogive.core.dtypes import Array
from ogive.inputs.source import Source
from ogive.kernels.backend import backend_for
from ogive.kernels.coding import coding
from ogive.kernels.moment_sums import MomentSums
from ogive.kernels.tables import COUNT, GREATEST, LEAST, MASKED, MOMENTS, NANS
from ogive.stats.accumulators.base import Accumulator, Retention, TreeAccumulator
from ogive.stats.fields import Field, ResultType
from ogive.stats.plan import ORDERED_TALLIES, Plan, PlanChoice, PlanOutput, Reduction
from ogive.stats.plans.weighted_moments import WeightedMoments
from ogive.stats.request import Request
from ogive.stats.statistics.base import Measurement, Statistic

_BYTES_PER_SLICE = 8 * MOMENTS * ORDERED_TALLIES


class _WeightField(Field):
    """Like a count, it is never NaN. It is None if the data has no weights."""

    def allocate(self, slices: int, types: ResultType) -> Array | None:
        return np.empty(slices) if types.weighted else None

    def store(self, buffer: Any, slices: slice | Array, values: Any, void: Array | None) -> None:
        if buffer is not None:
            buffer[slices] = values

    def assemble(self, buffer: Any, shaped: Callable[[Array], Any], counts: Array | None) -> Any:
        return None if buffer is None else shaped(buffer)


class MomentsStatistic(Statistic):
    name = "moments"
    fields = (
        *(Field(name, "total") for name in ("count", "nans", "masked")),
        *(Field(name, "element") for name in ("min", "max")),
        *(Field(name) for name in ("mean", "var", "std")),
        _WeightField("weight", doc="The sum of the counted values' weights, if they have any."),
    )
    survives_widening = True

    def is_requested(self, request: Request) -> bool:
        return request.moments > 0

    def plan(self, reduction: Reduction, source: Source) -> PlanChoice:
        if reduction.weighted or reduction.groups:
            return WeightedMoments.choice(self.name, reduction, higher=False)
        return PlanChoice(lambda part, _: Moments(part), _BYTES_PER_SLICE)

    def accumulator(self, reduction: Reduction, retention: Retention) -> Accumulator:
        if reduction.weighted or reduction.groups:
            return TreeAccumulator(self.name, WeightedMoments(self.name, reduction, higher=False))
        return TreeAccumulator(self.name, Moments(reduction))

    def finalize(self, output: PlanOutput, measurement: Measurement) -> dict[str, Any]:
        table, request, scale = output.tables[self.name], measurement.request, measurement.scale
        conclude: Callable[..., None]
        if plain := len(table) == MOMENTS:
            from ogive.kernels.cpu.sums import conclude
        else:
            from ogive.kernels.cpu.weighted_sums import conclude

        code, moments = coding(measurement.dtype, request.absolute), np.empty((4, table.shape[1]))
        conclude(code, float(request.ddof), table, moments)
        if scale != 1:
            moments[:3] /= [[scale], [scale**2], [scale]]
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
            "weight": None if plain else moments[3],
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

    def scan_whole(self, block: Block, claims: Claims) -> MomentSums | None:
        from ogive.kernels import shared_blocks

        table = shared_blocks.moments(block, self._reduction.absolute, claims)
        floating, slices = self._reduction.code.floating, self._reduction.slices
        return None if table is None else MomentSums(floating, slices, table)

    def finish(self, tally: MomentSums) -> PlanOutput:
        return PlanOutput(tally.counts, {"moments": tally.table})
