"""What a meter keeps of data of up to 16 bits, or under `rtol`: a count of each code."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.pool import default_threads
from ogive.inputs.store import Mark, Store
from ogive.kernels.paged import Packed, Paged
from ogive.kernels.tables import COUNT, COUNTS
from ogive.stats.accumulators.base import Accumulator, chunk_in, counts_in, dumped
from ogive.stats.accumulators.saved import array_in, require
from ogive.stats.builder import ResultBuilder
from ogive.stats.plans.coded import Coded
from ogive.stats.plans.count_or_retain import (
    CodeCounts,
    CountOrRetain,
    PackedChunk,
    in_memory,
    slices_of,
    with_dense_counters,
)
from ogive.stats.request import Request

R = TypeVar("R")

_CHUNK_BYTES = 512
"""About what Python's objects take for each chunk."""
_NOT_WORTH_COMPACTING = 1 << 18


class CountersAccumulator(Accumulator):
    """Batches add chunks of values or of packed counters, which are compacted from time to time."""

    name = "counters"
    store: Store

    def __init__(self, coded: Coded, store: Store, request: Request, spare: int) -> None:
        """Counters that are likely to fit `spare` bytes stay dense, which is the fastest."""
        self.coded, self.store, self._request = coded, store, request
        self.dense = coded.reduction.slices * coded.dense_bytes() <= spare
        self.plan = CountOrRetain(coded, None, self.dense)
        self._tally = CodeCounts()
        self._compacted = 0
        """The bytes that it took when it was last compacted."""

    def scanning(self, lasting: bool) -> CountOrRetain:
        finds_nan = self._request.nan_policy == "raise"
        return CountOrRetain(self.coded, self._writable(lasting), self.dense, finds_nan)

    def tally(self) -> CodeCounts:
        return self._tally

    def has_nan(self) -> bool:
        return self._tally.has_nan

    def plus(self, tally: CodeCounts) -> Self:
        tally.merge(self._tally)
        return self._with(_tally=tally, _mark=self.store.mark)

    def compacted(self) -> Self:
        """Once it has grown threefold, count everything into one set of packed counters.

        Compacting takes time in proportion to the counters, which so much new data repays. The
        result goes to a new store, and the old one is freed when no keeper uses it any more.
        """
        coded, tally = self.coded, self._tally
        nbytes = sum(self._mark) + _CHUNK_BYTES * (len(tally.values) + len(tally.packed))
        expected = self._compacted or coded.packed_bytes * coded.reduction.slices
        growth = 1.5 if self.store.overfull else 3
        if nbytes < max(growth * expected, _NOT_WORTH_COMPACTING):
            return self
        store, compact = self.store.empty_like(), CodeCounts()
        plan = CountOrRetain(coded, store)
        try:
            self._each(lambda rows, paged: plan.add_packed(compact, rows.start, paged.packed()))
        except BaseException:
            store.rewind(Mark())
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

    def fill(self, results: ResultBuilder, first: Accumulator, slices: range | None = None) -> None:
        """Put its findings into `results`. `first` is the keeper of moments, if there is one."""
        moments = None if isinstance(first, CountersAccumulator) else first.tally().table

        def finish(rows: range, paged: Paged) -> None:
            own = None if moments is None else moments[:, rows.start : rows.stop]
            found = self.coded.finish(paged, own)
            found = found if self._request.moments else replace(found, moments=None)
            results.put(rows.start, len(rows), found)

        results.rtol = self.coded.rtol
        self._each(finish, slices)

    def dump(self) -> dict[str, Any]:
        """The chunks are read one at a time, as they are asked for."""
        dtype, packed = self.coded.reduction.dtype, self._tally.all_packed()
        return {
            "chunks": (dumped(chunk, dtype) for chunk in self._tally.values),
            "packed": ({"first": x.first, **x.read(slices_of(x))._asdict()} for x in packed),
        }

    def read(self, dump: Mapping[str, Any]) -> CodeCounts:
        plan, tally = self.scanning(True), CodeCounts()
        if "places" in dump:
            plan.add_listed(tally, *self._listed_in(dump))
            return tally
        for saved in dump["chunks"]:
            tally.values.append(plan.retain.kept(chunk_in(saved, self.coded.reduction)))
        for saved in dump["packed"]:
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

    def _listed_in(self, dump: Mapping[str, Any]) -> tuple[Array, Array, Array]:
        """Return the counts, places and totals of format 1, which lists each counter in use."""
        grid, slices = self.coded.grid, self.coded.reduction.slices
        counts, places = counts_in(dump, slices), array_in(dump, "places", np.int64, (None,))
        totals, codes = array_in(dump, "totals", np.int64, places.shape), grid.pages << grid.bits
        require((np.diff(places, prepend=-1, append=slices * codes) > 0).all(), "places")
        sums = np.zeros(slices, np.int64)
        np.add.at(sums, places // codes, totals)
        require((totals > 0).all() and np.array_equal(sums, counts[COUNT]), "totals")
        return counts, places, totals
