"""The weights and labels that a meter cannot take, given its settings and its earlier data."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ogive.core.companions import Companions
from ogive.core.errors import ArgumentError
from ogive.core.messages import argument
from ogive.inputs.batch_buffer import Schema
from ogive.measure.metering.state import ReducerState
from ogive.stats import planner
from ogive.stats.accumulators.base import Retention
from ogive.stats.accumulators.tails import TailsAccumulator
from ogive.stats.statistics.quantiles import check_takes_weights

if TYPE_CHECKING:
    from ogive.measure.metering.grouping import Grouping

_ONE = np.ones((), np.float32)


def matched(companions: Sequence[Companions], schema: Schema) -> Sequence[Companions]:
    """Return a batch's companions as the data before it has them. Absent weights are 1."""
    _, weights, labels = companions[0]
    if (labels is not None) != schema.grouped:
        own, earlier = ("no ", "") if schema.grouped else ("", "no ")
        raise ArgumentError(
            f"this batch has {own}labels, but the data before it has {earlier}labels; give "
            + argument("by")
            + " in every update or in none"
        )
    if weights is not None and not schema.weighted:
        raise ArgumentError(
            "this batch has weights, but the data before it has none; if any batch has them, "
            "give the first one " + argument("weights", 1)
        )
    if weights is None and schema.weighted:
        return [own._replace(weights=_ONE) for own in companions]
    return companions


def check_mergeable(own: Schema, other: Schema) -> None:
    for has, others, what, remedy in (
        (own.grouped, other.grouped, "labels", argument("by") + " to both or to neither"),
        (own.weighted, other.weighted, "weights", argument("weights", 1) + " to the one without"),
    ):
        if has != others:
            which = "this meter" if has else "the other meter"
            raise ArgumentError(f"only {which} has {what}; give " + remedy)


def check_weighable(retention: Retention, keyword: str) -> None:
    """Raise if quantiles are to be found in a way that needs counts. `keyword` brings weights."""
    if not len(retention.request.q):
        return
    check_takes_weights(retention.request.method)
    for name, value in ("rtol", retention.rtol), ("max_count", retention.max_count):
        if value:
            raise ArgumentError(
                argument(name, value)
                + " does not work with "
                + argument(keyword)
                + "; leave it out, and the meter keeps every value and its weight"
            )


def check_room(state: ReducerState, grouping: "Grouping") -> None:
    """Raise if the accumulators could not grow to the groups of `grouping`."""
    if grouping is state.grouping:
        return
    from ogive.stats.groups import check_results

    last, retention = state.accumulators[-1], state.retention
    check_results(grouping.known, grouping.step, retention.request)
    if planner.compares_slices(retention.request):  # Such a plan refuses as it is made.
        state._replace(grouping=grouping).emptied()
    if isinstance(last, TailsAccumulator):
        needed = last.plan.nbytes // grouping.width * grouping.known * retention.budget.meters
        if needed > retention.request.memory:
            raise ArgumentError(
                "the tails of "
                + argument("max_count", retention.max_count)
                + f" for {grouping.known:,} groups need "
                + argument("memory", needed)
                + "; give that, or a smaller max_count, which counts the values of one group, "
                "or leave max_count out to keep every value"
            )
