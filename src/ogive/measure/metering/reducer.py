"""Reducing data that is seen once: behind a `Meter`, and behind a one-shot stream.

All that is kept is one immutable `ReducerState`. A change replaces it in one step, so a change
that fails or is interrupted has not happened.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import Adopted
from ogive.core.axes import Axes
from ogive.core.companions import Companions
from ogive.core.errors import DataError, DTypeError
from ogive.executors import driver, threads
from ogive.inputs.arrays import Entries
from ogive.inputs.batch_buffer import BatchBuffer, Schema, finer, pooled
from ogive.inputs.retained import Retained
from ogive.inputs.source import Chunking, Source, unlike_shapes
from ogive.inputs.spec import InputSpec
from ogive.inputs.store import Budget, Store
from ogive.inputs.tensors import pool
from ogive.kernels.coding import coding
from ogive.kernels.tables import COUNT
from ogive.stats import planner
from ogive.stats.accumulators.base import Accumulator, Retention
from ogive.stats.accumulators.saved import require
from ogive.stats.accumulators.tails import TailsAccumulator
from ogive.stats.accumulators.values import ValuesAccumulator
from ogive.stats.builder import ResultBuilder, nan_error
from ogive.stats.request import Request, size_in_bytes
from ogive.stats.statistics import requested, statistics_of

if TYPE_CHECKING:
    from ogive.inputs.labelled.lazy_source import LazyArrays
    from ogive.inputs.labelled.names import Names

DISK = "8GiB"


def retention_of(
    request: Request, advice: str, disk: Any = DISK, folder: str | None = None
) -> Retention:
    """Retained values get half the memory, and the passes over them the rest."""
    budget = Budget(request.memory // 2, size_in_bytes("disk", disk), folder)
    return Retention(request=request, budget=budget, advice=advice)


class ReducerState(NamedTuple):
    buffer: BatchBuffer
    accumulators: tuple[Accumulator, ...]
    """The first counts the values, and the last finds the quantiles."""
    allowed: float
    """A lower bound on how many more values a slice may take, beside those in the buffer."""
    buffered: int = 0
    """How many columns of the buffer the accumulators have yet to see."""

    def compacted(self) -> "ReducerState":
        """Return the state with its counters compacted, if they have grown enough.

        An update calls this before it scans. Compacting afterwards could leave a thread reading
        the new data, which an interrupt would free.
        """
        last = self.accumulators[-1].compacted()
        if last is self.accumulators[-1]:
            return self
        return self._replace(accumulators=(*self.accumulators[:-1], last))


class StreamingReducer:
    def __init__(self, axes: Axes, retention: Retention) -> None:
        self.axes, self.retention, self.request = axes, retention, retention.request
        self.state: ReducerState | None = None
        self.names: Names | None = None
        """Those of the first batch that had any. Later batches are arranged to match."""
        self._compares_slices = planner.compares_slices(self.request)

    @property
    def stores(self) -> list[Store]:
        accumulators = self.state.accumulators if self.state else ()
        return [each.store for each in accumulators if each.store]

    def add(self, entries: Entries, companions: Sequence[Companions]) -> None:
        """Count a batch, and keep no reference to it."""
        state = self.state
        if state is None or not (columns := state.buffer.columns(entries)):
            if not any(entry.values.size for _, entry in entries):
                schema = state.buffer.schema if state else Schema.of(entries, self.axes)
                pool(entries, companions, self.axes, None)  # These two only check the empty batch.
                schema.holding(entries, self.axes)
                return
            state = self._state_for(entries)
            columns = 0 if state is self.state else state.buffer.columns(entries)
        # A batch may wait in the buffer only if scanning it later cannot raise an error.
        waits = columns and self.request.nan_policy != "raise"
        if waits and state.buffered + columns <= min(state.buffer.room, state.allowed):
            state.buffer.write(entries, companions, state.buffered)
            self.state = ReducerState(*state[:3], state.buffered + columns)
            return
        if state.buffered and (waits or state.allowed < math.inf):
            with self._undoing(state):
                self.state = self._flushed(state, True)
            return self.add(entries, companions)
        with self._undoing(state):
            self.state = self._scanned(state, *self._cut(state, entries, companions), True)

    def _cut(
        self, state: ReducerState, entries: Entries, companions: Sequence[Companions]
    ) -> tuple[Source, Chunking]:
        if self._compares_slices:  # The cuts that the buffer reuses may part the slices.
            batch = state.buffer.source(entries, companions)
            return batch, self._chunking(state, batch)
        return state.buffer.cut(entries, companions, partial(self._chunking, state))

    def add_labelled(self, batch: Any, where: Any) -> None:
        """Like `add`, for frames, xarray's objects and lazy arrays."""
        from ogive.inputs.labelled import kind
        from ogive.inputs.labelled.lazy_source import LazyArrays
        from ogive.inputs.labelled.pooling import Pooling

        pooling = Pooling(self.axes, names=self.names)
        arrays, request = kind.arrays_in(batch, pooling, where), self.request
        if kind.must_stream(arrays, request.memory):
            spec = InputSpec(nodata=request.nodata, memory=request.memory)
            self._add_lazy(LazyArrays(arrays, self.axes, spec))
        else:
            self.add(*kind.loaded_entries(arrays))
        self.names = pooling.names if self.state else None

    def _add_lazy(self, source: "LazyArrays") -> None:
        """Count arrays that are too large to load in one scan, which can then fail as a whole."""
        zero = np.zeros((), source.dtype.storage)
        like = Adopted(np.broadcast_to(zero, source.first_shape), source.dtype)
        state = self._state_for([("the batch", like)])
        source.widen(state.buffer.schema.dtype)
        with self._undoing(state):
            if state.buffered:
                self.state = state = self._flushed(state, True)
            self.state = self._scanned(state, source, self._chunking(state, source), True)

    def _state_for(self, entries: Entries) -> ReducerState:
        """Return the state, or a new one, with a dtype that holds these arrays."""
        if self.state is None:
            return self._empty(Schema.of(entries, self.axes))
        schema = self.state.buffer.schema.holding(entries, self.axes)
        return self._widened(self.state, schema, "this batch")

    def _widened(self, state: ReducerState, schema: Schema, name: str) -> ReducerState:
        old = state.buffer.schema
        if schema.dtype is old.dtype:
            return state
        self._check_widening(old, schema, name)
        empty = self._empty(schema)
        pairs = zip(empty.accumulators, self.current(state), strict=True)
        return empty._replace(accumulators=tuple(new.add(kept.tally()) for new, kept in pairs))

    def _check_widening(self, old: Schema, new: Schema, name: str) -> None:
        """Raise unless what was kept of one dtype is valid for a wider one."""
        biases = {coding(schema.dtype, self.request.absolute).bias for schema in (old, new)}
        wanted = statistics_of(requested(self.request))
        if len(biases) > 1 or not all(each.survives_widening for each in wanted):
            raise DTypeError(
                f"{name} needs {new.dtype}, but what was kept of the {old.dtype} data cannot be "
                f"widened; convert all the data to {new.dtype}"
            )

    def _empty(self, schema: Schema, tails: bool | None = None) -> ReducerState:
        """Return the state of no data. `Retention` describes `tails`."""
        request, retention = self.request, self.retention.replace(tails=tails)
        planner.check(schema.shape, request)
        reduction = planner.reduction_of(Retained(schema), request)
        accumulators = planner.accumulators(reduction, retention)
        # Counters are exact however many values there are, so max_count does not limit them.
        limited = isinstance(accumulators[-1], TailsAccumulator | ValuesAccumulator)
        tallies = sum(each.plan.footprint for each in accumulators)
        limit = request.memory // (16 * retention.budget.meters)
        buffer = BatchBuffer(schema, self.axes, request.nodata, limit, tallies)
        return ReducerState(buffer, accumulators, (limited and retention.max_count) or math.inf)

    def _chunking(self, state: ReducerState, batch: Source) -> Chunking:
        plans = [each.plan for each in state.accumulators]
        chunking = finer(threads.chunking_for(plans, batch, self.request), batch)
        return state.accumulators[-1].adapted(chunking, batch)

    def _scanned(
        self, state: ReducerState, batch: Source, chunking: Chunking, keep: bool
    ) -> ReducerState:
        """Return the state with one more batch. Without `keep`, no store changes."""
        state = state.compacted() if keep else state
        plans = [each.plan_for_batch(keep) for each in state.accumulators]
        tallies = threads.scan(plans, batch, self.request, chunking=chunking)
        return self._with(state, tallies, batch.size // state.buffer.slices)

    def _with(
        self, state: ReducerState, tallies: list[Any], length: float = math.inf
    ) -> ReducerState:
        """Return the state with more tallies, which have at most `length` values in a slice."""
        pairs = zip(state.accumulators, tallies, strict=True)
        accumulators = tuple(each.add(tally) for each, tally in pairs)
        if self.request.nan_policy == "raise" and accumulators[0].has_nan():
            raise nan_error()
        allowed = state.allowed if state.allowed == math.inf else state.allowed - length
        if allowed < 0:  # NaN and masked values do not count, so look at the real counts.
            most = self.retention.max_count
            assert most is not None
            allowed = most - int(accumulators[0].tally().counts[COUNT].max())
            if allowed < 0:
                raise DataError(
                    f"this would bring a slice to {most - allowed:,} values, past "
                    f"max_count={most:_}; measure again with a greater max_count"
                )
        return ReducerState(state.buffer, accumulators, allowed, state.buffered)

    def _flushed(self, state: ReducerState, keep: bool) -> ReducerState:
        if not state.buffered:
            return state
        batch = state.buffer.contents(state.buffered)
        state = self._scanned(state, batch, self._chunking(state, batch), keep)
        return state._replace(buffered=0)

    def current(self, state: ReducerState) -> tuple[Accumulator, ...]:
        """Return accumulators that include the buffered values, and change nothing."""
        return self._flushed(state, False).accumulators

    def dump(self, shared: bool = False) -> dict[str, Any] | None:
        """Return all that was kept, or the part that ranks share, as plain values and arrays."""
        if self.state is None:
            return None
        schema, accumulators = self.state.buffer.schema, self.current(self.state)
        kept = {x.name: x.shared_state() if shared else x.state() for x in accumulators}
        names = {} if self.names is None else {"names": self.names.state()}
        return {"dtype": schema.dtype.name, "shape": schema.shape, "kept": kept, **names}

    def absorb(self, dump: Mapping[str, Any]) -> None:
        """Add the dump of a reducer with the same settings."""
        shape, kept, name = tuple(dump["shape"]), dump["kept"], "the other meter"
        require(all(type(size) is int and size > 0 for size in shape), "the shape")
        schema = Schema(dtypes.named(dump["dtype"]), shape, shape, len(shape) > 0)
        state = self.state or self._empty(schema, TailsAccumulator.name in kept)
        own = state.buffer.schema
        if own.shape != shape:
            raise unlike_shapes(name, shape, "this one", own.shape)
        merged_names = self._names_with(dump.get("names"), shape)
        common = own._replace(dtype=pooled(own.dtype, schema.dtype, name))
        if schema.dtype is not common.dtype:
            self._check_widening(schema, common, "this meter")
        state = self._widened(state, common, name)
        names = {*kept, *(each.name for each in state.accumulators)}
        if {TailsAccumulator.name, ValuesAccumulator.name} <= names:
            raise DataError(
                "one meter has the memory for the tails of max_count and the other keeps every "
                "value; give both the same memory"
            )
        with self._undoing(state):
            if state.buffered and state.allowed < math.inf:
                self.state = state = self._flushed(state, True)
            state = state.compacted()
            self.state = self._with(state, [x.load(kept[x.name]) for x in state.accumulators])
        self.names = merged_names

    def _names_with(self, saved: Any, shape: tuple[int, ...]) -> "Names | None":
        """Return the names of this reducer's results once it has absorbed those of a dump."""
        if saved is None:
            return self.names
        from ogive.inputs.labelled.names import Names

        other = Names.of_state(saved, shape)
        return self.names.merged(other, bool(self.axes.names)) if self.names else other

    def clear(self) -> None:
        stores, self.state, self.names = self.stores, None, None
        for store in stores:
            store.rewind()

    def results(self, source: Source | None = None) -> ResultBuilder:
        """Return the results so far, shaped for `source` if the batches came from one."""
        assert self.state is not None
        schema, accumulators = self.state.buffer.schema, self.current(self.state)
        if source is None:
            source = Retained(schema)
            source.names = self.names
        results = ResultBuilder(source, self.request)
        results.rtol = max((each.rtol for each in accumulators), default=0.0)
        for each in accumulators:
            if isinstance(each, ValuesAccumulator):
                self._select(Retained(schema, each.tally().chunks), results)
            else:
                each.finish(results.put, accumulators)
        return results

    def _select(self, retained: Retained, results: ResultBuilder) -> None:
        """Find the quantiles of the retained values with the usual plans."""
        request = self.request.replace(memory=self.request.memory // 2)
        reduction = planner.reduction_of(retained, request)
        wanted = reduction.statistics & {"quantiles", "robust"}
        strategy = planner.choose(reduction.replace(statistics=wanted), retained)
        driver.run(threads.ThreadExecutor(retained, request), strategy, results.put)

    @contextmanager
    def _undoing(self, state: ReducerState) -> Iterator[None]:
        """If a change to `state` fails, free the storage that it took."""
        try:
            yield
        except BaseException:
            # An interrupt may come just after the change, which must then stand.
            for accumulator in (self.state or state).accumulators:
                accumulator.restore()
            raise
