"""Reducing data that is seen once: behind a `Meter`, and behind a one-shot stream."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.core.axes import Axes
from ogive.core.companions import NO_COMPANIONS, Companions
from ogive.core.dtypes import Array, to_numpy
from ogive.inputs.arrays import Entries
from ogive.inputs.batch_buffer import Schema
from ogive.inputs.buffered_companions import can_wait
from ogive.inputs.source import Source
from ogive.inputs.store import Budget, Store
from ogive.inputs.tensors import pool
from ogive.measure.metering import refusals
from ogive.measure.metering.state import ReducerState
from ogive.stats import planner
from ogive.stats.accumulators.base import Retention
from ogive.stats.request import Request, size_in_bytes

if TYPE_CHECKING:
    from ogive.inputs.labelled.names import Names
    from ogive.measure.metering.file_schema import FileSchema

DISK = "8GiB"
UNLIMITED_DISK = 1 << 60


def retention_of(
    request: Request, advice: str, disk: Any = DISK, folder: str | None = None
) -> Retention:
    """Retained values get half the memory, and the passes over them the rest."""
    budget = Budget(request.memory // 2, size_in_bytes("disk", disk), folder)
    return Retention(request=request, budget=budget, advice=advice)


class StreamingReducer:
    """It decides when a batch waits in the buffer, and holds the latest `ReducerState`."""

    def __init__(self, axes: Axes, retention: Retention, equal_samples: bool = False) -> None:
        self.axes, self.retention, self.request = axes, retention, retention.request
        self.equal_samples = equal_samples
        self.state: ReducerState | None = None
        self.names: Names | None = None
        """Those of the first batch that had any. Later batches are arranged to match."""
        self.group_names: tuple[str, ...] = ()
        self.files: FileSchema | None = None
        """What is known of the data that came from files, if any did."""
        self._compares_slices = planner.compares_slices(self.request)
        finds_nan = self.request.nan_policy == "raise"
        self._checks_each_batch = finds_nan or equal_samples or bool(axes.names)

    @property
    def stores(self) -> list[Store]:
        accumulators = self.state.accumulators if self.state else ()
        return [each.store for each in accumulators if each.store]

    def add_small(self, values: Array) -> bool:
        """Buffer a small array like the earlier ones, and tell if it was one.

        For a few hundred values, the checks of `add` would take several times as long as the copy.
        """
        state = self.state
        if state is None or self.files is not None or self._checks_each_batch:
            return False
        if columns := state.buffer.append(values, state.buffered, state.allowed):
            self.state = ReducerState._make((*state[:-1], state.buffered + columns))
        return columns > 0

    def add(self, entries: Entries, companions: Sequence[Companions], again: bool = False) -> None:
        """Count a batch, and keep no reference to it. It comes `again` after a flush."""
        if self.equal_samples and not again:
            from ogive.measure.equal_samples import equalised

            companions = equalised(entries, companions, self.axes, self.request)
        state = self.state
        if state is None or not (columns := state.buffer.columns(entries)):
            if not any(entry.values.size for _, entry in entries):
                schema = state.schema if state else Schema.of(entries, companions, self.axes)
                pool(entries, companions, self.axes, None)  # These two only check the empty batch.
                schema.holding(entries, self.axes)
                return
            state = self.state_for(entries, companions)
            columns = 0 if state is self.state else state.buffer.columns(entries)
        # A batch may wait in the buffer only if scanning it later cannot raise an error.
        waits = columns and self.request.nan_policy != "raise"
        if (
            columns and not waits and state.grouping
        ):  # A scan would merge the tallies of all groups.
            waits = not any(np.isnan(to_numpy(x.values, x.dtype)).any() for _, x in entries)
        if companions[0] is not NO_COMPANIONS or state.buffer.is_accompanied:
            companions = refusals.matched(companions, state.schema)
            waits = waits and can_wait(companions)
            if waits and self._compares_slices:
                waits = state.buffer.shares_companions(entries, companions)
        if waits and state.buffered + columns <= min(state.buffer.room, state.allowed):
            if grouping := state.grouping:
                grouping, companions = grouping.numbered(companions)
                refusals.check_room(state, grouping)
            state.buffer.write(entries, companions, state.buffered)
            self.state = ReducerState._make((*state[:4], grouping, state.buffered + columns))
        elif state.buffered and (waits or state.allowed < math.inf):
            with self.undoing(state):
                self.state = state.flushed()
            self.add(entries, companions, True)
        elif state.grouping or self._compares_slices:  # Neither can reuse the buffer's cuts.
            self.scan(state, state.buffer.source(entries, companions))
        else:
            with self.undoing(state):
                self.state = state.scanned(*state.buffer.cut(entries, companions, state.chunking))

    def scan(self, state: ReducerState, batch: Source) -> None:
        """Count a batch at once, with any new labels that it has."""
        state = self.with_labels_of(state, batch)
        with self.undoing(state):
            self.state = state.scanned(batch)

    def with_labels_of(self, state: ReducerState, batch: Source) -> ReducerState:
        """Return a state that knows the labels of a batch, if the data has labels."""
        if not state.grouping:
            return state
        grouping = state.grouping.with_source(batch, self.request)
        refusals.check_room(state, grouping)
        return state._replace(grouping=grouping)

    def state_for(self, entries: Entries, companions: Sequence[Companions]) -> ReducerState:
        """Return the state, or a new one, with a dtype that holds these arrays."""
        if self.state is None:
            return self.empty_state(Schema.of(entries, companions, self.axes))
        return self.state.widened(self.state.schema.holding(entries, self.axes), "this batch")

    def empty_state(self, schema: Schema, tails: bool | None = None) -> ReducerState:
        """Return the state of no data. `Retention` describes `tails`."""
        if schema.weighted:
            refusals.check_weighable(self.retention, "weights")
        return ReducerState.empty(schema, self.axes, self.retention.replace(tails=tails))

    def clear(self) -> None:
        stores, self.state, self.names, self.group_names = self.stores, None, None, ()
        self.files = None
        for store in stores:
            store.rewind()

    @contextmanager
    def undoing(self, state: ReducerState) -> Iterator[None]:
        """If a change to `state` fails, free the storage that it took."""
        try:
            yield
        except BaseException:
            # An interrupt may come just after the change, which must then stand.
            for accumulator in (self.state or state).accumulators:
                accumulator.restore()
            raise
