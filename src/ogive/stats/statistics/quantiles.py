"""Exact quantiles."""

from typing import Any

from ogive.core.errors import ArgumentError
from ogive.core.messages import argument
from ogive.inputs.source import Source
from ogive.kernels.methods import METHODS, Method
from ogive.stats.accumulators.base import Accumulator, Retention
from ogive.stats.fields import Field
from ogive.stats.plan import PlanChoice, PlanOutput, Reduction
from ogive.stats.request import Request
from ogive.stats.statistics.base import Measurement, Statistic

_WEIGHTED = "linear", "inverted_cdf", "averaged_inverted_cdf"


def check_takes_weights(method: Method) -> None:
    names = [name for name, each in METHODS.items() if each == method and name not in _WEIGHTED]
    if names:
        raise ArgumentError(
            argument("method", names[0])
            + " is not defined for weighted values; use one of "
            + ", ".join(map(repr, _WEIGHTED))
        )


class QuantilesStatistic(Statistic):
    """Its table is `[level, slice]`, in the words that `Measurement.values_of` reads."""

    name = "quantiles"
    fields = (Field("quantiles", "quantile"),)

    def is_requested(self, request: Request) -> bool:
        return len(request.q) > 0

    def plan(self, reduction: Reduction, source: Source) -> PlanChoice:
        from ogive.stats.plans.choice import quantile_plan

        if reduction.weighted:
            check_takes_weights(reduction.method)
        return quantile_plan(reduction, source)

    def accumulator(self, reduction: Reduction, retention: Retention) -> Accumulator:
        from ogive.inputs.store import Store
        from ogive.stats.accumulators.counters import CountersAccumulator
        from ogive.stats.accumulators.tails import TailsAccumulator
        from ogive.stats.accumulators.values import ValuesAccumulator
        from ogive.stats.plans.coded import Rounded
        from ogive.stats.plans.tail import Tail

        if reduction.weighted:
            check_takes_weights(reduction.method)
        budget, advice, max_count = retention.budget, retention.advice, retention.max_count
        if retention.rtol:
            return CountersAccumulator(Rounded(reduction, retention.rtol), retention)
        if max_count is not None:
            tail = Tail(reduction, max_count)
            needed = tail.nbytes * budget.meters
            if needed <= retention.request.memory if retention.tails is None else retention.tails:
                return TailsAccumulator(tail)
            advice = (
                f"give memory={needed:_} for the tails of max_count={max_count:_}, "
                "or rtol=r (bounded) in its place, or more disk"
            )
        return ValuesAccumulator(reduction, Store(budget, advice))

    def finalize(self, output: PlanOutput, measurement: Measurement) -> dict[str, Any]:
        words, request = output.tables[self.name], measurement.request
        words = words if request.order is None else words[request.order]
        return {"quantiles": measurement.values_of(words, request.method.picks)}
