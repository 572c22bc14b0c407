"""The statistics of one meter on each of several ranks.

Every rank adds up everyone's small tallies in a reducer of its own. Retained values and tails stay
where they are: each rank scans its own in further passes, whose tallies are merged. Counters are
exchanged packed, for as many slices at a time as `memory` allows.
"""

import math
from collections.abc import Mapping, Sequence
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
from ogive.measure.metering.meter import Meter, first_difference
from ogive.measure.metering.reducer import StreamingReducer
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

Dump = Mapping[str, Any]


def distributed_stats(meter: Meter, ranks: Ranks) -> Stats:
    """Return the statistics of the meters of all ranks, and leave them as they are."""
    check_meter(meter)
    with meter._lock:
        own = meter._reducer
        message = meter._settings(), own.request.memory, own.dump(shared=True)
        settings, memories, dumps = zip(*ranks.gather(message), strict=True)
        _check_alike(settings)
        total = _summed(own, dumps)
        if (state := total.state) is None:
            raise NotComputableError("no rank's meter has seen any values; call update first")
        *others, last = state.accumulators
        if not isinstance(last, ValuesAccumulator | TailsAccumulator | CountersAccumulator):
            return total.results().stats()
        # `last` has only what was shared, and `mine` this rank's data.
        mine: Any = own.current(own.state)[-1] if own.state else None
        total.state = state._replace(accumulators=tuple(others))
        results, slices = total.results(), state.buffer.slices
        results.rtol = last.rtol
        # Every rank holds the tallies of all, and all must cut the slices into the same ranges.
        memory = min(memories) // (2 * len(dumps))
        if isinstance(last, CountersAccumulator):
            # A message is copied several times on its way.
            for some in ranges(range(slices), max(1, memory // (32 * last.coded.packed_bytes))):
                merged = last.add(ranks.merged(CodeCounts(packed=(mine or last).packed(some))))
                merged.finish(results.put, others, some)
            return results.stats()
        length = int(others[0].tally().counts[COUNT].max())
        search = _Search(ranks, own.request, length, memory)
        if isinstance(last, TailsAccumulator):
            results.put(slice(None), search.in_tails(last, mine))
        else:
            chunks = mine.tally().chunks if mine else []
            search.in_values(Retained(state.buffer.schema, chunks), results.put)
        return results.stats()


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
                total.absorb(dump)
        except OgiveError as error:
            raise type(error)(f"adding rank {rank}'s meter to those before it: {error}") from None
    return total


class _Search:
    """Finds quantiles among the values of all ranks, which stay where they are."""

    def __init__(self, ranks: Ranks, request: Request, length: int, memory: int) -> None:
        """`length` is the most values in a slice, and `memory` the bytes for one rank's tally."""
        self._ranks, self._request, self._length, self._memory = ranks, request, length, memory

    def in_values(self, source: Retained, put: Put, wanted: Array | None = None) -> None:
        """Put the quantiles of each slice, or the keys at the ranks `wanted[slice, i]`."""
        request = self._request if wanted is None else self._request.replace(absolute=False)
        reduction = planner.reduction_of(source, request).replace(length=self._length)

        def plan(part: Reduction, cropped: Retained) -> Plan[Any]:
            return distributed.counting(part, None if wanted is None else wanted[cropped.slices])

        most = math.ceil(self._memory / distributed.bytes_per_slice(reduction))
        executor = DistributedExecutor(source, request, self._ranks)
        driver.run(executor, planner.Strategy(reduction, [plan], most), put)

    def in_tails(self, shared: TailsAccumulator, own: TailsAccumulator | None) -> PlanOutput:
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

        self.in_values(Retained(schema, chunks), put, wanted)
        return found
