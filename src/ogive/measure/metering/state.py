"""What a `StreamingReducer` keeps, and how that takes in more data.

A `ReducerState` is immutable. A change replaces it in one step, so a change that fails or is
interrupted has not happened.
"""

import math
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from ogive.core.axes import Axes
from ogive.core.errors import DataError, DTypeError
from ogive.core.messages import alternatives, argument
from ogive.executors import threads
from ogive.inputs.batch_buffer import BatchBuffer, Schema, finer
from ogive.inputs.retained import Retained
from ogive.inputs.source import Chunking, Source
from ogive.kernels.coding import coding
from ogive.kernels.tables import COUNT
from ogive.stats import planner
from ogive.stats.accumulators.base import Accumulator, Retention
from ogive.stats.accumulators.tails import TailsAccumulator
from ogive.stats.accumulators.values import ValuesAccumulator
from ogive.stats.builder import nan_error
from ogive.stats.plan import Plan
from ogive.stats.request import Request
from ogive.stats.statistics import requested, statistics_of

if TYPE_CHECKING:
    from ogive.measure.metering.grouping import Grouping


class ReducerState(NamedTuple):
    retention: Retention
    buffer: BatchBuffer
    accumulators: tuple[Accumulator, ...]
    """The first counts the values, and the last finds the quantiles."""
    allowed: float
    """A lower bound on how many more values a slice may take, beside those in the buffer."""
    grouping: "Grouping | None" = None
    buffered: int = 0
    """How many columns of the buffer the accumulators have yet to see."""

    @classmethod
    def empty(
        cls, schema: Schema, axes: Axes, retention: Retention, grouping: "Grouping | None" = None
    ) -> Self:
        """Return the state of no data, which has slices for the groups of any `grouping`."""
        request = retention.request
        planner.check(schema.shape, request)
        if schema.grouped and grouping is None:
            from ogive.measure.metering.grouping import Grouping

            grouping = Grouping.empty(math.prod(schema.shape))
        reduction = planner.reduction_of(Retained(schema), request)
        if grouping:
            groups = grouping.width
            reduction = reduction.replace(slices=reduction.slices * groups, groups=groups)
        accumulators = planner.accumulators(reduction, retention)
        # Counters are exact however many values there are, so max_count does not limit them.
        limited = isinstance(accumulators[-1], TailsAccumulator | ValuesAccumulator)
        tallies = sum(each.plan.footprint for each in accumulators)
        limit = request.memory // (16 * retention.budget.meters)
        buffer = BatchBuffer(schema, axes, request.nodata, limit, tallies)
        # More groups, or a wider dtype, must not change what is kept.
        retention = retention.replace(tails=isinstance(accumulators[-1], TailsAccumulator))
        allowed = (limited and retention.max_count) or math.inf
        return cls(retention, buffer, accumulators, allowed, grouping)

    @property
    def schema(self) -> Schema:
        return self.buffer.schema

    def emptied(self, schema: Schema | None = None) -> Self:
        """Return a state like it that has no data."""
        grouping = self.grouping and self.grouping.caught_up()
        return self.empty(schema or self.schema, self.buffer.axes, self.retention, grouping)

    def widened(self, schema: Schema, name: str) -> Self:
        """Return it in the dtype of `schema`, which the data called `name` needs."""
        if schema.dtype is self.schema.dtype:
            return self
        check_widening(self.schema, schema, self.retention.request, name)
        empty = self.emptied(schema)
        pairs = zip(empty.accumulators, self.current(), strict=True)
        return empty._replace(accumulators=tuple(new.add(kept.tally()) for new, kept in pairs))

    def grown(self) -> Self:
        """Return it with slices for all its groups. Its stores do not change."""
        if not (self.grouping and self.grouping.is_behind):
            return self
        empty, placement = self.emptied(), self.grouping.in_place()
        pairs = zip(self.accumulators, empty.accumulators, strict=True)
        accumulators = tuple(own.regrouped(new, placement) for own, new in pairs)
        # Larger tallies call for a larger buffer, but this one may still be in use.
        buffer = self.buffer if self.buffered else empty.buffer
        return self._replace(buffer=buffer, accumulators=accumulators, grouping=empty.grouping)

    def compacted(self) -> Self:
        """Return it with its counters compacted, if they have grown enough.

        An update calls this before it scans. Compacting afterwards could leave a thread reading
        the new data, which an interrupt would free.
        """
        last = self.accumulators[-1].compacted()
        if last is self.accumulators[-1]:
            return self
        return self._replace(accumulators=(*self.accumulators[:-1], last))

    def chunking(self, batch: Source) -> Chunking:
        plans = [each.plan for each in self.accumulators]
        if self.grouping:
            batch.groups = self.grouping.tallied
            return finer(threads.chunking_for(plans, batch, self.retention.request), batch)
        chunking = finer(threads.chunking_for(plans, batch, self.retention.request), batch)
        return self.accumulators[-1].adapted(chunking, batch)

    def scanned(self, batch: Source, chunking: Chunking | None = None, keep: bool = True) -> Self:
        """Return it with a batch whose labels it knows. Without `keep`, no store changes."""
        state = (self.compacted() if keep else self).grown()
        plans: list[Plan[Any]] = [each.plan_for_batch(keep) for each in state.accumulators]
        if state.grouping:
            plans = list(map(state.grouping.wrapped, plans))
        chunking = chunking or state.chunking(batch)
        tallies = threads.scan(plans, batch, self.retention.request, chunking=chunking)
        return state.with_tallies(tallies, batch.size // self.buffer.slices)

    def with_tallies(self, tallies: list[Any], length: float = math.inf) -> Self:
        """Return it with more tallies, which have at most `length` values in a slice."""
        pairs = zip(self.accumulators, tallies, strict=True)
        accumulators = tuple(each.add(tally) for each, tally in pairs)
        if self.retention.request.nan_policy == "raise" and accumulators[0].has_nan():
            raise nan_error()
        allowed = self.allowed if self.allowed == math.inf else self.allowed - length
        if allowed < 0:  # NaN and masked values do not count, so look at the real counts.
            most = self.retention.max_count
            assert most is not None
            allowed = most - int(accumulators[0].tally().counts[COUNT].max())
            if allowed < 0:
                raise DataError(
                    f"this would bring a slice to {most - allowed:,} values, past "
                    + alternatives(f"max_count={most:_}", f"--max-count {most}")
                    + "; measure again with a greater "
                    + argument("max_count")
                )
        return self._replace(accumulators=accumulators, allowed=allowed)

    def flushed(self, keep: bool = True) -> Self:
        """Return it with the buffered values scanned. Without `keep`, no store changes."""
        if not self.buffered:
            return self
        return self._replace(buffered=0).scanned(self.buffer.contents(self.buffered), keep=keep)

    def current(self) -> tuple[Accumulator, ...]:
        """Return accumulators that include the buffered values, and change nothing."""
        return self.flushed(keep=False).accumulators


def check_widening(old: Schema, new: Schema, request: Request, name: str) -> None:
    """Raise unless what was kept of one dtype is valid for a wider one."""
    biases = {coding(schema.dtype, request.absolute).bias for schema in (old, new)}
    wanted = statistics_of(requested(request))
    if len(biases) > 1 or not all(each.survives_widening for each in wanted):
        raise DTypeError(
            f"{name} needs {new.dtype}, but what was kept of the {old.dtype} data cannot be "
            f"widened; convert all the data to {new.dtype}"
        )
