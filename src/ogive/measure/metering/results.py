"""Turning what a reducer has kept into results."""

from collections.abc import Sequence
from typing import Any

from ogive.core.dtypes import Array
from ogive.core.errors import NotComputableError
from ogive.core.messages import argument
from ogive.executors import driver
from ogive.executors.threads import ThreadExecutor
from ogive.inputs.retained import Chunk, Retained
from ogive.inputs.source import Source
from ogive.kernels.tables import COUNT
from ogive.measure.metering.reducer import StreamingReducer
from ogive.stats import planner
from ogive.stats.accumulators.base import Accumulator, TreeAccumulator
from ogive.stats.accumulators.tails import TailsAccumulator
from ogive.stats.accumulators.values import ValuesAccumulator
from ogive.stats.builder import ResultBuilder
from ogive.stats.plan import PlanOutput
from ogive.stats.request import Request


class _Described(Retained):
    """A source without values, which tells a `ResultBuilder` what a reducer knows of its data."""

    def __init__(self, reducer: StreamingReducer) -> None:
        assert reducer.state is not None
        super().__init__(reducer.state.schema)
        self.names, self.group_names = reducer.names, reducer.group_names
        self._files = reducer.files
        if self._files:
            self.unit, self.scale = self._files.unit, self._files.scale

    @property
    def labels(self) -> tuple[Any, ...] | None:
        return self._files.labels if self._files and not self.names else super().labels

    @property
    def skipped(self) -> tuple[str, ...]:
        return self._files.skipped if self._files else ()


class Results:
    """A `ResultBuilder`, whose groups are sorted, for accumulators, whose groups are not."""

    def __init__(
        self,
        reducer: StreamingReducer,
        source: Source | None = None,
        request: Request | None = None,
    ) -> None:
        """The results are shaped for `source`, if the batches came from one.

        A `request` differs from the reducer's own only in its quantiles.
        """
        assert reducer.state is not None
        self._request, self._schema = request or reducer.request, reducer.state.schema
        self._groups = self._placement = None
        source = source or _Described(reducer)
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
        if request.robust is None:  # The plans for data in memory would round sums differently.
            retained = retained.in_memory_if_held()
        reduction = planner.reduction_of(retained, request)
        reduction = reduction.replace(statistics=reduction.statistics & {"quantiles", "robust"})
        for strategy in planner.strategies(reduction, retained):
            driver.run(ThreadExecutor(retained, request), strategy, self.builder.put)


def results_of(
    reducer: StreamingReducer, source: Source | None = None, request: Request | None = None
) -> ResultBuilder:
    """Return the results so far. `Results` describes the arguments."""
    assert reducer.state is not None
    results, grouping = Results(reducer, source, request), reducer.state.grouping
    accumulators = reducer.state.current()
    if request is not None:
        accumulators = for_levels(reducer, accumulators, request.ascending)
    results.finish(accumulators, grouping.labels if grouping else ())
    return results.builder


def for_levels(
    reducer: StreamingReducer, accumulators: tuple[Accumulator, ...], q: Array
) -> tuple[Accumulator, ...]:
    """Return the accumulators with a last one that finds the ascending levels `q`, or raise."""
    first, last = accumulators[0], accumulators[-1]
    if not len(q):
        only_quantiles = isinstance(last, ValuesAccumulator | TailsAccumulator) or last.rtol
        return accumulators[:-1] if only_quantiles else accumulators
    count = int(first.tally().counts[COUNT].max()) if isinstance(last, TailsAccumulator) else 0
    if found := last.for_levels(q, count):
        return *accumulators[:-1], found
    kept = "it was made without quantiles, so it has kept no values"
    if isinstance(last, TailsAccumulator):
        most = argument("max_count", reducer.retention.max_count)
        kept = (
            "with " + most + f" it has kept only the tails that {reducer.request.q.tolist()} need"
        )
    raise NotComputableError(
        f"the state cannot give the quantiles {q.tolist()}: " + kept + "; measure again, and ask "
        "for these levels from the start"
    )
