"""Record select: exact quantiles of values that have weights, or labels in any order.

It is histogram select over records of a key, a slice and a weight. One pass counts them into bins.
Each further pass takes the bins that hold a quantile, and collects their records or counts them
more finely. Short slices skip the counting, and have all their records collected.
"""

import copy
import math
from abc import abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.kernels import record_tables
from ogive.kernels.coding import key_dtype
from ogive.kernels.cpu import record_bins
from ogive.kernels.cpu.loading import key_type
from ogive.kernels.cpu.record_bins import Windows
from ogive.kernels.pages import Allowance
from ogive.kernels.record_tables import Collected, WeightTotals
from ogive.kernels.tables import COUNT, HIGH, LOW
from ogive.stats.plan import Plan, PlanOutput, Reduction
from ogive.stats.plans import window
from ogive.stats.plans.counters import Counters
from ogive.stats.plans.later_passes import changed_error, divide
from ogive.stats.plans.record_sample import Fit
from ogive.stats.plans.record_targets import Targets

_CACHED_BINS = 1 << 17
"""So many bins, of all slices together, stay in the cache."""
_MOST_BINS = 1 << 30
_FINER_BITS = 12
_VALUES_PER_BIN = 32
"""A piece has this many values for each bin, to repay making and merging its tally."""
_LONG_PIECE = 1 << 21
_NO_SCALES = np.empty(0)


def _bytes_per_bin(reduction: Reduction, ranged: bool) -> int:
    """Return what a bin takes in a tally."""
    return 4 + 16 * reduction.weighted + 2 * key_dtype(reduction.dtype).itemsize * ranged


def _target_bytes(reduction: Reduction) -> int:
    """Return about what a slice's counts, totals and targets take while a pass is finished."""
    return 64 + 96 * reduction.weighted + 192 * len(reduction.q)


class RecordTally:
    """The tally of any pass. What a pass has no use for is empty."""

    def __init__(
        self, reduction: Reduction, bins: int, ranged: bool, totals: int, allowance: Allowance
    ) -> None:
        self.counts = reduction.new_counts()
        self.checksum = np.zeros(int(reduction.verify), np.uint32)
        self.totals = WeightTotals(totals * reduction.weighted)
        self.records = Collected(reduction.dtype, reduction.weighted, allowance)
        self.counters, self._sums = Counters(bins), np.zeros((2, bins * reduction.weighted))
        self.ranges = np.empty((bins * ranged, 2), key_dtype(reduction.dtype))
        self.ranges[:, LOW], self.ranges[:, HIGH] = reduction.code.high, reduction.code.low

    def merge(self, other: Self) -> None:
        self.counts += other.counts
        self.checksum += other.checksum
        self.totals.merge(other.totals)
        self.records.merge(other.records)
        self.counters.merge(other.counters)
        with np.errstate(
            over="ignore", invalid="ignore"
        ):  # Such weights are scaled and read again.
            self._sums += other._sums
        np.minimum(self.ranges[:, LOW], other.ranges[:, LOW], out=self.ranges[:, LOW])
        np.maximum(self.ranges[:, HIGH], other.ranges[:, HIGH], out=self.ranges[:, HIGH])

    def bins(self, values: int) -> Any:
        """Return the `Bins` to which a kernel may add so many values."""
        return self.counters.for_adding(values), *self._sums, self.ranges.ravel()

    def weights(self) -> Array:
        weights: Array = self._sums[0] + self._sums[1]
        return weights


class _Pass(Plan[RecordTally]):
    scatters = True

    def __init__(
        self,
        reduction: Reduction,
        bins: int = 0,
        ranged: bool = False,
        records: int = 0,
        scales: Array = _NO_SCALES,
    ) -> None:
        """Its tallies have so many `bins`, and may together collect so many `records`."""
        self._reduction, self._bins, self._ranged, self._scales = reduction, bins, ranged, scales
        self._allowance = Allowance(records)
        self.ordered = reduction.weighted
        self.footprint = bins * _bytes_per_bin(reduction, ranged) + 72 * reduction.slices
        # Sixteen pieces are enough to share among threads, and making their tallies takes time.
        enough = min(reduction.length * reduction.slices // 16, _LONG_PIECE)
        self.least_piece = max(_VALUES_PER_BIN * (bins + reduction.slices), enough)

    def start(self) -> RecordTally:
        return RecordTally(self._reduction, self._bins, self._ranged, 0, self._allowance)

    def _reading(self, tally: RecordTally) -> Any:
        return tally.counts, self._scales, tally.checksum


class GatherRecords(_Pass):
    """Collects every record. If they turn out to be too many, they are counted instead."""

    gathers = True

    def __init__(self, reduction: Reduction) -> None:
        each = Collected.bytes_per_record(reduction.dtype, reduction.weighted)
        self._most = 2 * reduction.memory // each
        super().__init__(reduction.replace(verify=False), records=self._most)
        self._verify, self.least_piece = reduction.verify, 1

    @staticmethod
    def bytes_per_slice(reduction: Reduction) -> int:
        each = Collected.bytes_per_record(reduction.dtype, reduction.weighted)
        return reduction.length * each + _target_bytes(reduction)

    def scan(self, tally: RecordTally, block: Block) -> None:
        if not tally.records.is_full:
            arguments = self._reduction.absolute, self._reading(tally), *record_tables.EVERYTHING
            for records, n in record_tables.sifted(block, *arguments):
                tally.records.add(records, n)

    def finish(self, tally: RecordTally) -> PlanOutput | Plan[Any]:
        reduction, records = self._reduction, tally.records
        if records.size > self._most:
            length = max(reduction.length, records.size)
            return CountRecords(reduction.replace(length=length, verify=self._verify))
        tally.counts[COUNT] = sizes = records.sizes(reduction.slices)
        targets = Targets(reduction, tally.counts, records.totals(reduction.slices))
        places = targets.places()
        targets.select(places, places // targets.per_slice, records, sizes)
        return targets.output()


class _Search(NamedTuple):
    """What later passes need of the first."""

    targets: Targets
    windows: Windows
    scales: Array
    checksum: Array


def _rows(windows: Windows, slices: Array) -> Array:
    """Return the windows of some slices, or the one that they share."""
    return windows.table if len(windows.table) == 1 else windows.table[slices]


class CountRecords(_Pass):
    """The first pass, which counts all the records into bins."""

    def __init__(
        self, reduction: Reduction, fit: Fit | None = None, scales: Array = _NO_SCALES
    ) -> None:
        code, bins = reduction.code, self._bins_per_slice(reduction, fit)
        if fit is None or code.high - code.low < bins:
            self._windows, ranged = Windows(window.whole_range(code, 1, bins), bins, False), False
        else:
            table = (window.spanning if fit.narrow else window.fitted)(code, fit.samples, bins)
            self._windows = Windows(table, bins, fit.narrow)
            ranged = window.needs_ranges(fit.samples, table)
        super().__init__(reduction, bins * reduction.slices, ranged, 0, scales)

    @staticmethod
    def _least_bins(reduction: Reduction) -> int:
        """Return the bins that about balance the memory of counting with that of collecting."""
        balanced = 2 * math.isqrt(reduction.length * len(reduction.q))
        return 1 << min(max(balanced, 16), 1024).bit_length() - 1

    @classmethod
    def bytes_per_slice(cls, reduction: Reduction) -> int:
        counting = cls._least_bins(reduction) * (_bytes_per_bin(reduction, False) + 16)
        return counting + _target_bytes(reduction)

    @classmethod
    def _bins_per_slice(cls, reduction: Reduction, fit: Fit | None) -> int:
        slices, code = reduction.slices, reduction.code
        wanted = 1 << 16  # The leading bits of a float are mostly exponent.
        if fit:
            wanted = min(wanted, max(len(reduction.q), 2) << 11, _CACHED_BINS // slices)
        wanted = max(min(wanted, reduction.length >> 5), cls._least_bins(reduction))
        affordable = reduction.memory // (_bytes_per_bin(reduction, False) + 16)
        bins = min(wanted, min(affordable, _MOST_BINS) // slices, code.high - code.low + 1)
        return 1 << max(bins, 16).bit_length() - 1

    def start(self) -> RecordTally:
        reduction = self._reduction
        return RecordTally(reduction, self._bins, self._ranged, reduction.slices, self._allowance)

    def scan(self, tally: RecordTally, block: Block) -> None:
        record_tables.count(
            block, self._reduction.absolute, self._reading(tally),
            self._windows, tally.bins(block.values.size), tally.totals.table,
        )  # fmt: skip

    def finish(self, tally: RecordTally) -> PlanOutput | Plan[Any]:
        reduction, stride, code = self._reduction, self._windows.bins, self._reduction.code
        if (scales := tally.totals.scales()) is not None:
            if len(self._scales):
                raise changed_error()
            again = copy.copy(self)
            again._scales = scales
            return again
        sizes = tally.counters.totals()
        tally.counts[COUNT] = sizes.reshape(-1, stride).sum(axis=1)
        targets = Targets(reduction, tally.counts, tally.totals)
        places, starts = targets.places(), np.arange(reduction.slices + 1) * stride
        found = targets.locate(places, places // targets.per_slice, starts, sizes, tally.weights())
        if self._ranged:
            low, high = tally.ranges[found].T.astype(np.int64)
        else:
            ends = window.key_range(_rows(self._windows, found // stride), found % stride)
            low, high = np.clip(ends, code.low, code.high)
        search = _Search(targets, self._windows, self._scales, tally.checksum)
        return _continued(search, places, found, low, high, sizes[found])


def _continued(
    search: _Search, places: Array, bins: Array, low: Array, high: Array, sizes: Array
) -> PlanOutput | Plan[Any]:
    """Return what follows once the targets at `places` are known to lie in these bins."""
    targets, unsettled = search.targets, low < high
    targets.keys[places] = low
    if unsettled.any():
        return RefineRecords(search, *(x[unsettled] for x in (places, bins, low, high, sizes)))
    windows, ends = targets.unsummed()
    return SumWindows(search, windows, ends) if len(windows) else targets.output()


class _LaterPass(_Pass):
    """A pass that looks only at the records in some intervals of keys."""

    def _restrict(self, search: _Search, slices: Array, low: Array, high: Array) -> None:
        """Set the intervals, which are disjoint and in order of slice and key."""
        self._search, count = search, self._reduction.slices
        first, last = (window.bins_of(_rows(search.windows, slices), x) for x in (low, high))
        lengths = last - first + 1
        offsets = slices * search.windows.bins + first - (np.cumsum(lengths) - lengths)
        flags = np.zeros(count * search.windows.bins, np.uint8)
        flags[np.repeat(offsets, lengths) + np.arange(lengths.sum())] = 1
        self._intervals = np.searchsorted(slices, np.arange(count + 1)), low, high, flags

    def scan(self, tally: RecordTally, block: Block) -> None:
        bins, absolute = tally.bins(block.values.size), self._reduction.absolute
        sieve = self._search.windows, self._intervals
        for records, n in record_tables.sifted(block, absolute, self._reading(tally), *sieve):
            self._take(tally, records, n, bins)

    @abstractmethod
    def _take(self, tally: RecordTally, records: Any, n: int, bins: Any) -> None:
        """Add `n` records, whose buckets are their intervals, to the tally or its `bins`."""

    def _check_unchanged(self, tally: RecordTally) -> None:
        before = self._search.targets.counts[COUNT + 1 :]
        if self._reduction.verify and not (
            tally.checksum == self._search.checksum
            and np.array_equal(tally.counts[COUNT + 1 :], before)
        ):
            raise changed_error()


class RefineRecords(_LaterPass):
    """Collects the records of the bins that hold a target, or counts them in finer bins."""

    def __init__(
        self, search: _Search, places: Array, bins: Array, low: Array, high: Array, sizes: Array
    ) -> None:
        reduction, self._places = search.targets.reduction, places
        _, each, self._interval = np.unique(bins, return_index=True, return_inverse=True)
        low, high, self._sizes = low[each], high[each], sizes[each]
        self._collects, tables, self._drops = divide(
            reduction, high - low, self._sizes,
            Collected.bytes_per_record(reduction.dtype, reduction.weighted),
            2 * _bytes_per_bin(reduction, True) + 16, _FINER_BITS,
        )  # fmt: skip
        self._first_bins = np.concatenate([[0], np.cumsum(tables * ~self._collects)])
        records = int(self._sizes[self._collects].sum())
        super().__init__(reduction, int(self._first_bins[-1]), True, records, search.scales)
        self._restrict(search, places[each] // search.targets.per_slice, low, high)

    def _take(self, tally: RecordTally, records: Any, n: int, bins: Any) -> None:
        if self._bins:
            kernel, lows = (
                record_bins.count_finer[key_type(self._reduction.dtype)],
                self._intervals[1],
            )
            n = kernel(records, n, lows, self._drops, self._first_bins, bins)
        tally.records.add(records, n)

    def finish(self, tally: RecordTally) -> PlanOutput | Plan[Any]:
        self._check_unchanged(tally)
        targets, places, interval = self._search.targets, self._places, self._interval
        kept, sizes = tally.records.sizes(len(self._sizes)), tally.counters.totals()
        counted = np.diff(np.concatenate([[0], np.cumsum(sizes)])[self._first_bins])
        if not np.array_equal(kept + counted, self._sizes):
            raise changed_error()
        if (collected := self._collects[interval]).any():
            targets.select(places[collected], interval[collected], tally.records, kept)
        places, interval = places[~collected], interval[~collected]
        found = targets.locate(places, interval, self._first_bins, sizes, tally.weights())
        low, high = tally.ranges[found].T.astype(np.int64)
        return _continued(self._search, places, found, low, high, sizes[found])


class SumWindows(_LaterPass):
    """Sums the values that lie strictly between the two ends of some windows.

    Windows may overlap, so the keys are cut at all their ends, and each interval is summed once.
    """

    def __init__(self, search: _Search, windows: Array, ends: Array) -> None:
        targets, self._windows = search.targets, windows
        slices = np.repeat(windows // len(targets.reduction.q), 2)
        edges = np.stack([slices, np.add(ends, [1, 0]).ravel()], axis=1)
        cuts, index = np.unique(edges, axis=0, return_inverse=True)
        index = index.ravel()
        opened = np.bincount(index, np.tile([1, -1], len(windows)))
        covered = np.flatnonzero(np.cumsum(opened) > 0)
        self._bounds = np.searchsorted(covered, index)
        """The first interval of each window, and the one after its last, in turn."""
        self._widths = targets.widths[cuts[covered, 0]]
        super().__init__(targets.reduction, 2 * len(covered), scales=search.scales)
        self._restrict(search, cuts[covered, 0], cuts[covered, 1], cuts[covered + 1, 1] - 1)

    def _take(self, tally: RecordTally, records: Any, n: int, bins: Any) -> None:
        kernel = record_bins.sum_intervals[key_type(self._reduction.dtype)]
        kernel(records, n, self._reduction.code, self._widths, bins)

    def finish(self, tally: RecordTally) -> PlanOutput:
        self._check_unchanged(tally)
        targets, sums = self._search.targets, np.append(tally.weights(), [0, 0]).reshape(-1, 2)
        with np.errstate(over="ignore", invalid="ignore"):  # In the unused sums between windows.
            targets.between[self._windows] = np.add.reduceat(sums, self._bounds)[::2]
        return targets.output()
