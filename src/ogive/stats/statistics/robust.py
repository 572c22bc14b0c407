"""The median absolute deviation and the trimmed mean, which have functions of their own."""

from typing import Any

from ogive.inputs.source import Source
from ogive.stats.accumulators.base import Accumulator, Retention
from ogive.stats.fields import Field
from ogive.stats.plan import PlanChoice, PlanOutput, Reduction
from ogive.stats.request import Request
from ogive.stats.statistics.base import Measurement, Statistic


class RobustStatistic(Statistic):
    """It is whichever of the two `Request.robust` describes. Its table is one float64 a slice."""

    name = "robust"
    fields = (Field("robust"),)
    in_stats = False

    def is_requested(self, request: Request) -> bool:
        return request.robust is not None

    def plan(self, reduction: Reduction, source: Source) -> PlanChoice:
        from ogive.stats.plans.robust import robust_plan

        return robust_plan(reduction, source)

    def accumulator(self, reduction: Reduction, retention: Retention) -> Accumulator:
        from ogive.inputs.store import Store
        from ogive.stats.accumulators.values import ValuesAccumulator

        advice = "pass a function that returns a fresh iterator, which can be read again"
        return ValuesAccumulator(reduction, Store(retention.budget, advice))

    def finalize(self, output: PlanOutput, measurement: Measurement) -> dict[str, Any]:
        values = output.tables[self.name]
        return {"robust": values if measurement.scale == 1 else values / measurement.scale}
