"""A count of each value for data of up to 16 bits, or of each rounded value under `rtol`."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.pool import default_threads
from ogive.inputs.source import Chunking, Source
from ogive.inputs.store import Store
from ogive.kernels.paged import Packed, Paged
from ogive.kernels.tables import COUNT, COUNTS
from ogive.stats.accumulators.base import Accumulator, Put, Retention
from ogive.stats.accumulators.placement import Placement, placed_runs
from ogive.stats.accumulators.saved import array_in, counts_in, require
from ogive.stats.accumulators.values import chunk_in, chunk_state
from ogive.stats.plans.coded import Coded
from ogive.stats.plans.count_or_retain import (
    CodeCounts,
    CountOrRetain,
    PackedChunk,
    in_memory,
    slices_of,
    with_dense_counters,
)
from ogive.stats.plans.tail import tail_depths

R = TypeVar("R")

_CHUNK_BYTES = 512
"""About what Python's objects take for each chunk."""
_NOT_WORTH_COMPACTING = 1 << 18
_NOT_WORTH_SAVING = 4 << 20
_LONGEST_WHOLE = 1 << 24
"""The most values of a slice that are put in one block."""


class CountersAccumulator(Accumulator):
    """Batches add chunks of values or of packed counters, which are compacted from time to time."""

    name = "counters"
    store: Store

    def __init__(self, coded: Coded, retention: Retention) -> None:
        """Unlike retained values, counters never raise an error for lack of room."""
        reduction, request, meters = coded.reduction, retention.request, retention.budget.meters
        most_held = math.inf
        if retention.max_count and len(reduction.q):
            # It stays exact past max_count, so it cannot drop all but the tails. While there is
            # disk, it does keep to the memory that the tails of float32 would take.
            keys = reduction.slices * sum(tail_depths(reduction.q, retention.max_count).values())
            most_held = max(4 * keys, _NOT_WORTH_SAVING // meters)
        self.coded, self.rtol, self._request = coded, coded.rtol, request
        self.store = Store(retention.budget, None, most_held)
        spare = min(_NOT_WORTH_SAVING, request.memory // (32 * meters))
        self.dense = reduction.slices * coded.dense_bytes() <= spare
        """Whether the counters are few enough to stay unpacked, which is the fastest."""
        self.plan = CountOrRetain(coded, None, self.dense)
        self._tally = CodeCounts()
        self._compacted = 0
        """The bytes that it took when it was last compacted."""

    def plan_for_batch(self, keep: bool) -> CountOrRetain:
        finds_nan = self._request.nan_policy == "raise"
        return CountOrRetain(self.coded, self._writable(keep), self.dense, finds_nan)

    def adapted(self, chunking: Chunking, batch: Source) -> Chunking:
        """A block across many slices would have too few values of each to count them at once."""
        slices, enough = self.coded.reduction.slices, self.coded.worth_counting
        too_thin = chunking.block // slices < enough <= batch.size // slices <= _LONGEST_WHOLE
        if too_thin and not (self.dense or batch.on_device):
            return chunking._replace(whole=True)
        return chunking

    def tally(self) -> CodeCounts:
        return self._tally

    def has_nan(self) -> bool:
        return self._tally.has_nan

    def add(self, tally: CodeCounts) -> Self:
        tally.merge(self._tally)
        return self._with(_tally=tally, _mark=self.store.mark)

    def compacted(self) -> Self:
        """Once it has grown threefold, count everything into one set of packed counters.

        Compacting takes time in proportion to the counters, which so much new data repays. The
        result goes to a new store, and the old one is freed when nothing refers to it any more.
        """
        coded, tally = self.coded, self._tally
        chunks = len(tally.values) + len(tally.sorted) + len(tally.packed)
        nbytes = sum(self._mark) + _CHUNK_BYTES * chunks
        expected = self._compacted or coded.packed_bytes * coded.reduction.slices
        growth = 1.5 if self.store.overfull else 3
        if nbytes < max(growth * expected, _NOT_WORTH_COMPACTING):
            return self
        store, compact = self.store.empty_like(), CodeCounts()
        plan = CountOrRetain(coded, store)
        try:
            self._each(lambda rows, paged: plan.add_packed(compact, rows.start, paged.packed()))
        except BaseException:
            store.rewind()
            raise
        nbytes = sum(store.mark) + _CHUNK_BYTES * len(compact.packed)
        return self._with(store=store, _tally=compact, _mark=store.mark, _compacted=nbytes)

    def _each(self, work: Callable[[range, Paged], R], slices: range | None = None) -> list[R]:
        slices, threads = slices or range(self.coded.reduction.slices), self._request.threads
        return with_dense_counters(
            work, self.coded, self._tally, slices, threads or default_threads()
        )

    def packed(self, slices: range) -> list[PackedChunk]:
        """Return the counters of some slices, in memory."""
        return self._each(lambda rows, paged: in_memory(rows.start, paged), slices)

    def finish(
        self, put: Put, accumulators: Sequence[Accumulator], slices: range | None = None
    ) -> None:
        moments = accumulators[0].tally().table if self.rtol else None

        def finish(rows: range, paged: Paged) -> None:
            part = slice(rows.start, rows.stop)
            put(part, self.coded.finish(paged, None if moments is None else moments[:, part]))

        self._each(finish, slices)

    def for_levels(self, q: Array, count: int) -> Self:
        coded = copy.copy(self.coded)
        coded.reduction = coded.reduction.replace(q=q)
        return self._with(coded=coded)

    def shared_state(self) -> dict[str, Any]:
        return {"chunks": [], "packed": []}

    def state(self) -> dict[str, Any]:
        """The chunks are read one at a time, as they are asked for."""
        if self.coded.reduction.groups:  # One table for all slices is easy to put in another order.
            return {"chunks": [], "packed": [{"first": 0, **self._all_packed()._asdict()}]}
        dtype, packed = self.coded.reduction.dtype, self._tally.all_packed()
        return {
            "chunks": (chunk_state(chunk, dtype) for chunk in self._tally.values),
            "packed": ({"first": x.first, **x.read(slices_of(x))._asdict()} for x in packed),
        }

    def _all_packed(self) -> Packed:
        _, counts, starts, words = zip(
            *self.packed(range(self.coded.reduction.slices)), strict=True
        )
        sizes = np.concatenate([[0], *map(np.diff, starts)])
        return Packed(np.concatenate(counts), np.cumsum(sizes), np.concatenate(words))

    def regrouped(self, empty: Self, placement: Placement) -> Self:
        """If the groups keep their numbers, the chunks stay as they are. The store never grows."""
        if not placement.keeps_numbers:
            placed = empty._placed(self._all_packed(), placement)
            return empty.add(CodeCounts(packed=[PackedChunk(0, *placed)]))
        tally = replace(self._tally, packed=self._tally.all_packed(), dense=None)
        if empty.dense and self._tally.dense:
            tally.dense = empty.coded.start(empty.coded.reduction.slices)
            tally.dense.add_packed(0, Packed(*tally.packed.pop()[1:]))
        return self._with(coded=empty.coded, dense=empty.dense, plan=empty.plan, _tally=tally)

    def _placed(self, packed: Packed, placement: Placement) -> Packed:
        """Return the counters of all its slices, given those of the slices of `placement`."""
        slices, places = self.coded.reduction.slices, placement.slices
        counts = np.zeros((slices, COUNTS), np.int64)
        counts[places] = packed.counts
        words, sizes = placed_runs(packed.words, np.diff(packed.starts), places, slices)
        return Packed(counts, np.append(0, np.cumsum(sizes)), words)

    def load(self, state: Mapping[str, Any], placement: Placement | None = None) -> CodeCounts:
        plan, tally = self.plan_for_batch(True), CodeCounts()
        if placement is not None:
            require(not state["chunks"], "chunks")
            for saved in state["packed"]:
                packed = self._packed_in(saved)
                require(
                    not saved["first"] and len(packed.counts) == len(placement.slices), "counts"
                )
                plan.add_packed(tally, 0, self._placed(packed, placement))
            return tally
        if "places" in state:
            plan.add_listed(tally, *self._listed_in(state))
            return tally
        for saved in state["chunks"]:
            tally.values.append(plan.retain.kept(chunk_in(saved, self.coded.reduction)))
        for saved in state["packed"]:
            plan.add_packed(tally, saved["first"], self._packed_in(saved))
        return tally

    def _packed_in(self, saved: Mapping[str, Any]) -> Packed:
        counts, first = array_in(saved, "counts", np.int64, (None, COUNTS)), saved["first"]
        require(len(counts) and (counts >= 0).all(), "counts")
        last = self.coded.reduction.slices - len(counts)
        require(type(first) is int and 0 <= first <= last, "first")
        starts = array_in(saved, "starts", np.int64, (len(counts) + 1,))
        packed = Packed(counts, starts, array_in(saved, "words", np.int64, (None,)))
        require(packed.is_valid(self.coded.grid), "words")
        return packed

    def _listed_in(self, state: Mapping[str, Any]) -> tuple[Array, Array, Array]:
        """Return the counts, places and totals of format 1, which lists each counter in use."""
        grid, slices = self.coded.grid, self.coded.reduction.slices
        counts, places = counts_in(state, slices), array_in(state, "places", np.int64, (None,))
        totals, codes = array_in(state, "totals", np.int64, places.shape), grid.pages << grid.bits
        require((np.diff(places, prepend=-1, append=slices * codes) > 0).all(), "places")
        sums = np.zeros(slices, np.int64)
        np.add.at(sums, places // codes, totals)
        require((totals > 0).all() and np.array_equal(sums, counts[COUNT]), "totals")
        return counts, places, totals
