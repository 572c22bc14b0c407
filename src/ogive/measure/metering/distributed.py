"""The statistics of one meter on each of several ranks.

Every rank adds up everyone's small tallies in a reducer of its own. Retained values and tails stay
where they are: each rank scans its own in further passes, whose tallies are merged. Counters are
exchanged packed, for as many slices at a time as `memory` allows.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError, NotComputableError, OgiveError
from ogive.executors import driver
from ogive.executors.distributed import DistributedExecutor
from ogive.executors.ranks import Ranks
from ogive.inputs.batch_buffer import Schema
from ogive.inputs.retained import Chunk, Retained
from ogive.inputs.store import Budget
from ogive.kernels.pages import logged
from ogive.kernels.tables import COUNT
from ogive.measure.metering.merging import Dump, absorb, dump_of
from ogive.measure.metering.meter import Meter
from ogive.measure.metering.reducer import StreamingReducer
from ogive.measure.metering.results import Results
from ogive.measure.metering.settings import first_difference
from ogive.measure.metering.state import ReducerState
from ogive.stats import planner
from ogive.stats.accumulators.base import Put
from ogive.stats.accumulators.counters import CountersAccumulator
from ogive.stats.accumulators.tails import TailsAccumulator
from ogive.stats.accumulators.values import ValuesAccumulator
from ogive.stats.plan import Plan, PlanOutput, Reduction
from ogive.stats.plans import distributed
from ogive.stats.plans.count_or_retain import CodeCounts, ranges
from ogive.stats.request import Request
from ogive.stats.result import Stats


def distributed_stats(meter: Meter, ranks: Ranks) -> Stats:
    """Return the statistics of the meters of all ranks, and leave them as they are."""
    check_meter(meter)
    with meter._lock:
        own = meter._reducer
        message = meter._settings(), own.request.memory, dump_of(own, shared=True)
        settings, memories, dumps = zip(*ranks.gather(message), strict=True)
        _check_alike(settings)
        total = _summed(own, dumps)
        if (state := total.state) is None:
            raise NotComputableError("no rank's meter has seen any values; call update first")
        *others, last = state.accumulators
        results = Results(total)
        is_spread = isinstance(last, ValuesAccumulator | TailsAccumulator | CountersAccumulator)
        results.finish(others if is_spread else state.accumulators)
        results.builder.rtol = last.rtol
        if is_spread and results.has_slices:
            # Every rank holds the tallies of all, and all must cut the slices into the same ranges.
            search = _Search(ranks, own.request, state, min(memories) // (2 * len(dumps)))
            search.finish(own.state, results)
        return results.builder.stats()


def check_meter(meter: object) -> None:
    if not isinstance(meter, Meter):
        raise ArgumentTypeError(
            f"meter must be an og.Meter, not a {type(meter).__name__}; "
            "give each rank's data to its own with update"
        )


def _check_alike(settings: Sequence[Dump]) -> None:
    for rank, each in enumerate(settings):
        if key := first_difference(settings[0], each):
            raise ArgumentError(
                f"rank {rank} has {key}={each[key]!r}, but rank 0 has {key}={settings[0][key]!r}; "
                "make every rank's meter with the same settings"
            )


def _summed(like: StreamingReducer, dumps: Sequence[Dump | None]) -> StreamingReducer:
    total = StreamingReducer(like.axes, like.retention.replace(budget=Budget(0, 0, None)))
    for rank, dump in enumerate(dumps):
        try:
            if dump:
                absorb(total, dump)
        except OgiveError as error:
            raise type(error)(f"adding rank {rank}'s meter to those before it: {error}") from None
    return total


class _Search:
    """Finds quantiles among the values of all ranks, which stay where they are."""

    def __init__(self, ranks: Ranks, request: Request, total: ReducerState, memory: int) -> None:
        """`total` has what the ranks shared, and `memory` is the bytes for one rank's tally."""
        self._ranks, self._request, self._shared, self._memory = ranks, request, total, memory

    def finish(self, own: ReducerState | None, results: Results) -> None:
        """Put the output of the last accumulator, given the state of this rank."""
        shared = self._shared.accumulators[-1]
        mine: Any = own.current()[-1] if own else None
        labels = own.grouping.labels if own and own.grouping else []
        if isinstance(shared, ValuesAccumulator):
            source = results.retained(mine.tally().chunks if mine else [], labels)
            return self._in_values(source, results.builder.put)
        if mine and self._shared.grouping:
            _, placement = self._shared.grouping.with_labels(labels)
            mine = mine.regrouped(self._shared.emptied().accumulators[-1], placement)
        if isinstance(shared, CountersAccumulator):
            return self._in_counters(shared, mine or shared, results.put)
        assert isinstance(shared, TailsAccumulator)
        return results.put(slice(None), self._in_tails(shared, mine))

    def _in_counters(self, shared: CountersAccumulator, own: CountersAccumulator, put: Put) -> None:
        # A message is copied several times on its way.
        step = max(1, self._memory // (32 * shared.coded.packed_bytes))
        for some in ranges(range(shared.coded.reduction.slices), step):
            merged = shared.add(self._ranks.merged(CodeCounts(packed=own.packed(some))))
            merged.finish(put, self._shared.accumulators, some)

    def _in_values(self, source: Retained, put: Put, wanted: Array | None = None) -> None:
        """Put the quantiles of each slice, or the keys at the ranks `wanted[slice, i]`."""
        request = self._request if wanted is None else self._request.replace(absolute=False)
        length = int(self._shared.accumulators[0].tally().counts[COUNT].max())
        reduction = planner.reduction_of(source, request).replace(length=length)

        def plan(part: Reduction, cropped: Retained) -> Plan[Any]:
            return distributed.counting(part, None if wanted is None else wanted[cropped.slices])

        most = math.ceil(self._memory / distributed.bytes_per_slice(reduction))
        whole = planner.Strategy(reduction, [plan], most)
        for strategy in planner.by_group(whole, source) if source.grouped else [whole]:
            driver.run(DistributedExecutor(source, request, self._ranks), strategy, put)

    def _in_tails(self, shared: TailsAccumulator, own: TailsAccumulator | None) -> PlanOutput:
        """Return the quantiles, given everyone's counts and bounds and this rank's keys."""
        tails = distributed.DistributedTails(shared.plan, self._total, self._keys_at)
        tails.merge(shared.tally())  # type: ignore[arg-type]
        if own:
            state = own.state()
            tails.lend([logged(state["keys"], state["sizes"])])
        return shared.plan.finish(tails)

    def _total(self, counts: Array) -> Array:
        total: Array = np.sum(self._ranks.gather(counts), axis=0)
        return total

    def _keys_at(self, keys: list[Array], wanted: Array) -> Array:
        chunks = [Chunk(i, each[None], None, None) for i, each in enumerate(keys) if len(each)]
        schema, found = Schema(dtypes.of(keys[0].dtype), (len(keys),), ()), np.empty_like(wanted)

        def put(slices: slice | Array, output: PlanOutput) -> None:
            found[slices] = output.tables["quantiles"]

        self._in_values(Retained(schema, chunks), put, wanted)
        return found
