"""The statistics of one meter on each of several ranks.

Each rank adds up everyone's tallies in a ledger of its own. Values that a meter keeps stay where
they are: each rank runs the further passes over its own, and their tallies are merged in turn.
Counters are exchanged packed, for as many slices at a time as `memory` allows.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError, NotComputableError, OgiveError
from ogive.executors import driver
from ogive.executors.ranks import Ranks
from ogive.inputs.batch_buffer import Form
from ogive.inputs.retained import Chunk, Retained
from ogive.inputs.store import Budget
from ogive.kernels.pages import logged
from ogive.kernels.tables import COUNT
from ogive.measure.metering.meter import Meter
from ogive.measure.metering.reducer import StreamingReducer
from ogive.stats.accumulators.base import TailsAccumulator, ValuesAccumulator
from ogive.stats.accumulators.counters import CountersAccumulator
from ogive.stats.plan import PlanOutput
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
        dump = own.dump()
        settings, memories, dumps = zip(
            *ranks.gather((meter._settings(), own.request.memory, dump and _without_values(dump))),
            strict=True,
        )
        _check_alike(settings)
        total = _summed(own, dumps)
        if (state := total.state) is None:
            raise NotComputableError("no rank's meter has seen any values; call update first")
        last = state.accumulators[-1]
        if not isinstance(last, ValuesAccumulator | TailsAccumulator | CountersAccumulator):
            return total.results().stats()
        total.state = state._replace(accumulators=state.accumulators[:-1])
        results, slices = total.results(), state.buffer.slices
        # Every rank holds the tallies of all, and all must take the slices in the same groups.
        memory = min(memories) // (2 * len(dumps))
        if isinstance(last, CountersAccumulator):
            mine = own.settled(own.state)[-1] if own.state else last
            assert isinstance(mine, CountersAccumulator)
            # A message is copied several times on its way.
            for some in ranges(range(slices), max(1, memory // (32 * last.coded.packed_bytes))):
                everyones = last.plus(ranks.merged(CodeCounts(packed=mine.packed(some))))
                everyones.fill(results, state.accumulators[0], some)
            return results.stats()
        length = int(state.accumulators[0].tally().counts[COUNT].max())
        passes = _Passes(ranks, own.request, length, memory)
        if isinstance(last, TailsAccumulator):
            results.put(0, slices, passes.over_tails(last, dump and dump["kept"][last.name]))
        else:
            chunks = own.settled(own.state)[-1].tally().chunks if own.state else []
            for group, found in passes.over(state.buffer.form.dtype, slices, chunks):
                results.put(group.start, group.stop - group.start, found)
        return results.stats()


def check_meter(meter: object) -> None:
    if not isinstance(meter, Meter):
        raise ArgumentTypeError(
            f"meter must be an og.Meter, not a {type(meter).__name__}; "
            "give each rank's data to its own with update"
        )


def _without_values(dump: Dump) -> Dump:
    kept = dict(dump["kept"])
    if ValuesAccumulator.name in kept:
        kept[ValuesAccumulator.name] = {"chunks": []}
    if CountersAccumulator.name in kept:
        kept[CountersAccumulator.name] = {"chunks": [], "packed": []}
    if tails := kept.get(TailsAccumulator.name):
        kept[TailsAccumulator.name] = tails | {
            "sizes": tails["sizes"] * 0,
            "keys": tails["keys"][:0],
        }
    return {**dump, "kept": kept}


def _check_alike(settings: Sequence[Dump]) -> None:
    for rank, each in enumerate(settings):
        for key, first in settings[0].items():
            if each[key] != first and (first == first or each[key] == each[key]):  # Not both NaN.
                raise ArgumentError(
                    f"rank {rank} has {key}={each[key]!r}, but rank 0 has {key}={first!r}; "
                    "make every rank's meter with the same settings"
                )


def _summed(like: StreamingReducer, dumps: Sequence[Dump | None]) -> StreamingReducer:
    total = StreamingReducer(like.request, like.axes, Budget(0, 0, None), like.rtol, like.max_count)
    for rank, dump in enumerate(dumps):
        try:
            if dump:
                total.absorb(dump)
        except OgiveError as error:
            raise type(error)(f"adding rank {rank}'s meter to those before it: {error}") from None
    return total


class _Passes:
    def __init__(self, ranks: Ranks, request: Request, length: int, memory: int) -> None:
        """`length` is the most values in a slice, and `memory` the bytes for one rank's tally."""
        self._ranks, self._length, self._memory = ranks, length, memory
        self._request = replace(request, moments=False, histogram=False)

    def over(
        self, dtype: dtypes.DType, slices: int, chunks: Sequence[Chunk], wanted: Array | None = None
    ) -> Iterator[tuple[slice, PlanOutput]]:
        """Yield the quantiles of each group of slices, or the keys at `wanted[slice, i]`."""
        source = Retained(Form(dtype, (slices,), (slices,)), chunks)
        request = self._request if wanted is None else replace(self._request, absolute=False)
        reduction = driver.reduction_of(source, request)._replace(length=self._length)
        most = math.ceil(self._memory / distributed.bytes_per_slice(reduction))
        for first in range(0, slices, most):
            group = slice(first, min(first + most, slices))
            part, asked = source.crop((group,)), reduction._replace(slices=group.stop - first)
            outcome: Any = distributed.counting(asked, None if wanted is None else wanted[group])
            while not isinstance(outcome, PlanOutput):
                chunking = driver.chunking_for([outcome], part, request)
                (tally,) = driver.run([outcome], part, chunking, request)
                outcome = outcome.finish(self._ranks.merged(tally))
            yield group, outcome

    def over_tails(self, accumulator: TailsAccumulator, own: Dump | None) -> PlanOutput:
        """Return the quantiles, given everyone's counts and bounds and this rank's dump."""
        tails = distributed.TailsApart(accumulator.plan, self._total, self._search)
        tails.merge(accumulator.tally())  # type: ignore[arg-type]
        if own:
            tails.lend([logged(own["keys"], own["sizes"])])
        return accumulator.plan.finish(tails)

    def _total(self, counts: Array) -> Array:
        total: Array = np.sum(self._ranks.gather(counts), axis=0)
        return total

    def _search(self, keys: list[Array], wanted: Array) -> Array:
        chunks = [Chunk(i, each[None], None, None) for i, each in enumerate(keys) if len(each)]
        found = np.empty_like(wanted)
        for group, findings in self.over(dtypes.of(keys[0].dtype), len(keys), chunks, wanted):
            found[group] = findings.answers
        return found
