"""The count plan: for data of at most 16 bits, one table of every value answers everything."""

from typing import Self

import numpy as np

from ogive.core import dtypes
from ogive.core.block import Block
from ogive.core.dtypes import Array, DType
from ogive.kernels import coding, finish, scan
from ogive.kernels.cpu import words
from ogive.kernels.tables import COUNTS, MOMENTS, SPARE, TIE
from ogive.stats.plan import Plan, PlanOutput, Reduction
from ogive.stats.plans import window
from ogive.stats.plans.bins import Binned
from ogive.stats.plans.counters import Counters, locate
from ogive.stats.plans.histogram_select import BinCounts

_FEW_SLICES = 16
"""Each slice of 16-bit words takes a call of the kernel, which only long ones repay."""


class Counted:
    """A table for each kernel, made when first needed: for bytes, 16-bit words and any keys."""

    def __init__(self, reduction: Reduction) -> None:
        self.counts = reduction.new_counts()
        self.of_bytes: Array | None = None
        self.of_words: Counters | None = None
        self.of_keys: BinCounts | None = None

    def merge(self, other: Self) -> None:
        self.counts += other.counts
        if self.of_bytes is None:
            self.of_bytes = other.of_bytes
        elif other.of_bytes is not None:
            self.of_bytes += other.of_bytes
        if self.of_words is None:
            self.of_words = other.of_words
        elif other.of_words is not None:
            self.of_words.merge(other.of_words)
        if self.of_keys is None:
            self.of_keys = other.of_keys
        elif other.of_keys is not None:
            self.of_keys.merge(other.of_keys)


class Count(Plan[Counted]):
    SERVES = frozenset({"moments", "histogram", "quantiles"})

    def __init__(self, reduction: Reduction) -> None:
        self._reduction = reduction.replace(verify=False)
        self._columns = 1 << 8 * reduction.dtype.itemsize
        self._windows = window.whole_range(reduction.code, reduction.slices, self._columns)
        self.footprint = self.bytes_per_slice(reduction.dtype) // 2 * reduction.slices

    @staticmethod
    def bytes_per_slice(dtype: DType) -> int:
        return 16 << 8 * dtype.itemsize

    def start(self) -> Counted:
        return Counted(self._reduction)

    def scan(self, tally: Counted, block: Block) -> None:
        reduction = self._reduction
        plain = reduction.dtype.itemsize == 1 and block.mask is None and not block.device
        if plain and block.values.size >= 256 * block.values.shape[1]:
            if tally.of_bytes is None:
                tally.of_bytes = np.zeros((reduction.slices, self._columns), np.int64)
            scan.count_bytes(block, reduction.absolute, tally.counts, tally.of_bytes)
            return
        unfiltered = block.mask is None and block.nodata is None and not block.device
        if unfiltered and reduction.dtype.itemsize == 2 and reduction.slices <= _FEW_SLICES:
            self._count_words(tally, block)
            return
        if tally.of_keys is None:
            bins = reduction.slices * (self._columns + SPARE)
            tally.of_keys = BinCounts(reduction, reduction.slices, bins)
        tally.of_keys.add(block, reduction.absolute, self._windows)

    def _count_words(self, tally: Counted, block: Block) -> None:
        """Count bit patterns as they are stored, which saves turning each into a key."""
        tally.of_words = tally.of_words or Counters(self._reduction.slices * words.WORD_TABLE)
        table = tally.of_words.for_adding(block.values.size).reshape(-1, words.WORD_TABLE)
        kernel, bins = words.count_words[dtypes.UINT16], scan.tiles(block)[1]
        for tile in scan.runs(block):
            for k in range(tile.values.shape[1]):
                kernel(tile.values.view(np.uint16), k, table[tile.first + k], bins)

    def totals(self, tally: Counted) -> Array:
        """Return the counts `[slice, key - least key]`, and complete `tally.counts`."""
        reduction, code = self._reduction, self._reduction.code
        totals = tally.of_bytes
        if totals is None:
            totals = np.zeros((reduction.slices, self._columns), np.int64)
        if tally.of_words is not None:
            columns = coding.key_columns(reduction.dtype, reduction.absolute, None)
            table = tally.of_words.totals().reshape(reduction.slices, -1)
            words.words_to_keys(table, columns, tally.counts, totals)
        if tally.of_keys is not None:
            bins, ties = tally.of_keys.bins_and_ties()
            tie = self._windows[0, TIE] - code.low
            totals += bins[:, :-SPARE]
            totals[:, tie : tie + 2] += ties
            tally.counts += tally.of_keys.counts
        return totals

    def finish(self, tally: Counted) -> PlanOutput:
        reduction, code = self._reduction, self._reduction.code
        totals, counts = self.totals(tally), tally.counts
        output = PlanOutput(counts)
        if len(reduction.q):
            ranks, weights = reduction.positions(counts)
            starts = np.arange(reduction.slices)[:, None] * self._columns
            columns, _, _ = locate(totals.ravel(), starts, ranks)
            output = reduction.quantile_output(counts, columns + code.low, weights)
        if "moments" in reduction.statistics:
            moments = output.tables["moments"] = np.zeros((MOMENTS, reduction.slices), np.int64)
            finish.from_totals(code, totals, moments, np.zeros((MOMENTS, 1), np.int64))
            moments[:COUNTS] = counts
        if "histogram" in reduction.statistics:
            output.tables["histogram"] = histogram_of(reduction, totals)
        return output


def histogram_of(reduction: Reduction, totals: Array) -> tuple[Array, Array]:
    """Return the bins and grids of a histogram, from `totals[slice, key - least key]`."""
    binned = Binned.empty(reduction, reduction.code)
    finish.bin_totals(reduction.code, binned.precision, totals, binned.table)
    return binned.bins_and_grids()
