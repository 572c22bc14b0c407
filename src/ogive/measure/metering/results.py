"""Turning what a reducer has kept into results."""

from collections.abc import Sequence

from ogive.core.dtypes import Array
from ogive.executors import driver
from ogive.executors.threads import ThreadExecutor
from ogive.inputs.retained import Chunk, Retained
from ogive.inputs.source import Source
from ogive.measure.metering.reducer import StreamingReducer
from ogive.stats import planner
from ogive.stats.accumulators.base import Accumulator, TreeAccumulator
from ogive.stats.accumulators.values import ValuesAccumulator
from ogive.stats.builder import ResultBuilder
from ogive.stats.plan import PlanOutput


class Results:
    """A `ResultBuilder`, whose groups are sorted, for accumulators, whose groups are not."""

    def __init__(self, reducer: StreamingReducer, source: Source | None = None) -> None:
        """The results are shaped for `source`, if the batches came from one."""
        assert reducer.state is not None
        self._request, self._schema = reducer.request, reducer.state.schema
        self._groups = self._placement = None
        if source is None:
            source = Retained(self._schema)
            source.names, source.group_names = reducer.names, reducer.group_names
        if grouping := reducer.state.grouping:
            self._groups, self._placement = grouping.in_order()
            source.groups = self._groups
        self.builder = ResultBuilder(source, self._request)

    @property
    def has_slices(self) -> bool:
        """It has none if every label was a missing one."""
        return self._groups is None or len(self._groups) > 0

    def put(self, slices: slice | Array, output: PlanOutput) -> None:
        """Take the output for slices that are numbered as an accumulator's are."""
        self.builder.put(self._placement.slices[slices] if self._placement else slices, output)

    def retained(self, chunks: Sequence[Chunk], labels: Sequence[object]) -> Retained:
        """Return the source of retained values, whose groups have `labels` by their numbers."""
        source = Retained(self._schema, chunks, labels)
        source.groups = self._groups
        return source

    def finish(self, accumulators: Sequence[Accumulator], labels: Sequence[object] = ()) -> None:
        """Put the outputs of accumulators, whose groups have `labels` by their numbers."""
        self.builder.rtol = max((each.rtol for each in accumulators), default=0.0)
        for each in accumulators if self.has_slices else ():
            if isinstance(each, ValuesAccumulator):
                self._select(self.retained(each.tally().chunks, labels))
            elif isinstance(each, TreeAccumulator) and self._placement:
                # The matrices of covariances can only be put in the order of the groups.
                in_order = each.regrouped(type(each)(each.name, each.plan), self._placement)
                in_order.finish(self.builder.put, accumulators)
            else:
                each.finish(self.put, accumulators)

    def _select(self, retained: Retained) -> None:
        """Find the quantiles of the retained values with the usual plans."""
        request = self._request.replace(memory=self._request.memory // 2)
        reduction = planner.reduction_of(retained, request)
        reduction = reduction.replace(statistics=reduction.statistics & {"quantiles", "robust"})
        for strategy in planner.strategies(reduction, retained):
            driver.run(ThreadExecutor(retained, request), strategy, self.builder.put)


def results_of(reducer: StreamingReducer, source: Source | None = None) -> ResultBuilder:
    """Return the results so far, shaped for `source` if the batches came from one."""
    assert reducer.state is not None
    results, grouping = Results(reducer, source), reducer.state.grouping
    results.finish(reducer.state.current(), grouping.labels if grouping else ())
    return results.builder
