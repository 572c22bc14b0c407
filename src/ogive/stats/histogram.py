"""The plan behind `Stats.histogram`."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.kernels import finish, scan
from ogive.kernels.coding import Coding, coding
from ogive.kernels.tables import HIGH, HISTOGRAM_BINS, HISTOGRAM_START, LOW
from ogive.stats.plan import Findings, Plan, Question


@dataclass
class Binned:
    code: Coding
    precision: int
    """Bins are no finer than the data's mantissa, or than float64 can tell their edges apart."""
    counts: Array
    table: Array

    @classmethod
    def empty(cls, question: Question, code: Coding) -> Self:
        table = np.zeros((question.slices, HISTOGRAM_START + HISTOGRAM_BINS), np.int64)
        table[:, LOW], table[:, HIGH] = code.high, code.low
        precision = min(question.code.mantissa, 51) if code.floating else 51
        return cls(code, precision, question.new_counts(), table)

    def merge(self, other: Self) -> None:
        self.counts += other.counts
        finish.merge_bins(self.code, self.precision, self.table, other.table)

    def findings(self) -> Findings:
        grids = np.empty((3, len(self.table)))
        finish.grids(self.code, self.precision, self.table, grids)
        return Findings(self.counts, bins=self.table[:, HISTOGRAM_START:], grids=grids)


class Bins(Plan[Binned]):
    BYTES_PER_SLICE = 8 * (HISTOGRAM_START + HISTOGRAM_BINS)

    def __init__(self, question: Question) -> None:
        self._question = question
        self.footprint = self.BYTES_PER_SLICE * question.slices

    def start(self) -> Binned:
        question = self._question
        return Binned.empty(question, coding(scan.binned_as(question.dtype), question.absolute))

    def scan(self, tally: Binned, block: Block) -> None:
        scan.bins(block, self._question.absolute, tally.precision, tally.counts, tally.table)

    def finish(self, tally: Binned) -> Findings:
        return tally.findings()
