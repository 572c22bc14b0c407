"""The count plan: for data of at most 16 bits, one table of every value answers everything."""

from typing import Self

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array, DType
from ogive.kernels import finish, scan
from ogive.kernels.tables import COUNTS, MOMENTS, SPARE, TIE
from ogive.stats import window
from ogive.stats.counters import locate
from ogive.stats.histogram import Binned
from ogive.stats.narrow import Spreading
from ogive.stats.plan import Findings, Plan, Question


class Counted:
    """Two tables, each made when first needed: for the kernel of bytes, and for that of keys."""

    def __init__(self, question: Question) -> None:
        self.counts = question.new_counts()
        self.of_bytes: Array | None = None
        self.of_keys: Spreading | None = None

    def merge(self, other: Self) -> None:
        self.counts += other.counts
        if self.of_bytes is None:
            self.of_bytes = other.of_bytes
        elif other.of_bytes is not None:
            self.of_bytes += other.of_bytes
        if self.of_keys is None:
            self.of_keys = other.of_keys
        elif other.of_keys is not None:
            self.of_keys.merge(other.of_keys)


class Count(Plan[Counted]):
    def __init__(self, question: Question) -> None:
        self._question = question._replace(verify=False)
        self._columns = 1 << 8 * question.dtype.itemsize
        self._windows = window.whole_range(question.code, question.slices, self._columns)
        self.footprint = self.bytes_per_slice(question.dtype) // 2 * question.slices

    @staticmethod
    def bytes_per_slice(dtype: DType) -> int:
        return 16 << 8 * dtype.itemsize

    def start(self) -> Counted:
        return Counted(self._question)

    def scan(self, tally: Counted, block: Block) -> None:
        question = self._question
        plain = question.dtype.itemsize == 1 and block.mask is None and not block.resident
        if plain and block.values.size >= 256 * block.values.shape[1]:
            if tally.of_bytes is None:
                tally.of_bytes = np.zeros((question.slices, self._columns), np.int64)
            scan.count_bytes(block, question.absolute, tally.counts, tally.of_bytes)
            return
        if tally.of_keys is None:
            bins = question.slices * (self._columns + SPARE)
            tally.of_keys = Spreading(question, question.slices, bins)
        tally.of_keys.add(block, question.absolute, self._windows)

    def finish(self, tally: Counted) -> Findings:
        question, code, counts = self._question, self._question.code, tally.counts
        totals = tally.of_bytes
        if totals is None:
            totals = np.zeros((question.slices, self._columns), np.int64)
        if tally.of_keys is not None:
            bins, ties = tally.of_keys.bins_and_ties()
            tie = self._windows[0, TIE] - code.low
            totals += bins[:, :-SPARE]
            totals[:, tie : tie + 2] += ties
            counts += tally.of_keys.counts

        found = Findings(counts)
        if len(question.q):
            ranks, weights = question.positions(counts)
            starts = np.arange(question.slices)[:, None] * self._columns
            columns, _, _ = locate(totals.ravel(), starts, ranks)
            found = question.answered(counts, columns + code.low, weights)
        return summed(question, totals, found)


def summed(question: Question, totals: Array, found: Findings) -> Findings:
    """Add to `found` the moments and histogram asked for, from `totals[slice, key - least key]`."""
    code = question.code
    if question.moments:
        found.moments = np.zeros((MOMENTS, question.slices), np.int64)
        finish.from_totals(code, totals, found.moments, np.zeros((MOMENTS, 1), np.int64))
        found.moments[:COUNTS] = found.counts
    if question.histogram:
        binned = Binned.empty(question, code)
        finish.bin_totals(code, binned.precision, totals, binned.table)
        histogram = binned.findings()
        found.bins, found.grids = histogram.bins, histogram.grids
    return found
