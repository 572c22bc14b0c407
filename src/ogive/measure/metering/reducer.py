"""The account of data that is seen once: behind a `Meter`, and behind a one-shot stream.

All of it is one `ReducerState`, which a change replaces in one step, so a change that fails or is
interrupted has not happened.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ogive.core import dtypes
from ogive.core.axes import Axes
from ogive.core.errors import DataError, DTypeError
from ogive.executors import driver
from ogive.inputs.batch_buffer import BatchBuffer, Entries, Form, Masks, finer, pooled
from ogive.inputs.retained import Retained
from ogive.inputs.source import Chunking, Source, unlike_shapes
from ogive.inputs.store import Budget, Mark, Store
from ogive.inputs.tensors import pool
from ogive.kernels.coding import coding
from ogive.kernels.tables import COUNT
from ogive.stats.accumulators.base import (
    Accumulator,
    HistogramAccumulator,
    MomentsAccumulator,
    TailsAccumulator,
    ValuesAccumulator,
)
from ogive.stats.accumulators.counters import CountersAccumulator
from ogive.stats.accumulators.saved import require
from ogive.stats.builder import ResultBuilder, nan_error
from ogive.stats.plan import PlanOutput, Reduction
from ogive.stats.plans.coded import Coded, Exact, Rounded
from ogive.stats.plans.tail import Tail, tail_depths
from ogive.stats.request import Request

DISK = "8GiB"
_NOT_WORTH_SAVING = 4 << 20
_LONGEST_WHOLE = 1 << 24
"""The most values of a slice that are put in one block."""
_INSTEAD = (
    "give a Meter max_count=n (exact; it keeps only the tails) or rtol=r (bounded), or more disk"
)


def budget_of(request: Request, disk: int, folder: str | None) -> Budget:
    """Retained values get half the memory, and the passes over them the rest."""
    return Budget(request.memory // 2, disk, folder)


class ReducerState(NamedTuple):
    buffer: BatchBuffer
    accumulators: tuple[Accumulator, ...]
    """The first counts the values, and the last finds the quantiles."""
    allowed: float
    """At least how many more values each slice may take, not counting those staged."""
    staged: int = 0
    """The columns of the intake's stage that the keepers have yet to see."""


def _compacted(state: ReducerState) -> ReducerState:
    """Changes compact first: a thread that an interrupt leaves running then reads only old data."""
    last = state.accumulators[-1].compacted()
    return (
        state
        if last is state.accumulators[-1]
        else state._replace(accumulators=(*state.accumulators[:-1], last))
    )


class StreamingReducer:
    def __init__(
        self,
        request: Request,
        axes: Axes,
        budget: Budget,
        rtol: float = 0,
        max_count: int | None = None,
        advice: str = _INSTEAD,
    ) -> None:
        """`advice` says what to do when exact quantiles run out of room."""
        self.request, self.axes, self.rtol, self.max_count = request, axes, rtol, max_count
        self._budget, self._advice = budget, advice
        self.state: ReducerState | None = None

    @property
    def stores(self) -> list[Store]:
        accumulators = self.state.accumulators if self.state else ()
        return [accumulator.store for accumulator in accumulators if accumulator.store]

    def add(self, entries: Entries, masks: Masks) -> None:
        """Count a batch, and keep no reference to it."""
        state = self.state
        if state is None or not (columns := state.buffer.columns(entries)):
            if not any(entry.values.size for _, entry in entries):
                form = state.buffer.form if state else Form.of(entries, self.axes)
                pool(entries, masks, self.axes, None)  # For its errors.
                form.holding(entries, self.axes)
                return
            state = self._suiting(entries)
            columns = 0 if state is self.state else state.buffer.columns(entries)
        # Only what cannot be refused may wait in the stage.
        waits = columns and self.request.nan_policy != "raise"
        if waits and state.staged + columns <= min(state.buffer.room, state.allowed):
            state.buffer.stage(entries, masks, state.staged)
            self.state = ReducerState(*state[:3], state.staged + columns)
            return
        if state.staged and (waits or state.allowed < math.inf):
            with self._undoing(state):
                self.state = self._flushed(state, True)
            return self.add(entries, masks)
        with self._undoing(state):
            batch, chunking = state.buffer.cut(entries, masks, partial(self._chunking, state))
            self.state = self._plus(state, batch, chunking, True)

    def _suiting(self, entries: Entries) -> ReducerState:
        """Return the book, or a new one, in a form that holds the arrays."""
        if self.state is None:
            return self._blank(Form.of(entries, self.axes))
        form = self.state.buffer.form.holding(entries, self.axes)
        return self._widened(self.state, form, "this batch")

    def _widened(self, state: ReducerState, form: Form, name: str) -> ReducerState:
        old = state.buffer.form
        if form.dtype is old.dtype:
            return state
        self._check_convertible(old, form, name)
        blank = self._blank(form)
        return blank._replace(
            accumulators=(blank.accumulators[0].plus(self.settled(state)[0].tally()),)
        )

    def _check_convertible(self, old: Form, new: Form, name: str) -> None:
        """Raise unless what was kept of one dtype serves for a wider one, as moments do."""
        biases = {coding(form.dtype, self.request.absolute).bias for form in (old, new)}
        if len(self.request.q) or self.request.histogram or len(biases) > 1:
            raise DTypeError(
                f"{name} needs {new.dtype}, but what was kept of the {old.dtype} data cannot be "
                f"widened; convert all the data to {new.dtype}"
            )

    def _blank(self, form: Form, tails: bool | None = None) -> ReducerState:
        """Return the book of no data. `tails` overrides the choice between them and all values."""
        request = self.request
        reduction = driver.reduction_of(Retained(form), request)
        accumulators: list[Accumulator]
        allowed = math.inf
        if form.dtype.itemsize <= 2 and (len(request.q) or request.histogram):
            accumulators = [self._counting(Exact(reduction))]
        else:
            accumulators = [MomentsAccumulator(reduction)]
            if request.histogram:
                accumulators.append(HistogramAccumulator(reduction))
            if len(request.q):
                accumulators.append(self._ranking(reduction, tails))
                allowed = self.max_count or allowed
        tallies = sum(accumulator.plan.footprint for accumulator in accumulators)
        stage = request.memory // (16 * self._budget.meters)
        buffer = BatchBuffer(form, self.axes, request.nodata, stage, tallies)
        return ReducerState(buffer, tuple(accumulators), allowed)

    def _ranking(self, reduction: Reduction, tails: bool | None) -> Accumulator:
        """Return the keeper for the quantiles of data of more than 16 bits."""
        if self.rtol:
            return self._counting(Rounded(reduction, self.rtol))
        if self.max_count is None:
            return ValuesAccumulator(reduction, Store(self._budget, self._advice))
        tail = Tail(reduction, self.max_count)
        needed = tail.nbytes * self._budget.meters
        if needed <= self.request.memory if tails is None else tails:
            return TailsAccumulator(tail)
        advice = (
            f"give memory={needed:_} for the tails of max_count={self.max_count:_}, "
            "or rtol=r (bounded) in its place, or more disk"
        )
        return ValuesAccumulator(reduction, Store(self._budget, advice))

    def _counting(self, coded: Coded) -> Accumulator:
        """Return the keeper of counters, which never refuses data for want of room."""
        reduction, meters, most_held = coded.reduction, self._budget.meters, math.inf
        if self.max_count and len(reduction.q):
            # It stays exact past max_count, so it cannot drop all but the tails. While there is
            # disk, it does keep to the memory that those of float32 would take.
            keys = reduction.slices * sum(tail_depths(reduction.q, self.max_count).values())
            most_held = max(4 * keys, _NOT_WORTH_SAVING // meters)
        spare = min(_NOT_WORTH_SAVING, self.request.memory // (32 * meters))
        return CountersAccumulator(coded, Store(self._budget, None, most_held), self.request, spare)

    def _chunking(self, state: ReducerState, batch: Source) -> Chunking:
        plans = [accumulator.plan for accumulator in state.accumulators]
        chunking = finer(driver.chunking_for(plans, batch, self.request), batch)
        last, slices = state.accumulators[-1], state.buffer.slices
        if isinstance(last, CountersAccumulator) and not (last.dense or batch.on_device):
            # Blocks across many slices would have too few values of each to count them at once.
            enough, length = last.coded.worth_counting, batch.size // slices
            if chunking.block // slices < enough <= length <= _LONGEST_WHOLE:
                return chunking._replace(whole=True)
        return chunking

    def _plus(
        self, state: ReducerState, batch: Source, chunking: Chunking, lasting: bool
    ) -> ReducerState:
        state = _compacted(state) if lasting else state
        plans = [accumulator.scanning(lasting) for accumulator in state.accumulators]
        tallies = driver.run(plans, batch, chunking, self.request)
        return self._with(state, tallies, batch.size // state.buffer.slices)

    def _with(
        self, state: ReducerState, tallies: list[Any], length: float = math.inf
    ) -> ReducerState:
        """Return the book with tallies, which have at most `length` values in a slice."""
        accumulators = tuple(
            accumulator.plus(tally)
            for accumulator, tally in zip(state.accumulators, tallies, strict=True)
        )
        if self.request.nan_policy == "raise" and accumulators[0].has_nan():
            raise nan_error()
        allowed = state.allowed if state.allowed == math.inf else state.allowed - length
        if allowed < 0:  # Unless some did not count.
            assert self.max_count is not None
            allowed = self.max_count - int(accumulators[0].tally().counts[COUNT].max())
            if allowed < 0:
                raise DataError(
                    f"this would bring a slice to {self.max_count - allowed:,} values, past "
                    f"max_count={self.max_count:_}; measure again with a greater max_count"
                )
        return ReducerState(state.buffer, accumulators, allowed, state.staged)

    def _flushed(self, state: ReducerState, lasting: bool) -> ReducerState:
        if not state.staged:
            return state
        stage = state.buffer.staged(state.staged)
        return self._plus(state, stage, self._chunking(state, stage), lasting)._replace(staged=0)

    def settled(self, state: ReducerState) -> tuple[Accumulator, ...]:
        """Return keepers that have seen the stage too, and change nothing."""
        return self._flushed(state, False).accumulators

    def dump(self) -> dict[str, Any] | None:
        """Return all that was kept, as plain values, arrays and iterators of them."""
        if self.state is None:
            return None
        form = self.state.buffer.form
        return {
            "dtype": form.dtype.name,
            "shape": form.shape,
            "kept": {
                accumulator.name: accumulator.dump() for accumulator in self.settled(self.state)
            },
        }

    def absorb(self, dump: Mapping[str, Any]) -> None:
        """Add the dump of a ledger that was asked the same."""
        shape, kept, name = tuple(dump["shape"]), dump["kept"], "the other meter"
        require(all(type(size) is int and size > 0 for size in shape), "the shape")
        form = Form(dtypes.named(dump["dtype"]), shape, shape, len(shape) > 0)
        state = self.state or self._blank(form, TailsAccumulator.name in kept)
        own = state.buffer.form
        if own.shape != shape:
            raise unlike_shapes(name, shape, "this one", own.shape)
        common = own._replace(dtype=pooled(own.dtype, form.dtype, name))
        if form.dtype is not common.dtype:
            self._check_convertible(form, common, "this meter")
        state = self._widened(state, common, name)
        if {TailsAccumulator.name, ValuesAccumulator.name} <= {
            *kept,
            *(x.name for x in state.accumulators),
        }:
            raise DataError(
                "one meter has the memory for the tails of max_count and the other keeps every "
                "value; give both the same memory"
            )
        with self._undoing(state):
            if state.staged and state.allowed < math.inf:
                self.state = state = self._flushed(state, True)
            state = _compacted(state)
            self.state = self._with(state, [x.read(kept[x.name]) for x in state.accumulators])

    def clear(self) -> None:
        stores, self.state = self.stores, None
        for store in stores:
            store.rewind(Mark())

    def results(self, source: Source | None = None) -> ResultBuilder:
        """Return the results so far, shaped for `source` if the batches came from one."""
        assert self.state is not None
        request, form = self.request, self.state.buffer.form
        results, slices = ResultBuilder(source or Retained(form), request), self.state.buffer.slices
        accumulators = self.settled(self.state)
        for accumulator in accumulators:
            if isinstance(accumulator, ValuesAccumulator):
                ranks = replace(request, moments=False, histogram=False, memory=request.memory // 2)
                driver.fill(results, Retained(form, accumulator.tally().chunks), ranks)
            elif isinstance(accumulator, CountersAccumulator):
                accumulator.fill(results, accumulators[0])
            else:
                found = accumulator.plan.finish(accumulator.tally())
                assert isinstance(found, PlanOutput)
                results.put(0, slices, found if request.moments else replace(found, moments=None))
        return results

    @contextmanager
    def _undoing(self, state: ReducerState) -> Iterator[None]:
        """If a change to `state` fails, give back the storage that it took."""
        try:
            yield
        except BaseException:
            # An interrupt may come just after the change, and that must then stand.
            for accumulator in (self.state or state).accumulators:
                accumulator.restore()
            raise
