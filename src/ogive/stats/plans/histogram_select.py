"""Histogram select: exact quantiles of anything that can be read again.

One pass counts keys into bins. Each further pass takes the bins that hold a wanted rank, and
either collects their keys or counts them into finer bins.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.kernels import finish
from ogive.kernels.backend import backend_for
from ogive.kernels.coding import key_dtype
from ogive.kernels.pages import Allowance, Pages, logged
from ogive.kernels.tables import (
    COUNT,
    HIGH,
    INSIDE,
    LOW,
    RECORD,
    SEEN,
    SPARE,
    TIE,
    UNDER_TIE,
)
from ogive.stats.plan import Plan, PlanOutput, Reduction
from ogive.stats.plans import window
from ogive.stats.plans.counters import Counters, locate
from ogive.stats.plans.later_passes import changed_error, divide
from ogive.stats.plans.long_pieces import LongPieces

_WORTH_TIGHTENING = 1 << 17
"""More collected keys than this are filtered before they are copied for selection."""


class BinCounts:
    """The tally of a pass that counts keys into bins."""

    def __init__(self, reduction: Reduction, rows: int, bins: int, ranged: bool = False) -> None:
        self.counts = reduction.new_counts()
        self.seen = np.zeros((rows, SEEN), np.int64)
        self.seen[:, LOW], self.seen[:, HIGH] = reduction.code.high, reduction.code.low
        self.table = Counters(bins)
        self.checksums = np.zeros(reduction.slices * reduction.verify, np.uint32)
        empty = np.array([reduction.code.high, reduction.code.low], key_dtype(reduction.dtype))
        self.ranges = np.tile(empty, (bins * ranged, 1))

    def merge(self, other: Self) -> None:
        self.counts += other.counts
        for own, theirs in (self.seen, other.seen), (self.ranges, other.ranges):
            own[:, LOW] = np.minimum(own[:, LOW], theirs[:, LOW])
            own[:, HIGH] = np.maximum(own[:, HIGH], theirs[:, HIGH])
        self.seen[:, UNDER_TIE] += other.seen[:, UNDER_TIE]
        self.table.merge(other.table)
        self.checksums += other.checksums

    def add(self, block: Block, absolute: bool, windows: Array) -> None:
        table = self.table.for_adding(block.values.size)
        optional = self.checksums, self.ranges.ravel()
        count_bins = backend_for(block.device).scans.count_bins
        count_bins(block, absolute, self.counts, windows, self.seen, table, *optional)

    def bins_and_ties(self) -> tuple[Array, Array]:
        """Return the totals `[slice, bin]`, and those of each slice's two tied keys."""
        totals = self.table.totals().reshape(len(self.seen), -1)
        return totals, totals[:, -SPARE:].reshape(len(totals), 2, -1).sum(axis=2)


class _Unresolved(NamedTuple):
    """Ranks not yet found, in order of slice and key, each with an interval that holds it."""

    place: Array
    """Where its key belongs in the flat table of keys."""
    slice: Array
    bin: Array
    """The bin of the first pass that holds the interval."""
    low: Array
    high: Array
    rank: Array
    size: Array
    """Its rank among the keys in the interval, and their number; tied keys are not counted."""

    def only(self, chosen: Array) -> "_Unresolved":
        return _Unresolved(*(field[chosen] for field in self))


@dataclass
class _Search:
    """What the first pass learned, and the keys found since."""

    reduction: Reduction
    windows: Array
    stride: int
    counts: Array
    checksums: Array
    keys: Array
    weights: Array

    def continued(self, wanted: _Unresolved) -> "PlanOutput | RefinePass":
        settled = wanted.low == wanted.high
        self.keys.flat[wanted.place[settled]] = wanted.low[settled]
        if settled.all():
            return self.reduction.quantile_output(self.counts, self.keys, self.weights)
        wanted = wanted.only(~settled)
        return RefinePass(self, wanted.only(np.lexsort((wanted.low, wanted.slice))))


class HistogramSelect(LongPieces[BinCounts]):
    """The first pass, which counts all the keys into bins."""

    def __init__(self, reduction: Reduction, samples: list[Array] | None = None) -> None:
        """`samples` holds some keys of each slice, ascending."""
        bins = self.bins(reduction, samples is not None)
        self._reduction, self._stride = reduction, bins + SPARE
        if samples is None:
            self._windows = window.whole_range(reduction.code, reduction.slices, bins)
        else:
            self._windows = window.fitted(reduction.code, samples, bins)
        self._ranged = samples is not None and window.needs_ranges(samples, self._windows)
        if samples is not None and self._ranged:
            self._windows = window.separating(reduction.code, samples, bins)
        per_bin = 4 + 2 * key_dtype(reduction.dtype).itemsize * self._ranged
        self.footprint = per_bin * self._stride * reduction.slices

    @staticmethod
    def bins(reduction: Reduction, sampled: bool) -> int:
        """Return how many bins a slice gets: a power of two."""
        if sampled:
            # Few enough to stay in the L1 cache, and enough that the wanted ones hold 2 or 3%.
            wanted = min(max(256 * len(reduction.q), 1 << 13), 1 << 17, reduction.length >> 5)
        else:
            # The leading bits of a float are mostly exponent.
            wanted = min(
                1 << 18 if reduction.dtype.itemsize < 8 else 1 << 20, reduction.length >> 3
            )
        return _affordable(reduction, wanted)

    @classmethod
    def budgeted_bins(cls, reduction: Reduction) -> int:
        """Return for how many bins a sampled slice is given memory. It may get more if they fit."""
        one = reduction.replace(slices=1)
        if not one.rounds:
            return cls.bins(one, True)
        return _affordable(one, min(max(512 * len(one.q), 1 << 12), 1 << 17, one.length >> 7))

    def start(self) -> BinCounts:
        slices = self._reduction.slices
        return BinCounts(self._reduction, slices, slices * self._stride, self._ranged)

    def scan(self, tally: BinCounts, block: Block) -> None:
        tally.add(block, self._reduction.absolute, self._windows)

    def finish(self, tally: BinCounts) -> "PlanOutput | RefinePass":
        ranks, weights = self._reduction.positions(tally.counts)
        totals, ties = tally.bins_and_ties()
        past = ranks - tally.seen[:, UNDER_TIE, None]
        tied = ties.sum(axis=1, keepdims=True)
        keys = self._windows[:, TIE, None] + (past >= ties[:, :1])
        ranks -= np.where(past >= tied, tied, 0)
        place = np.flatnonzero(((past < 0) | (past >= tied)) & (tally.counts[COUNT, :, None] > 0))
        slices = place // ranks.shape[1]
        bins, rank, size = locate(totals.ravel(), slices * self._stride, ranks.flat[place])
        low, high = window.key_range(self._windows[slices], bins)
        low = np.maximum(low, tally.seen[slices, LOW])
        high = np.minimum(high, tally.seen[slices, HIGH])
        if self._ranged:
            low, high = tally.ranges[slices * self._stride + bins].T.astype(np.int64)
        search = _Search(
            self._reduction,
            self._windows,
            self._stride,
            tally.counts,
            tally.checksums,
            keys,
            weights,
        )
        return search.continued(_Unresolved(place, slices, bins, low, high, rank, size))


def _affordable(reduction: Reduction, bins: int) -> int:
    """Return a power of two of about so many bins, or fewer if memory has no room for them."""
    return 1 << max(min(bins, reduction.memory // (16 * reduction.slices)), 256).bit_length() - 1


def counting_only(reduction: Reduction) -> HistogramSelect:
    """Return the plan for a GPU, which downloads only small tables and never many keys."""
    memory = min(reduction.memory, max(4 << 20, reduction.slices << 14))
    return HistogramSelect(reduction.replace(memory=memory, collects=False))


class RefineTally(BinCounts):
    def __init__(self, reduction: Reduction, intervals: int, bins: int, limit: Allowance) -> None:
        super().__init__(reduction, intervals, bins)
        self.pages = Pages(reduction.dtype, limit)
        self.waiting = np.zeros((intervals, RECORD), self.pages.last.dtype)
        self.filled = np.zeros(intervals, np.int64)

    def merge(self, other: Self) -> None:
        super().merge(other)
        self.pages.merge(other.collected())

    def collected(self) -> Pages:
        """Return the pages, after adding the keys that still wait. Each interval is a bucket."""
        keys = self.waiting[np.arange(RECORD) < self.filled[:, None]]
        self.pages.lend([logged(keys, self.filled)])
        self.filled[:] = 0
        return self.pages


class RefinePass(LongPieces[RefineTally]):
    """A later pass, over the intervals of keys that hold the ranks which are not yet found."""

    def __init__(self, search: _Search, wanted: _Unresolved) -> None:
        reduction = search.reduction
        fresh = np.ones(len(wanted.low), bool)
        fresh[1:] = (np.diff(wanted.slice) != 0) | (np.diff(wanted.low) != 0)
        each = wanted.only(fresh)
        self._search, self._wanted, self._interval = search, wanted, np.cumsum(fresh) - 1

        key_bytes = key_dtype(reduction.dtype).itemsize
        spans = each.high - each.low
        collected, tables, drop = divide(reduction, spans, each.size, key_bytes, collected_bins=16)
        self._sizes = np.where(collected, each.size, 0)
        self._allowance = Allowance(2 * int(self._sizes.sum()) * key_bytes + reduction.memory)
        tables += 16  # Tables a power of two apart would compete for the cache.
        columns = each.low, each.high, drop, np.cumsum(tables) - tables, collected
        self._intervals = np.stack(columns, axis=1)
        self._bins = int(tables.sum())
        self.footprint = 4 * self._bins + RECORD * key_bytes * len(tables)

        self._starts = np.searchsorted(each.slice, np.arange(reduction.slices + 1))
        marked, leads = np.unique(each.slice * search.stride + each.bin, return_index=True)
        self._flags = np.zeros(reduction.slices * search.stride, np.uint8)
        self._leads = np.zeros(len(self._flags), np.uint32)
        self._flags[marked], self._leads[marked] = 1, leads

    def start(self) -> RefineTally:
        return RefineTally(
            self._search.reduction, len(self._intervals), self._bins, self._allowance
        )

    def scan(self, tally: RefineTally, block: Block) -> None:
        table = tally.table.for_adding(block.values.size)
        found = tally.seen.ravel(), table, tally.waiting.ravel(), tally.filled
        search, refine = self._search, backend_for(block.device).scans.refine
        refine(
            block, search.reduction.absolute, tally.pages, tally.counts,
            search.windows, self._flags, self._leads, self._intervals.ravel(), self._starts,
            found, tally.checksums,
        )  # fmt: skip

    def finish(self, tally: RefineTally) -> "PlanOutput | Plan[Any]":
        search, interval, totals = self._search, self._interval, tally.table.totals()
        _, _, drop, starts, collects = self._intervals.T
        if not (
            np.array_equal(tally.counts, search.counts)
            and np.array_equal(tally.checksums, search.checksums)
            and np.array_equal(np.add.reduceat(totals, starts) * collects, self._sizes)
        ):
            raise changed_error()
        wanted, drop, collected = self._wanted, drop[interval], collects[interval] > 0
        bins, rank, size = locate(totals, starts[interval], wanted.rank)
        low = wanted.low + (bins << drop)
        seen = np.where(collects[:, None], self._intervals[:, :SEEN], tally.seen)[interval]
        room = (seen[:, HIGH] - low).view(np.uint64)
        high = low + np.minimum(room, ((1 << drop) - 1).view(np.uint64)).view(np.int64)
        wanted = wanted._replace(low=np.maximum(low, seen[:, LOW]), high=high)
        if collected.any():
            keys = self._select(tally.collected(), interval[collected], wanted.only(collected))
            search.keys.flat[wanted.place[collected]] = keys
        return search.continued(wanted._replace(rank=rank, size=size).only(~collected))

    def _select(self, pages: Pages, interval: Array, wanted: _Unresolved) -> Array:
        """Return the keys of ranks in intervals that collected. Each `wanted` has its finer bin."""
        sizes, ranks, keys = self._sizes, wanted.rank, wanted.high
        if sizes.sum() > _WORTH_TIGHTENING:
            bounds = self._intervals[:, [HIGH, LOW]].copy()
            np.minimum.at(bounds[:, LOW], interval, wanted.low)
            np.maximum.at(bounds[:, HIGH], interval, wanted.high)
            fewer, about = finish.tighten(pages, bounds)
            pages.clear()
            pages, sizes = fewer, about[:, INSIDE]
            ranks = ranks - about[interval, :INSIDE].sum(axis=1)
            keys = np.where(ranks < 0, wanted.low, wanted.high)  # Keys on a bound are only counted.
        inside = (ranks >= 0) & (ranks < sizes[interval])
        places = (np.cumsum(sizes) - sizes)[interval] + ranks
        keys[inside] = finish.select(pages, sizes, places[inside])
        return keys
